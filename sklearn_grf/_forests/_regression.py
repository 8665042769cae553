"""Conditional means."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from .._data import Training, location_and_scale
from .._equation import Equation
from .._evidence import Evidence, Residuals
from .._typing import Floats, UserData
from .._validation import as_numbers
from ._base import Fields, requests
from ._moment import MomentForest


@dataclass(repr=False, eq=False, kw_only=True)
class RegressionForest(MultiOutputMixin, RegressorMixin, MomentForest):
    """An honest forest for the mean of one or several outcomes, with standard errors.

    It takes the parameters and has the attributes of :class:`BaseGRF`.

    Parameters
    ----------
    local_linear_features : array-like, default=None
        Names or positions of numeric features on which to fit a local linear correction.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_grf import RegressionForest
    >>> X, y = load_diabetes(return_X_y=True)
    >>> mean, std = RegressionForest(random_state=0).fit(X, y).predict(X[:3], return_std=True)
    >>> mean.shape, std.shape
    ((3,), (3,))
    """

    __metadata_request__fit = requests()
    __metadata_request__score = requests()
    __metadata_request__predict = {"return_std": True}  # noqa: RUF012

    def fit(
        self, X: UserData, y: UserData, sample_weight: UserData = None, *, clusters: UserData = None
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            The features. They may hold NaN, categories and strings.
        y : array-like of shape (n_rows,) or (n_rows, n_outcomes)
            The outcomes, or a target from :func:`make_target`.
        sample_weight : array-like of shape (n_rows,), default=None
            What each row counts for. Rows of weight 0 are left out.
        clusters : array-like of shape (n_rows,), default=None
            Labels of groups of dependent rows, which are sampled together.
        """
        return self._fit(X, y, sample_weight=sample_weight, clusters=clusters)

    def _fit_rows(self, training: Training, X: UserData, fields: Fields, old: Any) -> None:
        data = training.data
        outcome = as_numbers(fields["outcome"], "y", len(data), columns=True)
        self._observed = outcome.reshape(len(data), -1)
        equation = Equation.of_mean(
            self._observed, data.row_weights(), common_scale=not self.refine
        )
        self._fit_equation(training, equation, outcome.shape[1:], old)

    def _oob_score(self, estimates: Floats, noise: Floats) -> float:
        weights = self._training_data().row_weights()
        deviation = location_and_scale(self._observed, weights)[1]
        errors = ((self._observed - estimates[:, 0]) ** 2 - noise[:, 0]) / deviation**2
        return float(1 - np.average(errors.mean(axis=1), weights=weights))

    def _mean_evidence(self) -> Evidence:
        """A mean is the effect of a treatment that is always 1, with nothing taken out."""
        data = self._oob_data()
        ones = np.ones((len(data), 1))
        rows = Residuals(self._observed, ones, None, None, None, data.row_weights(), data.clusters)
        labels = [f"y{index}" for index in range(self._observed.shape[1])]
        return Evidence(rows, self.oob_prediction_.reshape(len(data), 1, -1), labels, lambda: ones)

    def score(
        self, X: UserData, y: UserData, sample_weight: UserData = None, *, clusters: UserData = None
    ) -> float:
        """Return R², averaged over outcomes."""
        rows = {"sample_weight": sample_weight, "clusters": clusters}
        predicted, fields, weights = self._to_score(X, y, **rows)
        outcome = as_numbers(fields["outcome"], "y", len(predicted), columns=True)
        return float(r2_score(outcome, predicted, sample_weight=weights))
