import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_grf._validation import (
    as_events,
    as_nuisance,
    as_numbers,
    as_times,
    as_weights,
    encode_arms,
    encode_clusters,
    encode_treatment,
)

BITS = [1, 0, 0, 1]
DRUGS = ["drug", "placebo", "placebo", "drug"]


@pytest.mark.parametrize(
    "values",
    [
        BITS,
        np.array(BITS, bool),
        np.array(BITS, object),
        np.array(BITS, np.float32)[:, None],
        pd.Series(BITS, index=[3, 2, 1, 0], dtype="Int64"),
        pd.Series(BITS).astype("boolean"),
        pd.Series(BITS, dtype="category"),
        pd.DataFrame({"w": BITS}),
        pl.Series(BITS),
        pl.DataFrame({"w": BITS}),
    ],
)
def test_every_container_gives_the_same_numbers_and_treatment(values):
    assert_array_equal(as_numbers(values, "y", 4), np.array(BITS, float), strict=True)
    numbers, levels = encode_treatment(values, "treatment", 4, None)
    assert_array_equal(numbers, BITS)
    assert levels == [0, 1]


def test_numbers_are_a_copy_and_keep_columns_on_request():
    values = np.ones((4, 1))
    assert not np.shares_memory(as_numbers(values, "y", 4), values)
    for column in (values, pd.DataFrame(values), pl.DataFrame(values)):
        assert as_numbers(column, "y", 4, columns=True).shape == (4, 1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, np.nan, np.inf, 2], "y contains NaN or infinity in 2 of 4 rows"),
        (pd.Series([True, None, True, False], dtype="boolean"), "1 of 4 rows"),
        (pl.Series([1, None, 2, 3]), "1 of 4 rows"),
        ([1, 2, 3], "y has 3 rows, but 4"),
        (np.ones((4, 2)), r"y must have the shape \(4,\)"),
        (3.0, "y must have the shape"),
        (DRUGS, "y must hold numbers"),
        (np.ones(4, complex), "Complex data"),
    ],
)
def test_bad_numbers_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        as_numbers(values, "y", 4)


def test_nuisances_are_spread_over_rows_and_columns():
    assert_array_equal(as_nuisance(0.5, "hat", 3, 2), np.full((3, 2), 0.5))
    assert_array_equal(as_nuisance([0.2, 0.8], "hat", 3, 2), [[0.2, 0.8]] * 3)
    assert_array_equal(as_nuisance([1, 2, 3], "hat", 3, 1), [[1], [2], [3]])
    with pytest.raises(ValueError, match="hat must be a scalar or"):
        as_nuisance([1, 2, 3], "hat", 3, 2)


def test_weights_events_and_times_are_checked():
    assert as_weights(None, 2) is None
    with pytest.raises(ValueError, match="sample_weight is negative in 1 of 2"):
        as_weights([1, -1], 2)
    with pytest.raises(ValueError, match="zero in all 2 rows"):
        as_weights([0, 0], 2)
    assert_array_equal(as_events([1, 0], 2), [True, False])
    with pytest.raises(ValueError, match="event is neither 0 nor 1 in 1 of 2"):
        as_events([1, 2], 2)
    with pytest.raises(ValueError, match="negative time in 1 of 2"):
        as_times([0, -1], 2)


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_clusters_are_coded_by_sorted_label(hold):
    codes, labels = encode_clusters(hold(["b", "c", "a", "b"]), 4)
    assert_array_equal(codes, np.array([1, 2, 0, 1], np.int32), strict=True)
    assert labels.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match=r"clusters contains .* in 1 of 2 rows"):
        encode_clusters(hold(["a", None]), 2)


@pytest.mark.parametrize(
    "values",
    [DRUGS, pd.Series(DRUGS), pd.Categorical(DRUGS), pl.Series(DRUGS, dtype=pl.Categorical)],
)
def test_unordered_labels_need_a_control(values):
    with pytest.raises(ValueError, match="control="):
        encode_treatment(values, "treatment", 4, None)
    numbers, levels = encode_treatment(values, "treatment", 4, "placebo")
    assert_array_equal(numbers, BITS)
    assert levels == ["placebo", "drug"]


def test_ordered_categories_start_with_their_first_present_level():
    order = ["unused", "placebo", "drug"]
    for values in (pd.Categorical(DRUGS, order, True), pl.Series(DRUGS, dtype=pl.Enum(order))):
        assert_array_equal(encode_treatment(values, "treatment", 4, None)[0], BITS)


def test_numbers_are_arms_or_doses():
    assert encode_treatment([5, 2, 2], "treatment", 3, None)[1] == [2, 5]
    assert encode_treatment([5, 2, 2], "treatment", 3, 5)[1] == [5, 2]
    assert encode_treatment([5, 2, 3], "treatment", 3, None)[1] is None
    codes, levels = encode_arms(["c", "a", "b", "c"], "treatment", 4, "b")
    assert (codes.tolist(), levels) == ([2, 1, 0, 2], ["b", "a", "c"])


@pytest.mark.parametrize(
    ("values", "control", "message"),
    [
        ([1, 1, 1], None, "treatment is constant.* 3 rows"),
        (["a", "b", "c"], "a", "MultiArmCausalForest"),
        (["a", "b", "a"], "z", "control='z' is in none"),
        ([0, 1, np.inf], None, "infinity in 1 of 3"),
    ],
)
def test_bad_treatments_are_named(values, control, message):
    with pytest.raises(ValueError, match=message):
        encode_treatment(values, "treatment", 3, control)
