"""Time sklearn_grf beside R grf, EconML, quantile-forest and scikit-survival.

    python benchmarks/speed.py
    python benchmarks/speed.py --parts causal threads

Every fit runs alone, in a fresh process, on the same data with the same threads; imports and
file reading are not timed. "Fit" includes nuisance models and out-of-bag values, except that
quantile and survival forests have neither and EconML's bare forests are timed without them.
Calls under half a second are repeated and their median is shown. Peak memory is the whole
process's, read from Linux's /proc. Use a quiet machine.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from designs import DESIGNS, Sample
from harness import Job, argument_parser, measure, print_table, shrink, timing_data

Measurements = dict[str, float]

VARIANTS = {"classic": {"refine": False}, "refined": {"refine": True}}
HEADINGS = {
    "fit_time": "Fit (s)",
    "predict_time": "Predict (s)",
    "std_time": "With std (s)",
    "row_time": "One row (s)",
    "size": "Saved (MB)",
    "compact_size": "Compact (MB)",
    "peak": "Peak (MB)",
}
# The peak is read before saving, which takes memory of its own.
MEASURES = ("predict_time", "std_time", "row_time", "peak", "size")
ROUNDS = 7


@dataclass(frozen=True)
class Case:
    design: str
    rows: int
    features: int
    trees: int
    peers: tuple[str, ...] = ("grf",)
    test_rows: int = 6000

    @property
    def label(self) -> str:
        family = DESIGNS[self.design].family.replace("_", " ")
        return f"{family}, {self.rows:,} × {self.features}, {self.trees:,} trees"

    def scaled(self, scale: float) -> Case:
        rows, trees = shrink(self.rows, self.trees, scale)
        return replace(self, rows=rows, trees=trees, test_rows=min(self.test_rows, rows))

    def job(self, library: str, threads: int, measures: tuple[str, ...] = MEASURES) -> Job:
        """`library` is a peer or one of VARIANTS."""
        train, X_test = timing_data(self.design, self.rows, self.features, self.test_rows)
        runner = "ours" if library in VARIANTS else library
        family, params = DESIGNS[self.design].family, VARIANTS.get(library, {})
        return Job(runner, family, train, X_test, self.trees, measures, threads, params)


def small_and_large(design: str, *peers: str, small_only: tuple[str, ...] = ()) -> list[Case]:
    return [
        Case(design, 2000, 10, 2000, ("grf", *peers, *small_only), test_rows=2000),
        Case(design, 30_000, 10, 200, ("grf", *peers)),
    ]


MEDIUM = Case("drivers", 20_000, 20, 400, ("grf", "econml_grf"))
COMPARISONS = {
    "causal": [
        replace(MEDIUM, rows=6000, features=4, trees=2000),
        MEDIUM,
        replace(MEDIUM, rows=200_000, trees=40),
    ],
    "quantile": [Case("growing_spread", 6000, 4, 2000, ("grf", "quantile_forest"))],
    "instrumental": [Case("strong_instrument", 6000, 8, 1000, ("grf", "econml_grf"))],
    "regression": small_and_large("friedman"),
    "multi_output": small_and_large("three_outputs"),
    "probability": small_and_large("three_classes"),
    "multi_arm": small_and_large("three_arms"),
    "linear_model": small_and_large("two_slopes"),
    # scikit-survival needs over four minutes for the large case.
    "survival": small_and_large(
        "proportional_hazards", "grf_fast_logrank", small_only=("scikit_survival",)
    ),
    "causal_survival": small_and_large("survival_responders"),
}


def gains(ours: Measurements, peers: list[Measurements], grf: Measurements) -> Iterator[float]:
    """How many times better: than grf to fit and in memory, than the fastest peer to predict."""
    for name in HEADINGS:
        if name in ("predict_time", "std_time", "row_time"):
            theirs = min((peer[name] for peer in peers if name in peer), default=np.nan)
        else:
            theirs = grf[name.removeprefix("compact_")]
        yield theirs / ours.get(name, np.nan)


def compare(case: Case, args: argparse.Namespace) -> None:
    case = case.scaled(args.scale)
    results = {
        library: measure(case.job(library, args.threads), args.peer_python)
        for library in (*VARIANTS, *case.peers)
    }
    rows = [
        [library, *(values.get(name, np.nan) for name in HEADINGS)]
        for library, values in results.items()
    ]
    peers = [results[peer] for peer in case.peers]
    rows += [[f"**Gain, {v}** (×)", *gains(results[v], peers, results["grf"])] for v in VARIANTS]
    title = f"{case.label}; {case.test_rows:,} rows predicted; {args.threads} threads"
    print_table(title.capitalize(), ["Library", *HEADINGS.values()], rows)


def median_in_turns(jobs: list[Job], args: argparse.Namespace) -> list[Measurements]:
    """Short fits are noisy, and taking turns spreads a slow spell of the machine over all."""
    rounds = [[measure(job, args.peer_python) for job in jobs] for _ in range(ROUNDS)]
    return [
        {name: float(np.median([run[name] for run in runs])) for name in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]


def data_kinds(plain: Sample) -> dict[str, Sample]:
    rng = np.random.default_rng(2)
    X, n = plain.X, len(plain.X)
    weights, clusters = rng.uniform(0.5, 2, n), rng.integers(n // 10, size=n)
    return {
        "Plain": plain,
        "Five values a feature": replace(plain, X=5 * X.argsort(axis=0).argsort(axis=0) // n),
        "A tenth NaN": replace(plain, X=np.where(rng.random(X.shape) < 0.1, np.nan, X)),
        "Weights": replace(plain, keywords=plain.keywords | {"sample_weight": weights}),
        "Clusters of ten": replace(plain, keywords=plain.keywords | {"clusters": clusters}),
    }


def data_cost(args: argparse.Namespace) -> None:
    case = MEDIUM.scaled(args.scale)
    rows = []
    for variant in VARIANTS:
        job = case.job(variant, args.threads, ("std_time",))
        kinds = data_kinds(job.train)
        jobs = [replace(job, train=train) for train in kinds.values()]
        results = dict(zip(kinds, median_in_turns(jobs, args), strict=True))
        for kind, values in results.items():
            rows.append([variant, kind, *_times_and_ratios(values, values, results["Plain"])])
    header = ["Forest", "Data", "Fit (s)", "/ plain", "With std (s)", "/ plain"]
    print_table(f"The cost of awkward data: {case.label}", header, rows)


def thread_gain(args: argparse.Namespace) -> None:
    rows = []
    for trees, variant in product((MEDIUM.trees, 2000), VARIANTS):
        case = replace(MEDIUM, trees=trees, test_rows=MEDIUM.rows).scaled(args.scale)
        jobs = [case.job(variant, threads, ("std_time",)) for threads in (1, args.threads)]
        one, several = median_in_turns(jobs, args)
        rows.append([variant, f"{case.trees:,}", *_times_and_ratios(several, one, several)])
    header = ["Forest", "Trees", "Fit (s)", "Speed-up", "With std (s)", "Speed-up"]
    print_table(f"{args.threads} threads against one: {case.rows:,} rows", header, rows)


def _times_and_ratios(shown: Measurements, top: Measurements, bottom: Measurements) -> list[float]:
    names = ("fit_time", "std_time")
    return [value for name in names for value in (shown[name], top[name] / bottom[name])]


def main() -> None:
    studies = {"data": data_cost, "threads": thread_gain}
    parts = [*COMPARISONS, *studies]
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scale", type=float, default=1, help="shrink rows and trees by this")
    args = parser.parse_args()
    print(
        "Gains compare fit time and memory with grf's, and prediction with the fastest peer's. "
        "`classic` is sklearn_grf with `refine=False`, `refined` with `refine=True`."
    )
    for part in args.parts:
        if part in studies:
            studies[part](args)
        for case in COMPARISONS.get(part, []):
            compare(case, args)


if __name__ == "__main__":
    main()
