"""The complier-weighted effect, the strength of the first stage and Anderson-Rubin intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._evidence import Evidence
from .._shortfalls import warn_user
from .._typing import Floats, UserData
from ._inputs import evidence_of
from ._results import Estimates, Report, Section, critical_value, t_statistic
from ._robust_ols import Regression, regress_residuals, std_errors
from ._sample import Sample

WEAK_F = 10  # Staiger and Stock (1997)


class WeakInstrumentWarning(UserWarning):
    """The instrument moves the treatment too little for the usual intervals to hold."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FirstStage(Estimates):
    """The result of :func:`first_stage_strength`: :class:`Estimates` with an F statistic."""

    @property
    def f_statistic(self) -> float:
        """The robust F statistic. Below 10 an instrument is commonly called weak."""
        return float(t_statistic(self.estimate, self.std_error) ** 2)

    def to_frame(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return a pandas table with one row."""
        return super().to_frame(level=level).assign(f_statistic=self.f_statistic)


@dataclass(frozen=True, repr=False, eq=False)
class ConfidenceSet(Report):
    """The result of :func:`anderson_rubin_interval`. It supports ``value in result``.

    Attributes
    ----------
    intervals : list of (low, high)
        One bounded interval, two rays, or the whole line.
    level : float
    """

    intervals: list[tuple[float, float]]
    level: float

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.intervals).all())

    def __contains__(self, effect: float) -> bool:
        return any(low <= effect <= high for low, high in self.intervals)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas table with a row for each piece of the set."""
        return pd.DataFrame(self.intervals, columns=["ci_low", "ci_high"])

    def _sections(self) -> list[Section]:
        title = f"Anderson-Rubin {100 * self.level:g}% set for the complier-weighted effect"
        unbounded = "The set is unbounded because the first stage is not significant at this level."
        return [Section(title, self.to_frame(), () if self.is_bounded else (unbounded,))]


def first_stage_strength(forest: Any, *, subset: UserData = None) -> FirstStage:
    """Measure how far the instrument moves the treatment, given the features.

    Parameters
    ----------
    forest : fitted InstrumentalForest, or a Pipeline or search around one
    subset : boolean mask or integer positions, optional
        The training rows to use.

    Returns
    -------
    FirstStage
        The slope of the treatment's residual on the instrument's, and ``f_statistic``, which is
        robust to unequal noise and to clusters.
    """
    evidence = evidence_of(forest)
    sample = Sample.of(evidence, subset)
    fit = _regress_on_instrument(evidence, sample)
    return FirstStage(
        estimate=float(fit.coefficients[1, 0]),
        std_error=float(std_errors(fit.influence[:, 1, 0])),
        labels=["first stage"],
        df=fit.df,
        title=f"Effect of the instrument on the treatment ({sample.describe()})",
    )


def anderson_rubin_interval(
    forest: Any, *, subset: UserData = None, level: float = 0.95
) -> ConfidenceSet:
    """Return a confidence set for the complier-weighted effect that allows a weak instrument.

    It holds every effect θ for which the instrument does not predict ``outcome - θ * treatment``
    (Anderson and Rubin, 1949), and is unbounded when the first stage could be 0.

    Parameters
    ----------
    forest : fitted InstrumentalForest, or a Pipeline or search around one
    subset : boolean mask or integer positions, optional
        The training rows to use.
    level : float, default=0.95

    Returns
    -------
    ConfidenceSet
    """
    evidence = evidence_of(forest)
    fit = _regress_on_instrument(evidence, Sample.of(evidence, subset))
    slopes, influence = fit.coefficients[1], fit.influence[:, 1]
    # θ is accepted when (slope_y - θ slope_w)² <= t² Var(slope_y - θ slope_w).
    form = np.outer(slopes, slopes) - critical_value(level, fit.df) ** 2 * influence.T @ influence
    return ConfidenceSet(_where_not_positive(form[0, 0], form[0, 1], form[1, 1]), level)


def complier_effect(evidence: Evidence, sample: Sample) -> tuple[Floats, Floats, int]:
    """Return two-stage least squares on the residuals: estimates, influence, degrees of freedom."""
    fit = _regress_on_instrument(evidence, sample)
    first_stage, reduced_form = fit.coefficients[1, 0], fit.coefficients[1, 1:]
    if first_stage == 0:
        raise ValueError(
            f"The instrument does not move the treatment in these {len(sample.rows)} rows, so "
            "they have no compliers. Choose other rows or another instrument."
        )
    influence = fit.influence[:, 1]
    f_statistic = t_statistic(first_stage, std_errors(influence[:, 0])) ** 2
    if f_statistic < WEAK_F:
        warn_user(
            f"Weak instrument: the first-stage F is {f_statistic:.3g} on {sample.describe()}, so "
            "the usual interval is unreliable. anderson_rubin_interval(forest) stays valid.",
            WeakInstrumentWarning,
        )
    effect = reduced_form / first_stage
    return effect, (influence[:, 1:] - influence[:, :1] * effect) / first_stage, fit.df


def _regress_on_instrument(evidence: Evidence, sample: Sample) -> Regression:
    """Return the first stage as response 0 and the reduced form after it."""
    residuals = evidence.residuals
    if residuals.instrument is None:
        raise ValueError("This forest has no instrument. Fit an InstrumentalForest for that.")
    responses = np.hstack([residuals.treatment, residuals.outcome])[sample.rows]
    return regress_residuals(residuals.instrument[sample.rows], responses, sample, "instrument")


def _where_not_positive(a: float, b: float, c: float) -> list[tuple[float, float]]:
    """Solve ``a θ² - 2 b θ + c <= 0``, which the point estimate is known to satisfy."""
    discriminant = b * b - a * c
    if a <= 0 and discriminant <= 0:
        return [(-np.inf, np.inf)]
    if a == 0:
        return [(float(c / (2 * b)), np.inf)] if b > 0 else [(-np.inf, float(c / (2 * b)))]
    low, high = sorted(float((b + sign * np.sqrt(max(discriminant, 0))) / a) for sign in (-1, 1))
    return [(low, high)] if a > 0 else [(-np.inf, low), (high, np.inf)]
