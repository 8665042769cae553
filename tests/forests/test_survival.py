import numpy as np
import pytest
from forest_formulas import CLASSIC, N_ROWS, error_to_spread, local_weights, weighted_sample
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_grf import SurvivalForest


def lifetimes(rng, X, tied=False):
    lifetime = rng.exponential(np.exp(1.5 * X[:, 0]))
    censoring = rng.exponential(5, len(X))
    if tied:
        lifetime, censoring = np.floor(lifetime), np.floor(censoring)
    return np.minimum(lifetime, censoring), lifetime <= censoring


def weighted_curves(weights, time, event, times, curve):
    steps = np.unique(time[event])
    deaths = weights @ ((time[:, None] == steps) & event[:, None])
    at_risk = weights @ (time[:, None] >= steps)
    hazard = np.divide(deaths, at_risk, out=np.zeros_like(deaths), where=at_risk > 0)
    factors = np.exp(-hazard) if curve == "nelson_aalen" else 1 - hazard
    return np.column_stack([factors[:, steps <= t].prod(axis=1) for t in times])


def pairwise_concordance(time, event, risk, weights):
    earlier = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = np.outer(weights * event, weights) * earlier
    return np.average((1 + np.sign(risk[:, None] - risk)) / 2, weights=pairs)


@pytest.fixture(
    scope="module", params=[(c, t) for c in ("kaplan_meier", "nelson_aalen") for t in (False, True)]
)
def fitted(request):
    curve, tied = request.param
    rng, X, points, weights = weighted_sample()
    time, event = lifetimes(rng, X, tied)
    forest = SurvivalForest(curve=curve, **CLASSIC).fit(X, time, weights, event=event)
    return forest, X, time, event, points, weights


@pytest.mark.parametrize("out_of_bag", [False, True])
def test_curves_are_the_weighted_estimator_at_times_in_any_order(fitted, out_of_bag):
    forest, _, time, event, points, weights = fitted
    points = None if out_of_bag else points
    local = local_weights(forest, points, weights)
    times = [2.0, 0.0, 1e6, time[event][0], 0.5, 2.0]
    expected = weighted_curves(local, time, event, times, forest.curve)
    assert_allclose(forest.predict_survival_function(points, times), expected, atol=1e-6)
    assert_allclose(forest.predict_survival_function(points, 2.0), expected[:, 0], atol=1e-6)
    with_errors = forest.predict_survival_function(points, times, return_std=True)
    assert_allclose(with_errors[0], expected, atol=1e-6)


def test_default_times_are_the_events_of_positive_weight(fitted):
    forest, _, time, event, points, weights = fitted
    assert_array_equal(forest.event_times_, np.unique(time[event & (weights > 0)]))
    local = local_weights(forest, points, weights)
    expected = weighted_curves(local, time, event, forest.event_times_, forest.curve)
    assert_allclose(forest.predict_survival_function(points), expected, atol=1e-6)


def test_restricted_mean_is_the_area_under_the_curve_and_risk_the_area_above(fitted):
    forest, _, time, event, points, weights = fitted
    local = local_weights(forest, points, weights)

    def area(horizon):
        knots = np.unique(np.r_[0, time[time < horizon], horizon])
        return weighted_curves(local, time, event, knots[:-1], forest.curve) @ np.diff(knots)

    last = forest.event_times_[-1]
    assert_allclose(forest.predict_rmst(points, [2.5, 1]), np.c_[area(2.5), area(1)], rtol=1e-5)
    assert_allclose(forest.predict(points), last - area(last), rtol=1e-5)


def test_scores_are_the_concordance_over_all_pairs(fitted):
    forest, X, time, event, _, weights = fitted
    expected = pairwise_concordance(time, event, forest.oob_prediction_, weights)
    assert forest.oob_score_ == pytest.approx(expected)
    coarse = X.round()  # ties in the risk too
    expected = pairwise_concordance(time, event, forest.predict(coarse), np.ones(N_ROWS))
    assert forest.score(coarse, time, event=event) == pytest.approx(expected)


def test_a_structured_target_gives_the_same_forest(fitted):
    forest, X, time, event, points, weights = fitted
    target = np.array(list(zip(event, time, strict=True)), [("died", bool), ("days", float)])
    other = SurvivalForest(curve=forest.curve, **CLASSIC).fit(X, target, weights)
    assert_array_equal(other.predict(points), forest.predict(points))


def test_curves_approach_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 3))
    time, event = lifetimes(rng, X)
    forest = SurvivalForest(100, random_state=0).fit(X, time, event=event)
    points, times = rng.uniform(size=(500, 3)), np.array([0.5, 2, 4])
    truth = np.exp(-times / np.exp(1.5 * points[:, :1]))
    errors = forest.predict_survival_function(points, times) - truth
    assert np.abs(errors.mean(axis=0)).max() < 0.02
    assert np.sqrt(np.mean(errors**2)) < 0.06


@pytest.mark.parametrize(("curve", "tied"), [("kaplan_meier", True), ("nelson_aalen", False)])
def test_standard_errors_match_the_spread_over_fresh_samples(curve, tied):
    points = np.random.default_rng(99).uniform(size=(30, 3))

    def fit_and_predict(seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(600, 3))
        time, event = lifetimes(rng, X, tied)
        forest = SurvivalForest(600, curve=curve, random_state=seed)
        forest.fit(X, time, rng.uniform(0.2, 3, 600), event=event)
        curves = forest.predict_survival_function(points, [0.5, 2], return_std=True)
        areas = forest.predict_rmst(points, [3], return_std=True)
        return np.concatenate([curves, areas], axis=2)

    ratios = error_to_spread(fit_and_predict, 25)
    assert ((ratios > 0.85) & (ratios < 1.35)).all()


def test_rare_events_still_rank_the_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 3))
    lifetime = rng.exponential(np.exp(2 + 3 * X[:, 0]))
    time, event = np.minimum(lifetime, 1), lifetime < 1
    assert event.mean() < 0.05
    forest = SurvivalForest(100, random_state=0).fit(X, time, event=event)
    best = pairwise_concordance(time, event, -X[:, 0], np.ones(len(X)))
    assert forest.oob_score_ > best - 0.05


def test_data_without_events_is_refused():
    _, X, _, _ = weighted_sample()
    with pytest.raises(ValueError, match="needs event"):
        SurvivalForest().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="All 300 rows are censored"):
        SurvivalForest().fit(X, X[:, 0], event=np.zeros(N_ROWS, bool))
