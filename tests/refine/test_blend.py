"""The refinement: what it gains, how it follows from the kernel, and that it does not leak."""

import numpy as np
import pytest
from scipy.special import expit

from sklearn_grf import CausalForestRegressor, InstrumentalForest, RegressionForest
from sklearn_grf.inference import calibration_test


def simulate(seed, n, effect, features=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, features))
    w = 1.0 * (rng.random(n) < expit(X[:, 2]))
    return X, 2 * X[:, 2] + w * effect(X) + rng.normal(size=n), w


def sloped(X):
    return X[:, 0] + np.maximum(X[:, 1], 0)


@pytest.fixture(scope="module")
def fitted():
    X, y, w = simulate(0, 1500, sloped)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    forest = CausalForestRegressor(300, random_state=0)
    return forest.fit(X, y, treatment=w, sample_weight=weights), X, y, w, weights


def test_beats_the_classic_forest_and_covers(fitted):
    forest, X, y, w, weights = fitted
    classic = CausalForestRegressor(300, refine=False, random_state=0)
    classic.fit(X, y, treatment=w, sample_weight=weights)
    effect, std = forest.predict_oob(return_std=True)
    errors = effect - sloped(X)
    assert np.mean(errors**2) < 0.5 * np.mean((classic.oob_prediction_ - sloped(X)) ** 2)
    assert np.mean(np.abs(errors) < 1.96 * std) > 0.9
    np.testing.assert_allclose(effect, forest.oob_prediction_, atol=1e-12)


def test_predictions_follow_from_the_kernel(fitted):
    forest, X, y, w, weights = fitted
    points = X[:200] + 0.1
    parts = forest.predict_components(points)
    residuals = w - forest.treatment_hat_, y - forest.outcome_hat_
    kernel = forest.get_forest_weights(points).toarray() * weights
    plain = np.array([np.polyfit(*residuals, 1, w=np.sqrt(row))[0] for row in kernel])
    estimates = np.column_stack([plain, parts.estimates[:, 1:]])
    blend = parts.offset + (parts.weights * estimates).sum(axis=1)
    np.testing.assert_allclose(blend, forest.predict(points), atol=1e-9)
    assert parts.weights.min() >= 0
    assert len(np.unique(parts.offset.round(9))) == 3  # one for each piece of the bend


def test_local_linear_correction_is_the_ridge_regression_on_the_kernel():
    X, y, w = simulate(1, 600, sloped)
    forest = CausalForestRegressor(100, refine=False, local_linear_features=[0, 1], random_state=0)
    forest.fit(X, y, treatment=w)
    u = forest._model.slopes.values(X)
    treatment, outcome = w - forest.treatment_hat_, y - forest.outcome_hat_
    for row, kernel in enumerate(forest.forest_weights_[:5].toarray()):
        design = np.column_stack([np.ones(len(y)), treatment, treatment[:, None] * (u - u[row])])
        gram = (design.T * kernel) @ design
        gram += np.diag([0, 0, 1, 1]) * 0.02 * gram[1, 1]
        expected = np.linalg.solve(gram, (design.T * kernel) @ outcome)[1]
        assert forest.oob_prediction_[row] == pytest.approx(expected)


def test_a_constant_effect_is_not_called_heterogeneous():
    p_values = []
    for seed in range(12):
        X, y, w = simulate(seed, 500, lambda X: 1, features=30)
        forest = CausalForestRegressor(60, random_state=seed).fit(X, y, treatment=w)
        test = calibration_test(forest)
        assert np.isfinite([test.estimate, test.p_value]).all()
        p_values.append(test.p_value[1])
    assert np.sum(np.array(p_values) < 0.05) <= 2


def test_instrumental_blend_is_not_pulled_toward_the_confounded_effect():
    rng = np.random.default_rng(0)
    X, (z, hidden) = rng.normal(size=(4000, 3)), rng.normal(size=(2, 4000))
    w = z + hidden
    y = w + 2 * hidden * np.tanh(X[:, 0])  # the bias of a plain regression is tanh(x0)
    forest = InstrumentalForest(200, random_state=0).fit(X, y, treatment=w, instrument=z)
    assert abs(np.polyfit(np.tanh(X[:, 0]), forest.oob_prediction_, 1)[0]) < 0.1


@pytest.mark.filterwarnings("ignore:Poor overlap")
def test_propensities_stay_inside_the_unit_interval():
    X, y, _ = simulate(0, 800, sloped)
    forest = CausalForestRegressor(60, random_state=0).fit(X, y, treatment=X[:, 0] > 0)
    assert 0 < forest.treatment_hat_.min() < 0.01
    assert 0.99 < forest.treatment_hat_.max() < 1


def test_regression_recovers_slopes_at_the_edges():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 6))
    y = 4 * X[:, 0] + 8 * X[:, 1] * X[:, 2] + rng.normal(0, 0.5, 1000)
    corners = np.array([[0.02] * 6, [0.98] * 6])
    predicted = RegressionForest(100, random_state=0).fit(X, y).predict(corners)
    np.testing.assert_allclose(predicted, [0.083, 11.6], atol=0.4)
