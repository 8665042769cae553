"""The moment equation that a forest solves locally: E[z (y - c - w'θ) | x] = 0.

A mean is the case z = w = 1 with no intercept c.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from . import _task
from ._data import location_and_scale
from ._typing import Floats, Ints

Product = tuple[int, ...]  # of columns; the empty product is 1


@dataclass(frozen=True)
class Equation:
    """Standardised columns. An estimate θ of shape (K, D) is `offset + scale * θ` to the user."""

    outcome: Floats  # (n, D)
    treatment: Floats | None  # (n, K)
    instrument: Floats | None  # (n, 1), turned so that the overall first stage is positive
    scale: Floats
    offset: Floats
    intercept: bool = False
    emphasis: Floats | None = None  # of each treatment's effect in the splits; equal by default
    events: Floats | None = None  # each child of a split must hold its share of these
    reduced_form_weight: float = 0.0

    @classmethod
    def of_mean(cls, outcome: Floats, weights: Floats, *, common_scale: bool = False) -> Self:
        location, scale = _outcome_units(outcome, weights, common_scale)
        return cls((outcome - location) / scale, None, None, scale[None], location[None])

    @classmethod
    def of_effect(
        cls,
        outcome: Floats,
        treatment: Floats,
        instrument: Floats | None,
        weights: Floats,
        *,
        common_scale: bool = False,
    ) -> Self:
        outcome_scale = _outcome_units(outcome, weights, common_scale)[1]
        treatment_scale = location_and_scale(treatment, weights)[1]
        treatment = treatment / treatment_scale
        if instrument is not None:
            location, spread = location_and_scale(instrument, weights)
            first_stage = np.sum(weights * (instrument - location)[:, 0] * treatment[:, 0])
            instrument = instrument / np.copysign(spread, first_stage)
        scale = outcome_scale / treatment_scale[:, None]
        emphasis = treatment_scale.min() / treatment_scale if common_scale else None
        return cls(outcome / outcome_scale, treatment, instrument, scale, 0 * scale, True, emphasis)

    @property
    def regressors(self) -> Floats:
        return np.ones((len(self.outcome), 1)) if self.treatment is None else self.treatment

    @property
    def levers(self) -> Floats:
        return self.regressors if self.instrument is None else self.instrument

    def take_rows(self, rows: Ints) -> Self:
        names = "outcome", "treatment", "instrument", "events"
        columns = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[rows] for name, v in columns.items() if v is not None})

    def labeling(self, weights: Floats | None) -> _task.Labeling:
        if self.treatment is None:
            return _task.by_mean(self.outcome, weights)
        lever, balanced, share = self.instrument, None, self.reduced_form_weight
        if lever is not None and share > 0:
            lever, balanced = (1 - share) * lever + share * self.treatment, lever
        labeling = _task.by_gradient(
            self.outcome, self.treatment, lever, balanced, weights, self.events
        )
        emphasis = labeling.emphasis if self.emphasis is None else self.emphasis
        return replace(labeling, intercept=self.intercept, emphasis=emphasis)


def _outcome_units(values: Floats, weights: Floats, common: bool) -> tuple[Floats, Floats]:
    location, scale = location_and_scale(values, weights)
    return location, np.full_like(scale, scale.max()) if common else scale


@dataclass(frozen=True)
class System:
    """Where A and b of Aθ = b lie in a vector of moments whose first entry is the weight.

    θ holds any intercept, then K effects, then for each slope feature K slopes.
    """

    left: Ints  # (m, m)
    right: Ints  # (m, D)
    n_treatments: int
    intercept: bool
    weighted: bool  # unweighted leaves do not store their first moment, which is 1


def build_system(
    equation: Equation, weights: Floats | None, slopes: Floats | None = None
) -> tuple[System, Floats]:
    """Return the system, with local slopes on the columns of `slopes`, and every row's moments."""
    columns: list[Floats] = []

    def add(block: Floats | None) -> list[Product]:
        first = len(columns)
        columns.extend([] if block is None else block.T)
        return [(column,) for column in range(first, len(columns))]

    outcomes, effects = add(equation.outcome), add(equation.treatment) or [()]
    levers, features = add(equation.instrument) or effects, [(), *add(slopes)]
    constant: list[Product] = [()] * equation.intercept
    regressors = constant + [effect + feature for feature in features for effect in effects]
    instruments = constant + [lever + feature for feature in features for lever in levers]
    positions: dict[Product, int] = {(): 0}

    def locate(others: list[Product]) -> Ints:
        products = [[tuple(sorted(z + other)) for other in others] for z in instruments]
        found = [[positions.setdefault(p, len(positions)) for p in row] for row in products]
        return np.array(found, np.int64)

    weighted = weights is not None
    system = System(
        locate(regressors), locate(outcomes), len(effects), equation.intercept, weighted
    )
    stored = list(positions)[not weighted :]
    moments = np.empty((len(equation.outcome), len(stored)))
    for start in range(0, len(moments), 4096):  # in cache
        rows = slice(start, start + 4096)
        for position, product in enumerate(stored):
            values = 1.0 if weights is None else weights[rows]
            for column in product:
                values = values * columns[column][rows]
            moments[rows, position] = values
    return system, moments
