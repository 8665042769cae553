"""The rank-weighted average treatment effect (RATE)."""

import numpy as np

from .._typing import Floats
from ._toc import WEIGHTINGS, Ranking


def rate_estimate(scores: Floats, priorities: Floats, weights: Floats, weighting: str) -> float:
    """Return the RATE of finite 1-D arrays, without a standard error. Weights may be 0."""
    if weighting not in WEIGHTINGS:
        raise ValueError(f"weighting must be one of {WEIGHTINGS}, got {weighting!r}.")
    used = weights > 0
    ranking = Ranking(scores[used], priorities[used], weights[used] / weights.sum())
    return float(ranking.evaluate(weighting, shares=np.empty(0))[0])
