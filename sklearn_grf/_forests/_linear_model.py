"""Several effects at once: conditionally linear models, and treatments with several arms."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._centring import Observed, Variable
from .._data import Training
from .._typing import UserData
from .._validation import as_numbers, encode_arms
from ._base import Fields, requests
from ._effect import EffectForest

MOST_TREATMENTS = 30  # leaves hold a number of moments that is quadratic in this


def _column_names(values: UserData, stem: str, width: int) -> list[str]:
    frame = nw.from_native(values, eager_only=True, pass_through=True)
    named = isinstance(frame, nw.DataFrame) and frame.shape[1] == width
    return [str(name) for name in frame.columns] if named else [f"{stem}{i}" for i in range(width)]


@dataclass(repr=False, eq=False, kw_only=True)
class LinearModelForest(EffectForest):
    """A forest for the coefficients of ``y = c(x) + treatment @ effect(x) + noise``.

    `fit` takes `treatment` of shape (n_rows, n_treatments) and one or several outcomes.
    Estimates have the shape (n_rows, n_treatments), or (n_rows, n_treatments, n_outcomes) for a
    two-dimensional `y`. The forest takes the parameters of :class:`CausalForestRegressor` but for
    `control` and `effect_features`; `stabilize_splits` is off by default.

    Attributes
    ----------
    effect_names_ : list of str
        A name for each effect, in the order of the flattened estimates of a row.
    """

    stabilize_splits: bool = False

    __metadata_request__fit = requests(*EffectForest._fields)
    __metadata_request__score = requests(*EffectForest._fields)
    __metadata_request__predict = {"return_std": True}  # noqa: RUF012

    def _read(self, training: Training, fields: Fields, seed: int) -> Observed:
        n_rows = len(training.data)
        outcome = as_numbers(fields["outcome"], "y", n_rows, columns=True).reshape(n_rows, -1)
        return Observed(Variable("outcome", outcome), self._read_treatment(fields, n_rows))

    def _read_treatment(self, fields: Fields, n_rows: int) -> Variable:
        values = as_numbers(fields["treatment"], "treatment", n_rows, columns=True)
        values = values.reshape(n_rows, -1)
        _check_width(values.shape[1])
        return Variable("treatment", values)

    def _treatment_names(self, fields: Fields) -> list[str]:
        return _column_names(fields["treatment"], "w", self._observed.treatment.values.shape[1])

    def _describe_effects(self, fields: Fields) -> tuple[int, ...]:
        self.effect_names_ = treatments = self._treatment_names(fields)
        if np.ndim(fields["outcome"]) == 1:
            return (len(treatments),)
        outcomes = _column_names(fields["outcome"], "y", self._observed.outcome.values.shape[1])
        self.effect_names_ = [f"{w} on {y}" for w in treatments for y in outcomes]
        return len(treatments), len(outcomes)

    def _effect_labels(self) -> list[str]:
        return self.effect_names_

    def predict_contrast(self, X: UserData, contrast: UserData, return_std: bool = False) -> Any:
        """Return a weighted sum of the effects, with a standard error that knows their covariance.

        `contrast` has one weight for each treatment. ``X=None`` gives out-of-bag values.
        """
        query = self._oob_query() if X is None else self._query(X)
        n_treatments, n_outcomes = self._model.scale.shape
        weights = as_numbers(contrast, "contrast", n_treatments)
        readout = np.kron(weights[:, None], np.eye(n_outcomes)).astype(float)
        result = self._model.evaluate(query, self._workers, readout, std=return_std)
        estimates = result.values.reshape(-1, *self._shape[1:])
        return (estimates, result.std.reshape(estimates.shape)) if return_std else estimates


@dataclass(repr=False, eq=False, kw_only=True)
class MultiArmCausalForest(LinearModelForest):
    """A forest for the effects of several arms against a control, on one or several outcomes.

    `fit` takes a label for each row as `treatment`; `treatment_hat` has a column for each of
    `arms_`. Estimates have the shape (n_rows, n_arms - 1), or (n_rows, n_arms - 1, n_outcomes)
    for a two-dimensional `y`. The forest takes the parameters of :class:`CausalForestRegressor`
    but for `effect_features`.

    Parameters
    ----------
    control : label, default=None
        The baseline arm. By default the lowest number or the first of an ordered category;
        other labels need it.

    Attributes
    ----------
    arms_ : list
        The control, then the other arms in the order of their effects.
    effect_names_ : list of str
        A name for each effect, in the order of the flattened estimates of a row.
    """

    stabilize_splits: bool = True
    control: Any = None

    def _read_treatment(self, fields: Fields, n_rows: int) -> Variable:
        codes, levels = encode_arms(fields["treatment"], "treatment", n_rows, self.control)
        _check_width(len(levels) - 1)
        return Variable("treatment", np.eye(len(levels))[codes, 1:], levels)

    def _treatment_names(self, fields: Fields) -> list[str]:
        self.arms_ = list(self._observed.treatment.levels or ())
        return [f"{arm} - {self.arms_[0]}" for arm in self.arms_[1:]]

    def predict_contrast(self, X: UserData, contrast: Any, return_std: bool = False) -> Any:
        """Return a contrast of arms, with a standard error that knows their covariance.

        `contrast` is a pair of arms, for the first minus the second, or a dict from arms to
        weights that sum to 0. ``X=None`` gives out-of-bag values.
        """
        check_is_fitted(self)
        if not isinstance(contrast, dict):
            is_pair = np.shape(contrast) == (2,)
            contrast = dict(zip(contrast, (1, -1), strict=True)) if is_pair else {}
        if (
            len(contrast) < 2
            or set(contrast) - set(self.arms_)
            or abs(sum(contrast.values())) > 1e-9
        ):
            raise ValueError(
                f"contrast must be two different arms out of {self.arms_}, or a dict that gives "
                "them weights summing to 0."
            )
        weights = [contrast.get(arm, 0) for arm in self.arms_[1:]]
        return super().predict_contrast(X, weights, return_std)


def _check_width(n_treatments: int) -> None:
    if n_treatments > MOST_TREATMENTS:
        raise ValueError(
            f"treatment has {n_treatments} effects to estimate; the limit is {MOST_TREATMENTS}. "
            "For one continuous treatment use CausalForestRegressor."
        )
