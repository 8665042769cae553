"""Run jobs in order, on threads or on the joblib backend that the user has chosen."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, pairwise, starmap
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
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

    def on_threads(self, function: Callable[[Any], Result], jobs: Sequence[Any]) -> list[Result]:
        """Run small jobs on this machine, whatever the backend."""
        backend, default_n_jobs = get_active_backend(require="sharedmem")
        n_threads = backend.effective_n_jobs(self.n_jobs or default_n_jobs or 1)
        if n_threads == 1 or len(jobs) <= 1:
            return list(map(function, jobs))
        return list(_on_threads(lambda _, job: function(job), None, jobs, n_threads))

    def for_values(self, n_values: int) -> "Workers":
        """Threads only get in each other's way on small arrays."""
        return self if n_values > 100_000 else Workers(1)

    def _run(self, function: Work[Result], shared: Any, jobs: Sequence[Any]) -> Iterator[Result]:
        if len(jobs) > 1:  # starting a pool costs more than predicting a few rows
            backend, default_n_jobs = get_active_backend(prefer="threads")
            n_workers = backend.effective_n_jobs(self.n_jobs or default_n_jobs or 1)
            if hasattr(backend, "client"):
                return _on_dask(function, shared, jobs, backend)
            if n_workers > 1 and getattr(backend, "uses_threads", False):
                return _on_threads(function, shared, jobs, n_workers)
            if n_workers > 1:
                return_as = "generator" if backend.supports_return_generator else "list"
                calls = (delayed(function)(shared, job) for job in jobs)
                return iter(Parallel(n_workers, return_as=return_as)(calls))
        return (function(shared, job) for job in jobs)


def _results_in_order(futures: Iterator[Any], n_threads: int) -> Iterator[Any]:
    """Yield the results of futures that are submitted as they are drawn."""
    pending = deque(islice(futures, JOBS_PER_THREAD * n_threads))
    while pending:
        pending.extend(islice(futures, 1))
        yield pending.popleft().result()


def _on_threads(
    function: Work[Result], shared: Any, jobs: Sequence[Any], n_threads: int
) -> Iterator[Result]:
    # joblib's own pool polls for results every 10 ms and runs ahead of the consumer without limit.
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from _results_in_order((pool.submit(function, shared, j) for j in jobs), n_threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an interrupt waits for no job


def _identity(value: Result) -> Result:
    return value


class _Parcel(NamedTuple):
    """A value that is copied on arrival.

    dask may leave an array at any offset of its message, and the engine needs aligned ones.
    """

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.value,)


def _receive(value: Any) -> _Parcel:
    return _Parcel(deepcopy(value))


def _do_job(function: Work[Any], job: _Parcel, shared: _Parcel) -> _Parcel:
    return _Parcel(function(shared.value, job.value))


def _on_dask(
    function: Work[Result], shared: Any, jobs: Sequence[Any], backend: Any
) -> Iterator[Result]:
    """Use the client of joblib's dask backend, and make `shared` the result of a task.

    Each worker fetches that once, and the scheduler can make it again when workers die. joblib
    would send a record with every job, and scatter arrays, which are lost with their worker.
    Arguments are bound by `partial`, so that dask does not take them apart.
    """
    client = backend.client
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        remote = client.submit(partial(_identity, _Parcel(shared)), pure=False)
    threads = [worker for worker, count in client.nthreads().items() for _ in range(count)]

    def submit(index: int, job: Any) -> Any:
        # Left alone, the scheduler would keep the jobs on the worker that has the data.
        hint = (
            {"workers": threads[index % len(threads)], "allow_other_workers": True}
            if threads
            else {}
        )
        options = {"pure": False} | hint | backend.submit_kwargs
        return client.submit(partial(_do_job, function, _Parcel(job)), remote, **options)

    with backend.retrieval_context():  # a fit that waits inside a worker frees its thread
        for parcel in _results_in_order(starmap(submit, enumerate(jobs)), max(1, len(threads))):
            yield parcel.value


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def even_slices(size: int, most: int) -> list[slice]:
    """Cut a range into equal parts of at most `most`: one, or an even number to share out."""
    n_parts = -(-size // most)
    edges = np.linspace(0, size, 1 + n_parts + (1 < n_parts < size) * (n_parts % 2)).astype(int)
    return list(starmap(slice, pairwise(edges.tolist())))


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
