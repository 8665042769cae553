"""Effects on a right-censored lifetime."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from .._censoring import uncensored_outcome
from .._centring import Observed, Variable
from .._data import Training
from .._equation import Equation
from .._typing import UserData
from ._base import Fields, requests
from ._causal import CausalForestRegressor
from ._survival import read_lifetimes


@dataclass(repr=False, eq=False, kw_only=True)
class CausalSurvivalForest(CausalForestRegressor):
    """A forest for the effect of a treatment on survival up to a horizon, under censoring.

    Censoring must be unrelated to the lifetime once the features and the treatment are known.
    Survival forests turn each row into an outcome free of censoring, and a causal forest runs on
    that. It takes the parameters of :class:`CausalForestRegressor`, and these.

    Parameters
    ----------
    horizon : float
        The time up to which survival counts. Required. Ten rows of each arm must be followed to
        it, unless under 2% are estimated to outlive the follow-up. Lifetimes are never
        extrapolated: a horizon after the last observed time gives the effect at that time.
    estimand : {"rmst", "survival_probability"}, default="rmst"
        The effect on min(T, horizon), or on the probability that T > horizon.
    """

    horizon: float = None  # type: ignore[assignment]
    estimand: str = "rmst"

    _fields: ClassVar = (*CausalForestRegressor._fields, "event")

    __metadata_request__fit = requests(*_fields)
    __metadata_request__score = requests(*_fields)

    def fit(
        self,
        X: UserData,
        y: UserData,
        sample_weight: UserData = None,
        *,
        event: UserData = None,
        treatment: UserData = None,
        clusters: UserData = None,
        outcome_hat: UserData = None,
        treatment_hat: UserData = None,
    ) -> Self:
        """Correct for censoring, estimate the nuisances and grow the forest.

        `y` and `event` are as in :meth:`SurvivalForest.fit`, the rest as in
        :meth:`CausalForestRegressor.fit`. `outcome_hat` is on the scale of the estimand.
        """
        hats = {"outcome_hat": outcome_hat, "treatment_hat": treatment_hat}
        rows = {"sample_weight": sample_weight, "clusters": clusters}
        return self._fit(X, y, event=event, treatment=treatment, **rows, **hats)

    def _read(self, training: Training, fields: Fields, seed: int) -> Observed:
        n_rows = len(training.data)
        time, event = read_lifetimes(fields, n_rows)
        treatment = self._read_treatment(fields, n_rows)
        outcome, complete = uncensored_outcome(
            training, treatment, time, event, self.horizon, self.estimand == "rmst", seed
        )
        return Observed(
            Variable("outcome", outcome[:, None]), treatment, events=complete.astype(float)
        )

    def _equation(self) -> Equation:
        return replace(super()._equation(), events=self._observed.events, intercept=False)
