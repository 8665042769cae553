"""A fitted moment forest, classic or refined, and its estimates in the user's units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._local import LocalForest, Solution
from ._parallel import Workers
from ._query import Query, blocks, map_blocks
from ._refine._blend import Blend, Blended, Slopes
from ._shortfalls import standard_errors, warn_no_overlap, warn_unserved
from ._typing import Array, Floats
from ._variance import VarianceMethod


class Estimates(NamedTuple):
    """(rows, columns) values. What was not asked for has no columns."""

    values: Floats
    std: Floats
    noise: Floats  # Monte Carlo variance


@dataclass(frozen=True)
class MomentModel:
    forest: LocalForest
    variance: VarianceMethod
    scale: Floats  # (K, D)
    offset: Floats
    slopes: Slopes | None = None  # of a classic forest with a local linear correction
    blend: Blend | None = None

    def evaluate(
        self,
        query: Query,
        workers: Workers,
        readout: Floats | None = None,
        *,
        std: bool = False,
        noise: bool = False,
        quiet: bool = False,
    ) -> Estimates:
        """Return the K * D estimates of each row, or their products with a readout matrix."""
        if std:
            self.variance.check(len(self.forest.trees))
        readout = np.eye(self.scale.size) if readout is None else readout
        scaled = self.scale.reshape(-1, 1) * readout
        size = np.abs(scaled).max(axis=0)  # scores are single precision, so they stay standardised
        job = _Job(self, scaled / np.where(size > 0, size, 1), std, noise)
        parts = blocks(query, self.forest.trees)
        values, variance, noises, served, solved = map_blocks(
            _evaluate_block, job, query, parts, workers, self.forest.trees
        )
        if not quiet:
            warn_unserved(np.sum(~served), len(served))
            warn_no_overlap(np.sum(served & ~solved), len(served))
        return Estimates(
            self.offset.ravel() @ readout + size * values,
            standard_errors(size * np.sqrt(variance), size) if std else variance,
            size**2 * np.nan_to_num(noises) if noise else noises,
        )

    def components(self, query: Query, workers: Workers) -> tuple[Floats, Floats, Floats]:
        """Return (rows, T) offsets, and (rows, 3, T) weights and estimates of the components."""
        parts = blocks(query, self.forest.trees)
        blended, weights, values = map_blocks(_components_of_block, self, query, parts, workers)
        offset, scale = self.offset.ravel(), self.scale.ravel()
        blended, values = offset + scale * blended, offset + scale * values
        return blended - (weights * values).sum(axis=1), weights, values

    def solve(self, query: Query) -> Solution:
        return self.forest.solve(query, self.slopes.values(query.X) if self.slopes else None)


class _Job(NamedTuple):
    model: MomentModel
    readout: Floats
    std: bool
    noise: bool


def _evaluate_block(job: _Job, query: Query) -> tuple[Array, ...]:
    model, forest, blend = job.model, job.model.forest, job.model.blend
    plain = model.solve(query)
    blended = Blended(blend, query, forest.overall, plain.estimates) if blend else None
    variances = np.empty((len(query.X), job.readout.shape[1] * job.std))
    noises = np.empty((len(query.X), job.readout.shape[1] * job.noise))
    for column, readout in enumerate(job.readout.T if job.std or job.noise else ()):
        scores = forest.scores(plain, readout)
        variance, noise = model.variance(scores)
        if job.std:
            trust = np.maximum(plain.trust, 1e-12)  # a shrunk estimate is no surer for it
            variances[:, column] = (
                blended.variance(variance / trust, noise / trust, readout) if blended else variance
            )
        if job.noise:
            monte_carlo = VarianceMethod(model.variance.trees_per_bag)
            noises[:, column] = (
                monte_carlo(blended.scores(scores, readout))[1] if blended else noise
            )
    values = np.einsum("rt,tc->rc", (blended or plain).estimates, job.readout)
    return values, variances, noises, plain.served, plain.strength != 0


def _components_of_block(model: MomentModel, query: Query) -> tuple[Array, ...]:
    assert model.blend is not None
    blended = Blended(model.blend, query, model.forest.overall, model.solve(query).estimates)
    return blended.estimates, blended.weights, blended.components
