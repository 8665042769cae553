"""The splitting rules, written slowly and directly."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Problem:
    kind: str
    y: np.ndarray
    weights: np.ndarray
    w: np.ndarray | None = None
    z: np.ndarray | None = None
    balanced: np.ndarray | None = None
    events: np.ndarray | None = None
    quantiles: tuple = ()


def centred(values, weights):
    return values - np.average(values, axis=0, weights=weights)


def pseudo_outcomes(problem, rows):
    """Return weighted targets and masses, or None for a node that cannot split."""
    y, weights = problem.y[rows], problem.weights[rows]
    if problem.kind == "log_rank":
        time, event = y[:, 0], problem.events[rows]
        times = np.unique(time[event == 1])
        hazards = [event[time == t].sum() / (time >= t).sum() for t in times]
        expected = (times <= time[:, None]) @ np.array(hazards)
        return ((event - expected)[:, None], expected) if len(times) > 1 else None
    if problem.kind == "quantile":
        ordered = np.sort(y[:, 0])
        cuts = [ordered[math.ceil(round(q * len(y), 6)) - 1] for q in problem.quantiles]
        y = np.eye(len(cuts) + 1)[(np.unique(cuts) < y).sum(axis=1)]
    rho = centred(y, weights)
    if problem.kind == "gradient":
        w, z = centred(problem.w[rows], weights), centred(problem.z[rows], weights)
        A = (z.T * weights) @ w
        if np.linalg.svd(A, compute_uv=False)[-1] < 1e-9:
            return None
        residual = rho - w @ np.linalg.solve(A, (z.T * weights) @ rho)
        lever = z if len(A) == 1 else z @ np.linalg.inv(A / weights.sum()).T
        rho = np.einsum("nk,nd->nkd", lever, residual).reshape(len(rows), -1)
    return rho * weights[:, None], weights


def gain(problem, settings, rows, labels, left):
    """Return the criterion of a split, or -inf if it is not admissible."""
    (targets, mass), total = labels, 0.0
    least = max(1, math.ceil(round(settings.alpha * len(rows), 6)))
    for side in (left, ~left):
        size = side.sum()
        if size < least or (
            problem.events is not None and problem.events[rows][side].sum() < least
        ):
            return -np.inf
        if problem.kind == "gradient" and settings.stabilize:
            z = centred(problem.balanced[rows], mass)
            below = (z[side] < -1e-12).sum(axis=0)
            spread = mass[side] @ centred(z[side], mass[side]) ** 2
            if min(below.min(), (size - below).min()) < settings.min_rows:
                return -np.inf
            if (spread < settings.alpha * (mass @ z**2) * (1 - 1e-11)).any():
                return -np.inf
            size = spread[0] if len(spread) == 1 else size
        total += (
            np.square(targets[side].sum(axis=0)).sum() / mass[side].sum() - settings.penalty / size
        )
    return total


def numeric_splits(X):
    for x in X.T:
        missing = np.isnan(x)
        yield missing
        for threshold in np.unique(x[~missing]):
            yield (x <= threshold) | missing
            if missing.any():
                yield x <= threshold


def goes_left(trees, tree, node, X):
    x = X[:, node["feature"]]
    if node["categorical"]:
        words = trees.level_sets[tree["level_start"] + int(node["threshold"]) :]
        levels = np.nan_to_num(x + 1).astype(int)
        return np.array(
            [not int(words[level // 64]) >> (level % 64) & 1 for level in levels.tolist()], bool
        )
    return np.where(np.isnan(x), not node["missing_right"], x <= node["threshold"])


def walk(trees, index, X, rows):
    """Yield (rows, left mask or None for a leaf, code) for every node of a tree."""
    tree = trees.table[index]
    pending = [(tree["root"], rows)]
    while pending:
        code, rows = pending.pop()
        if code < 0:
            yield rows, None, code
            continue
        node = trees.nodes[tree["node_start"] + code]
        left = goes_left(trees, tree, node, X[rows])
        yield rows, left, code
        pending += [(node["left"], rows[left]), (node["right"], rows[~left])]
