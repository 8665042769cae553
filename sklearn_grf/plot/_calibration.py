"""Estimated against predicted effects, by quantile of the prediction."""

from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Floats, Ints
from ..inference import Estimates, average_treatment_effect
from ..inference._inputs import check_count, contrast_matrix, evidence_of, is_constant
from ..inference._sample import Sample
from ._display import REFERENCE_LINE, Display, add_legend


class EffectCalibrationDisplay(Display):
    """The average effect in bins of the out-of-bag effect, against the mean prediction there.

    A calibrated forest lies on the diagonal. The bins come from the rows that they summarise, so
    the picture is a description; :func:`~sklearn_grf.inference.heterogeneity_test` is the test.

    Parameters
    ----------
    predicted : dict of str to ndarray
        For each effect's label, the mean prediction in each bin.
    observed : dict of str to Estimates
        The average effect in the same bins.
    level : float, default=0.95

    Attributes
    ----------
    errorbars_ : list of matplotlib ErrorbarContainer
    """

    def __init__(
        self, predicted: dict[str, Floats], observed: dict[str, Estimates], *, level: float = 0.95
    ):
        self.predicted, self.observed, self.level = predicted, observed, level

    @classmethod
    def from_estimator(
        cls,
        forest: Any,
        *,
        n_bins: int = 5,
        contrast: Any = None,
        target_sample: str | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Draw ``n_bins`` bins of equal weight for a causal forest, Pipeline or search.

        ``contrast`` and ``target_sample`` are as in
        :func:`~sklearn_grf.inference.average_treatment_effect`. Tied predictions share a bin.
        """
        check_count("n_bins", n_bins, least=1)
        evidence = evidence_of(forest)
        sample = Sample.of(evidence)
        coefficients, labels = contrast_matrix(contrast, evidence.labels)
        all_effects = evidence.effects.reshape(len(evidence.effects), -1)[sample.rows]
        predicted, observed = {}, {}
        for label, column in zip(labels, coefficients.T, strict=True):
            effects = all_effects @ column
            bins = _quantile_bins(effects, sample.weights, n_bins)
            totals = np.bincount(bins, sample.weights)
            predicted[label] = np.bincount(bins, sample.weights * effects) / totals
            by = pd.Series(0, index=range(len(evidence.effects)), name="bin")
            by.iloc[sample.rows] = bins + 1
            observed[label] = average_treatment_effect(
                forest, by=by, contrast=column, target_sample=target_sample
            )
        return cls(predicted, observed, level=level).plot(ax)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        self.errorbars_ = []
        for label, observed in self.observed.items():
            margin = observed.conf_int(level=self.level)[1] - observed.estimate
            options = {"marker": "o", "linestyle": "none", "capsize": 3} | style
            bars = ax.errorbar(self.predicted[label], observed.estimate, margin, **options)
            self.errorbars_.append(bars)
        centre = np.concatenate(list(self.predicted.values())).mean()
        diagonal = ax.axline((centre, centre), slope=1, **REFERENCE_LINE)
        add_legend(ax, [*self.errorbars_, diagonal], [*self.observed, "perfect calibration"])
        ax.set_xlabel("Mean out-of-bag effect in the bin")
        ax.set_ylabel(f"Average effect in the bin, with {100 * self.level:g}% interval")


def _quantile_bins(effects: Floats, weights: Floats, n_bins: int) -> Ints:
    """Return bin numbers from 0 without gaps, for weights that sum to 1."""
    if is_constant(effects):
        return np.zeros(len(effects), dtype=np.intp)
    _, value_of_row = np.unique(effects, return_inverse=True)
    mass = np.bincount(value_of_row, weights)
    midpoints = np.cumsum(mass) - mass / 2
    bins = np.minimum(midpoints * n_bins, n_bins - 1).astype(np.intp)
    return np.unique(bins, return_inverse=True)[1][value_of_row]
