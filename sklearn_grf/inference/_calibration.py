"""Whether out-of-bag effects have the right mean and the right spread."""

from typing import Any

import numpy as np

from .._typing import UserData
from .._unwrap import find_forest
from ._inputs import check_choice, evidence_of, is_constant
from ._results import Estimates, cross_labels
from ._robust_ols import COV_TYPES, robust_regression, std_errors
from ._sample import Sample

_TERMS = ["mean prediction", "differential prediction"]


def calibration_test(forest: Any, *, subset: UserData = None, cov_type: str = "HC3") -> Estimates:
    """Regress outcomes on the mean and the variation of the out-of-bag effects.

    Both coefficients are 1 for a calibrated forest. A differential coefficient significantly
    above 0 is evidence of heterogeneity; failing to find one does not show a constant effect.
    With an instrument, the regression is an instrumental one. For a regression forest, the
    predictions take the place of the effects.

    Parameters
    ----------
    forest : fitted causal forest or RegressionForest, or a Pipeline or search around one
    subset : boolean mask or integer positions, optional
        The training rows to use.
    cov_type : {"HC3", "HC1", "HC0"}, default="HC3"
        As in :func:`best_linear_projection`.

    Returns
    -------
    Estimates
        The mean and the differential coefficient of each effect, with one-sided p-values against
        0. If the effects are constant, the differential coefficient is 0 and its p-value is 1.
    """
    check_choice("cov_type", cov_type, COV_TYPES)
    forest = find_forest(forest)
    of_means = hasattr(forest, "_mean_evidence")
    evidence = forest._mean_evidence() if of_means else evidence_of(forest)
    estimand = "predictions" if of_means else "effects"
    sample = Sample.of(evidence, subset)
    residuals, rows = evidence.residuals, sample.rows
    _, n_treatments, n_outcomes = evidence.effects.shape
    labels = cross_labels(evidence.labels, _TERMS)
    # Each outcome has its own regression, on both terms of every treatment.
    positions = np.arange(len(labels)).reshape(n_treatments, n_outcomes, 2)
    estimate, std_error = np.zeros((2, len(labels)))
    df = np.full(len(labels), sample.n_units - 1)
    for outcome in range(n_outcomes):
        effects = evidence.effects[rows, :, outcome]
        mean = sample.weights @ effects
        terms = np.stack([np.broadcast_to(mean, effects.shape), effects - mean], axis=2)
        present = np.column_stack([mean != 0, [not is_constant(column) for column in effects.T]])
        if not present.any():
            continue
        design = (residuals.treatment[rows, :, None] * terms)[:, present]
        instruments = None
        if residuals.instrument is not None:
            instruments = (residuals.instrument[rows, :, None] * terms)[:, present]
        fitted = positions[:, outcome][present]
        fit = robust_regression(
            design,
            residuals.outcome[rows, outcome, None],
            sample,
            [labels[position] for position in fitted],
            cov_type=cov_type,
            intercept=False,
            instruments=instruments,
        )
        estimate[fitted], std_error[fitted] = (
            fit.coefficients[:, 0],
            std_errors(fit.influence)[:, 0],
        )
        df[fitted] = fit.df

    notes = ["Both coefficients are 1 for a calibrated forest. p-values are one-sided, against 0."]
    if not std_error.all():
        notes.append(f"A coefficient shown as 0 has nothing to test: the {estimand} are constant.")
    return Estimates(
        estimate=estimate,
        std_error=std_error,
        labels=labels,
        df=df,
        title=f"Calibration of out-of-bag {estimand} ({sample.describe()})",
        notes=tuple(notes),
        one_sided=True,
    )
