"""Does choosing splits by bins cost accuracy?

    python benchmarks/binning.py

Causal designs are widened with noise until bins are used, and each draw is fitted with them and
with the exact search. The nuisance forests follow the same rule as in any fit.
"""

from __future__ import annotations

import argparse
from unittest.mock import patch

import numpy as np
from designs import DESIGNS, STANDARD_CAUSAL
from harness import print_table, widen

from sklearn_grf import CausalForestRegressor, _growth

AWKWARD = ("correlated", "discrete", "skewed", "missing", "oscillating")
FEATURES, TREES = 20, 400


def error_and_coverage(name: str, seed: int, refine: bool, args: argparse.Namespace) -> np.ndarray:
    train, test = DESIGNS[name].draw(seed, args.rows)
    rng, features = np.random.default_rng([seed, 1]), max(FEATURES, train.X.shape[1])
    forest = CausalForestRegressor(TREES, refine=refine, n_jobs=args.threads, random_state=seed)
    forest.fit(widen(train.X, features, rng), train.y, **train.keywords)
    effect, std = forest.predict(widen(test.X, features, rng), return_std=True)
    error = effect - test.truth
    return np.mean([error**2, np.abs(error) <= 1.96 * std], axis=1)


def compare(name: str, refine: bool, args: argparse.Namespace) -> list[float]:
    def average() -> np.ndarray:
        seeds = range(args.repeats)
        return np.mean([error_and_coverage(name, seed, refine, args) for seed in seeds], axis=0)

    binned = average()
    with patch.object(_growth, "_bins_pay", return_value=False):
        exact = average()
    return [binned[0] / exact[0], binned[1], exact[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    names = [*STANDARD_CAUSAL, *AWKWARD]
    for label, refine in (("Classic", False), ("Refined", True)):
        scores = np.array([compare(name, refine, args) for name in names])
        rows = [[name, *row] for name, row in zip(names, scores, strict=True)]
        rows.append(["**Mean**", np.exp(np.log(scores[:, 0]).mean()), *scores[:, 1:].mean(axis=0)])
        header = ["Design", "MSE binned / exact", "Coverage binned", "Coverage exact"]
        print_table(f"{label}, {args.rows:,} rows", header, rows)


if __name__ == "__main__":
    main()
