from .._typing import Array, Floats, Ints
from ._layout import RowLists, Trees

def opening_repeats(member_start: Ints, members: Ints) -> Ints: ...

class Neighbours:
    def __init__(
        self,
        trees: Trees,
        lists: RowLists,
        leaves: Ints,
        n_rows: int,
        member_start: Ints,
        members: Ints,
        repeats: Ints,
        n_labels: int,
    ) -> None: ...
    @property
    def n_usable(self) -> Ints: ...
    def weights(self) -> tuple[Floats, Ints, Ints]: ...
    def scores(self, influence: Floats, indices: Ints, indptr: Ints) -> Array: ...
