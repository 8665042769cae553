import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from inference_stand_in import encouragement, experiment

from sklearn_grf.inference import (
    WeakInstrumentWarning,
    anderson_rubin_interval,
    average_treatment_effect,
    calibration_test,
    first_stage_strength,
)


def regress_on_instrument(forest, response):
    residuals = forest.evidence.residuals
    model = sm.OLS(response, sm.add_constant(residuals.instrument))
    if residuals.clusters is None:
        return model.fit(cov_type="HC3", use_t=True)
    return model.fit(cov_type="cluster", cov_kwds={"groups": residuals.clusters}, use_t=True)


@pytest.mark.parametrize("clusters", [None, np.arange(600) // 20])
def test_average_and_first_stage_match_two_regressions(clusters):
    forest = encouragement(clusters=clusters)
    outcome, treatment = forest.evidence.residuals.outcome, forest.evidence.residuals.treatment
    first = regress_on_instrument(forest, treatment)
    effect = regress_on_instrument(forest, outcome).params[1] / first.params[1]
    error = regress_on_instrument(forest, outcome - effect * treatment).bse[1] / first.params[1]
    result = average_treatment_effect(forest)
    assert (result.estimate, result.std_error) == pytest.approx((effect, error))
    assert first_stage_strength(forest).f_statistic == pytest.approx(first.tvalues[1] ** 2)


@pytest.mark.parametrize("clusters", [None, np.arange(600) // 20])
def test_anderson_rubin_set_is_what_the_test_accepts(clusters):
    shapes = set()
    for seed, strength in enumerate([1.0] + [0.1] * 24):
        forest = encouragement(seed=seed, strength=strength, clusters=clusters)
        residuals, found = forest.evidence.residuals, anderson_rubin_interval(forest)
        shapes.add((len(found.intervals), found.is_bounded))
        limits = [limit for limit in np.ravel(found.intervals) if np.isfinite(limit)]
        for effect in [-1e4, 0, 3, 1e4, *np.add.outer(limits, [-1e-5, 1e-5]).ravel()]:
            test = regress_on_instrument(forest, residuals.outcome - effect * residuals.treatment)
            assert (effect in found) == (test.pvalues[1] >= 0.05)
    assert shapes == {(1, True), (1, False), (2, False)}


def test_anderson_rubin_covers_under_a_weak_instrument():
    covered = [1 in anderson_rubin_interval(encouragement(300, seed, 0.05)) for seed in range(2000)]
    assert 0.93 < np.mean(covered) < 0.97


def test_weak_instrument_points_to_the_robust_interval():
    with pytest.warns(WeakInstrumentWarning, match="anderson_rubin_interval"):
        average_treatment_effect(encouragement(strength=0.05))


@pytest.mark.parametrize(
    "statistic",
    [
        average_treatment_effect,
        lambda forest: average_treatment_effect(forest, target_sample="all"),
        anderson_rubin_interval,
        calibration_test,
    ],
)
def test_flipping_the_instrument_changes_nothing(statistic):
    tables = [statistic(encouragement(flip=flip)).to_frame() for flip in (False, True)]
    pd.testing.assert_frame_equal(*tables)


def test_targets_and_functions_need_the_right_forest():
    with pytest.raises(ValueError, match=r"With an instrument.*compliers"):
        average_treatment_effect(encouragement(), target_sample="overlap")
    with pytest.raises(ValueError, match="no instrument"):
        first_stage_strength(experiment())
