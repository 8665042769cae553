"""Inputs that allow no sound result give a message with the cause, the count and the remedy."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from all_forests import CAUSAL_FORESTS, FORESTS, estimate, make_case, takes
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import sklearn_grf as grf
from sklearn_grf.inference import (
    NoOverlapError,
    OverlapWarning,
    average_treatment_effect,
    rank_average_treatment_effect,
)

every_forest = pytest.mark.parametrize("forest_class", FORESTS)
both_modes = pytest.mark.parametrize("refine", [False, True], ids=["classic", "refined"])
BINARY = [grf.CausalForestRegressor, grf.CausalSurvivalForest, grf.MultiArmCausalForest]


def assert_finite(forest):
    estimates, std = estimate(forest, return_std=True)
    assert np.isfinite([estimates, std, forest.oob_prediction_]).all()
    assert np.isfinite(forest.oob_score_)
    assert (std > 0).any()


@every_forest
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(forest_class, value):
    case = make_case(forest_class).with_data(sample_weight=np.ones(300))
    for name, values in {"y": case.y, **case.keywords}.items():
        spoilt = values.astype(float)
        spoilt[:7] = value
        with pytest.raises(ValueError, match=f"^{name} contains .* 7 of 300 rows"):
            case.with_data(**{name: spoilt}).fit()


@every_forest
def test_wrong_lengths(forest_class):
    case = make_case(forest_class).with_data(sample_weight=np.ones(300), clusters=np.arange(300))
    for name, values in {"y": case.y, **case.keywords}.items():
        with pytest.raises(ValueError, match=f"{name} has 299 rows, but 300"):
            case.with_data(**{name: values[1:]}).fit()


@both_modes
@pytest.mark.parametrize("forest_class", CAUSAL_FORESTS)
def test_constant_treatment_or_instrument(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    for name in case.keywords.keys() & {"treatment", "instrument"}:
        values = case.keywords[name].copy()
        values[:200] = 1
        with pytest.raises(ValueError, match=f"{name} is constant.* 200 rows"):
            case.with_data(**{name: values}, sample_weight=np.arange(300) < 200).fit()
        with pytest.raises(ValueError, match=f"{name} is constant.* 300 rows"):
            case.with_data(**{name: np.ones_like(values)}).fit()


@pytest.mark.parametrize("forest_class", BINARY)
def test_a_model_that_leaves_the_unit_interval(forest_class):
    case = make_case(forest_class, 600)
    chance = (3 * case.X[:, 1] - 1).clip(0.02, 0.98)
    case = case.with_data(treatment=np.random.default_rng(1).random(600) < chance)
    with pytest.warns(OverlapWarning, match=r"of 600 rows.* outside \(0, 1\).*overlap") as caught:
        forest = case.fit(treatment_estimator=LinearRegression())
    assert {warning.filename for warning in caught} == {case.fit.__code__.co_filename}
    assert forest.treatment_hat_.min() < 0
    assert_finite(forest)
    with pytest.raises(NoOverlapError, match=r"of 600 rows.*target_sample"):
        average_treatment_effect(forest)
    with pytest.warns(OverlapWarning):
        forest.set_params(warm_start=True, n_estimators=80).fit(case.X, case.target())
    with pytest.raises(ValueError, match=r"treatment_hat must hold probabilities.* of 600 rows"):
        case.with_data(treatment_hat=forest.treatment_hat_).fit()


@both_modes
@pytest.mark.parametrize("forest_class", BINARY)
@pytest.mark.filterwarnings("ignore:.*too few usable trees")
def test_a_feature_that_decides_the_treatment(forest_class, refine):
    case = make_case(forest_class, 600).with_parameters(refine=refine)
    decided = case.X[:, 1] > 0.5
    case = case.with_data(X=np.c_[case.X[:, 0], decided], treatment=decided)
    with pytest.warns(OverlapWarning), pytest.raises(ValueError, match=r"No overlap.* rows"):
        average_treatment_effect(case.fit())


@both_modes
@pytest.mark.parametrize("forest_class", [grf.CausalForestRegressor, grf.LinearModelForest])
@pytest.mark.filterwarnings("ignore::sklearn_grf.inference.OverlapWarning")
@pytest.mark.filterwarnings("ignore:.*too few usable trees")
def test_a_dose_that_is_constant_in_one_region(forest_class, refine):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    dose = np.where(X[:, 0] < 0.3, 0, rng.normal(size=1000))
    forest = forest_class(60, refine=refine, random_state=0)
    forest.fit(X, dose + rng.normal(size=1000), treatment=dose)
    assert_finite(forest)
    assert np.abs(forest.oob_prediction_ - 1).mean() < 0.4
    with pytest.raises((NoOverlapError, OverlapWarning), match=r"\d+ of 1000 rows.*subset="):
        strictly(average_treatment_effect, forest)
    overlap = average_treatment_effect(forest, target_sample="overlap")
    assert overlap.estimate == pytest.approx(1, abs=0.12)


def strictly(function, *arguments):
    with warnings.catch_warnings(action="error"):
        return function(*arguments)


@both_modes
@pytest.mark.parametrize("forest_class", BINARY)
@pytest.mark.filterwarnings("ignore::sklearn_grf.inference.OverlapWarning")
@pytest.mark.filterwarnings("ignore:.*too few usable trees")
def test_an_arm_of_one_percent(forest_class, refine):
    case = make_case(forest_class, 1500).with_parameters(refine=refine)
    forest = case.with_data(treatment=np.arange(1500) < 15).fit()
    assert_finite(forest)
    with pytest.raises((NoOverlapError, OverlapWarning), match=r"\d+ of 1500 rows.*treated"):
        strictly(average_treatment_effect, forest)


@both_modes
@pytest.mark.filterwarnings("ignore:.*too few usable trees")
def test_an_instrument_that_is_never_on_in_one_region(refine):
    case = make_case(grf.InstrumentalForest, 1000).with_parameters(refine=refine)
    closed = case.X[:, 1] < 0.4
    instrument = case.keywords["instrument"] * ~closed
    case = case.with_data(X=np.c_[case.X[:, 0], closed], instrument=instrument)
    with pytest.warns(OverlapWarning, match="of 1,000 rows"):
        forest = case.fit()
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        assert_finite(forest)
    with pytest.raises(NoOverlapError, match=r"of 1000 rows.*compliers"):
        average_treatment_effect(forest, target_sample="all")
    assert average_treatment_effect(forest).estimate == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("forest_class", CAUSAL_FORESTS)
def test_an_average_over_one_cluster(forest_class):
    clusters = np.arange(300) // 10
    forest = make_case(forest_class).with_data(clusters=clusters).fit(refine=False)
    with pytest.raises(ValueError, match=r"10 row.*all in one cluster"):
        average_treatment_effect(forest, subset=clusters == 3)


@every_forest
@pytest.mark.parametrize("library", [pd, pl])
def test_reordered_columns(forest_class, library):
    case = make_case(forest_class)
    frame = library.DataFrame(dict(zip("abc", case.X.T, strict=True)))
    forest = case.with_data(X=frame).fit(refine=False)
    for method in (forest.predict, forest.apply, forest.get_forest_weights):
        with pytest.raises(ValueError, match="same order"):
            method(frame[["b", "a", "c"]])


@both_modes
@every_forest
@pytest.mark.filterwarnings("ignore::sklearn_grf.inference.OverlapWarning")
def test_too_few_trees(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    with pytest.warns(UserWarning, match="150 of 300 rows.*Raise n_estimators"):  # noqa: PT031
        forest = case.fit(n_estimators=2)
        assert np.isfinite(forest.oob_prediction_).all()
        assert np.isfinite(forest.oob_score_)
    with pytest.raises(ValueError, match=r"2 trees.*Raise n_estimators"):
        estimate(forest, case.X, return_std=True)
    with pytest.warns(UserWarning, match="of 300 rows.*Raise n_estimators"):
        assert_finite(case.fit(n_estimators=6))
    with pytest.raises(ValueError, match="ci_group_size"):
        estimate(case.fit(ci_group_size=1), case.X, return_std=True)


@every_forest
def test_no_row_is_out_of_bag(forest_class):
    forest = make_case(forest_class).fit(ci_group_size=1, max_samples=1.0)
    with pytest.raises(ValueError, match=r"all 300 rows.*Lower max_samples"):
        forest.predict_oob()
    with pytest.raises(AttributeError, match=r"no oob_score_.*all 300 rows.*Lower max_samples"):
        _ = forest.oob_score_


@every_forest
def test_too_few_rows_or_clusters(forest_class):
    case = make_case(forest_class)
    with pytest.raises(ValueError, match=r"With 3 sample.*more data"):
        case.take(np.arange(3)).fit()
    with pytest.raises(ValueError, match=r"With 3 cluster.*more data"):
        case.with_data(clusters=np.arange(300) % 3).fit()


@every_forest
def test_scores_check_their_weights(forest_class):
    case = make_case(forest_class)
    with pytest.raises(ValueError, match="sample_weight is negative in 300 of 300 rows"):
        case.fit(refine=False).score(case.X, case.y, -np.ones(300), **case.keywords)


@pytest.mark.parametrize("forest_class", CAUSAL_FORESTS)
def test_ranking_by_the_forests_own_effects(forest_class):
    forest = make_case(forest_class).fit()
    contrast = getattr(forest, "effect_names_", [None])[0]
    own = forest.oob_prediction_.reshape(300, -1)[:, 0]
    with pytest.raises(ValueError, match="heterogeneity_test"):
        rank_average_treatment_effect(forest, own, contrast=contrast)


class Interrupted(DummyRegressor):
    def fit(self, X, y, sample_weight=None):
        raise KeyboardInterrupt


@every_forest
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failed_refit_leaves_the_model_intact(forest_class, warm_start):
    case = make_case(forest_class)
    forest = case.fit(warm_start=warm_start)
    before, expected = pickle.dumps(forest), estimate(forest, case.X, return_std=True)
    frame = pd.DataFrame(case.X[:, :2], columns=["a", "b"])
    with pytest.raises(ValueError, match="NaN"):
        forest.fit(frame, np.full(300, np.nan), **case.keywords)
    if takes(forest_class, "treatment") and not warm_start:
        with pytest.raises(KeyboardInterrupt):
            forest.set_params(treatment_estimator=Interrupted()).fit(frame, case.target())
        forest.set_params(treatment_estimator=None)
    assert vars(forest).keys() == vars(pickle.loads(before)).keys()
    assert_array_equal(estimate(forest, case.X, return_std=True), expected)
    assert_array_equal(forest.predict_oob(), pickle.loads(before).predict_oob())
