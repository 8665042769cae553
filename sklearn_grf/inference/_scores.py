"""Doubly robust scores, which the average, the projection and RATE all start from."""

from typing import Any

import numpy as np

from .._evidence import Evidence
from .._typing import Floats, UserData
from ._inputs import contrast_matrix, evidence_of
from ._overlap import check_overlap
from ._sample import Sample, subset_rows


def doubly_robust_scores(forest: Any, *, subset: UserData = None, contrast: Any = None) -> Floats:
    """Return a noisy but nearly unbiased estimate of each training row's effect.

    The score is the out-of-bag effect plus the row's residual, weighted by its inverse propensity
    (augmented inverse propensity weighting). Propensities are never clipped.

    Parameters
    ----------
    forest : fitted causal forest, or a Pipeline or search around one
    subset, contrast
        As in :func:`average_treatment_effect`.

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_effects) for several effects
        Rows of weight 0 are included.
    """
    evidence = evidence_of(forest)
    rows = subset_rows(subset, len(evidence.effects))
    every_row = Sample(rows, np.ones(len(rows)) / len(rows), None, len(rows))
    scores = checked_scores(evidence, every_row) @ contrast_matrix(contrast, evidence.labels)[0]
    return scores[:, 0] if scores.shape[1] == 1 else scores


def checked_scores(evidence: Evidence, sample: Sample) -> Floats:
    """Return the (rows, effects) scores of ``sample``, after checking its overlap."""
    check_overlap(evidence, sample)
    return scores_of(evidence, sample)


def scores_of(evidence: Evidence, sample: Sample) -> Floats:
    # Rows outside the sample may have no overlap.
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = evidence.scores()
    return scores.reshape(len(scores), -1)[sample.rows]
