"""Outcomes, treatments and instruments, each beside its expectation given the features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._data import Data, Training, location_and_scale
from ._evidence import Residuals
from ._features import FeatureEncoding
from ._nuisance import cross_fit_predict
from ._oob_regression import forest_regression
from ._refine._nuisances import Regressions
from ._sampling import derive_seed
from ._shortfalls import OverlapWarning, warn_user
from ._typing import Floats, Ints, UserData
from ._validation import are_two_doses, as_nuisance, encode_treatment

OVERLAP_REMEDY = (
    "Drop the features that decide it or the rows without overlap, or pass known propensities; "
    'average_treatment_effect(forest, target_sample="overlap") needs no overlap.'
)


@dataclass(frozen=True)
class Variable:
    name: str
    values: Floats  # (n, K); with levels, an indicator of each but the first
    levels: list[Any] | None = None
    hat: Floats | None = None
    # Two plain numbers are doses, origin + unit * indicator, and effects are per unit.
    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def read(cls, values: UserData, name: str, n_rows: int, control: Any) -> "Variable":
        numbers, levels = encode_treatment(values, name, n_rows, control)
        variable = cls(name, numbers[:, None], levels)
        if levels and are_two_doses(values, levels, control):
            return replace(variable, origin=float(levels[0]), unit=float(levels[1] - levels[0]))
        return variable

    @property
    def residual(self) -> Floats:
        assert self.hat is not None
        return self.values - self.hat

    @property
    def arm(self) -> Ints | None:
        if self.levels is None:
            return None
        return np.c_[np.full(len(self.values), 0.5), self.values].argmax(axis=1)

    @property
    def propensity(self) -> Floats | None:
        if self.levels is None or self.hat is None:
            return None
        return np.column_stack([1 - self.hat.sum(axis=1), self.hat])


@dataclass(frozen=True)
class Observed:
    outcome: Variable
    treatment: Variable
    instrument: Variable | None = None
    events: Floats | None = None

    @property
    def variables(self) -> list[Variable]:
        return [v for v in (self.outcome, self.treatment, self.instrument) if v is not None]

    @property
    def randomised(self) -> Variable:
        return self.instrument or self.treatment

    def residuals(self, data: Data) -> Residuals:
        return Residuals(
            self.outcome.residual / self.treatment.unit,
            self.treatment.residual,
            self.instrument.residual if self.instrument else None,
            self.randomised.arm,
            self.randomised.propensity,
            data.row_weights(),
            data.clusters,
        )


class Centring:
    """Gives variables their expectations: known ones, a user's model, or the built-in one."""

    def __init__(
        self,
        training: Training,
        X: UserData,
        encoding: FeatureEncoding,
        seed: int,
        refine: bool,
        cv: Any,
    ) -> None:
        self.training, self.X, self.encoding = training, X, encoding
        self.seed, self.refine, self.cv = seed, refine, cv
        self.regressions = Regressions(training)

    def __call__(
        self, variable: Variable, known: UserData, model: Any, strata: Ints | None
    ) -> Variable:
        seed = derive_seed(self.seed, variable.name)
        if known is not None:
            hat = self._read_known(variable, known)
        elif model is not None:
            hat = self._cross_fit(variable, model, strata)
        else:
            hat = self._built_in(variable, seed)
        return replace(variable, hat=hat)

    def _read_known(self, variable: Variable, known: UserData) -> Floats:
        name, (n_rows, width) = f"{variable.name}_hat", variable.values.shape
        if variable.levels is None:
            return as_nuisance(known, name, n_rows, width)
        every_arm = (
            width > 1 or np.shape(known)[1:] == (2,) or (np.shape(known) == (2,) != (n_rows,))
        )
        hat = as_nuisance(known, name, n_rows, width + every_arm)
        if not every_arm:
            hat = _as_probability(hat, variable)
        wrong = ((hat < 0) | (hat > 1)).any(axis=1) | (
            every_arm & (abs(hat.sum(axis=1) - 1) > 1e-5)
        )
        if wrong.any():
            raise ValueError(
                f"{name} must hold probabilities{' that sum to 1' * every_arm}, but "
                f"{wrong.sum():,} of {n_rows:,} rows do not, so they have no overlap. Correct "
                f"those propensities, or leave {name} out to estimate them."
            )
        return hat[:, every_arm:]

    def _cross_fit(self, variable: Variable, model: Any, strata: Ints | None) -> Floats:
        data, arm = self.training.data, variable.arm
        several_arms = len(variable.levels or ()) > 2
        hat = cross_fit_predict(
            model,
            self.X,
            data.X,
            self.encoding,
            arm if arm is not None and several_arms else variable.values,
            kind="arms" if several_arms else "mean",
            name=f"{variable.name}_estimator",
            cv=self.cv,
            weights=None if data.weights is None and not data.equalize else data.row_weights(),
            clusters=data.clusters,
            strata=strata,
            seed=derive_seed(self.seed, "folds") % 2**31,
            n_jobs=self.training.workers.n_jobs,
        )
        return hat[:, several_arms:]

    def _built_in(self, variable: Variable, seed: int) -> Floats:
        if variable.levels is None:
            if self.refine:
                return self.regressions.means(variable.values, seed)
            return forest_regression(self.training, variable.values, seed)
        if self.refine:
            return self.regressions.probabilities(variable.values, seed)
        return forest_regression(self.training, variable.values, seed).round(13)  # keeps 0 exact


def _as_probability(hat: Floats, variable: Variable) -> Floats:
    """For two doses, accept the expected dose where the values cannot be the probability."""
    as_dose, share = (hat - variable.origin) / variable.unit, variable.values.mean()
    gap = abs(hat.mean() - share)
    is_probability = 0 <= hat.min() <= hat.max() <= 1
    if is_probability and gap <= 4 * np.sqrt(np.mean(hat * (1 - hat)) / len(hat)):
        return hat
    return as_dose if abs(as_dose.mean() - share) < gap else hat


def check_variation(variable: Variable, data: Data) -> None:
    """Refuse a treatment or instrument that the features determine, and warn if they nearly do."""
    values, weights = variable.values[data.active], data.row_weights()
    if (values == values[0]).all(axis=0).any():
        raise ValueError(
            f"{variable.name} is constant, or lacks an arm, on the {len(values):,} rows of "
            "positive weight. An effect needs variation in it."
        )
    spread = location_and_scale(variable.values, weights)[1]
    if (np.abs(variable.residual[data.active]).max(axis=0) < 1e-7 * spread).any():
        raise ValueError(
            f"No overlap: the features predict {variable.name} exactly on all {len(values):,} "
            f"rows, so its effect cannot be told from theirs. {OVERLAP_REMEDY}"
        )
    if variable.propensity is not None:
        lowest = variable.propensity[data.active].min(axis=1)
        n_impossible, n_rare = np.sum(lowest <= 0), np.sum(lowest < 0.01)
        if n_impossible or n_rare > 0.05 * len(values):
            warn_user(
                f"Poor overlap: {n_rare:,} of {len(values):,} rows have a propensity of "
                f"{variable.name} below 0.01 for an arm, {n_impossible:,} of them outside (0, 1). "
                f"Nothing was clipped; effects there are extrapolated. {OVERLAP_REMEDY}",
                OverlapWarning,
            )
