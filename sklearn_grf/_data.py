"""The training rows as the engine sees them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ._parallel import Workers
from ._presort import Presorted, presort
from ._typing import Floats, Ints


@dataclass(frozen=True)
class Data:
    """Features, weights and clusters. Rows of zero weight are never drawn."""

    X: Floats
    n_levels: Ints  # per feature; 0 is numeric
    weights: Floats | None = None
    clusters: Ints | None = None
    equalize: bool = False

    def __len__(self) -> int:
        return len(self.X)

    def take_rows(self, rows: Ints) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        return replace(self, X=self.X[rows], weights=weights, clusters=clusters)

    def take_features(self, columns: Ints | None) -> Self:
        if columns is None:
            return self
        return replace(self, X=self.X.take(columns, axis=1), n_levels=self.n_levels[columns])

    @cached_property
    def active(self) -> Ints:
        """The rows of positive weight."""
        rows = np.arange(len(self), dtype=np.int32)
        return rows if self.weights is None else rows[self.weights > 0]

    @cached_property
    def units(self) -> Ints:
        """Each row's sampling unit, numbered by first appearance; -1 if it has no weight."""
        groups = np.arange(len(self)) if self.clusters is None else self.clusters
        present = groups[self.active]
        if self.clusters is not None:
            present = present[np.sort(np.unique(present, return_index=True)[1])]
        number = np.full(groups.max() + 1, -1, np.int32)
        number[present] = np.arange(len(present))
        return number[groups]

    @cached_property
    def unit_weights(self) -> Floats | None:
        """The sample weights, scaled to a mean of 1 over the active rows."""
        if self.weights is None:
            return None
        relative = self.weights / self.weights.max()
        return relative / relative[self.active].mean()

    def row_weights(self) -> Floats:
        """What each row counts for in averages over the sample."""
        weights = np.ones(len(self)) if self.unit_weights is None else self.unit_weights
        if self.equalize and self.clusters is not None:
            return weights / np.bincount(self.clusters)[self.clusters]
        return weights


@dataclass(frozen=True)
class Training:
    """What the forests of one fit share. It is dropped afterwards, with its sorted features."""

    data: Data
    workers: Workers
    bases: dict[float, Any] = field(default_factory=dict)  # of the additive model, by share of rows

    @cached_property
    def sorted_features(self) -> Presorted:
        return presort(self.data.X, self.data.n_levels, self.data.active, self.workers, False)

    @cached_property
    def binned_features(self) -> Presorted:
        return presort(self.data.X, self.data.n_levels, self.data.active, self.workers, True)


def location_and_scale(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and standard deviation of each column; 1 for a constant one."""
    rows = weights > 0
    values, share = values[rows], weights[rows] / weights.sum()
    shifted = values - values[0]  # exact for a constant column and for a large offset
    mean = np.einsum("n,nc->c", share, shifted)
    largest = np.abs(shifted).max(axis=0)
    relative = (shifted - mean) / np.where(largest > 0, largest, 1)  # squares cannot overflow
    deviation = largest * np.sqrt(np.einsum("n,nc,nc->c", share, relative, relative))
    return values[0] + mean, np.where(deviation > 0, deviation, 1.0)
