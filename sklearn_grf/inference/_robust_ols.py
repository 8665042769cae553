"""Weighted least squares and instrumental regression with sandwich standard errors.

statsmodels has the same errors for independent rows, but has no vectorised delete-one-cluster
HC3, no robust weighted instrumental regression, and no covariance between responses. It takes
over once there are estimates and standard errors.
"""

from dataclasses import dataclass

import numpy as np

from .._typing import Floats
from ._sample import Sample

COV_TYPES = ("HC0", "HC1", "HC3")
_SINGULAR = 1e-10  # for moments of columns that are scaled to a mean square of 1
_BLOCK_VALUES = 2**22  # bounds the (clusters, q, q) arrays of HC3


@dataclass(frozen=True)
class Regression:
    """The fit of r responses on q columns."""

    coefficients: Floats  # (q, r)
    # (units, q, r), scaled so that sums of products over units are covariances.
    influence: Floats
    df: int


def std_errors(influence: Floats) -> Floats:
    return np.sqrt(np.einsum("g...,g...->...", influence, influence))


def robust_regression(
    design: Floats,
    responses: Floats,
    sample: Sample,
    names: list[str],
    *,
    cov_type: str = "HC3",
    intercept: bool = True,
    instruments: Floats | None = None,
) -> Regression:
    """Regress (n, r) responses on the named columns of ``design``, after an intercept if any."""
    n_rows, n_terms = len(design), design.shape[1] + intercept
    if n_rows <= n_terms:
        raise ValueError(f"{n_rows} rows are too few to estimate {n_terms} coefficients.")
    columns, to_user_units = _standardize(design, sample.weights, intercept)
    left = (
        columns if instruments is None else _standardize(instruments, sample.weights, intercept)[0]
    )
    left = left * sample.weights[:, None]
    moments = left.T @ columns
    _check_rank(moments, ["intercept"] * intercept + names)
    inverse = np.linalg.inv(moments)
    coefficients = inverse @ (left.T @ responses)
    residuals = responses - columns @ coefficients

    # Row i's weight in each coefficient; its product with the row's columns is its leverage.
    pull = left @ inverse.T
    influence = sample.sum_by_unit((pull[:, :, None] * residuals[:, None, :]).reshape(n_rows, -1))
    influence = influence.reshape(sample.n_units, n_terms, -1)
    if cov_type == "HC3":
        influence = _changes_on_deleting_units(influence, pull, columns, sample)
    else:
        inflation = sample.n_units / (sample.n_units - 1)
        if cov_type == "HC1":
            inflation *= (n_rows - 1) / (n_rows - n_terms)
        influence *= np.sqrt(inflation)
    return Regression(
        to_user_units @ coefficients,
        np.tensordot(to_user_units, influence, axes=(1, 1)).swapaxes(0, 1),
        df=n_rows - n_terms if sample.units is None else sample.n_units - 1,
    )


def regress_residuals(design: Floats, responses: Floats, sample: Sample, name: str) -> Regression:
    """Regress on an intercept and residuals, with HC3 errors for rows and HC1 for clusters."""
    cov_type = "HC3" if sample.units is None else "HC1"
    names = [f"the residuals of the {name}"] * design.shape[1]
    return robust_regression(design, responses, sample, names, cov_type=cov_type)


def _standardize(design: Floats, weights: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """Return well-scaled columns, and the matrix that takes their coefficients back."""
    centre = np.zeros(design.shape[1])
    if intercept:
        # Measuring from the first row leaves a constant column exactly 0.
        centre = design[0] + weights @ (design - design[0])
    columns = np.ones((len(design), design.shape[1] + intercept), order="F")
    slopes = np.subtract(design, centre, out=columns[:, intercept:])
    scale = np.sqrt(weights @ slopes**2)
    scale[scale == 0] = 1.0
    slopes /= scale
    to_user_units = np.diag(np.concatenate([[1.0] * intercept, 1 / scale]))
    if intercept:
        to_user_units[0, 1:] = -centre / scale
    return columns, to_user_units


def _check_rank(moments: Floats, names: list[str]) -> None:
    _, singular_values, directions = np.linalg.svd(moments)
    involved = (np.abs(directions[singular_values < _SINGULAR]) > 1e-4).any(axis=0)
    if involved.any():
        raise ValueError(
            f"{[names[j] for j in np.flatnonzero(involved)]} are constant or collinear on these "
            "rows, so their coefficients are not determined. Drop a column or use more rows."
        )


def _changes_on_deleting_units(
    influence: Floats, pull: Floats, columns: Floats, sample: Sample
) -> Floats:
    """Return HC3's influence: the exact change in the coefficients when each unit is left out."""
    if sample.units is None:
        remaining = 1 - np.einsum("nq,nq->n", pull, columns)
        _check_deletable(np.abs(remaining), "row")
        return influence / remaining[:, None, None]
    n_terms = columns.shape[1]
    membership = sample.membership().tocsr()
    block_size = max(1, _BLOCK_VALUES // n_terms**2)
    columns = np.ascontiguousarray(columns)
    changes = np.empty_like(influence)
    for start in range(0, sample.n_units, block_size):
        block = slice(start, start + block_size)
        members = membership[block]
        leverage = np.empty((members.shape[0], n_terms, n_terms))
        for term in range(n_terms):
            members.data = pull[members.indices, term]
            leverage[:, term] = members @ columns
        remaining = np.eye(n_terms) - leverage
        # Leverages sum to n_terms over all clusters, so few can come near 1.
        suspects = np.abs(np.einsum("gqq->g", leverage)) > 0.5
        _check_deletable(np.abs(np.linalg.eigvals(remaining[suspects])).min(axis=1), "cluster")
        changes[block] = np.linalg.solve(remaining, influence[block])
    return changes


def _check_deletable(remaining_share: Floats, unit: str) -> None:
    if n_alone := np.count_nonzero(remaining_share < _SINGULAR):
        raise ValueError(
            f"A coefficient rests on a single {unit} ({n_alone} such {unit}s), so it has no "
            "standard error. Merge rare categories, drop that column or use more rows."
        )
