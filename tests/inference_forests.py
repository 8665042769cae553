"""Small fitted forests of every causal kind, shared by the tests of inference and plots."""

from functools import cache

import numpy as np
import pandas as pd

import sklearn_grf

N_ROWS = 1500
KINDS = ["binary", "dose", "instrument", "continuous_instrument", "arms", "linear", "survival"]


def features():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((N_ROWS, 2)), columns=["signal", "noise"])
    return X.assign(city=pd.Categorical(rng.choice(["$a^$", "_b", "c"], N_ROWS)))


@cache
def fitted(kind, refine=True):
    """Return a forest whose effects all rise with ``signal``, and their true averages."""
    rng, X = np.random.default_rng(1), features()
    effect, noise = 4 * X["signal"].to_numpy() - 1, rng.normal(size=N_ROWS)
    coin, dose = rng.integers(2, size=N_ROWS), rng.normal(size=(N_ROWS, 2))
    options = {"n_estimators": 100, "refine": refine, "random_state": 0}
    if kind in ("binary", "dose"):
        w = coin if kind == "binary" else dose[:, 0]
        forest = sklearn_grf.CausalForestRegressor(**options)
        return forest.fit(X, effect * w + noise, treatment=w), 1
    if kind in ("instrument", "continuous_instrument"):
        z = coin if kind == "instrument" else dose[:, 0]
        w = 2 * z + noise
        forest = sklearn_grf.InstrumentalForest(**options)
        return forest.fit(X, effect * w + noise, treatment=w, instrument=z), 1
    if kind == "arms":
        arm = rng.integers(3, size=N_ROWS)
        y = np.c_[effect * arm + noise, 3 * effect * arm + dose[:, 0]]
        forest = sklearn_grf.MultiArmCausalForest(control="none", **options)
        return forest.fit(X, y, treatment=np.array(["none", "one", "two"])[arm]), [1, 3, 2, 6]
    if kind == "linear":
        w = dose @ [[1, 0.5], [0, 1]]
        forest = sklearn_grf.LinearModelForest(**options)
        return forest.fit(X, effect * (w @ [1, 2]) + noise, treatment=w), [1, 2]
    # The horizon cuts off so little that the effect on the restricted mean is nearly ``effect``.
    time, censored_at = rng.uniform(2, 4, N_ROWS) + effect * coin, rng.exponential(30, N_ROWS)
    forest = sklearn_grf.CausalSurvivalForest(horizon=6, **options)
    return forest.fit(
        X, np.minimum(time, censored_at), treatment=coin, event=time <= censored_at
    ), 1
