import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_grf.datasets import make_drivers


def test_drivers_follow_their_documented_model():
    drivers = make_drivers(50_000, random_state=0)
    density, tenure, peak_share, _ = drivers.data.T
    assert_allclose(drivers.effect, 1.5 * density - 0.02 * tenure + 2 * density * peak_share)
    assert drivers.treatment.mean() == pytest.approx(0.5, abs=0.01)
    design = sm.add_constant(np.c_[drivers.data, drivers.treatment * drivers.effect])
    fit = sm.OLS(drivers.target, design).fit()
    assert np.all(np.abs(fit.params - [10, 5, 0.05, 3, 0, 1]) < 4 * fit.bse)
    assert fit.scale == pytest.approx(4, rel=0.03)


def test_frames_hold_the_same_draws():
    arrays, frames = make_drivers(20, random_state=1), make_drivers(20, 1, as_frame=True)
    assert list(frames.data.columns) == arrays.feature_names
    for name in "data", "target", "treatment", "effect":
        assert_array_equal(frames[name].to_numpy(), arrays[name])
