"""Fit a moment forest: grow it, take its out-of-bag estimates, and refine them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._data import Training
from ._equation import Equation, System, build_system
from ._growth import Grown, Recipe, grow_batches, join, with_means
from ._local import LocalForest, solve, with_weight
from ._model import MomentModel
from ._query import Query, blocks, map_blocks
from ._refine._blend import Slopes
from ._refine._fit import fit_blend
from ._typing import Array, Bools, Floats, Ints
from ._variance import VarianceMethod

WEAK_FIRST_STAGE = 1.25  # squared, times the rows of a leaf: about a local F statistic of 10
SAMPLED_ROWS = 256  # enough for the averages that need every tree's score


class OutOfBag(NamedTuple):
    estimates: Floats  # (n, K, D), in the user's units
    served: Bools
    strength: Floats


def grow_forest(
    training: Training,
    equation: Equation,
    recipe: Recipe,
    refine: bool,
    slopes: Slopes | None = None,
    old: LocalForest | None = None,
) -> LocalForest:
    data = training.data
    system, moments = build_system(equation, data.unit_weights)
    overall = _solve_overall(system, moments[data.active], len(data))
    if slopes:
        system, moments = build_system(equation, data.unit_weights, slopes.values(data.X))
    kept = Grown(old.trees, (old.leaf_moments,)) if old else None
    labeling = equation.labeling(data.unit_weights)
    trees, (leaf_moments,) = join(
        grow_batches(training, labeling, recipe, with_means, moments, kept)
    )
    weak = 0.0
    if refine and equation.instrument is not None:
        filling_rows = len(data.active) * recipe.sampling.plan(data).filling_share
        leaf_rows = filling_rows / trees.table["n_leaves"].mean()
        weak = float(np.sqrt(WEAK_FIRST_STAGE / leaf_rows))
    return LocalForest(trees, leaf_moments, system, overall, weak)


def _solve_overall(system: System, moments: Floats, n_rows: int) -> Floats:
    overall = solve(system, with_weight(system, moments.mean(axis=0, keepdims=True)))[0][0]
    if np.isnan(overall).any():
        raise ValueError(
            f"The effect is not identified on these {n_rows:,} rows: given the features, the "
            "treatments are collinear or constant, or the instrument does not move the treatment."
        )
    return overall


def _solve_block(model: MomentModel, query: Query) -> tuple[Array, ...]:
    solution = model.solve(query)
    return solution.estimates, solution.served, solution.strength


def _sampled_rows(training: Training) -> Ints:
    active = training.data.active
    return active[
        np.unique((np.arange(SAMPLED_ROWS) + 0.5) / SAMPLED_ROWS * len(active) // 1).astype(int)
    ]


def _variances_of_block(model: MomentModel, query: Query) -> tuple[Array, ...]:
    solution, readouts = model.solve(query), np.eye(model.scale.size)
    pairs = [model.variance(model.forest.scores(solution, readout)) for readout in readouts]
    return tuple(np.transpose(pairs, (1, 2, 0)))


def _variance_ratio(training: Training, model: MomentModel) -> Floats:
    data = training.data
    query = Query.out_of_bag(data).take(_sampled_rows(training))
    parts = blocks(query, model.forest.trees)
    variance, noise = map_blocks(_variances_of_block, model, query, parts, training.workers)
    total_noise = noise.sum(axis=0, where=~np.isnan(variance))
    return np.nansum(variance, axis=0) / np.where(total_noise > 0, total_noise, 1)


def fit_model(
    training: Training,
    equation: Equation,
    recipe: Recipe,
    refine: bool,
    *,
    slope_features: Ints | None = None,
    jackknife: bool = False,
    old: LocalForest | None = None,
) -> tuple[MomentModel, OutOfBag | None]:
    """Return the model and, unless every tree draws every row, its out-of-bag estimates."""
    data = training.data
    plan = recipe.sampling.plan(data)
    can_blend = refine and plan.tree_size < plan.n_units  # its weights need out-of-bag rows
    slopes = None if can_blend or slope_features is None else Slopes.of(data, slope_features)
    forest = grow_forest(training, equation, recipe, refine, slopes, old)
    variance = VarianceMethod.of(forest.trees, data, recipe.sampling, jackknife)
    model = MomentModel(forest, variance, equation.scale, equation.offset, slopes)
    if not forest.trees.leave_rows_out:
        return model, None
    query = Query.out_of_bag(data)
    parts = blocks(query, forest.trees)
    estimates, served, strength = map_blocks(
        _solve_block, model, query, parts, training.workers, forest.trees
    )
    if refine:
        ratio = _variance_ratio(training, model)
        blend, estimates = fit_blend(
            training, equation, recipe, forest, estimates, ratio, slope_features
        )
        model = replace(model, blend=blend)
    estimates = equation.offset + equation.scale * estimates.reshape(-1, *equation.scale.shape)
    return model, OutOfBag(estimates, served, strength)


def typical_noise(training: Training, model: MomentModel) -> Floats:
    """Return the (K, D) mean Monte Carlo variance of the out-of-bag estimates."""
    data, rows = training.data, _sampled_rows(training)
    query = Query.out_of_bag(data).take(rows)
    noise = model.evaluate(query, training.workers, noise=True, quiet=True).noise
    return np.average(noise, axis=0, weights=data.row_weights()[rows]).reshape(model.scale.shape)
