from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from inference_stand_in import StandIn, encouragement, experiment, three_arms
from numpy.testing import assert_allclose

from sklearn_grf.inference import (
    _robust_ols,
    best_linear_projection,
    calibration_test,
    doubly_robust_scores,
)

pytestmark = pytest.mark.filterwarnings("error")


def deletion_errors(solve, units):
    full = solve(np.ones(len(units), bool))
    return np.sqrt(sum((solve(units != unit) - full) ** 2 for unit in np.unique(units)))


@pytest.mark.parametrize("library", [pd, pl])
def test_projection_on_categories_matches_statsmodels(library):
    rng = np.random.default_rng(1)
    weights = rng.random(600)
    forest = experiment(weights=weights)
    columns = {
        "age": forest.X[:, 0],
        "city": rng.choice(["c", "a", "b"], 600).tolist(),
        "new": forest.X[:, 1] > 0.5,
    }
    result = best_linear_projection(forest, library.DataFrame(columns))
    data = pd.DataFrame(columns | {"score": doubly_robust_scores(forest)})
    expected = smf.wls("score ~ age + city + new", data, weights=weights).fit(
        cov_type="HC3", use_t=True
    )
    order = ["Intercept", "age", "city[T.b]", "city[T.c]", "new[T.True]"]
    assert result.terms == ["intercept", "age", "city[b]", "city[c]", "new"]
    assert_allclose(result.estimate, expected.params[order])
    assert_allclose(result.p_value, expected.pvalues[order])
    assert_allclose(np.transpose(result.conf_int()), expected.conf_int().loc[order])


def test_first_category_is_the_baseline():
    sizes = ["small", "large"] * 300
    pandas_sizes = pd.Series(pd.Categorical(sizes, ["small", "unused", "large"]), name="size")
    for column in pandas_sizes, pl.Series("size", sizes, pl.Enum(["small", "large"])):
        assert best_linear_projection(experiment(), column).terms == ["intercept", "size[large]"]


def test_clustered_hc3_is_the_change_on_deleting_each_cluster(monkeypatch):
    monkeypatch.setattr(_robust_ols, "_BLOCK_VALUES", 100)
    rng = np.random.default_rng(2)
    weights, clusters = rng.random(600), rng.integers(25, size=600)
    forest = experiment(weights=weights, clusters=clusters)
    design, scores = np.c_[np.ones(600), forest.X], doubly_robust_scores(forest)

    def solve(kept):
        weighted = design[kept].T * weights[kept]
        return np.linalg.solve(weighted @ design[kept], weighted @ scores[kept])

    result = best_linear_projection(forest, forest.X)
    assert_allclose(result.std_error, deletion_errors(solve, clusters))
    assert result.df == 24


def test_projection_is_free_of_units():
    forest = experiment()
    plain = best_linear_projection(forest, forest.X[:, :2])
    scaled = best_linear_projection(forest, forest.X[:, :2] * [1e-8, 100] + [0, 1.7e9])
    assert_allclose(scaled.estimate[1:] * [1e-8, 100], plain.estimate[1:], rtol=1e-6)
    assert_allclose(scaled.p_value[1:], plain.p_value[1:], rtol=1e-5)


@pytest.mark.parametrize("clusters", [None, np.arange(600) // 5])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.full(600, 0.1), "'bad'.* constant or collinear"),
        (2.0 * np.arange(600), "'good', 'bad'.* collinear"),
        (np.arange(600) == 7, "rests on a single"),
        (np.r_[np.nan, np.nan, np.arange(598)], "missing in 2 rows, in .'bad'"),
        (np.r_[np.inf, np.arange(599)], "'bad' is infinite or NaN in 1 rows"),
        (np.arange(600).astype(str), "600 levels"),
    ],
)
def test_unusable_covariates_are_named(column, message, clusters):
    covariates = pd.DataFrame({"good": np.arange(600), "bad": column})
    with pytest.raises(ValueError, match=message):
        best_linear_projection(experiment(clusters=clusters), covariates)


def test_several_effects_have_a_projection_and_a_calibration_each():
    forest = three_arms(3000)
    projection = best_linear_projection(forest, "x0").to_frame()
    assert_allclose(projection["estimate"][[f"{e}: x0" for e in "abcd"]], [2, 4, 6, 8], atol=0.25)
    doubled = replace(forest.evidence, effects=forest.evidence.effects * [[1, 2], [1, 1]])
    calibration = calibration_test(StandIn(doubled, forest.X))
    assert calibration.terms[2:4] == ["b: mean prediction", "b: differential prediction"]
    assert_allclose(calibration.estimate, [1, 1, 0.5, 0.5, 1, 1, 1, 1], atol=0.12)


def test_calibration_with_an_instrument_is_not_confounded():
    forest = encouragement(300, strength=2)
    residuals, effects = forest.evidence.residuals, forest.evidence.effects.ravel()
    terms = np.c_[np.full(300, effects.mean()), effects - effects.mean()]

    def solve(kept):
        left = (residuals.instrument * terms)[kept].T
        return np.linalg.solve(
            left @ (residuals.treatment * terms)[kept], left @ residuals.outcome[kept, 0]
        )

    result = calibration_test(forest)
    assert_allclose(result.std_error, deletion_errors(solve, np.arange(300)))
    assert result.estimate[0] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("constant", [0.0, 0.7])
def test_calibration_of_constant_effects_finds_no_heterogeneity(constant):
    forest = experiment()
    evidence = replace(forest.evidence, effects=np.full((600, 1, 1), constant))
    result = calibration_test(StandIn(evidence, forest.X))
    assert np.isfinite(result.to_frame()).all(axis=None)
    assert (result.estimate[1], result.p_value[1]) == (0, 1)
    assert "constant" in repr(result)
