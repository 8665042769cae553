"""
Who gains weight after quitting smoking?
========================================

A causal forest estimates an effect for each person, with an interval, and the average effect.

The data are 1,566 smokers of the NHANES I Epidemiologic Follow-up Study (NHEFS), as prepared for
Hernán and Robins, *Causal Inference: What If*, and shipped by the ``causaldata`` package. Quitting
was not randomised, so the estimates assume that the features hold all confounders.
"""

# %%
# Fit
# ---
# The data frame goes in as it is: five of these columns have the ``category`` dtype.
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from causaldata import nhefs_complete

from sklearn_grf import CausalForestRegressor
from sklearn_grf.inference import OverlapWarning, average_treatment_effect, overlap_report

data = nhefs_complete.load_pandas().data
X = data[
    ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
]
forest = CausalForestRegressor(random_state=0).fit(X, data["wt82_71"], treatment=data["qsmk"])

# %%
# Individual effects
# ------------------
# ``predict_oob`` serves the training rows, each from the trees that did not see it. For other
# people use ``predict(X_new, return_std=True)``.
effect, std = forest.predict_oob(return_std=True)
people = pd.DataFrame({"effect": effect, "low": effect - 1.96 * std, "high": effect + 1.96 * std})

print("Effect of quitting smoking on weight gain, 1971 to 1982, in kg, with 95% intervals\n")
print(X[["age", "smokeintensity", "wt71"]].join(people).head(8).to_string(float_format="%.1f"))

# %%
# The average effect
# ------------------
# It is doubly robust, and more precise than any one person's effect. It warns that a few people
# were very unlikely to quit; the overlap report shows how few.
with warnings.catch_warnings(action="ignore", category=OverlapWarning):
    average = average_treatment_effect(forest)
print(f"\n{average}\n\n{overlap_report(forest)}")

# %%
# Everyone at once
# ----------------
ranked = people.sort_values("effect", ignore_index=True)
_, ax = plt.subplots(layout="constrained")
ax.fill_between(ranked.index, ranked["low"], ranked["high"], alpha=0.3, lw=0, label="95% interval")
ax.plot(ranked["effect"], label="Individual effect")
ax.axhline(average.estimate, color="black", linestyle="--", label="Average effect")
ax.set(xlabel="People, by estimated effect", ylabel="Weight gained by quitting (kg)")
ax.legend()
plt.show()
