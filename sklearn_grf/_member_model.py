"""Estimates that need the outcomes in each leaf, not only their moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ._data import Training
from ._growth import Recipe, grow_batches, join, with_members
from ._parallel import Workers
from ._query import Query, map_blocks
from ._task import Labeling
from ._typing import Array, Floats, Ints
from ._variance import VarianceMethod
from ._weights import MemberForest


class LocalSample:
    """The weighted training rows around each row of a block, in CSR form and by outcome."""

    data: Floats
    indices: Ints
    indptr: Ints

    def __init__(self, model: "MemberModel", query: Query | None) -> None:
        """Without a query there is one row, which weighs the whole sample."""
        self.model, n_labels = model, len(model.outcome)
        if query is None:
            self.indices, self.indptr = np.arange(n_labels, dtype=np.int32), np.array([0, n_labels])
            self.data = model.counts / model.counts.sum()
        else:
            self.neighbours = model.forest.neighbours(query)
            self.data, self.indices, self.indptr = self.neighbours.weights()
        self.sizes = np.diff(self.indptr)
        self.sample_weights: Floats | float = 1.0
        if model.weights is not None:
            weights = model.weights[self.indices]
            self.sample_weights = weights / self.per_entry(self.row_sums(self.data * weights))
            self.data = self.data * self.sample_weights

    def per_entry(self, values: Array) -> Array:
        return values.repeat(self.sizes)

    def row_sums(self, entries: Floats) -> Floats:
        return np.add.reduceat(np.append(entries, 0), self.indptr[:-1]) * (self.sizes > 0)

    def variance(self, influence: Floats) -> Floats:
        """Return the variance of estimates on which each entry has the given influence."""
        scores = self.neighbours.scores(influence * self.sample_weights, self.indices, self.indptr)
        return self.model.variance(scores)[0]


# Returns (rows, T) estimates and, if the flag is set, their standard errors.
Reader = Callable[[LocalSample, Any, bool], tuple[Floats, ...]]


class _Reading(NamedTuple):
    model: "MemberModel"
    reader: Reader
    argument: Any
    spread: bool


def _read_block(job: _Reading, query: Query) -> tuple[Array, ...]:
    sample = LocalSample(job.model, query)
    return sample.sizes > 0, *job.reader(sample, job.argument, job.spread)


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
            results[0][~served] = reader(LocalSample(self, None), argument, False)[0]
        return np.flatnonzero(~served), results
