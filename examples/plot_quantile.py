"""
How widely does spending on food vary with income?
==================================================

A quantile forest estimates the whole distribution of an outcome, and so shows a spread that grows.

The data are Ernst Engel's 235 Belgian working-class households of 1857, as used by Koenker and
Bassett (1982) and shipped by statsmodels.
"""

# %%
# Quantiles are chosen when predicting. Their standard errors tell how well each curve is known,
# which is another matter than how far households lie from each other.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import engel

from sklearn_grf import QuantileForest

data = engel.load_pandas().data
forest = QuantileForest(random_state=0).fit(data[["income"]], data["foodexp"])

levels = [0.9, 0.5, 0.1]
grid = pd.DataFrame({"income": np.linspace(450, 1800, 200)})
quantiles, std = forest.predict(grid, quantiles=levels, return_std=True)

_, ax = plt.subplots(layout="constrained")
ax.scatter(data["income"], data["foodexp"], s=8, color="grey")
for level, curve, error in zip(levels, quantiles.T, std.T, strict=True):
    ax.plot(grid["income"], curve, label=f"{level:.0%} quantile ± 1 standard error")
    ax.fill_between(grid["income"], curve - error, curve + error, alpha=0.25, lw=0)
ax.set(xlim=(350, 1900), ylim=(200, 1500))
ax.set(xlabel="Yearly income (francs)", ylabel="Spent on food (francs)")
ax.legend()
plt.show()

# %%
# The outer curves should hold 80% of the households that the trees did not see.
low, high = forest.predict_oob(quantiles=[0.1, 0.9]).T
print(f"Out-of-bag coverage: {data['foodexp'].between(low, high).mean():.0%}")
