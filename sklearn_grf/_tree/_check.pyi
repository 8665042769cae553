from .._typing import Ints
from ._layout import Trees

def trees_are_sound(trees: Trees, n_levels: Ints, n_leaves: int) -> bool: ...
