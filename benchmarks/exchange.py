"""The files that pass between the harness and a runner; run_grf.R reads and writes the same.

An array is NAME.bin: its row count, its column count and its values row by row, all float64.
Settings are lines of "name: JSON value".
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def write_arrays(folder: Path, arrays: Mapping[str, ArrayLike]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in arrays.items():
        array = np.atleast_1d(np.asarray(values, dtype=np.float64))
        with open(folder / f"{name}.bin", "wb") as file:
            np.array([len(array), array[0].size], dtype=np.float64).tofile(file)
            array.tofile(file)


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Read every array in a folder; single columns come back as vectors."""
    arrays = {}
    for path in folder.glob("*.bin"):
        values = np.fromfile(path)
        rows, columns = values[:2].astype(int)
        arrays[path.stem] = values[2:].reshape(rows if columns == 1 else (rows, columns))
    return arrays


def write_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    lines = [f"{name}: {json.dumps(value)}\n" for name, value in settings.items()]
    (folder / "settings.txt").write_text("".join(lines))


def read_settings(folder: Path) -> dict[str, Any]:
    lines = (line.partition(": ") for line in (folder / "settings.txt").read_text().splitlines())
    return {name: json.loads(value) for name, _, value in lines}
