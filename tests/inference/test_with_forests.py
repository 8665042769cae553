import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from inference_forests import KINDS, N_ROWS, features, fitted
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_grf import CausalForestRegressor, InstrumentalForest
from sklearn_grf.inference import (
    NoOverlapError,
    anderson_rubin_interval,
    average_treatment_effect,
    best_linear_projection,
    calibration_test,
    heterogeneity_test,
    rank_average_treatment_effect,
    summary,
)


@pytest.mark.parametrize("kind", KINDS)
def test_every_causal_forest_supports_the_whole_analysis(kind):
    forest, truth = fitted(kind)
    average = average_treatment_effect(forest)
    assert np.all(np.abs(average.estimate - truth) < 3.5 * average.std_error)
    slopes = best_linear_projection(forest, "signal")
    assert np.all(np.abs(slopes.estimate[1::2] - 4 * np.array(truth)) < 4 * slopes.std_error[1::2])
    assert np.all(calibration_test(forest).p_value < 0.01)
    assert np.all(rank_average_treatment_effect(forest, features()["signal"]).p_value < 0.01)
    assert np.all(heterogeneity_test(forest, n_folds=3, n_resamples=50).p_value < 0.01)
    assert len(average_treatment_effect(forest, by="city").labels) == 3 * np.size(truth)
    report = summary(forest)
    assert report.top_features.index[0] == "signal"
    assert np.isfinite(report.to_frame()["std_error"]).all()
    assert all(word in repr(report) for word in ("Overlap", "Calibration", "Top features"))


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("kind", ["binary", "linear"])
def test_own_predictions_are_refused(kind, refine):
    forest, _ = fitted(kind, refine)
    for priorities in forest.oob_prediction_, 2 * forest.predict(features()):
        with pytest.raises(ValueError, match="heterogeneity_test"):
            rank_average_treatment_effect(forest, priorities)


@pytest.mark.filterwarnings("error")
def test_pipeline_gives_the_results_of_its_forest():
    X, rng = features(), np.random.default_rng(0)
    w = rng.integers(2, size=N_ROWS)
    y = w * X["signal"] + rng.normal(size=N_ROWS)
    encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, CausalForestRegressor(60, refine=False, random_state=0))
    pipeline.fit(X, y, causalforestregressor__treatment=w)
    pd.testing.assert_frame_equal(summary(pipeline).to_frame(), summary(pipeline[-1]).to_frame())
    with pytest.raises(ValueError, match="own in-sample"):
        rank_average_treatment_effect(pipeline, pipeline.predict(X))


def test_flipping_the_instrument_of_a_forest_changes_nothing():
    rng = np.random.default_rng(0)
    X, z, noise = rng.random((600, 2)), rng.integers(2, size=600), rng.normal(size=600)
    tables = []
    for instrument in z, 1 - z:
        forest = InstrumentalForest(60, random_state=0)
        forest.fit(X, z + 2 * noise, treatment=z + noise, instrument=instrument)
        results = average_treatment_effect(forest), anderson_rubin_interval(forest)
        tables.append(pd.concat([result.to_frame() for result in results]))
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_feature_that_decides_the_treatment_stops_the_average(continuous, refine):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    w = (X[:, 0] > 0.5) * (rng.normal(size=1000) if continuous else 1)
    forest = CausalForestRegressor(60, refine=refine, random_state=0)
    forest.fit(X, w + rng.normal(size=1000), treatment=w)
    with pytest.raises(NoOverlapError, match=r"of 1000 rows.*target_sample"):
        average_treatment_effect(forest)
    assert "Overlap-weighted" in summary(forest).average.title


def test_unfitted_forest_is_refused():
    with pytest.raises(NotFittedError):
        average_treatment_effect(CausalForestRegressor())


def test_matplotlib_is_imported_only_to_draw():
    code = (
        "import sys, sklearn_grf.inference, sklearn_grf.plot; sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
