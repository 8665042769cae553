"""The base of the causal forests: centre the variables, then solve for a local effect."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from .._centring import OVERLAP_REMEDY, Centring, Observed, Variable, check_variation
from .._data import Data, Training
from .._equation import Equation
from .._evidence import Evidence, Residuals
from .._features import FeatureEncoding
from .._fitting import fit_model
from .._growth import Recipe
from .._oob_regression import forest_regression, grown_leaf_size
from .._parameters import check_parameters
from .._query import Query
from .._sampling import Sampling, derive_seed
from .._scoring import effect_loss, score_effects
from .._shortfalls import OverlapWarning, warn_user
from .._task import Splitting
from .._typing import Floats, Ints, UserData
from .._validation import PackedArms, as_column, as_numbers
from ._base import Fields
from ._moment import MomentForest

# The forests that inference fits on the side. With many rows, leaves are large and trees few.
SIDE_TREES, SIDE_TREE_ROWS, SIDE_SAMPLING = (100, 500), 10_000_000, Sampling(trees_per_bag=2)


@dataclass(repr=False, eq=False, kw_only=True)
class EffectForest(MomentForest):
    outcome_estimator: Any = None
    treatment_estimator: Any = None
    cv: Any = 5
    stabilize_splits: bool = True

    _fields: ClassVar[tuple[str, ...]] = ("treatment", "outcome_hat", "treatment_hat")

    def fit(
        self,
        X: UserData,
        y: UserData,
        sample_weight: UserData = None,
        *,
        treatment: UserData = None,
        clusters: UserData = None,
        outcome_hat: UserData = None,
        treatment_hat: UserData = None,
    ) -> Self:
        """Estimate the nuisances and grow the forest. Rows are matched by position.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            The features. They may hold NaN, categories and strings.
        y : array-like of shape (n_rows,)
            The outcome, or a target from :func:`make_target` or :func:`cross_fit`, which
            carries the arguments below.
        sample_weight : array-like of shape (n_rows,), default=None
            What each row counts for. Rows of weight 0 are left out.
        treatment : array-like of shape (n_rows,)
            Two labels, or numbers.
        clusters : array-like of shape (n_rows,), default=None
            Labels of groups of dependent rows, which are sampled together.
        outcome_hat, treatment_hat : float or array-like of shape (n_rows,), default=None
            Known or cross-fitted E[y | X] and E[treatment | X], in place of a model. For two
            arms, give the probability of treatment. For two doses such as 0 and 10, values that
            cannot be that probability are read as the expected dose.
        """
        return self._fit(
            X,
            y,
            sample_weight=sample_weight,
            treatment=treatment,
            clusters=clusters,
            outcome_hat=outcome_hat,
            treatment_hat=treatment_hat,
        )

    def _read(self, training: Training, fields: Fields, seed: int) -> Observed:
        """Read the variables, still without their expectations."""
        n_rows = len(training.data)
        outcome = Variable("outcome", as_numbers(fields["outcome"], "y", n_rows)[:, None])
        return Observed(outcome, self._read_treatment(fields, n_rows))

    def _read_treatment(self, fields: Fields, n_rows: int) -> Variable:
        return Variable.read(
            fields["treatment"], "treatment", n_rows, getattr(self, "control", None)
        )

    def _describe_effects(self, fields: Fields) -> tuple[int, ...]:
        """Name the effects, if there are several, and return the shape of one row's."""
        return ()

    def _unpack(self, y: UserData, keywords: Fields) -> Fields:
        fields = super()._unpack(y, keywords)
        for name in ("treatment", "instrument"):
            if name in fields and fields[name] is None:
                raise ValueError(
                    f"{type(self).__name__} needs {name}: pass {name}=..., or pack it into the "
                    f"target with make_target(y, {name}=...)."
                )
        hat_is_packed = (
            keywords.get("treatment_hat") is None and fields["treatment_hat"] is not None
        )
        if hat_is_packed and getattr(self, "control", None) is not None:
            # Numbers are packed without ranks, and their propensities take the lowest as control.
            column = as_column(fields["treatment"])
            if column.dtype.kind in "biuf" and column.ndim == 1:
                fields["treatment"] = PackedArms(column, ordered=True)
        return fields

    def _observe(
        self,
        centre: Centring,
        fields: Fields,
        *,
        own_models: bool = True,
        earlier: Observed | None = None,
    ) -> Observed:
        """Read and centre the variables. A warm start keeps the `earlier` expectations."""
        observed = self._read(centre.training, fields, centre.seed)
        centred: dict[str, Any] = {}
        for variable in observed.variables:
            model = getattr(self, f"{variable.name}_estimator") if own_models else None
            known = fields[f"{variable.name}_hat"]
            kept = getattr(earlier, variable.name, None)
            if known is None and kept and kept.values.shape == variable.values.shape:
                centred[variable.name] = replace(variable, hat=kept.hat)
            else:
                centred[variable.name] = centre(variable, known, model, observed.randomised.arm)
        return replace(observed, **centred)

    def _fit_rows(self, training: Training, X: UserData, fields: Fields, old: Any) -> None:
        data = training.data
        earlier = old._observed if old is not None and old._data is not None else None
        if getattr(self, "effect_features", None) is not None:
            self._split_columns = self._chosen_columns("effect_features")
        centre = Centring(training, X, self._encoding, self._seed, self.refine, self.cv)
        self._observed = self._observe(centre, fields, earlier=earlier)
        for variable in self._observed.variables[1:]:
            check_variation(variable, data)
        self.__dict__.update({f"{name}_": hat for name, hat in _hats(self._observed).items()})
        self._kernel_weights = None
        if self._split_columns is not None:
            self._kernel_weights = self._equalising_weights(training)
            training = Training(self._kernel_data(), training.workers)
        self._fit_equation(training, self._equation(), self._describe_effects(fields), old)

    def _equation(self) -> Equation:
        residuals = self._observed.residuals(self._training_data())
        return Equation.of_effect(
            residuals.outcome,
            residuals.treatment,
            residuals.instrument,
            self._kernel_data().row_weights(),
            common_scale=not self._refined,
        )

    def _kernel_data(self) -> Data:
        data = super()._kernel_data()
        return data if self._kernel_weights is None else replace(data, weights=self._kernel_weights)

    def _residual_covariance(self, training: Training) -> Floats:
        """Return the (n, K, K) covariance of the randomised variable given the features."""
        variable = self._observed.randomised
        if (propensity := variable.propensity) is not None:
            return propensity.prod(axis=1)[:, None, None]  # several arms never come here
        products = np.einsum("nj,nk->njk", variable.residual, variable.residual)
        seed = derive_seed(self._seed, "variance")
        flat = forest_regression(training, products.reshape(len(products), -1), seed, coarseness=4)
        return flat.reshape(products.shape)

    def _equalising_weights(self, training: Training) -> Floats:
        """Undo the overlap weighting, which would tilt the mean over the left-out features."""
        data = training.data
        variance = self._residual_covariance(training)[:, 0, 0]
        least = 0.01 * np.average(variance, weights=data.row_weights())
        if n_thin := np.sum(variance[data.active] < least):
            warn_user(
                f"Poor overlap: {n_thin:,} of {len(data):,} rows have under 1% of the usual "
                f"variation in {self._observed.randomised.name}, and count for less than their "
                f"share in the effect given effect_features. {OVERLAP_REMEDY}",
                OverlapWarning,
            )
        return (1 if data.unit_weights is None else data.unit_weights) / np.maximum(variance, least)

    def _oob_score(self, estimates: Floats, noise: Floats) -> float:
        residuals = self._observed.residuals(self._training_data())
        return -effect_loss(residuals, estimates, noise)

    def score(
        self, X: UserData, y: UserData, sample_weight: UserData = None, **keywords: Any
    ) -> float:
        """Return the negative R-loss or, with an instrument, its counterpart. Larger is better.

        It takes the same per-row arguments as `fit`. Nuisances that are not given are
        cross-fitted on these rows with a fixed seed; :func:`cross_fit` gives less noisy scores.
        """
        return score_effects(self, X, y, sample_weight=sample_weight, **keywords)

    def _observe_rows(
        self, X: UserData, y: UserData, keywords: Fields, shared: bool
    ) -> tuple[Observed, Data]:
        """Centre any rows; if `shared`, in a way that every candidate of a search has in common."""
        fields = self._unpack(y, keywords)
        encoding = FeatureEncoding.fit(X, self.categorical_features)
        training = Training(self._read_rows(encoding, X, fields)[0], self._workers)
        seed = 0 if shared else int.from_bytes(check_random_state(self.random_state).bytes(8))
        centre = Centring(training, X, encoding, seed, shared or self.refine, self.cv)
        return self._observe(centre, fields, own_models=not shared), training.data

    def _residualize(self, X: UserData, y: UserData, **keywords: Any) -> Residuals:
        observed, data = self._observe_rows(X, y, keywords, shared=True)
        levels = observed.treatment.levels or []
        fitted = self._observed.treatment.levels if "_observed" in vars(self) else None
        if fitted and fitted != levels and set(fitted) == set(levels):
            raise ValueError(
                f"The forest was fitted with the arms {fitted}, control first, but the rows being "
                f"scored have them as {levels}. Use the same control and order in both."
            )
        return observed.residuals(data)

    def _nuisances(self, X: UserData, y: UserData, **keywords: Any) -> dict[str, Floats]:
        check_parameters(self)
        return _hats(self._observe_rows(X, y, keywords, shared=False)[0])

    def _evidence(self) -> Evidence:
        data = self._oob_data()
        residuals = self._observed.residuals(data)
        effects = self.oob_prediction_.reshape(-1, *self._model.scale.shape)
        levels = self._observed.randomised.levels
        arm_names = None if levels in (None, [0, 1]) else [str(level) for level in levels]
        labels = self._effect_labels()
        return Evidence(residuals, effects, labels, self._debiasing_weights, arm_names)

    def _effect_labels(self) -> list[str]:
        return ["effect"]

    def _debiasing_weights(self) -> Floats:
        data = self._training_data()
        if self._observed.randomised.levels is not None:
            return self._observed.residuals(data).inverse_propensity_weights()
        if "debiasing" not in self._cache:
            residual = self._observed.randomised.residual
            scale = np.sqrt(np.average(residual**2, axis=0, weights=data.row_weights()))
            covariance = self._residual_covariance(Training(data, self._workers)) / np.outer(
                scale, scale
            )
            # Where the dose hardly varies there is no weight; inference reports those rows.
            thin = (
                np.linalg.eigvalsh(covariance)[:, 0]
                < 1e-3 * np.linalg.eigvalsh(covariance.mean(axis=0))[0]
            )
            covariance[thin] = np.eye(len(scale))
            weights = np.linalg.solve(covariance, (residual / scale)[..., None])[..., 0] / scale
            self._cache["debiasing"] = np.where(thin[:, None], np.inf, weights)
        return self._cache["debiasing"]

    def _fit_on_the_side(self, data: Data, equation: Equation, purpose: str) -> Any:
        splitting = Splitting(grown_leaf_size(5, len(data.active)))
        recipe = Recipe(
            _side_trees(data), derive_seed(self._seed, purpose), SIDE_SAMPLING, splitting
        )
        return fit_model(Training(data, self._workers), equation, recipe, self._refined)

    def _refit_and_predict(self, train_rows: Ints, test_rows: Ints, seed: int) -> Floats:
        data, equation = self._kernel_data(), self._equation().take_rows(train_rows)
        training = Training(data.take_rows(train_rows), self._workers)
        recipe = Recipe(
            min(_side_trees(training.data), self._recipe.n_trees),
            seed,
            SIDE_SAMPLING,
            self._recipe.splitting,
        )
        model, _ = fit_model(training, equation, recipe, self._refined)
        estimates = model.evaluate(Query(data.X[test_rows]), self._workers, quiet=True).values
        return estimates.reshape(-1, *model.scale.shape)

    def _training_features(self) -> pd.DataFrame:
        data = self._training_data()
        return self._encoding.decode(data.X)

    def predict_outcomes(self, X: UserData = None) -> Floats:
        """Return the expected outcome under each arm, control first.

        The result is (n_rows, n_arms), or (n_rows, n_arms, n_outcomes). Its differences are the
        predicted effects. Without `X` it is out-of-bag, for the training rows. The first call
        with `X` fits a regression forest for the outcome under control.
        """
        data = self._oob_data()
        outcome, treatment = self._observed.outcome, self._observed.treatment
        if (propensity := treatment.propensity) is None:
            raise ValueError("predict_outcomes needs arms, but the treatment is continuous.")
        shape = (-1, *self._model.scale.shape)
        effects = self.oob_prediction_.reshape(shape) * treatment.unit
        if X is None:
            control = outcome.hat - np.einsum("nk,nkd->nd", propensity[:, 1:], effects)
        else:
            if "control" not in self._cache:
                untreated = outcome.values - np.einsum("nk,nkd->nd", treatment.values, effects)
                equation = Equation.of_mean(untreated, data.row_weights())
                self._cache["control"] = self._fit_on_the_side(data, equation, "control")[0]
            query = Query(self._encoding.transform(X))
            control = self._cache["control"].evaluate(query, self._workers).values
            effects = self.predict(X).reshape(shape) * treatment.unit
        outcomes = control[:, None] + np.pad(effects, [(0, 0), (1, 0), (0, 0)])
        return outcomes if len(self._shape) == 2 else outcomes[:, :, 0]


def _side_trees(data: Data) -> int:
    return int(np.clip(SIDE_TREE_ROWS // len(data.active), *SIDE_TREES))


def _hats(observed: Observed) -> dict[str, Floats]:
    """The expectations as users see them: one column is flat, several arms are all shown."""
    hats = {}
    for variable in observed.variables:
        hat = variable.propensity if len(variable.levels or ()) > 2 else variable.hat
        assert hat is not None
        hats[f"{variable.name}_hat"] = hat[:, 0] if hat.shape[1] == 1 else hat
    return hats
