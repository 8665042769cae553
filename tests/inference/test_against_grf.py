"""Given grf's nuisances and out-of-bag effects, each statistic is grf's."""

import numpy as np
import pytest
from inference_stand_in import from_grf, grf_outputs
from numpy.testing import assert_allclose

from sklearn_grf.inference import (
    average_treatment_effect,
    best_linear_projection,
    calibration_test,
    doubly_robust_scores,
    rank_average_treatment_effect,
)

BINARY = ["plain", "weighted", "clustered", "weighted_clustered"]


def assert_matches(result, expected, p_values=False):
    for name in ["estimate", "std_error"] + ["p_value"] * p_values:
        assert_allclose(np.atleast_1d(getattr(result, name)), expected[name], rtol=1e-8)


@pytest.mark.parametrize("case", BINARY)
def test_scores_and_subset(case):
    forest, grf = from_grf(case)
    assert_allclose(doubly_robust_scores(forest), grf["scores"], rtol=1e-8)
    subset = grf_outputs()["subset"] == 1
    assert_matches(average_treatment_effect(forest, subset=subset), grf["subset"])


@pytest.mark.parametrize("case", [*BINARY, "dose", "instrument", "arms"])
def test_average(case):
    forest, grf = from_grf(case)
    assert_matches(average_treatment_effect(forest, target_sample="all"), grf["all"])


@pytest.mark.parametrize("case", [*BINARY, "dose"])
def test_overlap_average_and_calibration(case):
    forest, grf = from_grf(case)
    assert_matches(average_treatment_effect(forest, target_sample="overlap"), grf["overlap"])
    # With clusters, grf counts rows in the degrees of freedom.
    assert_matches(calibration_test(forest), grf["calibration"], p_values="clustered" not in case)


@pytest.mark.parametrize("case", BINARY)
@pytest.mark.parametrize("target", ["treated", "control"])
def test_effect_on_one_arm(case, target):
    forest, grf = from_grf(case)
    result = average_treatment_effect(forest, target_sample=target)
    assert_allclose(result.estimate, grf[target]["estimate"], rtol=1e-8)
    # grf leaves out the covariance of the two terms of this error.
    assert_allclose(result.std_error, grf[target]["std_error"], rtol=0.35)


@pytest.mark.parametrize("case", BINARY)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("projection", {}),
        ("projection_HC0", {"cov_type": "HC0"}),
        ("projection_HC1", {"cov_type": "HC1"}),
        # Its weights vary within clusters, where grf's HC3 is not the delete-one estimate.
        ("projection_overlap", {"target_sample": "overlap"}),
    ],
)
def test_projection(case, name, options):
    forest, grf = from_grf(case)
    result = best_linear_projection(forest, forest.X[:, :2], **options)
    if name == "projection_overlap" and "clustered" in case:
        assert_allclose(result.estimate, grf[name]["estimate"], rtol=1e-8)
    else:
        assert_matches(result, grf[name], p_values="clustered" not in case)


def test_projection_with_instrument():
    forest, grf = from_grf("instrument")
    assert_matches(best_linear_projection(forest, ["x0", "x1"]), grf["projection"], p_values=True)


@pytest.mark.parametrize("case", BINARY)
@pytest.mark.parametrize("weighting", ["autoc", "qini"])
def test_rate_of_two_rules(case, weighting):
    forest, grf = from_grf(case)
    result = rank_average_treatment_effect(
        forest, grf_outputs()["priorities"], weighting=weighting, n_resamples=1500
    )
    expected = grf[weighting]
    assert_allclose(result.estimate, expected["estimate"], rtol=1e-8)
    assert_allclose(result.toc["estimate"], expected["toc"], atol=1e-8)
    assert_allclose(result.std_error, expected["std_error"], rtol=0.08)
    assert_allclose(result.toc["std_error"], expected["toc_std_error"], rtol=0.1, atol=1e-8)


@pytest.mark.parametrize("case", ["plain", "clustered"])
def test_rate_with_ties(case):
    forest, grf = from_grf(case)
    result = rank_average_treatment_effect(forest, np.floor(10 * forest.X[:, 0]), n_resamples=1500)
    assert_allclose(result.estimate, grf["tied"]["estimate"], rtol=1e-8)
    assert_allclose(result.toc["estimate"], grf["tied"]["toc"], atol=1e-8)
    assert_allclose(result.std_error, grf["tied"]["std_error"], rtol=0.08)
