from .._typing import Floats, Ints
from ._layout import RowLists, Trees

def route(trees: Trees, X: Floats, lists: RowLists) -> Ints: ...
