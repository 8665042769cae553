"""Turn right-censored lifetimes into an outcome that is free of censoring."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from . import _task
from ._centring import Variable
from ._data import Training
from ._growth import Recipe
from ._member_model import MemberModel
from ._oob_regression import grown_leaf_size
from ._parallel import slices
from ._query import Query
from ._sampling import derive_seed
from ._shortfalls import warn_user
from ._survival_curves import alpha_for_events
from ._tree._collect import sum_leaves
from ._tree._layout import Trees
from ._typing import Array, Bools, Floats, Ints

MOST_GRID_POINTS = 256
LEAST_UNCENSORED = 0.01  # bounds the inverse weights
RARELY_UNCENSORED = 0.05
# A horizon needs this many rows followed to it, unless at most this share outlives the follow-up.
LEAST_FOLLOWED, MOST_LOST = 10, 0.02


class _Lifetimes(NamedTuple):
    """Lifetimes as far as they matter up to a horizon."""

    time: Floats
    outcome: Floats  # min(T, horizon) or T > horizon, where complete
    complete: Bools
    reached: Bools  # known to last until the horizon

    @classmethod
    def cut(cls, time: Floats, event: Bools, horizon: float, integrate: bool) -> Self:
        # Someone censored at the horizon has outlived it.
        reached = (time > horizon) | ((time == horizon) & (integrate | ~event))
        outcome = np.minimum(time, horizon) if integrate else reached.astype(float)
        end = horizon if integrate else np.nextafter(horizon, np.inf)
        return cls(np.where(reached, end, time), outcome, event | reached, reached)


class _GridForest(NamedTuple):
    """A survival forest on the steps of a grid.

    Leaves hold counts, not rows. Where events are rare leaves are huge, and reading their rows
    for every training row would take quadratic time.
    """

    trees: Trees
    counts: Floats  # (leaves, 2 * steps): the events at each step, then the rows at risk

    @classmethod
    def fit(cls, training: Training, step: Ints, event: Bools, n_steps: int, seed: int) -> Self:
        """A `step` of `n_steps` is after the end of the grid."""
        active = training.data.active
        alpha = alpha_for_events(_task.Splitting().alpha, event[active])
        splitting = _task.Splitting(grown_leaf_size(30, len(active)), alpha=alpha)
        recipe = Recipe(max(32, min(200, 600_000 // len(active))), seed, splitting=splitting)
        time, events = step.astype(float), event.astype(float)
        model = MemberModel.fit(training, _task.by_log_rank(time, events), recipe, time, events)
        assert model.event is not None
        members, sizes = model.forest.members, np.diff(model.forest.member_start)
        leaves = np.arange(len(sizes)).repeat(sizes)
        cells = leaves * (n_steps + 1) + model.outcome[members].astype(int)
        weights = (1 if model.weights is None else model.weights[members]) / sizes[leaves]

        def tally(values: Floats) -> Array:
            return np.bincount(cells, values, len(sizes) * (n_steps + 1)).reshape(len(sizes), -1)

        counts = np.empty((len(sizes), 2 * n_steps))
        counts[:, :n_steps] = tally(weights * model.event[members])[:, :-1]
        counts[:, n_steps:] = tally(weights)[:, ::-1].cumsum(axis=1)[:, :0:-1]
        return cls(model.forest.trees, counts)

    def survival(self, query: Query) -> Floats:
        """Return (rows, steps) Kaplan-Meier curves."""
        sums = sum_leaves(*query.visit(self.trees), self.counts, len(query.X))[0]
        events, at_risk = np.hsplit(sums, 2)
        hazard: Floats = events / np.maximum(at_risk, np.finfo(float).tiny)
        return np.cumprod(1.0 - hazard, axis=1, dtype=np.float64)


class _Censoring(NamedTuple):
    lifetime: _GridForest
    censoring: _GridForest
    grid: Floats  # starts before 0 and ends at the horizon
    integrate: bool


def _correct_block(
    job: _Censoring, block: tuple[Query, Ints, Floats, Bools]
) -> tuple[Floats, Floats]:
    """Return the corrected outcome, and each row's chance of being followed as long as it was."""
    query, last, outcome, complete = block
    survival, uncensored = job.lifetime.survival(query), job.censoring.survival(query)
    # The expected outcome of someone alive at each time.
    alive = np.maximum(survival, 1e-12)
    if job.integrate:
        areas = survival * np.diff(job.grid, append=job.grid[-1])
        expected = job.grid + np.cumsum(areas[:, ::-1], axis=1)[:, ::-1] / alive
    else:
        expected = survival[:, -1:] / alive
    rows, inverse = np.arange(len(last)), 1 / np.maximum(uncensored, LEAST_UNCENSORED)
    compensation = np.cumsum(expected * np.diff(inverse, prepend=1), axis=1)[rows, last]
    known = np.where(complete, outcome, expected[rows, last])
    return known * inverse[rows, last] - compensation, uncensored[rows, last]


