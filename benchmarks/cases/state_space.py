"""The state-space solver: Matérn kernels on one long, irregular, unsorted input, and a long seasonal series."""

import measure
import numpy as np
import pandas as pd
import peers
import problems
from harness import case
from problems import DAILY_FILE

MEDIANS = {
    "slow.amplitude": 1.0,
    "slow.lengthscale": 20.0,
    "fast.amplitude": 0.5,
    "fast.lengthscale": 2.0,
    "noise": 0.3,
}


def series(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, rows / 10, rows)
    return x, np.sin(x / 15) + 0.5 * np.sin(x) + 0.3 * rng.normal(size=rows)


def own_gradient(rows):
    from gpzoo import kernels as k

    measure.enable_x64()
    kernel = k.Matern(nu=2.5, **problems.priors(MEDIANS, "slow")) + k.Matern(nu=1.5, **problems.priors(MEDIANS, "fast"))
    model = problems.regression(kernel, MEDIANS).as_numpyro(*series(rows), solver="state_space")
    return measure.gradient(model, MEDIANS, lambda call: measure.typical_seconds(call, least=3))


def tinygp_gradient(rows):
    import numpyro
    from tinygp import GaussianProcess
    from tinygp.kernels import quasisep

    measure.enable_x64()
    x, y = series(rows)
    order = np.argsort(x)

    def model():
        p = peers.sample_priors(MEDIANS)
        slow = quasisep.Matern52(p["slow.lengthscale"], p["slow.amplitude"])
        fast = quasisep.Matern32(p["fast.lengthscale"], p["fast.amplitude"])
        process = GaussianProcess(slow + fast, x[order], diag=p["noise"] ** 2, assume_sorted=True)
        numpyro.factor("y", process.log_probability(y[order]))

    return measure.gradient(model, MEDIANS, measure.best_seconds)


@case(seconds=130)
def state_space(bench):
    """State-space value and gradient against tinygp at n = 100,000, and its growth to 1,000,000.

    Matérn 5/2 + Matérn 3/2, as warm medians of the potential energy under jit. tinygp uses its quasiseparable kernels
    and is given sorted inputs. The growth is that of gpzoo's own time and of its process's peak memory. The machine's
    speed drifts by more than the margin, so the two sizes take turns for seven rounds, and the growth is their median.
    """
    rows = bench.size(100_000, 500)
    peer = bench.run("tinygp", tinygp_gradient, peer="tinygp", rows=rows)
    rounds = [
        [bench.run(f"gpzoo, n = {n:,}, round {turn}", own_gradient, rows=n) for n in (rows, 10 * rows)]
        for turn in range(1, bench.size(7, 1) + 1)
    ]
    bench.agree("value", rounds[0][0]["value"], peer["value"], 1e-7)
    bench.agree("gradient", rounds[0][0]["gradient"], peer["gradient"], 1e-6)
    short, long = np.transpose([[run["seconds"] for run in pair] for pair in rounds])
    small, large = np.transpose([[run["peak_gb"] for run in pair] for pair in rounds])
    bench.record(f"n = {rows:,}, gpzoo value and gradient", 1e3 * np.median(short), "ms")
    bench.at_least(f"n = {rows:,}, speed-up over tinygp", peer["seconds"] / np.median(short), 1, "×")
    bench.at_most(f"n = {10 * rows:,}, growth in time", np.median(long / short), 12, "×")
    bench.record(f"n = {10 * rows:,}, the same in the worst round", (long / short).max(), "×")
    bench.at_most(f"n = {10 * rows:,}, growth in peak memory", np.median(large / small), 12, "×")
    bench.record(f"n = {10 * rows:,}, peak memory", np.median(large), "GB")


DAILY_MEDIANS = {
    "trend.amplitude": 50.0,
    "trend.lengthscale": 50.0,
    "season.amplitude": 2.0,
    "season.lengthscale": 100.0,
    "cycle.lengthscale": 1.0,
    "short.amplitude": 0.5,
    "short.lengthscale": 0.1,
    "noise": 0.3,
}


def daily_gradient(solver, rows):
    from gpzoo import kernels as k

    measure.enable_x64()
    table = problems.reference(DAILY_FILE)[:rows]
    years = (pd.to_datetime(table["date"]) - pd.Timestamp("2000-01-01")).dt.days.to_numpy() / 365.2425
    trend, season = (k.Matern(nu=2.5, **problems.priors(DAILY_MEDIANS, name)) for name in ("trend", "season"))
    cycle = k.Periodic(amplitude=1.0, period=1.0, **problems.priors(DAILY_MEDIANS, "cycle"))
    kernel = trend + season * cycle + k.Matern(nu=1.5, **problems.priors(DAILY_MEDIANS, "short"))
    model = problems.regression(kernel, DAILY_MEDIANS)
    model = model.as_numpyro(years, problems.centred(table["co2_ppm"]), solver=solver)
    return measure.gradient(model, DAILY_MEDIANS, lambda call: measure.best_seconds(call, least=1))


@case(seconds=90)
def daily_season(bench):
    """A value and gradient on 15,835 days of CO₂ with a drifting yearly season, against the grid solver.

    A Matérn 5/2 trend, a Matérn 5/2 times a periodic kernel, and a Matérn 3/2, as warm medians of the potential energy
    under jit at the priors' medians. The grid solver is the quickest other one that serves this model. Each has one
    BLAS thread or all, whichever is faster.
    """
    bench.needs(DAILY_FILE)
    rows = bench.size(None, 400)
    own, grid = (bench.run(solver, daily_gradient, solver=solver, rows=rows) for solver in ("auto", "grid"))
    bench.agree("value", own["value"], grid["value"], 1e-7)
    bench.agree("gradient", own["gradient"], grid["gradient"], 1e-5)
    bench.record("value and gradient", 1e3 * own["seconds"], "ms")
    bench.record("the same on the grid solver", grid["seconds"], "s")
    bench.at_least("speed-up over the grid solver", grid["seconds"] / own["seconds"], 50, "×")
    bench.record("peak memory", own["peak_gb"], "GB")
