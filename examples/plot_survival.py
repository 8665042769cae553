"""
How does survival depend on age?
================================

A survival forest estimates a curve for each person from times of which some are censored.

The data are 69 patients of the Stanford heart transplant programme, from Miller (1976), shipped by
statsmodels. With so few, leaves must be small and the curves are uncertain.
"""

# %%
# In this data set ``censors`` is 1 where the death was seen.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import heart

from sklearn_grf import SurvivalForest

data = heart.load_pandas().data
forest = SurvivalForest(4000, min_samples_leaf=8, random_state=0)
forest.fit(data[["age"]], data["survival"], event=data["censors"])
print(f"Out-of-bag concordance: {forest.oob_score_:.2f}")

patients = pd.DataFrame({"age": [35, 55]})
days = np.arange(0, 1001, 5)
curves, std = forest.predict_survival_function(patients, days, return_std=True)

_, ax = plt.subplots(layout="constrained")
for age, curve, error in zip(patients["age"], curves, std, strict=True):
    ax.step(days, curve, where="post", label=f"Age {age} ± 1 standard error")
    ax.fill_between(days, curve - error, curve + error, step="post", alpha=0.25, lw=0)
ax.set(xlabel="Days since the transplant", ylabel="Probability of being alive", ylim=(0, 1))
ax.legend()
plt.show()

# %%
# The area under a curve is the restricted mean: the days that a patient can expect to live, out
# of the first 730.
mean, std = forest.predict_rmst(patients, horizon=730, return_std=True)
print(patients.assign(days=mean, std_error=std).round())
