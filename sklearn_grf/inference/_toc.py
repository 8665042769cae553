"""The targeting operator characteristic (TOC) of a ranking, on plain arrays.

TOC(q) is the mean effect in the top share q of the ranking minus the overall mean effect
(Yadlowsky, Fleming, Shah, Brunskill and Wager).
"""

import numpy as np

from .._typing import Array, Bools, Floats, Ints
from ._sample import Sample

WEIGHTINGS = ("autoc", "qini")
_BLOCK_DRAWS = 2**22  # bounds the memory of the coin tosses


class Ranking:
    """Rows sorted once by falling priority, so that a subsample needs no further sort."""

    def __init__(self, scores: Floats, priorities: Floats, weights: Floats) -> None:
        self.order = np.argsort(priorities)[::-1]
        # The TOC ignores a shift of the scores, and centring keeps running sums accurate.
        gains = weights * (scores - np.average(scores, weights=weights))
        # As one complex number, a row's weight and gain are gathered and summed in one pass.
        self.pairs = (weights + 1j * gains)[self.order]
        ranked = priorities[self.order]
        steps = ranked[1:] != ranked[:-1]
        self.tie_groups = None if steps.all() else np.concatenate([[0], np.cumsum(steps)])

    def evaluate(self, weighting: str, shares: Floats, kept: Ints | None = None) -> Floats:
        """Return the RATE and then the TOC at ``shares``, on the ``kept`` sorted positions."""
        pairs = self.pairs if kept is None else self.pairs.take(kept)
        if self.tie_groups is not None:
            groups = self.tie_groups if kept is None else self.tie_groups.take(kept)
            if groups[0] == groups[-1]:
                return np.zeros(1 + len(shares))
            pairs = _share_among_ties(groups, pairs)
        sums = np.empty(len(pairs) + 1, dtype=complex)
        sums[0] = 0
        pairs.cumsum(out=sums[1:])
        weights, reached, gained = pairs.real, sums.real, sums.imag
        total = reached[-1]
        mean = gained[-1] / total
        if weighting == "autoc":
            rate = weights @ (gained[1:] / reached[1:]) / total - mean
        else:
            rate = (weights @ gained[1:] - mean * (weights @ reached[1:])) / total**2
        tops = shares * total
        return np.concatenate([[rate], np.interp(tops, reached, gained) / tops - mean])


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
    block_size = max(1, _BLOCK_DRAWS // sample.n_units)
    for start in range(0, n_resamples, block_size):
        block = replicates[start : start + block_size]
        for replicate, drawn in zip(
            block, draw_halves(len(block), sample.n_units, rng), strict=True
        ):
            for index, ranking in enumerate(rankings):
                (kept,) = drawn.take(units[index]).nonzero()
                replicate[index] = ranking.evaluate(weighting, shares, kept)
    return replicates


def draw_halves(n_draws: int, n_units: int, rng: np.random.Generator) -> Bools:
    """Mark a uniformly random ``n_units // 2`` of the units in each of ``n_draws`` rows.

    Tossing coins and then turning over random ones until the count is right treats all units
    alike, and is many times cheaper than a shuffle.
    """
    random_bytes = rng.bit_generator.random_raw(n_draws * n_units // 64 + 1).view(np.uint8)
    coins = np.unpackbits(random_bytes, count=n_draws * n_units).view(bool)
    halves = coins.reshape(n_draws, n_units)
    surplus = np.array([np.count_nonzero(half) for half in halves]) - n_units // 2
    while surplus.any():
        # No draw tries more coins than it has to turn, so none overshoots.
        owners = np.repeat(np.arange(n_draws), np.abs(surplus))
        tried = np.sort(owners * n_units + rng.integers(n_units, size=len(owners)))
        turned = (coins[tried] == (surplus[owners] > 0)) & (np.diff(tried, prepend=-1) > 0)
        coins[tried[turned]] ^= True
        surplus -= np.sign(surplus) * np.bincount(owners[turned], minlength=n_draws)
    return halves


def _share_among_ties(groups: Ints, values: Array) -> Array:
    """Give tied rows equal parts of their group's total, so that their order cannot matter."""
    edges = np.concatenate([[0], np.flatnonzero(groups[1:] != groups[:-1]) + 1, [len(groups)]])
    sizes = edges[1:] - edges[:-1]
    return np.repeat(np.add.reduceat(values, edges[:-1]) / sizes, sizes)
