"""A table of numbers and labels: a linear, a smooth and a rough term, as in the default model."""

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

# Each term learns a relevance for each column, under a prior that draws them towards a common value.
linear = k.TableLinear(name="linear")
smooth = k.TableMatern(name="smooth")
rough = k.Mondrian(name="rough")

model = gz.GP(linear + smooth + rough, lk.Gaussian(), fill_missing=True)
