"""How many units each tree draws, and from which seeds."""

import math
from dataclasses import dataclass

import numpy as np

from ._data import Data
from ._parallel import even_slices
from ._tree._layout import TREE
from ._typing import Array, Ints


def derive_seed(seed: int, purpose: str) -> int:
    """Return the seed of an independent stream."""
    return int(np.random.SeedSequence([seed, *purpose.encode()]).generate_state(1, np.uint64)[0])


@dataclass(frozen=True)
class Plan:
    """The sizes of each draw, in units: clusters, or rows when there are none."""

    unit_start: Ints
    unit_rows: Ints
    n_units: int
    bag_size: int
    tree_size: int
    split_size: int  # equal to tree_size without honesty
    rows_per_unit: int
    most_rows: int  # of one tree's splitting or estimation part

    @property
    def filling_share(self) -> float:
        """The share of the units that fills a tree's leaves."""
        return (self.tree_size - self.split_size or self.tree_size) / self.n_units

    def batches(self, n_trees: int) -> list[slice]:
        """Enough work to hide Python's overhead, little enough to share out and to interrupt."""
        n_rows = len(self.unit_rows)
        most = min(max(n_trees // 32, 50_000 // n_rows), 200_000 // n_rows, 32)
        pairs = even_slices(-(-n_trees // 2), max(1, most // 2))  # a little bag is drawn once
        return [slice(2 * part.start, 2 * part.stop) for part in pairs]


@dataclass(frozen=True)
class Sampling:
    max_samples: float = 0.5
    honest: bool = True
    honest_fraction: float = 0.5
    trees_per_bag: int = 1

    def plan(self, data: Data) -> Plan:
        units = data.units[data.active]
        sizes = np.bincount(units)
        n_units = len(sizes)
        bag_size, tree_size = self._draw_sizes(n_units)
        split_size = (
            math.ceil(self.honest_fraction * tree_size - 1e-9) if self.honest else tree_size
        )
        if split_size < 1 or (self.honest and split_size >= tree_size):
            kind = "sample(s) of positive weight" if data.clusters is None else "cluster(s)"
            raise ValueError(
                f"With {n_units} {kind}, a tree draws {tree_size}: too few to have one that "
                "chooses splits and another that fills leaves. Use more data, a larger "
                "max_samples or a smaller honest_fraction."
            )
        rows_per_unit = int(sizes.min() if data.equalize else sizes.max())
        most_rows = min(len(units), rows_per_unit * max(split_size, tree_size - split_size))
        unit_rows = data.active[np.argsort(units, kind="stable")]
        unit_start = np.concatenate([[0], sizes.cumsum()])
        return Plan(
            unit_start,
            unit_rows,
            n_units,
            bag_size,
            tree_size,
            split_size,
            rows_per_unit,
            most_rows,
        )

    def _draw_sizes(self, n_units: int) -> tuple[int, int]:
        is_count = isinstance(self.max_samples, int | np.integer)
        most = n_units if self.trees_per_bag == 1 else n_units / 2
        wanted = self.max_samples if is_count else self.max_samples * n_units
        if wanted > most:
            raise ValueError(
                f"max_samples={self.max_samples} asks for {wanted:g} of {n_units} rows or "
                f"clusters, but a tree can draw at most {int(most)}. Little bags take half the "
                "data; ci_group_size=1 allows all of it."
            )
        if self.trees_per_bag == 1:
            return (int(wanted + 1e-9),) * 2
        half = n_units // 2
        return half, int(wanted) if is_count else math.ceil(2 * self.max_samples * half - 1e-9)

    def seeded_table(self, n_trees: int, seed: int) -> Array:
        """Return records for whole bags of trees. A longer table begins with a shorter one."""
        n_bags = -(-n_trees // self.trees_per_bag)
        seeds = np.random.PCG64(seed).random_raw((n_bags, 1 + self.trees_per_bag))
        table = np.zeros(n_bags * self.trees_per_bag, TREE)
        table["bag_seed"] = seeds[:, 0].repeat(self.trees_per_bag)
        table["tree_seed"] = seeds[:, 1:].ravel()
        return table
