"""
What is a year of schooling worth?
==================================

People choose their schooling, so comparing their wages confounds it with ability. Growing up near
a college is an instrument, if it raises schooling and acts on wages in no other way.

The data are 3,010 men of the National Longitudinal Survey of Young Men, from Card (1995), shipped
by the ``causaldata`` package.
"""

# %%
# Check the instrument first. The Anderson-Rubin interval stays valid however weak it is.
import matplotlib.pyplot as plt
import numpy as np
from causaldata import close_college

from sklearn_grf import InstrumentalForest, inference, make_target

data = close_college.load_pandas().data
X = data[["exper", "black", "smsa", "south", "married"]]
target = make_target(data["lwage"], treatment=data["educ"], instrument=data["nearc4"])
forest = InstrumentalForest(random_state=0).fit(X, target)

print(inference.first_stage_strength(forest), end="\n\n")
print(inference.average_treatment_effect(forest), end="\n\n")
print(inference.anderson_rubin_interval(forest))

# %%
# In places the instrument hardly moves schooling, and the classic forest divides by almost 0
# there. The default shrinks such estimates toward the overall one.
classic = InstrumentalForest(refine=False, random_state=0).fit(X, target)

_, ax = plt.subplots(layout="constrained")
for name, fitted in {"Default": forest, "Classic (refine=False)": classic}.items():
    effects = fitted.oob_prediction_
    ax.ecdf(effects, label=f"{name}: from {effects.min():.2f} to {effects.max():.2f}")
ax.set(xlim=(-1, 1), yticks=np.linspace(0, 1, 5))
ax.set(xlabel="Effect of a year of schooling on log wage", ylabel="Share of men at or below")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1))
plt.show()
