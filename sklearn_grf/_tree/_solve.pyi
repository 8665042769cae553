from .._typing import Floats, Ints

def solve_moments(
    moments: Floats, left: Ints, right: Ints, ridge: Floats, contrasts: Floats
) -> tuple[Floats, Floats]: ...
