"""Out-of-bag regression on the features, keeping no trees. It serves as a nuisance model."""

import math
from functools import partial

import numpy as np

from ._data import Training
from ._equation import Equation, build_system
from ._growth import Recipe, grow_batches
from ._task import Splitting
from ._typing import Floats
from ._weights import sum_out_of_bag


def grown_leaf_size(smallest: int, n_rows: int) -> int:
    """Past 10,000 rows, leaves grow with the root of the sample size."""
    return round(smallest * math.sqrt(max(1, n_rows / 10_000)))


def forest_regression(
    training: Training, target: Floats, seed: int, *, coarseness: int = 1
) -> Floats:
    """Predict the (n, D) target out-of-bag.

    The settings depend on the number of rows alone, so residuals stay the same along a tuning
    grid. They aim at a Monte Carlo variance of about 1% of the noise, trading a little error
    for speed.
    """
    data = training.data
    n_rows, weights = len(data.active), data.unit_weights
    n_trees = max(32, min(200, 720_000 // n_rows) // coarseness // 4 * 4)  # in even shares
    recipe = Recipe(n_trees, seed, splitting=Splitting(grown_leaf_size(5 * coarseness, 2 * n_rows)))
    equation = Equation.of_mean(target, data.row_weights())
    batches = partial(grow_batches, training, equation.labeling(weights), recipe, label="Nuisances")
    sums, counts = sum_out_of_bag(batches, data, build_system(equation, weights)[1])
    mass, totals = (counts, sums) if weights is None else (sums[:, 0], sums[:, 1:])
    return equation.offset + equation.scale * totals / np.where(mass > 0, mass, 1)[:, None]