def _correct(
    training: Training, lifetimes: _Lifetimes, grid: Floats, integrate: bool, seed: int
) -> tuple[Floats, Floats]:
    """Fit forests for the event and for censoring, and correct every row with them."""
    time, outcome, complete, reached = lifetimes
    step = grid.searchsorted(time)
    # The last step at risk of censoring: an event comes before a censoring at the same time.
    last = step - complete
    job = _Censoring(
        _GridForest.fit(training, step, complete & ~reached, len(grid), derive_seed(seed, "S")),
        _GridForest.fit(training, last, ~complete, len(grid), derive_seed(seed, "C")),
        grid,
        integrate,
    )
    query = Query.out_of_bag(training.data)
    blocks = [(query.take(r), last[r], outcome[r], complete[r]) for r in slices(len(time), 2048)]
    results = training.workers.map(_correct_block, job, blocks, "Censoring")
    corrected, chances = map(np.concatenate, zip(*results, strict=True))
    return corrected, chances


def _grid(times: Floats, horizon: float) -> Floats:
    distinct = np.unique(times)
    kept = np.linspace(0, len(distinct) - 1, MOST_GRID_POINTS).round().astype(int)
    return np.unique(np.r_[np.nextafter(0, -1), distinct[kept], horizon])


def _share_lost(time: Floats, event: Bools, end: float) -> float:
    """The share of rows that outlive `end`, by Kaplan-Meier, but are not followed past it."""
    times, deaths = np.unique(time[event & (time <= end)], return_counts=True)
    at_risk = len(time) - np.sort(time).searchsorted(times)
    return float(np.prod(1 - deaths / at_risk) - np.mean(time > end))


def _check_follow_up(time: Floats, event: Bools, reached: Bools, horizon: float, who: str) -> None:
    """Refuse a horizon that few are followed to, unless nearly all lifetimes end in plain sight."""
    n_needed = math.ceil(min(LEAST_FOLLOWED, len(time) / 10))
    if reached.sum() >= n_needed:
        return
    lost = _share_lost(time, event, np.sort(time)[-n_needed])
    if lost > MOST_LOST:
        raise ValueError(
            f"Only {reached.sum()} of {len(time):,} rows{who} are followed to horizon={horizon:g}, "
            f"and an estimated {lost:.0%} outlive the follow-up, so censoring leaves too little to "
            "estimate effects there. Choose an earlier horizon: a tenth of these rows reach "
            f"{np.quantile(time, 0.9):g}."
        )


def _check_horizon(
    time: Floats, event: Bools, treatment: Variable, active: Ints, horizon: float, integrate: bool
) -> None:
    reached = _Lifetimes.cut(time, event, horizon, integrate).reached
    if not (event & ~reached)[active].any():
        raise ValueError(
            f"None of the {len(active):,} rows has an event before horizon={horizon:g}. Check that "
            "event is true where the event was seen, and that horizon is in the units of y."
        )
    groups = {"": active}
    if treatment.levels is not None:
        for arm, label in enumerate(treatment.levels):
            groups[f" with treatment {label!r}"] = active[treatment.values[active, 0] == arm]
    for who, rows in groups.items():
        _check_follow_up(time[rows], event[rows], reached[rows], horizon, who)


def uncensored_outcome(
    training: Training,
    treatment: Variable,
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
    data, active = training.data, training.data.active
    _check_horizon(time, event, treatment, active, horizon, integrate)
    horizon = min(horizon, time[active].max())  # later, the curves would only be extrapolated
    lifetimes = _Lifetimes.cut(time, event, horizon, integrate)
    if lifetimes.complete[active].all():
        return lifetimes.outcome, lifetimes.complete
    n_levels = np.append(data.n_levels, np.int32(0))
    with_treatment = replace(data, X=np.c_[data.X, treatment.values], n_levels=n_levels)
    training = Training(with_treatment, training.workers)
    grid = _grid(time[active][~lifetimes.reached[active]], horizon)
    corrected, chances = _correct(training, lifetimes, grid, integrate, seed)
    if n_thin := np.sum(chances[active] < RARELY_UNCENSORED):
        warn_user(
            f"Heavy censoring: {n_thin:,} of {len(active):,} rows had under a "
            f"{RARELY_UNCENSORED:.0%} chance of being followed as long as they were (taken as at "
            f"least {LEAST_UNCENSORED:.0%}), so effects at horizon={horizon:g} are unstable. "
            "Choose an earlier horizon."
        )
    return corrected, lifetimes.complete
