"""Pack per-row arguments into one target, which any scikit-learn splitter can slice."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from ._typing import Array, UserData
from ._validation import (
    PackedArms,
    are_two_doses,
    as_array,
    as_events,
    as_nuisance,
    as_numbers,
    as_weights,
    encode_arms,
    encode_labels,
    is_dose,
)

HATS = ("outcome_hat", "treatment_hat", "instrument_hat")
FIELDS = ("treatment", "instrument", "event", "sample_weight", "clusters", *HATS)
# An array has no ordered categories, so labels travel beside their positions in the order.
RANKS = {"treatment": "treatment_rank", "instrument": "instrument_rank"}


def make_target(
    y: UserData,
    *,
    treatment: UserData = None,
    instrument: UserData = None,
    event: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    outcome_hat: UserData = None,
    treatment_hat: UserData = None,
    instrument_hat: UserData = None,
    control: Any = None,
) -> Array:
    """Pack an outcome and the per-row arguments of `fit` into one structured array.

    Every forest and scorer takes the result as `y`. It passes through Pipelines, splitters and
    searches with metadata routing off or on. Rows are matched by position.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_outcomes)
        The outcome, or a target to add to.
    treatment, instrument, event, sample_weight, clusters : array-like, default=None
        As in the `fit` of the forest that will get the target.
    outcome_hat, treatment_hat, instrument_hat : float or array-like, default=None
        Known or cross-fitted expectations given the features. :func:`cross_fit` estimates them.
    control : label, default=None
        The untreated level. By default the lowest number, ``False``, or the first of an ordered
        category; other labels need it. The target remembers it, so the forest needs none.

    Returns
    -------
    target : structured ndarray of shape (n_rows,)
        The field ``outcome`` and one for each argument given. For labelled arms, the field
        ``treatment_rank`` holds their order, with 0 for the control.

    Examples
    --------
    >>> from sklearn_grf import make_target
    >>> make_target([1.5, 0.2, 3.1], treatment=[1, 0, 1], treatment_hat=0.5).dtype.names
    ('outcome', 'treatment', 'treatment_hat')
    """
    given = (treatment, instrument, event, sample_weight, clusters)
    keywords = zip(FIELDS, (*given, outcome_hat, treatment_hat, instrument_hat), strict=True)
    fields = unpack_target(y, FIELDS, **dict(keywords))
    if control is not None and fields["treatment"] is None:
        raise ValueError("control names a level of the treatment, but there is no treatment.")
    arrays = {"outcome": _pack_outcome(fields["outcome"])}
    n_rows = len(arrays["outcome"])
    for name in RANKS:
        if fields[name] is not None:
            arrays |= _pack_arms(
                fields[name], name, n_rows, control if name == "treatment" else None
            )
    if fields["event"] is not None:
        arrays["event"] = as_events(fields["event"], n_rows)
    if (weights := as_weights(fields["sample_weight"], n_rows)) is not None:
        arrays["sample_weight"] = weights
    if fields["clusters"] is not None:
        arrays["clusters"] = _pack_labels(fields["clusters"], "clusters", n_rows)
    arrays |= {
        name: _pack_hat(fields[name], name, n_rows) for name in HATS if fields[name] is not None
    }
    target = np.empty(n_rows, [(name, v.dtype, v.shape[1:]) for name, v in arrays.items()])
    for name, values in arrays.items():
        target[name] = values
    return target


def _pack_outcome(values: UserData) -> Array:
    array = as_array(values)
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"y must hold a value for each row, but has the shape {array.shape}.")
    if array.ndim == 1 and array.dtype.kind != "f":  # these may be classes, which keep their type
        return _pack_labels(array, "y", len(array))
    return as_numbers(array, "y", len(array), columns=True)


def _pack_labels(values: UserData, name: str, n_rows: int) -> Array:
    codes, labels = encode_labels(values, name, n_rows)
    return labels[codes]


def _pack_arms(values: UserData, name: str, n_rows: int, control: Any) -> dict[str, Array]:
    if as_array(values).shape[1:] not in ((), (1,)) or is_dose(values, name, n_rows, control):
        return {name: as_numbers(values, name, n_rows, columns=True)}
    codes, levels = encode_arms(values, name, n_rows, control)
    labels = {name: _pack_labels(values, name, n_rows)}
    if are_two_doses(values, levels, control):
        return labels
    return labels | {RANKS[name]: codes}


def _pack_hat(values: UserData, name: str, n_rows: int) -> Array:
    shape = as_array(values).shape
    width = 1 if shape in ((), (n_rows,)) else shape[-1]
    if len(shape) == 1 and width > 100:  # not a value for each column, but too few or many rows
        width = 1
    hat = as_nuisance(values, name, n_rows, width)
    return hat[:, 0] if width == 1 else hat


def unpack_target(y: UserData, allowed: tuple[str, ...], **keywords: Any) -> dict[str, Any]:
    """Return "outcome" and every allowed argument, from `y` or a keyword; None if absent."""
    packed = _read_fields(y)
    for name, rank in RANKS.items():
        if rank in packed and name in packed:
            packed[name] = _ordered_arms(packed[name], packed.pop(rank), f"{name}_hat" in packed)
    given = {name: values for name, values in keywords.items() if values is not None}
    if twice := sorted(given.keys() & packed.keys()):
        raise ValueError(
            f"{', '.join(twice)} is given twice: in the target y and as a keyword. Drop one."
        )
    fields = packed | given
    if unknown := sorted(fields.keys() - {"outcome", *allowed}):
        raise ValueError(
            f"{', '.join(unknown)} cannot be used here, as a keyword or in the target y. Besides "
            f"the outcome, this takes {', '.join(allowed) or 'nothing'}."
        )
    return dict.fromkeys(allowed) | fields


def _read_fields(y: UserData) -> dict[str, Any]:
    if isinstance(y, np.ndarray) and y.dtype.names:
        fields = {name: y[name] for name in y.dtype.names}
        if "outcome" in fields:
            return fields
        event, *time = fields.values()
        if event.dtype.kind == "b" and len(time) == 1:  # scikit-survival's target
            return {"outcome": time[0], "event": event}
        raise ValueError(
            f"The target y has the fields {list(fields)}, but needs one named 'outcome', or else "
            "a boolean event followed by a time. make_target builds one."
        )
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and "outcome" in frame.columns:
        others = set(frame.columns) - {"outcome"}
        if not others or others & set(FIELDS):  # else they are further outcomes
            return {str(name): frame.get_column(name).to_native() for name in frame.columns}
    return {"outcome": y if y is None or hasattr(y, "shape") else as_array(y)}


def _ordered_arms(labels: UserData, ranks: UserData, settled: bool) -> pd.Categorical:
    _, first_rows, codes = np.unique(np.asarray(ranks), return_index=True, return_inverse=True)
    labels = np.asarray(labels)
    levels = labels[first_rows]
    if (levels[codes] != labels).any():
        raise ValueError("The labels in the target y no longer fit their ranks. Pack it again.")
    return (PackedArms if settled else pd.Categorical).from_codes(codes, levels, ordered=True)
