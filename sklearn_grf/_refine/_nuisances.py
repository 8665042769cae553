"""The built-in nuisance model: an additive model, a forest, and a forest on what the first left."""

from operator import itemgetter

import numpy as np

from .._data import Training, location_and_scale
from .._oob_regression import forest_regression
from .._sampling import derive_seed
from .._typing import Floats
from ._additive import Basis
from ._stacking import stack

MOST_ROWS = 40_000  # for the additive model; the forests pick up what more rows would show
PRIOR, PRIOR_DEVIATION = np.array([0.7, 0.15, 0.3]), 0.35
LINKS = -0.1, -0.25, 1.0, 1.2, 1.5, 2.0, 3.0
LARGEST_SCORE = 6  # bounds probabilities away from 0 and 1


class Regressions:
    def __init__(self, training: Training) -> None:
        self.training, self.weights = training, training.data.row_weights()

    def means(self, targets: Floats, seed: int) -> Floats:
        """Predict each column of the (n, D) targets without a row's own unit."""
        data, basis = self.training.data, Basis.of(self.training, MOST_ROWS)
        location, scale = location_and_scale(targets, self.weights)
        targets, ones = (targets - location) / scale, np.ones(len(data))
        additive = np.column_stack(
            [basis.fit(t, ones).out_of_fold(self.training) for t in targets.T]
        )
        forests = [
            forest_regression(self.training, values, derive_seed(seed, name), coarseness=2)
            for name, values in (("plain", targets), ("boosted", targets - additive))
        ]
        blends = []
        for target, parts in zip(
            targets.T, np.transpose([additive, *forests], (2, 0, 1)), strict=True
        ):
            parts = parts - np.average(parts, axis=1, weights=self.weights)[:, None]
            blends.append(
                np.einsum("c,cn->n", stack(data, parts, target, PRIOR, PRIOR_DEVIATION)[-1], parts)
            )
        return location + scale * np.column_stack(blends)

    def probabilities(self, indicators: Floats, seed: int) -> Floats:
        """Like `means` for the indicators of all arms but the control, inside (0, 1).

        Of a few links from the linear estimates, the likeliest is taken: near the identity with a
        soft floor, or logistic with some slope.
        """
        received, linear = (
            np.vstack([1 - v.sum(axis=1), v.T]) for v in (indicators, self.means(indicators, seed))
        )
        shares = np.average(received, axis=1, weights=self.weights)[:, None].clip(1e-12)
        active = self.training.data.active
        rows = active[:: -(-len(active) // 20_000)]
        weights = self.weights[rows] / self.weights[rows].sum()
        relative, received = linear.take(rows, 1) / shares, received.take(rows, 1) * weights

        def fit(link: float) -> tuple[float, float, Floats]:
            odds, factors = np.exp(_scores(relative, link)), shares
            for _ in range(4):  # match the share of each arm
                fitted = np.einsum("an,n->a", _normalise(odds * factors), weights)
                factors = factors * shares / fitted[:, None]
            return (received * np.log(_normalise(odds * factors))).sum(), link, factors

        fits = self.training.workers.for_values(5 * received.size).on_threads(fit, LINKS)
        _, link, factors = max(fits, key=itemgetter(0))
        return _normalise(np.exp(_scores(linear / shares, link)) * factors)[1:].T


def _normalise(odds: Floats) -> Floats:
    return odds / odds.sum(axis=0)


def _scores(relative: Floats, link: float) -> Floats:
    """A negative link is the height of a soft floor, a positive one a logistic slope."""
    if link < 0:
        scores = np.log((relative + np.sqrt(relative**2 + 4 * link**2)) / 2)
    else:
        scores = link * (relative - 1)
    return LARGEST_SCORE * np.tanh(scores / LARGEST_SCORE)
