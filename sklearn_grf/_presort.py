"""Sort each numeric feature once a fit, into the orders or the bins that all its trees share."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ._parallel import Workers
from ._tree._layout import GROUP, N_BINS, STEPS
from ._typing import Array, Bools, Floats, Ints

N_STEPS = STEPS * (N_BINS - 2) + 1  # of observed values; however shifted, they fit bins 1 and up
FEW_VALUES = 32  # below this many distinct values, bounds that ignore ties are too loose to help


@dataclass(frozen=True)
class Presorted:
    """Either every numeric feature has an order, or it has bins and ranks. The rest is empty."""

    values: Floats
    n_levels: Ints
    slot: Ints  # each feature's row of `orders`; -1 if it has none
    ties: Array  # 0: none, 1: some, 2: mostly
    orders: Array  # (orders, active rows); NaN first
    n_missing: Ints  # per order
    bins: Array  # (rows, groups of features), a byte for each feature's step
    mixed: Array  # (STEPS, groups, N_BINS, GROUP): -1 if a bin holds several values, else 0
    ranks: Array  # (features, rows)

    def with_order(self, values: Floats, active: Ints) -> Self:
        """Append the order of an outcome."""
        orders = np.vstack([self.orders, active[np.argsort(values[active])]])
        return replace(self, orders=orders, n_missing=np.append(self.n_missing, 0))


def cut_into_steps(values: Floats, n_missing: int) -> tuple[Array, Bools]:
    """Return the steps of sorted values and, for each shift, which bins hold several values.

    A bin is `(step + shift) // STEPS`, and bin 0 is for the missing values. Steps are about equally
    full, and a run of equal values goes to the step of its middle, so a common value stands alone.
    """
    wanted = n_missing + np.arange(1, N_STEPS) / N_STEPS * (len(values) - n_missing)
    at = values.take(wanted.astype(np.intp), mode="clip")
    start, end = values.searchsorted(at), values.searchsorted(at, "right")
    inner = np.where(start + end < 2 * wanted, end, start)
    edges = np.concatenate([[0], [n_missing] * STEPS, inner, [len(values)]])
    steps = np.arange(len(edges) - 1, dtype=np.uint8).repeat(edges[1:] - edges[:-1])
    bounds = edges.take(STEPS * np.arange(N_BINS + 1) - np.arange(STEPS)[:, None], mode="clip")
    first, last = (values.take(i, mode="clip") for i in (bounds[:, :-1], bounds[:, 1:] - 1))
    return steps, first < last


def presort(X: Floats, n_levels: Ints, active: Ints, workers: Workers, binned: bool) -> Presorted:
    (n_rows, n_features), numeric = X.shape, np.flatnonzero(n_levels == 0)
    n_orders, n_binned = (0, n_features) if binned else (len(numeric), 0)
    width = GROUP * -(-n_binned // GROUP)
    slot = np.full(n_features, -1, np.int32)
    slot[numeric[:n_orders]] = np.arange(n_orders)
    ties = np.full(n_features, 2, np.uint8)
    mixed = np.zeros((STEPS, width // GROUP, N_BINS, GROUP), np.int32)
    orders, n_missing = np.empty((n_orders, len(active)), np.int32), np.zeros(n_orders, np.int32)
    ranks = np.empty((n_binned, n_rows), np.int32)
    bins = np.full((width, n_rows), STEPS, np.uint8)  # padding and categories are never missing

    def sort(feature: int) -> None:
        values = X[:, feature][active]
        missing = np.isnan(values)
        values[missing], count = -np.inf, int(np.count_nonzero(missing))
        positions = np.argsort(values)
        values, order = values[positions], active[positions]
        distinct = 1 + np.count_nonzero(values[1:] != values[:-1])
        ties[feature] = 0 if distinct == len(values) else 1 if distinct > FEW_VALUES else 2
        if binned:
            ranks[feature][order] = np.arange(-count, len(order) - count, dtype=np.int32)
            bins[feature][order], several = cut_into_steps(values, count)
            mixed[:, feature // GROUP, :, feature % GROUP] = -1 * several
        else:
            orders[slot[feature]], n_missing[slot[feature]] = order, count

    workers.for_values(20 * len(active)).on_threads(sort, numeric.tolist())  # a job is one column
    packed = np.ascontiguousarray(bins.T).view("<u4")
    return Presorted(X, n_levels, slot, ties, orders, n_missing, packed, mixed, ranks)
