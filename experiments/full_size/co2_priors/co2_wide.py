"""The CO₂ model under the priors in the code of Lalchand and Rasmussen (2020), about the training mean."""

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

wide = about(1, 3)
trend = k.SquaredExponential(amplitude=wide, lengthscale=wide, name="trend")
# PyMC's periodic lengthscale is half of gpzoo's.
season = k.SquaredExponential(amplitude=wide, lengthscale=wide, name="season") * k.Periodic(
    amplitude=1.0, lengthscale=about(2, 3), period=1.0, name="cycle"
)
# Their prior holds alpha near its empirical-Bayes estimate.
medium = k.RationalQuadratic(amplitude=wide, lengthscale=wide, alpha=about(0.121, 0.1), name="medium")
short = k.SquaredExponential(amplitude=wide, lengthscale=wide, name="short")

model = gz.GP(trend + season + medium + short, lk.Gaussian(noise=wide))
