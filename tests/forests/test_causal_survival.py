import numpy as np
import pytest
from forest_formulas import CLASSIC, N_ROWS, local_weights, weighted_sample
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_grf import CausalSurvivalForest
from sklearn_grf.inference import average_treatment_effect

ESTIMANDS = ["rmst", "survival_probability"]


def estimand_of(lifetime, horizon, estimand):
    return np.minimum(lifetime, horizon) if estimand == "rmst" else 1.0 * (lifetime > horizon)


def study(n_rows, seed=0, tied=False, follow_up=3.0):
    """Treatment is confounded, and the treated who would live long drop out soonest."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 2))
    frail = X[:, 0] < 0.5
    w = rng.binomial(1, np.where(frail, 0.6, 0.4))
    potential = rng.exponential(np.where(frail, 1.0, 3.0)) * np.array([[1], [2]])
    censoring = rng.exponential(follow_up * np.where(~frail & (w == 1), 1, 3))
    if tied:
        potential, censoring = np.ceil(potential), np.ceil(censoring)
    lifetime = potential[w, np.arange(n_rows)]
    return X, np.minimum(lifetime, censoring), lifetime <= censoring, w, potential


@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_without_censoring_it_is_a_weighted_regression_through_the_origin(estimand):
    rng, X, points, weights = weighted_sample()
    w = rng.binomial(1, 0.5, N_ROWS)
    time = rng.exponential(1 + w * X[:, 0])
    forest = CausalSurvivalForest(horizon=1.0, estimand=estimand, **CLASSIC)
    forest.fit(X, time, weights, treatment=w, event=np.ones(N_ROWS, bool))
    outcome, treatment = (
        estimand_of(time, 1.0, estimand) - forest.outcome_hat_,
        w - forest.treatment_hat_,
    )
    local = local_weights(forest, points, weights)
    expected = local @ (outcome * treatment) / (local @ treatment**2)
    assert_allclose(forest.predict(points), expected, atol=1e-5)


def test_with_censoring_it_is_the_same_regression_of_the_corrected_outcome():
    X, time, event, w, _ = study(N_ROWS)
    _, _, points, weights = weighted_sample()
    forest = CausalSurvivalForest(horizon=2.0, **CLASSIC)
    residuals = forest.fit(X, time, weights, treatment=w, event=event)._evidence().residuals
    local = local_weights(forest, points[:, :2], weights)
    expected = local @ (residuals.outcome * residuals.treatment) / (local @ residuals.treatment**2)
    assert_allclose(forest.predict(points[:, :2]), expected[:, 0], atol=1e-5)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_the_average_is_unbiased_when_censoring_depends_on_features(estimand, tied):
    X, time, event, w, potential = study(20_000, tied=tied)
    untreated, treated = estimand_of(potential, 3, estimand)
    truth = np.mean(treated - untreated)
    forest = CausalSurvivalForest(40, horizon=3, estimand=estimand, random_state=0)
    corrected = average_treatment_effect(forest.fit(X, time, treatment=w, event=event))
    assert abs(corrected.estimate - truth) < 2.5 * corrected.std_error
    assert corrected.std_error < 0.05 * truth
    # The design must be one in which censoring matters.
    seen = estimand_of(time, 3, estimand)
    assert seen[w == 1].mean() - seen[w == 0].mean() < truth - 10 * corrected.std_error


@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_the_end_of_the_study_is_a_valid_horizon(estimand):
    X, time, event, w, _ = study(1000)
    forest = CausalSurvivalForest(horizon=2, estimand=estimand, **CLASSIC)
    followed_on = forest.fit(X, time, treatment=w, event=event).oob_prediction_
    forest.fit(X, np.minimum(time, 2), treatment=w, event=event & (time <= 2))
    assert_array_equal(forest.oob_prediction_, followed_on)


@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_any_horizon_works_when_nearly_all_lifetimes_end_before_the_follow_up(estimand):
    X, time, event, w, potential = study(3000, follow_up=40)
    assert 0.9 < event.mean() < 0.99
    forest = CausalSurvivalForest(100, horizon=1e6, estimand=estimand, random_state=0)
    average = average_treatment_effect(forest.fit(X, time, treatment=w, event=event))
    untreated, treated = estimand_of(potential, 1e6, estimand)
    assert abs(average.estimate - np.mean(treated - untreated)) <= 2.5 * average.std_error
    assert average.std_error < 0.2


@pytest.mark.parametrize("estimand", ESTIMANDS)
@pytest.mark.parametrize("last_is_event", [False, True])
def test_a_horizon_that_many_outlive_unseen_is_refused(estimand, last_is_event):
    X, time, event, w, _ = study(1000)
    time, event = np.minimum(time, 2), event & (time <= 2)
    if last_is_event:  # which takes the Kaplan-Meier curve to 0
        time[0], event[0] = 2.5, True
    with pytest.raises(ValueError, match=r"Only 0 of 1,000 rows .* earlier horizon"):
        CausalSurvivalForest(horizon=3, estimand=estimand).fit(X, time, treatment=w, event=event)


def test_weights_undo_a_sampling_that_favours_the_censored():
    X, time, event, w, potential = study(30_000)
    censored_early = ~event & (time < 3)
    kept = censored_early | (np.arange(len(X)) % 3 == 0)
    forest = CausalSurvivalForest(40, horizon=3, random_state=0)
    weights = np.where(censored_early, 1, 3)[kept]
    forest.fit(X[kept], time[kept], weights, treatment=w[kept], event=event[kept])
    means = np.average(forest.predict_outcomes(), axis=0, weights=weights)
    assert_allclose(means, np.minimum(potential, 3).mean(axis=1), atol=0.04)


def test_a_horizon_that_one_arm_is_not_followed_to_is_refused():
    X, time, event, w, _ = study(1000)
    stopped = (w == 1) & (time > 1)
    with pytest.raises(ValueError, match=r"Only 0 of \d+ rows with treatment 1 are followed"):
        CausalSurvivalForest(horizon=3).fit(
            X, np.where(stopped, 1, time), treatment=w, event=event & ~stopped
        )


def test_a_horizon_before_every_event_is_refused():
    X, time, event, w, _ = study(100)
    with pytest.raises(ValueError, match="None of the 100 rows has an event before horizon=5"):
        CausalSurvivalForest(horizon=5).fit(X, 365 * (1 + time), treatment=w, event=event)


def test_the_horizon_is_required():
    X, time, event, w, _ = study(100)
    with pytest.raises(ValueError, match="'horizon' parameter"):
        CausalSurvivalForest().fit(X, time, treatment=w, event=event)
