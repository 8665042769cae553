"""Time every public estimator, method and function on arrays, pandas and polars.

    python benchmarks/interfaces.py --sizes small medium wide
    python benchmarks/interfaces.py --sizes large     # half an hour

Times are in seconds. Look for a call that grows faster than its neighbours from one size to the
next, or that costs more on a data frame than on arrays. Needs polars and matplotlib.
"""

from __future__ import annotations

import argparse
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from designs import HORIZON, SURVIVAL_TIMES
from harness import print_table, shrink, timing_data
from matplotlib.figure import Figure
from run_python import ESTIMATORS, KEEP_TRAINING_ROWS, timed
from sklearn.linear_model import LogisticRegression, Ridge

import sklearn_grf
from sklearn_grf import datasets, inference, metrics, plot

Calls = Iterator[tuple[str, Callable[[], Any]]]

SIZES = {  # rows, features, trees
    "small": (300, 10, 2000),
    "medium": (30_000, 10, 100),
    "large": (1_000_000, 10, 40),
    "wide": (3000, 1000, 100),
}
FAMILY_DESIGNS = {
    "causal": "drivers",
    "regression": "friedman",
    "probability": "three_classes",
    "instrumental": "strong_instrument",
    "multi_arm": "three_arms",
    "linear_model": "two_slopes",
    "quantile": "growing_spread",
    "survival": "proportional_hazards",
    "causal_survival": "survival_responders",
}
CONTAINERS: dict[str, Callable[[np.ndarray], Any]] = {
    "arrays": lambda a: a,
    "pandas": lambda a: pd.Series(a) if a.ndim == 1 else pd.DataFrame(a).add_prefix("x"),
    "polars": lambda a: pl.Series(a) if a.ndim == 1 else pl.from_numpy(a, orient="row"),
}
# Slow calls that take no data, so that one container is enough.
FOREST_ONLY = ("predict_oob", "oob_score_", "heterogeneity_test", "forest_weights_")
WEIGHT_ROWS = 100  # the whole weight matrix is not meant to be formed at large sizes


@dataclass
class Inputs:
    """One data set in one kind of container, and the forest to fit on it."""

    forest: Any
    X: Any
    y: Any
    keywords: dict[str, Any]
    few_rows: Any
    one_row: Any
    covariates: Any
    priorities: Any


def estimator_calls(family: str, data: Inputs) -> Calls:
    """The first call fits the forest for all that follow."""
    forest, X = data.forest, data.X
    yield "fit", partial(forest.fit, X, data.y, **data.keywords)
    yield "predict", partial(forest.predict, X)
    yield "predict, one row", partial(forest.predict, data.one_row)
    yield "predict_oob", forest.predict_oob
    if family == "survival":
        curves = forest.predict_survival_function
        yield "predict_survival_function", partial(curves, X, times=SURVIVAL_TIMES)
        yield _named(forest.predict_rmst, X, HORIZON)
    elif family == "probability":
        yield "predict_proba, with std", partial(forest.predict_proba, X, return_std=True)
    else:
        yield "predict, with std", partial(forest.predict, X, return_std=True)
        yield "predict_oob, with std", partial(forest.predict_oob, return_std=True)
    if family == "quantile":
        yield _named(forest.predict_interval, X)
        yield _named(forest.predict_cdf, X, [2.0, 4.0])
    if family in ("multi_arm", "linear_model"):
        contrast = (2, 1) if family == "multi_arm" else [1, -1]
        yield _named(forest.predict_contrast, X, contrast, return_std=True)
    yield "score", partial(forest.score, X, data.y, **data.keywords)
    yield "oob_score_", lambda: forest.oob_score_
    yield "apply", partial(forest.apply, X)
    yield "feature_importances_", lambda: forest.feature_importances_
    yield f"forest_weights_[:{WEIGHT_ROWS}]", lambda: forest.forest_weights_[:WEIGHT_ROWS]
    yield "forest_weights_ @ vector", lambda: forest.forest_weights_ @ np.ones(len(X))
    yield "get_forest_weights", partial(forest.get_forest_weights, data.few_rows)
    yield "pickle and load", lambda: pickle.loads(pickle.dumps(forest))
    if family not in KEEP_TRAINING_ROWS:
        yield "compact", forest.compact


def _named(
    function: Callable[..., Any], *args: Any, **kwargs: Any
) -> tuple[str, Callable[[], Any]]:
    return function.__name__, partial(function, *args, **kwargs)


def _drawn(display: Any, *args: Any) -> tuple[str, Callable[[], Any]]:
    return display.__name__, lambda: display.from_estimator(*args, ax=Figure().subplots())


