"""Estimates that need the outcomes in each leaf, not only their moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ._data import Training
from ._growth import Recipe, grow_batches, join, with_members
from ._parallel import Workers
from ._query import Query, map_blocks
from ._task import Labeling
from ._tree._kernel import Neighbours
from ._tree._layout import FIRST_LEAF, TREE
from ._typing import Array, Floats, Ints
from ._variance import VarianceMethod
from ._weights import MemberForest

# Returns (rows, T) estimates and, if the flag is set, their standard errors.
Reader = Callable[["MemberModel", Neighbours, Any, bool], tuple[Floats, ...]]


class _Reading(NamedTuple):
    model: "MemberModel"
    reader: Reader
    argument: Any
    spread: bool


def _read_block(job: _Reading, query: Query) -> tuple[Array, ...]:
    neighbours = job.model.forest.neighbours(query)
    served = np.asarray(neighbours.n_usable) > 0
    return served, *job.reader(job.model, neighbours, job.argument, job.spread)


@dataclass(frozen=True)
class MemberModel:
    """Members are labelled by the rank of their outcome, so that sorted weights are too.

    Rows that agree in outcome, event and weight share a label, which shortens lists of weights.
    """

    forest: MemberForest
    variance: VarianceMethod
    outcome: Floats  # sorted
    weights: Floats | None
    event: Floats | None
    counts: Ints  # of rows with each label

    @classmethod
    def fit(
        cls,
        training: Training,
        labeling: Labeling,
        recipe: Recipe,
        outcome: Floats,
        event: Floats | None = None,
        jackknife: bool = False,
        old: MemberForest | None = None,
    ) -> Self:
        data = training.data
        keys = [key for key in (data.unit_weights, event, outcome) if key is not None]
        order = data.active[np.lexsort([key[data.active] for key in keys])]
        is_new = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
        ranks, firsts = np.zeros(len(data), np.int32), order[is_new]
        ranks[order] = is_new.cumsum() - 1
        batches = grow_batches(
            training, labeling, recipe, with_members, ranks, old.grown() if old else None
        )
        weights, event = (v if v is None else v[firsts] for v in (data.unit_weights, event))
        forest = MemberForest.of(join(batches), len(firsts))
        variance = VarianceMethod.of(forest.trees, data, recipe.sampling, jackknife)
        return cls(forest, variance, outcome[firsts], weights, event, np.bincount(ranks[order]))

    def read(
        self, query: Query, workers: Workers, reader: Reader, argument: Any, spread: bool = False
    ) -> tuple[Ints, list[Floats]]:
        """Return the rows that no tree could serve, which get the overall estimate, and results."""
        job = _Reading(self, reader, argument, spread)
        served, *results = map_blocks(
            _read_block, job, query, self.forest.blocks(query), workers, self.forest.trees
        )
        if not served.all():
            results[0][~served] = reader(self, self._everyone(), argument, False)[0]
        return np.flatnonzero(~served), results

    def _everyone(self) -> Neighbours:
        """The neighbours of one row in a tree with a single leaf."""
        table, labels = np.zeros(1, TREE), np.arange(len(self.counts), dtype=np.int32)
        table["root"], table["n_leaves"] = FIRST_LEAF, 1
        members, trees = labels.repeat(self.counts), replace(self.forest.trees, table=table)
        stump = MemberForest(trees, np.array([0, len(members)]), members, len(labels))
        return stump.neighbours(Query(np.zeros((1, 1))))
