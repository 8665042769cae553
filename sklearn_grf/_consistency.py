"""Check a loaded model's arrays against each other, since the engine checks no bounds."""

from typing import Any

import numpy as np

from ._data import Data
from ._features import FeatureEncoding
from ._local import LocalForest
from ._member_model import MemberModel
from ._model import MomentModel
from ._tree._check import trees_are_sound
from ._tree._layout import NODE, TREE, Trees
from ._typing import Array, Ints


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit together")


def _within(indices: Array, size: int) -> bool:
    return bool(indices.size == 0 or (indices.min() >= 0 and indices.max() < size))


def _check_trees(trees: Trees, n_levels: Ints, n_leaves: int) -> None:
    dtypes = trees.table.dtype, trees.nodes.dtype, trees.level_sets.dtype
    _require(dtypes == (TREE, NODE, np.uint64) and trees.level_sets.ndim == 1, "tree arrays")
    _require(trees_are_sound(trees, n_levels, n_leaves), "tree arrays")


def _check_moments(forest: LocalForest, n_levels: Ints) -> None:
    system, (n_leaves, width) = forest.system, forest.leaf_moments.shape
    _check_trees(forest.trees, n_levels, n_leaves)
    size, n_moments = len(system.left), width + (not system.weighted)
    _require(system.left.shape == (size, size) and len(system.right) == size, "equations")
    _require(_within(system.left, n_moments) and _within(system.right, n_moments), "leaf arrays")


def _check_moment_model(model: MomentModel, n_levels: Ints) -> None:
    forest = model.forest
    _check_moments(forest, n_levels)
    shape = forest.system.n_treatments, forest.system.right.shape[1]
    _require(model.scale.shape == shape and forest.overall.size == model.scale.size, "equations")
    if model.blend is not None and model.blend.linear is not None:
        _check_moments(model.blend.linear, n_levels)


def _check_members(model: MemberModel, n_levels: Ints) -> None:
    forest, starts = model.forest, model.forest.member_start
    _check_trees(forest.trees, n_levels, len(starts) - 1)
    _require(starts[0] == 0 and starts[-1] == len(forest.members), "leaf arrays")
    _require(
        (starts[1:] > starts[:-1]).all() and _within(forest.members, forest.n_labels), "leaf arrays"
    )
    columns = [
        c for c in (model.outcome, model.weights, model.event, model.counts) if c is not None
    ]
    _require(all(column.shape == (forest.n_labels,) for column in columns), "outcomes and leaves")
    _require(not np.isnan(model.outcome).any(), "outcomes and leaves")


def _check_encoding(encoding: FeatureEncoding) -> None:
    # A level beyond a feature's count would be looked up outside its node's set of levels.
    _require(len(encoding.n_levels) == len(encoding.levels), "features")
    for count, levels in zip(encoding.n_levels, encoding.levels, strict=True):
        _require(count == 0 or (levels is not None and len(levels) <= count), "categories")


def _check_data(data: Data, n_levels: Ints) -> None:
    _require(data.X.shape[1] == len(n_levels) and (data.n_levels == n_levels).all(), "features")
    for column in np.flatnonzero(n_levels):
        _require(_within(np.nan_to_num(data.X[:, column]), n_levels[column]), "categories")
    columns = [column for column in (data.weights, data.clusters) if column is not None]
    _require(all(column.shape == (len(data),) for column in columns), "training rows")
    _require(data.clusters is None or _within(data.clusters, len(data)), "training rows")


def check_fitted_state(state: dict[str, Any]) -> None:
    encoding, model, data = state["_encoding"], state["_model"], state["_data"]
    _check_encoding(encoding)
    n_levels = np.asarray(encoding.n_levels, np.int32)
    if data is not None:
        _check_data(data, n_levels)
    if state["_split_columns"] is not None:
        n_levels = n_levels[state["_split_columns"]]
    if isinstance(model, MemberModel):
        _check_members(model, n_levels)
    else:
        _check_moment_model(model, n_levels)
    bag_size = model.variance.trees_per_bag
    _require(bag_size == state["_recipe"].sampling.trees_per_bag, "bags of trees")
    _require(bag_size >= 1 and len(model.forest.trees) % bag_size == 0, "bags of trees")
