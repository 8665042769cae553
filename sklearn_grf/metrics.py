"""Judge estimated effects without knowing the true ones: metrics, and scorers for searches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from ._cross_fit import forest_for
from ._evidence import Residuals
from ._scoring import (
    check_scored_rows,
    effect_loss,
    in_cross_validation,
    require_fields,
    shape_effects,
    stops_searches,
)
from ._target import FIELDS, make_target, unpack_target
from ._typing import Floats, UserData
from ._unwrap import find_forest, is_causal_forest, transform_features
from ._validation import refuse_rows
from .inference._rate import rate_estimate

__all__ = ["IVLossScorer", "OOBScorer", "RATEScorer", "RLossScorer", "r_loss", "rate_score"]


def r_loss(y: UserData, effects: UserData, **keywords: Any) -> float:
    """Return the R-loss of any model's effects. Smaller is better.

    It is the weighted mean of ``(y - outcome_hat - (treatment - treatment_hat) * effects)**2``.
    Differences between models estimate those of their overlap-weighted squared errors.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_outcomes)
        A target from :func:`~sklearn_grf.cross_fit`, or the outcome.
    effects : array-like of shape (n_rows,), (n_rows, n_effects) or (n_rows, n_effects, n_outcomes)
        Predictions from a model that was not fitted on these rows.
    **keywords
        The arguments of :func:`~sklearn_grf.make_target` that `y` does not hold. `treatment`,
        `outcome_hat` and `treatment_hat` are required in one or the other.

    Returns
    -------
    loss : float

    Examples
    --------
    >>> from sklearn_grf.metrics import r_loss
    >>> r_loss([0, 2], [2, 2], treatment=[0, 1], outcome_hat=1, treatment_hat=0.5)
    0.0
    """
    residuals = _known_residuals(make_target(y, **keywords))
    _check_instrument(residuals, expected=False)
    return effect_loss(residuals, shape_effects(effects, residuals))


def rate_score(
    y: UserData, priorities: UserData, *, weighting: str = "autoc", **keywords: Any
) -> float:
    """Return the rank-weighted average treatment effect of any ranking. Larger is better.

    For a standard error use :func:`~sklearn_grf.inference.rank_average_treatment_effect`.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_outcomes)
        A target from :func:`~sklearn_grf.cross_fit`, or the outcome.
    priorities : array-like
        Larger for the rows to treat first, and learned on other rows. With several effects, each
        has its own column and their RATEs are averaged.
    weighting : {"autoc", "qini"}, default="autoc"
        AUTOC stresses the top of the ranking; Qini spreads its attention.
    **keywords
        As in :func:`r_loss`.

    Returns
    -------
    rate : float
    """
    residuals = _known_residuals(make_target(y, **keywords))
    return _rate(residuals, shape_effects(priorities, residuals), weighting)


def _missing_hats(fields: dict[str, Any]) -> list[str]:
    present = [name for name in ("outcome", "treatment", "instrument") if fields[name] is not None]
    return [f"{name}_hat" for name in present if fields[f"{name}_hat"] is None]


def _reader_of(fields: dict[str, Any]) -> Any:
    if fields["event"] is not None:
        raise ValueError(
            "Censored outcomes need a horizon and a censoring model, so they can only be scored "
            "by a scorer on a CausalSurvivalForest."
        )
    return forest_for(fields)


def _known_residuals(target: UserData) -> Residuals:
    fields = unpack_target(target, FIELDS)
    reader = _reader_of(fields)
    if missing := _missing_hats(fields):
        raise ValueError(
            f"A metric has no features from which to estimate {' and '.join(missing)}. Pass "
            "them as keywords, or pass cross_fit(X, y, treatment=...) as y."
        )
    return reader._residualize(np.zeros((len(target), 1)), target)


def _check_instrument(residuals: Residuals, expected: bool) -> None:
    if expected and residuals.instrument is None:
        raise ValueError("IVLossScorer needs an instrument. Without one, use RLossScorer.")
    if not expected and residuals.instrument is not None:
        raise ValueError(
            "With an instrument, the R-loss favours the confounded effect. Use IVLossScorer."
        )


def _rate(residuals: Residuals, priorities: Floats, weighting: str) -> float:
    """Rank doubly robust scores that start from a constant effect, not from the candidate's."""
    weights = residuals.weights
    if residuals.propensity is not None:
        impossible = (residuals.propensity <= 0).any(axis=1) & (weights > 0)
        remedy = "RATE needs overlap: drop these rows, or use the R-loss."
        refuse_rows(impossible, "The propensity is outside (0, 1)", remedy)
        with np.errstate(divide="ignore"):
            contrast = np.where(weights[:, None] > 0, residuals.inverse_propensity_weights(), 0)
    else:
        contrast = residuals.treatment if residuals.instrument is None else residuals.instrument
    shares = weights / weights.sum()
    first_stage = (shares[:, None] * contrast).T @ residuals.treatment
    debiasing = np.linalg.solve(first_stage, contrast.T).T
    constant = (shares[:, None] * debiasing).T @ residuals.outcome
    unexplained = residuals.outcome - residuals.treatment @ constant
    scores = constant + debiasing[:, :, None] * unexplained[:, None, :]
    rates = [
        rate_estimate(scores[:, k, d], priorities[:, k, d], weights, weighting)
        for k, d in np.ndindex(constant.shape)
    ]
    return float(np.mean(rates))


