"""What users are told when the trees cannot give an estimate or a standard error."""

import warnings

import numpy as np

from ._typing import Floats


def warn_unserved(count: int, n_rows: int) -> None:
    if count:
        warnings.warn(
            f"Too few trees: {count:,} of {n_rows:,} rows have no usable (out-of-bag) tree, and "
            "get the estimate of the whole sample. Raise n_estimators.",
            stacklevel=2,
        )


def warn_no_overlap(count: int, n_rows: int) -> None:
    if count:
        warnings.warn(
            f"Poor overlap: near {count:,} of {n_rows:,} rows the treatment or instrument hardly "
            "varies, so the data say little about their effects; where it does not vary at all "
            "they get the estimate of the whole sample. Leave those rows out, or raise "
            "min_samples_leaf or n_estimators.",
            stacklevel=2,
        )


def standard_errors(std: Floats, widest: Floats) -> Floats:
    """Replace the standard errors that are missing by that of a single observation."""
    missing = np.isnan(std)
    if missing.any():
        warnings.warn(
            f"{missing.any(axis=1).sum():,} of {len(std):,} rows have too few usable trees or too "
            "little overlap for a standard error, and get that of a single observation. "
            "Raise n_estimators.",
            stacklevel=2,
        )
    return np.where(missing, widest, std)
