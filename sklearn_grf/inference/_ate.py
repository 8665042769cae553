"""Average treatment effects.

Each target gives its estimates, the influence of each unit on them and its degrees of freedom.
Groups, contrasts and standard errors are then the same for all targets.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._evidence import Evidence
from .._typing import Floats, Ints, UserData
from ._inputs import check_choice, columns_for_rows, contrast_matrix, evidence_of, named_features
from ._instrument import complier_effect
from ._overlap import check_overlap
from ._results import Estimates, cross_labels, float_if_single
from ._robust_ols import regress_residuals, std_errors
from ._sample import Sample
from ._scores import scores_of

Average = tuple[Floats, Floats, int]  # (effects,), (units, effects), degrees of freedom

_TITLES = {
    "all": "Average treatment effect",
    "treated": "Average effect on the treated",
    "control": "Average effect on the controls",
    "overlap": "Overlap-weighted average effect",
    "compliers": "Complier-weighted average effect",
}


def average_treatment_effect(
    forest: Any,
    *,
    target_sample: str | None = None,
    subset: UserData = None,
    by: UserData = None,
    contrast: Any = None,
) -> Estimates:
    """Estimate the average effect on the training rows, with their weights and clusters.

    Parameters
    ----------
    forest : fitted causal forest, or a Pipeline or search around one
    target_sample : {"all", "treated", "control", "overlap", "compliers"}, optional
        Whom to average over. The default is "compliers" with an instrument and else "all".

        - "all": everyone, by the mean of :func:`doubly_robust_scores`.
        - "treated", "control": those who got any arm but the control, or the control.
        - "overlap": everyone, weighted by the variance of the treatment given the features. It
          divides by no propensity, so it suits data with poor overlap.
        - "compliers": everyone, weighted by the covariance of instrument and treatment given the
          features. It divides by no local first stage, so it suits a weak instrument.
    subset : boolean mask or integer positions, optional
        The training rows to average over. Choose them by their features, not by treatment or
        outcome.
    by : str, list of str or array-like of shape (n_samples,), optional
        Feature names, or a group label for each training row, to get an average for each group.
    contrast : str, dict or array-like, optional
        For a forest with several effects: the label of one, a dict from labels to coefficients,
        or one or more rows of coefficients. By default every effect is reported.

    Returns
    -------
    Estimates
        Floats for one effect without ``by``; else arrays that follow ``labels``.

    Examples
    --------
    >>> from sklearn_grf import CausalForestRegressor
    >>> from sklearn_grf.datasets import make_drivers
    >>> drivers = make_drivers(2000, random_state=0)
    >>> forest = CausalForestRegressor(200, random_state=0)
    >>> forest = forest.fit(drivers.data, drivers.target, treatment=drivers.treatment)
    >>> low, high = average_treatment_effect(forest).conf_int()
    >>> low > 0
    True
    """
    evidence = evidence_of(forest)
    target_sample = _resolve_target(evidence, target_sample)
    coefficients, labels = contrast_matrix(contrast, evidence.labels)
    sample = Sample.of(evidence, subset)
    groups = [sample]
    if by is not None:
        columns = named_features(forest, by, "by")
        columns = columns_for_rows(columns, "by", sample.rows, len(evidence.effects), "group")
        named_groups = _split(sample, columns)
        groups = [group for _, group in named_groups]
        labels = cross_labels(labels, [name for name, _ in named_groups])

    average = _averager(evidence, sample, target_sample)
    results = np.empty((3, coefficients.shape[1], len(groups)))
    for index, group in enumerate(groups):
        effects, influence, df = average(group)
        results[0, :, index] = effects @ coefficients
        results[1, :, index] = std_errors(influence @ coefficients)
        results[2, :, index] = df
    estimate, std_error, dfs = (
        float_if_single(values) if by is None else values for values in results.reshape(3, -1)
    )
    title = f"{_TITLES[target_sample]} ({sample.describe()})"
    return Estimates(estimate=estimate, std_error=std_error, labels=labels, df=dfs, title=title)


def _resolve_target(evidence: Evidence, target_sample: str | None) -> str:
    """Return the target asked for, or the default, which is the first that the forest allows."""
    residuals = evidence.residuals
    if residuals.instrument is not None:
        kind, allowed = "an instrument", ["compliers", "all"]
    elif residuals.arm is None:
        kind, allowed = "a continuous treatment", ["all", "overlap"]
    else:
        kind, allowed = "treatment arms", ["all", "treated", "control", "overlap"]
    if target_sample is None:
        return allowed[0]
    check_choice(f"With {kind}, target_sample", target_sample, allowed)
    return target_sample


def _split(sample: Sample, columns: pd.DataFrame) -> list[tuple[str, Sample]]:
    """Return the name and rows of each group, in sorted or category order."""
    keys = [column for _, column in columns.items()]
    codes = columns.groupby(keys, observed=True).ngroup().to_numpy()
    members: list[Ints] = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
    firsts = columns.take([positions[0] for positions in members])
    names = [
        ", ".join(f"{name}={value}" for name, value in zip(columns, row, strict=True))
        for row in firsts.itertuples(index=False)
    ]
    return [
        (name, sample.narrow(positions, f"The group {name}"))
        for name, positions in zip(names, members, strict=True)
    ]


def _averager(evidence: Evidence, sample: Sample, target: str) -> Callable[[Sample], Average]:
    """Do the work that all groups share, and return the function that averages one group."""
    if target == "compliers":
        return partial(complier_effect, evidence)
    if target == "overlap":
        return partial(_overlap_weighted, evidence)
    if target == "all":
        check_overlap(evidence, sample)
        scores = np.empty((len(evidence.effects), len(evidence.labels)))
        scores[sample.rows] = scores_of(evidence, sample)
        return partial(_mean_score, scores)
    check_overlap(evidence, sample, _target_share(evidence, sample, target))
    return partial(
        _effect_on_arms, evidence, evidence.residuals.unexplained(evidence.effects), target
    )


def _mean_score(scores: Floats, sample: Sample) -> Average:
    scores = scores[sample.rows]
    mean = sample.weights @ scores
    return _with_unit_influence(mean, sample.weights[:, None] * (scores - mean), sample)


def _overlap_weighted(evidence: Evidence, sample: Sample) -> Average:
    residuals = evidence.residuals
    treatment, outcome = residuals.treatment[sample.rows], residuals.outcome[sample.rows]
    fit = regress_residuals(treatment, outcome, sample, "treatment")
    return fit.coefficients[1:].ravel(), fit.influence[:, 1:].reshape(sample.n_units, -1), fit.df


def _target_share(evidence: Evidence, sample: Sample, target: str) -> Floats:
    assert evidence.residuals.propensity is not None
    control = evidence.residuals.propensity[sample.rows, 0]
    return control if target == "control" else 1 - control


def _effect_on_arms(
    evidence: Evidence, unexplained: Floats, target: str, sample: Sample
) -> Average:
    """Average the target's effects, corrected by each arm's residuals weighted to resemble it."""
    residuals, rows = evidence.residuals, sample.rows
    assert residuals.arm is not None
    assert residuals.propensity is not None
    arm, n_arms = residuals.arm[rows], residuals.propensity.shape[1]
    odds = (
        sample.weights * _target_share(evidence, sample, target) / residuals.propensity[rows, arm]
    )
    arm_totals = np.bincount(arm, odds, minlength=n_arms)
    if not arm_totals.all():
        raise ValueError(
            f'target_sample="{target}" needs rows from every arm, but these rows have '
            f"{np.bincount(arm, minlength=n_arms).tolist()} in each (control first)."
        )
    signs = (arm[:, None] == np.arange(1, n_arms)).astype(float) - (arm == 0)[:, None]
    balanced = (odds / arm_totals[arm])[:, None] * unexplained[rows]
    correction = (signs[:, :, None] * balanced[:, None, :]).reshape(len(rows), -1)

    target_weights = sample.weights * ((arm == 0) == (target == "control"))
    target_weights /= target_weights.sum()
    effects = evidence.effects[rows].reshape(len(rows), -1)
    mean = target_weights @ effects
    influence = target_weights[:, None] * (effects - mean) + correction
    return _with_unit_influence(mean + correction.sum(axis=0), influence, sample)


def _with_unit_influence(estimate: Floats, row_influence: Floats, sample: Sample) -> Average:
    df = sample.n_units - 1
    return estimate, sample.sum_by_unit(row_influence) * np.sqrt(sample.n_units / df), df
