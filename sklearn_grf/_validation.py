"""Read per-row arguments as users hold them. Rows are matched by position."""

from numbers import Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from ._shortfalls import warn_user
from ._typing import Array, Bools, Floats, Ints, UserData

# One column of values: categories keep their levels, everything else is a plain array.
Column: TypeAlias = Array | pd.Categorical


def as_array(values: UserData) -> Array:
    """Like `np.asarray`, but numbers in a list that also holds text stay numbers."""
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return array


def as_column(values: UserData) -> Column:
    """Return a series of any library, or a frame's only column, without copying if possible."""
    if isinstance(values, pd.DataFrame):
        return as_column(values.iloc[:, 0]) if values.shape[1] == 1 else np.asarray(values)
    if isinstance(values, pd.Series | pd.Index | pd.Categorical):
        is_category = isinstance(values.dtype, pd.CategoricalDtype)
        return pd.Categorical(values) if is_category else np.asarray(values)
    native = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame) and native.shape[1] == 1:
        native = native[:, 0]
    if not isinstance(native, nw.Series):
        return as_array(values)
    if isinstance(native.dtype, nw.Enum):
        return pd.Categorical(native.to_numpy(), list(native.dtype.categories), ordered=True)
    is_category = native.dtype == nw.Categorical
    return pd.Categorical(native.to_numpy()) if is_category else native.to_numpy()


