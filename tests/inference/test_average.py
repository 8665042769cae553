from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from inference_stand_in import StandIn, experiment, three_arms, with_arms, with_dose
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_grf.inference import (
    OverlapWarning,
    average_treatment_effect,
    best_linear_projection,
    calibration_test,
    doubly_robust_scores,
    overlap_report,
    rank_average_treatment_effect,
    summary,
)

TARGETS = ["all", "treated", "control", "overlap"]
pytestmark = pytest.mark.filterwarnings("error")


def take_rows(forest, rows, **changes):
    residuals = forest.evidence.residuals
    parts = (residuals.outcome, residuals.arm, residuals.propensity, forest.evidence.effects)
    return with_arms(forest.X[rows], *(part[rows] for part in parts), **changes)


def test_one_effect_is_the_t_test_of_the_scores_in_floats():
    forest = experiment()
    result, expected = (
        average_treatment_effect(forest),
        stats.ttest_1samp(doubly_robust_scores(forest), 0),
    )
    assert_allclose(result.p_value, expected.pvalue)
    assert_allclose(result.conf_int(level=0.9), expected.confidence_interval(0.9))
    values = [result.estimate, result.std_error, result.p_value, *result.conf_int()]
    assert {type(value) for value in values} == {float}


@pytest.mark.parametrize(("target", "truth"), [("treated", 1 + 2 / 15), ("control", 1 - 2 / 15)])
def test_effect_on_one_arm_is_unbiased_with_the_right_error(target, truth):
    results = [
        average_treatment_effect(experiment(400, seed, slope=2), target_sample=target)
        for seed in range(300)
    ]
    estimates = [result.estimate for result in results]
    # The propensity 0.3 + 0.4 x moves the mean of x by 1/15 in each arm.
    assert np.mean(estimates) == pytest.approx(truth, abs=0.02)
    assert np.mean([r.std_error for r in results]) == pytest.approx(np.std(estimates), rel=0.1)


@pytest.mark.parametrize("target", TARGETS)
def test_repeating_rows_within_clusters_adds_no_information(target):
    forest, rows = experiment(slope=10), np.repeat(np.arange(600), 10)
    once = average_treatment_effect(forest, target_sample=target)
    repeated = average_treatment_effect(
        take_rows(forest, rows, clusters=rows), target_sample=target
    )
    assert repeated.estimate == pytest.approx(once.estimate)
    assert repeated.std_error == pytest.approx(once.std_error, rel=0.01)


@pytest.mark.parametrize(
    "statistic",
    [
        *(lambda f, t=target: average_treatment_effect(f, target_sample=t) for target in TARGETS),
        lambda forest: best_linear_projection(forest, forest.X),
        lambda forest: rank_average_treatment_effect(forest, forest.X[:, 0]),
        calibration_test,
    ],
)
@pytest.mark.parametrize("clustered", [False, True])
def test_rows_of_weight_zero_are_dropped_and_the_scale_of_weights_is_free(statistic, clustered):
    clusters = np.arange(600) // 6 if clustered else None
    weights = np.random.default_rng(0).random(600) * (np.arange(600) >= 120)
    forest = experiment(weights=1e-12 * weights, clusters=clusters)
    kept = slice(120, None)
    dropped = take_rows(
        forest, kept, weights=weights[kept], clusters=clusters[kept] if clustered else None
    )
    pd.testing.assert_frame_equal(statistic(forest).to_frame(), statistic(dropped).to_frame())


