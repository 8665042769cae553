import numpy as np
from forest_formulas import CLASSIC, N_ROWS, local_weights, weighted_sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from sklearn_grf import ProbabilityForest, RegressionForest

LABELS = np.array(["pear", "apple", "fig"])


def test_several_outputs_are_weighted_means():
    rng, X, points, weights = weighted_sample()
    y = (X[:, :2] + rng.normal(size=(N_ROWS, 2))) * [1, 1000]
    forest = RegressionForest(**CLASSIC).fit(X, y, weights)
    for rows, estimates in [(points, forest.predict(points)), (None, forest.oob_prediction_)]:
        expected = local_weights(forest, rows, weights) @ y
        assert_allclose(estimates / [1, 1000], expected / [1, 1000], atol=1e-5)


def test_an_output_in_small_units_is_not_drowned_by_one_in_large_units():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1500, 4))
    truth, units = 2.0 * (X[:, :2] > 0.5), np.array([1e-3, 1e3])
    y = (truth + rng.normal(size=truth.shape)) * units
    estimates, std = RegressionForest(200, random_state=0).fit(X, y).predict_oob(return_std=True)
    errors = estimates / units - truth
    assert (np.mean(errors**2, axis=0) < 0.1).all()
    assert (np.mean(np.abs(errors) < 1.96 * std / units, axis=0) > 0.88).all()


def test_probabilities_are_weighted_class_shares():
    rng, X, points, weights = weighted_sample()
    labels = LABELS[(X + 0.3 * rng.normal(size=X.shape)).argmax(axis=1)]
    forest = ProbabilityForest(**CLASSIC).fit(X, labels, weights)
    assert_array_equal(forest.classes_, np.sort(LABELS))
    expected = local_weights(forest, points, weights) @ (labels[:, None] == forest.classes_)
    assert_allclose(forest.predict_proba(points), expected, atol=1e-5)
    assert_array_equal(forest.predict(points), forest.classes_[expected.argmax(axis=1)])


def test_refined_probabilities_are_probabilities_with_errors_that_cover():
    rng = np.random.default_rng(0)
    X, points = rng.uniform(size=(2000, 3)), rng.uniform(size=(500, 3))
    classes = (6 * X + rng.gumbel(size=X.shape)).argmax(axis=1)
    forest = ProbabilityForest(200, random_state=0).fit(X, classes)
    probabilities, std = forest.predict_proba(points, return_std=True)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)
    errors = probabilities - softmax(6 * points, axis=1)
    assert np.sqrt(np.mean(errors**2)) < 0.06
    assert np.mean(np.abs(errors) < 1.96 * std) > 0.88