def to_floats(values: Array, name: str) -> Floats:
    """Return the values as float64, with NaN for any kind of missing value. May not copy."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    if values.dtype.kind != "O":
        raise ValueError(
            f"{name} must hold numbers, but its {len(values):,} rows are {values.dtype}."
        )
    try:
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers in all {len(values):,} rows: {error}") from None


def refuse_rows(wrong: Bools, problem: str, remedy: str) -> None:
    """Raise an error that counts the rows with a wrong value, if there are any."""
    if wrong.any():
        n_wrong = wrong.reshape(len(wrong), -1).any(axis=1).sum()
        raise ValueError(f"{problem} in {n_wrong:,} of {len(wrong):,} rows. {remedy}")


def _per_row(values: UserData, name: str, n_rows: int, *, columns: bool = False) -> Column:
    if issparse(values):
        raise TypeError(f"{name} must be dense, but is sparse. Call its toarray method.")
    column = as_column(values)
    if columns and np.ndim(values if hasattr(values, "shape") else column) == 2:
        column = np.asarray(column).reshape(len(column), -1)
    elif column.shape[1:] == (1,):
        if name == "y":  # scikit-learn's convention, in its words
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warn_user(message, DataConversionWarning)
        column = column[:, 0]
    if not 1 <= column.ndim <= 1 + columns or 0 in column.shape[1:]:
        wanted = f"({n_rows},) or ({n_rows}, n_columns)" if columns else f"({n_rows},)"
        raise ValueError(f"{name} must have the shape {wanted}, but has the shape {column.shape}.")
    if len(column) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(column):,} rows, but "
            f"{n_rows:,} are expected."
        )
    return column


def as_numbers(values: UserData, name: str, n_rows: int, *, columns: bool = False) -> Floats:
    """Return a finite float64 copy: (n,) or, if `columns`, (n,) or (n, D) as given."""
    column = np.asarray(_per_row(values, name, n_rows, columns=columns))
    numbers = np.array(to_floats(column, name), order="C")
    refuse_rows(~np.isfinite(numbers), f"{name} contains NaN or infinity", "Drop or correct them.")
    return numbers


def as_nuisance(values: UserData, name: str, n_rows: int, n_columns: int) -> Floats:
    """Return (n_rows, n_columns) from a scalar, a value for each column, or values for each row."""
    array = as_array(values)
    if array.ndim == 0 or array.shape == (n_columns,):
        array = np.broadcast_to(array, (n_rows, n_columns))
    numbers = as_numbers(array, name, n_rows, columns=True).reshape(n_rows, -1)
    if numbers.shape[1] == n_columns:
        return numbers
    if array.ndim == 1 and (numbers == numbers[0]).all():  # a scalar that was packed in a target
        return np.repeat(numbers, n_columns, axis=1)
    raise ValueError(
        f"{name} must be a scalar or have the shape ({n_columns},) or ({n_rows}, {n_columns}), "
        f"but has the shape {array.shape}."
    )


def as_weights(sample_weight: UserData, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = as_numbers(sample_weight, "sample_weight", n_rows)
    refuse_rows(weights < 0, "sample_weight is negative", "Negative values are not allowed.")
    if not weights.any():
        raise ValueError(
            f"sample_weight is zero in all {n_rows:,} rows. Sample weights must contain at least "
            "one non-zero number."
        )
    return weights


def as_events(event: UserData, n_rows: int) -> Bools:
    numbers = as_numbers(event, "event", n_rows)
    remedy = "Use True or 1 where the event was seen, and False or 0 where the time is censored."
    refuse_rows((numbers != 0) & (numbers != 1), "event is neither 0 nor 1", remedy)
    return numbers == 1


def as_times(values: UserData, n_rows: int, name: str = "y") -> Floats:
    times = as_numbers(values, name, n_rows)
    refuse_rows(
        times < 0, f"{name} holds a negative time", "Count time from the start of follow-up."
    )
    return times


def label_order(label: Any) -> tuple[bool, Any]:
    """A sort key under which numbers and text can be mixed."""
    return isinstance(label, str), label


def encode_labels(values: UserData, name: str, n_rows: int) -> tuple[Ints, Array]:
    """Return int32 codes and the sorted distinct labels. None may be missing."""
    column = _per_row(values, name, n_rows)
    codes, distinct = pd.factorize(column)
    refuse_rows(codes < 0, f"{name} contains NaN or a missing label", "Drop or correct them.")
    labels = np.asarray(distinct)
    if labels.dtype.kind == "f":
        refuse_rows(np.isinf(labels)[codes], f"{name} contains infinity", "Drop or correct them.")
    if labels.dtype.kind == "O":
        keys = [label_order(label) for label in labels]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)
        if pd.api.types.infer_dtype(labels) in ("string", "integer", "floating", "boolean"):
            labels = np.array(labels.tolist())  # the same array, whichever library held them
    else:
        order = np.argsort(labels)
    return np.argsort(order).astype(np.int32)[codes], labels[order]


def encode_clusters(
    clusters: UserData, n_rows: int, name: str = "clusters"
) -> tuple[Ints | None, Array | None]:
    return (None, None) if clusters is None else encode_labels(clusters, name, n_rows)


def is_dose(values: UserData, name: str, n_rows: int, control: Any) -> bool:
    """Tell a continuous treatment, which is more than two numbers, from one with arms."""
    column = _per_row(values, name, n_rows)
    if control is not None or isinstance(column, pd.Categorical) or column.dtype.kind in "USmM":
        return False
    if column.dtype.kind == "O" and not all(isinstance(v, Real) for v in pd.unique(column)):
        return False
    numbers = as_numbers(column, name, n_rows)
    return bool(((numbers != numbers.min()) & (numbers != numbers.max())).any())


def are_two_doses(values: UserData, levels: list[Any], control: Any) -> bool:
    """Tell plain numbers, whose effect is per unit, from labels, whose effect is a difference."""
    is_plain = control is None and not isinstance(as_column(values), pd.Categorical)
    return is_plain and len(levels) == 2


def encode_treatment(
    values: UserData, name: str, n_rows: int, control: Any
) -> tuple[Floats, list[Any] | None]:
    """Return 0/1 and the levels [control, treated], or a dose and None."""
    if is_dose(values, name, n_rows, control):
        return as_numbers(values, name, n_rows), None
    n_labels = len(encode_labels(values, name, n_rows)[1])
    if n_labels > 2:
        raise ValueError(
            f"{name} has {n_labels:,} labels in its {n_rows:,} rows, but two are expected. For "
            "several arms use MultiArmCausalForest; for a dose pass plain numbers, and no control."
        )
    codes, levels = encode_arms(values, name, n_rows, control)
    return codes.astype(np.float64), levels


def encode_arms(values: UserData, name: str, n_rows: int, control: Any) -> tuple[Ints, list[Any]]:
    """Return codes and levels: the control, then the rest sorted or in their category's order."""
    column = _per_row(values, name, n_rows)
    codes, labels = encode_labels(column, name, n_rows)
    found = labels.tolist()
    if len(found) < 2:
        raise ValueError(
            f"{name} is constant: it is {found[0]!r} in all {n_rows:,} rows (n_samples={n_rows}). "
            "An effect needs variation in it."
        )
    order = list(range(len(found)))
    if isinstance(column, pd.Categorical) and column.ordered:
        order = np.argsort(column.categories.get_indexer(labels)).tolist()
    elif control is None and not all(isinstance(label, Real) for label in found):
        option = f"pass control=, such as control={found[0]!r}, or " * (name == "treatment")
        raise ValueError(
            f"The labels of {name}, {found[:10]}, do not say which is untreated: {option}give "
            f"{name} as booleans, numbers or an ordered category."
        )
    if control is not None:
        if control not in found:
            raise ValueError(
                f"control={control!r} is in none of the {n_rows:,} rows of {name}, whose labels "
                f"are {found[:10]}."
            )
        first = found.index(control)
        if first != order[0] and isinstance(values, PackedArms):
            raise ValueError(
                f"control={control!r}, but the target holds treatment_hat for "
                f"control={found[order[0]]!r}. Use the same control in both."
            )
        order = [first, *(index for index in order if index != first)]
    return np.argsort(order).astype(np.int32)[codes], [found[index] for index in order]


class PackedArms(pd.Categorical):
    """Arms that came with propensities in the same order, so that their control is settled."""
