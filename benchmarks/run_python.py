"""Run a Python library on each job folder named on the command line; harness.py writes them.

Each library is imported only by its own function, because the peers may live in an environment
without this package. That function returns `fit()` and `predict(model, X, std)`.
"""

from __future__ import annotations

import pickle
import re
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from exchange import read_arrays, read_settings, write_arrays

Calls = tuple[Callable[[], Any], Callable[[Any, np.ndarray, bool], Any]]

ESTIMATORS = {
    "regression": "RegressionForest",
    "multi_output": "RegressionForest",
    "probability": "ProbabilityForest",
    "causal": "CausalForestRegressor",
    "instrumental": "InstrumentalForest",
    "multi_arm": "MultiArmCausalForest",
    "linear_model": "LinearModelForest",
    "quantile": "QuantileForest",
    "survival": "SurvivalForest",
    "causal_survival": "CausalSurvivalForest",
}
KEEP_TRAINING_ROWS = ("quantile", "survival")  # no compact form, and no out-of-bag pass in grf


def _common(job: SimpleNamespace) -> dict[str, int]:
    return {"n_estimators": job.trees, "n_jobs": job.threads, "random_state": 0}


def ours(job: SimpleNamespace) -> Calls:
    import sklearn_grf

    required = {
        "quantile": {"quantiles": job.quantiles},
        "causal_survival": {"horizon": job.horizon},
    }
    params = _common(job) | required.get(job.family, {}) | job.params

    def fit() -> Any:
        forest = getattr(sklearn_grf, ESTIMATORS[job.family])(**params)
        forest.fit(job.X, job.y, **job.keywords)
        if job.family not in KEEP_TRAINING_ROWS:
            _ = forest.oob_prediction_  # part of grf's fit, so part of the time of ours
        return forest

    def predict(forest: Any, X: np.ndarray, std: bool) -> Any:
        if job.family == "survival":
            return forest.predict_survival_function(X, times=job.times)
        method = forest.predict_proba if job.family == "probability" else forest.predict
        return method(X, return_std=std)

    return fit, predict


def econml_grf(job: SimpleNamespace) -> Calls:
    """The bare forests, which fit no nuisance models and give no out-of-bag values."""
    from econml.grf import CausalForest, CausalIVForest

    centred = {name: values - values.mean() for name, values in job.keywords.items()}
    estimator = CausalIVForest if job.family == "instrumental" else CausalForest
    instrument = {"Z": centred["instrument"]} if job.family == "instrumental" else {}

    def fit() -> Any:
        forest = estimator(max_samples=0.5, subforest_size=2, **_common(job))
        return forest.fit(job.X, centred["treatment"], job.y - job.y.mean(), **instrument)

    return fit, lambda forest, X, std: forest.predict_and_var(X) if std else forest.predict(X)


def econml_dml(job: SimpleNamespace) -> Calls:
    """Default nuisance models. It refuses NaN, so gaps are filled and flagged."""
    from econml.dml import CausalForestDML
    from sklearn.impute import SimpleImputer

    warnings.simplefilter("ignore", FutureWarning)  # its nuisance models use old spellings
    fill = SimpleImputer(add_indicator=True).fit(job.X).transform
    treatment = job.keywords["treatment"]

    def fit() -> Any:
        model = CausalForestDML(discrete_treatment=len(set(treatment)) == 2, **_common(job))
        return model.fit(job.y, treatment, X=fill(job.X), groups=job.keywords.get("clusters"))

    def predict(model: Any, X: np.ndarray, std: bool) -> Any:
        inference = model.effect_inference(fill(X))
        return (inference.point_estimate, inference.stderr) if std else inference.point_estimate

    return fit, predict


def quantile_forest(job: SimpleNamespace) -> Calls:
    from quantile_forest import RandomForestQuantileRegressor

    def fit() -> Any:
        leaves = {"min_samples_leaf": 5, "max_samples_leaf": None}
        return RandomForestQuantileRegressor(**leaves, **_common(job)).fit(job.X, job.y)

    return fit, lambda forest, X, std: forest.predict(X, quantiles=job.quantiles.tolist())


def scikit_survival(job: SimpleNamespace) -> Calls:
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    target = Surv.from_arrays(job.keywords["event"], job.y)

    def fit() -> Any:
        forest = RandomSurvivalForest(min_samples_leaf=15, max_samples=0.5, **_common(job))
        return forest.fit(job.X, target)

    def predict(forest: Any, X: np.ndarray, std: bool) -> np.ndarray:
        columns = np.searchsorted(forest.unique_times_, job.times, side="right") - 1
        return forest.predict_survival_function(X, return_array=True)[:, columns]

    return fit, predict


LIBRARIES = {
    calls.__name__: calls
    for calls in (ours, econml_grf, econml_dml, quantile_forest, scikit_survival)
}


def timed(call: Callable[[], Any], budget: float = 0.5) -> tuple[float, Any]:
    """Repeat a call while the total is under budget; return its median time and last result."""
    times = []
    while True:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if sum(times) >= budget:
            return float(np.median(times)), result
        del result  # two models at once would double the peak memory


def peak_megabytes() -> float:
    # Linux only. getrusage would not do: a child starts with its parent's peak.
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024e-6


def saved_megabytes(model: Any) -> float:
    sizes: list[int] = []
    counter = SimpleNamespace(write=lambda data: sizes.append(memoryview(data).nbytes))
    pickle.dump(model, counter, protocol=5)
    return sum(sizes) / 1e6


def run(folder: Path) -> None:
    keywords = read_arrays(folder / "keywords")
    job = SimpleNamespace(**read_settings(folder), **read_arrays(folder), keywords=keywords)
    measures = job.measures.split()
    fit, predict = LIBRARIES[job.library](job)
    fit_time, model = timed(fit, 0) if "prediction" in measures else timed(fit)
    results = {"fit_time": fit_time}
    calls = {
        "predict_time": partial(predict, model, job.X_test, False),
        "std_time": partial(predict, model, job.X_test, True),
        "row_time": partial(predict, model, job.X_test[:1], False),
    }
    for measure in measures:
        if measure in calls:
            results[measure] = timed(calls[measure])[0]
        elif measure == "peak":
            results["peak"] = peak_megabytes()
        elif measure == "size":
            results["size"] = saved_megabytes(model)
            if job.library == "ours" and job.family not in KEEP_TRAINING_ROWS:
                results["compact_size"] = saved_megabytes(model.compact())
        elif job.has_std:
            results["prediction"], results["std"] = predict(model, job.X_test, True)
        else:
            results["prediction"] = predict(model, job.X_test, False)
    write_arrays(folder / "results", results)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run(Path(argument))
