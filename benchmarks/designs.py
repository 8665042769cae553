"""Simulated data with known truth, for every forest.

    train, test = DESIGNS["steps"].draw(seed=0)
    forest.fit(train.X, train.y, **train.keywords)
    error = forest.predict(test.X) - test.truth

"null", "steps" and "confounded_steps" follow Wager and Athey (2018), "nie_wager_*" follow
Nie and Wager (2021), and "*_shift" follow Athey, Tibshirani and Wager (2019).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import expit, softmax

QUANTILES = np.array([0.1, 0.5, 0.9])
SURVIVAL_TIMES = np.array([0.25, 0.5, 0.75, 1.0, 1.5])
HORIZON = 1.5


@dataclass(frozen=True)
class Sample:
    """Rows of data, `fit`'s per-row keywords, and what the forest should predict for each row."""

    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    keywords: dict[str, np.ndarray] = field(default_factory=dict)
    categorical: tuple[int, ...] = ()  # columns that hold level codes

    def take(self, rows: slice | np.ndarray) -> Sample:
        keywords = {name: values[rows] for name, values in self.keywords.items()}
        return replace(
            self, X=self.X[rows], y=self.y[rows], truth=self.truth[rows], keywords=keywords
        )


Simulator = Callable[[Generator, int], Sample]


@dataclass(frozen=True)
class Design:
    """A simulator, and the size at which the accuracy benchmark runs it."""

    name: str
    family: str
    simulate: Simulator
    rows: int = 2000
    trees: int = 2000
    repeats: int = 3

    def draw(
        self, seed: int, rows: int | None = None, test_rows: int = 500
    ) -> tuple[Sample, Sample]:
        """Return training rows and fresh test rows."""
        rows = rows or self.rows
        sample = self.simulate(np.random.default_rng(seed), rows + test_rows)
        return sample.take(slice(rows)), sample.take(slice(rows, None))


DESIGNS: dict[str, Design] = {}


def design(family: str, **size: Any) -> Callable[[Simulator], Simulator]:
    """Enter a simulator in DESIGNS under its own name."""

    def register(simulate: Simulator) -> Simulator:
        DESIGNS[simulate.__name__] = Design(simulate.__name__, family, simulate, **size)
        return simulate

    return register


def positive(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0)


def coin(rng: Generator, n: int, probability: ArrayLike) -> np.ndarray:
    return 1.0 * (rng.random(n) < np.asarray(probability))


def choose(rng: Generator, probabilities: np.ndarray) -> np.ndarray:
    """Draw one label from each row of probabilities."""
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def correlated_normal(rng: Generator, n: int, features: int, correlation: float) -> np.ndarray:
    lags = np.abs(np.subtract.outer(np.arange(features), np.arange(features)))
    return rng.normal(size=(n, features)) @ np.linalg.cholesky(correlation**lags).T


def experiment(
    rng: Generator,
    X: np.ndarray,
    *,
    base: np.ndarray | float,
    effect: np.ndarray,
    propensity: np.ndarray | float = 0.5,
    noise: np.ndarray | float = 1.0,
) -> Sample:
    """Treat at random; `base` is the mean of both potential outcomes, `noise` a normal scale."""
    treatment = coin(rng, len(X), propensity)
    y = base + (treatment - 0.5) * effect + noise * rng.normal(size=len(X))
    return Sample(X, y, effect, {"treatment": treatment})


# Causal designs from the literature, and the running example.


def _two_steps(X: np.ndarray) -> np.ndarray:
    return (1 + expit(20 * (X[:, 0] - 1 / 3))) * (1 + expit(20 * (X[:, 1] - 1 / 3)))


def _confounded(rng: Generator, X: np.ndarray, effect: np.ndarray) -> Sample:
    propensity = 0.25 + 0.25 * stats.beta.pdf(X[:, 0], 2, 4)
    return experiment(rng, X, base=2 * X[:, 0] - 1, effect=effect, propensity=propensity)


@design("causal")
def drivers(rng: Generator, n: int) -> Sample:
    density = rng.random(n)
    tenure = rng.exponential(18, n).clip(max=90)
    peak_share = rng.beta(2, 3, n)
    rating = rng.normal(4.7, 0.2, n).clip(3.5, 5)
    effect = density * (1.5 + 2 * peak_share) - 0.02 * tenure
    base = 10 + 5 * density + 0.05 * tenure + 3 * peak_share + effect / 2
    X = np.column_stack([density, tenure, peak_share, rating])
    return experiment(rng, X, base=base, effect=effect, noise=2.0)


