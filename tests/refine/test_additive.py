import numpy as np
import pytest
from scipy.optimize import minimize

from sklearn_grf._data import Data, Training
from sklearn_grf._parallel import Workers
from sklearn_grf._refine._additive import Basis
from sklearn_grf._refine._stacking import stack
from sklearn_grf._refine._terms import fold_of


def data_of(X, n_levels=None, **keywords):
    return Data(X, np.array(n_levels or [0] * X.shape[1], np.int32), **keywords)


def test_finds_curves_levels_missing_values_and_products_among_noise():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(3000, 40)), rng.integers(6, size=3000)]
    X[rng.random(3000) < 0.2, 1] = np.nan
    truth = (
        np.sin(2 * X[:, 0]) + np.isnan(X[:, 1]) + X[:, 2] * (1 + X[:, 3]) + X[:, 3] + X[:, 40] % 2
    )
    regressor, data = rng.choice([-1.0, 1.0], 3000), data_of(X, [0] * 40 + [6])
    additive = Basis.of(Training(data, Workers()), 10_000).fit(
        regressor * truth + rng.normal(size=3000), regressor
    )
    assert np.var(additive.out_of_fold(Training(data, Workers())) - truth) < 0.03 * truth.var()
    assert set(additive.certain) == {0, 1, 2, 3, 40}


def test_a_fold_does_not_depend_on_its_own_outcomes():
    rng = np.random.default_rng(0)
    X, clusters = rng.normal(size=(600, 15)), rng.integers(100, size=600)
    data, y = data_of(X, clusters=clusters), X[:, 0] ** 2 + X[:, 1] + rng.normal(size=600)
    own = fold_of(data.units) == 2
    shuffled = y.copy()
    shuffled[own] = rng.permutation(y[own])
    first, second = (
        Basis.of(Training(data, Workers()), 600)
        .fit(v, np.ones(600))
        .out_of_fold(Training(data, Workers()))
        for v in (y, shuffled)
    )
    # Only the estimate of the design effect, one number, is shared between folds.
    assert np.abs(first - second)[own].max() < 0.15 * np.abs(first - second)[~own].max()


def test_stacking_is_non_negative_least_squares_when_the_data_outweigh_the_prior():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(3, 5000)), rng.uniform(0, 2, 5000)
    target = np.array([2, -1, 0.5]) @ columns + rng.normal(size=5000)
    data = data_of(np.zeros((5000, 1)), weights=weights)
    found = stack(data, columns, target, np.zeros(3), 10.0)
    for fold, rows in ((0, fold_of(data.units) != 0), (-1, slice(None))):
        best = minimize(
            lambda b, rows=rows: np.average(
                (target - b @ columns)[rows] ** 2, weights=weights[rows]
            ),
            np.ones(3),
            bounds=[(0, None)] * 3,
        )
        assert found[fold] == pytest.approx(best.x, abs=1e-3)
