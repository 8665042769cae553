"""Run a library on given data in a process of its own, and print Markdown tables."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from designs import DESIGNS, HORIZON, QUANTILES, SURVIVAL_TIMES, Sample
from exchange import read_arrays, write_arrays, write_settings

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Job:
    """One fit, and what to report about it.

    `measures` are among "prediction" (with "std" where the library has one), "predict_time",
    "std_time", "row_time", "peak" and "size". The time of the fit is always reported.
    """

    library: str
    family: str
    train: Sample
    X_test: np.ndarray
    trees: int
    measures: tuple[str, ...]
    threads: int = 1
    params: dict[str, Any] = field(default_factory=dict)  # for our estimators

    @property
    def has_std(self) -> bool:
        if self.library == "ours":
            return self.family != "survival"
        lacking = self.family in ("survival", "quantile", "multi_output")
        return not lacking and self.library != "grf_boosted"

    def write(self, folder: Path) -> None:
        X, X_test, params = self.train.X, self.X_test, self.params
        if self.train.categorical and self.library == "ours":
            params = {"categorical_features": self.train.categorical} | params
        elif self.train.categorical:
            X, X_test = (_one_hot(rows, self.train) for rows in (X, X_test))
        arrays = {"X": X, "y": self.train.y, "X_test": X_test}
        write_arrays(folder, arrays | {"quantiles": QUANTILES, "times": SURVIVAL_TIMES})
        write_arrays(folder / "keywords", self.train.keywords)
        settings = {name: getattr(self, name) for name in ("library", "family", "trees", "threads")}
        measures = " ".join(m for m in self.measures if self.has_std or m != "std_time")
        settings |= {"measures": measures, "has_std": int(self.has_std), "horizon": HORIZON}
        write_settings(folder, settings | {"params": params})


def _one_hot(X: np.ndarray, train: Sample) -> np.ndarray:
    indicators = [X[:, [j]] == np.unique(train.X[:, j]) for j in train.categorical]
    return np.hstack([np.delete(X, train.categorical, axis=1), *indicators])


def run(jobs: Sequence[Job], peer_python: str) -> list[dict[str, np.ndarray]]:
    """Run jobs of one library and thread count in one fresh process, and return their results."""
    library, threads = jobs[0].library, str(jobs[0].threads)
    if library.startswith("grf"):
        command = ["Rscript", str(HERE / "run_grf.R")]
    else:
        python = sys.executable if library == "ours" else peer_python
        command = [python, str(HERE / "run_python.py")]
    environment = os.environ | {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(index)) for index in range(len(jobs))]
        for job, folder in zip(jobs, folders, strict=True):
            job.write(folder)
        subprocess.run([*command, *folders], env=environment, stdout=sys.stderr, check=True)
        return [read_arrays(folder / "results") for folder in folders]


def measure(job: Job, peer_python: str) -> dict[str, float]:
    """Return one job's times in seconds and sizes in megabytes."""
    return {name: value.item() for name, value in run([job], peer_python)[0].items()}


def widen(X: np.ndarray, features: int, rng: np.random.Generator) -> np.ndarray:
    return np.hstack([X, rng.random((len(X), features - X.shape[1]))])


def timing_data(design: str, rows: int, features: int, test_rows: int) -> tuple[Sample, np.ndarray]:
    """Draw training rows and test features, widened with noise to the given feature count."""

    rng = np.random.default_rng(1)
    train, test = DESIGNS[design].draw(0, rows, test_rows)
    if "event" in train.keywords:
        # Times on a grid, as days or weeks are: the peers' memory grows as rows × distinct times.
        train = replace(train, y=np.ceil(train.y * 40) / 40)
    return replace(train, X=widen(train.X, features, rng)), widen(test.X, features, rng)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options that all comparisons with peers share."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=2, help="cores to use (default 2)")
    parser.add_argument(
        "--peer-python", default=sys.executable, help="a Python that has requirements.txt"
    )
    return parser


def shrink(rows: int, trees: int, scale: float) -> tuple[int, int]:
    """Scale a size down for a trial run, keeping enough of both for out-of-bag values."""
    return max(min(rows, 300), int(rows * scale)), max(min(trees, 60), int(trees * scale / 2) * 2)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)
