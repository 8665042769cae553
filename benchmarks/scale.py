"""Fit a default causal forest on millions of rows: time, peak memory and saved size.

    python benchmarks/scale.py                  # everything: allow half an hour and 16 GB
    python benchmarks/scale.py --parts million

"beside_grf" gives both libraries their nuisances and few trees, since grf would grow 100 trees for
the nuisances whatever the count. Peak memory is that of the whole process, data included.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from designs import Sample
from harness import argument_parser, measure, print_table
from speed import HEADINGS, Case

MEASURES = ("std_time", "peak", "size")
COLUMNS = ("fit_time", "std_time", "peak", "size", "compact_size")
PARTS = {
    "million": (Case("drivers", 1_000_000, 30, 2000), ["refined"]),
    "ten_million": (Case("drivers", 10_000_000, 20, 200), ["refined"]),
    "beside_grf": (Case("drivers", 1_000_000, 30, 8), ["classic", "grf"]),
}


def with_known_nuisances(train: Sample) -> Sample:
    means = {"outcome_hat": train.y.mean(), "treatment_hat": 0.5}
    hats = {name: np.full(len(train.y), mean) for name, mean in means.items()}
    return replace(train, keywords=train.keywords | hats)


def rows(args: argparse.Namespace) -> Iterator[list[object]]:
    for part in args.parts:
        case, libraries = PARTS[part]
        case = case.scaled(args.scale)
        for library in libraries:
            job = case.job(library, args.threads, MEASURES)
            if "grf" in libraries:
                job = replace(job, train=with_known_nuisances(job.train))
            values = measure(job, args.peer_python)
            yield [case.label, library, *(values.get(name, np.nan) for name in COLUMNS)]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="shrink rows and trees by this")
    args = parser.parse_args()
    header = ["Case", "Library", *(HEADINGS[name] for name in COLUMNS)]
    print_table(f"Millions of rows, {args.threads} threads", header, rows(args))


if __name__ == "__main__":
    main()
