"""Whole fits on data with enough rows and features for splits to be chosen by bins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_grf import CausalForestRegressor, _growth

N_ROWS = 4200


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 19))
    X[rng.random(N_ROWS) < 0.3, 1] = np.nan
    X[:, 2] *= rng.random(N_ROWS) < 0.2
    X[:, 3], X[:, 4], X[:, 5] = np.nan, 1, X[:, 0]
    effect, w = np.sin(2 * X[:, 0]) + np.isnan(X[:, 1]) + X[:, 2], rng.integers(2, size=N_ROWS)
    return X, (w - 0.5) * effect + rng.normal(size=N_ROWS), w, effect


def fit(X, y, w, forest=None, **parameters):
    forest = forest or CausalForestRegressor(60, refine=False, random_state=0)
    return forest.set_params(**parameters).fit(X, y, treatment=w, outcome_hat=0, treatment_hat=0.5)


def test_bins_are_used_and_lose_no_accuracy(rows, monkeypatch):
    X, y, w, effect = rows
    binned = fit(X, y, w).oob_prediction_
    monkeypatch.setattr(_growth, "_bins_pay", lambda *_: False)
    exact = fit(X, y, w).oob_prediction_
    assert not np.array_equal(binned, exact)
    assert np.mean((binned - effect) ** 2) < 1.1 * np.mean((exact - effect) ** 2)


def test_units_threads_and_warm_starts_change_nothing(rows):
    X, y, w, _ = rows
    expected = fit(X, y, w).oob_prediction_
    assert_allclose(fit(np.exp(X), 1e-7 * y, w).oob_prediction_, 1e-7 * expected, atol=1e-16)
    assert_array_equal(fit(X, y, w, n_jobs=2).oob_prediction_, expected)
    half = fit(X, y, w, n_estimators=40, warm_start=True)
    assert_array_equal(fit(X, y, w, half, n_estimators=60).oob_prediction_, expected)
