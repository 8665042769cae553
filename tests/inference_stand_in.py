"""Stand-ins for fitted forests, so that inference is tested apart from any forest."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_grf._evidence import Evidence, Residuals


class StandIn:
    """Offers given evidence. Its model of the effect is linear in the features."""

    def __init__(self, evidence, X):
        self.evidence, self.X = evidence, X
        self.feature_importances_ = np.arange(X.shape[1], 0, -1.0)
        self.refits = []

    def _evidence(self):
        return self.evidence

    def _training_features(self):
        return pd.DataFrame(self.X).add_prefix("x")

    def _predict_with_noise(self, X):
        effects = self._linear_effects(np.arange(len(self.X)), X)
        return effects, np.zeros_like(effects)

    def _refit_and_predict(self, train_rows, test_rows, seed):
        self.refits.append((train_rows, test_rows))
        return self._linear_effects(train_rows, self.X[test_rows])

    def _linear_effects(self, rows, X):
        scores = np.nan_to_num(self.evidence.scores()[rows], posinf=0, neginf=0)
        design = np.c_[np.ones(len(rows)), self.X[rows]]
        slopes = np.linalg.lstsq(design, scores.reshape(len(rows), -1), rcond=None)[0]
        return (np.c_[np.ones(len(X)), X] @ slopes).reshape(len(X), *scores.shape[1:])


def with_arms(X, outcome, arm, propensity, effects, weights=None, clusters=None):
    """``outcome`` is a residual, and ``propensity`` has a column per arm or is that of arm 1."""
    n = len(arm)
    if np.ndim(propensity) < 2:
        propensity = np.c_[1 - np.broadcast_to(propensity, n), np.broadcast_to(propensity, n)]
    n_treatments = propensity.shape[1] - 1
    treatment = (arm[:, None] == np.arange(1, n_treatments + 1)) - propensity[:, 1:]
    weights = np.ones(n) if weights is None else weights
    residuals = Residuals(
        outcome.reshape(n, -1), treatment, None, arm, propensity, weights, clusters
    )
    effects = effects.reshape(n, n_treatments, -1)
    labels = ["effect"] if effects[0].size == 1 else list("abcdefgh"[: effects[0].size])
    return StandIn(Evidence(residuals, effects, labels, residuals.inverse_propensity_weights), X)


def with_dose(X, outcome, treatment, effects, debiasing):
    residuals = Residuals(
        outcome[:, None], treatment[:, None], None, None, None, np.ones(len(X)), None
    )
    return StandIn(
        Evidence(residuals, effects[:, None, None], ["effect"], lambda: debiasing[:, None]), X
    )


def with_instrument(X, outcome, treatment, z, z_hat, effects, compliance, clusters=None):
    n = len(z)
    z_hat = np.broadcast_to(z_hat, n)
    residuals = Residuals(
        outcome[:, None],
        treatment[:, None],
        (z - z_hat)[:, None],
        z,
        np.c_[1 - z_hat, z_hat],
        np.ones(n),
        clusters,
    )

    def debiasing():
        return residuals.inverse_propensity_weights() / np.reshape(compliance, (-1, 1))

    return StandIn(Evidence(residuals, effects[:, None, None], ["effect"], debiasing), X)


def experiment(n=600, seed=0, slope=2.0, propensity=None, **rows):
    """A confounded treatment with true nuisances and the effect ``1 + slope * (x0 - 0.5)``."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    propensity = 0.3 + 0.4 * X[:, 0] if propensity is None else propensity
    arm = (rng.random(n) < propensity).astype(int)
    effect = 1 + slope * (X[:, 0] - 0.5)
    outcome = effect * (arm - propensity) + rng.normal(size=n)
    return with_arms(X, outcome, arm, propensity, effect + rng.normal(0, 0.2, n), **rows)


def three_arms(n=900, seed=0):
    """Two treatments and two outcomes, with the mean effects 1, 2, 3 and 4."""
    rng = np.random.default_rng(seed)
    X, arm = rng.random((n, 3)), rng.integers(3, size=n)
    effects = np.array([[1.0, 2], [3, 4]]) * 2 * X[:, 0, None, None]
    treatment = (arm[:, None] == [1, 2]) - 1 / 3
    outcome = np.einsum("nk,nkd->nd", treatment, effects) + rng.normal(0, 0.5, (n, 2))
    noisy = effects + rng.normal(0, 0.1, effects.shape)
    return with_arms(X, outcome, arm, np.full((n, 3), 1 / 3), noisy)


def encouragement(n=600, seed=0, strength=1.0, flip=False, clusters=None):
    """A binary instrument for a confounded dose whose effect is 1."""
    rng = np.random.default_rng(seed)
    X, z, confounder = rng.random((n, 3)), rng.integers(2, size=n), rng.normal(size=n)
    treatment = strength * (z - 0.5) + confounder
    outcome = treatment + confounder + rng.normal(size=n)
    z, compliance = (1 - z, -strength) if flip else (z, strength)
    effects = 1 + rng.normal(0, 0.1, n)
    return with_instrument(X, outcome, treatment, z, 0.5, effects, compliance, clusters)


@cache
def grf_outputs():
    def to_arrays(entries):
        return {key: np.array(v) if isinstance(v, list) else v for key, v in entries.items()}

    text = (Path(__file__).parent / "data" / "grf_inference.json").read_text()
    stored = json.loads(text, object_hook=to_arrays)
    n = len(stored["weight"])
    return stored | {name: stored[name].reshape(n, -1) for name in ("X", "priorities")}


def from_grf(case):
    """Return a stand-in holding grf's nuisances and effects, and grf's results from them."""
    stored = grf_outputs()
    X, fit = stored["X"], stored[case]
    outcome, effects = fit["outcome"] - fit["outcome_hat"], fit["effects"]
    if case == "arms":
        propensity = fit["treatment_hat"].reshape(-1, 3)
        return with_arms(X, outcome, fit["treatment"], propensity, effects), fit
    treatment = fit["treatment"] - fit["treatment_hat"]
    if case == "dose":
        return with_dose(X, outcome, treatment, effects, fit["debiasing_weights"]), fit
    if case == "instrument":
        z, z_hat = fit["instrument"], fit["instrument_hat"]
        return with_instrument(X, outcome, treatment, z, z_hat, effects, fit["compliance"]), fit
    weights = stored["weight"] if "weighted" in case else None
    clusters = stored["cluster"] if "clustered" in case else None
    return with_arms(
        X, outcome, fit["treatment"], fit["treatment_hat"], effects, weights, clusters
    ), fit
