"""Long daily series, where the grid solver applies."""

import machine
import measure
import numpy as np
import pandas as pd
import peers
import problems
from harness import Skip, case
from problems import BIRTHS_FILE, DAILY_FILE

YEAR = 365.25
# Time is in days and births are in thousands.
BIRTHS = {
    "trend.amplitude": 0.7,
    "trend.lengthscale": 700.0,
    "week.amplitude": 0.7,
    "week.lengthscale": 1.0,
    "year.amplitude": 0.4,
    "year.lengthscale": 0.5,
    "noise": 0.3,
}


def _series(file, rows):
    table = problems.reference(file)[:rows]
    dates = pd.to_datetime(table["date"])
    return (dates - dates.min()).dt.days.to_numpy(), problems.centred(table.iloc[:, -1])


def _births(rows):
    days, births = _series(BIRTHS_FILE, rows)
    return days.astype(float), births / 1000


def _births_model():
    from gpzoo import kernels as k

    week = k.Periodic(period=7.0, **problems.priors(BIRTHS, "week"))
    year = k.Periodic(period=YEAR, **problems.priors(BIRTHS, "year"))
    return problems.regression(k.SquaredExponential(**problems.priors(BIRTHS, "trend")) + week + year, BIRTHS)


def plain_births(rows):
    import jax.numpy as jnp

    def covariance(p, x):
        lag = x[:, None] - x
        gram = p["trend.amplitude"] ** 2 * jnp.exp(-((lag / p["trend.lengthscale"]) ** 2) / 2)
        for name, period in (("week", 7.0), ("year", YEAR)):
            distance = jnp.sin(jnp.pi * lag / period) / p[f"{name}.lengthscale"]
            gram += p[f"{name}.amplitude"] ** 2 * jnp.exp(-2 * distance**2)
        return gram

    measure.enable_x64()
    return measure.gradient(peers.plain(covariance, BIRTHS, *_births(rows)), BIRTHS, stopwatch=None)


def own_births(rows):
    measure.enable_x64()
    return measure.gradient(_births_model().as_numpyro(*_births(rows), solver="grid"), BIRTHS)


def sample_births(rows, settings):
    return measure.sampled(_births_model(), *_births(rows), BIRTHS, **settings)


def own_daily(rows):
    measure.enable_x64()
    days, y = _series(DAILY_FILE, rows)
    model = problems.co2_model().as_numpyro(days / YEAR, y)
    return measure.gradient(model, problems.CO2_MEDIANS, lambda call: measure.typical_seconds(call, least=2))


def dense_daily(rows):
    """The potential energy alone, by one Cholesky factorisation in place: by halves, or threaded OpenBLAS can crash."""
    from scipy.linalg import blas, lapack

    measure.enable_x64()
    days, y = _series(DAILY_FILE, rows)
    medians = problems.CO2_MEDIANS
    by_lag = np.array(peers.co2_covariance(medians, np.arange(days.max() + 1) / YEAR))
    by_lag[0] += medians["noise"] ** 2
    half = len(y) // 2
    early, late = days[:half], days[half:]
    a, b, c = (by_lag[np.abs(left[:, None] - right)].T for left, right in ((early, early), (early, late), (late, late)))

    def factorise():
        first = lapack.dpotrf(a, lower=1, clean=0, overwrite_a=1)[0]
        below = blas.dtrsm(1.0, first, b, side=1, lower=1, trans_a=1, overwrite_b=1)
        rest = blas.dsyrk(-1.0, below, 1.0, c, lower=1, overwrite_c=1)
        return first, below, lapack.dpotrf(rest, lower=1, clean=0, overwrite_a=1)[0]

    seconds, (first, below, second) = measure.timed(factorise)
    white = blas.dtrsv(first, y[:half], lower=1)
    white = np.append(white, blas.dtrsv(second, y[half:] - below @ white, lower=1))
    pivots = np.append(first.diagonal(), second.diagonal())
    # At its median, each prior adds the constant of one standard normal on the log scale.
    constant = (len(y) + len(medians)) * np.log(2 * np.pi) / 2
    return {"seconds": seconds, "value": white @ white / 2 + np.log(pivots).sum() + constant}


@case(seconds=60)
def births_gradient(bench):
    """Value and gradient on 7,305 daily births, against plain NumPyro.

    The kernel is trend + week + year. gpzoo's time is a warm median; the plain model, which needs 11 GB, is
    compiled first and then timed once.
    """
    bench.needs(BIRTHS_FILE)
    if machine.memory_gb() < 14 and not bench.smoke:
        raise Skip("the plain model needs a machine with 14 GB")
    rows = bench.size(None, 200)
    own, plain = bench.run("gpzoo", own_births, rows=rows), bench.run("plain NumPyro", plain_births, rows=rows)
    bench.agree("value", own["value"], plain["value"], 1e-7)
    bench.agree("gradient", own["gradient"], plain["gradient"], 1e-5)
    bench.record("gpzoo value and gradient", 1e3 * own["seconds"], "ms")
    bench.at_least("speed-up over plain", plain["seconds"] / own["seconds"], 100, "×")
    bench.record("gpzoo peak memory", own["peak_gb"], "GB")
    bench.record("plain peak memory", plain["peak_gb"], "GB")


@case(seconds=55)
def births_bayes(bench):
    """Peak memory of full Bayes on the births.

    By default a short run of the real fit: four chains of 30 warm-up steps and 20 draws. Only the pointwise log
    likelihood grows with the draws, so three copies of it for 4,000 draws are added to the measured peak. With --full
    the fit has its default length, and its diagnostics are reported.
    """
    bench.needs(BIRTHS_FILE)
    rows = bench.size(7305, 200)
    settings = {} if bench.full else {"draws": 20, "warmup": 30, "restarts": 1}
    own = bench.run("gpzoo", sample_births, rows=rows, settings=settings)
    bench.record(f"time for {own['draws']:,} draws", own["seconds"], "s")
    bench.at_most(f"peak memory, {own['draws']:,} draws", own["peak_gb"], 2, "GB")
    if bench.full:
        bench.at_most("greatest R-hat", own["r_hat"], 1.01)
        bench.at_least("least bulk ESS", own["ess"], 400)
    else:
        bench.at_most("peak memory, 4,000 draws", own["peak_gb"] + 3 * 8 * 4000 * rows / 1e9, 2, "GB", "extrapolated")


@case(seconds=40)
def co2_daily(bench):
    """Value and gradient on 15,835 daily CO₂ readings with about 3,000 gaps.

    The four-part kernel, with solver="auto". The plain model would need tens of GB, so the yardstick is one dense
    Cholesky factorisation in SciPy, which checks the value and is less work than any dense gradient.
    """
    bench.needs(DAILY_FILE)
    rows = bench.size(None, 300)
    own, dense = bench.run("gpzoo", own_daily, rows=rows), bench.run("dense Cholesky", dense_daily, rows=rows)
    bench.agree("value", own["value"], dense["value"], 1e-6)
    bench.record("value and gradient", own["seconds"], "s")
    bench.record("peak memory", own["peak_gb"], "GB")
    bench.at_least("speed-up over a dense gradient", dense["seconds"] / own["seconds"], 1, "×", "lower bound")
