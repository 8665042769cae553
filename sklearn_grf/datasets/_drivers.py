"""A simulated experiment on ride-hailing drivers."""

from numbers import Integral
from typing import Any

import pandas as pd
from sklearn.utils import Bunch, check_random_state, check_scalar


def make_drivers(n_samples: int = 6000, random_state: Any = None, as_frame: bool = False) -> Bunch:
    """Simulate an experiment in which half of the drivers, at random, get a push notification.

    The outcome is weekly trips, with normal noise of standard deviation 2. The notification adds
    ``1.5 * density - 0.02 * tenure + 2 * density * peak_shr`` trips. ``rating`` affects nothing.

    Parameters
    ----------
    n_samples : int, default=6000
    random_state : int, RandomState or None, default=None
    as_frame : bool, default=False
        Whether to return pandas objects instead of arrays.

    Returns
    -------
    sklearn.utils.Bunch
        data : shape (n_samples, 4)
            The demand ``density`` of the driver's area, ``tenure`` in months, ``peak_shr``, the
            share of hours driven at peak times, and ``rating``.
        target : shape (n_samples,)
            Weekly trips.
        treatment : shape (n_samples,)
            1 if notified, else 0. The propensity is 0.5.
        effect : shape (n_samples,)
            The true effect.
        feature_names : list of str
            The names of the columns.

    Examples
    --------
    >>> make_drivers(100, random_state=0).data.shape
    (100, 4)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    rng = check_random_state(random_state)
    density = rng.uniform(size=n_samples)
    tenure = rng.exponential(18, n_samples).clip(max=90)
    peak_share = rng.beta(2, 3, n_samples)
    rating = rng.normal(4.7, 0.2, n_samples).clip(3.5, 5)
    treatment = rng.binomial(1, 0.5, n_samples)
    effect = 1.5 * density - 0.02 * tenure + 2 * density * peak_share
    untreated = 10 + 5 * density + 0.05 * tenure + 3 * peak_share + rng.normal(0, 2, n_samples)

    features = pd.DataFrame(
        {"density": density, "tenure": tenure, "peak_shr": peak_share, "rating": rating}
    )
    parts = {
        "data": features,
        "target": pd.Series(untreated + treatment * effect, name="trips"),
        "treatment": pd.Series(treatment, name="notified"),
        "effect": pd.Series(effect, name="effect"),
    }
    if not as_frame:
        parts = {name: part.to_numpy(copy=True) for name, part in parts.items()}
    return Bunch(**parts, feature_names=list(features.columns))
