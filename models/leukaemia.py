"""Survival with leukaemia: a censored Weibull whose log hazard is a map plus a smooth effect of each covariate.

The data are those of Henderson, Shimakura and Gorst (2002), with the places scaled to the unit square.
"""

import numpyro
import numpyro.distributions as dist

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk


def model():
    # The smooth effects share a size, and one lengthscale in units of each column's range.
    size = numpyro.sample("size", about(1.0))
    reach = numpyro.sample("reach", about(1.0, 0.7))

    age = k.SquaredExponential(size, 80 * reach, columns="age", name="age")
    cells = k.SquaredExponential(size, 500 * reach, columns="wbc", name="cells")
    poverty = k.SquaredExponential(size, 16 * reach, columns="tpi", name="poverty")
    sex = k.Linear(0.5, columns="sex", name="sex")
    place = k.Matern(about(0.3), about(0.2, 0.7), nu=1.5, columns=["xcoord", "ycoord"], name="place")
    # Patients differ in ways that no column records. Without a term for that, the map would stand in for it.
    frailty = k.White(about(1.0), name="frailty")

    survival = lk.Censored(lk.Weibull(shape=about(1.0, 0.5)), observed="event")
    return gz.GP(age + cells + poverty + sex + place + frailty, survival, mean=dist.Normal(-3.0, 3.0))
