"""The base of the forests whose leaves list their rows."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Training
from .._member_model import MemberModel, Reader
from .._query import Query
from .._shortfalls import standard_errors, warn_unserved
from .._task import Labeling
from .._typing import Floats
from ._base import OOB_ATTRIBUTES, BaseGRF


@dataclass(repr=False, eq=False, kw_only=True)
class MemberForestBase(BaseGRF):
    @abstractmethod
    def _oob_score(self) -> float:
        """Score `oob_prediction_`."""

    def _fit_members(
        self,
        training: Training,
        labeling: Labeling,
        outcome: Floats,
        event: Floats | None,
        old: Any,
    ) -> None:
        self._observed = outcome, event
        self._check_warm_start(old)
        earlier, jackknife = old._model.forest if old else None, self.variance_method == "jackknife"
        self._model = MemberModel.fit(
            training, labeling, self._recipe, outcome, event, jackknife, earlier
        )

    def _read(
        self, query: Query, reader: Reader, argument: Any, return_std: bool, widest: float
    ) -> list[Floats]:
        """`widest` is the standard error to report where the trees give none."""
        if return_std:
            self._model.variance.check(len(self._trees))
        unserved, results = self._model.read(query, self._workers, reader, argument, return_std)
        warn_unserved(len(unserved), len(query.X))
        return (
            [results[0], standard_errors(results[1], np.array(widest))] if return_std else results
        )

    def __getattr__(self, name: str) -> Any:
        # Not properties: dir() and the notebook display would compute them, and they cost about
        # as much as the fit.
        is_oob = name in OOB_ATTRIBUTES and self.__sklearn_is_fitted__()
        if not (is_oob and self._trees.leave_rows_out):
            return super().__getattr__(name)
        if name not in self._cache:
            self._cache[name] = self._oob_score() if name == "oob_score_" else self.predict_oob()
        return self._cache[name]
