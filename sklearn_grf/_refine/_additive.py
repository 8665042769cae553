"""Fit `outcome = regressor * g(x)` for a sparse additive g: a regression, or an R-learner."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from .._data import Training
from .._parallel import even_slices, one_blas_thread
from .._tree._piecewise import add_values, locate
from .._typing import Array, Floats, Ints
from ._shrinkage import CURVE, LINE, PRODUCT, SURFACE, Group, Problem, shrink
from ._terms import N_FOLDS, Additive, Feature, describe, fold_of, parabola, standardise

MOST_FEATURES = {LINE: 120, CURVE: 12, PRODUCT: 10, SURFACE: 5}  # that each fold keeps
DEGREES = {PRODUCT: [(1, 1)], SURFACE: [(1, 2), (2, 1), (2, 2)]}
MOST_VALUES = 20_000_000  # of the feature matrix; beyond it, rows are thinned
ROWS_PER_JOB = 2048


class Basis:
    """The candidate terms on a share of the rows. It depends on the features alone."""

    @classmethod
    def of(cls, training: Training, most_rows: int) -> "Basis":
        data = training.data
        share = min(1, min(most_rows, MOST_VALUES / data.X.shape[1]) / len(data.active))
        if share not in training.bases:
            training.bases[share] = cls(training, share)
        return training.bases[share]

    def __init__(self, training: Training, share: float) -> None:
        data = training.data
        kept = data.active[np.arange(len(data.active)) * 0.7548776662466927 % 1 < share]
        self.rows = kept[np.argsort(fold_of(data.units[kept]), kind="stable")]
        self.units = data.units[self.rows]
        self.folds = fold_of(self.units)
        weights = data.row_weights()[self.rows]
        self.weights = weights / weights.mean()
        self.workers = training.workers
        self.columns = np.empty((data.X.shape[1], len(self.rows)))

        def gather(part: slice) -> None:
            self.columns[:, part] = data.X[self.rows[part]].T

        def study(j: int) -> tuple[Feature, tuple[Ints, Floats]]:
            feature = describe(self.columns[j], data.n_levels[j])
            return feature, locate(feature.knots, self.columns[j])

        self.workers.on_threads(gather, even_slices(len(self.rows), ROWS_PER_JOB))
        self.features, self.places = zip(*self._each_feature(study), strict=True)
        self.feature_units = np.array([feature.units for feature in self.features]).T

    def _each_feature(self, function: Callable[[int], Any]) -> list[Any]:
        workers = self.workers.for_values(3 * len(self.rows))  # each job is one column
        return workers.on_threads(function, range(len(self.columns)))

    def fit(self, outcome: Floats, regressor: Floats) -> Additive:
        """Return g less its mean."""
        outcome, regressor = outcome[self.rows], regressor[self.rows]
        lever = self.weights * regressor
        with one_blas_thread():
            residual = outcome - regressor * (lever @ outcome) / max(lever @ regressor, 1e-300)
            groups = self._screen(self._strengths(lever * residual, lever * regressor))
            sums = self._sums(groups, residual, regressor)
            n_rows = len(outcome) - np.bincount(self.folds, minlength=N_FOLDS + 1)
            n_effective = np.maximum(n_rows, 1) / self._design_effect(groups, residual, regressor)
            fits = shrink(Problem(*sums, n_effective), groups, len(self.features), self.workers)
            return self._assemble(groups, *fits)

    def _strengths(self, gradient: Floats, curvature: Floats) -> Floats:
        """Score each feature alone, without each fold, by its line and its best bend."""

        def strength(j: int) -> Floats:
            index, way = self.places[j]
            table = self.features[j].table.T
            cells, shape = self.folds * len(table) + index + (way > 0.5), (N_FOLDS + 1, len(table))
            totals, masses = (
                _without_each_fold(np.bincount(cells, v, shape[0] * shape[1]).reshape(shape))
                for v in (gradient, curvature)
            )
            mass = masses.sum(axis=1, keepdims=True) + 1e-100
            totals -= masses * totals.sum(axis=1, keepdims=True) / mass
            spread = masses @ table**2 - (masses @ table) ** 2 / mass
            squares = (totals @ table) ** 2 / (spread + 1e-9 * mass)
            return squares[:, 0] + 0.5 * squares[:, 1:].max(axis=1, initial=0)

        return np.column_stack(self._each_feature(strength))

    def _screen(self, strengths: Floats) -> list[Group]:
        """List the terms that any fold keeps. A fold's own rows never affect what it keeps."""
        ranks = (-strengths).argsort(axis=1, kind="stable").argsort(axis=1)
        best = ranks.min(axis=0).tolist()
        order = [j for j in ranks[-1].argsort().tolist() if best[j] < MOST_FEATURES[LINE]]
        with_line = [j for j in order if self.features[j].units[1] < np.inf]
        factors = [j for j in with_line if best[j] < MOST_FEATURES[PRODUCT]]
        terms: list[tuple[int, tuple[int, ...], int]] = [(LINE, (j,), 1) for j in with_line]
        terms += [(CURVE, (j,), len(self.features[j].table) - 1) for j in order]
        for kind, degrees in DEGREES.items():
            terms += [(kind, pair, len(degrees)) for pair in combinations(factors, 2)]
        limits = [(f[0], f[-1], MOST_FEATURES[kind]) for kind, f, _ in terms]
        first, last, limit = np.array(limits, np.intp).reshape(-1, 3).T
        passed = np.maximum(ranks[:, first], ranks[:, last]) < limit
        groups, start = [], 1
        for index in np.flatnonzero(passed.any(axis=0)):
            kind, features, width = terms[index]
            if width:
                groups.append(Group(kind, features, slice(start, start + width), passed[:, index]))
                start += width
        return groups

    def _table(self, group: Group) -> Floats:
        table = self.features[group.features[0]].table
        return table[:1] if group.kind == LINE else table[1:]

    def _design(self, groups: list[Group], factors: set[int], rows: slice, width: int) -> Floats:
        values = {}
        for j in factors:
            values[j, 1] = standardise(self.columns[j, rows], self.feature_units[:, j])
            values[j, 2] = parabola(values[j, 1])
        block = np.zeros((width, rows.stop - rows.start))
        block[0] = 1
        for group in groups:
            first, last = group.features[0], group.features[-1]
            if group.kind in DEGREES:
                for column, (a, b) in enumerate(DEGREES[group.kind], group.columns.start):
                    np.multiply(values[first, a], values[last, b], out=block[column])
            else:
                index, way = self.places[first]
                add_values(block[group.columns], self._table(group), index[rows], way[rows])
        return block

    def _sums(
        self, groups: list[Group], residual: Floats, regressor: Floats
    ) -> tuple[Floats, list[list[Floats]]]:
        """Return the cross-products of [constant, terms, residual], and their parts by fold."""
        width = 1 + (groups[-1].columns.stop if groups else 1)
        total, root = np.zeros((width, width)), np.sqrt(self.weights)
        edges = np.searchsorted(self.folds, np.arange(N_FOLDS + 1))
        factors = {j for group in groups if group.kind in DEGREES for j in group.features}

        def of_rows(rows: slice) -> Floats:
            block = self._design(groups, factors, rows, width)
            block *= root[rows] * regressor[rows]
            block[-1] = root[rows] * residual[rows]
            return block @ block.T

        parts = [
            slice(start + part.start, start + part.stop)
            for start, end in pairwise(edges)
            for part in even_slices(end - start, ROWS_PER_JOB)
        ]
        by_fold: list[list[Floats]] = [[] for _ in range(N_FOLDS + 1)]
        for rows, products in zip(parts, self.workers.on_threads(of_rows, parts), strict=True):
            total += products
            by_fold[self.folds[rows.start]].append(products)
        return total, by_fold

    def _design_effect(self, groups: list[Group], residual: Floats, regressor: Floats) -> float:
        """How much weights, clusters and unequal noise inflate the variance of a typical slope."""
        noise, ratios = np.average(residual**2, weights=self.weights), [1.0]
        for group in [group for group in groups if group.kind not in DEGREES][:10]:
            column = regressor * self._table(group)[0, self.places[group.features[0]][0]]
            actual = np.square(np.bincount(self.units, self.weights * residual * column)).sum()
            ratios.append((actual + 1e-12) / (noise * self.weights @ column**2 + 1e-12))
        return max(1.0, float(np.mean(ratios[1:] or ratios)))

    def _assemble(self, groups: list[Group], coefficients: Floats, inclusion: Floats) -> Additive:
        curves: dict[int, Floats] = defaultdict(float)  # type: ignore[arg-type]
        products: list[tuple[int, ...]] = []  # column, two features, two degrees
        is_used = np.count_nonzero(coefficients, axis=0).tolist()
        for group in groups:
            if not any(is_used[group.columns]):
                continue
            if group.kind in DEGREES:
                columns = enumerate(DEGREES[group.kind], group.columns.start)
                products += [(column, *group.features, *degrees) for column, degrees in columns]
            else:
                curves[group.features[0]] += coefficients[:, group.columns] @ self._table(group)
        table = np.array(products, np.intp).reshape(-1, 5).T
        factors = np.unique(table[1:3])
        sure = [groups[index] for index in np.flatnonzero(inclusion.min(axis=0) > 0.9)]
        return Additive(
            coefficients[:, 0].copy(),
            np.array(list(curves), np.intp),
            [self.features[j].knots for j in curves],
            list(curves.values()),
            factors,
            self.feature_units[:, factors],
            np.searchsorted(factors, table[1:3]) + len(factors) * (table[3:] - 1),
            coefficients[:, table[0]],
            np.array(list(dict.fromkeys(j for group in sure for j in group.features)), np.intp),
        )


def _without_each_fold(by_fold: Array) -> Floats:
    """The last fold is empty, so the last result is the total."""
    return by_fold.sum(axis=0) - by_fold
