"""The base of the forests whose leaves hold moments."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._data import Data, Training
from .._equation import Equation
from .._fitting import fit_model, typical_noise
from .._query import Query
from .._shortfalls import warn_no_overlap, warn_unserved
from .._typing import Floats, Ints, UserData
from ._base import BaseGRF


@dataclass(repr=False, eq=False, kw_only=True)
class MomentForest(BaseGRF):
    local_linear_features: Any = None

    @abstractmethod
    def _oob_score(self, estimates: Floats, noise: Floats) -> float:
        """Score the (n, K, D) out-of-bag estimates, which have the given Monte Carlo variance."""

    def _fit_equation(
        self, training: Training, equation: Equation, shape: tuple[int, ...], old: Any
    ) -> None:
        """Fit the forest. `shape` is that of one row's estimates as users see them."""
        self._check_warm_start(old)
        self._shape = shape
        self._model, oob = fit_model(
            training,
            equation,
            self._recipe,
            self._refined,
            slope_features=self._read_slope_columns(training.data),
            jackknife=self.variance_method == "jackknife",
            old=old._model.forest if old else None,
        )
        if oob is not None:
            warn_unserved(np.sum(~oob.served), len(oob.served))
            if equation.instrument is None:
                warn_no_overlap(np.sum(oob.served & (oob.strength < 0.01)), len(oob.served))
            self.oob_prediction_ = self._present(oob.estimates)
            noise = np.broadcast_to(typical_noise(training, self._model), oob.estimates.shape)
            self.oob_score_ = self._oob_score(oob.estimates, noise)

    def _chosen_columns(self, parameter: str) -> Ints:
        columns = np.unique(self._encoding.columns(getattr(self, parameter), parameter))
        if not len(columns):
            raise ValueError(f"{parameter} is empty. Name at least one column, or pass None.")
        return columns

    def _read_slope_columns(self, data: Data) -> Ints | None:
        if self.local_linear_features is None:
            return None
        columns = self._chosen_columns("local_linear_features")
        if self._split_columns is not None:
            if not np.isin(columns, self._split_columns).all():
                raise ValueError("local_linear_features must be among effect_features.")
            columns = np.searchsorted(self._split_columns, columns)
        if data.n_levels[columns].any():
            raise ValueError("local_linear_features must be numeric, not categorical.")
        return columns

    def _present(self, values: Floats) -> Floats:
        return values.reshape(len(values), *self._shape)

    def _estimate(self, query: Query, return_std: bool) -> Any:
        result = self._model.evaluate(query, self._workers, std=return_std)
        estimates = self._present(result.values)
        return (estimates, self._present(result.std)) if return_std else estimates

    def _predict_with_noise(self, X: UserData) -> tuple[Floats, Floats]:
        result = self._model.evaluate(self._query(X), self._workers, noise=True)
        shape = (-1, *self._model.scale.shape)
        return result.values.reshape(shape), result.noise.reshape(shape)

    def predict_components(self, X: UserData) -> Bunch:
        """Take refined predictions apart: ``offset + (weights * estimates).sum(axis=1)``.

        Returns
        -------
        parts : Bunch
            `estimates` and `weights` have the shape (n_rows, 3, ...), for the classic forest, the
            additive model and the local linear forest. `offset` has the shape of a prediction.
            For class probabilities they describe Helmert contrasts of the classes.
        """
        query = self._query(X)
        if self._model.blend is None:
            raise ValueError("Only a forest with refine=True and out-of-bag rows has components.")
        offset, weights, estimates = self._model.components(query, self._workers)
        shape = self._shape if np.prod(self._shape) == offset.shape[1] else offset.shape[1:]
        return Bunch(
            offset=offset.reshape(-1, *shape),
            weights=weights.reshape(-1, 3, *shape),
            estimates=estimates.reshape(-1, 3, *shape),
        )

    def compact(self) -> Self:
        """Return a model that only predicts, without the arrays of training rows.

        It is not anonymous: leaves keep averages over their rows, which may be a single one, and
        thresholds are observed feature values.
        """
        check_is_fitted(self)
        small = object.__new__(type(self))
        per_row = ("oob_prediction_", "_observed", "_kernel_weights")
        kept = {k: v for k, v in vars(self).items() if k not in per_row and "_hat_" not in k}
        small.__dict__.update(kept, _data=None, cluster_labels_=None, _cache={})
        return small
