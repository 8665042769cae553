"""The TOC and Qini curves."""

from typing import Any, Self

import numpy as np

from .._typing import UserData
from ..inference import RankedEffect, rank_average_treatment_effect
from ..inference._inputs import check_choice
from ..inference._results import critical_value
from ._display import BAND, REFERENCE_LINE, Display, add_legend


class TOCDisplay(Display):
    """The gain from treating the top of a ranking, with a pointwise confidence band.

    Parameters
    ----------
    result : RankedEffect
        From :func:`~sklearn_grf.inference.rank_average_treatment_effect`.
    curve : {"toc", "qini"}, optional
        The TOC, or the share treated times the TOC. By default, the one that ``result`` is the
        area under.
    level : float, default=0.95

    Attributes
    ----------
    lines_, bands_ : list of matplotlib artists
        One for each label of ``result``.
    """

    def __init__(self, result: RankedEffect, *, curve: str | None = None, level: float = 0.95):
        if curve is None:
            curve = "qini" if result.weighting == "qini" else "toc"
        check_choice("curve", curve, ["toc", "qini"])
        self.result, self.curve, self.level = result, curve, level

    @classmethod
    def from_estimator(
        cls,
        forest_or_scores: Any,
        priorities: UserData,
        *,
        level: float = 0.95,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Evaluate ``priorities`` and draw their curves.

        ``options`` go to :func:`~sklearn_grf.inference.rank_average_treatment_effect`;
        ``weighting="qini"`` draws the Qini curve.
        """
        options.setdefault("q", np.linspace(0.04, 1, 49))
        result = rank_average_treatment_effect(forest_or_scores, priorities, **options)
        return cls(result, level=level).plot(ax)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        result = self.result
        critical = critical_value(self.level, result.df)
        columns = result.toc[["q", "estimate", "std_error"]].to_numpy()
        self.lines_, self.bands_ = [], []
        for points in np.split(columns, len(result.labels)):
            if self.curve == "qini":
                points = np.vstack([np.zeros(3), points])
                points[:, 1:] *= points[:, :1]
            share, gain, error = points.T
            (line,) = ax.plot(share, gain, **style)
            low, high = gain - critical * error, gain + critical * error
            self.lines_.append(line)
            self.bands_.append(ax.fill_between(share, low, high, color=line.get_color(), **BAND))
        ax.axhline(0, **REFERENCE_LINE)
        areas = zip(*map(np.atleast_1d, (result.estimate, result.std_error)), strict=True)
        labels = [
            f"{label} ({result.weighting.upper()} {area:.3g}, s.e. {error:.2g})"
            for label, (area, error) in zip(result.labels, areas, strict=True)
        ]
        add_legend(ax, self.lines_, labels)
        ylabels = {
            "toc": "Effect in the top share minus the average",
            "qini": "Gain per row over treating at random",
        }
        ax.set(xlabel="Share treated, highest priority first", ylabel=ylabels[self.curve])
        ax.set_xlim(0, 1)
