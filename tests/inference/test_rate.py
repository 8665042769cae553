from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from inference_stand_in import experiment, three_arms
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_grf.inference import (
    doubly_robust_scores,
    heterogeneity_test,
    rank_average_treatment_effect,
)
from sklearn_grf.inference._rate import rate_estimate
from sklearn_grf.inference._toc import draw_halves

pytestmark = pytest.mark.filterwarnings("error")


def slow_rate(scores, priorities, weights, weighting):
    rows = []
    for priority in sorted(set(priorities[weights > 0]), reverse=True):
        tied = (priorities == priority) & (weights > 0)
        rows += [
            (np.average(scores[tied], weights=weights[tied]), weights[tied].mean())
        ] * tied.sum()
    score, weight = np.transpose(rows)
    weight /= weight.sum()
    toc = [
        np.average(score[:j], weights=weight[:j]) - weight @ score for j in range(1, len(rows) + 1)
    ]
    return weight @ (toc * (weight.cumsum() if weighting == "qini" else np.ones(len(toc))))


@pytest.mark.parametrize("weighting", ["autoc", "qini"])
@pytest.mark.parametrize("n_levels", [1, 4, 10**9])
def test_rate_matches_its_definition(weighting, n_levels):
    rng = np.random.default_rng(0)
    scores, priorities = rng.normal(5, 1, 80), rng.integers(n_levels, size=80).astype(float)
    weights = rng.random(80) * (rng.random(80) < 0.8)
    expected = pytest.approx(slow_rate(scores, priorities, weights, weighting), abs=1e-12)
    assert rate_estimate(scores, priorities, weights, weighting) == expected
    result = rank_average_treatment_effect(
        scores, priorities, sample_weight=weights, weighting=weighting
    )
    assert result.estimate == expected


def test_halves_are_uniform():
    rng = np.random.default_rng(0)
    counts = Counter(tuple(np.flatnonzero(half)) for half in draw_halves(3000, 5, rng))
    assert len(counts) == 10
    assert {len(half) for half in counts} == {2}
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_scores_give_the_result_of_their_forest():
    weights, clusters = np.linspace(0, 2, 600), np.arange(600) // 4
    forest = experiment(weights=weights, clusters=clusters)
    rules = {"signal": forest.X[:, 0], "same": np.exp(forest.X[:, 0]), "noise": forest.X[:, 1]}
    subset = forest.X[:, 2] > 0.2
    direct = rank_average_treatment_effect(forest, pl.DataFrame(rules), subset=subset)
    from_scores = rank_average_treatment_effect(
        doubly_robust_scores(forest),
        rules,
        subset=subset,
        sample_weight=weights,
        clusters=clusters.astype(str),
    )
    pd.testing.assert_frame_equal(direct.toc, from_scores.toc)
    assert direct.labels == ["signal", "same", "noise", "signal - same", "signal - noise"]
    assert direct.p_value[0] < 0.01
    assert (direct.estimate[3], direct.std_error[3], direct.p_value[3]) == (0, 0, 1)


def test_constant_priorities_have_no_value():
    result = rank_average_treatment_effect(experiment(), np.full(600, 0.3))
    assert (result.estimate, result.std_error, result.p_value) == (0, 0, 1)


@pytest.mark.parametrize(
    "transform", [np.positive, np.negative, np.exp, np.float32, stats.rankdata]
)
@pytest.mark.parametrize("kind", ["out-of-bag", "in-sample"])
def test_own_predictions_are_refused(kind, transform):
    forest = experiment(slope=0)
    own = (
        forest.evidence.effects if kind == "out-of-bag" else forest._predict_with_noise(forest.X)[0]
    )
    priorities = np.c_[forest.X[:, 1], transform(own.ravel())]
    with pytest.raises(ValueError, match=f"own {kind} .*heterogeneity_test"):
        rank_average_treatment_effect(forest, priorities)


def test_a_cut_of_own_predictions_is_refused_but_not_a_feature_that_they_follow():
    forest = experiment(slope=0)
    effects = forest.evidence.effects.ravel()
    with pytest.raises(ValueError, match="heterogeneity_test"):
        rank_average_treatment_effect(forest, effects > np.quantile(effects, 0.99))
    forest.X[:, 2] = effects > 1
    assert rank_average_treatment_effect(forest, forest.X[:, 2]).std_error > 0


def test_each_effect_is_ranked():
    forest = three_arms()
    result = rank_average_treatment_effect(forest, forest.X[:, 0])
    assert result.labels == [f"{label}: priority" for label in "abcd"]
    # An effect c x with uniform x has an AUTOC of c / 4.
    assert_allclose(result.estimate, [0.5, 1, 1.5, 2], atol=0.15)
    own = forest.evidence.effects[:, 1, 0] - forest.evidence.effects[:, 0, 0]
    with pytest.raises(ValueError, match="heterogeneity_test"):
        rank_average_treatment_effect(forest, own, contrast={"c": 1, "a": -1})
    assert np.all(heterogeneity_test(forest, n_resamples=50).p_value < 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priorities": np.arange(9)}, "priorities has 9 rows"),
        ({"priorities": [np.nan] * 2 + [1] * 8}, "priorities is missing in 2 rows"),
        ({"priorities": list("abcdefghij")}, "priorities must hold numbers"),
        ({"sample_weight": [-1] + [1] * 9}, "negative in 1 rows"),
        ({"clusters": np.zeros(10)}, "one cluster"),
        ({"q": [0.5, 0.2]}, "q must be increasing"),
        ({"weighting": "AUC"}, "weighting must be"),
        ({"n_resamples": 1}, "n_resamples must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        rank_average_treatment_effect(np.arange(10.0), **({"priorities": np.arange(10)} | options))


def test_heterogeneity_test_ranks_only_by_earlier_whole_clusters():
    clusters = np.arange(600) % 60
    forest = experiment(slope=4, clusters=clusters)
    assert heterogeneity_test(forest).p_value < 0.001
    seen = set(forest.refits[0][0])
    for train, test in forest.refits:
        assert set(train) == seen
        assert not set(clusters[train]) & set(clusters[test])
        seen |= set(test)
    assert len(seen) == 600


def test_heterogeneity_test_keeps_its_size():
    statistics = [
        heterogeneity_test(experiment(200, seed, slope=0), n_folds=3, n_resamples=40).statistic
        for seed in range(200)
    ]
    assert stats.kstest(statistics, "norm").pvalue > 0.01


def test_heterogeneity_test_with_constant_refits_and_too_few_clusters():
    forest = experiment()
    forest._refit_and_predict = lambda train, test, seed: np.ones((len(test), 1, 1))
    assert heterogeneity_test(forest).p_value == 0.5
    with pytest.raises(ValueError, match="10 clusters are too few for n_folds=5"):
        heterogeneity_test(experiment(clusters=np.arange(600) % 10))
