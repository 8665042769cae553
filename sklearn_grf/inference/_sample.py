"""The rows that a statistic runs over, with their weights and independent units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .._evidence import Evidence
from .._typing import Floats, Ints, UserData


@dataclass(frozen=True)
class Sample:
    """Rows of positive weight. A unit is a cluster, or a row when there are no clusters."""

    rows: Ints  # positions among all rows
    weights: Floats  # positive, with a sum of 1
    units: Ints | None  # codes from 0 without gaps; None when rows are the units
    n_units: int

    @classmethod
    def of(cls, evidence: Evidence, subset: UserData = None) -> "Sample":
        """Return the training rows of a forest that a user's ``subset`` picks."""
        residuals = evidence.residuals
        rows = subset_rows(subset, len(residuals.weights))
        name = "The training data" if subset is None else "subset"
        return cls.select(rows, residuals.weights, residuals.clusters, name)

    @classmethod
    def select(cls, rows: Ints, weights: Floats, clusters: Ints | None, name: str) -> "Sample":
        """Return ``rows`` less those of weight 0, which would shrink standard errors."""
        weights = weights[rows]
        if not weights.all():
            rows, weights = rows[weights > 0], weights[weights > 0]
        units, n_units = None, len(rows)
        if clusters is not None:
            units, distinct = pd.factorize(clusters[rows])
            n_units = len(distinct)
        if n_units < 2:
            found = f"{len(rows)} row(s) of positive weight"
            if clusters is not None and n_units == 1:
                found += ", all in one cluster"
            raise ValueError(
                f"{name} has {found}. A standard error needs at least 2 "
                f"{'rows' if clusters is None else 'clusters'}: choose a wider set of rows."
            )
        return cls(rows, weights / weights.sum(), units, n_units)

    def narrow(self, positions: Ints, name: str) -> "Sample":
        """Return the part of this sample at ``positions`` within it."""
        part = Sample.select(positions, self.weights, self.units, name)
        return Sample(self.rows[positions], part.weights, part.units, part.n_units)

    def membership(self) -> sparse.csc_array:
        """Return the (units, rows) matrix with a 1 where a row belongs to a unit."""
        n_rows = len(self.rows)
        entries = (np.ones(n_rows), self.units, np.arange(n_rows + 1))
        return sparse.csc_array(entries, shape=(self.n_units, n_rows))

    def sum_by_unit(self, values: Floats) -> Floats:
        """Sum the rows of a 2-D array within each unit."""
        return values if self.units is None else self.membership() @ values

    def describe(self) -> str:
        clusters = "" if self.units is None else f" in {self.n_units:,} clusters"
        return f"{len(self.rows):,} rows{clusters}"


def subset_rows(subset: UserData, n_rows: int) -> Ints:
    """Return the positions picked by a boolean mask or a list of positions."""
    if subset is None:
        return np.arange(n_rows)
    picks = np.asarray(subset)
    if n_missing := np.count_nonzero(pd.isna(picks)):
        raise ValueError(f"subset is missing in {n_missing} rows. Set them to True or False.")
    if picks.dtype == object:
        picks = np.array(picks.tolist())
    if picks.ndim != 1 or (picks.size and picks.dtype.kind not in "biu"):
        raise ValueError(
            "subset must be a 1-D boolean mask or integer row positions, got "
            f"{picks.dtype} values of shape {picks.shape}."
        )
    if picks.dtype == bool:
        if len(picks) != n_rows:
            raise ValueError(f"subset has {len(picks)} entries for {n_rows} rows.")
        return np.flatnonzero(picks)
    rows = picks.astype(np.intp)
    if n_outside := np.count_nonzero((rows < 0) | (rows >= n_rows)):
        raise ValueError(f"subset has {n_outside} positions outside 0 to {n_rows - 1}.")
    if n_repeats := len(rows) - np.count_nonzero(np.bincount(rows)):
        raise ValueError(
            f"subset repeats {n_repeats} positions. If it is a mask of 0 and 1, pass it as "
            "booleans."
        )
    return rows
