"""A smooth field across the date line, for the tests of the sphere and of maps."""

import numpy as np
import pandas as pd

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk


def places(rows, west, east, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"lon": (rng.uniform(west, east, rows) + 180) % 360 - 180, "lat": rng.uniform(50, 60, rows)})


def wave(x):
    return np.sin(x["lon"] % 360 / 4) + np.cos(x["lat"] / 2)


PACIFIC = places(150, 170, 190)
MODEL = gz.GP(k.Matern(1.0, 500.0, nu=0.5, sphere=True), lk.Gaussian(0.1), mean=0)
