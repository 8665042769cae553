"""Reach the forest inside a fitted Pipeline or search, however they are nested."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ._typing import UserData


def find_forest(model: Any) -> Any:
    """Return the estimator that makes the predictions of ``model``, which may be itself."""
    return _peel(model)[1]


def is_causal_forest(model: Any) -> bool:
    return hasattr(find_forest(model), "_evidence")


def transform_features(model: Any, X: UserData) -> UserData:
    """Return ``X`` as the estimator from :func:`find_forest` receives it."""
    for transformer in _peel(model)[0]:
        X = transformer.transform(X)
    return X


def _peel(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers of ``model`` in order, and its final estimator."""
    if isinstance(model, FrozenEstimator):
        return _peel(model.estimator)
    if isinstance(model, Pipeline):
        *before, last = (step for _, step in model.steps)
        transformers, final = _peel(last)
        return [step for step in before if step not in (None, "passthrough")] + transformers, final
    if hasattr(model, "best_estimator_"):
        return _peel(model.best_estimator_)
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        raise NotFittedError(
            f"This {type(model).__name__} holds no fitted forest. Call its fit method, with "
            "refit=True or the name of a scorer."
        )
    return [], model
