"""Check constructor parameters, whichever of them a forest has."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

MOST_TREES = 1_000_000
MOST_JACKKNIFE_BAGS = 10_000  # it keeps a matrix of bags x bags


def _is_count(value: Any, least: int = 1, most: float = math.inf) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )


def _is_number(value: Any, least: float, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most


def _is_size(value: Any) -> bool:
    return _is_count(value) or (_is_number(value, 0, 1) and value > 0)


def _is_one_of(value: Any, *options: str) -> bool:
    return isinstance(value, str) and value in options


def _is_splitter(value: Any) -> bool:
    # Each nuisance model goes through the folds, which a generator would allow only once.
    is_folds = hasattr(value, "split") or isinstance(value, Collection)
    return _is_count(value, 2) or (is_folds and not isinstance(value, str))


def _is_estimator(value: Any) -> bool:
    return value is None or (hasattr(value, "fit") and not isinstance(value, type))


_FLAGS = (
    "refine honest prune_empty_leaves equalize_cluster_weights warm_start stabilize_splits "
    "regression_splitting"
)
_RULES = {
    "n_estimators": (lambda v: _is_count(v, most=MOST_TREES), f"an int from 1 to {MOST_TREES:,}"),
    "max_samples": (_is_size, "a fraction in (0, 1] or a positive int"),
    "max_features": (
        lambda v: _is_size(v) or _is_one_of(v, "auto", "sqrt", "log2"),
        '"auto", "sqrt", "log2", a fraction in (0, 1] or a positive int',
    ),
    "min_samples_leaf": (
        lambda v: _is_count(v) or _is_one_of(v, "auto"),
        '"auto" or a positive int',
    ),
    "max_depth": (lambda v: v is None or _is_count(v), "None or a positive int"),
    "honest_fraction": (lambda v: _is_number(v, 0, 1) and 0 < v < 1, "a number in (0, 1)"),
    "alpha": (lambda v: _is_number(v, 0, 0.25), "a number in [0, 0.25]"),
    "imbalance_penalty": (lambda v: _is_number(v, 0, 1e300), "a number that is at least 0"),
    "ci_group_size": (lambda v: _is_count(v, most=MOST_TREES), "a positive int"),
    "variance_method": (
        lambda v: _is_one_of(v, "little_bags", "jackknife"),
        '"little_bags" or "jackknife"',
    ),
    "n_jobs": (
        lambda v: v is None or (_is_count(v, -(2**31)) and v != 0),
        "None or a non-zero int",
    ),
    "verbose": (lambda v: isinstance(v, Integral | np.bool_) and int(v) >= 0, "an int from 0"),
    "cv": (_is_splitter, "an int from 2, a splitter or a list of (train, test) positions"),
    **{
        f"{name}_estimator": (_is_estimator, "None or a scikit-learn estimator, not a class")
        for name in ("outcome", "treatment", "instrument")
    },
    **dict.fromkeys(
        ("quantiles", "split_quantiles"),
        (lambda v: np.asarray(v).dtype.kind in "iuf", "one or more numbers in [0, 1]"),
    ),
    "reduced_form_weight": (lambda v: _is_number(v, 0, 1), "a number in [0, 1]"),
    "horizon": (lambda v: _is_number(v, 0, 1e300) and v > 0, "a positive time"),
    "estimand": (
        lambda v: _is_one_of(v, "rmst", "survival_probability"),
        '"rmst" or "survival_probability"',
    ),
    "curve": (
        lambda v: _is_one_of(v, "kaplan_meier", "nelson_aalen"),
        '"kaplan_meier" or "nelson_aalen"',
    ),
    **dict.fromkeys(_FLAGS.split(), (lambda v: isinstance(v, bool | np.bool_), "True or False")),
}


def check_parameters(forest: BaseEstimator) -> None:
    parameters = forest.get_params(deep=False)
    for name, value in parameters.items():
        if name in _RULES and not _RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {type(forest).__name__} must be {_RULES[name][1]}. "
                f"Got {value!r} instead."
            )
    n_bags = parameters["n_estimators"] / parameters["ci_group_size"]
    if parameters["variance_method"] == "jackknife" and n_bags > MOST_JACKKNIFE_BAGS:
        raise ValueError(
            f'variance_method="jackknife" takes at most {MOST_JACKKNIFE_BAGS:,} bags of trees '
            f'(n_estimators / ci_group_size), not {n_bags:,.0f}. Use "little_bags".'
        )
