"""Read survival curves off a forest."""

from typing import NamedTuple

import numpy as np

from ._member_model import MemberModel
from ._tree._curves import Curves
from ._tree._kernel import Neighbours
from ._typing import Bools, Floats


class CurveRequest(NamedTuple):
    times: Floats
    nelson_aalen: bool = False
    integrate: bool = False


def read_curves(
    model: MemberModel, neighbours: Neighbours, request: CurveRequest, spread: bool
) -> tuple[Floats, ...]:
    """S(t), or its integral from 0 to t, at increasing times."""
    data, indices, indptr = neighbours.weights()
    weights = 1.0 if model.weights is None else model.weights[indices]
    if model.weights is not None:
        data *= weights  # hazards are ratios, so the weights need not sum to 1
    curves = Curves((data, indices, indptr), model.outcome, model.event, request.nelson_aalen)
    if not (spread or request.integrate):
        return (curves.survival(request.times),)
    results = np.empty((1 + spread, len(indptr) - 1, len(request.times)))
    for column, time in enumerate(request.times):
        results[0, :, column], influence = curves.summary(time, request.integrate)
        if spread:
            unit = (time or 1) if request.integrate else 1  # keeps single precision in range
            scores = neighbours.scores(influence * (weights / unit), indices, indptr)
            results[1, :, column] = unit * np.sqrt(model.variance(scores)[0])
    return tuple(results)


def alpha_for_events(alpha: float, event: Bools) -> float:
    """Scale `alpha` down where under half of the rows have an event.

    Each child of a split needs `alpha` times the node's rows in events, so with events in under
    twice that share of the rows no tree could split at all.
    """
    return alpha * min(1.0, 2 * float(event.mean()))
