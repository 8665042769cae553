"""The effect as one feature varies."""

from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from .._typing import Array, Floats, Ints, UserData
from .._unwrap import find_forest, transform_features
from ..inference._inputs import as_forest_input, as_frame, check_count, evidence_of
from ..inference._results import critical_value
from ._display import (
    BAND,
    Display,
    add_legend,
    feature_position,
    is_quantity,
    label_levels,
    literal,
)


class EffectCurveDisplay(Display):
    """The predicted effect against one feature, with pointwise confidence intervals.

    The other features stay at their median, or at their commonest level.

    Parameters
    ----------
    grid : ndarray of shape (n_points,)
        Floats are drawn as a line with a band; other values are levels, drawn with error bars.
    effects, std_errors : ndarray of shape (n_points, n_effects)
    labels : list of str
    feature_name : str
    level : float, default=0.95

    Attributes
    ----------
    lines_, intervals_ : list of matplotlib artists
    """

    def __init__(
        self,
        grid: Array,
        effects: Floats,
        std_errors: Floats,
        labels: list[str],
        feature_name: str,
        *,
        level: float = 0.95,
    ):
        self.grid, self.effects, self.std_errors = grid, effects, std_errors
        self.labels, self.feature_name, self.level = labels, feature_name, level

    @classmethod
    def from_estimator(
        cls,
        forest: Any,
        X: UserData,
        feature: int | str,
        *,
        n_points: int = 50,
        level: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Predict along a feature and draw the result.

        Parameters
        ----------
        forest : fitted causal forest, or a Pipeline or search around one
        X : array-like or data frame, or None
            Rows as ``forest`` takes them, which set the grid and the other features. None stands
            for the training features as the forest itself saw them, after any Pipeline steps.
        feature : int or str
            A position or column name in ``X``.
        n_points : int, default=50
            The most values to show: quantiles from 1% to 99%, or the commonest levels.
        level : float, default=0.95
        ax : matplotlib Axes, optional
        """
        check_count("n_points", n_points, least=2)
        labels = evidence_of(forest).labels
        if X is None:
            forest = find_forest(forest)
            X = as_forest_input(forest, forest._training_features())
        features = as_frame(X, "X", stem="x")
        position = feature_position(features, feature)
        column = features.iloc[:, position]
        grid_rows = _grid_rows(column, n_points)
        # Every value is copied from X, so that each column keeps its type and stays plausible.
        sources = np.tile([_typical_row(c) for _, c in features.items()], (len(grid_rows), 1))
        sources[:, position] = grid_rows
        points = transform_features(forest, _gather_cells(X, sources))
        predictions = find_forest(forest).predict(points, return_std=True)
        effects, std_errors = (values.reshape(len(grid_rows), -1) for values in predictions)
        as_line = is_quantity(column) and len(grid_rows) > 2
        grid = column.take(grid_rows).to_numpy(dtype=float if as_line else object)
        return cls(grid, effects, std_errors, labels, column.name, level=level).plot(ax)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        margins = critical_value(self.level, np.inf) * self.std_errors
        as_line = self.grid.dtype.kind == "f"
        self.lines_, self.intervals_ = [], []
        for index, (effect, margin) in enumerate(zip(self.effects.T, margins.T, strict=True)):
            low, high = effect - margin, effect + margin
            if as_line:
                (line,) = ax.plot(self.grid, effect, **style)
                interval = ax.fill_between(self.grid, low, high, color=line.get_color(), **BAND)
            else:
                offset = 0.5 * ((index + 0.5) / len(self.labels) - 0.5)
                x = np.arange(len(self.grid)) + offset
                (line,) = ax.plot(x, effect, **({"marker": "o", "linestyle": "none"} | style))
                interval = ax.vlines(x, low, high, color=line.get_color())
            self.lines_.append(line)
            self.intervals_.append(interval)
        if not as_line:
            label_levels(ax.xaxis, self.grid)
            ax.set_xlim(-0.5, len(self.grid) - 0.5)
        if len(self.labels) > 1:
            add_legend(ax, self.lines_, self.labels)
        ax.set_xlabel(literal(self.feature_name))
        ax.set_ylabel(f"Effect, with pointwise {100 * self.level:g}% interval")


def _grid_rows(column: pd.Series, n_points: int) -> Ints:
    """Return a row that holds each value to show, in the order of the values."""
    observed = column.dropna()
    if observed.empty:
        raise ValueError(f"The feature {column.name!r} is missing in all {len(column)} rows of X.")
    if observed.nunique() > n_points:
        if is_quantity(column):
            ranks = np.linspace(0.01, 0.99, n_points) * (len(observed) - 1)
            observed = observed.sort_values().take(ranks.round().astype(int))
        else:
            observed = observed[observed.isin(observed.value_counts().index[:n_points])]
    return observed.drop_duplicates().sort_values().index.to_numpy()


def _typical_row(column: pd.Series) -> int:
    """Return a row that holds the median or the commonest level."""
    observed = column.dropna()
    if observed.empty:
        return 0
    if is_quantity(column):
        middle = (len(observed) - 1) // 2
        return int(observed.index[np.argpartition(observed.to_numpy(dtype=float), middle)[middle]])
    return int((observed == observed.mode().iloc[0]).idxmax())


def _gather_cells(X: UserData, sources: Ints) -> UserData:
    """Return a table of the kind of ``X`` whose cell (i, j) is that of row ``sources[i, j]``."""
    if not nw.dependencies.is_into_dataframe(X):
        return np.take_along_axis(np.asarray(X), sources, axis=0)
    table = nw.from_native(X, eager_only=True)
    columns = [
        nw.maybe_reset_index(column[rows].to_frame())
        for column, rows in zip(table.iter_columns(), sources.T, strict=True)
    ]
    return nw.concat(columns, how="horizontal").to_native()
