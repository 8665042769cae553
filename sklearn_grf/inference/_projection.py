"""The best linear projection of the effect on chosen covariates."""

from typing import Any

import numpy as np
import pandas as pd

from .._evidence import Evidence
from .._typing import Floats, UserData
from ._inputs import (
    check_choice,
    columns_for_rows,
    contrast_matrix,
    evidence_of,
    finite_numbers,
    named_features,
)
from ._results import Estimates, cross_labels
from ._robust_ols import COV_TYPES, robust_regression, std_errors
from ._sample import Sample
from ._scores import checked_scores, scores_of


def best_linear_projection(
    forest: Any,
    covariates: UserData = None,
    *,
    target_sample: str = "all",
    subset: UserData = None,
    contrast: Any = None,
    cov_type: str = "HC3",
) -> Estimates:
    """Regress the effect on an intercept and covariates, with doubly robust scores.

    The coefficients describe the best linear summary of the effect, whatever its true shape
    (Semenova and Chernozhukov, 2021).

    Parameters
    ----------
    forest : fitted causal forest, or a Pipeline or search around one
    covariates : array-like, data frame, str or list of str, optional
        Values for each training row, matched by position, or names of the forest's features.
        String and category columns become indicators against their first level.
    target_sample : {"all", "overlap"}, default="all"
        "overlap" weights rows by e(1 - e), for a binary treatment with propensity e.
    subset, contrast
        As in :func:`average_treatment_effect`.
    cov_type : {"HC3", "HC1", "HC0"}, default="HC3"
        The sandwich standard error. HC3 is the change on leaving out each row or cluster.

    Returns
    -------
    Estimates
        Arrays that follow ``terms``, the intercept first.
    """
    check_choice("target_sample", target_sample, ["all", "overlap"])
    check_choice("cov_type", cov_type, COV_TYPES)
    evidence = evidence_of(forest)
    coefficients, labels = contrast_matrix(contrast, evidence.labels)
    sample = Sample.of(evidence, subset)
    if target_sample == "overlap":
        sample = _weight_by_overlap(evidence, sample)
        scores = scores_of(evidence, sample)
    else:
        scores = checked_scores(evidence, sample)

    design, names = np.empty((len(sample.rows), 0)), list[str]()
    if covariates is not None:
        covariates = named_features(forest, covariates, "covariates")
        frame = columns_for_rows(covariates, "covariates", sample.rows, len(evidence.effects), "x")
        design, names = _encode(frame)
    fit = robust_regression(design, scores @ coefficients, sample, names, cov_type=cov_type)
    return Estimates(
        estimate=fit.coefficients.T.ravel(),
        std_error=std_errors(fit.influence).T.ravel(),
        labels=cross_labels(labels, ["intercept", *names]),
        df=fit.df,
        title=f"Best linear projection of the effect ({sample.describe()}, {cov_type} errors)",
    )


def _weight_by_overlap(evidence: Evidence, sample: Sample) -> Sample:
    residuals = evidence.residuals
    propensity = residuals.propensity
    if propensity is None or propensity.shape[1] != 2 or residuals.instrument is not None:
        raise ValueError('target_sample="overlap" needs a binary treatment and no instrument.')
    variance = propensity[:, 0] * propensity[:, 1]
    weights = np.where(variance > np.finfo(float).eps, residuals.weights * variance, 0.0)
    return Sample.select(sample.rows, weights, residuals.clusters, "The overlap sample")


def _encode(frame: pd.DataFrame) -> tuple[Floats, list[str]]:
    """Return numeric columns as they are, and the others as indicators."""
    blocks, names = [np.empty((len(frame), 0))], []
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            blocks.append(finite_numbers(column.to_frame(), f"The covariate {name!r}"))
            names.append(name)
            continue
        codes, levels = pd.factorize(column, sort=True)
        if len(levels) == 1 or len(levels) > len(frame) / 2:
            raise ValueError(
                f"The covariate {name!r} has {len(levels)} levels in {len(frame)} rows, too few "
                "or too many to compare. Convert it to numbers, regroup it or drop it."
            )
        blocks.append(codes[:, None] == np.arange(1, len(levels)))
        names.extend(f"{name}[{level}]" for level in levels[1:])
    return np.hstack(blocks), names
