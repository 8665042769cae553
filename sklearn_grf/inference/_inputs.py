"""Turn what users pass to inference and plots into plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from .._evidence import Evidence
from .._typing import Floats, Ints, UserData
from .._unwrap import find_forest, is_causal_forest
from .._validation import as_column


def evidence_of(model: Any) -> Evidence:
    """Return the evidence of the causal forest that ``model`` is or holds."""
    forest = find_forest(model)
    if not is_causal_forest(forest):
        raise TypeError(
            "Expected a fitted forest that estimates treatment effects, such as "
            "CausalForestRegressor, or a Pipeline or search around one; got "
            f"{type(forest).__name__}."
        )
    return forest._evidence()


def as_forest_input(forest: Any, features: pd.DataFrame) -> UserData:
    """Return decoded training features in the container that ``forest`` was fitted on."""
    return features if hasattr(forest, "feature_names_in_") else features.to_numpy()


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")


def contrast_matrix(contrast: Any, labels: list[str]) -> tuple[Floats, list[str]]:
    """Return the (effects, contrasts) coefficients that ``contrast`` asks for, and their names."""
    if contrast is None:
        return np.eye(len(labels)), list(labels)
    if isinstance(contrast, str):
        contrast = {contrast: 1.0}
    if isinstance(contrast, Mapping):
        if unknown := [label for label in contrast if label not in labels]:
            raise ValueError(f"contrast names {unknown}, but the forest's effects are {labels}.")
        contrast = [contrast.get(label, 0.0) for label in labels]
    rows = np.atleast_2d(contrast)
    valid = rows.dtype.kind in "biuf" and rows.shape[1:] == (len(labels),)
    if not (valid and np.isfinite(rows).all() and rows.any(axis=1).all()):
        raise ValueError(
            "contrast must be a label, a dict from labels to coefficients, or rows of finite "
            f"coefficients, not all 0, one for each of the effects {labels}."
        )
    return rows.T.astype(float), [_name_contrast(row, labels) for row in rows]


def _name_contrast(coefficients: Floats, labels: list[str]) -> str:
    parts = [(c, label) for c, label in zip(coefficients, labels, strict=True) if c]
    if len(parts) == 1 and parts[0][0] == 1:
        return parts[0][1]
    terms = [
        f"{'+' if c > 0 else '-'} {'' if abs(c) == 1 else f'{abs(c):g} '}({label})"
        for c, label in sorted(parts, key=lambda part: part[0] < 0)
    ]
    return " ".join(terms).removeprefix("+ ")


def as_frame(data: UserData, name: str, stem: str | None = None) -> pd.DataFrame:
    """Return a column or table as pandas, with a plain index and string column names.

    Columns without a name are called ``stem`` (by default ``name``), numbered if several.
    """
    stem = stem or name
    if isinstance(data, Mapping):
        columns = {key: as_frame(values, name).iloc[:, 0] for key, values in data.items()}
        if len({len(column) for column in columns.values()}) > 1:
            raise ValueError(f"The columns of {name} differ in length.")
        frame = pd.DataFrame(columns)
    elif isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        column = pd.Series(data)
        frame = column.to_frame(stem if column.name is None else column.name)
    elif nw.dependencies.is_into_series(data):
        series = nw.from_native(data, series_only=True)
        frame = pd.DataFrame({series.name or stem: as_column(data)})
    elif nw.dependencies.is_into_dataframe(data):
        table = nw.from_native(data, eager_only=True)
        frame = pd.DataFrame({c.name: as_column(c.to_native()) for c in table.iter_columns()})
    else:
        # NumPy would turn the numbers and NaN in a list with strings into strings.
        values = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
        if values.ndim not in (1, 2):
            raise ValueError(f"{name} must be a column or a table, got shape {values.shape}.")
        names = [stem] if values.ndim == 1 else [f"{stem}{j}" for j in range(values.shape[1])]
        frame = pd.DataFrame(values, columns=names, copy=False)
    return frame.reset_index(drop=True).rename(columns=str).infer_objects()


def columns_for_rows(
    data: UserData, name: str, rows: Ints, n_rows: int, stem: str | None = None
) -> pd.DataFrame:
    """Return the ``rows`` of data that has a value for each of ``n_rows``, none of them missing."""
    frame = as_frame(data, name, stem)
    if len(frame) != n_rows:
        raise ValueError(
            f"{name} has {len(frame)} rows, but needs one for each of the {n_rows} rows being "
            "evaluated, also those outside subset."
        )
    frame = frame.take(rows)
    missing = frame.isna()
    if n_missing := int(missing.any(axis=1).sum()):
        raise ValueError(
            f"{name} is missing in {n_missing} rows, in {list(frame.columns[missing.any()])}. "
            "Fill those values, or leave the rows out with subset=."
        )
    return frame


def named_features(model: Any, data: UserData, name: str) -> UserData:
    """Return the training features that ``data`` names, or ``data`` if it holds values."""
    if not isinstance(data, str) and not (
        isinstance(data, list) and all(isinstance(item, str) for item in data)
    ):
        return data
    names = [data] if isinstance(data, str) else data
    features = find_forest(model)._training_features()
    unknown = [item for item in names if item not in features.columns]
    if not unknown:
        return features[names]
    if len(names) == len(features):
        return data
    raise ValueError(
        f"{name} is neither a value for each of the {len(features)} training rows nor made of "
        f"feature names: {unknown[:5]} not among {list(features.columns[:20])}."
    )


def finite_numbers(frame: pd.DataFrame, name: str) -> Floats:
    """Return a 2-D float array."""
    try:
        values = frame.to_numpy(dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if n_infinite := np.count_nonzero(~np.isfinite(values).all(axis=1)):
        raise ValueError(f"{name} is infinite or NaN in {n_infinite} rows.")
    return values


def is_constant(values: Floats) -> bool:
    """Whether values differ by rounding at most."""
    low, high = values.min(), values.max()
    return bool(high - low <= 1e-12 * max(abs(low), abs(high)))