def _scored(scorer: Any, data: Inputs) -> tuple[str, Callable[[], Any]]:
    target = sklearn_grf.make_target(data.y, **data.keywords)
    return scorer.__name__, partial(scorer(), data.forest, data.X, target)


def causal_calls(data: Inputs) -> Calls:
    forest, X, y = data.forest, data.X, data.y
    yield _named(forest.predict_outcomes, X)
    yield _named(inference.doubly_robust_scores, forest)
    yield _named(inference.average_treatment_effect, forest)
    yield _named(inference.best_linear_projection, forest, data.covariates)
    yield _named(inference.calibration_test, forest)
    yield _named(inference.rank_average_treatment_effect, forest, data.priorities)
    yield _named(inference.heterogeneity_test, forest)
    yield _named(inference.overlap_report, forest)
    yield _named(inference.summary, forest)
    yield _named(sklearn_grf.make_target, y, **data.keywords)
    models = {"outcome_estimator": Ridge(), "treatment_estimator": LogisticRegression()}
    yield _named(sklearn_grf.cross_fit, X, y, **data.keywords, **models)
    target = sklearn_grf.cross_fit(X, y, **data.keywords, **models)
    yield _named(metrics.r_loss, target, data.priorities)
    yield _named(metrics.rate_score, target, data.priorities)
    for scorer in (metrics.RLossScorer, metrics.RATEScorer, metrics.OOBScorer):
        yield _scored(scorer, data)
    yield _drawn(plot.EffectCalibrationDisplay, forest)
    yield _drawn(plot.EffectCurveDisplay, forest, X, 0)
    yield _drawn(plot.EffectDistributionDisplay, forest)
    yield _drawn(plot.ForestWeightsDisplay, forest, data.one_row)
    yield _drawn(plot.OverlapDisplay, forest)
    yield _drawn(plot.TOCDisplay, forest, data.priorities)
    yield _named(datasets.make_drivers, len(X))


def instrumental_calls(data: Inputs) -> Calls:
    yield _named(data.forest.predict_compliance, data.X)
    yield _named(inference.average_treatment_effect, data.forest)
    yield _named(inference.first_stage_strength, data.forest)
    yield _named(inference.anderson_rubin_interval, data.forest)
    yield _scored(metrics.IVLossScorer, data)


def time_family(
    family: str, container: str, size: tuple[int, int, int], threads: int, skipped: tuple[str, ...]
) -> dict[str, float]:
    rows, features, trees = size
    sample, _ = timing_data(FAMILY_DESIGNS[family], rows, features, test_rows=1)
    hold = CONTAINERS[container]
    required = {"horizon": HORIZON} if family == "causal_survival" else {}
    estimator = getattr(sklearn_grf, ESTIMATORS[family])
    data = Inputs(
        forest=estimator(trees, n_jobs=threads, random_state=0, **required),
        X=hold(sample.X),
        y=hold(sample.y),
        keywords={name: hold(values) for name, values in sample.keywords.items()},
        few_rows=hold(sample.X[:WEIGHT_ROWS]),
        one_row=hold(sample.X[:1]),
        covariates=hold(sample.X[:, :4]),
        priorities=hold(sample.X[:, 0]),
    )
    functions = {"causal": causal_calls, "instrumental": instrumental_calls}
    calls = chain(
        estimator_calls(family, data), functions[family](data) if family in functions else ()
    )
    # Each call runs once, since a repeat would time what the forest has cached.
    return {name: timed(call, budget=0)[0] for name, call in calls if not name.startswith(skipped)}


def table_rows(size: tuple[int, int, int], args: argparse.Namespace) -> Iterator[list[object]]:
    for family in args.family:
        times = [
            time_family(family, name, size, args.threads, FOREST_ONLY if index else ())
            for index, name in enumerate(args.containers)
        ]
        for call in times[0]:
            yield [ESTIMATORS[family], call, *(column.get(call, np.nan) for column in times)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--family", nargs="+", choices=FAMILY_DESIGNS, default=list(FAMILY_DESIGNS))
    parser.add_argument("--containers", nargs="+", choices=CONTAINERS, default=list(CONTAINERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="shrink rows and trees by this")
    args = parser.parse_args()
    for name in args.sizes:
        rows, features, trees = SIZES[name]
        rows, trees = shrink(rows, trees, args.scale)
        title = f"{rows:,} × {features:,}, {trees:,} trees, {args.threads} threads"
        header = ["Forest", "Call", *args.containers]
        print_table(title, header, table_rows((rows, features, trees), args))


if __name__ == "__main__":
    main()
