"""Run jobs through joblib, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed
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
