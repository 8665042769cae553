"""Single deterministic trees against those of R grf, stored by data/grf_forests.R."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_grf import (
    CausalForestRegressor,
    CausalSurvivalForest,
    InstrumentalForest,
    LinearModelForest,
    MultiArmCausalForest,
    ProbabilityForest,
    QuantileForest,
    RegressionForest,
    SurvivalForest,
)

STORED = pd.read_csv(Path(__file__).parent / "data" / "grf_forests.csv")
ONE_TREE = {
    "n_estimators": 1,
    "max_samples": 1.0,
    "ci_group_size": 1,
    "honest": False,
    "max_features": 500,
    "refine": False,
    "random_state": 0,
}
QUANTILES = [0.1003, 0.5003, 0.9003]
SURVIVAL_TIMES = [0.205, 1.005]

# Arguments of fit, as names of stored columns.
BINARY = {"y": "y", "outcome_hat": "y_hat", "treatment": "w", "treatment_hat": "w_hat"}
DOSE = BINARY | {"treatment": "dose", "treatment_hat": "dose_hat"}
ENCOURAGED = BINARY | {"instrument": "z", "instrument_hat": "z_hat"}
ARMS = BINARY | {"treatment": "arm", "treatment_hat": ["arm_hat.1", "arm_hat.2", "arm_hat.3"]}
SLOPES = {
    "y": ["y", "y2"],
    "outcome_hat": ["y_hat", "y2_hat"],
    "treatment": ["w", "dose"],
    "treatment_hat": ["w_hat", "dose_hat"],
}

# Stabilised splits have alpha=0, because here alpha also bounds the share of rows and in grf not.
CASES = {
    "regression": (RegressionForest(), {"y": "y"}),
    "regression_alpha": (RegressionForest(alpha=0.2, min_samples_leaf=12), {"y": "y"}),
    "multi_output": (RegressionForest(), {"y": ["y", "y2"]}),
    "probability": (ProbabilityForest(min_samples_leaf=30), {"y": "label"}),
    "quantile": (QuantileForest(quantiles=QUANTILES, min_samples_leaf=40), {"y": "y"}),
    "quantile_regression_splits": (
        QuantileForest(quantiles=QUANTILES, regression_splitting=True, min_samples_leaf=20),
        {"y": "y"},
    ),
    "causal": (CausalForestRegressor(alpha=0), BINARY),
    "causal_dose": (CausalForestRegressor(alpha=0), DOSE),
    "causal_unstabilised": (
        CausalForestRegressor(stabilize_splits=False, alpha=0.2, min_samples_leaf=25),
        DOSE,
    ),
    "instrumental": (InstrumentalForest(alpha=0, min_samples_leaf=8), ENCOURAGED),
    "instrumental_reduced_form": (
        InstrumentalForest(alpha=0, min_samples_leaf=8, reduced_form_weight=0.4),
        ENCOURAGED,
    ),
    "multi_arm": (MultiArmCausalForest(control=0, alpha=0), ARMS),
    "linear_model": (LinearModelForest(stabilize_splits=True, alpha=0), SLOPES),
    "survival": (SurvivalForest(alpha=0.15, min_samples_leaf=25), {"y": "time", "event": "event"}),
}
# grf's quantile forest takes no weights, and its weighted class splits divide by row counts.
UNWEIGHTED = {"probability", "quantile", "quantile_regression_splits"}


def stored_matrix(name, rows=STORED):
    """R writes the columns of a matrix as NAME.1, NAME.2, and so on."""
    return rows.filter(regex=rf"^{name}(\.\d+)?$").to_numpy()


def fit_one_tree(forest, X, arguments, rows=STORED):
    keywords = {name: rows[columns].to_numpy() for name, columns in arguments.items()}
    return clone(forest).set_params(**ONE_TREE).fit(X, **keywords)


def predict_like_grf(forest, X):
    if isinstance(forest, SurvivalForest):
        return forest.predict_survival_function(X, times=SURVIVAL_TIMES)
    if isinstance(forest, ProbabilityForest):
        return forest.predict_proba(X)
    return forest.predict(X).reshape(len(X), -1, order="F")


@pytest.mark.parametrize(
    ("case", "data"),
    [(case, data) for case in CASES for data in ("plain", "nan")]
    + [(case, "weighted_nan") for case in CASES if case not in UNWEIGHTED],
)
def test_one_tree_predicts_what_grf_does(case, data):
    forest, arguments = CASES[case]
    X = stored_matrix("X" if data == "plain" else "X_nan")
    if data == "weighted_nan":
        arguments = arguments | {"sample_weight": "weight"}

    predictions = predict_like_grf(fit_one_tree(forest, X, arguments), X)

    assert_allclose(predictions, stored_matrix(f"{case}.{data}"), rtol=1e-5, atol=1e-5)


def test_one_causal_survival_tree_predicts_what_grf_does():
    in_tree = STORED.dropna(subset="causal_survival")
    X = stored_matrix("X_nan", in_tree)
    arguments = BINARY | {
        "y": "time",
        "event": "event",
        "outcome_hat": "causal_survival_y_hat",
        "sample_weight": "weight",
    }

    forest = fit_one_tree(CausalSurvivalForest(horizon=0.55, alpha=0), X, arguments, in_tree)

    assert_allclose(forest.predict(X), in_tree["causal_survival"], rtol=1e-5, atol=1e-5)
