"""Grow honest trees in batches, fill their leaves and join the batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ._data import Data, Training
from ._parallel import Workers
from ._presort import Presorted
from ._sampling import Plan, Sampling
from ._task import Labeling, Splitting, Task
from ._tree._grow import grow
from ._tree._layout import RowLists, Trees
from ._tree._leaves import leaf_means, leaf_members, prune
from ._tree._route import route
from ._tree._sample import draw
from ._typing import Array, Floats, Ints

# Counting in bins beats partitioning every feature's order when features are many, unless nodes
# get tiny, and also when a node tries few of them. Small fits gain too little to give up exactness.
BINNED_FEATURES, BINNED_PARENT, BINNED_ROWS, WIDE = 15, 10, 4000, 3


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a forest's trees, given the data."""

    n_trees: int
    seed: int
    sampling: Sampling = field(default_factory=Sampling)
    splitting: Splitting = field(default_factory=Splitting)


class Filled(NamedTuple):
    """Trees, their estimation rows, and the leaf of each."""

    trees: Trees
    lists: RowLists
    leaves: Ints


class Grown(NamedTuple):
    """Trees and the arrays that describe their leaves."""

    trees: Trees
    arrays: tuple[Array, ...]


def with_means(filled: Filled, values: Floats) -> Grown:
    return Grown(filled.trees, (leaf_means(*filled, values),))


def with_members(filled: Filled, labels: Ints) -> Grown:
    return Grown(filled.trees, leaf_members(*filled, labels))


class _Filling(NamedTuple):
    X: Floats
    plan: Plan
    min_leaf_rows: int
    finish: Callable[[Filled, Any], Any]
    argument: Any


def _grow_batch(shared: tuple[_Filling, Presorted, Task], table: Array) -> Any:
    (job, features, task), table = shared, table.copy()
    splitting_rows, estimation_rows = draw(table, job.plan)
    trees = grow(table, splitting_rows, features, task)
    leaves = route(trees, job.X, estimation_rows)
    trees = prune(trees, estimation_rows, leaves, job.min_leaf_rows)
    return job.finish(Filled(trees, estimation_rows, leaves), job.argument)


def _bins_pay(data: Data, task: Task, splitting: Splitting) -> bool:
    n_numeric = np.count_nonzero(data.n_levels == 0)
    is_wide = n_numeric > WIDE * splitting.mean_features(len(data.n_levels))
    is_large = len(data.active) >= BINNED_ROWS and task.smallest_parent >= BINNED_PARENT
    return bool(n_numeric >= BINNED_FEATURES and (is_wide or is_large))


def grow_batches(
    training: Training,
    labeling: Labeling,
    recipe: Recipe,
    finish: Callable[[Filled, Any], Any],
    argument: Any,
    old: Grown | None = None,
    label: str = "Growing trees",
) -> Iterator[Any]:
    """Yield any `old` trees, then `finish(batch, argument)` for each batch of the others."""
    data = training.data
    plan, task = recipe.sampling.plan(data), Task(labeling, recipe.splitting, data.X.shape[1])
    binned = _bins_pay(data, task, recipe.splitting)
    features = training.binned_features if binned else training.sorted_features
    if labeling.needs_order:
        features = features.with_order(labeling.columns[:, 0], data.active)
    job = _Filling(data.X, plan, int(recipe.splitting.prune), finish, argument), features, task
    kept, n_kept = ([old], len(old.trees)) if old else ([], 0)
    table = recipe.sampling.seeded_table(recipe.n_trees, recipe.seed)[n_kept:]
    batches = [table[which] for which in plan.batches(len(table))]
    return chain(kept, training.workers.map(_grow_batch, job, batches, label))


def _refill_batch(shared: tuple[_Filling, Trees], which: slice) -> Any:
    job, trees = shared[0], shared[1][which]
    trees = replace(trees, table=trees.table.copy())
    trees.table["leaf_start"] -= trees.table["leaf_start"][0]
    _, lists = draw(trees.table, job.plan)
    leaves = route(trees, job.X, lists)
    if leaves.min() < 0:
        raise ValueError("The forest's trees do not match its training data.")
    if job.min_leaf_rows:
        trees = prune(trees, lists, leaves, job.min_leaf_rows)
        leaves = route(trees, job.X, lists)
    return job.finish(Filled(trees, lists, leaves), job.argument)


def refill(
    trees: Trees,
    data: Data,
    sampling: Sampling,
    workers: Workers,
    finish: Callable[[Filled, Any], Any],
    argument: Any,
    min_leaf_rows: int = 0,
) -> Iterator[Any]:
    """Like `grow_batches` for grown trees, whose estimation rows are redrawn from their seeds."""
    plan = sampling.plan(data)
    job = _Filling(data.X, plan, min_leaf_rows, finish, argument), trees
    return workers.map(_refill_batch, job, plan.batches(len(trees)), "Filling")


def _append(whole: Array, part: Array) -> None:
    # Resizing in place spares the second copy of the forest that concatenating would hold.
    size = len(whole)
    whole.resize((size + len(part), *part.shape[1:]), refcheck=False)
    # As bytes, because NumPy copies records field by field.
    whole[size:].view(np.uint8)[...] = part.view(np.uint8)


def join(batches: Iterable[Grown]) -> Grown:
    wholes: list[Array] = []
    n_leaves = 0
    for trees, arrays in batches:
        parts = [trees.table.copy(), trees.nodes, trees.level_sets, *arrays]
        wholes = wholes or [np.empty(0, part.dtype) for part in parts]
        parts[0]["node_start"] += len(wholes[1])
        parts[0]["level_start"] += len(wholes[2])
        parts[0]["leaf_start"] += n_leaves
        n_leaves += int(trees.table["n_leaves"].sum())
        for whole, part in zip(wholes, parts, strict=True):
            _append(whole, part)
    return Grown(Trees(*wholes[:3]), tuple(wholes[3:]))


def split_importances(trees: Trees, n_features: int) -> Floats:
    """Each feature's share of the splits at the first four depths, weighted by 1 / depth²."""
    importances = np.zeros(n_features)
    starts, codes = trees.table["node_start"], trees.table["root"]
    for depth in range(1, 5):
        starts, codes = starts[codes >= 0], codes[codes >= 0]
        nodes = trees.nodes[starts + codes]
        counts = np.bincount(nodes["feature"], minlength=n_features)
        importances += counts / max(1, len(nodes)) / depth**2
        starts, codes = np.tile(starts, 2), np.concatenate([nodes["left"], nodes["right"]])
    return importances / (importances.sum() or 1)
