import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from inference_forests import KINDS, N_ROWS, features, fitted
from inference_stand_in import StandIn, experiment
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_grf import CausalForestRegressor
from sklearn_grf.inference import doubly_robust_scores, rank_average_treatment_effect
from sklearn_grf.plot import (
    EffectCalibrationDisplay,
    EffectCurveDisplay,
    EffectDistributionDisplay,
    ForestWeightsDisplay,
    OverlapDisplay,
    TOCDisplay,
)


@pytest.fixture
def ax():
    return Figure().subplots()


def render(display):
    """Drawing raises if a label is taken for broken mathtext."""
    display.figure_.savefig(io.BytesIO(), format="png", dpi=30)
    assert np.isfinite([display.ax_.get_xlim(), display.ax_.get_ylim()]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_every_display_draws_every_causal_forest(kind):
    (forest, truth), X = fitted(kind), features()
    axes = iter(Figure().subplots(2, 3).ravel())
    artists = [
        TOCDisplay.from_estimator(forest, X["signal"], n_resamples=10, ax=next(axes)).lines_,
        EffectCalibrationDisplay.from_estimator(forest, ax=next(axes)).errorbars_,
        EffectCurveDisplay.from_estimator(forest, X, "city", ax=next(axes)).lines_,
        EffectDistributionDisplay.from_estimator(forest, X, ax=next(axes)).histograms_,
    ]
    assert [len(drawn) for drawn in artists] == [np.size(truth)] * 4
    assert_allclose(OverlapDisplay.from_estimator(forest, ax=next(axes)).shares.sum(axis=1), 1)
    render(ForestWeightsDisplay.from_estimator(forest, X[:1], features=[0, "city"], ax=next(axes)))


def test_toc_and_qini_draw_the_result_with_literal_labels(ax):
    forest = experiment()
    result = rank_average_treatment_effect(forest, {"_$a^$": forest.X[:, 0]})
    toc = TOCDisplay(result).plot(ax, color="black")
    assert_allclose(toc.lines_[0].get_xydata(), result.toc[["q", "estimate"]])
    qini = TOCDisplay(result, curve="qini").plot(ax)
    assert_allclose(qini.lines_[0].get_ydata()[1:], result.toc["q"] * result.toc["estimate"])
    assert [r"_\$a^\$" in text.get_text() for text in ax.get_legend().get_texts()] == [True, True]
    render(qini)


def test_calibration_bins_are_quantiles_of_the_weighted_rows(ax):
    forest = experiment(weights=(np.arange(600) < 500).astype(float))
    display = EffectCalibrationDisplay.from_estimator(forest, ax=ax)
    effects = forest.evidence.effects.ravel()[:500]
    bins = np.argsort(effects).reshape(5, 100)
    expected = np.c_[effects[bins].mean(axis=1), doubly_robust_scores(forest)[bins].mean(axis=1)]
    assert_allclose(np.array(display.errorbars_[0].lines[0].get_data(), float).T, expected)


@pytest.mark.parametrize("constant", [0.0, 0.7])
def test_constant_effects_fill_one_bin(constant, ax):
    forest = experiment()
    forest = StandIn(replace(forest.evidence, effects=np.full((600, 1, 1), constant)), forest.X)
    assert EffectDistributionDisplay.from_estimator(forest, ax=ax).shares.max() == pytest.approx(1)
    calibration = EffectCalibrationDisplay.from_estimator(forest, ax=ax)
    assert_allclose(calibration.predicted["effect"], [constant])
    render(calibration)


def test_overlap_splits_propensities_by_arm_on_a_new_figure():
    forest = experiment()
    display = OverlapDisplay.from_estimator(forest, n_bins=2)
    pyplot.close(display.figure_)
    residuals = forest.evidence.residuals
    high = [np.mean(residuals.propensity[residuals.arm == arm, 1] >= 0.5) for arm in (0, 1)]
    assert_allclose(display.shares[:, 1], high)


@pytest.mark.parametrize("container", [lambda X: X.set_axis(X.index[::-1]), pl.from_pandas])
def test_curve_varies_a_raw_feature_through_a_pipeline(container, ax):
    X, rng = features(), np.random.default_rng(0)
    w = rng.integers(2, size=N_ROWS)
    steps = make_column_transformer((StandardScaler(), [0, 1]), (OneHotEncoder(), [2]))
    pipeline = make_pipeline(steps, CausalForestRegressor(60, random_state=0))
    pipeline.fit(
        X, 3 * w * X["signal"] + rng.normal(size=N_ROWS), causalforestregressor__treatment=w
    )
    display = EffectCurveDisplay.from_estimator(pipeline, container(X), "signal", ax=ax)
    noise, city = X["noise"].quantile(interpolation="lower"), X["city"].mode()[0]
    points = pd.DataFrame({"signal": display.grid, "noise": noise, "city": city})
    effects, errors = pipeline.predict(points, return_std=True)
    assert_allclose(display.lines_[0].get_ydata(), effects)
    band = display.intervals_[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((effects + 1.96 * errors).max(), rel=1e-4)


def test_curve_defaults_to_training_features_and_names_unknown_ones(ax):
    forest, _ = fitted("binary")
    given = EffectCurveDisplay.from_estimator(forest, features(), 0, ax=ax)
    assert_allclose(
        EffectCurveDisplay.from_estimator(forest, None, "signal", ax=ax).effects, given.effects
    )
    with pytest.raises(ValueError, match="'age' is neither"):
        EffectCurveDisplay.from_estimator(forest, None, "age", ax=ax)


def test_weights_mark_the_rows_that_the_forest_weights(ax):
    (forest, _), X = fitted("binary"), features()
    display = ForestWeightsDisplay.from_estimator(
        forest, X[:1], features=["signal", "noise"], ax=ax
    )
    weights = forest.get_forest_weights(X[:1]).toarray()[0]
    drawn = display.scatter_.get_array().data @ display.scatter_.get_offsets().data
    assert_allclose(drawn, weights @ X[["signal", "noise"]])
    assert_allclose(display.marker_.get_offsets()[0], X.iloc[0, :2].astype(float))
    with pytest.raises(ValueError, match="one row"):
        ForestWeightsDisplay.from_estimator(forest, X[:2])
