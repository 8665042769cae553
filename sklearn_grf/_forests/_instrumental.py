"""Effects of a confounded treatment, identified by an instrument."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from .._centring import Observed, Variable
from .._data import Training
from .._equation import Equation
from .._query import Query
from .._typing import Floats, UserData
from ._base import Fields, requests
from ._causal import CausalForestRegressor


@dataclass(repr=False, eq=False, kw_only=True)
class InstrumentalForest(CausalForestRegressor):
    """A forest for the effect of a confounded treatment, given the features and an instrument.

    The instrument must be as good as random once the features are known, and act on the outcome
    only through the treatment. Either may be binary or continuous. With ``refine=True``,
    estimates shrink toward the overall one where the first stage is weak. The forest takes the
    parameters of :class:`CausalForestRegressor`, and these.

    Parameters
    ----------
    instrument_estimator : estimator, default=None
        Any regressor, classifier or Pipeline for E[instrument | X], cross-fitted.
    reduced_form_weight : float, default=0.0
        Splits use this mix of the treatment with the instrument; 1 splits as a causal forest
        does. It does not change the estimate given the splits.

    Attributes
    ----------
    instrument_hat_ : ndarray of shape (n_rows,)
        The expectation that was taken out of the instrument.
    """

    instrument_estimator: Any = None
    reduced_form_weight: float = 0.0

    _fields: ClassVar = (*CausalForestRegressor._fields, "instrument", "instrument_hat")

    __metadata_request__fit = requests(*_fields)
    __metadata_request__score = requests(*_fields)

    def fit(
        self,
        X: UserData,
        y: UserData,
        sample_weight: UserData = None,
        *,
        treatment: UserData = None,
        instrument: UserData = None,
        clusters: UserData = None,
        outcome_hat: UserData = None,
        treatment_hat: UserData = None,
        instrument_hat: UserData = None,
    ) -> Self:
        """Estimate the nuisances and grow the forest.

        `instrument` is two labels or numbers, and `instrument_hat` its known expectation. The
        rest is as in :meth:`CausalForestRegressor.fit`.
        """
        treatments = {"treatment": treatment, "treatment_hat": treatment_hat}
        instruments = {"instrument": instrument, "instrument_hat": instrument_hat}
        rows = {"sample_weight": sample_weight, "clusters": clusters, "outcome_hat": outcome_hat}
        return self._fit(X, y, **rows, **treatments, **instruments)

    def _read(self, training: Training, fields: Fields, seed: int) -> Observed:
        instrument = Variable.read(fields["instrument"], "instrument", len(training.data), None)
        return replace(super()._read(training, fields, seed), instrument=instrument)

    def _equation(self) -> Equation:
        return replace(super()._equation(), reduced_form_weight=self.reduced_form_weight)

    def _first_stage(self) -> Any:
        data = self._oob_data()
        if "first_stage" not in self._cache:
            residuals = self._observed.residuals(data)
            assert residuals.instrument is not None
            equation = Equation.of_effect(
                residuals.treatment, residuals.instrument, None, residuals.weights
            )
            self._cache["first_stage"] = self._fit_on_the_side(data, equation, "first stage")
        return self._cache["first_stage"]

    def _debiasing_weights(self) -> Floats:
        compliance = self._first_stage()[1].estimates[:, 0]
        with np.errstate(divide="ignore", invalid="ignore"):  # inference reports such rows
            return super()._debiasing_weights() / compliance

    def predict_compliance(self, X: UserData = None, return_std: bool = False) -> Any:
        """Return the first stage: the effect of the instrument on the treatment.

        For binary ones it is the share of compliers. Its ratio to its standard error is the
        strength of the instrument at each point. Without `X` it is out-of-bag, for the training
        rows. The first call fits a causal forest for it.
        """
        model, data = self._first_stage()[0], self._training_data()
        query = Query.out_of_bag(data) if X is None else Query(self._encoding.transform(X))
        result = model.evaluate(query, self._workers, std=return_std)
        unit = self._observed.treatment.unit / self._observed.randomised.unit
        compliance = result.values[:, 0] * unit
        return (compliance, result.std[:, 0] * unit) if return_std else compliance
