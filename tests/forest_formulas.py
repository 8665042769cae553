"""A small weighted sample, and the weights with which a forest solves its equation on it."""

import numpy as np

N_ROWS = 300
CLASSIC = {"n_estimators": 40, "refine": False, "random_state": 0}


def weighted_sample(seed=0):
    """Return a generator, features, new points, and sample weights of which some are 0."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.2, 3, N_ROWS) * (rng.uniform(size=N_ROWS) > 0.1)
    return rng, rng.uniform(size=(N_ROWS, 3)), rng.uniform(size=(12, 3)), weights


def local_weights(forest, points, sample_weight):
    """Forest weights times sample weights, scaled to sum to 1. Out-of-bag if points is None."""
    kernel = forest.forest_weights_ if points is None else forest.get_forest_weights(points)
    weights = kernel.toarray() * sample_weight
    return weights / weights.sum(axis=1, keepdims=True)


def local_slopes(weights, outcome, treatment, instrument=None):
    """Weighted (instrumental) regressions with an intercept: (points, treatments, outcomes)."""
    ones = np.ones(len(outcome))
    regressors = np.c_[ones, treatment]
    instruments = regressors if instrument is None else np.c_[ones, instrument]
    solutions = [
        np.linalg.solve((instruments.T * row) @ regressors, (instruments.T * row) @ np.c_[outcome])
        for row in weights
    ]
    return np.array(solutions)[:, 1:]


def error_to_spread(fit_and_predict, n_refits):
    """The typical standard error over the spread of estimates on fresh data, for each column."""
    estimates, errors = zip(*(fit_and_predict(seed) for seed in range(n_refits)), strict=True)
    spread = np.var(estimates, axis=0, ddof=1).mean(axis=0)
    return np.sqrt(np.square(errors).mean(axis=(0, 1)) / spread)
