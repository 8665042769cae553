import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_grf._target import FIELDS, make_target, unpack_target
from sklearn_grf._validation import as_nuisance, encode_arms

Y = [0.5, 1.5, 2.5, 3.5]
ARMS = ["low", "none", "high", "none"]


def arms_of(target, control=None):
    treatment = unpack_target(target, FIELDS)["treatment"]
    codes, levels = encode_arms(treatment, "treatment", len(target), control)
    return codes.tolist(), levels


@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_fields_come_back_from_arrays_and_frames(hold):
    given = {"treatment": [0, 1, 1, 0], "clusters": list("abab"), "sample_weight": [1, 2, 3, 4]}
    target = make_target(pd.Series(Y, index=[3, 1, 2, 0]), **given)
    assert set(target.dtype.names) == {"outcome", *given}
    fields = unpack_target(hold(target), FIELDS)
    for name, values in ({"outcome": Y} | given).items():
        assert list(fields[name]) == values
    assert fields["event"] is None


def test_columns_become_subarrays():
    wide = np.arange(8.0).reshape(4, 2)
    target = make_target(wide, treatment=-wide, outcome_hat=[1, 2], treatment_hat=0.5)[[3, 0]]
    assert_array_equal(target["outcome"], wide[[3, 0]])
    assert_array_equal(target["treatment"], -wide[[3, 0]])
    assert_array_equal(target["outcome_hat"], [[1, 2], [1, 2]])
    assert_array_equal(as_nuisance(target["treatment_hat"], "hat", 2, 2), np.full((2, 2), 0.5))


@pytest.mark.parametrize("control", [None, "none"])
def test_arms_keep_their_order_through_slicing_and_repacking(control):
    target = make_target(Y, treatment=ARMS, control="none", treatment_hat=[0.5, 0.25, 0.25])
    expected = ["none", "high", "low"]
    assert arms_of(target[::-1], control) == ([0, 1, 0, 2], expected)
    assert arms_of(make_target(target, outcome_hat=0), control) == ([2, 0, 1, 0], expected)
    ordered = pd.Categorical(ARMS, ["none", "low", "high"], ordered=True)
    assert arms_of(make_target(Y, treatment=ordered), control)[1] == ["none", "low", "high"]


def test_control_can_be_the_larger_number():
    assert arms_of(make_target(Y, treatment=[0, 1, 1, 0], control=1)) == ([1, 0, 0, 1], [1, 0])


def test_control_cannot_change_under_packed_propensities():
    target = make_target(Y, treatment=ARMS, control="none")
    assert arms_of(target, "low")[1][0] == "low"
    with pytest.raises(ValueError, match="same control"):
        arms_of(make_target(target, treatment_hat=[0.5, 0.3, 0.2]), "low")


def test_scikit_survival_target():
    y = np.array([(True, 2.0), (False, 3.0)], [("died", bool), ("days", float)])
    target = make_target(y, treatment=[0, 1])
    assert_array_equal(target["outcome"], [2, 3])
    assert_array_equal(target["event"], [True, False])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"treatment": ARMS}, "control="),
        ({"treatment": [0, 1]}, "treatment has 2 rows, but 4"),
        ({"sample_weight": [1, 1, 1, np.nan]}, "sample_weight contains NaN"),
        ({"control": 0}, "no treatment"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        make_target(Y, **keywords)


def test_fields_are_neither_doubled_nor_dropped():
    target = make_target(Y, treatment=[0, 1, 1, 0])
    with pytest.raises(ValueError, match="treatment is given twice"):
        unpack_target(target, FIELDS, treatment=[0, 1, 1, 0])
    with pytest.raises(ValueError, match="treatment cannot be used here"):
        unpack_target(target, ("clusters",))
    with pytest.raises(ValueError, match="weight cannot be used here"):
        unpack_target(pd.DataFrame(target).assign(weight=1), FIELDS)
