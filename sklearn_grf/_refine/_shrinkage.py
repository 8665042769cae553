"""Least squares on groups of columns, each shrunk as far as the data ask, usually to zero.

Each group has a normal prior whose scale is drawn from a grid that includes zero. The grid's
probabilities are learned by variational empirical Bayes, separately for each kind of group and
for whether its features are already in use.
"""

from typing import NamedTuple

import numpy as np

from .._parallel import Workers
from .._tree._ascent import Ascent
from .._typing import Bools, Floats, Ints

LINE, CURVE, PRODUCT, SURFACE = range(4)
SIGNAL_TO_NOISE = np.r_[0, 6 * 4.0 ** np.arange(10)]
# Pseudo-counts by kind, support and scale. Curves and products of unused features are rare.
PRIOR_COUNTS = np.tile(0.5 ** np.arange(11).clip(1, 4), (4, 2, 1))
PRIOR_COUNTS[:, 0, 0] = 2, 20, 20, 50
PRIOR_COUNTS[SURFACE, 1, 0] = 4
SWEEPS = 8
CAUTION = 1.25  # inflates the noise, as the variational posterior is too sure of itself


class Group(NamedTuple):
    kind: int
    features: tuple[int, ...]
    columns: slice
    allowed: Bools  # per fold: whether the group passed that fold's screening

    @property
    def width(self) -> int:
        return int(self.columns.stop - self.columns.start)


class Problem(NamedTuple):
    total: Floats  # cross-products of an unpenalised constant, the groups' columns and the response
    held_out: list[list[Floats]]  # for each fold, the parts of that total to leave out
    n_effective: Floats  # (folds,) independent rows that the rest is worth


def shrink(
    problem: Problem, groups: list[Group], n_features: int, workers: Workers
) -> tuple[Floats, Floats]:
    """Return (folds, columns) posterior means and (folds, groups) inclusion probabilities.

    The constant is set so that the fit averages zero. Groups that were screened out count as
    zeros, which makes the prior pay for the search.
    """
    n_folds = len(problem.held_out)
    table = [(g.kind, g.features[0], g.features[-1], g.columns.start, g.width) for g in groups]
    layout = np.array(table, np.int64).reshape(-1, 5)
    passed = np.array([group.allowed for group in groups], bool).reshape(-1, n_folds).T
    coefficients, along = np.zeros((2, n_folds, len(problem.total) - 1))
    inclusion = np.zeros(passed.shape)

    def fit_fold(fold: int) -> None:
        sums = problem.total.copy()
        for part in problem.held_out[fold]:
            sums -= part
        means = sums[0] / max(sums[0, 0], 1e-300)
        sums -= np.outer(means, sums[0])
        fit = _ascend(sums, problem.n_effective[fold], layout[passed[fold]], n_features)
        coefficients[fold], inclusion[fold, passed[fold]] = fit.coefficients, fit.inclusion
        along[fold] = means[:-1]

    workers.for_values(problem.total.size).on_threads(fit_fold, range(n_folds))
    for index in np.flatnonzero(inclusion.max(axis=0) < 0.03):  # not worth their time to predict
        coefficients[:, groups[index].columns] = 0
    coefficients[:, 0] = -np.einsum("fc,fc->f", along, coefficients)
    return coefficients, inclusion


def _ascend(centred: Floats, n_effective: float, layout: Ints, n_features: int) -> Ascent:
    cross, squares = centred[-1, :-1], centred[-1, -1]
    fit = Ascent(centred, cross, layout, *_spectra(centred, layout), SIGNAL_TO_NOISE, n_features)
    n_candidates = np.repeat([n_features, n_features * (n_features - 1) / 2], 2)
    counts = np.zeros_like(PRIOR_COUNTS)
    counts[:, 0, 0] = n_candidates / 2
    for _ in range(SWEEPS):
        residual = squares - np.dot(fit.coefficients, cross + fit.gradient)
        noise = CAUTION * max(residual, 1e-6 * squares, 1e-12) / n_effective
        priors = counts + PRIOR_COUNTS
        counts = fit.sweep(noise, priors / priors.sum(axis=-1, keepdims=True))
        counts[:, 0, 0] += n_candidates - counts.sum(axis=(1, 2))
    return fit


def _spectra(gram: Floats, layout: Ints) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of each group's block, one for each column."""
    values, (starts, widths) = gram.diagonal().copy(), layout.T[3:]
    vectors = np.ones((len(values), widths.max(initial=1)))
    for width in np.unique(widths[widths > 1]):
        columns = starts[widths == width, None] + np.arange(width)
        values[columns], found = np.linalg.eigh(gram[columns[:, :, None], columns[:, None]])
        vectors[columns, :width] = found.swapaxes(1, 2)
    return values.clip(0), vectors
