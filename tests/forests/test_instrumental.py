import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from causaldata import close_college
from forest_formulas import CLASSIC, N_ROWS, local_slopes, local_weights, weighted_sample
from numpy.testing import assert_allclose

from sklearn_grf import CausalForestRegressor, InstrumentalForest
from sklearn_grf.inference import average_treatment_effect


def encouraged(rng, compliance, effect):
    """Compliers follow the instrument; the others choose by something that moves the outcome."""
    n_rows = len(compliance)
    z, confounder = rng.binomial(1, 0.5, n_rows), rng.normal(size=n_rows)
    w = np.where(rng.uniform(size=n_rows) < compliance, z, confounder > 0)
    return effect * w + confounder + 0.5 * rng.normal(size=n_rows), w, z


@pytest.fixture(scope="module")
def college():
    data = close_college.load_pandas().data
    X = data[["exper", "black", "smsa", "south", "married"]]
    forest = InstrumentalForest(500, random_state=0)
    return data, X, forest.fit(X, data["lwage"], treatment=data["educ"], instrument=data["nearc4"])


@pytest.fixture(scope="module")
def varying_compliance():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5000, 3))
    compliance = 0.05 + 0.85 * X[:, 0]
    y, w, z = encouraged(rng, compliance, effect=2.0)
    forest = InstrumentalForest(200, random_state=0).fit(X, y, treatment=w, instrument=z)
    return forest, X, compliance


@pytest.mark.parametrize("reduced_form_weight", [0.0, 0.5])
@pytest.mark.parametrize("continuous", [False, True])
def test_estimates_are_the_weighted_instrumental_regression(continuous, reduced_form_weight):
    rng, X, points, weights = weighted_sample()
    y, w, z = encouraged(rng, np.full(N_ROWS, 0.8), effect=X[:, 0])
    if continuous:
        w, z = w + 0.2 * rng.normal(size=N_ROWS), z + 0.2 * rng.normal(size=N_ROWS)
    forest = InstrumentalForest(reduced_form_weight=reduced_form_weight, **CLASSIC)
    forest.fit(X, y, weights, treatment=w, instrument=z)
    residuals = y - forest.outcome_hat_, w - forest.treatment_hat_, z - forest.instrument_hat_
    expected = local_slopes(local_weights(forest, points, weights), *residuals)
    assert_allclose(forest.predict(points), expected[:, 0, 0], atol=1e-4)


def test_a_treatment_that_is_its_own_instrument_gives_the_causal_forest():
    rng, X, points, weights = weighted_sample()
    y, w, _ = encouraged(rng, np.ones(N_ROWS), effect=X[:, 0])
    known = {"treatment": w, "treatment_hat": 0.5, "outcome_hat": 0.0}
    causal = CausalForestRegressor(**CLASSIC).fit(X, y, weights, **known)
    forest = InstrumentalForest(**CLASSIC)
    forest.fit(X, y, weights, instrument=w, instrument_hat=0.5, **known)
    assert_allclose(forest.predict(points, True), causal.predict(points, True), atol=1e-4)


def test_returns_to_schooling_are_plausible(college):
    effects = college[2].oob_prediction_
    assert np.mean((effects >= -0.5) & (effects <= 0.7)) >= 0.99


def test_the_average_return_agrees_with_two_stage_least_squares(college):
    data, X, forest = college
    controls = sm.add_constant(X.fillna(0).astype(float))
    schooling = sm.OLS(data["educ"], controls.join(data["nearc4"])).fit().fittedvalues
    two_stage = sm.OLS(data["lwage"], controls.assign(educ=schooling)).fit().params["educ"]
    low, high = average_treatment_effect(forest).conf_int()
    assert -0.1 < low < two_stage < high < 0.4


@pytest.mark.parametrize("refine", [False, True])
def test_reversing_the_instrument_changes_only_the_sign_of_compliance(college, refine):
    data, X, _ = college
    first, second = (
        InstrumentalForest(100, refine=refine, random_state=0).fit(
            X, data["lwage"], treatment=data["educ"], instrument=z
        )
        for z in (data["nearc4"], 1 - data["nearc4"])
    )
    assert_allclose(first.predict(X, True), second.predict(X, True), rtol=1e-4, atol=1e-6)
    averages = [average_treatment_effect(forest).conf_int() for forest in (first, second)]
    assert_allclose(*averages, rtol=1e-4)
    assert_allclose(first.predict_compliance(), -second.predict_compliance(), atol=1e-4)


def test_an_instrument_may_be_boolean_or_an_ordered_category():
    rng, X, points, _ = weighted_sample()
    y, w, z = encouraged(rng, np.full(N_ROWS, 0.8), effect=1.0)
    labels = np.array(["lost", "won"])[z]
    expected, *others = (
        InstrumentalForest(**CLASSIC).fit(X, y, treatment=w, instrument=values).predict(points)
        for values in (z, z == 1, pd.Categorical(labels, ordered=True))
    )
    assert_allclose(others, [expected, expected], atol=1e-6)


def test_varying_compliance_invents_no_heterogeneity(varying_compliance):
    forest, _, compliance = varying_compliance
    effects = forest.oob_prediction_
    assert abs(effects[compliance < 0.25].mean() - effects[compliance > 0.7].mean()) < 0.2
    assert np.sqrt(np.mean((effects - 2) ** 2)) < 0.25


def test_compliance_is_recovered_with_errors_that_cover(varying_compliance):
    forest, X, compliance = varying_compliance
    for estimate, std in (forest.predict_compliance(rows, return_std=True) for rows in (None, X)):
        assert np.sqrt(np.mean((estimate - compliance) ** 2)) < 0.07
        assert np.mean(np.abs(estimate - compliance) < 1.96 * std) > 0.9


def test_compliance_is_in_units_of_treatment_per_unit_of_instrument():
    rng, X, points, _ = weighted_sample()
    y, w, z = encouraged(rng, np.full(N_ROWS, 0.8), effect=1.0)
    plain = InstrumentalForest(**CLASSIC).fit(X, y, treatment=w, instrument=z)
    scaled = InstrumentalForest(**CLASSIC).fit(X, y, treatment=10 * w, instrument=1 + 2 * z)
    assert_allclose(scaled.predict_compliance(points), 5 * plain.predict_compliance(points))
    assert_allclose(scaled.predict(points), plain.predict(points) / 10, atol=1e-6)


def test_a_strong_instrument_finds_real_heterogeneity_better_than_the_classic_forest():
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(4000, 3))
    effect = 2.0 * (X[:, 1] > 0.5)
    y, w, z = encouraged(rng, np.full(len(X), 0.7), effect)
    forests = (InstrumentalForest(200, refine=refine, random_state=0) for refine in (True, False))
    refined, classic = (
        np.mean((forest.fit(X, y, treatment=w, instrument=z).oob_prediction_ - effect) ** 2)
        for forest in forests
    )
    assert refined < min(classic, 0.15 * effect.var())
