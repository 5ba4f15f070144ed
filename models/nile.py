"""The Nile's yearly flow: one level before an unknown year and another after it, under short departures."""

import numpyro.distributions as dist

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

before, after = k.Constant(300.0, name="before"), k.Constant(300.0, name="after")
level = k.ChangePoint(before, after, location=dist.Uniform(1875.0, 1965.0), width=0.25, name="level")
departures = k.Matern(amplitude=about(50), lengthscale=about(2), nu=0.5, name="departures")

model = gz.GP(level + departures, lk.Gaussian(noise=about(100)), mean=900.0)
