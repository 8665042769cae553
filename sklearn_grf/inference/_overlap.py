"""Whether rows like each row were seen under every treatment."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from .._evidence import Evidence
from .._shortfalls import OverlapWarning, warn_user
from .._typing import Bools, Floats, UserData
from ._inputs import evidence_of
from ._results import Report, Section
from ._sample import Sample

POOR_OVERLAP = 0.05
# Past this share of the target, an average is mostly extrapolation and its interval means nothing.
_MOST_WITHOUT_COUNTERPART = 0.25


class NoOverlapError(ValueError):
    """Some rows have no counterparts under another treatment."""


@dataclass(frozen=True, repr=False, eq=False)
class OverlapReport(Report):
    """The result of :func:`overlap_report`.

    Attributes
    ----------
    poor : ndarray of bool, shape (n_samples,)
        The training rows with poor overlap. ``subset=~report.poor`` leaves them out.
    n_poor : int
        Their number.
    threshold : float
        The limit below which overlap counts as poor.
    """

    poor: Bools
    threshold: float
    table: pd.DataFrame
    title: str
    notes: tuple[str, ...]

    @property
    def n_poor(self) -> int:
        return int(self.poor.sum())

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas table with a row for each arm, or one for a continuous treatment."""
        return self.table.copy()

    def _sections(self) -> list[Section]:
        return [Section(self.title, self.table, self.notes)]


def overlap_report(
    forest: Any, *, subset: UserData = None, threshold: float | None = None
) -> OverlapReport:
    """Report the training rows where the data say little about the effect.

    With arms, a row has poor overlap if its propensity for any arm is below ``threshold``. With a
    continuous treatment, it has if the treatment's variance given its features is below
    ``threshold`` times the average. With an instrument, it is about the instrument's
    propensity or, for a continuous one, its first stage.

    Parameters
    ----------
    forest : fitted causal forest, or a Pipeline or search around one
    subset : boolean mask or integer positions, optional
        The training rows to report on.
    threshold : float, optional
        0.05 by default, or 0.1 divided by the number of arms when there are more than two.

    Returns
    -------
    OverlapReport
        ``effective_rows`` in its table is the size of an evenly weighted sample that would be as
        precise as the inverse-propensity-weighted one.
    """
    evidence = evidence_of(forest)
    sample = Sample.of(evidence, subset)
    if threshold is None:
        threshold = default_threshold(evidence)
    elif not 0 < threshold < 1:
        raise ValueError(f"threshold must lie strictly between 0 and 1, got {threshold!r}.")
    values, names, measure = overlap_values(evidence)
    values = values[sample.rows]
    table = pd.DataFrame({"rows": len(values)}, index=names)
    table["min"], table["median"], table["max"] = np.quantile(values, [0, 0.5, 1], axis=0)
    table["rows_below"] = np.count_nonzero(values < threshold, axis=0)
    if evidence.residuals.arm is not None:
        received = evidence.residuals.arm[sample.rows, None] == np.arange(len(names))
        table["rows"] = received.sum(axis=0)
        table["effective_rows"] = _effective_rows(received, values, sample.weights)
    poor = np.zeros(len(evidence.effects), dtype=bool)
    poor[sample.rows] = (values < threshold).any(axis=1)
    note = f"{poor.sum():,} of {len(values):,} rows have a {measure} below {threshold:.3g}."
    notes = (f"{note} {_ways_out(evidence)}" if poor.any() else note,)
    return OverlapReport(poor, threshold, table, f"Overlap: {measure}", notes)


def default_threshold(evidence: Evidence) -> float:
    propensity = evidence.residuals.propensity
    return POOR_OVERLAP if propensity is None else 2 * POOR_OVERLAP / propensity.shape[1]


def overlap_values(evidence: Evidence) -> tuple[Floats, list[str], str]:
    """Return (n, columns) values that are small where overlap is poor, their names and meaning."""
    residuals = evidence.residuals
    if residuals.propensity is None:
        name = "treatment" if residuals.instrument is None else "instrument"
        return relative_variation(evidence)[:, None], [name], _variation_name(evidence)
    return residuals.propensity, _arm_names(evidence), "propensity"


def relative_variation(evidence: Evidence) -> Floats:
    """Return what each row's debiasing weights divide by, relative to the average.

    That is the local variance of the treatment, or its local covariance with the instrument.
    With several treatments it is the variance in the direction of the row's own residual.
    """
    residuals = evidence.residuals
    source = residuals.treatment if residuals.instrument is None else residuals.instrument
    overall = (source.T * residuals.weights) @ residuals.treatment / residuals.weights.sum()
    average_weights = source @ np.linalg.inv(overall)
    with np.errstate(divide="ignore", invalid="ignore"):
        local = np.einsum("nk,nk->n", source, evidence.debiasing_weights())
        relative = np.einsum("nk,nk->n", source, average_weights) / local
    # A row whose weights are 0 does not reveal their divisor; infinite weights mean it is 0.
    return np.where(local == 0, 1.0, np.nan_to_num(relative, nan=0.0))


