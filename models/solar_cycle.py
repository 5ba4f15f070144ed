"""Yearly sunspot numbers as a damped oscillator that noise drives, on a slowly changing level."""

import gpzoo as gz
from gpzoo import about
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

cycle = k.Oscillator(amplitude=about(40), period=about(11, 0.3), quality=about(3), name="cycle")
level = k.Matern(amplitude=about(20), lengthscale=about(30), nu=1.5, name="level")

model = gz.GP(cycle + level, lk.Gaussian(noise=about(5)))
