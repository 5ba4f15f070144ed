"""The four-part CO₂ model. The unit of time is one gradient of the plain NumPyro model on the book's 545 months."""

import measure
import peers
import problems
from harness import case
from problems import CO2_FILE, CO2_MEDIANS

SMOKE_ROWS = 60
SMOKE_SAMPLER = {"draws": 50, "warmup": 50}


def plain_gradient(rows):
    measure.enable_x64()
    return measure.gradient(peers.numpyro_co2(*problems.co2(rows)), CO2_MEDIANS, measure.best_seconds)


def own_gradient(rows):
    measure.enable_x64()
    return measure.gradient(problems.co2_model().as_numpyro(*problems.co2(rows)), CO2_MEDIANS)


def full_bayes(rows, settings, again=False):
    model, (x, y) = problems.co2_model(), problems.co2(rows)
    result = measure.sampled(model, x, y, CO2_MEDIANS, **settings)
    if again:
        result["warm_seconds"] = measure.timed_fit(model, x, y, hyper="bayes", **settings)[0]
    return result


def run_full_bayes(bench, label="gpzoo", seed=0, **more):
    settings = {"seed": seed, **bench.size({}, SMOKE_SAMPLER)}
    return bench.run(label, full_bayes, rows=bench.size(None, SMOKE_ROWS), settings=settings, **more)


def run_plain_gradient(bench):
    bench.needs(CO2_FILE)
    plain = bench.run("plain NumPyro", plain_gradient, rows=bench.size(None, SMOKE_ROWS))
    bench.record("plain value and gradient", 1e3 * plain["seconds"], "ms")
    return plain


@case(seconds=14)
def co2_gradient(bench):
    """CO₂ log density and gradient, against the plain NumPyro model.

    Both are NumPyro's potential energy under jit, at the prior medians; gpzoo's model comes from `as_numpyro`. Each
    time is a median over warm calls, and the plain model gets its better number of BLAS threads.
    """
    plain = run_plain_gradient(bench)
    own = bench.run("gpzoo", own_gradient, rows=bench.size(None, SMOKE_ROWS))
    bench.agree("value", own["value"], plain["value"], 1e-6)
    bench.agree("gradient", own["gradient"], plain["gradient"], 1e-5)
    bench.record("gpzoo value and gradient", 1e3 * own["seconds"], "ms")
    bench.at_least("speed-up over plain", plain["seconds"] / own["seconds"], 30, "×")


@case(seconds=20)
def co2_bayes(bench):
    """CO₂ full Bayes, cold, in plain gradients.

    The time is that of `gz.fit` with its defaults in a new process: compilation, optimisation, warm-up, draws and
    diagnostics, but not the imports. The warm time is a second such fit. ESS and R-hat are recomputed with ArviZ.
    """
    plain = run_plain_gradient(bench)
    own = run_full_bayes(bench, again=True)
    bench.at_most("greatest R-hat", own["r_hat"], 1.01)
    bench.at_least("least bulk ESS", own["ess"], 1000)
    bench.record("cold", own["seconds"], "s")
    bench.record("warm", own["warm_seconds"], "s")
    bench.record("peak memory", own["peak_gb"], "GB")
    bench.at_most("cold, in plain gradients", own["seconds"] / plain["seconds"], 600)
