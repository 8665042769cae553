"""What a causal forest hands to inference, scorers and plots.

Shapes use n rows, K treatment columns (one per arm but the control) and D outcomes.
Everything is in the user's units.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ._typing import Floats, Ints


@dataclass(frozen=True)
class Residuals:
    """Rows with their nuisances taken out. They do not depend on any fitted effect.

    Every causal forest solves ``E[instrument * (outcome - treatment @ effect) | x] = 0``.
    For causal survival, ``outcome`` is the censoring-corrected residual.
    """

    outcome: Floats  # (n, D)
    treatment: Floats  # (n, K)
    instrument: Floats | None  # (n, 1); None when the treatment is its own instrument
    # The next two describe the variable that is as good as random: the instrument if there is
    # one, else the treatment. Both are None when it is continuous.
    arm: Ints | None  # (n,), 0 is the control
    propensity: Floats | None  # (n, K + 1), column 0 is the control
    weights: Floats  # (n,), may hold zeros; 1 / cluster size when clusters are equalised
    clusters: Ints | None  # (n,) codes from 0

    def unexplained(self, effects: Floats) -> Floats:
        """Return the (n, D) outcome residuals left by (n, K, D) effects."""
        return self.outcome - np.einsum("nk,nkd->nd", self.treatment, effects)

    def inverse_propensity_weights(self) -> Floats:
        """Return the (n, K) weights ``1{arm k} / e_k - 1{control} / e_0``."""
        assert self.arm is not None
        assert self.propensity is not None
        received = self.arm[:, None] == np.arange(self.propensity.shape[1])
        inverse = np.divide(1.0, self.propensity, out=np.zeros(received.shape), where=received)
        return inverse[:, 1:] - inverse[:, :1]


@dataclass(frozen=True)
class Evidence:
    """The training rows of a fitted causal forest, from its ``_evidence()`` method."""

    residuals: Residuals
    effects: Floats  # (n, K, D), out-of-bag
    labels: list[str]  # K * D names, in the order of effects.reshape(n, -1)
    # Returns the (n, K) weights of the doubly robust scores. It is a function because continuous
    # treatments and instruments need another forest for it, which the estimator then keeps.
    debiasing_weights: Callable[[], Floats]
    # The user's label of each column of the propensity; None where 0 and 1 are all there is.
    arm_names: list[str] | None = None

    def scores(self, debiasing_weights: Floats | None = None) -> Floats:
        """Return the (n, K, D) doubly robust scores."""
        weights = self.debiasing_weights() if debiasing_weights is None else debiasing_weights
        unexplained = self.residuals.unexplained(self.effects)
        return self.effects + weights[:, :, None] * unexplained[:, None, :]
