"""Fit the blend's components and weigh them by the forest's own out-of-bag loss."""

from typing import NamedTuple, Self

import numpy as np

from .._data import Data, Training
from .._equation import Equation, build_system
from .._growth import Recipe, join, refill, with_means
from .._local import LocalForest
from .._query import Query, blocks
from .._typing import Floats, Ints
from ._additive import Basis
from ._blend import Blend, Mix, Slopes, pieces
from ._stacking import stack
from ._terms import Additive

MOST_ROWS = 250_000  # for the additive model
MOST_ADDITIVE_TARGETS = 12
MOST_LINEAR_MOMENTS, MOST_SLOPES = 50, 4
LINEAR_TREES = 100, 400  # a quarter of the trees, within this range: large leaves need few
COARSENESS = 5  # local linear leaves hold at least this many times min_samples_leaf rows
PRIOR = np.array([0.7, 0.1, 0.0])  # forest, additive, local linear
NAMED_PRIOR = np.array([0.3, 0.1, 0.5])  # when the user asks for the correction
PRIOR_DEVIATION, BEND_DEVIATION = 0.35, 0.2


class _Projection(NamedTuple):
    """The forest's own loss as least squares: residual ~ levers @ (effect - overall).

    With an instrument the levers are the treatment's projection on it, so the confounded part of
    the treatment has no say.
    """

    residual: Floats  # (n, D)
    levers: Floats  # (n, K)

    @classmethod
    def of(cls, equation: Equation, overall: Floats, weights: Floats) -> Self:
        regressors, levers = equation.regressors, equation.levers
        residual = equation.outcome - np.einsum(
            "nk,kd->nd", regressors, overall.reshape(equation.scale.shape)
        )
        if equation.intercept:
            residual -= np.average(residual, axis=0, weights=weights)
            levers = levers - np.average(levers, axis=0, weights=weights)
        if equation.instrument is not None:
            moments = np.average(levers * np.c_[regressors, levers], axis=0, weights=weights)
            levers = levers * moments[0] / moments[1]
        return cls(residual, levers)

    def isolated(self, weights: Floats) -> Floats:
        """Each lever less its projection on the others."""
        gram = np.einsum("n,nj,nk->jk", weights, self.levers, self.levers)
        precision = np.linalg.pinv(gram + 1e-100 * np.eye(len(gram)))
        return np.einsum("nj,jk->nk", self.levers, precision / precision.diagonal())

    def overall_covariance(self, data: Data) -> Floats:
        weights = data.row_weights()
        levers = self.isolated(weights)
        levers /= np.einsum("n,nk,nk->k", weights, levers, levers) + 1e-100
        influence = np.einsum("n,nk,nd->kdn", weights, levers, self.residual).reshape(-1, len(data))
        by_unit = np.array([np.bincount(data.units + 1, row) for row in influence])
        return np.einsum("au,bu->ab", by_unit, by_unit)


def fit_blend(
    training: Training,
    equation: Equation,
    recipe: Recipe,
    forest: LocalForest,
    plain: Floats,
    variance_ratio: Floats,
    named: Ints | None,
) -> tuple[Blend, Floats]:
    """Given the plain out-of-bag estimates, return the blend and its own."""
    data, overall = training.data, forest.overall
    projection = _Projection.of(equation, overall, data.row_weights())
    additives = _fit_additives(training, projection, plain - overall)
    values, local = np.zeros_like(plain), overall + np.zeros_like(plain)
    for target, additive in enumerate(additives):
        values[:, target] = additive.out_of_fold(training)
    # A local linear fit can run off where the treatment hardly varies.
    both = np.vstack([plain[data.active], overall + values[data.active]])
    bounds = np.array([both.min(axis=0), both.max(axis=0)]) + np.outer(
        [-0.5, 0.5], np.ptp(both, axis=0)
    )
    slopes, linear = _choose_slopes(data, equation, additives, values, named), None
    if slopes:
        linear, local = _fit_linear(
            training, equation, recipe, forest, slopes.values(data.X, values[:, 0])
        )
        local = local.clip(*bounds)
    components = np.stack([plain, overall + values, local], axis=1)
    mix = _weigh(
        data, projection, components, PRIOR if named is None else NAMED_PRIOR, PRIOR_DEVIATION
    )
    mixed = mix(components, data.units)
    low, high = np.quantile(mixed[data.active], [0.02, 0.98], axis=0)
    edges = np.linspace(low, high, 4)[1:3]
    parts = pieces(mixed, edges)
    bend = _weigh(data, projection, parts, np.ones(3), BEND_DEVIATION)
    covariance = projection.overall_covariance(data)
    blend = Blend(additives, linear, slopes, bounds, mix, edges, bend, covariance, variance_ratio)
    return blend, overall + bend(parts, data.units)


