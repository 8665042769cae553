"""Out-of-fold predictions from a nuisance model that the user passes in."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from ._features import FeatureEncoding, take_rows
from ._typing import Array, Floats, Ints, UserData
from ._validation import refuse_rows

MOST_NATIVE_LEVELS = 255  # what scikit-learn's histogram boosting takes in a category
MOST_DENSE_VALUES = 10**8  # beyond this, one-hot columns are sparse for models that allow it

Fold = tuple[Ints, Ints]


def cross_fit_predict(
    estimator: Any,
    X: UserData,
    encoded: Floats,
    encoding: FeatureEncoding,
    target: Array,
    *,
    kind: str,
    name: str,
    cv: Any,
    weights: Floats | None,
    clusters: Ints | None,
    strata: Ints | None,
    seed: int,
    n_jobs: int | None,
) -> Floats:
    """Predict each row from a clone of `estimator` that saw neither the row nor its cluster.

    For ``kind="mean"`` the target is (n, D) numbers, and the result their expectations. For
    ``kind="arms"`` it is (n,) codes, and the result a probability for each. Nothing is clipped.
    """
    model = _prepare_model(estimator, name, seed)
    features = _features_for(model, X, encoded, encoding)
    weights = np.ones(len(encoded)) if weights is None else weights
    if isinstance(cv, Integral):
        folds = _deal_folds(int(cv), weights, clusters, strata, seed)
    else:
        folds = _split_folds(cv, encoded, target if strata is None else strata, clusters)
    folds = [(train[weights[train] > 0], test) for train, test in folds]
    all_arms_at_once = kind == "arms" and is_classifier(model)
    if kind == "arms" and not all_arms_at_once:
        target = np.eye(target.max() + 1)[target]
    columns = [target] if all_arms_at_once else list(target.T)
    results = iter(
        Parallel(n_jobs, prefer="threads")(
            delayed(_fit_predict)(model, features, column, weights, fold, all_arms_at_once, name)
            for fold in folds
            for column in columns
        )
    )
    by_fold = [np.column_stack([next(results) for _ in columns]) for _ in folds]
    predictions = np.empty((len(encoded), by_fold[0].shape[1]))
    predictions[np.concatenate([test for _, test in folds])] = np.concatenate(by_fold)
    refuse_rows(~np.isfinite(predictions), f"{name} predicts NaN or infinity", "Use another model.")
    if kind == "arms" and not all_arms_at_once:  # separate regressions need not sum to 1
        predictions += (1 - predictions.sum(axis=1, keepdims=True)) / predictions.shape[1]
    return predictions


def _deal_folds(
    n_folds: int, weights: Floats, clusters: Ints | None, strata: Ints | None, seed: int
) -> list[Fold]:
    """Deal shuffled units to the folds in turn, those that hold the rarest arm first."""
    groups = np.arange(len(weights)) if clusters is None else clusters
    active = weights > 0
    # Numbered by first appearance, so that neither labels nor rows of no weight change the folds.
    units, labels = pd.factorize(groups[active])
    if not 2 <= n_folds <= len(labels):
        raise ValueError(
            f"cv={n_folds} must be between 2 and the number of "
            f"{'rows' if clusters is None else 'clusters'} with weight, which is {len(labels):,}."
        )
    rarity = np.full(len(labels), np.iinfo(np.intp).max)
    if strata is not None:
        rank = np.bincount(strata[active]).argsort(kind="stable").argsort()
        np.minimum.at(rarity, units, rank[strata[active]])
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    dealt = shuffled[np.argsort(rarity[shuffled], kind="stable")]
    fold_of_group = np.zeros(groups.max() + 1, np.intp)
    fold_of_group[labels[dealt]] = np.arange(len(labels)) % n_folds
    fold = fold_of_group[groups]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]


def _split_folds(cv: Any, encoded: Floats, labels: Array, clusters: Ints | None) -> list[Fold]:
    rows = np.arange(len(encoded))
    folds = [
        (rows[train], rows[test]) for train, test in check_cv(cv).split(encoded, labels, clusters)
    ]
    times_held_out = np.bincount(np.concatenate([test for _, test in folds]), minlength=len(rows))
    remedy = "Use a number of folds, or a splitter that partitions the rows, such as KFold."
    refuse_rows(times_held_out != 1, "cv does not hold the row out exactly once", remedy)
    groups = rows if clusters is None else clusters
    leaked = np.zeros(len(rows), bool)
    for train, test in folds:
        leaked[test] = np.isin(groups[test], groups[train])
    remedy = "Use a number of folds, or GroupKFold, which is given the clusters."
    refuse_rows(leaked, "cv trains on the held-out row or its cluster", remedy)
    return folds


def _layers(model: Any, prefix: str = "") -> Iterator[tuple[Any, str]]:
    """Yield a model and those inside it that `fit` hands keywords to, with the keywords' prefix."""
    yield model, prefix
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        yield from _layers(last, f"{prefix}{step}__")
    elif not isinstance(model, FrozenEstimator) and not has_fit_parameter(model, "sample_weight"):
        inner = getattr(model, "estimator", getattr(model, "regressor", None))
        if inner is not None:
            yield from _layers(inner, prefix)


