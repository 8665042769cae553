"""Time each statistic beside R grf's, on forests that are already fitted.

    python benchmarks/inference_speed.py
    python benchmarks/inference_speed.py --rows 10000

Both libraries get the same rows and known nuisances, and grow a small forest that is not timed.
Quick calls are repeated and their median is shown. Rscript with grf must be on PATH. Nearly all
of the run is grf's RATE at a million rows; --resamples shortens it for both libraries.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import print_table

from sklearn_grf import CausalForestRegressor, inference
from sklearn_grf.datasets import make_drivers

N_CLUSTERS = 500
REPEAT_SECONDS = 0.5

GRF = """
library(grf)
args <- commandArgs(TRUE)
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), ncol = 8, byrow = TRUE)
X <- data[, 1:4]
clusters <- if (args[2] == "True") data[, 8]
R <- as.integer(args[3])
f <- causal_forest(X, data[, 5], data[, 6], Y.hat = data[, 7], W.hat = 0.5, clusters = clusters,
                   num.trees = 40, ci.group.size = 1, sample.fraction = 0.1, min.node.size = 20)
scores <- get_scores(f)
calls <- list(
  function() average_treatment_effect(f),
  function() average_treatment_effect(f, "treated"),
  function() average_treatment_effect(f, "overlap"),
  function() best_linear_projection(f, X),
  function() test_calibration(f),
  function() rank_average_treatment_effect.fit(scores, X[, 1], R = R, clusters = clusters),
  function() rank_average_treatment_effect(f, X[, 1], R = R)
)
for (call in calls) {
  times <- c()
  while (sum(times) < as.numeric(args[4])) {
    start <- Sys.time()
    call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(median(times), "")
}
"""


def median_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def time_ours(data: np.ndarray, clustered: bool, resamples: int) -> dict[str, float]:
    """Return times in the order of the calls in GRF."""
    X, clusters = data[:, :4], data[:, 7].astype(int) if clustered else None
    forest = CausalForestRegressor(60, refine=False, min_samples_leaf=20, random_state=0)
    forest.fit(
        X,
        data[:, 4],
        treatment=data[:, 5],
        outcome_hat=data[:, 6],
        treatment_hat=0.5,
        clusters=clusters,
    )
    scores = inference.doubly_robust_scores(forest)
    average, rate = inference.average_treatment_effect, inference.rank_average_treatment_effect
    calls = {
        "average": lambda: average(forest),
        "average on the treated": lambda: average(forest, target_sample="treated"),
        "overlap-weighted average": lambda: average(forest, target_sample="overlap"),
        "projection on 4 covariates": lambda: inference.best_linear_projection(forest, X),
        "calibration": lambda: inference.calibration_test(forest),
        "RATE from scores": lambda: rate(scores, X[:, 0], n_resamples=resamples, clusters=clusters),
        "RATE from the forest": lambda: rate(forest, X[:, 0], n_resamples=resamples),
    }
    return {name: median_time(call) for name, call in calls.items()}


def time_grf(data: np.ndarray, clustered: bool, resamples: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "time.R"), Path(folder, "rows.bin")
        script.write_text(GRF)
        data.tofile(rows)
        arguments = map(str, [script, rows, clustered, resamples, REPEAT_SECONDS])
        return [float(word) for word in subprocess.check_output(["Rscript", *arguments]).split()]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--resamples", type=int, default=200)
    args = parser.parse_args()
    for n_rows in args.rows:
        drivers = make_drivers(n_rows, random_state=0)
        outcome_hat = np.full(n_rows, drivers.target.mean())
        clusters = np.random.default_rng(0).integers(N_CLUSTERS, size=n_rows)
        data = np.c_[drivers.data, drivers.target, drivers.treatment, outcome_hat, clusters]
        for clustered in False, True:
            ours = time_ours(data, clustered, args.resamples)
            pairs = zip(ours.items(), time_grf(data, clustered, args.resamples), strict=True)
            print_table(
                f"{n_rows:,} rows" + f" in {N_CLUSTERS} clusters" * clustered,
                ["Statistic", "sklearn_grf (ms)", "grf (ms)", "Ratio"],
                [(name, 1000 * mine, 1000 * grf, grf / mine) for (name, mine), grf in pairs],
            )


if __name__ == "__main__":
    main()
