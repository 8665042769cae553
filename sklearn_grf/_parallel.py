"""Run jobs in order, on threads or on the joblib backend that the user has chosen."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Result = TypeVar("Result")
Work = Callable[[Any, Any], Result]
JOBS_PER_THREAD = 2  # submitted and not yet consumed, which bounds the results in memory


@dataclass(frozen=True)
class Workers:
    """Jobs are cut by the size of the data alone, so `n_jobs` never changes a result."""

    n_jobs: int | None = None
    verbose: int = 0

    def map(
        self, function: Work[Result], shared: Any, jobs: Sequence[Any], label: str
    ) -> Iterator[Result]:
        """Yield `function(shared, job)` for each job."""
        results = self._run(function, shared, jobs)
        return iter(tqdm(results, label, len(jobs), unit="batch")) if self.verbose else results

    def _run(self, function: Work[Result], shared: Any, jobs: Sequence[Any]) -> Iterator[Result]:
        if len(jobs) <= 1:  # starting a pool costs more than predicting a few rows
            return (function(shared, job) for job in jobs)
        backend, default_n_jobs = get_active_backend(prefer="threads")
        if not getattr(backend, "uses_threads", False):
            return _in_processes(function, shared, jobs, backend, self.n_jobs)
        n_threads = backend.effective_n_jobs(self.n_jobs or default_n_jobs or 1)
        if n_threads == 1:
            return (function(shared, job) for job in jobs)
        return _on_threads(function, shared, jobs, n_threads)


def _on_threads(
    function: Work[Result], shared: Any, jobs: Sequence[Any], n_threads: int
) -> Iterator[Result]:
    # joblib's own pool polls for results every 10 ms and runs ahead of the consumer without limit.
    pool = ThreadPoolExecutor(n_threads)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(function, shared, job))
            if len(pending) > JOBS_PER_THREAD * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an interrupt waits for no job


def _do_job(function: Work[Result], job: Any, shared: Any) -> Result:
    return function(shared, job)


def _in_processes(
    function: Work[Result], shared: Any, jobs: Sequence[Any], backend: Any, n_jobs: int | None
) -> Iterator[Result]:
    if hasattr(backend, "client"):
        # Dask: joblib would send `shared` with every job, since it cannot tell a record's size.
        [shared] = backend.client.scatter([shared], broadcast=True, hash=False)
    return_as = "generator" if backend.supports_return_generator else "list"
    # As an argument, a large job would be left on one dask worker, and be lost if that one died.
    calls = (delayed(partial(_do_job, function, job))(shared) for job in jobs)
    yield from Parallel(n_jobs, return_as=return_as)(calls)


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


# The limit holds for the whole process, so the first thread in sets it and the last out lifts it.
_blas_lock, _blas_limit, _blas_users = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep products on one thread: their rounding is then fixed, and no idle thread spins."""
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()
