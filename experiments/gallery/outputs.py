"""An output with a long gap, predicted alone and with the help of two related outputs."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _figure import save

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import plots

rng = np.random.default_rng(0)
day = np.linspace(0, 30, 60)
warmth = np.sin(day / 1.5) + np.sin(day / 3.7)
swell = np.cos(day / 1.1)
truth = pd.DataFrame(
    {
        "temperature": 15 + 3 * warmth,
        "oxygen": 9 - 0.5 * warmth + 0.15 * swell,
        "turbidity": 400 + 30 * warmth + 70 * swell,
    }
)
wide = (truth + rng.normal(0, [0.4, 0.08, 15], truth.shape)).assign(day=day)
wide.loc[wide["day"].between(12, 22), "oxygen"] = np.nan
table = wide.melt("day", var_name="output").dropna()
alone = table[table["output"] == "oxygen"]

single = gz.fit(gz.GP(k.Matern()), alone[["day"]], alone["value"].rename("oxygen"))
joint = gz.fit(gz.GP(k.Coregion() * k.Matern(), lk.Gaussian(by="output")), table[["day", "output"]], table["value"])

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2))
plots.posterior(single, draws=0, ax=axes[0]).set_title("Oxygen alone")
plots.output(joint, "oxygen", ax=axes[1]).set_title("With temperature and turbidity")
for ax in axes[:2]:
    (line,) = ax.plot(day, truth["oxygen"], "--", color=plots.COLORS[1], label="truth")
    ax.set_ylim(7.2, 11)
axes[0].legend(handles=[line], loc="upper left")
plots.correlations(joint, ax=axes[2]).set_title("The learned correlations")
save(figure, __file__)
