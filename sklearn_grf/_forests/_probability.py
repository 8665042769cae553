"""Class probabilities."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import helmert
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from .._data import Training
from .._equation import Equation
from .._query import Query
from .._typing import Array, Floats, UserData
from .._validation import encode_labels
from ._base import Fields, requests
from ._moment import MomentForest

MOST_CLASSES = 1000


@dataclass(repr=False, eq=False, kw_only=True)
class ProbabilityForest(ClassifierMixin, MomentForest):
    """An honest forest for class probabilities, with standard errors.

    It takes the parameters and has the attributes of :class:`BaseGRF`. Out-of-bag estimates are
    probabilities, and `score` is the accuracy.

    Parameters
    ----------
    local_linear_features : array-like, default=None
        Names or positions of numeric features on which to fit a local linear correction.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, in the order of the probabilities.
    """

    __metadata_request__fit = requests()
    __metadata_request__score = requests()
    __metadata_request__predict_proba = {"return_std": True}  # noqa: RUF012

    def fit(
        self, X: UserData, y: UserData, sample_weight: UserData = None, *, clusters: UserData = None
    ) -> Self:
        """Grow the forest on class labels `y`. The rest is as in :meth:`RegressionForest.fit`."""
        return self._fit(X, y, sample_weight=sample_weight, clusters=clusters)

    def _fit_rows(self, training: Training, X: UserData, fields: Fields, old: Any) -> None:
        weights = training.data.row_weights()
        self._observed, self.classes_ = encode_labels(fields["outcome"], "y", len(weights))
        check_classification_targets(self.classes_[self._observed])
        if not 2 <= len(self.classes_) <= MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_)} class(es); the forest takes 2 to {MOST_CLASSES}."
            )
        self._shares = np.bincount(self._observed, weights) / weights.sum()
        # Orthonormal contrasts keep the Gini criterion and need one column fewer than one-hot.
        contrasts = helmert(len(self.classes_)).T[self._observed]
        equation = Equation.of_mean(contrasts, weights, common_scale=True)
        self._fit_equation(training, equation, (len(self.classes_),), old)

    def _present(self, values: Floats) -> Floats:
        contrasts = values.reshape(len(values), -1)
        return self._as_probabilities(
            np.einsum("rt,tc->rc", contrasts, helmert(len(self.classes_)))
        )

    def _as_probabilities(self, centred: Floats) -> Floats:
        probabilities = 1 / len(self.classes_) + centred
        # Corrections can step outside [0, 1]; a smooth floor keeps the log loss finite.
        floor = 0.05 * self._shares * (self._model.blend is not None)
        probabilities = (probabilities + np.hypot(probabilities, 2 * floor)) / 2
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _estimate(self, query: Query, return_std: bool) -> Any:
        readout = helmert(len(self.classes_))
        result = self._model.evaluate(query, self._workers, readout, std=return_std)
        probabilities = self._as_probabilities(result.values)
        return (probabilities, result.std) if return_std else probabilities

    def _oob_score(self, estimates: Floats, noise: Floats) -> float:
        correct = self.oob_prediction_.argmax(axis=1) == self._observed
        return float(np.average(correct, weights=self._training_data().row_weights()))

    def predict_proba(self, X: UserData, return_std: bool = False) -> Any:
        """Return (n_rows, n_classes) probabilities and, on request, their standard errors."""
        return super().predict(X, return_std)

    def predict(self, X: UserData) -> Array:  # type: ignore[override]
        """Return the most probable class of each row."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def score(
        self, X: UserData, y: UserData, sample_weight: UserData = None, *, clusters: UserData = None
    ) -> float:
        """Return the accuracy."""
        rows = {"sample_weight": sample_weight, "clusters": clusters}
        predicted, fields, weights = self._to_score(X, y, **rows)
        codes, labels = encode_labels(fields["outcome"], "y", len(predicted))
        return float(accuracy_score(labels[codes], predicted, sample_weight=weights))
