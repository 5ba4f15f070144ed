"""Articles by students: counts with extra zeros, whose log rate is linear but for a smooth effect of the mentor."""

import numpyro.distributions as dist

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

linear = k.Linear(amplitude=about(0.2), columns=["woman", "married", "children", "prestige"], name="linear")
mentor = k.Matern(amplitude=about(0.5), lengthscale=about(30), nu=1.5, columns="mentor", name="mentor")

model = gz.GP(linear + mentor, lk.ZeroInflated(lk.Poisson(), dist.Beta(1.0, 3.0)), mean=dist.Normal(0.5, 1.0))
