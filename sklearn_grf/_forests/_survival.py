"""Survival curves under right censoring."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata

from .. import _task
from .._data import Training
from .._query import Query
from .._survival_curves import CurveRequest, alpha_for_events, read_curves
from .._tree._curves import concordance
from .._typing import Array, Bools, Floats, UserData
from .._validation import as_events, as_times
from .._weights import MOST_BYTES
from ._base import Fields, requests
from ._member import MemberForestBase


def read_lifetimes(fields: Fields, n_rows: int) -> tuple[Floats, Bools]:
    if fields["event"] is None:
        raise ValueError(
            "Survival data needs event: pass event=... (True where the event was seen, False "
            "where censored), or a structured target with an event and a time."
        )
    return as_times(fields["outcome"], n_rows), as_events(fields["event"], n_rows)


def _concordance(time: Floats, event: Array, risk: Floats, weights: Floats | None) -> float:
    event = event.astype(float)
    order = np.lexsort((event, -time))
    weights = np.ones(len(time)) if weights is None else weights / weights.max()
    ranks = rankdata(risk, "dense").astype(np.int64)
    concordant, comparable = concordance(time[order], event[order], ranks[order], weights[order])
    if comparable == 0:
        raise ValueError("No two rows are comparable: no event comes before another row's time.")
    return concordant / comparable


@dataclass(repr=False, eq=False, kw_only=True)
class SurvivalForest(MemberForestBase):
    """An honest forest for survival curves, with log-rank splits and standard errors.

    `predict` gives a risk score, as in scikit-survival: the time that is expected to be lost
    before the last event in the training data. `score` is Harrell's concordance. The forest takes
    the parameters and has the attributes of :class:`BaseGRF`; its out-of-bag attributes are
    computed when first read. Splits ignore sample weights; curves use them.

    Each child of a split needs `alpha` times the node's rows in events. So that rare events still
    allow splits, ``refine=True`` multiplies `alpha` by twice the share of rows with an event,
    when that is under a half. It also doubles the default number of features tried.

    Parameters
    ----------
    curve : {"kaplan_meier", "nelson_aalen"}, default="kaplan_meier"
        How hazards become a curve.

    Attributes
    ----------
    event_times_ : ndarray
        The distinct times of events, where curves step.
    """

    n_estimators: int = field(default=1000, kw_only=False)
    curve: str = "kaplan_meier"

    _fields: ClassVar = ("event",)
    _leaf_sizes: ClassVar = 15, 15

    __metadata_request__fit = requests("event")
    __metadata_request__score = requests("event")
    __metadata_request__predict = {"return_std": True}  # noqa: RUF012

    def fit(
        self,
        X: UserData,
        y: UserData,
        sample_weight: UserData = None,
        *,
        event: UserData = None,
        clusters: UserData = None,
    ) -> Self:
        """Grow the forest.

        `y` is the observed time and `event` is true where it was not censored; scikit-survival's
        structured target holds both. The rest is as in :meth:`RegressionForest.fit`.
        """
        return self._fit(X, y, sample_weight=sample_weight, event=event, clusters=clusters)

    def _fit_rows(self, training: Training, X: UserData, fields: Fields, old: Any) -> None:
        data = training.data
        time, event = read_lifetimes(fields, len(data))
        self.event_times_ = np.unique(time[data.active][event[data.active]])
        if not len(self.event_times_):
            raise ValueError(f"All {len(data.active):,} rows are censored: event is never true.")
        if self.refine:
            alpha = alpha_for_events(self.alpha, event[data.active])
            splitting = replace(self._recipe.splitting, alpha=alpha)
            if self.max_features == "auto":  # thinning a few features only adds bias
                splitting = replace(
                    splitting, max_features=2 * splitting.mean_features(data.X.shape[1])
                )
            self._recipe = replace(self._recipe, splitting=splitting)
        events = event.astype(float)
        self._fit_members(training, _task.by_log_rank(time, events), time, events, old)

    def _read_curves(self, query: Query, times: UserData, integrate: bool, return_std: bool) -> Any:
        wanted = as_times(np.atleast_1d(times), np.size(times), "horizon" if integrate else "times")
        if 8 * len(query.X) * len(wanted) > MOST_BYTES:
            raise ValueError(
                f"Curves for {len(query.X):,} rows at {len(wanted):,} times would take "
                f"{8 * len(query.X) * len(wanted) / 2**30:,.0f} GiB. Pass fewer times or rows."
            )
        distinct, positions = np.unique(wanted, return_inverse=True)
        request = CurveRequest(distinct, self.curve == "nelson_aalen", integrate)
        widest: Any = distinct / 2 if integrate else 0.5  # half the range, for each time
        results = self._read(query, read_curves, request, return_std, widest)
        if not (np.ndim(times) and np.array_equal(distinct, wanted)):
            results = [result[:, positions.reshape(np.shape(times))] for result in results]
        return tuple(results) if return_std else results[0]

    def _estimate(self, query: Query, return_std: bool) -> Any:
        horizon = self.event_times_[-1]
        result = self._read_curves(query, horizon, True, return_std)
        return (horizon - result[0], result[1]) if return_std else horizon - result

    def predict_survival_function(
        self, X: UserData = None, times: UserData = None, return_std: bool = False
    ) -> Any:
        """Return the probability of outliving each time, (n_rows, n_times).

        `times` defaults to `event_times_`; a single time gives (n_rows,). Without `X` the curves
        are out-of-bag, for the training rows. Standard errors cost a pass for each time.
        """
        query = self._oob_query() if X is None else self._query(X)
        return self._read_curves(
            query, self.event_times_ if times is None else times, False, return_std
        )

    def predict_rmst(
        self, X: UserData = None, horizon: UserData = None, return_std: bool = False
    ) -> Any:
        """Return the restricted mean survival time, E[min(T, horizon) | x].

        `horizon` defaults to the last event time. Without `X` it is out-of-bag.
        """
        query = self._oob_query() if X is None else self._query(X)
        return self._read_curves(
            query, self.event_times_[-1] if horizon is None else horizon, True, return_std
        )

    def score(
        self, X: UserData, y: UserData, sample_weight: UserData = None, **keywords: Any
    ) -> float:
        """Return Harrell's concordance index. It takes the same per-row arguments as `fit`."""
        risk, fields, weights = self._to_score(X, y, sample_weight=sample_weight, **keywords)
        return _concordance(*read_lifetimes(fields, len(risk)), risk, weights)

    def _oob_score(self) -> float:
        time, event = self._observed
        assert event is not None
        return _concordance(time, event, self.oob_prediction_, self._oob_data().row_weights())
