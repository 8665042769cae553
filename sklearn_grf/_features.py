"""Turn features as users hold them into the float64 matrix that trees read."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ._typing import Array, Floats, Ints, UserData
from ._validation import Column, as_array, as_column, label_order, refuse_rows, to_floats

MOST_LEVELS = 4096
MOST_FEATURES = 65535
BLOCK_VALUES = 65536  # columns are interleaved in blocks of rows that stay in cache
DATES = ("datetime", "datetime64", "date")
DURATIONS = ("timedelta", "timedelta64")
PLAIN_TYPES = (nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.Int16, nw.Int8, nw.UInt8)
LABELS = ("string", "bytes", "mixed", "mixed-integer", "interval", "period", "time")


class Forest(BaseEstimator):
    """Stands for the forest in scikit-learn's checks of feature names, and in their messages."""


@dataclass
class FeatureEncoding:
    """The columns seen in training, as plain data.

    A categorical column becomes the codes of its sorted training levels, an ordered category the
    positions in its order, and a time becomes seconds. Missing values and unseen levels are NaN.
    """

    names: list[str] | None
    n_levels: Ints  # per column; 0 is numeric, as ordered categories are
    levels: list[list[Any] | None]

    @classmethod
    def fit(cls, X: UserData, categorical_features: Any) -> Self:
        table = _as_table(X)
        n_features = table.shape[1]
        if n_features > MOST_FEATURES:
            raise ValueError(f"X has {n_features:,} columns; the limit is {MOST_FEATURES:,}.")
        seen = Forest()
        validate_data(seen, _header(table), skip_check_array=True)
        names = seen.feature_names_in_.tolist() if hasattr(seen, "feature_names_in_") else None
        encoding = cls(names, np.zeros(n_features, np.int32), [None] * n_features)
        from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
        chosen = np.zeros(n_features, bool)
        if not from_dtype and categorical_features is not None:
            chosen[encoding.columns(categorical_features, "categorical_features")] = True
        for index, column in enumerate(_columns(table)):
            encoding._learn_levels(index, column, chosen[index], from_dtype)
        return encoding

    def _learn_levels(self, index: int, column: Column, chosen: bool, from_dtype: bool) -> None:
        if not chosen and isinstance(column, pd.Categorical) and column.ordered:
            self.levels[index] = [_plain(level) for level in column.categories]
            return
        if not chosen and not (from_dtype and _holds_labels(column)):
            return
        levels = sorted(set(_factorize(column)[1]), key=label_order)
        is_text = {isinstance(level, str) for level in levels}
        if not chosen and len(is_text) > 1 and any(isinstance(value, str) for value in column):
            raise ValueError(
                f"{self._describe(index)} mixes numbers and text, such as {levels[0]!r} and "
                f"{levels[-1]!r}. Convert it to one of them, or name it in categorical_features."
            )
        if len(levels) > MOST_LEVELS:
            raise ValueError(
                f"{self._describe(index)} has {len(levels):,} levels in {len(column):,} rows; the "
                f"limit is {MOST_LEVELS:,}. Drop it if it is an identifier, group its rare levels, "
                "or convert it to numbers."
            )
        self.levels[index], self.n_levels[index] = levels, len(levels)

    @property
    def n_features(self) -> int:
        return len(self.levels)

    def _describe(self, index: int) -> str:
        return f"Column {index if self.names is None else self.names[index]!r} of X"

    def transform(self, X: UserData) -> Floats:
        """Return an aligned C-contiguous float64 matrix, which is `X` itself if it is one."""
        table = _as_table(X)
        is_array = isinstance(table, np.ndarray)
        if table.shape[1] != self.n_features or self.names != (
            None if is_array else list(table.columns)
        ):
            self._check_columns(table)
        if is_array and table.dtype.kind in "biuf" and self.levels.count(None) == self.n_features:
            values = np.require(table, np.float64, ["C", "ALIGNED"])
        else:
            values = _interleave(list(starmap(self._encode, enumerate(_columns(table)))))
        refuse_rows(np.isinf(values), "Input X contains infinity", "Use NaN for a missing value.")
        return values

    def _check_columns(self, table: Any) -> None:
        seen = Forest()
        seen.n_features_in_ = self.n_features
        if self.names is not None:
            seen.feature_names_in_ = np.array(self.names, object)
        validate_data(seen, _header(table), reset=False, skip_check_array=True)

    def _encode(self, index: int, column: Column) -> Array:
        levels = self.levels[index]
        if levels is None:
            values = np.asarray(column)
            return (
                values
                if values.dtype.kind in "biuf"
                else _as_quantity(values, self._describe(index))
            )
        codes, found = _factorize(column)
        was_text, is_text = ({isinstance(v, str) for v in labels} for labels in (levels, found))
        if was_text and is_text and not was_text & is_text:
            raise ValueError(
                f"{self._describe(index)} had levels such as {levels[0]!r} in training, but its "
                f"{len(column):,} rows now hold values such as {found[0]!r}. Use the same labels."
            )
        code_of = {level: code for code, level in enumerate(levels)}
        # The code -1 of a missing value reads the last entry.
        return np.array([*(code_of.get(label, np.nan) for label in found), np.nan])[codes]

    def columns(self, selector: Any, name: str) -> Ints:
        """Return the positions of the columns given by names, positions or a mask."""
        wanted = np.atleast_1d(as_array(selector)).tolist()
        if wanted and all(isinstance(item, bool) for item in wanted):
            if len(wanted) != self.n_features:
                raise ValueError(
                    f"{name} is a mask of {len(wanted):,} columns, but X has {self.n_features:,}."
                )
            return np.flatnonzero(wanted)
        position = {label: index for index, label in enumerate(self.names or ())}
        positions = [position.get(item) if isinstance(item, str) else item for item in wanted]
        for item, index in zip(wanted, positions, strict=True):
            if not isinstance(index, int | np.integer) or not 0 <= index < self.n_features:
                names = f"names such as {self.names[:5]}" if self.names else "no column names"
                raise ValueError(
                    f"{name} holds {item!r}, which is not a column of X. X has the positions 0 to "
                    f"{self.n_features - 1} and {names}."
                )
        return np.array(positions, np.intp)

    def decode(self, encoded: Floats) -> pd.DataFrame:
        """Return encoded rows with their names and levels. Times stay in seconds."""
        names = self.names or [f"x{index}" for index in range(self.n_features)]
        frame = pd.DataFrame(encoded, columns=names, copy=True)
        for index, levels in enumerate(self.levels):
            if levels is not None:
                codes = np.nan_to_num(encoded[:, index], nan=-1).astype(np.intp)
                ordered = not self.n_levels[index]
                frame.isetitem(index, pd.Categorical.from_codes(codes, levels, ordered))
        return frame


