import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_grf._features import FeatureEncoding

SIZES = ["small", "medium", "large"]
COLUMNS = {
    "age": [30, None, 50],
    "city": ["Rome", "Oslo", None],
    "size": ["large", "small", "large"],
    "member": [True, False, None],
    "joined": [datetime.datetime(1970, 1, 2), None, datetime.datetime(1970, 1, 1)],
}
ENCODED = [[30, 1, 2, 1, 86400], [np.nan, 0, 0, 0, np.nan], [50, np.nan, 2, np.nan, 0]]
PANDAS = pd.DataFrame(COLUMNS).astype({"size": pd.CategoricalDtype(SIZES, ordered=True)})
POLARS = pl.DataFrame(COLUMNS, schema_overrides={"size": pl.Enum(SIZES)})
FRAMES = [
    PANDAS,
    PANDAS.convert_dtypes(),
    PANDAS.convert_dtypes(dtype_backend="pyarrow"),
    PANDAS.astype({"city": pd.CategoricalDtype(["Rome", "Bern", "Oslo"]), "joined": "M8[ns]"}),
    PANDAS.assign(joined=PANDAS["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    POLARS,
    POLARS.cast({"city": pl.Categorical, "joined": pl.Date}),
]


def fit(X, categorical_features="from_dtype"):
    return FeatureEncoding.fit(X, categorical_features)


@pytest.mark.parametrize("frame", FRAMES)
def test_library_and_dtype_do_not_matter(frame):
    encoding = fit(frame)
    assert encoding.n_levels.tolist() == [0, 2, 0, 0, 0]
    for other in FRAMES:
        assert_array_equal(encoding.transform(other), ENCODED)


def test_unseen_levels_are_missing_and_decoding_restores_labels():
    encoding = fit(PANDAS)
    encoded = encoding.transform(PANDAS.assign(city=["Bern", "Rome", "Oslo"]))
    assert_array_equal(encoded[:, 1], [np.nan, 1, 0])
    decoded = encoding.decode(encoded)
    assert decoded["city"].tolist()[1:] == ["Rome", "Oslo"]
    assert decoded["size"].dtype == PANDAS["size"].dtype
    assert_array_equal(encoding.transform(decoded), encoded)


@pytest.mark.parametrize(
    "hold", [np.asfortranarray, np.float32, np.ndarray.tolist, sparse.csc_array, sparse.coo_matrix]
)
def test_numeric_containers(hold):
    X = np.arange(6.0).reshape(3, 2)
    encoded = fit(hold(X)).transform(hold(X))
    assert_array_equal(encoded, X, strict=True)
    assert encoded.flags.c_contiguous
    assert fit(X).transform(X) is X


def test_frames_longer_than_a_block():
    X = np.random.default_rng(0).random((50_000, 3))
    assert_array_equal(fit(X).transform(pd.DataFrame(X)), X)


def test_rows_of_numbers_and_text():
    X = [[1.5, "b"], [None, "a"]]
    assert_array_equal(fit(X).transform(X), [[1.5, 1], [np.nan, 0]])


@pytest.mark.parametrize("selector", [["b"], "b", [1], np.array([False, True])])
def test_categorical_features_by_name_position_or_mask(selector):
    X = pd.DataFrame({"a": [7, 3, 7], "b": [70, 30, 70]})
    assert_array_equal(fit(X, selector).transform(X), [[7, 1], [3, 0], [7, 1]])


@pytest.mark.parametrize(
    ("X", "categorical", "message"),
    [
        ([[1.0], [np.inf]], None, "infinity in 1 of 2 rows"),
        ([1.0, 2.0], None, "Reshape your data"),
        (PANDAS[:0], None, "0 sample"),
        (PANDAS, None, "'city' of X is not among the categorical_features"),
        (PANDAS, ["town"], "categorical_features holds 'town'"),
        (PANDAS, [True], "mask of 1 columns"),
        ([[1.5], ["?"]], "from_dtype", "mixes numbers and text"),
        (np.arange(4097)[:, None], [0], "4,097 levels"),
        (np.zeros((1, 65536)), None, "65,536 columns"),
    ],
)
def test_bad_features_are_named(X, categorical, message):
    with pytest.raises(ValueError, match=message):
        fit(X, categorical).transform(X)


def test_columns_must_be_those_of_training():
    encoding = fit(PANDAS)
    for frame in (PANDAS, POLARS):
        with pytest.raises(ValueError, match="same order"):
            encoding.transform(frame[list(COLUMNS)[::-1]])
    with pytest.raises(ValueError, match="'city' of X had levels such as 'Oslo'"):
        encoding.transform(PANDAS.assign(city=[0, 1, 0]))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(encoding.transform(PANDAS.to_numpy()), ENCODED)
    with pytest.raises(ValueError, match=r"X has 1 features, but \w+ is expecting 2"):
        fit(np.ones((2, 2))).transform(np.ones((2, 1)))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_columns_of_mixed_types_keep_their_places(convert):
    types = ["f8", "i8", "f4", "f8", "i2", "?", "u8", "i8", "f4"]
    expected = np.random.default_rng(0).integers(100, size=(7, len(types))).astype(float)
    expected[:, 5] %= 2
    frame = convert({f"x{j}": expected[:, j].astype(dtype) for j, dtype in enumerate(types)})
    assert_array_equal(FeatureEncoding.fit(frame, "from_dtype").transform(frame), expected)


def test_a_null_leaves_the_large_integers_of_other_columns_apart():
    frame = pl.DataFrame({"id": 2**60 + np.arange(3), "count": [1, None, 2]})
    assert_array_equal(FeatureEncoding.fit(frame, ["id"]).transform(frame)[:, 0], [0, 1, 2])
