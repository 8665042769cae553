"""The blend of a forest, a global additive model and a local linear forest, at given rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data import Data
from .._local import LocalForest
from .._query import Query
from .._typing import Array, Floats, Ints
from ._terms import N_FOLDS, Additive, across_folds, describe, fold_of, standardise

FOREST, ADDITIVE, LINEAR = range(3)
FOREST_SHARE, GAP_SHARE, OVERALL_SHARE = 0.45, 0.25, 2.0  # of the variance; set by simulation


@dataclass(frozen=True)
class Slopes:
    """The columns of a local linear correction: features, and perhaps the additive model."""

    features: Ints
    units: Floats  # (2, features)
    additive_deviation: float = 0.0  # 0 leaves the additive model out

    @classmethod
    def of(cls, data: Data, features: Ints, additive_deviation: float = 0.0) -> Self:
        units = [describe(data.X[data.active, j], 0).units for j in features]
        return cls(features, np.reshape(units, (-1, 2)).T, additive_deviation)

    def __len__(self) -> int:
        return len(self.features) + bool(self.additive_deviation)

    def values(self, X: Floats, additive: Floats | None = None) -> Floats:
        values = standardise(X[:, self.features], self.units)
        if additive is None or not self.additive_deviation:
            return values
        return np.column_stack([values, additive / self.additive_deviation])


@dataclass(frozen=True)
class Mix:
    """Weights for (rows, components, T) values, about their centres."""

    weights: Floats  # (folds + 1, components, T)
    centres: Floats  # (components, T)

    def row_weights(self, units: Ints | None) -> Floats:
        """Training rows get the weights chosen without their fold, which keeps tests valid."""
        return self.weights[-1:] if units is None else self.weights[fold_of(units)]

    def __call__(self, values: Floats, units: Ints | None) -> Floats:
        return (self.row_weights(units) * (values - self.centres)).sum(axis=1)


def pieces(values: Floats, edges: Floats) -> Floats:
    """Cut (rows, T) values into a low, a middle and a high part, which add up to them plus
    a constant.
    """
    low, high = edges
    return np.stack([np.minimum(values, low), values.clip(low, high), np.maximum(values, high)], 1)


@dataclass(frozen=True)
class Blend:
    additives: list[Additive]  # one for each of the T targets, or none
    linear: LocalForest | None
    slopes: Slopes
    bounds: Floats  # (2, T) on the local linear estimates
    mix: Mix
    edges: Floats  # (2, T) where the mixed estimate may bend
    bend: Mix
    overall_covariance: Floats  # (T, T)
    variance_ratio: Floats  # (T,) sampling over Monte Carlo variance, on the training rows


class Blended:
    """A blend's components and estimates for one block of rows."""

    def __init__(self, blend: Blend, query: Query, overall: Floats, plain: Floats) -> None:
        self.folds = np.zeros((N_FOLDS + 1, *plain.shape))
        for target, additive in enumerate(blend.additives):
            self.folds[:, :, target] = additive.each_fold(query.X)
        values, local = across_folds(self.folds, query.units), overall + np.zeros_like(plain)
        if blend.linear is not None:
            self.solution = blend.linear.solve(query, blend.slopes.values(query.X, values[:, 0]))
            local = self.solution.estimates.clip(*blend.bounds)
        self.components = np.stack([plain, overall + values, local], axis=1)
        mixed = blend.mix(self.components, query.units)
        self.estimates = overall + blend.bend(pieces(mixed, blend.edges), query.units)
        piece = (mixed[:, None] > blend.edges).sum(axis=1, keepdims=True)
        slope = np.take_along_axis(blend.bend.row_weights(query.units), piece, axis=1)
        self.blend, self.weights = blend, slope * blend.mix.row_weights(query.units)

    def variance(self, sampling: Floats, noise: Floats, readout: Floats) -> Floats:
        """Return the variance of `estimates @ readout`, given the plain forest's two variances.

        Its sampling variance is noisy, so it is averaged with a multiple of the trees' spread.
        The distance from the blend to its components stands in for bias, and the spread over
        folds for the error of the additive model. The overall estimate's variance pays for the
        level and the weights.
        """
        blend = self.blend
        ratio = np.average(blend.variance_ratio, weights=readout**2 + 1e-100)
        gaps = self.estimates[:, None] - self.components[:, : 1 + bool(blend.additives)]
        bias = GAP_SHARE * np.square(np.einsum("rct,t->rc", gaps, readout)).sum(axis=1)
        by_fold = self.weights[:, ADDITIVE:].sum(axis=1) * self.folds[:N_FOLDS]
        spread = np.einsum("frt,t->fr", by_fold, readout).var(axis=0)
        overall = readout @ blend.overall_covariance @ readout
        return FOREST_SHARE * (sampling + ratio * noise) + OVERALL_SHARE * overall + bias + spread

    def scores(self, plain_scores: Array, readout: Floats) -> Array:
        """Return each tree's influence on the blend."""
        shares = readout**2 / (readout @ readout)
        weights = np.einsum("rct,t->cr", self.weights, shares).astype(np.float32)
        scores = plain_scores * weights[FOREST]
        if self.blend.linear is not None:
            linear = self.blend.linear.scores(self.solution, readout)
            scores[: len(linear)] += linear * weights[LINEAR] * (len(scores) / len(linear))
        return scores
