"""Simulation-based calibration of each sampler and of one that is wrong on purpose, into results/calibration."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

OUT = Path(__file__).resolve().parents[1] / "results" / "calibration" / "p_values.csv"
X = np.linspace(0, 5, 16)
KERNEL = k.SquaredExponential(gz.about(1.5, 0.6), gz.about(1.0, 0.6), name="k")
REGRESSION = gz.GP(KERNEL, lk.Gaussian(gz.about(0.3, 0.6)), mean=0)
PROBIT = gz.GP(KERNEL, lk.Bernoulli("probit"), mean=0)
SIMULATIONS = 300
SETTINGS = {"chains": 1, "warmup": 60, "draws": 150, "restarts": 2}


def counts_the_data_twice(x, y, seed):
    """Draw from the wrong posterior, which the calibration must notice."""
    fit = gz.fit(dataclasses.replace(REGRESSION, keep_copies=True), np.tile(x, 2), np.tile(y, 2), seed=seed, **SETTINGS)
    return {name: draws.values for name, draws in fit.to_arviz()["posterior"].data_vars.items()}


def main():
    runs = {
        "population, Gaussian": (REGRESSION, SIMULATIONS, {"sampler": "population", "draws": None}),
        "emulator, Gaussian": (REGRESSION, SIMULATIONS, {"sampler": "emulator", "draws": None}),
        "particles, Gaussian": (REGRESSION, 100, {"sampler": "particles", "draws": 150}),
        "NUTS, Gaussian": (REGRESSION, SIMULATIONS, SETTINGS),
        "exact sampler, probit": (PROBIT, SIMULATIONS, {"latent": "mcmc", **SETTINGS}),
        "exact sampler, Poisson": (gz.GP(KERNEL, lk.Poisson(), mean=0), SIMULATIONS, {"latent": "mcmc", **SETTINGS}),
        "wrong on purpose": (REGRESSION, 30, {"sampler": counts_the_data_twice}),
    }
    rows = []
    for name, (model, simulations, settings) in runs.items():
        result = gz.calibrate(model, X, simulations, **settings)
        rows += [(name, simulations, result.passed, quantity, p) for quantity, p in result.p_values.items()]
        print(name, "passed" if result.passed else "failed", flush=True)
    table = pd.DataFrame(rows, columns=["sampler", "simulations", "passed", "quantity", "p_value"])
    table.to_csv(OUT, index=False, float_format="%.3g")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):  # One short chain fails its checks.
        main()
