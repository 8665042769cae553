"""Non-negative weights for out-of-bag estimates."""

import numpy as np
from scipy.optimize import nnls

from .._data import Data
from .._typing import Floats
from ._terms import N_FOLDS, fold_of


def stack(data: Data, columns: Floats, residual: Floats, prior: Floats, deviation: float) -> Floats:
    """Regress the residual on (C, n) columns; return weights without each fold, then with all.

    The normal prior matters only where the data cannot tell the columns apart.
    """
    rows = data.active
    columns, residual, units = columns.take(rows, axis=1), residual[rows], data.units[rows]
    weighted, folds = columns * data.row_weights()[rows], fold_of(units)
    sums = [
        [np.bincount(folds, a * b, N_FOLDS + 1) for a in weighted] for b in (*columns, residual)
    ]
    grams, crosses = np.transpose(sums[:-1]), np.transpose(sums[-1])
    gram, cross = grams.sum(axis=0), crosses.sum(axis=0)
    # The noise as a sandwich, so that clusters and weights count for what they are worth.
    left = residual - np.einsum("a,an->n", np.linalg.lstsq(gram, cross, rcond=1e-10)[0], columns)
    meat = sum(np.square(np.bincount(units, column * left)).sum() for column in weighted)
    penalty = (meat / (gram.trace() + 1e-100) + 1e-9 * (1 + gram.trace())) / deviation**2
    roots = np.linalg.cholesky(gram - grams + penalty * np.eye(len(prior)))
    targets = np.linalg.solve(roots, (cross - crosses + penalty * prior)[..., None])[..., 0]
    return np.array([nnls(root.T, target)[0] for root, target in zip(roots, targets, strict=True)])
