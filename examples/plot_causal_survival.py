"""
Who lives longer with the treatment?
====================================

A causal survival forest estimates the time that a treatment adds up to a horizon, when some people
leave the study early. In this simulated trial the drug helps the young most, and those who take it
drop out sooner, which hides its effect from a forest that takes the observed times at face value.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_grf import CausalForestRegressor, CausalSurvivalForest
from sklearn_grf.inference import average_treatment_effect

HORIZON = 5


def mean_lifetime(age, treated):
    return 3 + treated * (80 - age) / 8


def true_effect(age):
    means = mean_lifetime(age, np.array([[0], [1]]))
    untreated, treated = means * (1 - np.exp(-HORIZON / means))
    return treated - untreated


rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.uniform(40, 80, 5000), "bmi": rng.normal(26, 4, 5000)})
treated = rng.binomial(1, 0.5, len(X))
lifetime = rng.exponential(mean_lifetime(X["age"], treated))
dropout = rng.exponential(np.where(treated, 6, 20))
years, died = np.minimum(lifetime, dropout), lifetime <= dropout

# %%
# The effect is on the years lived out of the first five. For the effect on the chance of outliving
# them, pass ``estimand="survival_probability"``.
forest = CausalSurvivalForest(1000, horizon=HORIZON, random_state=0)
forest.fit(X, years, event=died, treatment=treated, treatment_hat=0.5)
print(average_treatment_effect(forest))
print(f"True average: {true_effect(X['age'].to_numpy()).mean():.3f}")

naive = CausalForestRegressor(1000, random_state=0)
naive.fit(X, np.minimum(years, HORIZON), treatment=treated, treatment_hat=0.5)

ages = np.linspace(40, 80, 100)
grid = pd.DataFrame({"age": ages, "bmi": 26.0})
effect, std = forest.predict(grid, return_std=True)

_, ax = plt.subplots(layout="constrained")
ax.plot(ages, effect, label="Causal survival forest, 95% interval")
ax.fill_between(ages, effect - 1.96 * std, effect + 1.96 * std, alpha=0.25, lw=0)
ax.plot(ages, naive.predict(grid), label="Censoring ignored")
ax.plot(ages, true_effect(ages), "k--", label="Truth")
ax.set(xlabel="Age", ylabel="Years gained, out of five")
ax.legend()
plt.show()
