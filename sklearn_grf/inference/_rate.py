"""The rank-weighted average treatment effect (RATE)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from .._typing import Floats, UserData
from .._unwrap import find_forest, is_causal_forest
from ._circularity import refuse_own_predictions
from ._inputs import (
    as_frame,
    check_choice,
    check_count,
    columns_for_rows,
    contrast_matrix,
    evidence_of,
    finite_numbers,
)
from ._results import Estimates, cross_labels, float_if_single
from ._sample import Sample, subset_rows
from ._scores import checked_scores
from ._toc import WEIGHTINGS, Ranking, evaluate_on_halves


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RankedEffect(Estimates):
    """The result of :func:`rank_average_treatment_effect`: :class:`Estimates` with their curves.

    Attributes
    ----------
    toc : pandas.DataFrame
        The columns ``label``, ``q``, ``estimate`` and ``std_error``: the mean effect in the top
        share ``q`` of each ranking, minus the overall mean effect.
    weighting : {"autoc", "qini"}
    """

    toc: pd.DataFrame
    weighting: str


def rank_average_treatment_effect(
    forest_or_scores: Any,
    priorities: UserData,
    *,
    weighting: str = "autoc",
    q: UserData = None,
    n_resamples: int = 200,
    subset: UserData = None,
    contrast: Any = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    random_state: Any = 0,
) -> RankedEffect:
    """Measure how well a ranking puts those with the largest effects first.

    The priorities must not have been learned from the outcomes of these rows. The forest's own
    predictions are refused, even out-of-bag ones: :func:`heterogeneity_test` is made for that.

    Parameters
    ----------
    forest_or_scores : fitted causal forest, Pipeline or search, or array-like of shape (n,)
        A forest fitted on the evaluation rows, or their doubly robust scores.
    priorities : array-like of shape (n,) or (n, n_rules), data frame or dict
        Higher values are treated first. With several rules, the first is also compared with each
        of the others, on paired resamples.
    weighting : {"autoc", "qini"}, default="autoc"
        The area under the TOC curve, which is more powerful when few benefit, or under ``q``
        times the curve, which is more powerful when the effect changes gradually.
    q : array-like, optional
        Increasing shares in (0, 1] at which to report the curve; by default 0.1, 0.2, ..., 1.
    n_resamples : int, default=200
        The number of random halves of the rows or clusters behind the standard errors.
    subset, contrast
        As in :func:`average_treatment_effect`. Each effect is evaluated with each rule.
    sample_weight, clusters : array-like of shape (n,), optional
        Only with scores. A forest has its own.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    RankedEffect
        Floats for one rule and one effect; else arrays that follow ``labels``.
    """
    check_choice("weighting", weighting, WEIGHTINGS)
    check_count("n_resamples", n_resamples, least=2)
    shares = _check_shares(q)
    if hasattr(forest_or_scores, "fit") or is_causal_forest(forest_or_scores):
        if sample_weight is not None or clusters is not None:
            raise ValueError(
                "A forest brings the sample_weight and clusters that it was fitted on."
            )
        scores, effect_names, rules, sample = _from_forest(
            forest_or_scores, priorities, subset, contrast
        )
    else:
        scores, effect_names, rules, sample = _from_scores(
            forest_or_scores, priorities, subset, contrast, sample_weight, clusters
        )

    rule_values = rules.to_numpy().T
    rankings = [Ranking(s, rule, sample.weights) for s in scores.T for rule in rule_values]
    values = np.array([ranking.evaluate(weighting, shares) for ranking in rankings])
    rng = make_generator(random_state)
    replicates = evaluate_on_halves(rankings, sample, weighting, shares, n_resamples, rng)
    # A half-sample deviates from the full sample as much as that does from the truth.
    errors = _add_differences(replicates, len(rule_values)).std(axis=0, ddof=1)
    values = _add_differences(values, len(rule_values))

    first, *others = rules.columns
    labels = cross_labels(effect_names, [first, *others, *(f"{first} - {name}" for name in others)])
    toc = {"label": np.repeat(labels, len(shares)), "q": np.tile(shares, len(labels))}
    toc |= {"estimate": values[:, 1:].ravel(), "std_error": errors[:, 1:].ravel()}
    return RankedEffect(
        estimate=float_if_single(values[:, 0]),
        std_error=float_if_single(errors[:, 0]),
        labels=labels,
        df=sample.n_units - 1,
        title=f"Rank-weighted average treatment effect, {weighting.upper()} ({sample.describe()})",
        toc=pd.DataFrame(toc),
        weighting=weighting,
    )


def rate_estimate(scores: Floats, priorities: Floats, weights: Floats, weighting: str) -> float:
    """Return the RATE of finite 1-D arrays, without a standard error. Weights may be 0."""
    check_choice("weighting", weighting, WEIGHTINGS)
    used = weights > 0
    ranking = Ranking(scores[used], priorities[used], weights[used] / weights.sum())
    return float(ranking.evaluate(weighting, shares=np.empty(0))[0])


def make_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def _from_forest(
    model: Any, priorities: UserData, subset: UserData, contrast: Any
) -> tuple[Floats, list[str], pd.DataFrame, Sample]:
    evidence = evidence_of(model)
    coefficients, labels = contrast_matrix(contrast, evidence.labels)
    sample = Sample.of(evidence, subset)
    rules = _read_rules(priorities, sample, len(evidence.effects))
    refuse_own_predictions(
        find_forest(model), evidence, sample.rows, rules.to_numpy(), coefficients
    )
    return checked_scores(evidence, sample) @ coefficients, labels, rules, sample


def _from_scores(
    scores: UserData,
    priorities: UserData,
    subset: UserData,
    contrast: Any,
    sample_weight: UserData,
    clusters: UserData,
) -> tuple[Floats, list[str], pd.DataFrame, Sample]:
    scores = as_frame(scores, "scores", "effect")
    n_rows = len(scores)
    rows = subset_rows(subset, n_rows)
    weights, codes = np.ones(n_rows), None
    if sample_weight is not None:
        given = columns_for_rows(sample_weight, "sample_weight", rows, n_rows)
        weights[rows] = finite_numbers(given, "sample_weight").squeeze(axis=1)
        if n_negative := np.count_nonzero(weights < 0):
            raise ValueError(f"sample_weight is negative in {n_negative} rows.")
    if clusters is not None:
        codes = np.zeros(n_rows, dtype=np.intp)
        given = columns_for_rows(clusters, "clusters", rows, n_rows)
        codes[rows] = pd.factorize(given.squeeze(axis=1))[0]
    sample = Sample.select(rows, weights, codes, "scores" if subset is None else "subset")
    coefficients, labels = contrast_matrix(contrast, list(scores.columns))
    values = finite_numbers(columns_for_rows(scores, "scores", sample.rows, n_rows), "scores")
    return values @ coefficients, labels, _read_rules(priorities, sample, n_rows), sample


def _read_rules(priorities: UserData, sample: Sample, n_rows: int) -> pd.DataFrame:
    """Return the priorities of the sample's rows as floats; ordered categories give their rank."""
    rules = columns_for_rows(priorities, "priorities", sample.rows, n_rows, "priority")
    for position, (_, column) in enumerate(rules.items()):
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            rules.isetitem(position, column.cat.codes)
    return pd.DataFrame(finite_numbers(rules, "priorities"), columns=rules.columns, copy=False)


def _check_shares(q: UserData) -> Floats:
    shares = np.arange(1, 11) / 10 if q is None else np.atleast_1d(np.asarray(q, dtype=float))
    increasing = shares.ndim == 1 and shares.size and (np.diff(shares, prepend=0) > 0).all()
    if not increasing or shares[-1] > 1:
        raise ValueError(f"q must be increasing shares above 0 and at most 1, got {q!r}.")
    return shares


def _add_differences(values: Floats, n_rules: int) -> Floats:
    """Follow each effect's rules, along the last axis but one, with the first minus the others."""
    *leading, _, width = values.shape
    values = values.reshape(*leading, -1, n_rules, width)
    differences = values[..., :1, :] - values[..., 1:, :]
    return np.concatenate([values, differences], axis=-2).reshape(*leading, -1, width)
