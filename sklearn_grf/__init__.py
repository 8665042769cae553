"""Generalized random forests as scikit-learn estimators."""

from ._cross_fit import cross_fit
from ._forests._base import BaseGRF
from ._forests._causal import CausalForestRegressor
from ._forests._causal_survival import CausalSurvivalForest
from ._forests._instrumental import InstrumentalForest
from ._forests._linear_model import LinearModelForest, MultiArmCausalForest
from ._forests._probability import ProbabilityForest
from ._forests._quantile import QuantileForest
from ._forests._regression import RegressionForest
from ._forests._survival import SurvivalForest
from ._target import make_target

__version__ = "0.1.0"

__all__ = [
    "BaseGRF",
    "CausalForestRegressor",
    "CausalSurvivalForest",
    "InstrumentalForest",
    "LinearModelForest",
    "MultiArmCausalForest",
    "ProbabilityForest",
    "QuantileForest",
    "RegressionForest",
    "SurvivalForest",
    "cross_fit",
    "make_target",
]

# Saved models then name the public module, which never moves.
for _name in __all__:
    globals()[_name].__module__ = __name__
