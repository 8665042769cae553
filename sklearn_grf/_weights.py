"""Forest weights: how often each training row shares a leaf with a point."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, vstack
from scipy.sparse.linalg import LinearOperator

from ._data import Data
from ._growth import Filled, Grown, join, refill, with_members
from ._parallel import Workers, slices
from ._query import Query, blocks
from ._sampling import Sampling
from ._shortfalls import warn_user
from ._tree._collect import sum_leaves
from ._tree._kernel import Neighbours, opening_repeats
from ._tree._layout import RowLists, Trees
from ._tree._leaves import leaf_means
from ._typing import Array, Floats, Ints

MOST_BYTES = 8 * 2**30
MOST_MEMBERS = 50_000_000  # rebuilt at a time


@dataclass(frozen=True)
class MemberForest:
    """Trees whose leaves list their estimation rows, by label."""

    trees: Trees
    member_start: Ints
    members: Ints
    n_labels: int

    @classmethod
    def of(cls, grown: Grown, n_labels: int) -> "MemberForest":
        sizes, members = grown.arrays
        return cls(grown.trees, np.concatenate([[0], sizes]).cumsum(), members, n_labels)

    def grown(self) -> Grown:
        return Grown(self.trees, (np.diff(self.member_start), self.members))

    @cached_property
    def _repeats(self) -> Ints:
        return opening_repeats(self.member_start, self.members)

    def neighbours(self, query: Query) -> Neighbours:
        leaves = self.member_start, self.members, self._repeats
        return Neighbours(*query.visit(self.trees), len(query.X), *leaves, self.n_labels)

    def blocks(self, query: Query) -> list[slice]:
        # A block's weights can number its visits times the size of a leaf.
        leaf_size = len(self.members) // len(self.member_start)
        return blocks(query, self.trees, 1_000_000 * 8 // max(8, leaf_size))


def _weights_of_block(forest: MemberForest, query: Query) -> tuple[csr_matrix, Ints]:
    neighbours = forest.neighbours(query)
    matrix = csr_matrix(neighbours.weights(), (len(query.X), forest.n_labels))
    return matrix, np.asarray(neighbours.n_usable)


def _check_size(n_bytes: float, what: str) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"{what} could take {n_bytes / 2**30:,.0f} GiB; the limit is "
            f"{MOST_BYTES // 2**30} GiB. Ask for fewer rows at a time, as in "
            "forest_weights_[:100] or get_forest_weights(X[:100]), or multiply without the "
            "matrix: forest_weights_ @ values."
        )


def _warn_empty_rows(n_usable: Array) -> None:
    if n_empty := np.count_nonzero(n_usable == 0):
        warn_user(
            f"Too few trees: {n_empty:,} of {len(n_usable):,} rows have no usable (out-of-bag) "
            "tree, so their weights are all 0. Raise n_estimators."
        )


class ForestWeights(LinearOperator):
    """The out-of-bag forest weights of the training rows, computed on demand.

    Row i holds the weight of every training row in the estimate for row i. Rows sum to 1 and
    exclude sample weights. Index it like a sparse matrix, multiply by it with ``@``, or convert
    it with `tocsr` or `toarray`.
    """

    def __init__(
        self, trees: Trees, data: Data, columns: Ints | None, sampling: Sampling, workers: Workers
    ) -> None:
        super().__init__(np.float64, (len(data), len(data)))
        self._trees, self._sampling, self._workers = trees, sampling, workers
        self._all_features, self._columns = data, columns

    @cached_property
    def _data(self) -> Data:
        return self._all_features.take_features(self._columns)

    def __getitem__(self, key: Any) -> Any:
        rows, *columns = key if isinstance(key, tuple) else (key,)
        chosen = np.arange(len(self._data))[rows]
        matrix = self.at(Query.out_of_bag(self._data).take(np.ravel(chosen)))
        if not columns:
            return matrix
        local = np.arange(matrix.shape[0]).reshape(np.shape(chosen))
        return matrix[slice(None) if isinstance(rows, slice) else local, *columns]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.toarray().astype(dtype, copy=False)

    def sum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Floats:
        """Add up weights without building the matrix. Axis 0 gives each row's total influence."""
        if axis not in (None, 0, 1, -1, -2):
            raise ValueError(f"axis must be None, 0 or 1. Got {axis!r}.")
        totals = (self.T if axis in (0, -2) else self) @ np.ones(len(self))
        return totals[:, None].sum(None if axis is None else 1, dtype, out)

    def tocsr(self) -> csr_matrix:
        """Return all the weights as a sparse matrix."""
        return self[:]

    def toarray(self) -> Floats:
        """Return all the weights as a dense array."""
        _check_size(8 * len(self) ** 2, f"A dense {len(self):,} x {len(self):,} weight matrix")
        return self.tocsr().toarray()

    def at(self, query: Query) -> csr_matrix:
        """Return the weights at any rows, rebuilding leaf members from the trees' seeds."""
        trees, n_rows, n_train = self._trees, len(query.X), len(self._data)
        plan = self._sampling.plan(self._data)
        neighbours = min(n_train, len(trees) * plan.most_rows / trees.table["n_leaves"].mean())
        _check_size(12 * n_rows * neighbours, f"The weights of {n_rows:,} x {n_train:,} rows")
        total, n_usable = csr_matrix((n_rows, n_train)), np.zeros(n_rows)
        labels = np.arange(n_train, dtype=np.int32)
        for part in slices(len(trees) if n_rows else 0, max(1, MOST_MEMBERS // plan.most_rows)):
            grown = join(self._each_batch(with_members, labels, part))
            forest = MemberForest.of(grown, n_train)
            jobs = [query.take(rows) for rows in forest.blocks(query)]
            results = list(self._workers.map(_weights_of_block, forest, jobs, "Weights"))
            matrix = vstack([result[0] for result in results], format="csr")
            counts = np.concatenate([result[1] for result in results])
            matrix.data *= counts.repeat(np.diff(matrix.indptr))
            total, n_usable = total + matrix if total.nnz else matrix, n_usable + counts
        _warn_empty_rows(n_usable)
        total.data /= n_usable.repeat(np.diff(total.indptr))
        return total

    def _each_batch(self, finish: Any, argument: Any, part: slice = slice(None)) -> Any:
        return refill(
            self._trees[part], self._data, self._sampling, self._workers, finish, argument
        )

    def _averages(self, values: Floats) -> tuple[Floats, Ints]:
        sums, counts = sum_out_of_bag(self._each_batch, self._data, values)
        _warn_empty_rows(counts)
        return sums / np.maximum(counts, 1)[:, None], counts

    def _matmat(self, values: Floats) -> Floats:
        return self._averages(values)[0]

    def _rmatvec(self, values: Floats) -> Floats:
        shares = np.ravel(values) / np.maximum(self._averages(np.ones((len(self), 1)))[1], 1)
        argument = Query.out_of_bag(self._data), shares
        return np.asarray(sum(self._each_batch(_spread_to_members, argument)))


def _sum_batch(filled: Filled, argument: tuple[Query, Floats]) -> tuple[Floats, Ints]:
    query, values = argument
    return sum_leaves(*query.visit(filled.trees), leaf_means(*filled, values), len(query.X))


def sum_out_of_bag(
    each_batch: Callable[..., Iterator[Any]], data: Data, values: Floats
) -> tuple[Floats, Ints]:
    """Sum leaf means of the values over each row's out-of-bag trees, and count those trees."""
    argument = Query.out_of_bag(data), np.require(values, float, ["C", "ALIGNED"])
    sums, counts = np.zeros(values.shape), np.zeros(len(values), np.int32)
    for batch_sums, batch_counts in each_batch(_sum_batch, argument):
        sums += batch_sums
        counts += batch_counts
    return sums, counts


def _pairs(trees: Trees, lists: RowLists, leaves: Ints) -> tuple[Ints, Ints]:
    """Return the row and the batch-wide leaf of each usable (tree, row) pair."""
    sizes, usable = np.diff(lists.offsets), leaves >= 0
    positions = np.arange(len(leaves)) + (lists.starts[: len(sizes)] - lists.offsets[:-1]).repeat(
        sizes
    )
    return lists.rows[positions][usable], (leaves + trees.table["leaf_start"].repeat(sizes))[usable]


def _spread_to_members(filled: Filled, argument: tuple[Query, Floats]) -> Floats:
    query, shares = argument
    rows, leaves = _pairs(*query.visit(filled.trees))
    members, homes = _pairs(*filled)
    sizes = np.bincount(homes)
    received = np.bincount(leaves, shares[rows], len(sizes)) / sizes
    return np.bincount(members, received[homes], len(shares)).astype(float)