class _Scorer(ABC):
    """What scikit-learn asks of a scorer object."""

    @stops_searches
    def __call__(
        self,
        estimator: Any,
        X: UserData,
        y: UserData = None,
        sample_weight: UserData = None,
        **keywords: Any,
    ) -> float:
        """Score a fitted model, Pipeline or search on rows given as to its `fit`."""
        return self._score(estimator, X, y, {"sample_weight": sample_weight, **keywords})

    @abstractmethod
    def _score(self, estimator: Any, X: UserData, y: UserData, keywords: dict[str, Any]) -> float:
        """Return the score; larger is better."""

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for every per-row argument when metadata routing is on."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in FIELDS:
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:  # searches call this on each scorer of a dict
        return True


def _held_out_residuals(
    estimator: Any, X: UserData, y: UserData, keywords: dict[str, Any]
) -> Residuals:
    """Return residuals that are the same for every candidate."""
    fields, forest = unpack_target(y, FIELDS, **keywords), find_forest(estimator)
    keywords = {name: values for name, values in keywords.items() if values is not None}
    if not is_causal_forest(forest):
        require_fields(fields, ["treatment"])
        reader = _reader_of(fields)
    else:
        check_is_fitted(forest)
        features = transform_features(estimator, X)
        check_scored_rows(forest, features, fields)
        # The steps before the forest may be tuned too, so nuisances come from the raw features.
        reader = clone(forest)
        if features is not X:
            reader.set_params(categorical_features="from_dtype")
    if not _missing_hats(fields) and fields["event"] is None:  # the features are not needed
        X = np.zeros((len(fields["outcome"]), 1))
        reader.set_params(categorical_features=None)
    return reader._residualize(X, y, **keywords)


@dataclass(frozen=True)
class _LossScorer(_Scorer):
    debias: bool = True

    _instrumented: ClassVar[bool]

    def _score(self, estimator: Any, X: UserData, y: UserData, keywords: dict[str, Any]) -> float:
        forest = find_forest(estimator)
        if self.debias and not is_causal_forest(forest):
            raise ValueError(
                f"Debiasing needs a causal forest, not {type(forest).__name__}. "
                f"Use {type(self).__name__}(debias=False)."
            )
        residuals = _held_out_residuals(estimator, X, y, keywords)
        _check_instrument(residuals, self._instrumented)
        if self.debias:
            effects, noise = forest._predict_with_noise(transform_features(estimator, X))
        else:
            effects, noise = estimator.predict(X), None
        return -effect_loss(residuals, shape_effects(effects, residuals), noise)


class RLossScorer(_LossScorer):
    """Score effects by their negative :func:`r_loss` on held-out rows.

    Nuisances that the rows do not carry are cross-fitted on them with a fixed seed.

    Parameters
    ----------
    debias : bool, default=True
        Take out the Monte Carlo error of having few trees, so that a small forest scores like a
        large one. It then cannot tune `n_estimators`; refit the winner at full size. ``False``
        scores any model whose `predict` gives effects.
    """

    _instrumented = False


class IVLossScorer(_LossScorer):
    """Score the effects of an instrumented treatment on held-out rows.

    With residuals y, w and z, the score is minus the mean of ``effect**2 * z * w - 2 * effect *
    z * y``, with z oriented so that the first stage is positive. Differences between models
    estimate those of their squared errors, weighted by the strength of the instrument.

    Parameters
    ----------
    debias : bool, default=True
        As in :class:`RLossScorer`.
    """

    _instrumented = True


@dataclass(frozen=True)
class RATEScorer(_Scorer):
    """Score any model by the :func:`rate_score` of its predictions on held-out rows.

    It ignores the size of the effects and is noisy: report it, but select on the R-loss.

    Parameters
    ----------
    weighting : {"autoc", "qini"}, default="autoc"
        AUTOC stresses the top of the ranking; Qini spreads its attention.
    """

    weighting: str = "autoc"

    def _score(self, estimator: Any, X: UserData, y: UserData, keywords: dict[str, Any]) -> float:
        residuals = _held_out_residuals(estimator, X, y, keywords)
        return _rate(residuals, shape_effects(estimator.predict(X), residuals), self.weighting)


@dataclass(frozen=True)
class OOBScorer(_Scorer):
    """Score any forest by its `oob_score_`, so that a search needs one fit for each candidate.

    The held-out rows are not used, so give the search one split with every row on both sides:
    ``cv=[(rows, rows)]`` for ``rows = np.arange(len(X))``. Causal candidates must share their
    residuals, through a target from :func:`~sklearn_grf.cross_fit` or a fixed `random_state`.
    """

    def _score(self, estimator: Any, X: UserData, y: UserData, keywords: dict[str, Any]) -> float:
        forest = find_forest(estimator)
        check_is_fitted(forest)
        if is_causal_forest(forest) and in_cross_validation():
            fields = unpack_target(y, FIELDS, **keywords)
            are_given = not _missing_hats(fields) and fields["event"] is None
            if not are_given and not isinstance(forest.random_state, Integral):
                raise ValueError(
                    "Out-of-bag scores are comparable only on the same residuals, but each "
                    "candidate draws its own. Give the forest an integer random_state or, without "
                    "censoring, write search.fit(X, cross_fit(X, y, treatment=treatment))"
                )
        return float(forest.oob_score_)