def take_rows(X: UserData, rows: Ints) -> UserData:
    """Return some rows of features, in the library that holds them."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[rows]
    return X.tocsr()[rows] if issparse(X) else nw.to_native(_as_table(X)[rows], pass_through=True)


def _as_table(X: UserData) -> Any:
    """Return a pandas frame, a narwhals frame or a 2-D array, with at least one value."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X
    frame = (
        X if isinstance(X, pd.DataFrame) else nw.from_native(X, eager_only=True, pass_through=True)
    )
    if isinstance(frame, pd.DataFrame | nw.DataFrame):
        if 0 not in frame.shape:
            return frame
        X = np.empty(frame.shape)  # for scikit-learn's message
    array = X.toarray() if issparse(X) else as_array(X)
    if np.ma.isMaskedArray(X):
        array = np.where(np.ma.getmaskarray(X), np.nan, array)
    if array.ndim == 2 and array.size and array.dtype.kind != "c":
        return array
    return check_array(array, dtype=None, ensure_all_finite=False, input_name="X")


def _header(table: Any) -> UserData:
    """Return the columns in a form whose names every version of scikit-learn can read."""
    return pd.DataFrame(columns=table.columns) if isinstance(table, nw.DataFrame) else table


def _columns(table: Any) -> list[Column]:
    """Return every column. Plain numbers are read a type at a time, as each read has a cost."""
    if isinstance(table, np.ndarray):
        return list(table.T)
    is_pandas = isinstance(table, pd.DataFrame)
    by_type, columns = defaultdict(list), dict[int, Column]()
    for index, dtype in enumerate(table.dtypes.tolist() if is_pandas else table.schema.dtypes()):
        by_type[dtype].append(index)
    for dtype, indices in by_type.items():
        found: Any = None
        if is_pandas and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            found = table.take(indices, axis=1).to_numpy().T
        elif not is_pandas and dtype in PLAIN_TYPES:
            found = (table if len(by_type) == 1 else table[:, indices]).to_numpy().T
            if dtype.is_integer() and found.dtype.kind == "f":  # one null makes floats of them all
                found = None
        if found is None:
            found = [_column(table, index) for index in indices]
        columns.update(zip(indices, found, strict=True))
    return [columns[index] for index in range(len(columns))]


def _column(table: Any, index: int) -> Column:
    if not isinstance(table, pd.DataFrame):
        return as_column(table[:, index].to_native())
    series = table.iloc[:, index]
    if isinstance(series.dtype, pd.DatetimeTZDtype):  # NumPy would hold these as objects
        series = series.dt.tz_convert(None)
    return as_column(series)


def _holds_labels(column: Column) -> bool:
    if isinstance(column, pd.Categorical):
        return True
    if column.dtype.kind not in "OUST":
        return False
    return infer_dtype(column) in LABELS and infer_dtype(column[~pd.isna(column)]) in LABELS


def _plain(label: Any) -> Any:
    """Return a Python number or string, which any later version can load."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if type(label) in (bool, int, float) else str(label)


def _factorize(column: Column) -> tuple[Ints, list[Any]]:
    if column.dtype == object and infer_dtype(column) == "mixed":  # may hold unhashable values
        column = np.where(pd.isna(column), None, np.frompyfunc(_plain, 1, 1)(column))
    codes, distinct = pd.factorize(column)
    return codes, [_plain(label) for label in distinct]


def _as_quantity(values: Array, name: str) -> Array:
    if values.dtype.kind == "O":
        kind = infer_dtype(values[~pd.isna(values)])
        if kind in DATES:
            values = pd.to_datetime(values, utc=True).tz_convert(None).to_numpy()
        elif kind in DURATIONS:
            values = pd.to_timedelta(values).to_numpy()
    if values.dtype.kind not in "mM":
        return to_floats(values, f"{name} is not among the categorical_features, so it")
    # Whole seconds and the rest are converted apart, so that the stored unit does not matter.
    whole = values.astype(f"{values.dtype.kind}8[s]")
    return whole.astype(np.int64) + (values - whole) / np.timedelta64(1, "s")


def _interleave(columns: list[Array]) -> Floats:
    matrix = np.empty((len(columns[0]), len(columns)))
    step = max(256, BLOCK_VALUES // len(columns))
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        for index, column in enumerate(columns):
            block[:, index] = column[start : start + step]
    return matrix
