"""What users are told when the trees cannot give an estimate or a standard error."""

import inspect
import warnings
from typing import SupportsInt

import numpy as np

from ._typing import Floats


class OverlapWarning(UserWarning):
    """Some rows have almost no counterparts under another treatment."""


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the package the cause lies."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("sklearn_grf."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unserved(count: SupportsInt, n_rows: int) -> None:
    if count:
        warn_user(
            f"Too few trees: {count:,} of {n_rows:,} rows have no usable (out-of-bag) tree, and "
            "get the estimate of the whole sample. Raise n_estimators."
        )


def warn_no_overlap(count: SupportsInt, n_rows: int) -> None:
    if count:
        warn_user(
            f"Poor overlap: near {count:,} of {n_rows:,} rows the treatment or instrument hardly "
            "varies, so the data say little about their effects; where it does not vary at all "
            "they get the estimate of the whole sample. Leave those rows out, or raise "
            "min_samples_leaf or n_estimators.",
            OverlapWarning,
        )


def standard_errors(std: Floats, widest: Floats) -> Floats:
    """Replace the standard errors that are missing by that of a single observation."""
    missing = np.isnan(std)
    if missing.any():
        warn_user(
            f"{missing.any(axis=1).sum():,} of {len(std):,} rows have too few usable trees or too "
            "little overlap for a standard error, and get that of a single observation. "
            "Raise n_estimators."
        )
    return np.where(missing, widest, std)
