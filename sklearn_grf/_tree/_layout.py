"""The flat arrays that hold trees. `_types.pxd` has the same records for C."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._typing import Array

N_BINS, STEPS, GROUP = 32, 4, 4  # as in _node.pxd
FIRST_LEAF = -2  # the code of leaf 0

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "i4"),
        ("right", "i4"),
        ("feature", "u2"),
        ("missing_right", "u1"),
        ("categorical", "u1"),
    ]
)
TREE = np.dtype(
    [(name, "i8") for name in ("node_start", "leaf_start", "level_start")]
    + [(name, "i4") for name in ("root", "n_nodes", "n_leaves", "plain")]
    + [(name, "u8") for name in ("bag_seed", "tree_seed", "bag_cut", "tree_cut")]
)


@dataclass(frozen=True)
class Trees:
    """Any number of trees. Only splits are nodes, and a parent precedes its children."""

    table: Array  # one TREE record a tree
    nodes: Array
    level_sets: Array  # uint64 words; a set bit sends its level right

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, which: slice) -> Self:
        return replace(self, table=self.table[which])

    @property
    def leave_rows_out(self) -> bool:
        return bool(self.table["bag_cut"][0] < np.iinfo(np.uint64).max)


class RowLists(NamedTuple):
    """A list of rows for each tree. Trees may share a list."""

    rows: Array  # int32
    starts: Array  # int64: tree t has rows[starts[t]:][:offsets[t + 1] - offsets[t]]
    offsets: Array  # int64: where tree t begins in arrays with one entry a (tree, row) pair
