"""A case whose trees hold every kind of node."""

import numpy as np
from all_forests import make_case


def make_mixed_case(forest_class, n_rows=300):
    """Return `make_case` with missing values in the second feature and levels in the third."""
    case = make_case(forest_class, n_rows)
    X = case.X.copy()
    X[::7, 1], X[:, 2] = np.nan, np.floor(4 * X[:, 2])
    return case.with_data(X=X).with_parameters(categorical_features=[2])
