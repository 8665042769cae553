"""What every forest shares: parameters, the steps of `fit`, and the forest as a kernel."""

from abc import ABCMeta, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import _persistence
from .._data import Data, Training
from .._features import FeatureEncoding
from .._growth import Recipe, split_importances
from .._oob_regression import grown_leaf_size
from .._parallel import Workers
from .._parameters import check_parameters
from .._query import Query, blocks, map_blocks
from .._sampling import Sampling, derive_seed
from .._target import unpack_target
from .._task import Splitting
from .._tree._layout import Trees
from .._typing import Ints, UserData
from .._validation import as_weights, encode_clusters
from .._weights import ForestWeights

Fields = dict[str, Any]
ROW_FIELDS = ("sample_weight", "clusters")
OOB_ATTRIBUTES = ("oob_prediction_", "oob_score_")
# Parameters outside the recipe that shape trees or leaves, which a warm start cannot change.
GROWTH_SETTINGS = (
    "refine",
    "local_linear_features",
    "reduced_form_weight",
    "split_quantiles",
    "regression_splitting",
)


def requests(*names: str) -> dict[str, bool]:
    """Ask for these per-row arguments by default when metadata routing is on."""
    return dict.fromkeys((*ROW_FIELDS, *names), True)


def _leaves_of_block(trees: Trees, query: Query) -> tuple[Ints]:
    return (query.visit(trees)[2].reshape(len(trees), -1).T,)


