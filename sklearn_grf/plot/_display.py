"""What all displays share: axes, literal text and looking up a feature."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Floats
from ..inference._inputs import is_constant

REFERENCE_LINE = {"color": "0.4", "linestyle": "--", "linewidth": 1.0}
BAND = {"alpha": 0.2, "linewidth": 0}


class Display(ABC):
    """Holds computed values, and draws them on request.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw on ``ax``, or on a new figure, passing ``style`` to matplotlib's main call."""
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError(
                    "Plots need matplotlib: pip install 'sklearn_grf[plot]'"
                ) from error
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax, style)
        return self

    @abstractmethod
    def _draw(self, ax: Any, style: dict[str, Any]) -> None: ...


def literal(text: Any) -> str:
    """Keep matplotlib from reading a user's dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def add_legend(ax: Any, artists: Iterable[Any], labels: Iterable[str]) -> None:
    """Add to the legend, keeping the entries of displays drawn on ``ax`` before."""
    for artist, label in zip(artists, labels, strict=True):
        # matplotlib hides labels that start with an underscore.
        artist.set_label((" " if label.startswith("_") else "") + literal(label))
    ax.legend()


def label_levels(axis: Any, levels: Iterable[Any]) -> None:
    """Put the names of categories at 0, 1, ... on an x or y axis."""
    names = [literal(level) for level in levels]
    crowded = axis.axis_name == "x" and sum(map(len, names)) > 50
    axis.set_ticks(np.arange(len(names)), names, rotation=90 if crowded else 0)


def histogram_edges(values: Floats, bins: int) -> Floats:
    """Return bin edges that also suit constant values."""
    low, high = values.min(), values.max()
    if is_constant(values):
        margin = abs(low) / 2 or 0.5
        # An odd count keeps the value off an edge, where rounding would split it.
        low, high, bins = low - margin, high + margin, bins | 1
    return np.linspace(low, high, bins + 1)


def feature_position(features: pd.DataFrame, feature: int | str) -> int:
    names = list(features.columns)
    if feature in names:
        return names.index(feature)
    if isinstance(feature, int | np.integer) and 0 <= feature < len(names):
        return int(feature)
    raise ValueError(
        f"{feature!r} is neither a position below {len(names)} nor among the features {names[:20]}."
    )


def is_quantity(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
