"""Averages, projections and tests for fitted causal forests."""

from .._shortfalls import OverlapWarning
from ._ate import average_treatment_effect
from ._calibration import calibration_test
from ._heterogeneity import HeterogeneityTest, heterogeneity_test
from ._instrument import (
    ConfidenceSet,
    FirstStage,
    WeakInstrumentWarning,
    anderson_rubin_interval,
    first_stage_strength,
)
from ._overlap import NoOverlapError, OverlapReport, overlap_report
from ._projection import best_linear_projection
from ._rate import RankedEffect, rank_average_treatment_effect
from ._results import Estimates
from ._scores import doubly_robust_scores
from ._summary import Summary, summary

__all__ = [
    "ConfidenceSet",
    "Estimates",
    "FirstStage",
    "HeterogeneityTest",
    "NoOverlapError",
    "OverlapReport",
    "OverlapWarning",
    "RankedEffect",
    "Summary",
    "WeakInstrumentWarning",
    "anderson_rubin_interval",
    "average_treatment_effect",
    "best_linear_projection",
    "calibration_test",
    "doubly_robust_scores",
    "first_stage_strength",
    "heterogeneity_test",
    "overlap_report",
    "rank_average_treatment_effect",
    "summary",
]