class LossScoredRegressor(RegressorMixin):
    """A regressor whose score is a negative loss, so never near the 1 of a good R²."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


@dataclass(repr=False, eq=False)
class BaseGRF(BaseEstimator, metaclass=ABCMeta):
    """Base class of the generalized random forests, and the parameters that they share.

    A forest grows honest trees on subsamples. The leaves that a point falls in give every
    training row a weight, and the estimate at the point solves a weighted moment equation.

    Parameters
    ----------
    n_estimators : int, default=2000
        Number of trees, rounded up to whole little bags.
    refine : bool, default=True
        Improve on the classic forest: better built-in nuisances, leaves that grow with the data,
        a blend with a global model and a local linear correction, and shrinkage under a weak
        instrument. ``False`` gives the classic forest of Athey, Tibshirani and Wager (2019).
    max_samples : float or int, default=0.5
        Fraction or number of units (clusters, or else rows) that each tree draws without
        replacement. At most half of them unless ``ci_group_size=1``.
    max_features : {"auto", "sqrt", "log2"}, int or float, default="auto"
        Mean of the Poisson number of features tried at a node; a float is a fraction of the
        features. ``"auto"`` is ``min(sqrt(n_features) + 20, n_features)``.
    min_samples_leaf : int or "auto", default="auto"
        This is grf's ``min.node.size``, not scikit-learn's floor on leaves. A node with at most
        this many splitting rows is a leaf; with stabilised splits each child needs this many
        below the node's mean treatment and this many above. ``"auto"`` is 5 (15 for a survival
        forest). With ``refine=True`` it is 15 for a quantile forest too, and is multiplied by
        ``sqrt(n_rows / 10000)`` above 10,000 rows.
    max_depth : int, default=None
        Largest number of splits on the way to a leaf.
    honest : bool, default=True
        Choose splits on one part of each subsample and fill the leaves with the other.
    honest_fraction : float, default=0.5
        Share of the subsample that chooses the splits.
    prune_empty_leaves : bool, default=True
        Remove leaves without estimation rows. Otherwise a tree abstains for points in them.
    alpha : float, default=0.05
        Least share of a node's splitting rows that each child gets, at most 0.25.
    imbalance_penalty : float, default=0.0
        Subtracts ``imbalance_penalty / size`` for each child from a split's gain, which is
        measured on standardised outcomes and relative to not splitting. A node whose best gain is
        then not positive is a leaf, so trees stop earlier than grf's under the same penalty.
    ci_group_size : int, default=2
        Trees in each little bag. Little-bag standard errors need at least 2.
    variance_method : {"little_bags", "jackknife"}, default="little_bags"
        Little bags, or the infinitesimal jackknife of Wager and Athey (2018), which needs about
        as many trees as rows to be as precise.
    equalize_cluster_weights : bool, default=False
        Draw equally many rows from each cluster, so that clusters count equally.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        Columns that are split by sets of levels: names, positions or a mask. By default, the
        unordered categorical and the string columns of a data frame.
    warm_start : bool, default=False
        Keep the fitted trees and add more, up to `n_estimators`, on the same data.
    n_jobs : int, default=None
        Number of joblib workers, by default threads. It never changes a result.
    random_state : int or RandomState, default=None
        Seed of the subsamples and of the features tried.
    verbose : int, default=0
        Show progress bars if positive.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Share of the splits in the first four levels, weighted by 1 / depth² and summing to 1.
    oob_prediction_ : ndarray
        Estimates for the training rows from the trees that did not draw them.
    oob_score_ : float
        `score` of the out-of-bag estimates; larger is better. Squared losses leave out the
        Monte Carlo error of having finitely many trees.
    cluster_labels_ : ndarray or None
        The distinct training clusters.
    n_features_in_ : int
        Number of features.
    feature_names_in_ : ndarray of str
        Column names, if the features had any.
    """

    n_estimators: int = 2000
    _: KW_ONLY
    refine: bool = True
    max_samples: float = 0.5
    max_features: float | str = "auto"
    min_samples_leaf: int | str = "auto"
    max_depth: int | None = None
    honest: bool = True
    honest_fraction: float = 0.5
    prune_empty_leaves: bool = True
    alpha: float = 0.05
    imbalance_penalty: float = 0.0
    ci_group_size: int = 2
    variance_method: str = "little_bags"
    equalize_cluster_weights: bool = False
    categorical_features: Any = "from_dtype"
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    _fields: ClassVar[tuple[str, ...]] = ()  # per-row arguments of fit, besides ROW_FIELDS
    _leaf_sizes: ClassVar[tuple[int, int]] = 5, 5  # classic and refined

    @abstractmethod
    def _fit_rows(self, training: Training, X: UserData, fields: Fields, old: Any) -> None:
        """Set `_observed` and `_model`. `old` is the earlier fit under a warm start, else None."""

    @abstractmethod
    def _estimate(self, query: Query, return_std: bool) -> Any:
        """Return what `predict` returns."""

    def _fit(self, X: UserData, y: UserData, **keywords: Any) -> Self:
        # Work on a draft, so that an error or an interrupt leaves an earlier fit intact.
        check_parameters(self)
        draft = object.__new__(type(self))
        fitted = getattr(self, "_fitted_names", ())
        draft.__dict__.update({k: v for k, v in vars(self).items() if k not in fitted})
        unfitted = set(vars(draft))
        old = self if self.warm_start and fitted else None
        draft._fit_draft(X, self._unpack(y, keywords), old)
        draft._fitted_names = sorted({*vars(draft), "_fitted_names"} - unfitted)
        self.__dict__ = draft.__dict__
        return self

    def _fit_draft(self, X: UserData, fields: Fields, old: Any) -> None:
        self._encoding = FeatureEncoding.fit(X, self.categorical_features)
        data, self.cluster_labels_ = self._read_rows(self._encoding, X, fields)
        if data.X is X or not data.X.flags.owndata:
            data = replace(data, X=data.X.copy())
        self._data: Data | None = data
        self._split_columns: Ints | None = None
        self._refined = self.refine
        self._fitted_settings = [getattr(self, name, None) for name in GROWTH_SETTINGS]
        self._cache: dict[str, Any] = {}
        random_state = check_random_state(self.random_state)
        self._seed = old._seed if old else int.from_bytes(random_state.bytes(8))
        self._recipe = self._make_recipe(len(data.active))
        self._recipe.sampling.plan(data)  # refuses too little data before any work is done
        self._fit_rows(Training(data, self._workers), X, fields, old)
        self.n_features_in_ = data.X.shape[1]
        if self._encoding.names is not None:
            self.feature_names_in_ = np.array(self._encoding.names, object)
        columns = np.arange(data.X.shape[1]) if self._split_columns is None else self._split_columns
        self.feature_importances_ = np.zeros(data.X.shape[1])
        self.feature_importances_[columns] = split_importances(self._trees, len(columns))

    def _unpack(self, y: UserData, keywords: Fields) -> Fields:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        return unpack_target(y, ROW_FIELDS + self._fields, **keywords)

    def _read_rows(
        self, encoding: FeatureEncoding, X: UserData, fields: Fields
    ) -> tuple[Data, Any]:
        values = encoding.transform(X)
        weights = as_weights(fields["sample_weight"], len(values))
        clusters, labels = encode_clusters(fields["clusters"], len(values))
        if self.equalize_cluster_weights and weights is not None:
            raise ValueError("sample_weight cannot be combined with equalize_cluster_weights=True.")
        n_levels = np.asarray(encoding.n_levels, np.int32)
        return Data(values, n_levels, weights, clusters, self.equalize_cluster_weights), labels

    def _make_recipe(self, n_rows: int) -> Recipe:
        min_rows = self.min_samples_leaf
        if isinstance(min_rows, str):
            classic, refined = self._leaf_sizes
            min_rows = grown_leaf_size(refined, n_rows) if self.refine else classic
        return Recipe(
            self.n_estimators,
            derive_seed(self._seed, "trees"),
            Sampling(self.max_samples, self.honest, self.honest_fraction, self.ci_group_size),
            Splitting(
                min_rows,
                self.max_features,
                self.max_depth,
                self.alpha,
                self.imbalance_penalty,
                getattr(self, "stabilize_splits", False),
                self.prune_empty_leaves,
            ),
        )

    def _check_warm_start(self, old: Any) -> None:
        """Call once `_observed` is set."""
        if old is None:
            return
        if self.n_estimators < old._recipe.n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} is below the {old._recipe.n_trees} trees "
                "already fitted; warm_start can only add trees."
            )
        states = [
            (
                f._training_data(),
                f._observed,
                f._split_columns,
                replace(f._recipe, n_trees=0),
                f._fitted_settings,
            )
            for f in (self, old)
        ]
        if not _persistence.same_state(*states):
            raise ValueError(
                "warm_start adds trees to the same data with the same settings, but they have "
                "changed. Set warm_start=False to start again."
            )

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    @property
    def _trees(self) -> Trees:
        return self._model.forest.trees

    def _training_data(self) -> Data:
        check_is_fitted(self)
        if self._data is None:
            raise NotFittedError(
                "This needs the training rows, which compact() removed. Use the full model."
            )
        return self._data

    def _kernel_data(self) -> Data:
        """The training rows with only the features that the trees split on."""
        return self._training_data().take_features(self._split_columns)

    def _query(self, X: UserData) -> Query:
        check_is_fitted(self)
        values = self._encoding.transform(X)
        columns = self._split_columns
        return Query(values if columns is None else values.take(columns, axis=1))

    def _oob_data(self) -> Data:
        data = self._training_data()
        if not self._trees.leave_rows_out:
            raise ValueError(
                f"Every tree draws all {len(data):,} rows, so none is out-of-bag. "
                "Lower max_samples."
            )
        return data

    def _oob_query(self) -> Query:
        data = self._oob_data()
        return Query(data.take_features(self._split_columns).X, data.units)

    def predict(self, X: UserData, return_std: bool = False) -> Any:
        """Estimate at new rows. For the training rows use `predict_oob`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            The features.
        return_std : bool, default=False
            Also return the standard error of each estimate.

        Returns
        -------
        estimates : ndarray
            One for each row, or more as the class describes.
        std : ndarray
            Of the same shape. Only if `return_std` is true.
        """
        return self._estimate(self._query(X), return_std)

    def _to_score(self, X: UserData, y: UserData, **keywords: Any) -> tuple[Any, Fields, Any]:
        """Return the predictions, the per-row arguments and the checked weights."""
        fields, predicted = self._unpack(y, keywords), self.predict(X)
        return predicted, fields, as_weights(fields["sample_weight"], len(predicted))

    def predict_oob(self, return_std: bool = False) -> Any:
        """Like `predict` for the training rows, each from the trees that did not draw it."""
        return self._estimate(self._oob_query(), return_std)

    def apply(self, X: UserData) -> Ints:
        """Return each row's leaf in each tree, (n_rows, n_trees); -1 is an empty leaf."""
        query, trees = self._query(X), self._trees
        return map_blocks(_leaves_of_block, trees, query, blocks(query, trees), self._workers)[0]

    @property
    def forest_weights_(self) -> ForestWeights:
        """A lazy (n_train, n_train) view of the out-of-bag forest weights."""
        data = self._training_data()
        return ForestWeights(
            self._trees, data, self._split_columns, self._recipe.sampling, self._workers
        )

    def get_forest_weights(self, X: UserData) -> csr_matrix:
        """Return the weight of every training row at each row of X, (n_rows, n_train).

        Rows sum to 1. Estimates use these weights times the sample weights and, with
        `effect_features`, divided by each row's variance of the treatment given its features.
        """
        return self.forest_weights_.at(self._query(X))

    def __getattr__(self, name: str) -> Any:
        if name in OOB_ATTRIBUTES and self.__sklearn_is_fitted__():
            try:
                self._oob_data()
            except ValueError as reason:
                raise AttributeError(f"There is no {name}. {reason}") from None
        return object.__getattribute__(self, name)  # raises what the ordinary look-up did

    def __sklearn_is_fitted__(self) -> bool:
        return "_encoding" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return _persistence.save(
            {**vars(self), **({"_cache": {}} if "_cache" in vars(self) else {})}
        )

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(_persistence.load(saved))
