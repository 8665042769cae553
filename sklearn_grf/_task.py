"""What a tree splits on: the row columns, their relabeling and the rule's settings."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import helmert
from scipy.special import pdtr

from ._typing import Floats


@dataclass(frozen=True)
class Splitting:
    min_rows: int = 5
    max_features: float | str = "auto"
    max_depth: int | None = None
    alpha: float = 0.05
    penalty: float = 0.0
    stabilize: bool = True
    prune: bool = True

    def mean_features(self, n_features: int) -> int:
        if isinstance(self.max_features, float):
            return max(1, math.ceil(self.max_features * n_features))
        if not isinstance(self.max_features, str):
            return self.max_features
        root = math.sqrt(n_features)
        named = {"auto": root + 20, "sqrt": root, "log2": max(1, math.log2(n_features))}
        return min(math.ceil(named[self.max_features]), n_features)


@dataclass(frozen=True)
class Labeling:
    """Standardised row columns and their roles. A position of -1 means that there is none."""

    relabel: str
    columns: Floats
    n_outcomes: int
    n_targets: int
    n_centred: int = 0
    n_treatments: int = 0
    treatment_at: int = -1
    instrument_at: int = -1
    balance_at: int = -1
    weight_at: int = -1
    event_at: int = -1
    intercept: bool = True
    emphasis: Floats = field(default_factory=lambda: np.empty(0))
    quantiles: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def needs_order(self) -> bool:
        return self.relabel in ("quantile", "log_rank")


class Task:
    """A labeling and its settings, in the form that the engine reads."""

    def __init__(self, labeling: Labeling, splitting: Splitting, n_features: int) -> None:
        vars(self).update(vars(labeling))
        self.n_balanced = labeling.n_treatments if splitting.stabilize else 0
        self.min_rows = min(splitting.min_rows, len(labeling.columns))
        self.smallest_parent = 4 * self.min_rows if self.n_balanced else self.min_rows + 1
        self.alpha, self.penalty = splitting.alpha, splitting.penalty
        self.max_depth = splitting.max_depth or len(labeling.columns)
        self.class_codes = helmert(len(labeling.quantiles) + 1).T
        self.draw_cdf = pdtr(np.arange(n_features), splitting.mean_features(n_features))


def _stack(*blocks: Floats | None) -> tuple[Floats, list[int]]:
    """Join the blocks that exist, and say where each begins."""
    starts, width = [], 0
    for block in blocks:
        starts.append(-1 if block is None else width)
        width += 0 if block is None else block.size // len(block)
    return np.column_stack([block for block in blocks if block is not None]), starts


def by_mean(outcomes: Floats, weights: Floats | None) -> Labeling:
    columns, (_, weight_at) = _stack(outcomes, weights)
    width = outcomes.shape[1]
    return Labeling("mean", columns, width, width, width, weight_at=weight_at)


def by_gradient(
    outcomes: Floats,
    treatments: Floats,
    instruments: Floats | None,
    balanced: Floats | None,
    weights: Floats | None,
    events: Floats | None,
) -> Labeling:
    """The instruments default to the treatments, and the balanced columns to the instruments."""
    columns, starts = _stack(outcomes, treatments, instruments, balanced, weights, events)
    n_outcomes, n_treatments = outcomes.shape[1], treatments.shape[1]
    balance_at = max(starts[1:4])
    return Labeling(
        "gradient",
        columns,
        n_outcomes,
        n_targets=n_outcomes * n_treatments,
        n_centred=balance_at + n_treatments,
        n_treatments=n_treatments,
        treatment_at=starts[1],
        instrument_at=max(starts[1:3]),
        balance_at=balance_at,
        weight_at=starts[4],
        event_at=starts[5],
        emphasis=np.ones(n_treatments),
    )


def by_quantile(outcome: Floats, quantiles: Floats, weights: Floats | None) -> Labeling:
    columns, (_, weight_at) = _stack(outcome, weights)
    quantiles = np.unique(quantiles)
    return Labeling(
        "quantile", columns, 1, len(quantiles), weight_at=weight_at, quantiles=quantiles
    )


def by_log_rank(time: Floats, event: Floats) -> Labeling:
    return Labeling("log_rank", np.column_stack([time, event]), 1, 1, event_at=1)
