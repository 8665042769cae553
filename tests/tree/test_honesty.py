"""Subsamples, honesty, pruning and routing."""

import numpy as np
import pytest
from scipy import stats
from split_oracle import walk

from sklearn_grf import CausalForestRegressor, RegressionForest
from sklearn_grf._data import Data
from sklearn_grf._sampling import Sampling
from sklearn_grf._tree._sample import draw, out_of_bag


def lists_of(lists):
    sizes = np.diff(lists.offsets)
    return [lists.rows[start:][:size] for start, size in zip(lists.starts, sizes, strict=False)]


def draws(data, sampling, n_trees):
    table = sampling.seeded_table(n_trees, 0)
    splitting, estimation = map(lists_of, draw(table, sampling.plan(data)))
    return splitting, estimation, lists_of(out_of_bag(table, data.units))


def rows_only(n, **keywords):
    return Data(np.zeros((n, 1)), np.zeros(1, np.int32), **keywords)


def parts_of(forest, tree):
    plan = forest._recipe.sampling.plan(forest._data)
    return [lists_of(lists)[tree] for lists in draw(forest._trees.table.copy(), plan)]


@pytest.mark.parametrize(
    ("sampling", "sizes"),
    [
        (Sampling(0.5, trees_per_bag=2), (25, 25)),
        (Sampling(0.3, honest_fraction=0.7, trees_per_bag=3), (21, 9)),
        (Sampling(0.9), (45, 45)),
        (Sampling(11, trees_per_bag=2), (6, 5)),
    ],
)
def test_each_tree_partitions_the_rows(sampling, sizes):
    splitting, estimation, outside = draws(rows_only(101), sampling, 12)
    for parts in zip(splitting, estimation, outside, strict=True):
        assert (len(parts[0]), len(parts[1])) == sizes
        assert sorted(np.concatenate(parts)) == list(range(101))
    if (size := sampling.trees_per_bag) > 1:
        assert len(set(np.concatenate(splitting[:size] + estimation[:size]))) <= 50


def test_rows_are_drawn_uniformly_and_independently():
    splitting = draws(rows_only(40), Sampling(0.5), 4000)[0]
    drawn = np.array([np.isin(np.arange(40), rows) for rows in splitting])
    assert stats.chisquare(drawn.sum(axis=0)).pvalue > 0.01
    correlations = np.corrcoef(drawn.T)[np.triu_indices(40, 1)]
    assert np.abs(correlations + 1 / 39).max() < 4.5 / np.sqrt(4000)


@pytest.mark.parametrize("equalize", [False, True])
def test_clusters_stay_together(equalize):
    clusters = np.random.default_rng(0).permutation(np.arange(12).repeat(np.arange(3, 15)))
    data = rows_only(len(clusters), clusters=clusters, equalize=equalize)
    for parts in zip(*draws(data, Sampling(trees_per_bag=2), 10), strict=True):
        assert sorted(c for part in parts for c in set(clusters[part])) == list(range(12))
        drawn, counts = np.unique(clusters[np.concatenate(parts[:2])], return_counts=True)
        assert (counts == (3 if equalize else drawn + 3)).all()


@pytest.mark.filterwarnings("ignore:Too few trees")
def test_estimation_outcomes_do_not_move_splits():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(600, 3)), rng.integers(9, size=600)]
    w = rng.integers(2, size=600)
    y = w * (X[:, 0] + np.sin(3 * X[:, 3])) + rng.normal(size=600)

    def fit(outcome):
        forest = CausalForestRegressor(2, categorical_features=[3], random_state=0)
        return forest.fit(X, outcome, treatment=w, outcome_hat=0, treatment_hat=0.5)

    forest = fit(y)
    splitting, estimation = parts_of(forest, 0)
    for rows, same in ((estimation, True), (splitting, False)):
        changed = y + np.isin(np.arange(600), rows) * rng.normal(0, 5, 600)
        assert np.array_equal(fit(changed).apply(X)[:, 0], forest.apply(X)[:, 0]) == same


@pytest.mark.filterwarnings("ignore:Too few trees")
def test_routing_and_pruning():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(1500, 2)), rng.integers(70, size=1500)]
    y = X[:, 0] + np.sin(X[:, 2]) + rng.normal(size=1500)
    X[rng.random(X.shape) < 0.1] = np.nan
    settings = {"refine": False, "categorical_features": [2], "random_state": 0}
    pruned, whole = (
        RegressionForest(2, prune_empty_leaves=flag, **settings).fit(X, y) for flag in (True, False)
    )
    for forest in (pruned, whole):
        leaves = forest.apply(X)[:, 1]
        for rows, left, code in walk(forest._trees, 1, forest._data.X, np.arange(1500)):
            assert left is not None or (leaves[rows] == -2 - code).all()
    estimation = parts_of(pruned, 1)[1]
    after, before = pruned.apply(X)[:, 1], whole.apply(X)[:, 1]
    assert before.min() == -1
    assert set(after) == set(after[estimation])
    assert len(set(zip(after[estimation], before[estimation], strict=True))) == len(set(after))
