"""
How sure is a predicted probability?
====================================

A probability forest is a classifier that gives each probability a standard error.

The data are 944 voters of the 1996 American National Election Studies, shipped by statsmodels.
"""

# %%
# Predict the party that a voter identifies with.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import anes96

from sklearn_grf import ProbabilityForest

data = anes96.load_pandas().data
X = data[["selfLR", "age", "educ", "income"]]
party = pd.cut(data["PID"], [-1, 1, 4, 6], labels=["Democrat", "Independent", "Republican"])
forest = ProbabilityForest(random_state=0).fit(X, party)

# %%
# Move a voter of median age, education and income from left to right.
voters = pd.DataFrame([X.median()] * 7).assign(selfLR=np.arange(1, 8))
probabilities, std = forest.predict_proba(voters, return_std=True)

_, ax = plt.subplots(layout="constrained")
colors = ["tab:blue", "tab:grey", "tab:red"]
for name, share, error, color in zip(forest.classes_, probabilities.T, std.T, colors, strict=True):
    low, high = (share - 1.96 * error).clip(0, 1), (share + 1.96 * error).clip(0, 1)
    ax.plot(voters["selfLR"], share, "o-", color=color, label=name)
    ax.fill_between(voters["selfLR"], low, high, color=color, alpha=0.2, lw=0)
ax.set(xlabel="Own position, from liberal (1) to conservative (7)", ylabel="Probability")
ax.legend(title="With 95% intervals", loc="upper center")
plt.show()
