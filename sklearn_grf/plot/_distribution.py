"""The distribution of predicted effects."""

from typing import Any, Self

import numpy as np

from .._typing import Floats, UserData
from .._unwrap import find_forest, transform_features
from ..inference._inputs import check_count, contrast_matrix, evidence_of
from ._display import Display, add_legend, histogram_edges


class EffectDistributionDisplay(Display):
    """A histogram of predicted effects, with a line at their mean.

    Noise spreads predictions and shrinkage narrows them, so this is not the distribution of the
    true effects.

    Parameters
    ----------
    shares : ndarray of shape (n_effects, n_bins)
        The weighted share of rows in each bin.
    edges : ndarray of shape (n_bins + 1,)
    means : ndarray of shape (n_effects,)
    labels : list of str

    Attributes
    ----------
    histograms_, mean_lines_ : list of matplotlib artists
    """

    def __init__(self, shares: Floats, edges: Floats, means: Floats, labels: list[str]):
        self.shares, self.edges, self.means, self.labels = shares, edges, means, labels

    @classmethod
    def from_estimator(
        cls,
        forest: Any,
        X: UserData = None,
        *,
        n_bins: int = 40,
        contrast: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw the effects that a causal forest, Pipeline or search predicts for ``X``.

        Without ``X``, draw the out-of-bag effects with the training weights. ``contrast`` is as
        in :func:`~sklearn_grf.inference.average_treatment_effect`.
        """
        check_count("n_bins", n_bins, least=1)
        evidence = evidence_of(forest)
        coefficients, labels = contrast_matrix(contrast, evidence.labels)
        effects, weights = evidence.effects, evidence.residuals.weights
        if X is not None:
            effects = find_forest(forest).predict(transform_features(forest, X))
            weights = np.ones(len(effects))
        effects = effects.reshape(len(effects), -1)[weights > 0] @ coefficients
        weights = weights[weights > 0] / weights.sum()
        edges = histogram_edges(effects, n_bins)
        shares = np.array([np.histogram(column, edges, weights=weights)[0] for column in effects.T])
        return cls(shares, edges, weights @ effects, labels).plot(ax)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        self.histograms_, self.mean_lines_ = [], []
        for shares, mean in zip(self.shares, self.means, strict=True):
            histogram = ax.stairs(shares, self.edges, **({"fill": True, "alpha": 0.5} | style))
            color = histogram.get_facecolor()[:3]
            self.histograms_.append(histogram)
            self.mean_lines_.append(ax.axvline(mean, color=color, linestyle="--"))
        pairs = zip(self.labels, self.means, strict=True)
        add_legend(ax, self.histograms_, [f"{label} (mean {mean:.3g})" for label, mean in pairs])
        ax.set(xlabel="Predicted effect", ylabel="Share of rows")
