"""The losses of estimated effects, and the checks that keep a search on them valid."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import pandas as pd

from ._evidence import Residuals
from ._target import FIELDS, unpack_target
from ._typing import Floats, UserData
from ._validation import as_array, encode_labels, refuse_rows

Arguments = ParamSpec("Arguments")


def effect_loss(residuals: Residuals, effects: Floats, noise: Floats | None = None) -> float:
    """Return the R-loss of (n, K, D) effects or, with an instrument, its counterpart.

    `noise` is the Monte Carlo variance of the effects, whose share of the loss is taken out.
    Several outcomes are averaged.
    """
    treatment, weights = residuals.treatment, residuals.weights
    if residuals.instrument is None:
        losses, curvature = residuals.unexplained(effects) ** 2, treatment**2
    else:
        # E[τ² z w − 2 τ z y | x] is least at the true effect only where E[z w | x] is positive.
        first_stage = np.sum(weights[:, None] * residuals.instrument * treatment)
        instrument = residuals.instrument * (-1 if first_stage < 0 else 1)
        curvature, effect = instrument * treatment, effects[:, 0]
        losses = effect**2 * curvature - 2 * effect * instrument * residuals.outcome
    if noise is not None:
        losses = losses - np.einsum("nk,nkd->nd", curvature, noise)
    used = weights > 0
    return float(np.average(losses[used].mean(axis=1), weights=weights[used]))


def shape_effects(predicted: UserData, residuals: Residuals) -> Floats:
    """Return a model's predictions as finite (n, K, D) effects."""
    effects = np.asarray(predicted, np.float64)
    shape = (*residuals.treatment.shape, residuals.outcome.shape[1])
    if effects.shape[:1] != shape[:1] or effects.size != np.prod(shape):
        raise ValueError(
            f"The effects have the shape {effects.shape}, but the {shape[0]:,} rows being scored "
            f"have {shape[1]} treatment(s) besides the control and {shape[2]} outcome(s). If a "
            "fold lacks an arm, use fewer folds or stratify them by arm."
        )
    refuse_rows(~np.isfinite(effects), "The effects are NaN or infinite", "They cannot be scored.")
    return effects.reshape(shape)


@dataclass(frozen=True)
class Refusal:
    """Stands in for a score. scikit-learn stops at a score that is no number, and prints it."""

    reason: str

    def __str__(self) -> str:
        return f"no score. {self.reason}"


def in_cross_validation() -> bool:
    """Tell whether a search, `cross_validate` or the like is asking for the score."""
    callers = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in callers)
    return any(module.startswith("sklearn.model_selection.") for module in modules)


def stops_searches(score: Callable[Arguments, float]) -> Callable[Arguments, float]:
    """Make the errors of a score stop a search, which would turn them into NaN and go on.

    With every score NaN, the first candidate would win. Other callers get the error itself.
    """

    @wraps(score)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        try:
            return score(*args, **kwargs)
        except Exception as error:
            if not in_cross_validation():
                raise
            return Refusal(str(error))

    return guarded


@stops_searches
def score_effects(forest: Any, X: UserData, y: UserData, **keywords: Any) -> float:
    """Return the negative plain loss of a causal forest on any rows."""
    predicted = forest.predict(X)
    check_scored_rows(forest, X, unpack_target(y, FIELDS, **keywords))
    residuals = forest._residualize(X, y, **keywords)
    return -effect_loss(residuals, shape_effects(predicted, residuals))


def check_scored_rows(forest: Any, X: UserData, fields: dict[str, Any]) -> None:
    """Refuse rows that lack what the forest was fitted with, or share clusters with its rows."""
    needed = [name for name in ("treatment", "instrument", "event") if name in forest._fields]
    data = forest._data  # None once compacted
    if data is not None and in_cross_validation():  # where these can reach `fit` alone
        optional = {"sample_weight": data.weights, "clusters": data.clusters}
        needed += [name for name, values in optional.items() if values is not None]
    require_fields(fields, needed)
    if fields["clusters"] is None or forest.cluster_labels_ is None:
        return
    codes, labels = encode_labels(fields["clusters"], "clusters", len(as_array(fields["outcome"])))
    leaked = pd.Index(labels).isin(forest.cluster_labels_)
    if not leaked.any():
        return
    if data is not None and np.array_equal(forest._encoding.transform(X), data.X, equal_nan=True):
        return  # a training score, which does not claim to be held out
    raise ValueError(
        f"{leaked.sum():,} of the {len(labels):,} clusters being scored, with "
        f"{leaked[codes].sum():,} rows, were also in the training rows, so the score would reward "
        "overfitting. Split by cluster: use cv=GroupKFold() and pass groups=clusters to the "
        "search's fit."
    )


def require_fields(fields: dict[str, Any], needed: list[str]) -> None:
    if missing := [name for name in needed if fields[name] is None]:
        arguments = ", ".join(f"{name}={name}" for name in needed)
        raise ValueError(
            f"The rows being scored have no {' or '.join(missing)}. A search gives its keywords to "
            "fit, but not to the score, unless metadata routing is on. Pack them into the target: "
            f"search.fit(X, make_target(y, {arguments})) or, for less noisy scores, "
            f"search.fit(X, cross_fit(X, y, {arguments}))"
        )
