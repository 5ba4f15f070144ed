"""Functions drawn from the prior of each kernel."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _figure import save

from gpzoo import bases, plots
from gpzoo import kernels as k

unit = {"amplitude": 1.0, "lengthscale": 1.0}
x = np.linspace(-4, 4, 300)
words = ["nation", "station", "stations", "stalking", "talking", "walking"]
nodes = list("ABCDEF")
ring = np.roll(np.eye(6), 1, axis=0)
values, vectors = np.linalg.eigh(2 * np.eye(6) - ring - ring.T)
diffusion = pd.DataFrame(vectors * np.exp(-1.5 * values) @ vectors.T, nodes, nodes)
smooth = k.SquaredExponential(**unit)
cycle = k.Periodic(**unit, period=2.0)

panels = {
    "Squared exponential": (smooth, x),
    "Matérn, ν = 5/2": (k.Matern(**unit, nu=2.5), x),
    "Matérn, ν = 3/2": (k.Matern(**unit, nu=1.5), x),
    "Matérn, ν = 1/2": (k.Matern(**unit, nu=0.5), x),
    "γ-exponential, γ = 1.5": (k.GammaExponential(**unit, gamma=1.5), x),
    "Rational quadratic, α = 0.2": (k.RationalQuadratic(**unit, alpha=0.2), x),
    "Periodic": (cycle, x),
    "White": (k.White(1.0), x[::4]),
    "Constant": (k.Constant(1.0), x),
    "Linear": (k.Linear(1.0), x),
    "Polynomial, degree 3": (k.Polynomial(1.0, offset=4.0, degree=3), x),
    "Features: four bumps": (k.Features(bases.gaussian([-3, -1, 1, 3], 0.3), 1.0), x),
    "Linear + periodic": (k.Linear(1.0) + cycle, x),
    "Squared exponential × periodic": (k.SquaredExponential(1.0, 5.0) * cycle, x),
    "Exp of linear": (k.Exp(k.Linear(0.4)), x),
    "Polynomial of Matérn: k + k⁸": (k.PolynomialOf(k.Matern(1.0, 3.0, nu=2.5), [0, 1, 0, 0, 0, 0, 0, 0, 1]), x),
    "Modulated by exp(−x²/4)": (k.Modulated(k.Matern(1.0, 0.3, nu=2.5), lambda x: np.e ** (-(x[..., 0] ** 2) / 4)), x),
    "Categorical": (k.Categorical(1.0), nodes),
    "Precomputed: diffusion on a ring": (k.Precomputed(diffusion, 1.0), nodes),
    "Substring": (k.Substring(1.0, decay=0.9, normalize=True), words),
    "Spectrum, length 3": (k.Spectrum(1.0, length=3, normalize=True), words),
}

figure, axes = plt.subplots(7, 3, figsize=(9, 11))
for ax, (title, (kernel, inputs)) in zip(axes.flat, panels.items(), strict=True):
    plots.prior(kernel, inputs, draws=3, ax=ax).set(title=title, xlabel="", ylabel="")
    if inputs is words:
        ax.tick_params("x", labelrotation=45)
save(figure, __file__)
