"""The causal forest against known truths, and against grf's numbers on real data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from all_forests import make_case
from causaldata import nhefs_complete, thornton_hiv
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_grf import (
    CausalForestRegressor,
    MultiArmCausalForest,
    RegressionForest,
    cross_fit,
    make_target,
)
from sklearn_grf.inference import (
    average_treatment_effect,
    calibration_test,
    heterogeneity_test,
    overlap_report,
)

both_modes = pytest.mark.parametrize("refine", [False, True], ids=["classic", "refined"])
poor_overlap = pytest.mark.filterwarnings("ignore::sklearn_grf.inference.OverlapWarning")


def mse(estimates, truth):
    return np.mean((estimates - truth) ** 2)


def confounded(n_rows=1500, seed=0):
    """Return features, outcome, treatment, its propensity and the effect."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    propensity, effect = expit(1.5 * X[:, 1]), 1 + 2 * X[:, 0]
    w = rng.random(n_rows) < propensity
    return X, 3 * X[:, 1] + effect * w + rng.normal(0, 0.5, n_rows), w, propensity, effect


@both_modes
@poor_overlap
def test_weight_gain_after_quitting_smoking(refine):
    data = nhefs_complete.load_pandas().data
    names = ["sex", "race", "age", "education", "exercise", "active", "wt71"]
    names += ["smokeintensity", "smokeyrs"]
    forest = CausalForestRegressor(400, refine=refine, random_state=0)
    average = average_treatment_effect(forest.fit(data[names], data.wt82_71, treatment=data.qsmk))
    assert average.estimate == pytest.approx(3.45, abs=0.2)  # R grf 2.6.1
    assert average.std_error == pytest.approx(0.48, abs=0.04)


@both_modes
@poor_overlap
def test_incentives_to_collect_hiv_results(refine):
    data = thornton_hiv.load_pandas().data.dropna(subset=["got", "any", "villnum"])
    forest = CausalForestRegressor(400, refine=refine, random_state=0).fit(
        data[["age", "distvct", "hiv2004"]], data.got, treatment=data["any"], clusters=data.villnum
    )
    average = average_treatment_effect(forest)
    assert average.estimate == pytest.approx(0.448, abs=0.01)  # R grf 2.6.1
    assert average.std_error == pytest.approx(0.022, abs=0.002)


def test_nuisance_models_are_cross_fitted():
    X, y, w, _, effect = confounded()
    folds = KFold(3, shuffle=True, random_state=0)
    models = {"outcome_estimator": LinearRegression(), "treatment_estimator": LogisticRegression()}
    forest = CausalForestRegressor(100, cv=folds, random_state=0, **models).fit(X, y, treatment=w)
    propensity = cross_val_predict(LogisticRegression(), X, w, cv=folds, method="predict_proba")
    assert_allclose(forest.outcome_hat_, cross_val_predict(LinearRegression(), X, y, cv=folds))
    assert_allclose(forest.treatment_hat_, propensity[:, 1])
    assert not any(hasattr(model, "coef_") for model in models.values())
    assert mse(forest.oob_prediction_, effect) < 0.05


def test_folds_that_can_be_read_only_once():
    X, y, w, *_ = confounded(100)
    with pytest.raises(ValueError, match=r"'cv'.*a list of"):
        CausalForestRegressor(cv=KFold().split(X)).fit(X, y, treatment=w)
    with pytest.raises(ValueError, match=r"'cv'.*a list of"):
        cross_fit(X, y, treatment=w, cv=KFold().split(X))


