import numpy as np
import pytest
from forest_formulas import CLASSIC, N_ROWS, error_to_spread, local_weights, weighted_sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

from sklearn_grf import QuantileForest
from sklearn_grf._query import Query


@pytest.fixture(scope="module", params=["continuous", "tied"])
def fitted(request):
    rng, X, points, weights = weighted_sample()
    y = 3 * X[:, 0] + rng.normal(size=N_ROWS)
    y = y.round() if request.param == "tied" else y
    return QuantileForest(**CLASSIC).fit(X, y, weights), y, points, weights


def scale_shift(n_rows, seed, n_features=3):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_features))
    scale = 1 + 2 * (X[:, -1] > 0)
    return X, scale * rng.normal(size=n_rows), scale


@pytest.mark.parametrize("out_of_bag", [False, True])
def test_quantiles_invert_the_weighted_distribution_in_the_order_asked(fitted, out_of_bag):
    forest, y, points, weights = fitted
    levels = [0.9, 0.13, 0.5, 0.9, 0.02]
    expected = [
        np.quantile(y, levels, weights=row, method="inverted_cdf")
        for row in local_weights(forest, None if out_of_bag else points, weights)
    ]
    if out_of_bag:
        assert_array_equal(forest.predict_oob(quantiles=levels), expected)
    else:
        assert_array_equal(forest.predict(points, quantiles=levels), expected)


def test_extreme_quantiles_are_the_extremes_of_the_weighted_rows(fitted):
    forest, y, points, weights = fitted
    near = [y[row > 0] for row in local_weights(forest, points, weights)]
    assert_array_equal(forest.predict(points, quantiles=[0, 1]), [(min(v), max(v)) for v in near])


def test_cdf_is_the_weighted_share_at_or_below_each_value(fitted):
    forest, y, points, weights = fitted
    values = np.array([y[5], np.inf, 0.3, -np.inf, y.max(), y.min() - 1])
    expected = local_weights(forest, points, weights) @ (y[:, None] <= values)
    assert_allclose(forest.predict_cdf(points, values), expected, atol=1e-6)
    assert_allclose(forest.predict_cdf(points, 0.3), expected[:, 2], atol=1e-6)


def test_a_number_gives_one_value_a_row_and_a_list_gives_columns(fitted):
    forest, _, points, _ = fitted
    flat = forest.predict(points, return_std=True)
    columns = forest.predict(points, return_std=True, quantiles=[0.1, 0.5])
    assert_allclose(flat, np.array(columns)[:, :, 1], strict=True)
    assert forest.predict(points, quantiles=[0.5]).shape == (len(points), 1)


def test_scores_are_the_negative_weighted_pinball_loss():
    rng, X, _, weights = weighted_sample()
    y, levels = rng.normal(size=N_ROWS), [0.8, 0.3]
    forest = QuantileForest(quantiles=levels, **CLASSIC).fit(X, y, weights)

    def loss(predicted):
        pairs = zip(predicted.T, levels, strict=True)
        return np.mean([mean_pinball_loss(y, p, sample_weight=weights, alpha=q) for p, q in pairs])

    assert forest.score(X, y, weights) == pytest.approx(-loss(forest.predict(X)))
    assert forest.oob_score_ == pytest.approx(-loss(forest.predict_oob()))


def test_intervals_cover_new_outcomes_whatever_their_spread():
    forest = QuantileForest(200, random_state=0).fit(*scale_shift(3000, 0)[:2])
    X, y, scale = scale_shift(3000, 1)
    low, high = forest.predict_interval(X, coverage=0.8).T
    covered = (low <= y) & (y <= high)
    assert_allclose([covered[scale == 1].mean(), covered[scale == 3].mean()], 0.8, atol=0.04)


def test_quantile_splits_find_a_change_of_spread_that_mean_splits_miss():
    X, y, scale = scale_shift(1500, 0, n_features=20)
    errors = [
        QuantileForest(100, quantiles=0.9, regression_splitting=on_mean, random_state=0)
        .fit(X, y)
        .oob_prediction_
        - scale * norm.ppf(0.9)
        for on_mean in (False, True)
    ]
    assert np.mean(errors[0] ** 2) < 0.5 * np.mean(errors[1] ** 2)


@pytest.mark.parametrize("weighted", [False, True])
def test_standard_errors_match_the_spread_over_fresh_samples(weighted):
    points = scale_shift(30, 99)[0]

    def fit_and_predict(seed):
        X, y, _ = scale_shift(600, seed)
        weights = np.random.default_rng(seed + 100).uniform(0.2, 3, 600) if weighted else None
        forest = QuantileForest(random_state=seed).fit(X, y, weights)
        return forest.predict(points, return_std=True, quantiles=[0.1, 0.5, 0.9])

    ratios = error_to_spread(fit_and_predict, 25)
    assert ((ratios > 0.85) & (ratios < 1.5)).all()


def test_both_tails_get_standard_errors_out_to_their_ends():
    X, y, _ = scale_shift(500, 0)
    forest = QuantileForest(200, random_state=0).fit(X, y)
    assert forest.predict(X, return_std=True, quantiles=[0, 0.001, 0.999, 1])[1].min() > 0


@pytest.mark.parametrize("quantiles", [1.5, [], [[0.5]], [0.5, np.nan], "median"])
def test_bad_quantiles_are_named(fitted, quantiles):
    forest, _, points, _ = fitted
    with pytest.raises(ValueError, match="quantiles must be"):
        forest.predict(points, quantiles=quantiles)


def test_a_pure_region_is_read_once_a_leaf_and_keeps_its_weight():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    y = np.where(X[:, 0] > 0.7, rng.normal(size=2000), 0)
    points = np.c_[np.linspace(0.6, 0.72, 25), np.full(25, 0.5)]
    forest = QuantileForest(**CLASSIC).fit(X, y)
    members = forest._model.forest
    assert np.diff(members.member_start).max() > 300
    values = np.array([-1e-9, 0, 0.5])
    expected = local_weights(forest, points, 1) @ (y[:, None] <= values)
    assert_allclose(forest.predict_cdf(points, values), expected, atol=1e-9)

    # Each tree's score is the mean of an influence over the leaf, repeats included.
    neighbours = members.neighbours(Query(points))
    _, labels, indptr = neighbours.weights()
    leaves = forest.apply(points) + members.trees.table["leaf_start"]
    sums = np.add.reduceat(np.sin(members.members), members.member_start[:-1])
    means = (sums / np.diff(members.member_start))[leaves.T]
    assert_allclose(neighbours.scores(np.sin(labels), labels, indptr), means, atol=1e-6)
