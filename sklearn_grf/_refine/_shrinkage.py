"""Least squares on groups of columns, each shrunk as far as the data ask, usually to zero.

Each group has a normal prior whose scale is drawn from a grid that includes zero. The grid's
probabilities are learned by variational empirical Bayes, separately for each kind of group and
for whether its features are already in use. All folds are fitted at once, along the first axis.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Bools, Floats

LINE, CURVE, PRODUCT = range(3)
SIGNAL_TO_NOISE = np.r_[0, 6 * 4.0 ** np.arange(10)]
# Pseudo-counts by kind, support, (fold) and scale. Curves and products of unused features are rare.
PRIOR_COUNTS = np.tile(0.5 ** np.arange(11).clip(1, 4), (3, 2, 1, 1))
PRIOR_COUNTS[:, 0, 0, 0] = 2, 20, 20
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
    spectra = [np.linalg.eigh(gram[:, group.columns, group.columns]) for group in groups]
    coefficients, gradient = np.zeros_like(cross), cross.copy()
    inclusion, used = np.zeros((len(cross), len(groups))), np.zeros((2, n_features, len(cross)))
    n_candidates = np.array([[n_features], [n_features], [n_features * (n_features - 1) / 2]])
    counts = np.zeros((3, 2, len(cross), len(SIGNAL_TO_NOISE)))
    counts[:, 0, :, 0] = n_candidates / 2
    for _ in range(SWEEPS):
        residual = squares - np.einsum("fc,fc->f", coefficients, cross + gradient)
        noise = CAUTION * np.maximum(residual, 1e-6 * squares + 1e-12) / n_effective
        priors = counts + PRIOR_COUNTS
        priors /= priors.sum(axis=-1, keepdims=True)
        counts[...] = 0
        for index, (kind, features, columns, allowed) in enumerate(groups):
            if kind == PRODUCT:
                support = used[:, features].max(axis=0).prod(axis=0)[:, None]
            else:
                support = used[1 - kind, features[0], :, None]
            prior = priors[kind, 0] * (1 - support) + priors[kind, 1] * support
            block, current = gram[:, columns], coefficients[:, None, columns]
            target = gradient[:, None, columns] + current @ block[:, :, columns]
            mean, posterior = _posterior(target, *spectra[index], noise, prior)
            mean, posterior = mean * allowed[:, None, None], posterior * allowed[:, None]
            gradient -= ((mean - current) @ block)[:, 0]
            current[...] = mean
            counts[kind, 0] += posterior * (1 - support)
            counts[kind, 1] += posterior * support
            inclusion[:, index] = posterior[:, 1:].sum(axis=1)
            if kind != PRODUCT:
                used[kind, features[0]] = inclusion[:, index]
        counts[:, 0, :, 0] += n_candidates - counts.sum(axis=(1, 3))
    for index in np.flatnonzero(inclusion.max(axis=0) < 0.02):  # not worth their time to predict
        coefficients[:, groups[index].columns] = 0
    coefficients[:, 0] = -np.einsum("fc,fc->f", along, coefficients)
    return coefficients, inclusion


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