def check_overlap(evidence: Evidence, sample: Sample, target_share: Floats | None = None) -> None:
    """Stop where doubly robust scores do not exist, and warn where they are fragile.

    ``target_share`` is each row's probability of being in the population of interest: an arm
    may be rare where that population is rare too.
    """
    residuals = evidence.residuals
    if residuals.propensity is not None:
        assert residuals.arm is not None
        lowest = reduce(np.minimum, residuals.propensity.T)[sample.rows]
        measure = "propensity for some arm"
        if target_share is not None:
            outside = target_share == 0
            np.divide(lowest, target_share, out=lowest, where=~outside)
            # A row that cannot be in the target only needs its own arm to have been possible.
            rows = sample.rows[outside]
            lowest[outside] = residuals.propensity[rows, residuals.arm[rows]] > 0
            measure += ", relative to the target's,"
        if (lowest < default_threshold(evidence)).any():
            _check_counterparts(evidence, sample, 1.0 if target_share is None else target_share)
        _flag(evidence, lowest, measure, impossible=~(lowest > 0))
    if residuals.propensity is None or residuals.instrument is not None:
        relative = relative_variation(evidence)[sample.rows]
        _flag(evidence, relative, _variation_name(evidence), impossible=relative == 0)


def _check_counterparts(evidence: Evidence, sample: Sample, target_share: Floats | float) -> None:
    """Stop if an arm is not just unlikely, but never seen, in a large part of the target."""
    propensities, names, _ = overlap_values(evidence)
    assert evidence.residuals.arm is not None
    received = evidence.residuals.arm[sample.rows]
    weights = sample.weights * target_share
    for arm, propensity in enumerate(propensities[sample.rows].T):
        unlikely = propensity < default_threshold(evidence) * target_share
        is_large = weights[unlikely].sum() > _MOST_WITHOUT_COUNTERPART * weights.sum()
        if is_large and arm not in received[unlikely]:
            raise NoOverlapError(
                f"No overlap: {unlikely.sum()} of {len(unlikely)} rows have a propensity near 0 "
                f"for {names[arm]!r} and none of them got it, so the data say nothing about "
                f"their effect. A feature may decide the treatment. {_ways_out(evidence)}"
            )


def _flag(evidence: Evidence, values: Floats, measure: str, impossible: Bools) -> None:
    if n_impossible := np.count_nonzero(impossible):
        raise NoOverlapError(
            f"No overlap: {n_impossible} of {len(values)} rows have a {measure} of about 0, so "
            f"the data say nothing about their effect. {_ways_out(evidence)}"
        )
    threshold = default_threshold(evidence)
    if n_poor := np.count_nonzero(values < threshold):
        warn_user(
            f"Poor overlap: {n_poor} of {len(values)} rows have a {measure} below {threshold:.3g} "
            f"(the lowest is {values.min():.2g}), so the result leans on few rows and its "
            f"standard error may be too small. {_ways_out(evidence)}",
            OverlapWarning,
        )


def _ways_out(evidence: Evidence) -> str:
    if evidence.residuals.instrument is not None:
        return (
            'Use average_treatment_effect(forest, target_sample="compliers"), which needs neither '
            "overlap nor a first stage in every row, or choose rows with subset=."
        )
    targets = '"overlap"'
    if evidence.residuals.arm is not None:
        targets += ' (or "treated" or "control", for the rare side)'
    return (
        f"Use average_treatment_effect with target_sample={targets}, or leave those rows out with "
        "subset=~overlap_report(forest).poor."
    )


def _variation_name(evidence: Evidence) -> str:
    if evidence.residuals.instrument is None:
        return "relative treatment variance"
    return "relative first stage"


def _arm_names(evidence: Evidence) -> list[str]:
    if evidence.residuals.instrument is not None:
        return [f"instrument {name}" for name in evidence.arm_names or ("off", "on")]
    n_treatments = evidence.effects.shape[1]
    treated = ["treated"] if n_treatments == 1 else [f"arm {k + 1}" for k in range(n_treatments)]
    return evidence.arm_names or ["control", *treated]


def _effective_rows(received: Bools, propensity: Floats, weights: Floats) -> Floats:
    """Return Kish's effective sample size of each arm's inverse propensity weights."""
    inverse = np.zeros(propensity.shape)
    np.divide(weights[:, None], propensity, out=inverse, where=received & (propensity > 0))
    squares = (inverse**2).sum(axis=0)
    return inverse.sum(axis=0) ** 2 / np.where(squares > 0, squares, 1.0)
