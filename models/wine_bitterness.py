"""Ratings of wine: ordered classes, with two treatments and an offset for each judge."""

import numpyro.distributions as dist

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

treatments = gz.means.Linear(slope=dist.Normal(0.0, 5.0), columns=["warm", "contact"])
judge = k.Categorical(amplitude=about(1.0), columns="judge", name="judge")

model = gz.GP(judge, lk.Ordinal(), mean=treatments)
