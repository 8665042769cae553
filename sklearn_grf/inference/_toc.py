"""The targeting operator characteristic (TOC) of a ranking, on plain arrays.

TOC(q) is the mean effect in the top share q of the ranking minus the overall mean effect
(Yadlowsky, Fleming, Shah, Brunskill and Wager).
"""

import numpy as np

from .._typing import Bools, Floats, Ints
from ._sample import Sample

WEIGHTINGS = ("autoc", "qini")


class Ranking:
    """Rows sorted once by falling priority, so that a subsample needs no further sort."""

    def __init__(self, scores: Floats, priorities: Floats, weights: Floats) -> None:
        self.order = np.argsort(priorities)[::-1]
        self.weights = weights[self.order]
        # The TOC ignores a shift of the scores, and centring keeps running sums accurate.
        self.gains = self.weights * (scores[self.order] - np.average(scores, weights=weights))
        ranked = priorities[self.order]
        steps = ranked[1:] != ranked[:-1]
        self.tie_groups = None if steps.all() else np.concatenate([[0], np.cumsum(steps)])

    def evaluate(self, weighting: str, shares: Floats, kept: Ints | slice = slice(None)) -> Floats:
        """Return the RATE and then the TOC at ``shares``, on the ``kept`` sorted positions."""
        weights, gains = self.weights[kept], self.gains[kept]
        if self.tie_groups is not None:
            groups = self.tie_groups[kept]
            if groups[0] == groups[-1]:
                return np.zeros(1 + len(shares))
            weights, gains = _share_among_ties(groups, weights, gains)
        reached, gained = _running_sum(weights), _running_sum(gains)
        total = reached[-1]
        mean = gained[-1] / total
        if weighting == "autoc":
            rate = weights @ (gained[1:] / reached[1:]) / total - mean
        else:
            rate = (weights @ gained[1:] - mean * (weights @ reached[1:])) / total**2
        curve = np.interp(shares * total, reached, gained) / (shares * total) - mean
        return np.concatenate([[rate], curve])


def evaluate_on_halves(
    rankings: list[Ranking],
    sample: Sample,
    weighting: str,
    shares: Floats,
    n_resamples: int,
    rng: np.random.Generator,
) -> Floats:
    """Return ``Ranking.evaluate`` on random halves of the units, as (resamples, rankings, ...).

    All rankings share the draws, so differences between them are paired.
    """
    units = [r.order if sample.units is None else sample.units[r.order] for r in rankings]
    replicates = np.empty((n_resamples, len(rankings), 1 + len(shares)))
    for replicate in replicates:
        drawn = draw_half(sample.n_units, rng)
        for index, ranking in enumerate(rankings):
            kept = np.flatnonzero(drawn.take(units[index]))
            replicate[index] = ranking.evaluate(weighting, shares, kept)
    return replicates


def draw_half(n_units: int, rng: np.random.Generator) -> Bools:
    """Mark a uniformly random ``n_units // 2`` of the units.

    Tossing coins and turning over a random few to even the count treats all units alike, and is
    several times cheaper than a shuffle.
    """
    random_bytes = rng.bit_generator.random_raw(n_units // 64 + 1).view(np.uint8)
    drawn = np.unpackbits(random_bytes, count=n_units).view(bool)
    surplus = np.count_nonzero(drawn) - n_units // 2
    too_many = np.flatnonzero(drawn if surplus > 0 else ~drawn)
    drawn[rng.choice(too_many, abs(surplus), replace=False, shuffle=False)] = surplus < 0
    return drawn


def _share_among_ties(groups: Ints, weights: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """Give tied rows equal parts of their group's totals, so that their order cannot matter."""
    edges = np.concatenate([[0], np.flatnonzero(groups[1:] != groups[:-1]) + 1, [len(groups)]])
    starts, sizes = edges[:-1], np.diff(edges)
    return (
        np.repeat(np.add.reduceat(weights, starts) / sizes, sizes),
        np.repeat(np.add.reduceat(gains, starts) / sizes, sizes),
    )


def _running_sum(values: Floats) -> Floats:
    sums = np.empty(len(values) + 1)
    sums[0] = 0.0
    np.cumsum(values, out=sums[1:])
    return sums
