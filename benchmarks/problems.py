"""The data, priors and starting points that all contestants share. gpzoo is imported only where it is used."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

CO2_FILE = "mauna_loa_co2_gpml_1958_2003.csv"
DAILY_FILE = "mauna_loa_co2_daily_noaa.csv"
BIRTHS_FILE = "us_births_1969_1988.csv"

# Every prior in the benchmarks is log-normal with log-scale 1, so its median says all.
CO2_MEDIANS = {
    "trend.amplitude": 50.0,
    "trend.lengthscale": 50.0,
    "season.amplitude": 2.0,
    "season.lengthscale": 100.0,
    "cycle.lengthscale": 1.0,
    "medium.amplitude": 0.5,
    "medium.lengthscale": 2.0,
    "medium.alpha": 1.0,
    "short.amplitude": 0.2,
    "short.lengthscale": 0.1,
    "noise": 0.2,
}


def reference(name, **options):
    return pd.read_csv(Path(os.environ["GPZOO_REFERENCE_DATA"]) / name, **options)


def co2(rows=None):
    """The 545 months of Rasmussen and Williams: years from 1980, and ppm less their mean."""
    table = reference(CO2_FILE)[:rows]
    date = pd.to_datetime(table["date"]).dt
    years = (date.year - 1980 + (date.month - 0.5) / 12).to_numpy()
    return years, centred(table["co2_ppm"])


def centred(values):
    values = np.asarray(values, dtype=float)
    return values - values.mean(axis=0)


def standardised(values):
    return centred(values) / np.asarray(values, dtype=float).std(axis=0)


def smooth_surface(rows, columns, seed=0):
    """Normal inputs, and a smooth function of all of them with noise of sd 0.3."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    signal = np.sin(x @ np.linspace(0.1, 0.6, columns)) + 0.5 * np.tanh(x[:, 0] * x[:, -1])
    return x, centred(signal + 0.3 * rng.normal(size=rows))


def priors(medians, kernel):
    """One gpzoo kernel's name and priors, as its keyword arguments."""
    import numpyro.distributions as dist

    own = {name.split(".")[1]: median for name, median in medians.items() if name.startswith(f"{kernel}.")}
    return {"name": kernel, **{name: dist.LogNormal(np.log(median), 1.0) for name, median in own.items()}}


def regression(kernel, medians):
    """A zero-mean gpzoo model with Gaussian noise."""
    import gpzoo as gz

    return gz.GP(kernel, gz.likelihoods.Gaussian(noise=gz.about(medians["noise"])), mean=0.0)


def co2_model():
    from gpzoo import kernels as k

    trend, season, short = (k.SquaredExponential(**priors(CO2_MEDIANS, name)) for name in ("trend", "season", "short"))
    cycle = k.Periodic(amplitude=1.0, period=1.0, **priors(CO2_MEDIANS, "cycle"))
    medium = k.RationalQuadratic(**priors(CO2_MEDIANS, "medium"))
    return regression(trend + season * cycle + medium + short, CO2_MEDIANS)
