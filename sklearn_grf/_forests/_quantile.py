"""Conditional quantiles."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np

from .. import _task
from .._data import Training, location_and_scale
from .._equation import Equation
from .._member_model import MemberModel
from .._query import Query
from .._tree._distribution import Distribution
from .._tree._kernel import Neighbours
from .._typing import Floats, UserData
from .._validation import as_numbers
from ._base import Fields, LossScoredRegressor, requests
from ._member import MemberForestBase


def _as_levels(quantiles: UserData, name: str) -> Floats:
    levels = np.array(quantiles, ndmin=1)
    numbers = levels.dtype.kind in "iuf" and levels.ndim == 1 and levels.size
    if not (numbers and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError(f"{name} must be one or more numbers in [0, 1]. Got {quantiles!r}.")
    return levels.astype(float)


def _read_quantiles(
    model: MemberModel, neighbours: Neighbours, levels: Floats, spread: bool
) -> tuple[Floats, ...]:
    distribution, outcome = Distribution(neighbours, model.weights), model.outcome
    at_levels = np.tile(levels, (len(neighbours.n_usable), 1))
    ranks, (below, through), mean_weights = distribution.quantiles(at_levels)
    if not spread:
        return (outcome[ranks],)
    # The error of the CDF at the quantile, carried through the quantile function (Woodruff 1952).
    # The quantile's own row counts with the nearer tail, which is then never empty.
    limits, centres = ranks + (levels <= 0.5), np.where(levels <= 0.5, through, below)
    scores = map(distribution.scores, limits.T, centres.T, repeat(1 / mean_weights))
    errors = np.sqrt([model.variance(of_level)[0] for of_level in scores]).T
    # Take the slope over two errors each way, but over as little as one where that would reach
    # the far end of a tail, whose steepness would inflate it.
    step = np.nan_to_num(errors) + 1e-12
    reach = np.clip(np.minimum(levels, 1 - levels) / 2, step, 2 * step)
    low, high = (levels - reach).clip(0, 1), (levels + reach).clip(0, 1)
    # At least the next row each way, or a heavy row would give a slope of 0.
    ends = np.hstack([np.minimum(low, below), np.maximum(high, through + 2e-9)])
    first, last = np.hsplit(outcome[distribution.quantiles(np.ascontiguousarray(ends))[0]], 2)
    return outcome[ranks], errors * (last - first) / (high - low)


def _read_cdf(
    model: MemberModel, neighbours: Neighbours, values: Floats, spread: bool
) -> tuple[Floats]:
    limits, positions = np.unique(model.outcome.searchsorted(values, "right"), return_inverse=True)
    between: Floats = limits.astype(float) - 0.5
    sums = Distribution(neighbours, model.weights).weights_between(between).cumsum(axis=1)
    return (sums[:, positions] / np.maximum(sums[:, -1:], np.finfo(float).tiny),)


def _pinball_loss(outcome: Floats, predicted: Floats, levels: Floats, weights: Any) -> float:
    errors = outcome[:, None] - predicted.reshape(len(outcome), -1)
    return float(np.average((errors * (levels - (errors < 0))).mean(axis=1), weights=weights))


@dataclass(repr=False, eq=False, kw_only=True)
class QuantileForest(LossScoredRegressor, MemberForestBase):
    """An honest forest for conditional quantiles, with standard errors.

    It splits on which quantile class each outcome falls in, so it finds changes in spread as well
    as in location. It takes the parameters and has the attributes of :class:`BaseGRF`; its
    out-of-bag attributes are computed when first read.

    Parameters
    ----------
    quantiles : float or array-like, default=0.5
        What `predict` returns by default and `score` measures. A float gives one value a row.
    split_quantiles : array-like, default=(0.1, 0.5, 0.9)
        The quantiles of a node that separate its classes.
    regression_splitting : bool, default=False
        Split on the mean instead, as Meinshausen (2006) does.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_grf import QuantileForest
    >>> X, y = load_diabetes(return_X_y=True)
    >>> QuantileForest(random_state=0).fit(X, y).predict(X[:3], quantiles=[0.1, 0.9]).shape
    (3, 2)
    """

    quantiles: Any = 0.5
    split_quantiles: Any = (0.1, 0.5, 0.9)
    regression_splitting: bool = False

    _leaf_sizes: ClassVar = 5, 15  # smaller nodes have hardly a row in their tail classes

    __metadata_request__fit = requests()
    __metadata_request__score = requests()
    __metadata_request__predict = {"return_std": True, "quantiles": True}  # noqa: RUF012

    def fit(
        self, X: UserData, y: UserData, sample_weight: UserData = None, *, clusters: UserData = None
    ) -> Self:
        """Grow the forest on one outcome `y`. The rest is as in :meth:`RegressionForest.fit`."""
        return self._fit(X, y, sample_weight=sample_weight, clusters=clusters)

    def _fit_rows(self, training: Training, X: UserData, fields: Fields, old: Any) -> None:
        data = training.data
        _as_levels(self.quantiles, "quantiles")
        cuts = _as_levels(self.split_quantiles, "split_quantiles")
        outcome = as_numbers(fields["outcome"], "y", len(data))
        self._deviation = float(location_and_scale(outcome[:, None], data.row_weights())[1][0])
        if self.regression_splitting:
            equation = Equation.of_mean(outcome[:, None], data.row_weights())
            labeling = equation.labeling(data.unit_weights)
        else:
            labeling = _task.by_quantile(outcome, cuts, data.unit_weights)
        self._fit_members(training, labeling, outcome, None, old)

    def _estimate(self, query: Query, return_std: bool, quantiles: UserData = None) -> Any:
        quantiles = self.quantiles if quantiles is None else quantiles
        levels = _as_levels(quantiles, "quantiles")
        results = self._read(query, _read_quantiles, levels, return_std, self._deviation)
        results = [result if np.ndim(quantiles) else result[:, 0] for result in results]
        return tuple(results) if return_std else results[0]

    def predict(self, X: UserData, return_std: bool = False, *, quantiles: UserData = None) -> Any:
        """Return quantiles, in the order asked, and on request their standard errors.

        The shape is (n_rows,) for a single number and (n_rows, n_quantiles) for a list. A standard
        error is that of the estimated quantile; for the spread of outcomes see `predict_interval`.
        It errs on the large side, most in the tails, and is 0 deep inside a run of tied outcomes.
        """
        return self._estimate(self._query(X), return_std, quantiles)

    def predict_oob(self, return_std: bool = False, *, quantiles: UserData = None) -> Any:
        """Like `predict` for the training rows, each from the trees that did not draw it."""
        return self._estimate(self._oob_query(), return_std, quantiles)

    def predict_interval(self, X: UserData, coverage: float = 0.9) -> Floats:
        """Return (n_rows, 2) bounds that hold a new outcome with probability `coverage`."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be in (0, 1). Got {coverage!r}.")
        return self.predict(X, quantiles=[(1 - coverage) / 2, (1 + coverage) / 2])

    def predict_cdf(self, X: UserData, values: UserData) -> Floats:
        """Return P(y <= value | x): (n_rows,) for a single value, else (n_rows, n_values)."""
        points = np.array(values, float, ndmin=1)
        if points.ndim != 1 or np.isnan(points).any():
            raise ValueError("values must be one or more numbers.")
        cdf = self._read(self._query(X), _read_cdf, points, False, 1.0)[0]
        return cdf if np.ndim(values) else cdf[:, 0]

    def score(
        self, X: UserData, y: UserData, sample_weight: UserData = None, *, clusters: UserData = None
    ) -> float:
        """Return the negative pinball loss, averaged over `quantiles`."""
        rows = {"sample_weight": sample_weight, "clusters": clusters}
        predicted, fields, weights = self._to_score(X, y, **rows)
        outcome = as_numbers(fields["outcome"], "y", len(predicted))
        return -_pinball_loss(outcome, predicted, _as_levels(self.quantiles, "quantiles"), weights)

    def _oob_score(self) -> float:
        levels, weights = _as_levels(self.quantiles, "quantiles"), self._oob_data().row_weights()
        return -_pinball_loss(self._observed[0], self.oob_prediction_, levels, weights)
