"""Fit a default causal forest on millions of rows: time, peak memory and saved size.

    python benchmarks/scale.py                  # everything: allow an hour and 16 GB
    python benchmarks/scale.py --parts million

"beside_grf" fits both libraries with as few trees as grf can finish in about half an hour (it
grows 50 trees for each of its two nuisance forests whatever the count). Peak memory is that of the
whole process, data included.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np
from harness import argument_parser, measure, print_table
from speed import HEADINGS, Case

MEASURES = ("std_time", "peak", "size")
COLUMNS = ("fit_time", "std_time", "peak", "size", "compact_size")
PARTS = {
    "million": (Case("drivers", 1_000_000, 30, 2000), ["refined"]),
    "ten_million": (Case("drivers", 10_000_000, 20, 200), ["refined"]),
    "beside_grf": (Case("drivers", 1_000_000, 30, 60), ["classic", "refined", "grf"]),
}


def rows(args: argparse.Namespace) -> Iterator[list[object]]:
    for part in args.parts:
        case, libraries = PARTS[part]
        case = case.scaled(args.scale)
        for library in libraries:
            values = measure(case.job(library, args.threads, MEASURES), args.peer_python)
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
