"""Saved models: plain containers and arrays under a format version, checked when loaded.

A saved model names no private module. Its records are found by the names in RECORDS, which are
part of the format. A change of format raises FORMAT_VERSION and migrates older states in `load`.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from ._centring import Observed, Variable
from ._consistency import check_fitted_state
from ._data import Data
from ._equation import System
from ._features import FeatureEncoding
from ._growth import Recipe
from ._local import LocalForest
from ._member_model import MemberModel
from ._model import MomentModel
from ._refine._blend import Blend, Mix, Slopes
from ._refine._terms import Additive
from ._sampling import Sampling
from ._task import Splitting
from ._tree._layout import Trees
from ._variance import VarianceMethod
from ._weights import MemberForest

FORMAT_VERSION = 1
RECORDS: dict[str, Any] = {
    "additive": Additive,
    "blend": Blend,
    "data": Data,
    "encoding": FeatureEncoding,
    "local_forest": LocalForest,
    "member_forest": MemberForest,
    "member_model": MemberModel,
    "mix": Mix,
    "moment_model": MomentModel,
    "observed": Observed,
    "recipe": Recipe,
    "sampling": Sampling,
    "slopes": Slopes,
    "splitting": Splitting,
    "system": System,
    "trees": Trees,
    "variable": Variable,
    "variance": VarianceMethod,
}
_NAMES = {record: name for name, record in RECORDS.items()}


def _to_plain(value: Any) -> Any:
    if type(value) in _NAMES:
        parts = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"record": _NAMES[type(value)], **parts}
    if type(value) in (list, tuple):
        return type(value)(map(_to_plain, value))
    return value


def _from_plain(value: Any) -> Any:
    if type(value) is dict and "record" in value:
        parts = {name: _from_plain(part) for name, part in value.items() if name != "record"}
        return RECORDS[value["record"]](**parts)
    if type(value) in (list, tuple):
        return type(value)(map(_from_plain, value))
    if type(value) in (np.ndarray, np.memmap):
        # pickle's out-of-band buffers start anywhere, and NumPy calls any packed record aligned.
        return np.array(value) if value.ctypes.data % 8 else np.asarray(value)
    return value


def save(state: dict[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION} | {k: _to_plain(v) for k, v in state.items()}


def load(saved: dict[str, Any]) -> dict[str, Any]:
    version = saved.get("format_version")
    if version != FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format version {version}, and this release of sklearn_grf "
            f"reads version {FORMAT_VERSION}. Upgrade sklearn_grf to load it."
        )
    try:
        state = {k: _from_plain(v) for k, v in saved.items() if k != "format_version"}
        if "_fitted_names" in state:
            check_fitted_state(state)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The saved model is corrupt or inconsistent: {error}") from error
    return state


def same_state(first: Any, second: Any) -> bool:
    first, second = _to_plain(first), _to_plain(second)
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        first, second = list(first.items()), list(second.items())
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same_state, first, second))
    return bool(np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f"))
