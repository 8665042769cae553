"""
Which drivers should get the notification?
==========================================

From an experiment to a decision. Half of 6,000 simulated drivers get a push notification, and the
outcome is weekly trips. The true effects are known, so every answer can be checked: they grow with
``density`` and ``peak_shr``, fall with ``tenure``, and ignore ``rating``.
"""

# %%
# How large is the effect?
# ------------------------
# The experiment was randomised, so the propensity is known.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_grf import CausalForestRegressor, inference, make_target, plot
from sklearn_grf.datasets import make_drivers
from sklearn_grf.metrics import RLossScorer

drivers = make_drivers(6000, random_state=0, as_frame=True)
X, y, w, truth = drivers.data, drivers.target, drivers.treatment, drivers.effect
forest = CausalForestRegressor(1000, random_state=0).fit(X, y, treatment=w, treatment_hat=0.5)
print(inference.average_treatment_effect(forest))
print(f"True average: {truth.mean():.3f}\n")

# %%
# Does it vary, and are the predictions the right size?
# -----------------------------------------------------
# Both calibration coefficients are 1 for a calibrated forest.
print(
    inference.heterogeneity_test(forest), inference.calibration_test(forest), sep="\n\n", end="\n\n"
)
plot.EffectCalibrationDisplay.from_estimator(forest)

# %%
# With what does it vary?
# -----------------------
# Read the p-values with care: one in twenty falls below 0.05 by chance, as that of ``rating`` does
# in this sample.
print(inference.best_linear_projection(forest, X), end="\n\n")

# %%
# Is targeting worth it?
# ----------------------
# One half of the drivers learns a ranking and the other half judges it. Ranking by ``rating`` is a
# placebo: its curve should stay near 0.
target = make_target(y, treatment=w, treatment_hat=0.5)
ranker = clone(forest).fit(X[:3000], target[:3000])
evaluator = clone(forest).fit(X[3000:], target[3000:])
rules = {"forest": ranker.predict(X[3000:]), "rating": X["rating"][3000:]}
print(inference.rank_average_treatment_effect(evaluator, rules, random_state=0), end="\n\n")
plot.TOCDisplay.from_estimator(evaluator, rules, random_state=0)

# %%
# Who informs one driver's estimate?
# ----------------------------------
# The forest weighs the drivers who are alike in the features that change the effect.
driver = pd.DataFrame({"density": [0.8], "tenure": [10.0], "peak_shr": [0.4], "rating": [4.7]})
plot.ForestWeightsDisplay.from_estimator(forest, driver, features=["density", "tenure"])

# %%
# Which settings are best?
# ------------------------
# Effects are never observed, so a search scores candidates by the R-loss, on residuals that they
# all share. The scorer removes Monte Carlo error, so small forests can stand in for large ones.
# Here it tunes the classic forest, ``refine=False``.
target = make_target(y, treatment=w, treatment_hat=0.5, outcome_hat=forest.outcome_hat_)
classic = clone(forest).set_params(refine=False)
search = GridSearchCV(
    clone(classic).set_params(n_estimators=100),
    {"min_samples_leaf": [5, 20, 80], "max_samples": [0.2, 0.5]},
    scoring=RLossScorer(),
).fit(X, target)
print(f"Best settings: {search.best_params_}\n")

# %%
# Do the intervals cover?
# -----------------------
# Without honesty, the rows that choose the splits also estimate the effects, and trees fit noise.
forests = {
    "default": forest,
    "classic": clone(classic).fit(X, target),
    "classic, tuned": clone(classic).set_params(**search.best_params_).fit(X, target),
    "classic, not honest": clone(classic).set_params(honest=False).fit(X, target),
}
table = {}
for name, fitted in forests.items():
    effect, std = fitted.predict_oob(return_std=True)
    table[name] = {
        "RMSE": np.sqrt(np.mean((effect - truth) ** 2)),
        "mean standard error": std.mean(),
        "95% coverage": np.mean(np.abs(effect - truth) < 1.96 * std),
    }
print(pd.DataFrame(table).T.round(3))
plt.show()
