"""Estimate the nuisances once, so that every candidate of a search is judged on the same ones."""

from typing import Any

from ._forests._causal import CausalForestRegressor
from ._forests._causal_survival import CausalSurvivalForest
from ._forests._instrumental import InstrumentalForest
from ._forests._linear_model import LinearModelForest, MultiArmCausalForest
from ._target import FIELDS, HATS, make_target, unpack_target
from ._typing import Array, UserData
from ._validation import as_array, encode_labels, is_dose


def cross_fit(
    X: UserData,
    y: UserData,
    *,
    treatment: UserData = None,
    instrument: UserData = None,
    event: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    outcome_hat: UserData = None,
    treatment_hat: UserData = None,
    instrument_hat: UserData = None,
    outcome_estimator: Any = None,
    treatment_estimator: Any = None,
    instrument_estimator: Any = None,
    control: Any = None,
    horizon: float | None = None,
    estimand: str | None = None,
    cv: Any = 5,
    refine: bool = True,
    categorical_features: Any = "from_dtype",
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Array:
    """Pack a target as :func:`make_target` does, and add out-of-fold nuisances to it.

    Forests fitted on the result skip their own nuisance models, and scorers compare all
    candidates on the same residuals.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
        The features, with every confounder.
    y : array-like of shape (n_rows,) or (n_rows, n_outcomes)
        The outcome, or a target from :func:`make_target`.
    treatment, instrument, event, sample_weight, clusters : array-like, default=None
        As in the `fit` of the forest that will get the target. A treatment is required.
    outcome_hat, treatment_hat, instrument_hat : float or array-like, default=None
        Known expectations, which are kept.
    outcome_estimator, treatment_estimator, instrument_estimator : estimator, default=None
        Any regressor, classifier or Pipeline. By default, the forests' out-of-bag models.
    control : label, default=None
        The untreated level, as in :func:`make_target`. More than two numbers are taken as a
        dose, unless this names one of them as the control arm.
    horizon, estimand : default=None
        With `event`, those of the :class:`CausalSurvivalForest` that will get the target.
    cv : int or splitter, default=5
        Folds for the estimators above. They keep clusters together and spread rare arms.
    refine, categorical_features, n_jobs, random_state
        As in :class:`BaseGRF`.

    Returns
    -------
    target : structured ndarray of shape (n_rows,)
        The fields of :func:`make_target`, with ``outcome_hat``, ``treatment_hat`` and, for an
        instrument, ``instrument_hat``.

    Examples
    --------
    >>> from sklearn_grf import cross_fit
    >>> from sklearn_grf.datasets import make_drivers
    >>> drivers = make_drivers(500, random_state=0)
    >>> cross_fit(drivers.data, drivers.target, treatment=drivers.treatment).dtype.names
    ('outcome', 'treatment', 'outcome_hat', 'treatment_hat')
    """
    given = (treatment, instrument, event, sample_weight, clusters)
    keywords = dict(zip(FIELDS, (*given, outcome_hat, treatment_hat, instrument_hat), strict=True))
    target = make_target(y, control=control, **keywords)
    fields = unpack_target(target, FIELDS)
    forest = forest_for(fields)
    forest.set_params(
        outcome_estimator=outcome_estimator,
        treatment_estimator=treatment_estimator,
        cv=cv,
        refine=refine,
        categorical_features=categorical_features,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    if (fields["event"] is None) != (horizon is None):
        raise ValueError("event and horizon go together: pass both for a survival outcome.")
    options = {
        "instrument_estimator": instrument_estimator,
        "horizon": horizon,
        "estimand": estimand,
    }
    options = {name: value for name, value in options.items() if value is not None}
    if unused := sorted(options.keys() - forest.get_params().keys()):
        raise ValueError(f"{unused[0]} does not apply to a target with {target.dtype.names}.")
    hats = forest.set_params(**options)._nuisances(X, target)
    return make_target(target, **{k: hats[k] for k in HATS if k in hats and fields[k] is None})


def forest_for(fields: dict[str, Any]) -> Any:
    """Return an unfitted causal forest that can read these rows."""
    if fields["treatment"] is None:
        raise ValueError("A treatment is required: pass treatment=..., or a target that has one.")
    if fields["instrument"] is not None:
        return InstrumentalForest()
    if fields["event"] is not None:
        return CausalSurvivalForest()
    outcome, treatment = as_array(fields["outcome"]), fields["treatment"]
    if as_array(treatment).shape[1:] not in ((), (1,)):
        return LinearModelForest()
    has_propensity_by_arm = as_array(fields["treatment_hat"]).shape[1:] not in ((), (1,))
    if is_dose(treatment, "treatment", len(outcome), None) and not has_propensity_by_arm:
        return CausalForestRegressor() if outcome.ndim == 1 else LinearModelForest()
    n_arms = len(encode_labels(treatment, "treatment", len(outcome))[1])
    return CausalForestRegressor() if n_arms <= 2 and outcome.ndim == 1 else MultiArmCausalForest()
