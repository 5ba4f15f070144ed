"""A monthly series with outliers and one shift of level, of parts that you can change.

`gz.forecast`'s default model has these terms, and allows for any number of shifts.
"""

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

trend = k.Matern(lengthscale=about(10), nu=1.5, name="trend")
season = k.Matern(lengthscale=about(40), nu=0.5, name="season") * k.Periodic(1.0, period=1.0, name="cycle")
shift = k.ChangePoint(k.Constant(0.0, name="before"), k.Constant(name="size"), width=0.02, name="shift")

# Student's t takes a freak value for noise, and leaves the function where it was.
model = gz.GP(trend + season + shift, lk.StudentT())
