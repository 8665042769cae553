from scipy.sparse import csr_matrix

from .._typing import Array, Floats, Ints

class Curves:
    def __init__(
        self, weights: csr_matrix, time: Floats, event: Array | None, nelson_aalen: bool
    ) -> None: ...
    def survival(self, times: Floats) -> Floats: ...
    def summary(self, horizon: float, integrate: bool) -> tuple[Floats, Floats]: ...

def concordance(
    time: Floats, event: Floats, risk_rank: Ints, weights: Floats
) -> tuple[float, float]: ...
