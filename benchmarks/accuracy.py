"""Compare errors and 95% intervals with R grf's and EconML's on simulations with known truth.

    python benchmarks/accuracy.py
    python benchmarks/accuracy.py --family causal --set refine=False

All libraries see the same draws, grow the same number of trees, otherwise use their defaults and
predict the same fresh rows. The peers' predictions are kept in benchmarks/.cache, so that only
the first run is slow; delete that folder after upgrading a peer.
"""

from __future__ import annotations

import argparse
import ast
import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from designs import DESIGNS, QUANTILES, STANDARD_CAUSAL, Design, Sample
from harness import HERE, Job, argument_parser, print_table, run

CACHE = HERE / ".cache"
FAMILIES = list(dict.fromkeys(design.family for design in DESIGNS.values()))
EXTRA_PEERS = {"causal": ["econml_dml"], "regression": ["grf_local_linear", "grf_boosted"]}

Scores = dict[str, dict[str, float]]  # library, then statistic


def cache_path(design: Design, seed: int, job: Job) -> Path:
    """The name holds a digest of the data, so that editing a design cannot leave stale results."""
    arrays = [job.train.X, job.train.y, job.X_test, *job.train.keywords.values()]
    digest = hashlib.sha256(b"".join(a.astype(np.float32).tobytes() for a in arrays)).hexdigest()
    name = f"{design.name}-{len(job.train.X)}x{job.trees}-{seed}-{digest[:8]}.npz"
    return CACHE / job.library / name


def cached_run(design: Design, jobs: list[Job], peer_python: str) -> list[dict[str, np.ndarray]]:
    paths = [cache_path(design, seed, job) for seed, job in enumerate(jobs)]
    missing = {path: job for path, job in zip(paths, jobs, strict=True) if not path.exists()}
    if missing:
        for path, result in zip(missing, run(list(missing.values()), peer_python), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, allow_pickle=False, **result)
    return [dict(np.load(path)) for path in paths]


def statistics(result: dict[str, np.ndarray], test: Sample, family: str) -> dict[str, float]:
    error = result["prediction"] - test.truth
    values = {"mse": np.mean(error**2), "coverage": np.nan, "width": np.nan}
    if "std" in result:
        values["coverage"] = np.mean(np.abs(error) <= 1.96 * result["std"])
        values["width"] = np.mean(2 * 1.96 * result["std"])
    if family == "quantile":
        residual = test.y[:, None] - result["prediction"]
        values["pinball"] = np.mean(residual * (QUANTILES - (residual < 0)))
    return values


def score(design: Design, library: str, args: argparse.Namespace) -> dict[str, float]:
    """Return a library's statistics on a design, averaged over seeded draws."""
    draws = [design.draw(seed, args.rows) for seed in range(args.repeats or design.repeats)]
    jobs = [
        Job(library, design.family, train, test.X, design.trees, ("prediction",), 1, dict(args.set))
        for train, test in draws
    ]
    if library == "ours":
        results = run(jobs, args.peer_python)
    else:
        results = cached_run(design, jobs, args.peer_python)
    rows = [statistics(r, test, design.family) for r, (_, test) in zip(results, draws, strict=True)]
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def compare(design: Design, args: argparse.Namespace) -> Scores:
    libraries = ["ours", "grf", *EXTRA_PEERS.get(design.family, [])]
    return {name: score(design, name, args) for name in libraries if name not in args.skip}


def columns(scores: Scores) -> dict[str, float]:
    """Return one row of the table. Headings with a slash are ratios."""
    grf = scores["grf"]
    others = {name: values for name, values in scores.items() if name != "grf"}
    row = {"MSE grf": grf["mse"]}
    row |= {f"MSE {name} / grf": values["mse"] / grf["mse"] for name, values in others.items()}
    if {"ours", "grf_local_linear", "grf_boosted"} <= set(scores):
        better = min(scores["grf_local_linear"]["mse"], scores["grf_boosted"]["mse"])
        row["MSE ours / better of those two"] = scores["ours"]["mse"] / better
    row |= {f"Coverage {name}": values["coverage"] for name, values in scores.items()}
    row |= {f"Width {name} / grf": v["width"] / grf["width"] for name, v in others.items()}
    if "pinball" in grf:
        row |= {f"Pinball {n} / grf": v["pinball"] / grf["pinball"] for n, v in others.items()}
    return row


def summary(table: dict[str, list[float]]) -> Iterator[list[object]]:
    means: list[object] = ["**Mean** (geometric for ratios)", ""]
    worst: list[object] = ["**Worst**", ""]
    for heading, values in table.items():
        if "/" in heading:
            means.append(np.exp(np.mean(np.log(values))))
            worst.append(np.max(values))
        else:
            is_coverage = heading.startswith("Coverage")
            means.append(np.mean(values) if is_coverage else "")
            worst.append(np.min(values) if is_coverage else "")
    yield from (means, worst)


def report(title: str, scores: dict[Design, Scores], rows: int | None) -> None:
    lines = [columns(values) for values in scores.values()]
    table = {heading: [line[heading] for line in lines] for heading in lines[0]}
    # A column of NaN is a library without standard errors; a NaN error must stay in view.
    table = {h: v for h, v in table.items() if h.startswith("MSE") or not np.isnan(v).all()}
    body = [
        [design.name, f"{rows or design.rows:,} × {design.trees:,}", *values]
        for design, *values in zip(scores, *table.values(), strict=True)
    ]
    print_table(title, ["Design", "Rows × trees", *table], [*body, *summary(table)])


def table_title(design: Design) -> str:
    if design.family != "causal":
        return design.family.replace("_", " ").capitalize()
    return f"Causal, {'standard' if design.name in STANDARD_CAUSAL else 'awkward'} designs"


def parse_setting(text: str) -> tuple[str, object]:
    name, value = text.split("=", 1)
    try:
        return name, ast.literal_eval(value)
    except ValueError:
        return name, value  # a bare word, such as jackknife


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--design", nargs="+", choices=DESIGNS, default=DESIGNS, metavar="NAME")
    parser.add_argument(
        "--set",
        action="append",
        type=parse_setting,
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of our estimators",
    )
    parser.add_argument("--repeats", type=int, help="draws per design (default: its own, mostly 3)")
    parser.add_argument("--rows", type=int, help="training rows (default: each design's own)")
    optional = ["ours", *(peer for peers in EXTRA_PEERS.values() for peer in peers)]
    parser.add_argument("--skip", nargs="+", choices=optional, default=[], help="leave these out")
    args = parser.parse_args()

    tables: dict[str, list[Design]] = {}
    for design in DESIGNS.values():
        if design.family in args.family and design.name in args.design:
            tables.setdefault(table_title(design), []).append(design)
    if not tables:
        parser.error("no design of --design belongs to a family of --family")
    # Each job has one thread, and several designs run at once.
    pool = ThreadPoolExecutor(args.threads)
    try:
        pending = {d: pool.submit(compare, d, args) for ds in tables.values() for d in ds}
        for title, designs in tables.items():
            report(title, {design: pending[design].result() for design in designs}, args.rows)
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
