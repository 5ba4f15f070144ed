"""Daily births: a trend, a season, the day of the week and special days, under Student-t noise.

It follows Gelman et al. (2013, section 21.2). Time is in days, and y in births.
"""

import numpyro

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

YEAR = 365.25


def model():
    # One time scale is shared by the slow changes in the season and in the week.
    drift = numpyro.sample("drift", about(300 * YEAR))

    trend = k.Matern(about(600), about(5 * YEAR), nu=1.5, name="trend")
    short = k.Matern(about(100), about(10), nu=0.5, name="short")
    season = k.Matern(about(400), drift, nu=0.5, name="season") * k.Periodic(1.0, 0.4, period=YEAR)
    weekday = k.Matern(about(800), drift, nu=0.5, name="weekday") * k.Periodic(1.0, 0.5, period=7.0)
    special = k.Categorical(about(1000), name="special")
    return gz.GP(trend + short + season + weekday + special, lk.StudentT(noise=about(150)), 9650.0, time_unit="day")
