"""Run jobs through joblib, in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Jobs are cut by the size of the data alone, so `n_jobs` never changes a result."""

    n_jobs: int | None = None
    verbose: int = 0

    def map(
        self, function: Callable[[Any, Any], Result], shared: Any, jobs: Sequence[Any], label: str
    ) -> Iterator[Result]:
        """Yield `function(shared, job)` for each job."""
        if len(jobs) == 1:  # starting a pool costs more than predicting a few rows
            results = iter([function(shared, jobs[0])])
        else:
            parallel = Parallel(self.n_jobs, prefer="threads", return_as="generator")
            results = parallel(delayed(function)(shared, job) for job in jobs)
        return iter(tqdm(results, label, len(jobs), unit="batch")) if self.verbose else results


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep products on one thread: their rounding is then fixed, and no idle thread spins."""
    return _thread_pools().limit(limits=1, user_api="blas")
