"""
Which of several incentives works best?
=======================================

A multi-arm forest compares each arm with a control, and any arm with any other.

In Thornton's (2008) experiment in rural Malawi, people were offered a random sum for collecting
the result of an HIV test. The data are shipped by the ``causaldata`` package.
"""

# %%
# Group the sums into three arms: nothing, up to a dollar, and more. People of one village are
# not independent, so villages are clusters.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from causaldata import thornton_hiv

from sklearn_grf import MultiArmCausalForest
from sklearn_grf.inference import average_treatment_effect

data = thornton_hiv.load_pandas().data.dropna(subset=["got", "tinc", "villnum"])
X = data[["age", "distvct", "hiv2004"]]
arm = pd.cut(data["tinc"], [-np.inf, 0, 1, np.inf], labels=["nothing", "small", "large"])

forest = MultiArmCausalForest(1000, control="nothing", random_state=0)
forest.fit(X, data["got"], treatment=arm, clusters=data["villnum"])
print(average_treatment_effect(forest))

# %%
# Both effects are measured against the same control, so their errors are correlated.
# ``predict_contrast`` allows for that.
grid = pd.DataFrame({"age": 32.0, "distvct": np.linspace(0.3, 4.5, 100), "hiv2004": 0.0})

_, ax = plt.subplots(layout="constrained")
for pair in [("large", "nothing"), ("small", "nothing"), ("large", "small")]:
    effect, std = forest.predict_contrast(grid, pair, return_std=True)
    ax.plot(grid["distvct"], effect, label=" against ".join(pair))
    ax.fill_between(grid["distvct"], effect - 1.96 * std, effect + 1.96 * std, alpha=0.2, lw=0)
ax.set(xlabel="Distance to the centre (km)", ylabel="Effect on the chance of collecting the result")
ax.legend(title="With 95% intervals", loc="lower center", bbox_to_anchor=(0.5, 1))
plt.show()
