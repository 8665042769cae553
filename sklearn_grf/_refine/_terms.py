"""A sum of curves of single features and of products of two, fitted once without each fold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data import Training
from .._parallel import even_slices
from .._tree._piecewise import add_values, locate
from .._typing import Floats, Ints

N_FOLDS = 5
N_KNOTS, N_WAVES, MOST_LEVELS = 33, 10, 64
KNOT_RANKS = np.linspace(0, 1, N_KNOTS).clip(0.001, 0.999)
WAVES = np.arange(1.0, N_WAVES + 1)[:, None]


def fold_of(units: Ints) -> Ints:
    """Deal units into folds by the golden ratio. Unit -1 gets the fit on all folds, N_FOLDS."""
    return np.where(units < 0, N_FOLDS, (units * 0.6180339887498949 % 1 * N_FOLDS).astype(np.intp))


def standardise(values: Floats, units: Floats) -> Floats:
    """Missing values become the mean, and outliers stop at three deviations."""
    standard: Floats = np.minimum(np.maximum((values - units[0]) / units[1], -3), 3)
    standard[np.isnan(standard)] = 0
    return standard


def parabola(standard: Floats) -> Floats:
    return np.minimum(standard**2, 4) - 1


@dataclass(frozen=True)
class Additive:
    """Arrays lead with one entry for each fold left out, and a last for all the data."""

    constant: Floats
    features: Ints
    knots: list[Floats]
    curves: list[Floats]  # for `add_values`
    factors: Ints  # the features in products
    factor_units: Floats  # for `standardise`
    pairs: Ints  # (2, products), among the factors' lines and then their parabolas
    products: Floats
    certain: Ints  # the features that every fold is sure of, strongest first

    def each_fold(self, X: Floats) -> Floats:
        """Return (folds + 1, rows) values."""
        total = np.repeat(self.constant[:, None], len(X), axis=1)
        for feature, knots, curve in zip(self.features, self.knots, self.curves, strict=True):
            add_values(total, curve, *locate(knots, X[:, feature]))
        lines = standardise(X[:, self.factors], self.factor_units).T
        values = np.vstack([lines, parabola(lines)])
        return total + np.einsum(
            "fp,pr->fr", self.products, values[self.pairs[0]] * values[self.pairs[1]]
        )

    def out_of_fold(self, training: Training) -> Floats:
        """Return each training row's value from the fit that left it out."""
        X, units = training.data.X, training.data.units
        parts = training.workers.on_threads(
            lambda rows: across_folds(self.each_fold(X[rows]), units[rows]),
            even_slices(len(X), 8192),
        )
        return np.concatenate(parts)


def across_folds(values: Floats, units: Ints | None) -> Floats:
    """New rows get the mean of the fits; training rows get the fit that left their fold out."""
    if units is None:
        return values.mean(axis=0)
    return values[fold_of(units), np.arange(len(units))]


class Feature(NamedTuple):
    knots: Floats
    units: tuple[float, float]  # mean and deviation; infinite if there is no line
    table: Floats  # for `add_values`: the line, then the basis of the curve


def describe(values: Floats, n_levels: int) -> Feature:
    seen = np.sort(values[~np.isnan(values)])
    if n_levels:
        counts = np.bincount(seen.astype(np.intp), minlength=n_levels)
        common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        table = np.r_[-1, common, n_levels][:, None] == np.arange(n_levels + 1)
        return Feature(np.arange(n_levels, dtype=float), (0, np.inf), 1.0 * table)
    if not len(seen):
        return Feature(np.zeros(1), (0, np.inf), np.zeros((1, 2)))
    at_ranks = seen[np.rint(KNOT_RANKS * (len(seen) - 1)).astype(np.intp)]
    first = at_ranks.searchsorted(at_ranks)  # of each run of equal knots
    counts = np.bincount(first, minlength=N_KNOTS)
    kept = counts > 0
    knots, counts = at_ranks[kept], counts[kept]
    ranks = np.bincount(first, KNOT_RANKS, N_KNOTS)[kept] / counts
    span = knots[-1] - knots[0] or 1
    trimmed = (seen.clip(knots[0], knots[-1]) - knots[0]) / span
    mean = trimmed.sum() / len(seen)
    deviation = np.sqrt(np.square(trimmed - mean).sum() / len(seen))
    units = knots[0] + span * mean, span * deviation or np.inf
    line, share = (knots - units[0]) / units[1], counts / N_KNOTS
    # Cosines of the rank, damped so that a common prior scale prefers smooth curves.
    waves = WAVES[: len(knots) - 1 if len(knots) > 2 else 0]
    bends = np.cos(np.pi * waves * ranks) / waves**1.25
    flat = line - share @ line
    bends -= (bends @ share)[:, None] + (bends @ (share * flat))[:, None] * flat / (
        share @ flat**2 or 1
    )
    any_missing = len(seen) < len(values)
    table = np.zeros((1 + len(waves) + any_missing, len(knots) + 1))
    table[0, :-1], table[1 : 1 + len(waves), :-1], table[-1, -1] = line, bends, any_missing / 2
    return Feature(knots, units, table)
