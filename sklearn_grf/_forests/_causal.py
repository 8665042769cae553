"""Effects of one binary or continuous treatment."""

from dataclasses import dataclass
from typing import Any

from ._base import LossScoredRegressor, requests
from ._effect import EffectForest


@dataclass(repr=False, eq=False, kw_only=True)
class CausalForestRegressor(LossScoredRegressor, EffectForest):
    """A forest for the effect of a binary or continuous treatment, given the features.

    The treatment must be as good as random once the features are known. `predict` gives the
    effect: treated minus control for labels, categories or a named `control`, and otherwise per
    unit of the treatment, so that a coding of -1 and 1 halves it. The forest takes the parameters
    and has the attributes of :class:`BaseGRF`, and these.

    Parameters
    ----------
    outcome_estimator, treatment_estimator : estimator, default=None
        Any regressor, classifier or Pipeline for E[y | X] and E[treatment | X], cross-fitted.
        By default, built-in out-of-bag models.
    cv : int or splitter, default=5
        Folds for the estimators above. They keep clusters together and spread rare arms.
    control : label, default=None
        The untreated level. By default the lower of two numbers, ``False``, or the first of an
        ordered category; other labels need it. Naming it makes two numbers count as labels, so
        that the effect is their difference rather than per unit.
    effect_features : array-like, default=None
        Names or positions of the columns that the effect may depend on. The nuisance models
        still see every column, and the estimand is the mean effect given these.
    local_linear_features : array-like, default=None
        Names or positions of numeric features on which to fit a local linear correction.
    stabilize_splits : bool, default=True
        Require both children of a split to hold variation in the treatment.

    Attributes
    ----------
    outcome_hat_, treatment_hat_ : ndarray of shape (n_rows,)
        The expectations that were taken out. For two arms, the probability of treatment.

    Examples
    --------
    >>> from sklearn_grf import CausalForestRegressor
    >>> from sklearn_grf.datasets import make_drivers
    >>> drivers = make_drivers(1000, random_state=0)
    >>> forest = CausalForestRegressor(random_state=0)
    >>> forest = forest.fit(drivers.data, drivers.target, treatment=drivers.treatment)
    >>> effect, std = forest.predict_oob(return_std=True)
    >>> effect.shape, std.shape
    ((1000,), (1000,))
    """

    control: Any = None
    effect_features: Any = None

    __metadata_request__fit = requests(*EffectForest._fields)
    __metadata_request__score = requests(*EffectForest._fields)
    __metadata_request__predict = {"return_std": True}  # noqa: RUF012

    score = EffectForest.score  # not the mixin's R², which means nothing for an effect
