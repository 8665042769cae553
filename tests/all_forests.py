"""Every public forest, each with a small data set. A new forest is picked up by itself.

``FORESTS`` lists the classes. ``make_case(cls)`` gives fresh data with the keywords that its
``fit`` needs, and ``case.fit(**parameters)`` a small seeded forest fitted on them.
"""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import sklearn_grf

FORESTS = [
    member
    for _, member in inspect.getmembers(sklearn_grf, inspect.isclass)
    if issubclass(member, sklearn_grf.BaseGRF) and not inspect.isabstract(member)
]


def takes(forest_class, keyword):
    return keyword in inspect.signature(forest_class.fit).parameters


CAUSAL_FORESTS = [cls for cls in FORESTS if takes(cls, "treatment")]
MOMENT_FORESTS = [cls for cls in FORESTS if hasattr(cls, "compact")]


def estimate(forest, X=None, return_std=False):
    """Like ``predict``, but numbers for a classifier too, and out-of-bag without ``X``."""
    if X is None:
        return forest.predict_oob(return_std=return_std)
    return getattr(forest, "predict_proba", forest.predict)(X, return_std=return_std)


@dataclass(frozen=True)
class Case:
    forest_class: type
    X: Any
    y: Any
    keywords: dict  # of fit
    parameters: dict  # of the constructor

    def make(self, **parameters):
        return self.forest_class(**self.parameters | parameters)

    def fit(self, **parameters):
        return self.make(**parameters).fit(self.X, self.y, **self.keywords)

    def with_data(self, **changes):
        """Return the case with another ``X`` or ``y``, or with other or further fit keywords."""
        X, y = changes.pop("X", self.X), changes.pop("y", self.y)
        return replace(self, X=X, y=y, keywords=self.keywords | changes)

    def with_parameters(self, **parameters):
        return replace(self, parameters=self.parameters | parameters)

    def take(self, rows):
        keywords = {name: values[rows] for name, values in self.keywords.items()}
        return replace(self, X=self.X[rows], y=self.y[rows], keywords=keywords)

    def target(self):
        return sklearn_grf.make_target(self.y, **self.keywords)


def make_case(forest_class, n_rows=300, seed=0):
    """Return three uniform features. What the forest estimates steps where the first passes 0.5."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    signal, noise = 1.0 + 2 * (X[:, 0] > 0.5), rng.normal(scale=0.5, size=n_rows)
    keywords, parameters = {}, {"n_estimators": 60, "random_state": 0}
    exposure = 1
    if takes(forest_class, "treatment"):
        exposure = keywords["treatment"] = rng.integers(2, size=n_rows)
    if takes(forest_class, "instrument"):
        keywords["instrument"] = exposure
        ignores_it = rng.random(n_rows) < 0.2
        exposure = keywords["treatment"] = np.where(ignores_it, noise > 0, exposure)
    if forest_class is sklearn_grf.MultiArmCausalForest:
        exposure = keywords["treatment"] = rng.integers(3, size=n_rows)
    if forest_class is sklearn_grf.LinearModelForest:
        keywords["treatment"] = rng.normal(size=(n_rows, 2))
        exposure = keywords["treatment"] @ [1, 2]
    y = signal * exposure + noise
    if forest_class is sklearn_grf.ProbabilityForest:
        y = np.digitize(y, [1.2, 2.8])
    if takes(forest_class, "event"):
        time, censored_at = np.abs(y + 3), rng.exponential(40, n_rows)
        y, keywords["event"] = np.minimum(time, censored_at), time <= censored_at
    if "horizon" in inspect.signature(forest_class).parameters:
        parameters["horizon"] = 6.0
    return Case(forest_class, X, y, keywords, parameters)
