"""Turn per-tree scores into the variance of a forest's estimate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import erfcx

from ._data import Data
from ._parallel import slices
from ._sampling import Sampling
from ._tree._collect import bag_sums
from ._tree._layout import Trees
from ._tree._sample import out_of_bag
from ._typing import Array, Floats


def positive_posterior_mean(estimate: Floats, error: Floats) -> Floats:
    """The mean of V given estimate ~ N(V, error²), with a flat prior on V >= 0."""
    z = estimate / np.where(error > 0, error, 1)
    return error * (z + np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2)))  # pdf / cdf, without underflow


@dataclass(frozen=True)
class VarianceMethod:
    trees_per_bag: int
    # For the jackknife: the scaled covariance of two bags' membership, 0 for a bag with itself.
    overlaps: Array | None = None

    @classmethod
    def of(cls, trees: Trees, data: Data, sampling: Sampling, jackknife: bool) -> Self:
        if not jackknife:
            return cls(sampling.trees_per_bag)
        plan, trees_per_bag = sampling.plan(data), sampling.trees_per_bag
        n, share = plan.n_units, plan.tree_size / plan.n_units
        if share == 1:
            raise ValueError('variance_method="jackknife" needs max_samples below 1.')
        n_bags = len(trees) // trees_per_bag
        overlaps = np.zeros((n_bags, n_bags))
        for part in slices(n, 2048):
            units = np.arange(part.start, part.stop, dtype=np.int32)
            rows, starts, offsets = out_of_bag(trees.table, units)
            absent = np.zeros((n_bags, len(units)), np.float32)
            for tree, (start, size) in enumerate(zip(starts, np.diff(offsets), strict=True)):
                absent[tree // trees_per_bag, rows[start : start + size]] += 1
            overlaps += absent @ absent.T  # whole numbers, so exact
        overlaps = overlaps / trees_per_bag**2 - n * (1 - share) ** 2
        np.fill_diagonal(overlaps, 0)  # these terms are the Monte Carlo bias
        return cls(trees_per_bag, (overlaps * (n - 1) / n / (1 - share) ** 2).astype(np.float32))

    def check(self, n_trees: int) -> None:
        if self.overlaps is None and self.trees_per_bag == 1:
            raise ValueError(
                "Standard errors need a forest fitted with ci_group_size of at least 2."
            )
        if n_trees < 2 * self.trees_per_bag:
            raise ValueError(
                f"Standard errors compare bags of trees, but the {n_trees} trees make only one. "
                "Raise n_estimators."
            )

    def __call__(self, scores: Array) -> tuple[Floats, Floats]:
        """Return the sampling and Monte Carlo variances for (trees, rows) scores.

        Either is NaN for a row with fewer than two bags to compare.
        """
        size = self.trees_per_bag
        n_whole, totals, squares, n_bags, all_totals, n_trees = bag_sums(scores, size)
        n_whole[n_whole < 2], n_bags[n_bags < 2] = np.nan, np.nan
        n_trees[np.isnan(n_bags)] = np.nan
        noise = all_totals / n_trees**2 * n_bags / (n_bags - 1)
        if self.overlaps is not None:
            bags = np.nan_to_num(scores).reshape(-1, size, scores.shape[1]).sum(axis=1)
            pairs = n_trees**2 * (n_bags - 1) / n_bags
            estimate = np.einsum("gr,gr->r", bags, self.overlaps @ bags, dtype=float) / pairs
            typical_overlap = np.sqrt(np.square(self.overlaps[0], dtype=float).mean())
            return positive_posterior_mean(estimate, np.sqrt(2) * typical_overlap * noise), noise
        if size == 1:
            return np.full_like(noise, np.nan), noise
        between = totals / size**2 / n_whole
        within = (squares / size / n_whole - between) / (size - 1)
        error = np.maximum(between, within) * np.sqrt(2 / n_whole)
        return positive_posterior_mean(between - within, error), noise
