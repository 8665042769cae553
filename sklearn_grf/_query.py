"""Send rows down a forest, a block at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._data import Data
from ._parallel import Workers, even_slices
from ._tree._layout import RowLists, Trees
from ._tree._route import route
from ._tree._sample import out_of_bag
from ._typing import Array, Floats, Ints


class Query(NamedTuple):
    """Rows to estimate at. With `units`, each row uses only the trees that did not draw it."""

    X: Floats
    units: Ints | None = None

    @classmethod
    def out_of_bag(cls, data: Data) -> "Query":
        return cls(data.X, data.units)

    def take(self, rows: slice | Ints) -> "Query":
        return Query(self.X[rows], None if self.units is None else self.units[rows])

    def visit(self, trees: Trees) -> tuple[Trees, RowLists, Ints]:
        """Return the trees, the rows that use each, and the leaves that they fall in."""
        if self.units is None:
            n_rows, steps = len(self.X), np.arange(len(trees) + 1, dtype=np.int64)
            lists = RowLists(np.arange(n_rows, dtype=np.int32), steps * 0, steps * n_rows)
        else:
            lists = out_of_bag(trees.table, self.units)
        return trees, lists, route(trees, self.X, lists)


def blocks(query: Query, trees: Trees, visits: int = 2_000_000) -> list[slice]:
    """Cut rows into blocks of about `visits` (tree, row) pairs.

    Every block reads every tree, so large trees get larger blocks, up to four times.
    """
    n_rows, n_trees = len(query.X), len(trees)
    rows = max(visits // n_trees, 2 * int(trees.table["n_leaves"][0]))
    rows = min(rows, 4 * visits // n_trees, 8192)
    if n_rows * n_trees > 100_000:  # enough to share out
        rows = min(rows, -(-n_rows // 2))
    return even_slices(n_rows, max(1, rows))


class _Blocks(Sequence[Query]):
    """Blocks of rows that are copied only when their turn comes."""

    def __init__(self, query: Query, rows: list[Ints]) -> None:
        self.query, self.rows = query, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Query:  # type: ignore[override]
        return self.query.take(self.rows[index])


def map_blocks(
    function: Callable[[Any, Query], tuple[Array, ...]],
    shared: Any,
    query: Query,
    parts: list[slice],
    workers: Workers,
    trees: Trees | None = None,
) -> list[Array]:
    """Call `function(shared, block)` on each block and stack each of its results by row.

    Given the trees, rows are first sorted by their leaf in one of them. A block's rows are then
    alike, so they read fewer nodes and leaves.
    """
    order = np.arange(len(query.X))
    if trees is not None and len(parts) > 1 and len(trees) > 16:
        order = np.argsort(Query(query.X).visit(trees[:1])[2], kind="stable")
    jobs = _Blocks(query, [order[part] for part in parts])
    wholes: list[Array] = []
    for index, results in enumerate(workers.map(function, shared, jobs, "Predicting")):
        wholes = wholes or [np.empty((len(query.X), *r.shape[1:]), r.dtype) for r in results]
        for whole, result in zip(wholes, results, strict=True):
            whole[jobs.rows[index]] = result
    return wholes
