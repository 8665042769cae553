"""The distribution of propensities within each arm."""

from typing import Any, Self

import numpy as np

from .._typing import Floats
from ..inference._inputs import check_count, evidence_of
from ..inference._overlap import default_threshold, overlap_values
from ..inference._sample import Sample
from ._display import Display, add_legend


class OverlapDisplay(Display):
    """Histograms of what :func:`~sklearn_grf.inference.overlap_report` measures.

    With two arms, the propensity of treatment within each arm. With more, each arm's propensity
    over all rows. With continuous treatments, their local variance relative to the average.

    Parameters
    ----------
    shares : ndarray of shape (n_histograms, n_bins)
    edges : ndarray of shape (n_bins + 1,)
    labels : list of str
    measure : str
        The label of the x axis.
    poor_ranges : list of (low, high)
        The values that mean poor overlap, which are shaded.

    Attributes
    ----------
    histograms_ : list of matplotlib StepPatch
    """

    def __init__(
        self,
        shares: Floats,
        edges: Floats,
        labels: list[str],
        measure: str,
        poor_ranges: list[tuple[float, float]],
    ):
        self.shares, self.edges, self.labels = shares, edges, labels
        self.measure, self.poor_ranges = measure, poor_ranges

    @classmethod
    def from_estimator(cls, forest: Any, *, n_bins: int = 40, ax: Any = None) -> Self:
        """Draw the training rows of a causal forest, Pipeline or search, with their weights."""
        check_count("n_bins", n_bins, least=1)
        evidence = evidence_of(forest)
        sample = Sample.of(evidence)
        values, labels, measure = overlap_values(evidence)
        values, arm = values[sample.rows], evidence.residuals.arm
        threshold = default_threshold(evidence)
        edges = np.linspace(min(0, values.min()), max(1, values.max()), n_bins + 1)
        poor_ranges = [(edges[0], threshold)]
        series = [(column, sample.weights) for column in values.T]
        if arm is not None and len(labels) == 2:
            series = [(values[:, 1], sample.weights * (arm[sample.rows] == k)) for k in (0, 1)]
            poor_ranges.append((1 - threshold, edges[-1]))
        shares = [
            np.histogram(x, edges, weights=weights / weights.sum())[0] for x, weights in series
        ]
        return cls(np.array(shares), edges, labels, measure.capitalize(), poor_ranges).plot(ax)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        options = {"fill": True, "alpha": 0.5} | style
        self.histograms_ = [ax.stairs(shares, self.edges, **options) for shares in self.shares]
        spans = [ax.axvspan(*span, color="0.88", zorder=0) for span in self.poor_ranges]
        add_legend(ax, [*self.histograms_, spans[0]], [*self.labels, "poor overlap"])
        ax.set(xlabel=self.measure, ylabel="Share of rows", xlim=self.edges[[0, -1]])
