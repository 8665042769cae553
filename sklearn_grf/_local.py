"""A forest whose leaves hold moments, and the local solution of its equation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._equation import System
from ._query import Query
from ._tree._collect import sum_leaves, tree_scores
from ._tree._layout import RowLists, Trees
from ._tree._solve import solve_moments
from ._typing import Array, Bools, Floats, Ints

RIDGE = 0.02  # on the slope of a standardised feature, relative to the effect's own moment


def solve(system: System, moments: Floats, slopes: Floats | None = None) -> tuple[Floats, Floats]:
    """Return (rows, T) effects at the given slope features, and their moment derivatives."""
    n_rows, size, K = len(moments), len(system.left), system.n_treatments
    first = system.intercept + K
    contrasts, ridge = np.eye(size)[None, system.intercept : first], np.zeros((1, size))
    if slopes is not None:
        contrasts = contrasts.repeat(n_rows, axis=0)
        contrasts[:, :, first:] = np.einsum("rq,jk->rjqk", slopes, np.eye(K)).reshape(n_rows, K, -1)
        strength = np.abs(moments[:, system.left.diagonal()[system.intercept : first]])
        ridge = np.hstack([np.zeros((n_rows, first)), np.tile(RIDGE * strength, slopes.shape[1])])
    ridge, contrasts = (
        np.broadcast_to(ridge, (n_rows, size)),
        np.broadcast_to(contrasts, (n_rows, K, size)),
    )
    return solve_moments(moments, system.left, system.right, ridge, contrasts)


def with_weight(system: System, moments: Floats) -> Floats:
    return moments if system.weighted else np.column_stack([np.ones(len(moments)), moments])


class Solution(NamedTuple):
    """Standardised estimates for a block of rows; T = K * D."""

    estimates: Floats  # (rows, T)
    served: Bools  # some tree is usable
    strength: Floats  # local covariance of instrument and treatment; 0 if nothing was solved
    trust: Floats  # the share of its distance from the overall estimate that an estimate keeps
    derivatives: Floats  # (T, rows, moments)
    moments: Floats
    visit: tuple[Trees, RowLists, Ints]


@dataclass(frozen=True)
class LocalForest:
    trees: Trees
    leaf_moments: Floats
    system: System
    overall: Floats  # (T,) whole-sample estimate, which stands in where nothing can be solved
    # A first stage of this size halves the distance from `overall`; 0 turns shrinking off.
    weak_first_stage: float = 0.0

    def solve(self, query: Query, slopes: Floats | None = None) -> Solution:
        visit, system = query.visit(self.trees), self.system
        sums, counts = sum_leaves(*visit, self.leaf_moments, len(query.X))
        moments = with_weight(system, sums / np.maximum(counts, 1)[:, None])
        estimates, derivatives = solve(system, moments, slopes)
        solved = (counts > 0) & ~np.isnan(estimates[:, 0])
        estimates[~solved] = self.overall
        strength, trust = solved * self._strength(moments), np.ones(len(moments))
        if self.weak_first_stage:
            trust = strength**2 / (strength**2 + self.weak_first_stage**2)
            step = (1 - trust) * (self.overall - estimates[:, 0])
            # Score the trees at the shrunk estimate, since the raw one can be anything.
            moved = moments.copy()
            moved[:, system.right[1, 0]] += step * strength * moments[:, 0]
            derivatives = solve(system, moved, slopes)[1] * trust[:, None]
            estimates += step[:, None]
        return Solution(estimates, counts > 0, strength, trust, derivatives, moments, visit)

    def _strength(self, moments: Floats) -> Floats:
        left, weight = self.system.left, np.where(moments[:, 0] > 0, moments[:, 0], 1)
        if not self.system.intercept:
            return moments[:, left[0, 0]] / weight
        return (
            moments[:, left[1, 1]] - moments[:, left[1, 0]] * moments[:, left[0, 1]] / weight
        ) / weight

    def scores(self, solution: Solution, readout: Floats) -> Array:
        """Return each tree's centred influence on `estimates @ readout`, as (trees, rows)."""
        derivative = np.einsum("t,trm->rm", readout, solution.derivatives)
        centre = np.einsum("rm,rm->r", derivative, solution.moments)
        if self.system.weighted:
            derivative = np.column_stack([np.zeros(len(centre)), derivative])
        derivative[:, 0] -= centre
        derivative[solution.strength == 0] = np.nan
        return tree_scores(*solution.visit, self.leaf_moments, derivative)
