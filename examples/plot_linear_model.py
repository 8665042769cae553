"""
How do the coefficients of a regression vary between people?
============================================================

A linear model forest fits one regression whose coefficients change with the features. Here it
regresses the progress of diabetes on body mass index and blood pressure, by age and sex. The
coefficients are associations; nothing here makes them causal.

The data are 442 patients from Efron, Hastie, Johnstone and Tibshirani (2004), shipped by
scikit-learn.
"""

# %%
# The regressors go in as ``treatment``, and the features that may change their coefficients as
# ``X``.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

from sklearn_grf import LinearModelForest
from sklearn_grf.inference import average_treatment_effect

data, progress = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
forest = LinearModelForest(min_samples_leaf=20, random_state=0)
forest.fit(data[["age", "sex"]], progress, treatment=data[["bmi", "bp"]])
average = average_treatment_effect(forest)
print(average)

# %%
# Where an interval holds the average, these few patients give no reason to think that the
# coefficient differs from it.
ages = np.linspace(25, 70, 100)
_, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for sex in (1, 2):
    slopes, std = forest.predict(pd.DataFrame({"age": ages, "sex": sex}), return_std=True)
    for ax, slope, error in zip(axes, slopes.T, std.T, strict=True):
        ax.plot(ages, slope, label=f"Sex {sex}, 95% interval")
        ax.fill_between(ages, slope - 1.96 * error, slope + 1.96 * error, alpha=0.2, lw=0)
for ax, name, overall in zip(axes, forest.effect_names_, average.estimate, strict=True):
    ax.axhline(overall, color="black", linestyle="--", label="Average")
    ax.set(xlabel="Age", ylabel=f"Coefficient of {name}")
axes[0].legend()
plt.show()