@design("causal")
def null(rng: Generator, n: int) -> Sample:
    return _confounded(rng, rng.random((n, 10)), np.zeros(n))


@design("causal")
def steps(rng: Generator, n: int) -> Sample:
    X = rng.random((n, 10))
    return experiment(rng, X, base=0.0, effect=_two_steps(X))


@design("causal")
def confounded_steps(rng: Generator, n: int) -> Sample:
    X = rng.random((n, 10))
    return _confounded(rng, X, _two_steps(X))


@design("causal")
def nie_wager_a(rng: Generator, n: int) -> Sample:
    X = rng.random((n, 10))
    a, b, c, d, e = X.T[:5]
    wave = np.sin(np.pi * a * b)
    base = wave + 2 * (c - 0.5) ** 2 + d + e / 2
    return experiment(rng, X, base=base, effect=(a + b) / 2, propensity=wave.clip(0.1, 0.9))


@design("causal")
def nie_wager_b(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    a, b, c, d, e = X.T[:5]
    base = positive(np.maximum(a + b, c)) + positive(d + e)
    return experiment(rng, X, base=base, effect=a + np.logaddexp(0, b))


@design("causal")
def nie_wager_c(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    a, b, c = X.T[:3]
    base = 2 * np.logaddexp(0, a + b + c)
    return experiment(rng, X, base=base, effect=np.ones(n), propensity=expit(-b - c))


@design("causal")
def nie_wager_d(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    a, b, c, d, e = X.T[:5]
    treated, control = positive(a + b + c), positive(d + e)
    propensity = 1 / (1 + np.exp(-a) + np.exp(-b))
    base = (treated + control) / 2
    return experiment(rng, X, base=base, effect=treated - control, propensity=propensity)


@design("causal")
def hinge(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    a, b, c = X.T[:3]
    propensity = np.where(a > 0, 0.6, 0.4)
    return experiment(rng, X, base=b + np.minimum(c, 0), effect=positive(a), propensity=propensity)


@design("causal")
def jump(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    a, b, c, d = X.T[:4]
    effect = 1.0 * ((a > 0) & (b > -0.5))
    return experiment(rng, X, base=c + np.sin(2 * d), effect=effect, propensity=0.3)


@design("causal")
def weak(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    a, b, c = X.T[:3]
    return experiment(rng, X, base=b + np.minimum(c, 0), effect=0.2 * positive(a))


STANDARD_CAUSAL = tuple(DESIGNS)

# Causal designs with the awkward traits of real data.


@design("causal")
def correlated(rng: Generator, n: int) -> Sample:
    X = correlated_normal(rng, n, 12, 0.85)
    effect = np.tanh(X[:, 2] + X[:, 7])
    base = X[:, 0] - X[:, 3] + 0.5 * X[:, 8] ** 2
    return experiment(rng, X, base=base, effect=effect, propensity=expit(0.7 * X[:, 3]))


@design("causal")
def discrete(rng: Generator, n: int) -> Sample:
    X = 1.0 * np.c_[rng.random((n, 6)) < 0.4, rng.integers(5, size=(n, 3)), rng.poisson(2, n)]
    effect = X[:, 0] * (1 - X[:, 1]) + 0.6 * (X[:, 6] == 2)
    base = X[:, 2] + 0.4 * X[:, 7] + np.sqrt(X[:, 9])
    return experiment(rng, X, base=base, effect=effect, propensity=0.3 + 0.1 * X[:, 7])


@design("causal")
def skewed(rng: Generator, n: int) -> Sample:
    logs = rng.normal(0, 1.5, (n, 8))
    effect = 2 * expit(logs[:, 0]) - 0.5 * (logs[:, 1] > 1)
    base = 0.6 * logs[:, 2] + np.logaddexp(0, logs[:, 0])
    propensity = expit(0.4 * logs[:, 2])
    return experiment(rng, np.exp(logs), base=base, effect=effect, propensity=propensity)


@design("causal", rows=1000, trees=1000)
def many_features(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 100))
    base = 0.4 * X[:, 10:20].sum(axis=1)
    effect = 1 + np.tanh(2 * X[:, 99]) + 0.5 * (X[:, 50] > 0)
    return experiment(rng, X, base=base, effect=effect, propensity=expit(0.5 * X[:, 10]))


@design("causal")
def missing(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    absent = rng.random(X.shape) < 0.2
    effect = np.where(absent[:, 0], 1.5, 0.7 * X[:, 0].clip(-1, 1))
    base = X[:, 1] + absent[:, 2] + 0.5 * X[:, 3]
    propensity = np.where(absent[:, 2], 0.7, 0.45)
    X[absent] = np.nan
    return experiment(rng, X, base=base, effect=effect, propensity=propensity)


@design("causal")
def categories(rng: Generator, n: int) -> Sample:
    region, plan, channel = (rng.integers(levels, size=n) for levels in (8, 4, 6))
    X = np.c_[region, plan, channel, rng.normal(size=(n, 4))]
    effect = np.sin(2.4 * region) * (0.5 + 0.5 * (X[:, 3] > 0))
    propensity = 0.35 + 0.3 * (plan % 2)
    sample = experiment(rng, X, base=plan % 2 + X[:, 4], effect=effect, propensity=propensity)
    return replace(sample, categorical=(0, 1, 2))


@design("causal", rows=4000, trees=500, repeats=2)
def many_levels(rng: Generator, n: int) -> Sample:
    store, irrelevant = rng.integers(50, size=n), rng.integers(200, size=n)
    X = np.c_[store, irrelevant, rng.normal(size=(n, 4))]
    sample = experiment(rng, X, base=X[:, 2], effect=rng.normal(size=50)[store])
    return replace(sample, categorical=(0, 1))


@design("causal", rows=3000)
def pure_interaction(rng: Generator, n: int) -> Sample:
    X = rng.uniform(-1, 1, (n, 6))
    return experiment(rng, X, base=2 * X[:, 2] * X[:, 3], effect=np.sign(X[:, 0] * X[:, 1]))


@design("causal", rows=3000)
def oscillating(rng: Generator, n: int) -> Sample:
    X = rng.random((n, 5))
    return experiment(rng, X, base=np.cos(6 * X[:, 1]), effect=np.sin(6 * np.pi * X[:, 0]))


@design("causal")
def unequal_noise(rng: Generator, n: int) -> Sample:
    X = rng.uniform(-1, 1, (n, 8))
    effect = 1.5 * np.abs(X[:, 0])
    return experiment(rng, X, base=X[:, 2], effect=effect, noise=np.exp(1.5 * X[:, 1]))


@design("causal")
def heavy_tails(rng: Generator, n: int) -> Sample:
    X = rng.standard_t(3, (n, 8))
    student_scale = np.sqrt(2.5 / rng.chisquare(2.5, n))
    effect = np.arctan(X[:, 0])
    return experiment(rng, X, base=X[:, 1].clip(-3, 3), effect=effect, noise=student_scale)


@design("causal", rows=4000, trees=1000)
def rare_treatment(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 6))
    effect = 1 + np.tanh(X[:, 0])
    base = X[:, 1] + effect / 2
    return experiment(rng, X, base=base, effect=effect, propensity=0.02 + 0.06 * expit(X[:, 1]))


@design("causal", rows=4000, trees=1000)
def binary_outcome(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    logit = -1 + X[:, 0] + 0.5 * X[:, 1]
    control, treated = expit(logit), expit(logit + 1.5 * (X[:, 2] > 0))
    treatment = coin(rng, n, expit(0.5 * X[:, 1]))
    y = coin(rng, n, np.where(treatment, treated, control))
    return Sample(X, y, treated - control, {"treatment": treatment})


@design("causal")
def continuous_treatment(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    dose = 2 + np.sin(X[:, 0]) + 0.5 * X[:, 1] + rng.gamma(4, 0.4, n)
    effect = 0.5 * np.exp(-(X[:, 0] ** 2)) + 0.3 * (X[:, 2] > 0)
    return Sample(X, X[:, 1] + dose * effect + rng.normal(size=n), effect, {"treatment": dose})


@design("causal")
def clustered(rng: Generator, n: int) -> Sample:
    clusters = np.arange(n) // 10
    X = np.c_[rng.normal(size=(n, 2))[clusters], rng.normal(size=(n, 6))]
    level, slope = rng.normal(size=(2, n))[:, clusters]
    effect = 0.6 * np.tanh(X[:, 0]) + 0.8 * (X[:, 2] > 0)
    sample = experiment(rng, X, base=X[:, 3] + level, effect=effect + 0.5 * slope)
    return replace(sample, truth=effect, keywords=sample.keywords | {"clusters": clusters})


@design("causal", rows=300, repeats=8)
def tiny(rng: Generator, n: int) -> Sample:
    X = rng.uniform(-1, 1, (n, 5))
    effect = 1 + X[:, 0] ** 3 + (X[:, 1] > 0.3)
    return experiment(rng, X, base=X[:, 2], effect=effect, propensity=expit(X[:, 2]))


@design("causal", rows=100_000, trees=100, repeats=1)
def large(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 6))
    effect = 0.5 * np.sin(2 * X[:, 0]) * (X[:, 1] > 0) + 0.2 * np.abs(X[:, 2])
    base = X[:, 3] + 0.5 * X[:, 0] * X[:, 4]
    return experiment(rng, X, base=base, effect=effect, propensity=expit(0.6 * X[:, 3]))


# The other forests.


def _noisy(rng: Generator, X: np.ndarray, mean: np.ndarray) -> Sample:
    return Sample(X, mean + rng.normal(size=mean.shape), mean)


def _friedman(X: np.ndarray) -> np.ndarray:
    a, b, c, d, e = X.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


@design("regression", trees=500)
def friedman(rng: Generator, n: int) -> Sample:
    X = rng.random((n, 10))
    return _noisy(rng, X, _friedman(X))


@design("regression", trees=500)
def softplus(rng: Generator, n: int) -> Sample:
    X = rng.uniform(-1, 1, (n, 10))
    return _noisy(rng, X, np.logaddexp(0, 6 * X[:, 0]))


@design("regression", trees=500)
def boxes(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 10))
    return _noisy(rng, X, 2.0 * (X[:, 0] > 0) * (X[:, 1] > -0.5) - (np.abs(X[:, 2]) < 0.7))


@design("multi_output", trees=500)
def three_outputs(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _noisy(rng, X, np.c_[X[:, 0], np.sin(2 * X[:, 1]), (X[:, 0] > 0) * X[:, 2]])


@design("probability", trees=1000)
def three_classes(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    probabilities = softmax(np.c_[X[:, 0], 2.0 * (X[:, 1] > 0) - 1, X[:, 2] ** 2 - 1], axis=1)
    return Sample(X, choose(rng, probabilities), probabilities)


@design("probability", trees=1000)
def rare_class(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    risk = expit(-3.5 + X[:, 0] + positive(X[:, 1]))
    return Sample(X, coin(rng, n, risk), np.c_[1 - risk, risk])


def _encouraged(
    rng: Generator, X: np.ndarray, compliance: np.ndarray | float, effect: np.ndarray
) -> Sample:
    """Compliers follow the instrument; the rest choose by a hidden cause of the outcome."""
    n = len(X)
    hidden = rng.normal(size=n)
    instrument = coin(rng, n, expit(0.5 * X[:, 2]))
    treatment = np.where(coin(rng, n, compliance), instrument, hidden > 0)
    y = positive(X[:, 2]) + X[:, 3] + (treatment - 0.5) * effect + hidden + rng.normal(0, 0.5, n)
    return Sample(X, y, effect, {"treatment": treatment, "instrument": instrument})


@design("instrumental", trees=1000)
def strong_instrument(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _encouraged(rng, X, 0.7, positive(X[:, 0]) + positive(X[:, 1]))


@design("instrumental", trees=1000)
def varying_compliance(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _encouraged(rng, X, 0.1 + 0.8 * expit(2 * X[:, 0]), np.ones(n))


@design("instrumental", trees=1000)
def weak_instrument(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _encouraged(rng, X, 0.12, 0.5 + 0.5 * (X[:, 0] > 0))


def _shifted(rng: Generator, n: int, location: float, scale: float) -> Sample:
    X = rng.uniform(-1, 1, (n, 40))
    shifted = X[:, :1] > 0
    outcome = stats.norm(location * shifted, np.where(shifted, scale, 1))
    return Sample(X, outcome.rvs(random_state=rng).ravel(), outcome.ppf(QUANTILES))


@design("quantile", trees=500)
def location_shift(rng: Generator, n: int) -> Sample:
    return _shifted(rng, n, location=0.8, scale=1)


@design("quantile", trees=500)
def scale_shift(rng: Generator, n: int) -> Sample:
    return _shifted(rng, n, location=0, scale=2)


@design("quantile", trees=1000)
def growing_spread(rng: Generator, n: int) -> Sample:
    X = rng.random((n, 4))
    outcome = stats.gamma(3, loc=3 * X[:, :1], scale=0.3 + X[:, 1:2])
    return Sample(X, outcome.rvs(random_state=rng).ravel(), outcome.ppf(QUANTILES))


def _censored(rng: Generator, X: np.ndarray, time: np.ndarray, truth: np.ndarray) -> Sample:
    censoring = rng.exponential(2 + 2 * expit(X[:, 2]))
    return Sample(X, np.minimum(time, censoring), truth, {"event": time <= censoring})


def _weibull(rng: Generator, X: np.ndarray, shape: np.ndarray, scale: np.ndarray) -> Sample:
    truth = np.exp(-((SURVIVAL_TIMES / scale[:, None]) ** shape[:, None]))
    return _censored(rng, X, scale * rng.weibull(shape), truth)


@design("survival", trees=500)
def proportional_hazards(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _weibull(rng, X, np.full(n, 1.5), np.exp(0.5 * X[:, 0] - 0.5 * (X[:, 1] > 0)))


@design("survival", trees=500)
def crossing_hazards(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _weibull(rng, X, np.where(X[:, 0] > 0, 2.5, 0.8), np.exp(0.3 * X[:, 1]))


def _survival_trial(rng: Generator, X: np.ndarray, log_hazard_ratio: np.ndarray) -> Sample:
    """Exponential lifetimes; the truth is the gain in mean survival up to HORIZON."""
    treatment = coin(rng, len(X), expit(0.5 * X[:, 1]))
    rates = np.exp(0.5 * X[:, 1] + np.outer([0, 1], log_hazard_ratio))
    control, treated = -np.expm1(-HORIZON * rates) / rates
    time = rng.exponential(1 / np.where(treatment, rates[1], rates[0]))
    sample = _censored(rng, X, time, treated - control)
    return replace(sample, keywords=sample.keywords | {"treatment": treatment})


@design("causal_survival", trees=1000)
def survival_responders(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 6))
    return _survival_trial(rng, X, -1.0 * (X[:, 0] > 0))


@design("causal_survival", trees=1000)
def survival_gradient(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 6))
    return _survival_trial(rng, X, 0.5 * X[:, 0])


def _arms(rng: Generator, X: np.ndarray, effects: np.ndarray) -> Sample:
    """Arm 0 is the control, and `effects` has a column for each other arm."""
    arm = choose(rng, softmax(np.outer(X[:, 2], np.linspace(-0.5, 0.5, effects.shape[1] + 1)), 1))
    received = np.where(arm > 0, effects[np.arange(len(X)), arm - 1], 0)
    return Sample(X, X[:, 2] + received + rng.normal(size=len(X)), effects, {"treatment": arm})


@design("multi_arm", trees=1000)
def three_arms(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _arms(rng, X, np.c_[positive(X[:, 0]), 1.0 - (X[:, 1] > 0)])


@design("multi_arm", trees=1000)
def five_doses(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    return _arms(rng, X, np.outer(expit(2 * X[:, 0]), [0, 0.5, 1, 1.5]))


@design("linear_model", trees=1000)
def two_slopes(rng: Generator, n: int) -> Sample:
    X = rng.normal(size=(n, 8))
    regressors = correlated_normal(rng, n, 2, 0.5) + 0.5 * X[:, 2:4]
    slopes = np.c_[np.tanh(X[:, 0]), X[:, 1] > 0]
    y = X[:, 2] + (slopes * regressors).sum(axis=1) + rng.normal(size=n)
    return Sample(X, y, slopes, {"treatment": regressors})