@pytest.mark.parametrize(
    ("doses", "known"),
    [((0, 1.05), 0.5), ((0, 10), 0.5), ((0, 10), 5), ((1, 2), 1.5), ((0, 1e-6), 5e-7)],
)
def test_known_propensity_of_two_doses(doses, known):
    case = make_case(CausalForestRegressor)
    dose = np.array(doses)[np.arange(300) % 25 // 13]  # 48% get the larger one
    assert_allclose(case.with_data(treatment=dose, treatment_hat=known).fit().treatment_hat_, 0.5)


def test_numbers_are_doses_unless_they_are_marked_as_labels():
    case = make_case(CausalForestRegressor).with_parameters(refine=False)
    effects, dose = case.fit().oob_prediction_, 10 * case.keywords["treatment"]
    for treatment, control, factor in [
        (dose, None, 0.1),
        (dose, 0, 1),
        (dose, 10, -1),
        (pd.Categorical(dose), None, 1),
    ]:
        target = make_target(case.y, treatment=treatment, control=control)
        by_keyword = case.with_data(treatment=treatment).fit(control=control)
        for forest in (by_keyword, case.make().fit(case.X, target)):
            assert_allclose(forest.oob_prediction_, factor * effects, atol=0.03)


def test_two_different_controls_are_refused():
    case = make_case(CausalForestRegressor).with_parameters(refine=False)
    with pytest.raises(ValueError, match="same control"):
        case.make(control=1).fit(case.X, case.with_data(treatment_hat=0.4).target())
    with pytest.raises(ValueError, match="same control"):
        case.fit().score(case.X, make_target(case.y, control=1, **case.keywords))
    forest = case.make(control=0).fit(case.X, case.with_data(treatment_hat=0.4).target())
    assert_allclose(forest.treatment_hat_, 0.4)


@pytest.mark.parametrize("routing", [False, True])
def test_weighted_nuisance_pipelines_see_the_users_frame(routing):
    X, y, w, propensity, _ = confounded(800)
    frame = pd.DataFrame({"x": X[:, 0], "level": (2 * X[:, 1] + 2).astype(int).astype(str)})
    encoder = make_column_transformer((OneHotEncoder(), ["level"]))
    forest = CausalForestRegressor(
        60,
        outcome_estimator=HistGradientBoostingRegressor(max_iter=5),
        treatment_estimator=make_pipeline(encoder, LogisticRegression()),
        random_state=0,
    )
    with config_context(enable_metadata_routing=routing):
        forest.fit(frame, y, treatment=w, sample_weight=np.where(w, 3, 1))
    assert mse(forest.treatment_hat_, 3 * propensity / (1 + 2 * propensity)) < 0.01


@both_modes
@pytest.mark.parametrize("model", [None, KNeighborsRegressor(90)], ids=["built-in", "neighbours"])
def test_copies_of_a_row_in_one_cluster_add_no_information(model, refine):
    X, y, w, propensity, effect = confounded(400)
    rows = np.arange(400).repeat(10)
    forest = CausalForestRegressor(200, refine=refine, random_state=0)
    once = average_treatment_effect(forest.fit(X, y, treatment=w, treatment_hat=propensity))
    forest.set_params(outcome_estimator=model)
    forest.fit(
        X[rows],
        y[rows],
        treatment=w[rows],
        clusters=rows.astype(str),
        treatment_hat=propensity[rows],
    )
    assert average_treatment_effect(forest).std_error == pytest.approx(once.std_error, rel=0.3)
    estimates, std = forest.predict_oob(return_std=True)
    assert np.mean(np.abs(estimates - effect[rows]) < 1.96 * std) > 0.85


@both_modes
def test_averages_and_scores_follow_the_weights(refine):
    case = make_case(CausalForestRegressor, 800).with_data(treatment_hat=0.5, outcome_hat=1.0)
    weights = np.where(case.X[:, 0] > 0.5, 9, 1)
    case = case.with_data(sample_weight=weights)
    forest = case.fit(refine=refine)
    assert average_treatment_effect(forest).estimate == pytest.approx(2.8, abs=0.15)
    errors = case.y - 1 - (case.keywords["treatment"] - 0.5) * forest.predict(case.X)
    expected = -np.average(errors**2, weights=weights)
    assert forest.score(case.X, case.target()) == pytest.approx(expected)


@both_modes
@poor_overlap
def test_effect_features_average_over_a_confounder_that_modifies_the_effect(refine):
    rng, n_rows = np.random.default_rng(0), 6000
    X = pd.DataFrame({"confounder": rng.random(n_rows) < 0.5, "kept": rng.random(n_rows)})
    w = rng.random(n_rows) < np.where(X.confounder, 0.9, 0.5)
    y = 2 * X.confounder + (X.kept + 4 * X.confounder) * w + rng.normal(0, 0.5, n_rows)
    forest = CausalForestRegressor(
        100, effect_features=["kept"], min_samples_leaf=30, refine=refine, random_state=0
    ).fit(X, y, treatment=w)
    # Weighting by overlap would give kept + 1.06.
    assert np.mean(forest.predict(X) - X.kept) == pytest.approx(2, abs=0.2)
    assert_array_equal(forest.predict(X), forest.predict(X.assign(confounder=False)))
    assert_array_equal(forest.feature_importances_, [0, 1])
    assert average_treatment_effect(forest).estimate == pytest.approx(2.5, abs=0.12)


@both_modes
def test_fifty_levels_of_signal_beside_two_hundred_of_noise(refine):
    rng, n_rows = np.random.default_rng(0), 4000
    signal, noise, w = (rng.integers(levels, size=n_rows) for levels in (50, 200, 2))
    effect = rng.normal(size=50)[signal]
    X = pd.DataFrame({"noise": noise, "signal": signal}).astype("category")
    y, keywords = effect * w + rng.normal(size=n_rows), {"treatment": w, "treatment_hat": 0.5}
    native = CausalForestRegressor(100, refine=refine, random_state=0).fit(X, y, **keywords)
    one_hot = CausalForestRegressor(100, refine=False, random_state=0)
    one_hot.fit(pd.get_dummies(X), y, **keywords)
    assert mse(native.oob_prediction_, effect) < 0.6 * mse(one_hot.oob_prediction_, effect)
    assert native.feature_importances_[1] > 0.6


@both_modes
def test_predicted_outcomes(refine):
    X, y, w, *_ = confounded()
    forest = CausalForestRegressor(100, refine=refine, random_state=0).fit(X, y, treatment=w)
    new = confounded(200, seed=1)[0]
    for rows, outcomes, effects in [
        (X, forest.predict_outcomes(), forest.oob_prediction_),
        (new, forest.predict_outcomes(new), forest.predict(new)),
    ]:
        assert_allclose(outcomes[:, 1] - outcomes[:, 0], effects)
        assert mse(outcomes, 3 * rows[:, 1:2] + np.outer(1 + 2 * rows[:, 0], [0, 1])) < 0.15
    with pytest.raises(ValueError, match="continuous"):
        forest.fit(X, y, treatment=w + X[:, 2] ** 3).predict_outcomes()


def test_predicted_outcomes_of_several_arms_and_outcomes():
    case = make_case(MultiArmCausalForest, 900)
    forest = case.with_data(y=np.c_[case.y, -2 * case.y]).fit()
    outcomes = forest.predict_outcomes([[0.8, 0.5, 0.5]])
    assert_allclose(outcomes[0], np.outer([0, 3, 6], [1, -2]), atol=0.7)


@both_modes
def test_jackknife_errors_match_the_spread_over_samples(refine):
    new, estimates, errors = np.array([[0.2, 0.5, 0.5], [0.8, 0.3, 0.7]]), [], []
    for seed in range(20):
        case = make_case(CausalForestRegressor, 200, seed).with_data(
            treatment_hat=0.5, outcome_hat=1
        )
        forest = case.fit(
            n_estimators=600, variance_method="jackknife", refine=refine, random_state=seed
        )
        estimate, std = forest.predict(new, return_std=True)
        estimates.append(estimate)
        errors.append(std)
    most = 2.5 if refine else 1.6  # refined errors also allow for smoothing bias
    assert 0.7 < np.mean(errors) / np.std(estimates, axis=0, ddof=1).mean() < most


@both_modes
def test_a_constant_effect_is_not_called_heterogeneous(refine):
    p_values = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, w = rng.random((300, 2)), rng.integers(2, size=300)
        forest = CausalForestRegressor(40, refine=refine, random_state=seed)
        forest.fit(X, w + rng.normal(size=300), treatment=w, treatment_hat=0.5, outcome_hat=0.5)
        p_values.append(heterogeneity_test(forest, random_state=seed).p_value)
    assert np.sum(np.less(p_values, 0.05)) <= 4


def test_calibration_of_a_regression_forest():
    weights = 1 + np.arange(300) % 3
    case = make_case(RegressionForest).with_data(sample_weight=weights)
    forest = case.fit(refine=False)
    mean = np.average(forest.oob_prediction_, weights=weights)
    design = np.c_[np.full(300, mean), forest.oob_prediction_ - mean]
    expected = sm.WLS(case.y, design, weights).fit(cov_type="HC3", use_t=True)
    result = calibration_test(make_pipeline(forest))
    assert_allclose(result.estimate, expected.params)
    assert_allclose(result.std_error, expected.bse)
    assert_allclose(result.p_value, expected.pvalues / 2)
    assert_allclose(result.adjusted_p_value("bonferroni"), expected.pvalues)


def test_overlap_is_reported_under_the_users_labels():
    case = make_case(MultiArmCausalForest)
    arms = np.array(["placebo", "low", "high"])[case.keywords["treatment"]]
    forest = case.with_data(y=np.c_[case.y, case.y**2], treatment=arms).fit(control="placebo")
    rows = overlap_report(forest).to_frame()["rows"]
    assert rows.to_dict() == pd.Series(arms).value_counts().to_dict()


def test_the_jackknife_changes_only_standard_errors():
    case = make_case(CausalForestRegressor).with_parameters(n_estimators=1000, refine=False)
    bags = case.fit().predict_oob(return_std=True)
    jackknife = case.fit(variance_method="jackknife").predict_oob(return_std=True)
    assert_array_equal(jackknife[0], bags[0])
    assert jackknife[1].mean() == pytest.approx(bags[1].mean(), rel=0.3)
    single = case.fit(variance_method="jackknife", ci_group_size=1).predict_oob(return_std=True)
    assert single[1].mean() == pytest.approx(bags[1].mean(), rel=0.3)


def test_local_linear_features_apply_without_out_of_bag_rows():
    X, _, _, _, effect = confounded()
    settings = {"max_samples": 1.0, "ci_group_size": 1, "min_samples_leaf": 200, "random_state": 0}
    plain, sloped = (
        RegressionForest(20, local_linear_features=features, **settings).fit(X, effect).predict(X)
        for features in (None, [0])
    )
    assert mse(sloped, effect) < 0.2 * mse(plain, effect)


@both_modes
def test_local_linear_features_follow_a_slope_to_the_edge(refine):
    X, y, w, _, effect = confounded()
    edge = np.abs(X[:, 0]) > 0.8
    for forest, outcome, keywords in [
        (CausalForestRegressor(100), y, {"treatment": w}),
        (RegressionForest(100), y - 3 * X[:, 1] + effect * ~w, {}),
    ]:
        forest.set_params(min_samples_leaf=50, refine=False, random_state=0)
        plain = forest.fit(X, outcome, **keywords).oob_prediction_
        forest.set_params(local_linear_features=[0], refine=refine).fit(X, outcome, **keywords)
        assert mse(forest.oob_prediction_[edge], effect[edge]) < 0.5 * mse(
            plain[edge], effect[edge]
        )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"effect_features": ["height"]}, "effect_features holds 'height'"),
        ({"effect_features": []}, "effect_features is empty"),
        ({"local_linear_features": []}, "local_linear_features is empty"),
        ({"local_linear_features": ["town"]}, "must be numeric"),
        ({"local_linear_features": ["age"], "effect_features": ["town"]}, "among effect_features"),
    ],
)
def test_columns_that_cannot_serve(parameters, message):
    case = make_case(CausalForestRegressor)
    frame = pd.DataFrame({"age": case.X[:, 0], "town": np.where(case.X[:, 1] > 0.5, "a", "b")})
    with pytest.raises(ValueError, match=message):
        case.with_data(X=frame).fit(refine=False, **parameters)
