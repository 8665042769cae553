import numpy as np
import pandas as pd
import pytest
from forest_formulas import (
    CLASSIC,
    N_ROWS,
    error_to_spread,
    local_slopes,
    local_weights,
    weighted_sample,
)
from numpy.testing import assert_allclose

from sklearn_grf import LinearModelForest, MultiArmCausalForest

ARMS = np.array(["none", "call", "email"])


def trial(rng, X):
    arm = rng.integers(3, size=len(X))
    effects = np.c_[2 * X[:, 0], 1 - X[:, 1]]
    y = X[:, 2] + (np.eye(3)[arm, 1:] * effects).sum(axis=1) + rng.normal(size=len(X))
    return y, arm, effects


@pytest.fixture(scope="module", params=[False, True], ids=["classic", "refined"])
def two_outcomes(request):
    rng, X, points, weights = weighted_sample()
    y, arm, _ = trial(rng, X)
    outcomes = pd.DataFrame({"sales": y, "cost": 100 * (arm + rng.normal(size=N_ROWS))})
    forest = MultiArmCausalForest(200, control="none", refine=request.param, random_state=0)
    return forest.fit(X, outcomes, weights, treatment=ARMS[arm]), points


@pytest.mark.parametrize("n_outcomes", [None, 1, 2])
@pytest.mark.parametrize("kind", ["arms", "doses"])
def test_estimates_are_the_weighted_regression_of_the_residuals(kind, n_outcomes):
    rng, X, points, weights = weighted_sample()
    y, arm, _ = trial(rng, X)
    y = y if n_outcomes is None else np.c_[y, 50 * rng.normal(size=N_ROWS)][:, :n_outcomes]
    if kind == "arms":
        forest = MultiArmCausalForest(control="none", **CLASSIC)
        forest.fit(X, y, weights, treatment=ARMS[arm])
        treatment = (np.eye(3)[arm] - forest.treatment_hat_)[:, 1:]
    else:
        doses = np.c_[arm + X[:, 0], 2 * (arm + rng.normal(size=N_ROWS))]
        forest = LinearModelForest(**CLASSIC).fit(X, y, weights, treatment=doses)
        treatment = doses - forest.treatment_hat_
    outcome = y - forest.outcome_hat_.reshape(y.shape)
    for rows, estimates in [(points, forest.predict(points)), (None, forest.oob_prediction_)]:
        expected = local_slopes(local_weights(forest, rows, weights), outcome, treatment)
        expected = expected[:, :, 0] if n_outcomes is None else expected
        assert_allclose(estimates, expected, rtol=1e-3, atol=1e-3, strict=True)


def test_effects_are_named_in_their_order(two_outcomes):
    forest, _ = two_outcomes
    assert forest.arms_ == ["none", "call", "email"]
    assert forest.effect_names_ == [
        f"{arm} - none on {outcome}" for arm in ("call", "email") for outcome in ("sales", "cost")
    ]


def test_a_contrast_with_the_control_is_that_arms_effect(two_outcomes):
    forest, points = two_outcomes
    expected = np.array(forest.predict(points, return_std=True))[:, :, 1]
    assert_allclose(forest.predict_contrast(points, ("email", "none"), True), expected, rtol=1e-4)


def test_contrasts_combine_the_effects(two_outcomes):
    forest, points = two_outcomes
    call, email = forest.predict(points).transpose(1, 0, 2)
    either = forest.predict_contrast(points, {"call": 0.5, "email": 0.5, "none": -1})
    assert_allclose(either, (call + email) / 2, atol=1e-4)
    call, email = forest.oob_prediction_.transpose(1, 0, 2)
    assert_allclose(forest.predict_contrast(None, ("email", "call")), email - call, atol=1e-4)


@pytest.mark.parametrize(
    "contrast", [("call", "call"), ("call", "fax"), ["call"], {"call": 1, "email": 1}, "call", 1]
)
def test_bad_contrasts_list_the_arms(two_outcomes, contrast):
    forest, points = two_outcomes
    with pytest.raises(ValueError, match="two different arms out of"):
        forest.predict_contrast(points, contrast)


def test_the_error_of_a_contrast_allows_for_the_shared_control():
    points = np.random.default_rng(99).uniform(size=(30, 3))

    def fit_and_predict(seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(600, 3))
        y, arm, _ = trial(rng, X)
        forest = MultiArmCausalForest(600, refine=False, random_state=seed)
        forest.fit(X, y, treatment=arm, treatment_hat=[1 / 3] * 3, outcome_hat=X[:, 2] + 0.5)
        # Taken as independent, the effects would give these two the same error, not 1 to √3.
        contrasts = [(1, 2), {1: 1, 2: 1, 0: -2}]
        return np.stack([forest.predict_contrast(points, c, True) for c in contrasts], axis=2)

    ratios = error_to_spread(fit_and_predict, 25)
    assert ((ratios > 0.85) & (ratios < 1.3)).all()


def test_each_arm_recovers_its_own_effect():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 3))
    y, arm, effects = trial(rng, X)
    forest = MultiArmCausalForest(200, control="none", random_state=0)
    estimates, std = forest.fit(X, y, treatment=ARMS[arm]).predict_oob(return_std=True)
    assert (np.mean((estimates - effects) ** 2, axis=0) < 0.04).all()
    assert (np.mean(np.abs(estimates - effects) < 1.96 * std, axis=0) > 0.9).all()


def test_correlated_confounded_regressors_are_told_apart():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 3))
    doses = X[:, 2:] + rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 2))
    effects = np.c_[2 * X[:, 0], np.full(3000, -1.0)]
    y = 3 * X[:, 2] + (doses * effects).sum(axis=1) + rng.normal(size=3000)
    forest = LinearModelForest(200, random_state=0).fit(X, y, treatment=doses)
    assert (np.mean((forest.oob_prediction_ - effects) ** 2, axis=0) < 0.02).all()
    assert_allclose(
        forest.predict_contrast(None, [1, 2]), forest.oob_prediction_ @ [1, 2], atol=1e-5
    )
