from .._typing import Array, Floats, Ints
from ._layout import RowLists, Trees

def sum_leaves(
    trees: Trees, lists: RowLists, leaves: Ints, values: Floats, n_rows: int
) -> tuple[Floats, Array]: ...
def tree_scores(
    trees: Trees, lists: RowLists, leaves: Ints, values: Floats, coefficients: Floats
) -> Array: ...
def bag_sums(scores: Array, bag_size: int) -> Floats: ...
