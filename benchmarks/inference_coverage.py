"""Measure the coverage of the average effect and the size of the tests for heterogeneity.

    python benchmarks/inference_coverage.py
    python benchmarks/inference_coverage.py --classic --repeats 100

Treatment is confounded and all nuisances are estimated. Clusters share an outcome shock and a
shift of the effect that no feature reveals. Intervals should cover 95% of the time, and under a
constant effect the tests should reject at most 5% of the time at the 5% level.
"""

import argparse
import warnings

import numpy as np
from harness import print_table
from joblib import Parallel, delayed

from sklearn_grf import CausalForestRegressor
from sklearn_grf.inference import (
    OverlapWarning,
    average_treatment_effect,
    calibration_test,
    heterogeneity_test,
)

N_FEATURES, CLUSTER_SIZE, MEAN_EFFECT = 5, 10, 1.0


def fit_forest(
    args: argparse.Namespace, rng: np.random.Generator, slope: float, clustered: bool = False
) -> CausalForestRegressor:
    X = rng.random((args.rows, N_FEATURES))
    treatment = rng.random(args.rows) < 0.3 + 0.4 * X[:, 1]
    effect = MEAN_EFFECT + slope * (X[:, 0] - 0.5)
    untreated = 2 * X[:, 1] + X[:, 2] + rng.normal(size=args.rows)
    clusters = None
    if clustered:
        clusters = np.arange(args.rows) // CLUSTER_SIZE
        shocks = rng.normal(0, 0.7, (2, clusters[-1] + 1))[:, clusters]
        untreated, effect = untreated + shocks[0], effect + shocks[1]
    seed = int(rng.integers(2**31 - 1))
    forest = CausalForestRegressor(args.trees, refine=not args.classic, random_state=seed)
    return forest.fit(X, untreated + treatment * effect, treatment=treatment, clusters=clusters)


def one_repeat(args: argparse.Namespace, seed: int) -> dict[str, bool]:
    warnings.simplefilter("ignore", OverlapWarning)
    rng = np.random.default_rng(seed)
    events = {}
    for name, clustered in ("Average covered", False), ("Average covered, with clusters", True):
        low, high = average_treatment_effect(fit_forest(args, rng, 2, clustered)).conf_int()
        events[name] = low <= MEAN_EFFECT <= high
    constant = fit_forest(args, rng, slope=0)
    p_values = {
        "heterogeneity_test": heterogeneity_test(constant, random_state=seed).p_value,
        "calibration_test": calibration_test(constant).p_value[1],
    }
    return events | {f"{name} rejects a constant effect": p < 0.05 for name, p in p_values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--classic", action="store_true", help="use refine=False")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--trees", type=int, default=200)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    repeats = Parallel(args.threads)(
        delayed(one_repeat)(args, seed) for seed in range(args.repeats)
    )
    shares = {name: float(np.mean([events[name] for events in repeats])) for name in repeats[0]}
    variant = "classic" if args.classic else "refined"
    print_table(
        f"{args.repeats} repeats, {args.rows:,} rows, {args.trees} trees, {variant} forest",
        ["Event", "Share", "Monte Carlo error"],
        [(name, p, (p * (1 - p) / args.repeats) ** 0.5) for name, p in shares.items()],
    )


if __name__ == "__main__":
    main()