@pytest.mark.parametrize("container", [np.array, list, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize("target", ["all", "treated"])
def test_groups_are_subsets(container, target):
    forest = experiment(clusters=np.arange(600) // 3)
    groups = np.where(forest.X[:, 0] > 0.5, "high", "low")
    result = average_treatment_effect(forest, by=container(groups.tolist()), target_sample=target)
    assert result.labels == ["group=high", "group=low"]
    for index, name in enumerate(["high", "low"]):
        alone = average_treatment_effect(forest, subset=groups == name, target_sample=target)
        assert_allclose(result.to_frame().iloc[index], alone.to_frame().iloc[0])


def test_groups_from_two_columns_are_matched_by_position():
    forest = experiment()
    by = pd.DataFrame(forest.X[:, :2] > 0.5, columns=["a", "b"], index=np.arange(600)[::-1])
    result = average_treatment_effect(forest, by=by).to_frame()
    rows = np.flatnonzero((forest.X[:, 0] > 0.5) & (forest.X[:, 1] <= 0.5))
    expected = average_treatment_effect(forest, subset=rows).estimate
    assert result.loc["a=True, b=False", "estimate"] == pytest.approx(expected)


@pytest.mark.parametrize("target", TARGETS)
def test_several_arms_and_outcomes(target):
    forest = three_arms(3000)
    result = average_treatment_effect(forest, target_sample=target)
    assert result.labels == ["a", "b", "c", "d"]
    assert np.all(np.abs(result.estimate - [1, 2, 3, 4]) < 3.5 * result.std_error)
    one = average_treatment_effect(forest, target_sample=target, contrast="c")
    assert (one.estimate, one.std_error) == pytest.approx((result.estimate[2], result.std_error[2]))


def test_contrast_has_the_error_of_paired_differences():
    forest = three_arms()
    scores = doubly_robust_scores(forest)
    for contrast in {"c": 1, "a": -1}, [-1, 0, 1, 0]:
        result = average_treatment_effect(forest, contrast=contrast)
        assert result.labels == ["(c) - (a)"]
        assert result.std_error == pytest.approx(stats.sem(scores[:, 2] - scores[:, 0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": np.arange(600) < 6}, "6 row.*all in one cluster"),
        ({"subset": []}, "subset has 0 row"),
        ({"subset": np.ones(5, bool)}, "5 entries for 600 rows"),
        ({"subset": np.arange(600) % 2}, "pass it as booleans"),
        ({"subset": [1, 600]}, "1 positions outside"),
        ({"subset": pd.array([True] * 598 + [None] * 2)}, "missing in 2 rows"),
        ({"by": [None] * 3 + ["a"] * 597}, "by is missing in 3 rows"),
        ({"by": np.arange(600) < 6}, "group=True has 6 row"),
        ({"by": "age"}, "'age'.* not among"),
        ({"target_sample": "compliers"}, "target_sample must be one of"),
        ({"contrast": "z"}, "contrast names"),
        ({"contrast": [1, -1]}, "one for each"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        average_treatment_effect(experiment(clusters=np.arange(600) // 6), **options)


def test_no_overlap_is_an_error_with_working_ways_out():
    forest = experiment(propensity=np.where(np.arange(600) < 50, 0.0, 0.5))
    for statistic in average_treatment_effect, doubly_robust_scores, best_linear_projection:
        with pytest.raises(ValueError, match=r"50 of 600 rows.*target_sample"):
            statistic(forest)
    report = overlap_report(forest)
    assert report.n_poor == 50
    for options in (
        {"subset": ~report.poor},
        {"target_sample": "overlap"},
        {"target_sample": "treated"},
    ):
        low, high = average_treatment_effect(forest, **options).conf_int()
        assert low < 1 < high
    assert "Overlap-weighted" in summary(forest).average.title


def test_rare_arm_warns_and_is_not_clipped():
    forest = experiment(2000, propensity=0.01)
    with pytest.warns(OverlapWarning, match="2000 of 2000 rows") as caught:
        result = average_treatment_effect(forest)
    assert caught[0].filename == __file__
    assert result.estimate == pytest.approx(forest.evidence.scores().mean())
    table = overlap_report(forest).to_frame()
    assert_allclose(table["effective_rows"], np.bincount(forest.evidence.residuals.arm))


def test_dose_that_barely_varies_in_one_region_is_reported():
    rng = np.random.default_rng(0)
    spread = np.where(np.arange(300) < 40, 0.01, 1.0)
    dose = spread * rng.normal(size=300)
    forest = with_dose(
        rng.random((300, 2)), dose + rng.normal(size=300), dose, np.ones(300), dose / spread**2
    )
    with pytest.warns(OverlapWarning, match="40 of 300 rows"):
        average_treatment_effect(forest)
    assert np.array_equal(overlap_report(forest).poor, spread < 1)


def test_users_text_stays_text_in_a_notebook():
    forest = experiment()
    forest = StandIn(replace(forest.evidence, labels=["<script>"]), forest.X)
    for result in average_treatment_effect(forest), summary(forest):
        assert "<script>" in repr(result)
        assert "<script>" not in result._repr_html_()
        assert "&lt;script&gt;" in result._repr_html_()
