"""Least squares on groups of columns, each shrunk as far as the data ask, usually to zero.

Each group has a normal prior whose scale is drawn from a grid that includes zero. The grid's
probabilities are learned by variational empirical Bayes, separately for each kind of group and
for whether its features are already in use. All folds are fitted at once, along the first axis.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Bools, Floats

LINE, CURVE, PRODUCT, SURFACE = range(4)
SIGNAL_TO_NOISE = np.r_[0, 6 * 4.0 ** np.arange(10)]
# Pseudo-counts by kind, support, (fold) and scale. Curves and products of unused features are rare.
PRIOR_COUNTS = np.tile(0.5 ** np.arange(11).clip(1, 4), (4, 2, 1, 1))
PRIOR_COUNTS[:, 0, 0, 0] = 2, 20, 20, 50
PRIOR_COUNTS[SURFACE, 1, 0, 0] = 4
SWEEPS = 8
CAUTION = 1.25  # inflates the noise, as the variational posterior is too sure of itself


class Group(NamedTuple):
    kind: int
    features: tuple[int, ...]
    columns: slice
    allowed: Bools  # per fold: whether the group passed that fold's screening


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
    fit = _Fit(gram, cross, groups, n_features)
    for _ in range(SWEEPS):
        residual = squares - np.einsum("fc,fc->f", fit.coefficients, cross + fit.gradient)
        fit.sweep(CAUTION * np.maximum(residual, 1e-6 * squares + 1e-12) / n_effective)
    coefficients, inclusion = fit.coefficients, fit.inclusion
    for index in np.flatnonzero(inclusion.max(axis=0) < 0.02):  # not worth their time to predict
        coefficients[:, groups[index].columns] = 0
    coefficients[:, 0] = -np.einsum("fc,fc->f", along, coefficients)
    return coefficients, inclusion


class _Fit:
    """Coordinate ascent over the groups."""

    def __init__(self, gram: Floats, cross: Floats, groups: list[Group], n_features: int) -> None:
        self.gram, self.groups, n_folds = gram, groups, len(cross)
        self.coefficients, self.gradient = np.zeros_like(cross), cross.copy()
        self.inclusion = np.zeros((n_folds, len(groups)))
        self.used = np.zeros((2, n_features, n_folds))  # the inclusion of each line and curve
        self.n_candidates = np.repeat([n_features, n_features * (n_features - 1) / 2], 2)[:, None]
        self.counts = np.zeros((4, 2, n_folds, len(SIGNAL_TO_NOISE)))
        self.counts[:, 0, :, 0] = self.n_candidates / 2
        self.spectra: dict[int, tuple[Floats, Floats]] = {}

    def sweep(self, noise: Floats) -> None:
        priors = self.counts + PRIOR_COUNTS
        priors /= priors.sum(axis=-1, keepdims=True)
        self.counts[...] = 0
        variances = noise[:, None] * (self.gram.diagonal(axis1=1, axis2=2) + 1e-6)
        promising = ((self.gradient**2 > 6 * variances) | (self.coefficients != 0)).any(axis=0)
        in_use = self.used.max(axis=(0, 2)) > 0.3
        for index, (kind, features, columns, _) in enumerate(self.groups):
            # Most groups plainly stay at zero, and are skipped for speed.
            if kind == LINE or promising[columns].any() or all(in_use[j] for j in features):
                self._update(index, noise, priors[kind])
        self.counts[:, 0, :, 0] += self.n_candidates - self.counts.sum(axis=(1, 3))

    def _update(self, index: int, noise: Floats, priors: Floats) -> None:
        kind, features, columns, allowed = self.groups[index]
        if kind >= PRODUCT:
            support = self.used[:, features].max(axis=0).prod(axis=0)[:, None]
        else:
            support = self.used[1 - kind, features[0], :, None]
        block, current = self.gram[:, columns], self.coefficients[:, None, columns]
        if index not in self.spectra:
            self.spectra[index] = np.linalg.eigh(block[:, :, columns])
        target = self.gradient[:, None, columns] + current @ block[:, :, columns]
        prior = priors[0] * (1 - support) + priors[1] * support
        mean, posterior = _posterior(target, *self.spectra[index], noise, prior)
        mean, posterior = mean * allowed[:, None, None], posterior * allowed[:, None]
        self.gradient -= ((mean - current) @ block)[:, 0]
        current[...] = mean
        self.counts[kind, 0] += posterior * (1 - support)
        self.counts[kind, 1] += posterior * support
        self.inclusion[:, index] = posterior[:, 1:].sum(axis=1)
        if kind < PRODUCT:
            self.used[kind, features[0]] = self.inclusion[:, index]


def _posterior(
    target: Floats, eigenvalues: Floats, eigenvectors: Floats, noise: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """Return one group's posterior mean and its posterior over the grid."""
    rotated, eigenvalues = target @ eigenvectors, np.maximum(eigenvalues, 0)[:, None]
    scales = SIGNAL_TO_NOISE[:, None] / (eigenvalues[:, :, -1:] + 1e-6)
    inflation = 1 + scales * eigenvalues
    means = rotated * scales / inflation
    evidence = (means * rotated / noise[:, None, None] - np.log(inflation)).sum(axis=2) / 2
    posterior = prior * np.exp(evidence - evidence.max(axis=1, keepdims=True))
    posterior /= posterior.sum(axis=1, keepdims=True)
    return posterior[:, None] @ means @ eigenvectors.transpose(0, 2, 1), posterior
