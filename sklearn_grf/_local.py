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


class Solution(NamedTuple):
    """Standardised estimates for a block of rows; T = K * D."""

    estimates: Floats  # (rows, T)
    solved: Bools  # False where no tree is usable or the treatment does not vary nearby
    derivatives: Floats  # (T, rows, moments)
    moments: Floats
    visit: tuple[Trees, RowLists, Ints]


def solve(
    system: System, moments: Floats, slopes: Floats | None = None, ridge: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the effects at the given slope features, and their derivatives in the moments."""
    n_rows, size, K = len(moments), len(system.left), system.n_treatments
    contrasts = np.eye(size)[None, system.intercept : system.intercept + K]
    penalties = np.zeros((1, size))
    if slopes is not None and ridge is not None:
        first = system.intercept + K
        contrasts = contrasts.repeat(n_rows, axis=0)
        contrasts[:, :, first:] = np.einsum("rq,jk->rjqk", slopes, np.eye(K)).reshape(n_rows, K, -1)
        strength = np.abs(moments[:, system.left.diagonal()[system.intercept : first]])
        penalties = np.zeros((n_rows, size))
        penalties[:, first:] = (ridge[:, None] * strength[:, None, :]).reshape(n_rows, -1)
    return solve_moments(
        moments,
        system.left,
        system.right,
        np.broadcast_to(penalties, (n_rows, size)),
        np.broadcast_to(contrasts, (n_rows, K, size)),
    )


def with_weight(system: System, moments: Floats) -> Floats:
    return moments if system.weighted else np.column_stack([np.ones(len(moments)), moments])


@dataclass(frozen=True)
class LocalForest:
    trees: Trees
    leaf_moments: Floats
    system: System
    overall: Floats  # (T,) whole-sample estimate, which stands in where nothing can be solved
    # A first stage of this size halves the distance from `overall`; 0 turns shrinking off.
    weak_first_stage: float = 0.0

    def solve(
        self, query: Query, slopes: Floats | None = None, ridge: Floats | None = None
    ) -> Solution:
        visit = query.visit(self.trees)
        sums, counts = sum_leaves(*visit, self.leaf_moments, len(query.X))
        moments = with_weight(self.system, sums / np.maximum(counts, 1)[:, None])
        estimates, derivatives = solve(self.system, moments, slopes, ridge)
        solved = (counts > 0) & ~np.isnan(estimates[:, 0])
        estimates[~solved] = self.overall
        if self.weak_first_stage:
            trust = self.trust(moments)[:, None]
            estimates = self.overall + trust * (estimates - self.overall)
            derivatives *= trust
        return Solution(estimates, solved, derivatives, moments, visit)

    def trust(self, moments: Floats) -> Floats:
        """A² / (A² + weak²) for the local covariance A of instrument and treatment."""
        (_, w), (z, zw) = self.system.left[:2, :2]
        weight = np.where(moments[:, 0] > 0, moments[:, 0], 1)
        first_stage = (moments[:, zw] - moments[:, z] * moments[:, w] / weight) / weight
        return first_stage**2 / (first_stage**2 + self.weak_first_stage**2)

    def scores(self, solution: Solution, derivative: Floats) -> Array:
        """Return (trees, rows) influences on an estimate with the given derivative, centred."""
        centre = np.einsum("rm,rm->r", derivative, solution.moments)
        if self.system.weighted:
            coefficients = np.column_stack([-centre, derivative])
        else:
            coefficients = np.column_stack([derivative[:, 0] - centre, derivative[:, 1:]])
        return tree_scores(*solution.visit, self.leaf_moments, coefficients)
