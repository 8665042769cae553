"""
How do several outcomes change with age?
========================================

A regression forest takes several outcomes at once, each in its own units. They share one set of
trees, and each estimate has its own standard error.

The data are 1,566 smokers of the NHANES I Epidemiologic Follow-up Study (NHEFS), as prepared for
Hernán and Robins, *Causal Inference: What If*, and shipped by the ``causaldata`` package.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from causaldata import nhefs_complete

from sklearn_grf import RegressionForest

outcomes = {
    "sbp": "Systolic blood pressure (mmHg)",
    "cholesterol": "Cholesterol (mg/dl)",
    "wt82_71": "Weight gain, 1971 to 1982 (kg)",
}
data = nhefs_complete.load_pandas().data.dropna(subset=list(outcomes))
forest = RegressionForest(min_samples_leaf=20, random_state=0)
forest.fit(data[["age", "sex"]], data[list(outcomes)])

ages = np.arange(25, 71)
_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for sex, name in zip(data["sex"].cat.categories, ["Men", "Women"], strict=True):
    means, std = forest.predict(pd.DataFrame({"age": ages, "sex": sex}), return_std=True)
    for ax, title, mean, error in zip(axes, outcomes.values(), means.T, std.T, strict=True):
        ax.plot(ages, mean, label=name)
        ax.fill_between(ages, mean - 1.96 * error, mean + 1.96 * error, alpha=0.2, lw=0)
        ax.set(xlabel="Age in 1971", ylabel=title)
axes[0].legend(title="With 95% intervals")
plt.show()
