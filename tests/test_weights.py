"""The forest as a kernel: its weights, and the estimates and variances that follow from them."""

import numpy as np
import pytest
from all_forests import FORESTS, make_case
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix, issparse
from scipy.sparse.linalg import LinearOperator
from scipy.stats import norm

from sklearn_grf import CausalForestRegressor, RegressionForest, _weights
from sklearn_grf._growth import refill, with_members

NEW = np.random.default_rng(1).random((15, 3))
ROW_WEIGHTS = np.random.default_rng(2).uniform(0.5, 3, 300)


@pytest.fixture(scope="module")
def view():
    return make_case(CausalForestRegressor).fit(refine=False).forest_weights_


def local_effect(kernel, forest, case):
    """Return the slope of the weighted residual regression, and each row's influence on it."""
    weights = case.keywords.get("sample_weight", np.ones(len(kernel)))
    design = np.c_[np.ones(len(kernel)), case.keywords["treatment"] - forest.treatment_hat_]
    outcome = case.y - forest.outcome_hat_
    inverse = np.linalg.inv((design.T * kernel * weights) @ design)
    coefficients = inverse @ (design.T * kernel * weights) @ outcome
    return coefficients[1], weights * (design @ inverse[1]) * (outcome - design @ coefficients)


@pytest.mark.parametrize("forest_class", FORESTS)
def test_weights_sum_to_one_and_leave_out_the_own_cluster(forest_class):
    clusters = np.arange(300) % 75
    case = make_case(forest_class)
    for forest, same_unit in [
        (case.fit(), np.eye(300, dtype=bool)),
        (case.with_data(clusters=clusters).fit(), clusters[:, None] == clusters),
    ]:
        out_of_bag, new = forest.forest_weights_.toarray(), forest.get_forest_weights(NEW)
        assert isinstance(new, csr_matrix)
        assert new.shape == (15, 300)
        assert_allclose(new.sum(axis=1), 1)
        assert_allclose(out_of_bag.sum(axis=1), 1)
        assert out_of_bag.min() == 0
        assert not out_of_bag[same_unit].any()


@pytest.mark.parametrize(
    "keywords", [{}, {"sample_weight": ROW_WEIGHTS}, {"clusters": np.arange(300) // 3}]
)
@pytest.mark.parametrize("prune", [True, False])
def test_weights_reproduce_the_classic_effects(keywords, prune):
    case = make_case(CausalForestRegressor).with_data(**keywords)
    forest = case.fit(refine=False, prune_empty_leaves=prune)
    for kernels, expected in [
        (forest.get_forest_weights(NEW), forest.predict(NEW)),
        (forest.forest_weights_[:20], forest.oob_prediction_[:20]),
    ]:
        effects = [local_effect(kernel, forest, case)[0] for kernel in kernels.toarray()]
        assert_allclose(effects, expected, rtol=1e-5)


def test_weights_reproduce_the_classic_means():
    case = make_case(RegressionForest).with_data(sample_weight=ROW_WEIGHTS)
    forest = case.fit(refine=False)
    view = forest.forest_weights_
    means = (view @ (ROW_WEIGHTS * case.y)) / (view @ ROW_WEIGHTS)
    assert_allclose(means, forest.oob_prediction_, rtol=1e-5)


@pytest.mark.parametrize(("size", "max_samples"), [(2, 0.5), (3, 0.3)])
def test_little_bags_variance_against_a_slow_oracle(size, max_samples):
    case = make_case(CausalForestRegressor).with_data(sample_weight=ROW_WEIGHTS)
    forest = case.fit(refine=False, ci_group_size=size, max_samples=max_samples)
    data, sampling, labels = forest._data, forest._recipe.sampling, np.arange(300, dtype=np.int32)
    fills_leaves = np.zeros((60, 300), bool)  # the one thing that the public methods do not show
    for tree in range(60):
        (grown,) = refill(
            forest._trees[tree : tree + 1], data, sampling, forest._workers, with_members, labels
        )
        fills_leaves[tree, grown.arrays[1]] = True
    homes, variances = forest.apply(case.X).T, []
    for leaves, kernel in zip(forest.apply(NEW), forest.get_forest_weights(NEW), strict=True):
        members = fills_leaves & (homes == leaves[:, None])
        shares = members / members.sum(axis=1, keepdims=True)
        assert_allclose(shares.mean(axis=0), kernel.toarray()[0], atol=1e-12)
        bags = (shares @ local_effect(shares.mean(axis=0), forest, case)[1]).reshape(-1, size)
        between = np.mean(bags.mean(axis=1) ** 2)
        noise = (np.mean(bags**2) - between) / (size - 1)
        gap, error = between - noise, max(between, noise) * np.sqrt(2 / len(bags))
        variances.append(gap + error * norm.pdf(gap / error) / norm.cdf(gap / error))
    assert_allclose(forest.predict(NEW, return_std=True)[1] ** 2, variances, rtol=1e-4)


@pytest.mark.parametrize(
    "key",
    [
        3,
        -1,
        np.s_[:10],
        np.s_[::-7],
        np.s_[:0],
        [5, 2, 5],
        np.arange(300) % 4 == 0,
        np.s_[3, 7],
        np.s_[3, :],
        np.s_[:, 4],
        np.s_[2:9, 100:200],
        np.s_[[1, 2], [30, 40]],
        np.s_[[1, 2], :50],
        np.ix_([1, 2], [30, 40, 50]),
    ],
    ids=lambda key: type(key).__name__,
)
def test_indexing_is_that_of_the_sparse_matrix(view, key):
    actual, expected = view[key], view.tocsr()[key]
    assert type(actual) is type(expected)
    assert_array_equal(*(m.toarray() if issparse(m) else m for m in (actual, expected)))


def test_rows_without_a_tree_are_reported():
    with pytest.warns(UserWarning, match="150 of 300 rows"):
        view = make_case(RegressionForest).fit(n_estimators=2).forest_weights_
    for use in (view.tocsr, view.sum):
        with pytest.warns(UserWarning, match="150 of 300 rows.*weights are all 0"):
            use()


def test_a_row_out_of_range(view):
    with pytest.raises(IndexError):
        view[300]


def test_products_are_those_of_the_matrix(view):
    dense, values = np.asarray(view), np.random.default_rng(0).normal(size=(300, 2))
    assert isinstance(view, LinearOperator)
    assert dense.shape == view.shape == (300, 300)
    for right in (values, values[:, 0], values[:, :1], values > 0, values + 1e9):
        assert_allclose(view @ right, dense @ right, atol=1e-6, rtol=1e-12)
        assert_allclose(view.T @ right, dense.T @ right, atol=1e-6, rtol=1e-12)
    for axis in (None, 0, 1):
        assert_allclose(np.sum(view, axis), dense.sum(axis))
    assert_allclose(values.T @ view, values.T @ dense, atol=1e-6)


def test_a_matrix_that_cannot_fit_is_refused(view, monkeypatch):
    monkeypatch.setattr(_weights, "MOST_BYTES", 100_000)
    for convert in (view.toarray, view.tocsr, lambda: np.asarray(view)):
        with pytest.raises(ValueError, match=r"300 x 300.*GiB.*forest_weights_\[:100\]"):
            convert()
    assert view[:5].shape == (5, 300)
    assert_allclose(view @ np.ones(300), 1)
