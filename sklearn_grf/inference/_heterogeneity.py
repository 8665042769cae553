"""A test for heterogeneous effects that needs no held-out data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr

from .._typing import Floats, Ints, UserData
from .._unwrap import find_forest
from ._inputs import check_choice, check_count, contrast_matrix, evidence_of, is_constant
from ._rate import make_generator
from ._results import Estimates, Report, Section, cross_labels, float_if_single, t_statistic
from ._sample import Sample
from ._scores import checked_scores
from ._toc import WEIGHTINGS, Ranking, evaluate_on_halves

_MIN_UNITS_PER_FOLD = 4  # half of a fold must still hold something to rank


@dataclass(frozen=True, repr=False, eq=False)
class HeterogeneityTest(Report):
    """The result of :func:`heterogeneity_test`, as floats for one effect and else as arrays.

    Attributes
    ----------
    statistic : float or ndarray of shape (n_effects,)
        Standard normal, or nearer to 0, when the effect is constant.
    p_value : float or ndarray of shape (n_effects,)
        One-sided: only a ranking that beats chance is evidence.
    labels : list of str
    folds : Estimates
        The RATE of each fold but the first.
    """

    statistic: Any
    labels: list[str]
    folds: Estimates
    title: str

    @property
    def p_value(self) -> Any:
        return float_if_single(np.asarray(ndtr(-self.statistic)))

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas table with a row for each effect."""
        return pd.DataFrame({"statistic": self.statistic, "p_value": self.p_value}, self.labels)

    def _sections(self) -> list[Section]:
        note = "A small p-value is evidence that the effect varies with the features."
        return [Section(self.title, self.to_frame(), (note,))]


def heterogeneity_test(
    forest: Any,
    *,
    n_folds: int = 5,
    weighting: str = "autoc",
    n_resamples: int = 200,
    subset: UserData = None,
    contrast: Any = None,
    random_state: Any = 0,
) -> HeterogeneityTest:
    """Test whether the effect varies with the features, by sequential cross-fold RATE.

    Rows, or whole clusters, are dealt into folds. Each fold is ranked by a new forest fitted on
    the folds before it, so each fold's RATE has mean 0 under a constant effect whatever came
    before, and their z-scores add up to a valid test (Wager, 2024). It costs about
    ``(n_folds - 1) / 2`` fits of the forest, which is left unchanged.

    Parameters
    ----------
    forest : fitted causal forest, or a Pipeline or search around one
    n_folds : int, default=5
    weighting, n_resamples
        As in :func:`rank_average_treatment_effect`.
    subset, contrast
        As in :func:`average_treatment_effect`. Each effect is ranked by its own predictions.
    random_state : int, RandomState or None, default=0
        Seeds the folds, their forests and the resamples.

    Returns
    -------
    HeterogeneityTest
    """
    check_count("n_folds", n_folds, least=2)
    check_count("n_resamples", n_resamples, least=2)
    check_choice("weighting", weighting, WEIGHTINGS)
    evidence = evidence_of(forest)
    coefficients, labels = contrast_matrix(contrast, evidence.labels)
    sample = Sample.of(evidence, subset)
    rng = make_generator(random_state)
    fold_of_row = _deal_folds(sample, n_folds, rng)
    scores = checked_scores(evidence, sample) @ coefficients

    estimate, std_error, df = np.empty((3, len(labels), n_folds - 1))
    no_curve = np.empty(0)
    for step in range(n_folds - 1):
        positions = np.flatnonzero(fold_of_row == step + 1)
        fold = sample.narrow(positions, "A fold")
        earlier, seed = sample.rows[fold_of_row <= step], int(rng.integers(2**31 - 1))
        effects = find_forest(forest)._refit_and_predict(earlier, fold.rows, seed)
        priorities = effects.reshape(len(effects), -1) @ coefficients
        rankings = [
            Ranking(score, np.zeros(len(rule)) if is_constant(rule) else rule, fold.weights)
            for score, rule in zip(scores[positions].T, priorities.T, strict=True)
        ]
        replicates = evaluate_on_halves(rankings, fold, weighting, no_curve, n_resamples, rng)
        estimate[:, step] = [ranking.evaluate(weighting, no_curve)[0] for ranking in rankings]
        std_error[:, step], df[:, step] = replicates.std(axis=0, ddof=1)[:, 0], fold.n_units - 1

    # A fold with a constant ranking adds 0 but still counts: dropping it would let earlier folds
    # choose the divisor.
    statistic = _z_scores(t_statistic(estimate, std_error), df).sum(axis=1) / np.sqrt(n_folds - 1)
    folds = Estimates(
        estimate=estimate.ravel(),
        std_error=std_error.ravel(),
        labels=cross_labels(labels, [f"fold {k}" for k in range(2, n_folds + 1)]),
        df=df.ravel(),
        title=f"{weighting.upper()} of each fold, ranked by a forest fitted on the earlier folds",
        one_sided=True,
    )
    title = f"Heterogeneity test ({n_folds} sequential folds, {sample.describe()})"
    return HeterogeneityTest(float_if_single(statistic), labels, folds, title)


def _deal_folds(sample: Sample, n_folds: int, rng: np.random.Generator) -> Ints:
    if sample.n_units < _MIN_UNITS_PER_FOLD * n_folds:
        raise ValueError(
            f"{sample.describe()} are too few for n_folds={n_folds}: each fold needs at least "
            f"{_MIN_UNITS_PER_FOLD} {'rows' if sample.units is None else 'clusters'}."
        )
    fold_of_unit = rng.permutation(sample.n_units) % n_folds
    return fold_of_unit if sample.units is None else fold_of_unit[sample.units]


def _z_scores(t: Floats, df: Floats) -> Floats:
    """Return the normal scores with the same tail probabilities, which matters for few clusters."""
    tail = np.maximum(stdtr(df, -np.abs(t)), np.finfo(float).tiny)
    return -np.sign(t) * ndtri(tail)
