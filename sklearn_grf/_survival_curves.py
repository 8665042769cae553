"""Read survival curves off a forest, and remove censoring from an outcome."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import _task
from ._data import Training
from ._growth import Recipe
from ._member_model import LocalSample, MemberModel
from ._oob_regression import grown_leaf_size
from ._query import Query
from ._sampling import derive_seed
from ._tree._curves import Curves
from ._typing import Bools, Floats

MOST_GRID_POINTS = 256
LEAST_UNCENSORED = 0.01


class CurveRequest(NamedTuple):
    times: Floats
    nelson_aalen: bool = False
    integrate: bool = False


def _curves(sample: LocalSample, request: CurveRequest) -> Curves:
    weights = sample.data, sample.indices, sample.indptr
    return Curves(weights, sample.model.outcome, sample.model.event, request.nelson_aalen)


def read_curves(sample: LocalSample, request: CurveRequest, spread: bool) -> tuple[Floats, ...]:
    """S(t), or its integral from 0 to t, at increasing times."""
    curves = _curves(sample, request)
    if not (spread or request.integrate):
        return (curves.survival(request.times),)
    results = np.empty((1 + spread, len(sample.sizes), len(request.times)))
    for column, time in enumerate(request.times):
        results[0, :, column], influence = curves.summary(time, request.integrate)
        if spread:
            unit = (time or 1) if request.integrate else 1  # keeps single precision in range
            results[1, :, column] = unit * np.sqrt(sample.variance(influence / unit))
    return tuple(results)


def fit_survival(training: Training, recipe: Recipe, time: Floats, event: Bools) -> MemberModel:
    events = event.astype(float)
    return MemberModel.fit(training, _task.by_log_rank(time, events), recipe, time, events)


class _Censoring(NamedTuple):
    lifetime: MemberModel
    censoring: MemberModel
    grid: Floats  # starts before 0 and ends at the horizon
    integrate: bool


def _correct_block(
    job: _Censoring, block: tuple[Query, Floats, Floats, Bools]
) -> tuple[Floats, Floats]:
    query, time, outcome, complete = block
    request, rows = CurveRequest(job.grid), np.arange(len(time))
    survival, uncensored = (
        read_curves(LocalSample(model, query), request, False)[0] for model in job[:2]
    )
    # The expected outcome of someone alive at each time.
    alive = np.maximum(survival, 1e-12)
    if job.integrate:
        areas = survival * np.diff(job.grid, append=job.grid[-1])
        expected = job.grid + np.cumsum(areas[:, ::-1], axis=1)[:, ::-1] / alive
    else:
        expected = survival[:, -1:] / alive
    # An event comes before a censoring at the same time.
    last = np.where(complete, job.grid.searchsorted(time), job.grid.searchsorted(time, "right")) - 1
    inverse = 1 / np.maximum(uncensored, LEAST_UNCENSORED)
    compensation = np.cumsum(expected * np.diff(inverse, prepend=1), axis=1)[rows, last]
    known = np.where(complete, outcome, expected[rows, last])
    return known * inverse[rows, last] - compensation, uncensored[rows, last]


def uncensored_outcome(
    training: Training,
    treatment: Floats,
    time: Floats,
    event: Bools,
    horizon: float,
    integrate: bool,
    seed: int,
) -> tuple[Floats, Bools]:
    """Return an outcome whose mean is that of min(T, horizon), or of T > horizon, and who has it.

    It is the doubly robust transformation of Cui, Kosorok, Sverdrup, Wager and Zhu (2023): right if
    either the survival or the censoring curves are. Both are out-of-bag, on a bounded grid.
    """
    data = training.data
    reached = time >= horizon if integrate else time > horizon
    complete = event | reached
    outcome = np.minimum(time, horizon) if integrate else reached.astype(float)
    if complete[data.active].all():
        return outcome, complete
    n_reached = int(reached[data.active].sum())
    if n_reached < min(10, len(data.active) / 10):
        raise ValueError(
            f"Only {n_reached} of {len(data.active):,} rows are followed to horizon={horizon:g}, so "
            "censoring leaves too little to estimate effects there. Choose an earlier horizon: a "
            f"tenth of the rows reach {np.quantile(time[data.active], 0.9):g}."
        )
    time = np.where(reached, horizon if integrate else np.nextafter(horizon, np.inf), time)
    grid = np.unique(time[data.active][~reached[data.active]])
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, MOST_GRID_POINTS).round().astype(int))]
    grid = np.unique(np.r_[np.nextafter(0, -1), grid, horizon])
    both = replace(data, X=np.c_[data.X, treatment], n_levels=np.append(data.n_levels, np.int32(0)))
    training = Training(both, training.workers)
    n_trees = max(32, min(200, 600_000 // len(data.active)))
    splitting = _task.Splitting(grown_leaf_size(30, len(data.active)))
    recipes = [Recipe(n_trees, derive_seed(seed, name), splitting=splitting) for name in "SC"]
    lifetime = fit_survival(training, recipes[0], time, event & ~reached)
    censoring = fit_survival(
        training, recipes[1], np.where(complete, np.nextafter(time, -1), time), ~complete
    )
    query = Query(both.X, both.units)
    blocks = [
        (query.take(r), time[r], outcome[r], complete[r]) for r in censoring.forest.blocks(query)
    ]
    job = _Censoring(lifetime, censoring, grid, integrate)
    corrected, chances = map(
        np.concatenate,
        zip(*training.workers.map(_correct_block, job, blocks, "Censoring"), strict=True),
    )
    if n_thin := np.sum(chances[data.active] < 0.05):
        warnings.warn(
            f"Heavy censoring: {n_thin:,} of {len(data.active):,} rows had under a 5% chance of being "
            f"followed as long as they were (taken as at least {LEAST_UNCENSORED:.0%}), so effects "
            f"at horizon={horizon:g} are unstable. Choose an earlier horizon.",
            stacklevel=2,
        )
    return corrected, complete
