"""Three families of basis functions, and functions drawn from the prior that each one gives."""

import matplotlib.pyplot as plt
import numpy as np
from _figure import save

from gpzoo import bases, plots
from gpzoo import kernels as k

x = np.linspace(-1, 1, 200)
centres = np.linspace(-1, 1, 9)
families = {
    "Polynomial": bases.polynomial(8),
    "Gaussian": bases.gaussian(centres, 0.2),
    "Sigmoid": bases.sigmoid(centres, 0.07),
}

figure, axes = plt.subplots(2, 3, figsize=(9, 4.6), sharex=True)
for (top, bottom), (name, phi) in zip(axes.T, families.items(), strict=True):
    top.plot(x, phi(x[:, None]), linewidth=1.2)
    top.set(title=name, ylabel="φ(x)")
    plots.prior(k.Features(phi, amplitude=1.0), x, ax=bottom)
    bottom.set(ylabel="wᵀφ(x), with w ~ N(0, I)")
save(figure, __file__)