def _fit_additives(
    training: Training, projection: _Projection, deviations: Floats
) -> list[Additive]:
    """Fit each effect on each outcome, with the forest accounting for the other treatments."""
    shape = projection.levers.shape[1], projection.residual.shape[1]
    if deviations.shape[1] > MOST_ADDITIVE_TARGETS:
        return []
    basis, levers = Basis.of(training, MOST_ROWS), projection.isolated(training.data.row_weights())
    explained = projection.levers[:, :, None] * deviations.reshape(-1, *shape)
    by_others = explained.sum(axis=1, keepdims=True) - explained
    return [
        basis.fit(projection.residual[:, d] - by_others[:, k, d], levers[:, k])
        for k, d in np.ndindex(shape)
    ]


def _choose_slopes(
    data: Data, equation: Equation, additives: list[Additive], values: Floats, named: Ints | None
) -> Slopes:
    """Only features beyond doubt get slopes: picking the best of noise would look like signal."""
    certain = list(dict.fromkeys(j for additive in additives for j in additive.certain))
    deviation = float(values[data.active].std()) if len(additives) == 1 and certain else 0.0
    if named is not None:
        return Slopes.of(data, named, deviation)
    n_treatments, n_outcomes = equation.scale.shape
    sizes = equation.intercept + n_treatments * np.arange(2, MOST_SLOPES + 2)
    room = np.sum(sizes * ((sizes + 1) / 2 + n_outcomes) <= MOST_LINEAR_MOMENTS) - bool(deviation)
    return Slopes.of(
        data, np.array([j for j in certain if not data.n_levels[j]][:room], np.intp), deviation
    )


def _solve_block(linear: LocalForest, block: tuple[Query, Floats]) -> Floats:
    return linear.solve(*block).estimates


def _fit_linear(
    training: Training, equation: Equation, recipe: Recipe, forest: LocalForest, slopes: Floats
) -> tuple[LocalForest, Floats]:
    """Merge the leaves of the first trees, and fill them with local linear moments."""
    data, bag = training.data, recipe.sampling.trees_per_bag
    system, moments = build_system(equation, data.unit_weights, slopes)
    n_trees = int(np.clip(len(forest.trees) // 4, *LINEAR_TREES))
    trees = forest.trees[: bag * -(-n_trees // bag)]
    rows = min(COARSENESS * recipe.splitting.min_rows, len(data))
    grown = join(refill(trees, data, recipe.sampling, training.workers, with_means, moments, rows))
    weak = forest.weak_first_stage / np.sqrt(COARSENESS)
    linear = LocalForest(grown.trees, grown.arrays[0], system, forest.overall, float(weak))
    query = Query.out_of_bag(data)
    jobs = [(query.take(part), slopes[part]) for part in blocks(query, linear.trees)]
    return linear, np.vstack(list(training.workers.map(_solve_block, linear, jobs, "Refining")))


def _weigh(
    data: Data, projection: _Projection, components: Floats, prior: Floats, deviation: float
) -> Mix:
    """Weigh (n, components, T) estimates, outcome by outcome."""
    residual, levers = projection
    components = components.reshape(len(data), len(prior), levers.shape[1], -1)
    mass = data.row_weights()[:, None] * (levers**2 + 1e-100)
    centres = np.einsum("nk,nckd->ckd", mass / mass.sum(axis=0), components)
    columns = np.einsum("nk,nckd->dcn", levers, components - centres)
    by_outcome = [
        stack(data, *pair, prior, deviation) for pair in zip(columns, residual.T, strict=True)
    ]
    return Mix(
        np.tile(np.stack(by_outcome, axis=-1), levers.shape[1]), centres.reshape(len(prior), -1)
    )
