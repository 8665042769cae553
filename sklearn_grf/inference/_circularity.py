"""Catch priorities that were learned from the rows that they are evaluated on."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .._evidence import Evidence
from .._typing import Floats, Ints
from ._inputs import as_forest_input, is_constant

# Agreeing on the order of this many rows is no accident, and predicting them is cheap.
_PROBE_ROWS = 500


def refuse_own_predictions(
    forest: Any, evidence: Evidence, rows: Ints, priorities: Floats, contrasts: Floats
) -> None:
    """Raise if a column of ``priorities`` is a monotone function of the forest's own effects."""
    features = None
    for rule in priorities.T:
        probe = _probe_positions(rule)
        rule, probed_rows = rule[probe], rows[probe]
        if is_constant(rule):
            continue
        features = forest._training_features() if features is None else features
        probed = features.take(probed_rows)
        in_sample = forest._predict_with_noise(as_forest_input(forest, probed))[0]
        for kind, effects in (
            ("out-of-bag", evidence.effects[probed_rows]),
            ("in-sample", in_sample),
        ):
            for own in _summaries(effects.reshape(len(rule), -1), contrasts):
                # A forest may find the very order of one feature, which is still a fair rule.
                if _is_monotone_in(rule, own) and (
                    np.array_equal(rule, own) or not _follows_one_feature(rule, probed)
                ):
                    raise ValueError(
                        f"priorities are this forest's own {kind} predictions, or a monotone "
                        "function of them. They depend on the outcomes that would evaluate them, "
                        "which voids the standard error. Use heterogeneity_test(forest), which "
                        "splits the rows for you, or take priorities from a model fitted on "
                        "other rows."
                    )


def _probe_positions(rule: Floats) -> Ints:
    """Return evenly spread positions and both extremes, so that a rare flag is among them."""
    spread = np.linspace(0, len(rule) - 1, min(len(rule), _PROBE_ROWS)).astype(np.intp)
    extremes = [np.flatnonzero(rule == end)[:20] for end in (rule.min(), rule.max())]
    return np.unique(np.concatenate([spread, *extremes]))


def _summaries(effects: Floats, contrasts: Floats) -> list[Floats]:
    """Return the usual ways to reduce (n, effects) predictions to one priority."""
    if effects.shape[1] == 1:
        return [effects[:, 0]]
    differences = [first - second for first, second in combinations(effects.T, 2)]
    return [*effects.T, *(effects @ contrasts).T, *differences, effects.max(1), effects.sum(1)]


def _is_monotone_in(values: Floats, key: Floats) -> bool:
    order = np.argsort(key)
    steps = np.diff(values[order])
    if steps[np.diff(key[order]) == 0].any():
        return False
    return bool((steps >= 0).all() or (steps <= 0).all())


def _follows_one_feature(rule: Floats, features: pd.DataFrame) -> bool:
    for _, column in features.items():
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(dtype=float)
            observed = ~np.isnan(values)
            if observed.mean() > 0.5 and _is_monotone_in(rule[observed], values[observed]):
                return True
            continue
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        is_function_of_level = len(set(zip(codes, rule, strict=True))) == len(levels)
        if is_function_of_level and len(levels) <= len(rule) / 2:
            return True
    return False
