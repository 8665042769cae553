"""The main diagnostics of a causal forest on one screen."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._unwrap import find_forest
from ._ate import average_treatment_effect
from ._calibration import calibration_test
from ._inputs import check_count, evidence_of
from ._instrument import ConfidenceSet, FirstStage, anderson_rubin_interval, first_stage_strength
from ._overlap import NoOverlapError, OverlapReport, overlap_report
from ._results import Estimates, Report, Section


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """The result of :func:`summary`.

    Attributes
    ----------
    average : Estimates
        The default :func:`average_treatment_effect`.
    overlap_weighted : Estimates or None
        The overlap-weighted average, if some rows have poor overlap. It stands in for ``average``
        if some have none.
    first_stage : FirstStage or None
    anderson_rubin : ConfidenceSet or None
        These two are given for an instrumental forest.
    overlap : OverlapReport
    calibration : Estimates
    top_features : pandas.Series
        The largest ``feature_importances_``.
    """

    average: Estimates
    overlap_weighted: Estimates | None
    first_stage: FirstStage | None
    anderson_rubin: ConfidenceSet | None
    overlap: OverlapReport
    calibration: Estimates
    top_features: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """Return all the estimates in one pandas table, indexed by section and label."""
        parts = [part for part in self._parts() if isinstance(part, Estimates)]
        return pd.concat({part.title: part.to_frame() for part in parts})

    def _parts(self) -> list[Report]:
        parts = [self.average, self.overlap_weighted, self.first_stage, self.anderson_rubin]
        parts_shown = [part for part in dict.fromkeys(parts) if part is not None]
        return [*parts_shown, self.overlap, self.calibration]

    def _sections(self) -> list[Section]:
        note = "Importance counts splits. It is not a test, and a constant effect has some too."
        features = Section("Top features", self.top_features.to_frame(), (note,))
        return [section for part in self._parts() for section in part._sections()] + [features]


def summary(forest: Any, *, n_features: int = 5) -> Summary:
    """Gather the average effect, overlap, calibration and top features of a causal forest.

    Parameters
    ----------
    forest : fitted causal forest, or a Pipeline or search around one
    n_features : int, default=5
        How many features to list.

    Returns
    -------
    Summary
        It prints as text, and as tables in a notebook.
    """
    check_count("n_features", n_features, least=1)
    has_instrument = evidence_of(forest).residuals.instrument is not None
    forest = find_forest(forest)
    overlap = overlap_report(forest)
    overlap_weighted = None
    if overlap.n_poor and not has_instrument:
        overlap_weighted = average_treatment_effect(forest, target_sample="overlap")
    try:
        average = average_treatment_effect(forest)
    except NoOverlapError:
        assert overlap_weighted is not None
        average = overlap_weighted
    names = forest._training_features().columns
    importances = pd.Series(forest.feature_importances_, index=names, name="importance")
    return Summary(
        average=average,
        overlap_weighted=overlap_weighted,
        first_stage=first_stage_strength(forest) if has_instrument else None,
        anderson_rubin=anderson_rubin_interval(forest) if has_instrument else None,
        overlap=overlap,
        calibration=calibration_test(forest),
        top_features=importances.nlargest(n_features),
    )
