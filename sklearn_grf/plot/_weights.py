"""Which training rows a prediction rests on."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Floats, UserData
from .._unwrap import find_forest, transform_features
from ..inference._inputs import as_frame
from ._display import Display, add_legend, feature_position, is_quantity, label_levels, literal

_BACKGROUND_ROWS = 2000


class ForestWeightsDisplay(Display):
    """The training rows on two features, sized and coloured by their weight for one point.

    Parameters
    ----------
    features : pandas.DataFrame of shape (n_samples, 2)
        Rows with a missing value are not drawn.
    weights : ndarray of shape (n_samples,)
    point : sequence of 2 values

    Attributes
    ----------
    scatter_, background_, marker_ : matplotlib PathCollection
        The rows with weight, a sample of the others, and the point.
    """

    def __init__(self, features: pd.DataFrame, weights: Floats, point: Sequence[Any]):
        self.features, self.weights, self.point = features, weights, point

    @classmethod
    def from_estimator(
        cls,
        forest: Any,
        x: UserData,
        *,
        features: Sequence[int | str] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the forest weights of one point.

        Parameters
        ----------
        forest : fitted forest, or a Pipeline or search around one
        x : array-like or data frame of shape (1, n_features)
        features : two positions or names, optional
            Among the features that the forest itself sees, after any Pipeline steps. By default
            the two most important. A forest with one feature is drawn against the weight.
        ax : matplotlib Axes, optional
        """
        if len(np.shape(x)) != 2 or np.shape(x)[0] != 1:
            raise ValueError(
                f"x must be a table of one row, such as X[:1]; got shape {np.shape(x)}."
            )
        x, forest = transform_features(forest, x), find_forest(forest)
        weights = forest.get_forest_weights(x).toarray()[0]
        training = forest._training_features()
        if features is None:
            positions = list(np.argsort(-forest.feature_importances_, kind="stable")[:2])
        elif isinstance(features, str) or len(features) != 2:
            raise ValueError(f"features must be two names or positions, got {features!r}.")
        else:
            positions = [feature_position(training, feature) for feature in features]
        row = as_frame(x.toarray() if hasattr(x, "toarray") else x, "x")
        shown, point = training.iloc[:, positions], [row.iloc[0, j] for j in positions]
        if len(positions) == 1:
            shown, point = (
                pd.concat([shown, pd.Series(weights, name="Weight")], axis=1),
                [*point, 0],
            )
        return cls(shown, weights, point).plot(ax)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        coordinates, point = [], []
        for index, (axis, value) in enumerate(zip((ax.xaxis, ax.yaxis), self.point, strict=True)):
            column = self.features.iloc[:, index]
            axis.set_label_text(literal(column.name))
            if is_quantity(column):
                coordinates.append(column.to_numpy(dtype=float, na_value=np.nan))
                point.append(np.nan if pd.isna(value) else value)
                continue
            codes, levels = pd.factorize(column, sort=True)
            label_levels(axis, levels)
            jitter = np.random.default_rng(index).uniform(-0.3, 0.3, len(codes))
            coordinates.append(np.where(codes < 0, np.nan, codes + jitter))
            point.append(list(levels).index(value) if value in levels else np.nan)
        xy, weights = np.array(coordinates), self.weights
        others = np.flatnonzero(weights == 0)
        others = others[:: len(others) // _BACKGROUND_ROWS + 1]
        # The heaviest rows go on top.
        used = np.flatnonzero(weights)
        used = used[np.argsort(weights[used])]
        self.background_ = ax.scatter(*xy[:, others], s=6, color="0.82", linewidths=0)
        sizes = 6 + 70 * weights[used] / weights.max()
        options = {"s": sizes, "c": weights[used], "cmap": "viridis_r", "vmin": 0, "linewidths": 0}
        self.scatter_ = ax.scatter(*xy[:, used], **(options | style))
        self.marker_ = ax.scatter(*point, s=130, marker="X", color="tab:red", edgecolors="white")
        ax.figure.colorbar(self.scatter_, ax=ax, label="Forest weight")
        add_legend(ax, [self.marker_, self.background_], ["the point", "no weight"])
