"""Inputs that trip up forest libraries give the result of clean data, in every forest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from all_forests import CAUSAL_FORESTS, FORESTS, estimate, make_case, takes
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_grf as grf

every_forest = pytest.mark.parametrize("forest_class", FORESTS)
both_modes = pytest.mark.parametrize("refine", [False, True], ids=["classic", "refined"])
NUMERIC_OUTCOME = [cls for cls in FORESTS if cls is not grf.ProbabilityForest]
LABELLED_ARMS = [cls for cls in CAUSAL_FORESTS if "control" in cls().get_params()]
DOSES = [cls for cls in CAUSAL_FORESTS if cls is not grf.MultiArmCausalForest]
LOW, HIGH = [0.2, 0.5, 0.5], [0.8, 0.5, 0.5]


def results(case, **parameters):
    """Return the out-of-bag estimates and their standard errors."""
    return np.array(estimate(case.fit(**parameters), return_std=True))


def assert_same_fit(actual, expected):
    """Rounding can settle a tie between two splits the other way, in a few trees."""
    assert (actual[1] > 0).all()
    assert np.median(np.abs(actual - expected) / expected[1]) < 0.02
    assert np.abs(actual - expected).max() < expected[1].mean()


def step(forest, low=LOW, high=HIGH):
    """Return how far the estimate moves across the step, which is 1 or more in truth."""
    at_low, at_high = estimate(forest, np.array([low, high]))
    return np.abs(at_high - at_low).max()


@both_modes
@pytest.mark.parametrize("forest_class", NUMERIC_OUTCOME)
def test_units_of_the_outcome(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    expected = results(case)
    horizon = case.parameters.get("horizon")
    for scale, shift in [(1e-6, 0), (1e100, 0), (1, 1e9)]:
        changes = {"horizon": horizon * scale + shift} if horizon else {}
        actual = results(case.with_data(y=case.y * scale + shift), **changes) / scale
        if not case.keywords:  # effects and risks do not move with the outcome
            actual[0] -= shift
        assert_same_fit(actual, expected)


@both_modes
@pytest.mark.parametrize("forest_class", DOSES)
@pytest.mark.parametrize("jitter", [0, 0.1], ids=["two doses", "continuous"])
def test_units_of_the_treatment(forest_class, jitter, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    dose = case.keywords["treatment"]
    dose = dose + np.random.default_rng(0).normal(0, jitter, dose.shape)
    small = results(case.with_data(treatment=dose * 1e-6))
    assert_same_fit(small * 1e-6, results(case.with_data(treatment=dose)))


@both_modes
@every_forest
def test_units_of_features_and_weights(forest_class, refine):
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    case = make_case(forest_class).with_parameters(refine=refine)
    expected = results(case.with_data(sample_weight=weights))
    assert_same_fit(results(case.with_data(X=case.X * 1e-8, sample_weight=weights)), expected)
    assert_same_fit(results(case.with_data(sample_weight=weights * 1e-12)), expected)


@both_modes
@every_forest
@pytest.mark.parametrize("gap", [3, np.spacing(1.7e9)], ids=["seconds", "adjacent floats"])
def test_epoch_seconds(forest_class, gap, refine):
    case = make_case(forest_class)
    X = np.c_[1.7e9 + gap * (case.X[:, 0] > 0.5), case.X[:, 1:]]
    forest = case.with_data(X=X).fit(refine=refine)
    assert step(forest, [1.7e9, 0.5, 0.5], [1.7e9 + gap, 0.5, 0.5]) > 0.6 * step(case.fit())


@both_modes
@every_forest
def test_weights_decide_the_estimate(forest_class, refine):
    """With the step hidden, weight 9 on its upper half acts like nine copies of those rows."""
    case = make_case(forest_class, 600).with_parameters(refine=refine)
    upper = case.X[:, 0] > 0.5
    case = case.with_data(X=case.X[:, 1:])
    weights = np.where(upper, 9, 1)
    weighted = case.with_data(sample_weight=weights).fit()
    rows = np.arange(600).repeat(weights)
    copied = case.take(rows).with_data(clusters=rows).fit(refine=False, min_samples_leaf=100)
    plain = case.fit()
    means = [estimate(forest, case.X).mean(axis=0) for forest in (weighted, copied, plain)]
    assert np.abs(means[0] - means[1]).max() < 0.4 * np.abs(means[2] - means[1]).max()


@pytest.mark.parametrize("forest_class", [cls for cls in FORESTS if cls not in CAUSAL_FORESTS])
def test_scores_are_weighted(forest_class):
    case = make_case(forest_class)
    forest, weights = case.fit(), np.where(case.X[:, 0] > 0.5, 9, 1)
    copied = case.take(np.arange(300).repeat(weights))
    weighted = forest.score(case.X, case.with_data(sample_weight=weights).target())
    assert weighted == pytest.approx(forest.score(copied.X, copied.target()))


@both_modes
@every_forest
@pytest.mark.parametrize("dropped", ["scattered", "region"])
def test_zero_weights_drop_rows(forest_class, dropped, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    kept = np.arange(300) % 5 > 0 if dropped == "scattered" else case.X[:, 1] > 0.2
    y = case.y if forest_class is grf.ProbabilityForest else np.where(kept, case.y, 1e6)
    weighted = case.with_data(y=y, sample_weight=1.0 * kept).fit()
    expected = estimate(case.take(kept).fit(), case.X, return_std=True)
    assert_same_fit(np.array(estimate(weighted, case.X, return_std=True)), np.array(expected))


@both_modes
@every_forest
def test_repeated_rows_under_one_cluster_label(forest_class, refine):
    case = make_case(forest_class, 200).with_parameters(refine=refine, n_estimators=100)
    rows = np.arange(200).repeat(10)
    once, once_std = results(case)
    repeated, repeated_std = results(case.take(rows).with_data(clusters=rows.astype(str)))[:, ::10]
    assert 0.8 < repeated_std.mean() / once_std.mean() < 2.5
    assert np.mean(np.abs(repeated - once) < 1.96 * np.hypot(repeated_std, once_std)) > 0.9


@pytest.mark.parametrize("forest_class", LABELLED_ARMS)
def test_labels_of_the_treatment(forest_class):
    case = make_case(forest_class).with_parameters(refine=False)
    arm = np.minimum(case.keywords["treatment"], 1)
    expected = results(case.with_data(treatment=arm))
    order = ["placebo", "drug"]
    labels = np.array(order)[arm]
    ordered = [pd.Categorical(labels, order, ordered=True), pl.Series(labels, dtype=pl.Enum(order))]
    for treatment in [arm == 1, pd.array(arm == 1), pd.Series(arm, dtype="category"), *ordered]:
        assert_array_equal(results(case.with_data(treatment=treatment)), expected)
    for treatment in [labels, pd.Categorical(labels), pl.Series(labels, dtype=pl.Categorical)]:
        labelled = case.with_data(treatment=treatment)
        assert_array_equal(results(labelled, control="placebo"), expected)
        with pytest.raises(ValueError, match="control="):
            labelled.fit()


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", "string", object])
def test_class_labels_keep_their_type(dtype):
    case = make_case(grf.ProbabilityForest)
    labels = pd.Series(case.y > 0).astype(dtype)
    forest = case.with_data(y=labels).fit()
    expected = sorted(set(labels.tolist()))
    assert list(map(repr, forest.classes_.tolist())) == list(map(repr, expected))
    assert forest.score(case.X, labels) == case.with_data(y=case.y > 0).fit().score(
        case.X, case.y > 0
    )


@every_forest
def test_indexes_are_ignored(forest_class):
    case = make_case(forest_class).with_parameters(refine=False)
    rng = np.random.default_rng(0)
    shuffled = {
        name: pd.DataFrame(values, index=rng.permutation(300)).squeeze()
        for name, values in {"X": case.X, "y": case.y, **case.keywords}.items()
    }
    assert_array_equal(results(case.with_data(**shuffled)), results(case))


@both_modes
@every_forest
def test_column_types_and_unseen_values(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine)
    columns = {
        "town": np.array(list("acbd"))[(case.X[:, 0] * 4).astype(int)].tolist(),
        "flag": (case.X[:, 1] > 0.5).tolist(),
        "count": [None if x < 0.1 else int(9 * x) for x in case.X[:, 2]],
    }
    frame = pd.DataFrame(columns)
    typed = frame.astype({"town": "category", "flag": "boolean", "count": "Int64"})
    forest = case.with_data(X=frame).fit()
    for X in (typed, pl.DataFrame(columns)):
        assert_array_equal(case.with_data(X=X).fit().predict_oob(), forest.predict_oob())
        assert_array_equal(estimate(forest, X), estimate(forest, frame))
    new = pd.DataFrame({"town": ["z", None, "a", "d"], "flag": [None] * 4, "count": 3})
    estimates, std = estimate(forest, new, return_std=True)
    assert np.isfinite([estimates, std]).all()
    assert_array_equal(estimates[0], estimates[1])  # an unseen level is a missing one
    assert np.abs(estimates[3] - estimates[2]).max() > 0.6 * step(case.fit())


@both_modes
@every_forest
def test_column_order_and_duplicates(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine, n_estimators=200)
    first, last = case.fit(), case.with_data(X=case.X[:, ::-1]).fit()
    assert step(last, LOW[::-1], HIGH[::-1]) == pytest.approx(step(first), rel=0.15)
    assert_allclose(last.feature_importances_[::-1], first.feature_importances_, atol=0.1)
    importances = case.with_data(X=case.X[:, [0, 1, 0]]).fit().feature_importances_
    assert importances[0] == pytest.approx(importances[2], abs=0.15)


@both_modes
@every_forest
def test_seeds_and_workers(forest_class, refine):
    case = make_case(forest_class).with_parameters(refine=refine, n_estimators=300)
    one, two = case.fit(random_state=1), case.fit(random_state=2)
    trees = [{leaves.tobytes() for leaves in f.apply(case.X).T if leaves.any()} for f in (one, two)]
    assert len(trees[0] & trees[1]) < 0.2 * len(trees[0])  # stumps can coincide
    assert_array_equal(results(case, random_state=1, n_jobs=2), estimate(one, return_std=True))


@every_forest
def test_memory_layouts(forest_class, tmp_path):
    case = make_case(forest_class)
    case = case.with_data(X=case.X.astype(np.float32).astype(float), sample_weight=case.X[:, 1])
    arrays = {"X": case.X, "y": case.y, **case.keywords}

    def mapped(name, values):
        np.save(tmp_path / f"{name}.npy", values)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    expected = estimate(case.fit(), case.X, return_std=True)
    for held in [
        {name: mapped(name, values) for name, values in arrays.items()},
        {name: np.asfortranarray(values) for name, values in arrays.items()},
        {name: values.repeat(2, axis=0)[::2] for name, values in arrays.items()},
        {"X": case.X.astype(np.float32)},
    ]:
        before = {name: values.copy() for name, values in held.items()}
        forest = case.with_data(**held).fit()
        assert_array_equal(estimate(forest, held["X"], return_std=True), expected)
        assert all(np.array_equal(held[name], before[name]) for name in held)


@every_forest
def test_a_fit_does_not_share_the_users_arrays(forest_class):
    case = make_case(forest_class).with_data(sample_weight=np.ones(300), clusters=np.arange(300))
    if takes(forest_class, "outcome_hat"):
        case = case.with_data(outcome_hat=np.zeros(300))
    forest = case.fit()
    expected = estimate(forest, return_std=True)
    for values in (case.X, case.y, *case.keywords.values()):
        values[:] = 0
    assert_array_equal(estimate(forest, return_std=True), expected)
