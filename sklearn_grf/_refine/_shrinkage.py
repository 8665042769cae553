"""Least squares on groups of columns, each shrunk as far as the data ask, usually to zero.

Each group has a normal prior whose scale is drawn from a grid that includes zero. The grid's
probabilities are learned by variational empirical Bayes, separately for each kind of group and
for whether its features are already in use.
"""

from typing import NamedTuple

import numpy as np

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
    gram: Floats  # (folds, columns, columns); column 0 is an unpenalised constant
    cross: Floats  # (folds, columns)
    squares: Floats  # (folds,) of the response
    n_effective: Floats  # (folds,) independent rows that the sums are worth


def shrink(problem: Problem, groups: list[Group], n_features: int) -> tuple[Floats, Floats]:
    """Return (folds, columns) posterior means and (folds, groups) inclusion probabilities.

    The constant is set so that the fit averages zero. Groups that were screened out count as
    zeros, which makes the prior pay for the search.
    """
    gram, cross, squares, n_effective = problem
    mass = np.maximum(gram[:, 0, :1], 1e-300)
    along = gram[:, 0] / mass
    squares = squares - cross[:, 0] ** 2 / mass[:, 0]
    cross = cross - along * cross[:, :1]
    gram = gram - along[:, :, None] * gram[:, None, 0]
    table = [(g.kind, g.features[0], g.features[-1], g.columns.start, g.width) for g in groups]
    layout = np.array(table, np.int64).reshape(-1, 5)
    passed = np.array([group.allowed for group in groups], bool).reshape(-1, len(cross)).T
    spectra = _spectra(gram, *layout.T[3:])
    coefficients, inclusion = np.zeros_like(cross), np.zeros((len(cross), len(groups)))
    n_candidates = np.repeat([n_features, n_features * (n_features - 1) / 2], 2)
    for fold, (allowed, values, vectors) in enumerate(zip(passed, *spectra, strict=True)):
        fit = Ascent(
            gram[fold], cross[fold], layout[allowed], values, vectors, SIGNAL_TO_NOISE, n_features
        )
        counts = np.zeros_like(PRIOR_COUNTS)
        counts[:, 0, 0] = n_candidates / 2
        for _ in range(SWEEPS):
            residual = squares[fold] - np.dot(fit.coefficients, cross[fold] + fit.gradient)
            noise = CAUTION * max(residual, 1e-6 * squares[fold], 1e-12) / n_effective[fold]
            priors = counts + PRIOR_COUNTS
            counts = fit.sweep(noise, priors / priors.sum(axis=-1, keepdims=True))
            counts[:, 0, 0] += n_candidates - counts.sum(axis=(1, 2))
        coefficients[fold], inclusion[fold, allowed] = fit.coefficients, fit.inclusion
    for index in np.flatnonzero(inclusion.max(axis=0) < 0.03):  # not worth their time to predict
        coefficients[:, groups[index].columns] = 0
    coefficients[:, 0] = -np.einsum("fc,fc->f", along, coefficients)
    return coefficients, inclusion


def _spectra(gram: Floats, starts: Ints, widths: Ints) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of each group's block, one for each column."""
    values = gram.diagonal(axis1=1, axis2=2).copy()
    vectors = np.ones((*values.shape, widths.max(initial=1)))
    for width in np.unique(widths[widths > 1]):
        columns = starts[widths == width, None] + np.arange(width)
        values[:, columns], found = np.linalg.eigh(gram[:, columns[:, :, None], columns[:, None]])
        vectors[:, columns, :width] = found.swapaxes(2, 3)
    return values.clip(0), vectors
