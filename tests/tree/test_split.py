"""Every node of grown trees against a brute-force splitter."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from split_oracle import Problem, gain, numeric_splits, pseudo_outcomes, walk

from sklearn_grf import _task
from sklearn_grf._data import Data, Training
from sklearn_grf._parallel import Workers
from sklearn_grf._presort import cut_into_steps
from sklearn_grf._sampling import Sampling
from sklearn_grf._tree._grow import grow
from sklearn_grf._tree._sample import draw

KINDS = [
    "mean", "two means", "three means", "five means", "causal", "binary", "instrument",
    "reduced form", "two treatments", "events", "quantile", "log_rank",
]  # fmt: skip


def make_features(rng, n, missing):
    X = rng.normal(size=(n, 6))
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(1), rng.integers(3, size=n), 7.0
    X[:, :3][rng.random((n, 3)) < missing] = np.nan
    return X


def make_problem(rng, kind, X, weighted):
    n = len(X)
    weights = rng.uniform(0.2, 3, n) if weighted else None
    width = {"two means": 2, "three means": 3, "five means": 5, "two treatments": 2}.get(kind, 1)
    y = rng.normal(size=(n, width)) + np.nan_to_num(X[:, :1], nan=2)
    problem = Problem("mean", y, np.ones(n) if weights is None else weights)
    if "mean" in kind:
        return problem, _task.by_mean(y, weights)
    if kind == "quantile":
        problem.kind, problem.y, problem.quantiles = kind, y.round(1), (0.1, 0.5, 0.9)
        return problem, _task.by_quantile(problem.y[:, 0], np.array(problem.quantiles), weights)
    if kind in ("log_rank", "events"):
        problem.events = 1.0 * (rng.random(n) < 0.6)
    if kind == "log_rank":
        problem.kind, problem.y = kind, y.round(1)
        return problem, _task.by_log_rank(problem.y[:, 0], problem.events)
    w = rng.integers(2, size=(n, 1)) - 0.5 if kind == "binary" else rng.normal(size=(n, width))
    z = w + rng.normal(size=(n, 1)) if kind in ("instrument", "reduced form") else None
    lever, balanced = ((z + w) / 2, z) if kind == "reduced form" else (z, None)
    problem.kind, problem.w = "gradient", w
    problem.z, problem.balanced = (w, w) if z is None else (lever, z)
    return problem, _task.by_gradient(y, w, lever, balanced, weights, problem.events)


def grow_tree(data, labeling, splitting, binned=False):
    sampling = Sampling(0.8, honest=False)
    table, training = sampling.seeded_table(1, 0), Training(data, Workers())
    features = training.binned_features if binned else training.sorted_features
    if labeling.needs_order:
        features = features.with_order(labeling.columns[:, 0], data.active)
    lists, _ = draw(table, sampling.plan(data))
    trees = grow(table, lists, features, _task.Task(labeling, splitting, data.X.shape[1]))
    return trees, lists.rows[: lists.offsets[1]]


def check_tree(X, problem, labeling, splitting, binned=False):
    data = Data(X, np.zeros(X.shape[1], np.int32))
    trees, rows = grow_tree(data, labeling, splitting, binned)
    for node_rows, left, _ in walk(trees, 0, X, rows):
        labels = (
            pseudo_outcomes(problem, node_rows) if len(node_rows) > splitting.min_rows else None
        )
        if labels is None:
            assert left is None
            continue
        best = max(
            gain(problem, splitting, node_rows, labels, s) for s in numeric_splits(X[node_rows])
        )
        if left is None:
            assert best < 1e-12
        else:
            assert gain(problem, splitting, node_rows, labels, left) == pytest.approx(
                best, rel=1e-4 if binned else 1e-7
            )
            assert min(left.mean(), 1 - left.mean()) >= splitting.alpha - 1e-12
    return len(trees.nodes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("weighted", "missing"), [(False, 0), (False, 0.2), (True, 0.2)])
def test_every_node_takes_the_best_admissible_split(kind, weighted, missing):
    rng = np.random.default_rng(KINDS.index(kind))
    X = make_features(rng, 90, missing)
    splitting = _task.Splitting(min_rows=3, max_features=500)
    assert check_tree(X, *make_problem(rng, kind, X, weighted), splitting) >= 2


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(KINDS),
    n=st.integers(8, 60),
    alpha=st.sampled_from([0, 0.1, 0.25]),
    penalty=st.sampled_from([0, 0.5]),
    min_rows=st.integers(1, 4),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_any_settings(seed, kind, n, alpha, penalty, min_rows, flags):
    rng = np.random.default_rng(seed)
    X = make_features(rng, n, 0.3 * flags[0])
    splitting = _task.Splitting(min_rows, 500, None, alpha, penalty, stabilize=flags[1])
    check_tree(X, *make_problem(rng, kind, X, flags[2]), splitting)


@pytest.mark.parametrize("weighted", [False, True])
def test_categorical_split_is_the_best_of_all_subsets(weighted):
    rng = np.random.default_rng(0)
    codes = rng.choice([0, 3, 64, 70, 130, 199, np.nan], 300)
    X, splitting = codes[:, None], _task.Splitting(alpha=0)
    problem, labeling = make_problem(rng, "mean", 3 * np.sin(X), weighted)
    trees, rows = grow_tree(Data(X, np.array([200], np.int32)), labeling, splitting)
    assert len(trees.nodes) >= 3
    for node_rows, left, _ in walk(trees, 0, X, rows):
        if left is not None:
            labels = pseudo_outcomes(problem, node_rows)
            levels, index = np.unique(codes[node_rows], return_inverse=True)
            subsets = (np.array(s)[index] for s in product([False, True], repeat=len(levels)))
            best = max(gain(problem, splitting, node_rows, labels, subset) for subset in subsets)
            assert gain(problem, splitting, node_rows, labels, left) == pytest.approx(best)


def test_thresholds_separate_adjacent_floats():
    x = np.repeat([1.7e9, np.nextafter(1.7e9, np.inf)], 20)[:, None]
    labeling = _task.by_mean(np.repeat([-1.0, 1.0], 20)[:, None], None)
    trees, _ = grow_tree(Data(x, np.zeros(1, np.int32)), labeling, _task.Splitting())
    assert trees.nodes["threshold"].tolist() == [1.7e9]


def test_max_depth():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    labeling = _task.by_mean(X[:, :1].copy(), None)
    splitting = _task.Splitting(max_features=50, max_depth=3)
    assert len(grow_tree(Data(X, np.zeros(2, np.int32)), labeling, splitting)[0].nodes) == 7


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("weighted", "missing"), [(False, 0), (False, 0.2), (True, 0.2)])
def test_bins_are_exact_for_features_with_few_values(kind, weighted, missing):
    rng = np.random.default_rng(KINDS.index(kind))
    X = make_features(rng, 150, missing).round().clip(-2, 2)
    splitting = _task.Splitting(min_rows=3, max_features=500)
    assert check_tree(X, *make_problem(rng, kind, X, weighted), splitting, binned=True) >= 2


@pytest.mark.parametrize("kind", ["mean", "causal", "quantile", "log_rank"])
@pytest.mark.parametrize(("n_features", "penalty"), [(6, 0), (6, 0.5), (30, 0)])
def test_a_binned_split_beats_every_admissible_edge_of_some_shift(kind, n_features, penalty):
    rng = np.random.default_rng(0)
    X = np.hstack([make_features(rng, 400, 0.2) for _ in range(n_features // 6)])
    problem, labeling = make_problem(rng, kind, X, weighted=kind == "causal")
    data = Data(X, np.zeros(n_features, np.int32))
    splitting = _task.Splitting(max_features=500, max_depth=3, penalty=penalty)
    steps = Training(data, Workers()).binned_features.bins.view(np.uint8)[:, :n_features]
    shifted = [np.where(steps > 0, (steps + shift) // 4, np.nan) for shift in range(4)]
    trees, rows = grow_tree(data, labeling, splitting, binned=True)
    assert len(trees.nodes) >= 3
    for node_rows, left, _ in walk(trees, 0, X, rows):
        if left is not None:
            score = partial(
                gain, problem, splitting, node_rows, pseudo_outcomes(problem, node_rows)
            )
            edges = (max(map(score, numeric_splits(bins[node_rows]))) for bins in shifted)
            assert score(left) > 0
            assert any(score(left) >= (1 - 2e-3) * best for best in edges)


def test_bins_find_the_exact_edges_of_steps_narrower_than_a_bin():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 5))
    edges = np.array([0.3, 0.304, 0.308, 0.312])
    labeling = _task.by_mean(1.0 * (X[:, 2:3] > edges).sum(axis=1, keepdims=True), None)
    splitting = _task.Splitting(max_features=500, alpha=0)
    trees, rows = grow_tree(Data(X, np.zeros(5, np.int32)), labeling, splitting, binned=True)
    assert sorted(trees.nodes["threshold"]) == [X[rows, 2][X[rows, 2] <= e].max() for e in edges]


def test_bins_and_categories_compete():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(6, size=2000), rng.random((2000, 4))]
    labeling = _task.by_mean((2 * (X[:, :1] % 2) + (X[:, 3:4] > 0.4)), None)
    data = Data(X, np.array([6, 0, 0, 0, 0], np.int32))
    trees, _ = grow_tree(data, labeling, _task.Splitting(max_features=500), binned=True)
    assert trees.nodes["feature"].tolist() == [0, 3, 3]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(counts=st.lists(st.integers(1, 200), max_size=80), n_missing=st.integers(1, 100))
def test_bins_keep_the_order_and_never_part_equal_values(counts, n_missing):
    values = np.r_[np.full(n_missing, -np.inf), np.arange(len(counts)).repeat(counts)]
    steps, mixed = cut_into_steps(values, n_missing)
    for shift in range(4):
        bins = (steps.astype(int) + shift) // 4
        assert (np.diff(bins) >= 0).all()
        assert not np.diff(bins)[values[1:] == values[:-1]].any()
        assert np.array_equal(bins == 0, np.isinf(values))
        assert bins.max() < 32
        assert mixed[shift].tolist() == [len(set(values[bins == b])) > 1 for b in range(32)]
