"""Does a search on the debiased R-loss beat the classic defaults, and how fast is it beside grf?

    python benchmarks/tuning.py

The search scores 100-tree classic forests and refits its winner at full size. Errors are against
the true effects of fresh rows. Times include the nuisances. grf's tune.parameters = "all" is slow,
so it runs on the first few designs only; it needs Rscript on the PATH.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from designs import DESIGNS, STANDARD_CAUSAL, Sample
from harness import print_table
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_grf import CausalForestRegressor, cross_fit
from sklearn_grf.metrics import RLossScorer

GRID = {"min_samples_leaf": [2, 5, 15, 40], "max_samples": [0.2, 0.5], "max_features": [0.4, 1.0]}
CANDIDATE_TREES = 100
GRF_TUNED = """
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) as.matrix(read.table(file.path(arguments[1], name)))
X <- read("X"); y <- drop(read("y")); w <- drop(read("w"))
invisible(loadNamespace("grf"))
seconds <- system.time(forest <- grf::causal_forest(X, y, w, tune.parameters = "all", seed = 1,
  num.trees = as.integer(arguments[2]), num.threads = as.integer(arguments[3])))[["elapsed"]]
cat(seconds, predict(forest, read("X_test"))$predictions)
"""


def squared_error(effects: np.ndarray, test: Sample) -> float:
    return float(np.mean((effects - test.truth) ** 2))


def ours(train: Sample, test: Sample, trees: int, threads: int) -> tuple[float, float, float]:
    """Return the error of the classic defaults, that of the search, and the search's seconds."""
    shared = {"refine": False, "n_jobs": threads, "random_state": 0}
    classic = CausalForestRegressor(trees, **shared)
    start = time.perf_counter()
    target = cross_fit(train.X, train.y, **train.keywords, **shared)
    candidate = clone(classic).set_params(n_estimators=CANDIDATE_TREES)
    cv = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(candidate, GRID, scoring=RLossScorer(), cv=cv, refit=False)
    winner = clone(classic).set_params(**search.fit(train.X, target).best_params_)
    winner.fit(train.X, target)
    seconds = time.perf_counter() - start
    classic.fit(train.X, target)
    return *(squared_error(forest.predict(test.X), test) for forest in (classic, winner)), seconds


def grf(train: Sample, test: Sample, trees: int, threads: int) -> tuple[float, float]:
    """Return the error and the seconds of grf's own tuning."""
    arrays = {"X": train.X, "y": train.y, "w": train.keywords["treatment"], "X_test": test.X}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.savetxt(Path(folder, name), values)
        script = Path(folder, "tune.R")
        script.write_text(GRF_TUNED)
        command = ["Rscript", str(script), folder, str(trees), str(threads)]
        seconds, *effects = map(float, subprocess.check_output(command).split())
    return squared_error(np.array(effects), test), seconds


def compare(name: str, with_grf: bool, options: argparse.Namespace) -> list[float]:
    draws = [DESIGNS[name].draw(seed, options.rows) for seed in range(options.repeats)]
    size = options.trees, options.threads
    results = np.array([ours(*draw, *size) for draw in draws])
    classic, tuned, seconds = results.mean(axis=0)
    peer_error, peer_seconds = grf(*draws[0], *size) if with_grf else (np.nan, np.nan)
    _, first_error, first_seconds = results[0]
    beside_grf = [first_error / peer_error, peer_seconds, peer_seconds / first_seconds]
    return [classic, tuned, tuned / classic, seconds, *beside_grf]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--designs", nargs="+", choices=STANDARD_CAUSAL, default=STANDARD_CAUSAL)
    parser.add_argument("--rows", type=int, help="training rows (default: each design's own)")
    parser.add_argument("--trees", type=int, default=2000, help="trees of the final forests")
    parser.add_argument("--repeats", type=int, default=3, help="draws of each design")
    parser.add_argument("--grf-designs", type=int, default=3, help="designs that grf also tunes")
    parser.add_argument("--threads", type=int, default=2, help="cores to use")
    options = parser.parse_args()
    results = {
        name: compare(name, index < options.grf_designs, options)
        for index, name in enumerate(options.designs)
    }
    header = ["Design", "Classic MSE", "Search MSE", "Search / classic", "Search, s"]
    header += ["MSE / tuned grf (one draw)", "Tuned grf, s", "Speed-up"]
    print_table("Tuning", header, ([name, *row] for name, row in results.items()))
    classic, tuned, ratio = np.array(list(results.values())).T[:3]
    print(f"\nMean MSE: classic {classic.mean():.4f}, search {tuned.mean():.4f}.")
    print(f"Geometric mean of search / classic: {np.exp(np.log(ratio).mean()):.3f}.")


if __name__ == "__main__":
    main()