def _prepare_model(estimator: Any, name: str, seed: int) -> Any:
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "predict")):
        raise TypeError(f"{name} must be a regressor, classifier or Pipeline, not {estimator!r}.")
    if any(isinstance(layer, FrozenEstimator) for layer, _ in _layers(estimator)):
        raise ValueError(
            f"{name} is a FrozenEstimator, which cannot be cross-fitted and may have seen these "
            f"rows. If it has not, pass its predictions as {name.replace('estimator', 'hat')}."
        )
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{name} is a classifier without predict_proba. Wrap it in CalibratedClassifierCV."
        )
    model = clone(estimator)
    unseeded = [
        key
        for key, value in model.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def _features_for(model: Any, X: UserData, encoded: Floats, encoding: FeatureEncoding) -> UserData:
    """Return the user's own X for a model that prepares it, or else what the model can take."""
    *_, (final, _) = _layers(model)
    parts = [model, *model.get_params().values()]
    categories = getattr(final, "categorical_features", None)
    if any(isinstance(part, Pipeline) for part in parts) or not isinstance(categories, str | None):
        return X
    if categories == "from_dtype" and 0 < encoding.n_levels.max() <= MOST_NATIVE_LEVELS:
        return encoding.decode(encoded)
    accepts = get_tags(final).input_tags
    missing = np.isnan(encoded)
    if not encoding.n_levels.any() and (accepts.allow_nan or not missing.any()):
        return (
            pd.DataFrame(encoded, columns=encoding.names, copy=False) if encoding.names else encoded
        )
    numeric = encoding.n_levels == 0
    numbers, absent = encoded[:, numeric], missing[:, numeric]
    if not accepts.allow_nan:
        means = np.nansum(numbers, axis=0) / np.maximum((~absent).sum(axis=0), 1)
        numbers = np.hstack([np.where(absent, means, numbers), absent[:, absent.any(axis=0)]])
    indicators = [_one_hot(encoded[:, j], encoding.n_levels[j]) for j in np.flatnonzero(~numeric)]
    is_large = len(encoded) * int(encoding.n_levels.sum()) > MOST_DENSE_VALUES
    if is_large and accepts.sparse and np.isfinite(numbers).all():
        return sparse.hstack([sparse.csr_matrix(numbers), *indicators], format="csr")
    return np.hstack([numbers, *(block.toarray() for block in indicators)])


def _one_hot(codes: Floats, n_levels: int) -> sparse.csr_matrix:
    rows = np.flatnonzero(~np.isnan(codes))
    entries = np.ones(len(rows)), (rows, codes[rows].astype(np.intp))
    return sparse.csr_matrix(entries, shape=(len(codes), n_levels))


def _weigh(model: Any, rows: Ints, weights: Floats) -> tuple[Ints, dict[str, Floats]]:
    """Return the rows to fit on, and the keyword that carries their weights."""
    if (weights == weights[0]).all():
        return rows, {}
    weights = weights / weights.mean()  # so that their unit does not act as a penalty
    *_, (final, prefix) = _layers(model)
    if has_fit_parameter(final, "sample_weight"):
        return rows, {f"{prefix}sample_weight": weights}
    # A model that takes no weights gets each row about as many times as it weighs.
    return rows[np.searchsorted(np.cumsum(weights), np.arange(len(rows)) + 0.5)], {}


def _fit_predict(
    model: Any, X: UserData, target: Array, weights: Floats, fold: Fold, arms: bool, name: str
) -> Floats:
    train, test = fold
    train, keywords = _weigh(model, train, weights[train])
    if is_classifier(model):
        classes, codes = np.unique(target, return_inverse=True)
        if len(classes) > 2 and (classes % 1).any():
            raise ValueError(
                f"{name} is a classifier, but its target is continuous, with {len(classes):,} "
                f"values in {len(target):,} rows. Use a regressor."
            )
        seen = np.unique(codes[train])
        if len(seen) < (len(classes) if arms else 2):
            raise ValueError(
                f"{name} cannot be cross-fitted: one fold holds all of an arm or class, the "
                f"rarest of which has {np.bincount(codes).min():,} of {len(target):,} rows. It "
                "needs weight in at least two rows or clusters."
            )
        target = codes
    # With routing on, Pipelines would refuse weights that their steps have not asked for.
    with config_context(enable_metadata_routing=False):
        try:
            fitted = clone(model).fit(take_rows(X, train), target[train], **keywords)
        except Exception as error:
            error.add_note(f"This happened while cross-fitting {name} on {len(train):,} rows.")
            raise
        if not is_classifier(model):
            return np.asarray(fitted.predict(take_rows(X, test)), np.float64).reshape(len(test))
        probabilities = np.asarray(fitted.predict_proba(take_rows(X, test)), np.float64)
    return probabilities if arms else probabilities @ classes[seen]
