"""Many rows on the feature solver: explicit features, and inducing points. Each fit is cold and has one start."""

import measure
import numpy as np
import problems
from harness import case

HELD_OUT = 2000


def _score(model, x, y, held_out, **settings):
    """Fit by empirical Bayes on all but the last rows, and predict those."""
    seconds, fit = measure.timed_fit(model, x[:-held_out], y[:-held_out], hyper="ml2", restarts=1, **settings)
    errors = fit.predict(x[-held_out:]).mean - y[-held_out:]
    return {"seconds": seconds, "solver": fit.solver, "rmse": np.sqrt(np.mean(errors**2)), "warnings": fit.warnings}


def fit_features(rows, logistic):
    import gpzoo as gz

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows + HELD_OUT)
    signal = 2 * np.sin(x) + np.sin(3 * x)
    kernel = gz.kernels.Features(gz.bases.gaussian(np.linspace(0, 10, 50), 0.3))
    if logistic:
        model, y = gz.GP(kernel, gz.likelihoods.Bernoulli(link="logit")), signal + rng.logistic(size=x.size) > 0
        return _score(model, x, y.astype(int), HELD_OUT, latent="laplace")
    return _score(gz.GP(kernel, gz.likelihoods.Gaussian()), x, signal + 0.3 * rng.normal(size=x.size), HELD_OUT)


def _score_inducing(x, y, held_out, points):
    import gpzoo as gz

    model = gz.GP(gz.kernels.SquaredExponential(ard=True), gz.likelihoods.Gaussian())
    return _score(model, x, y, held_out, solver=gz.Inducing(points))


def fit_power_plant(rows, points):
    import gpzoo as gz

    data = gz.zoo.dataset("power_plant")
    order = np.random.default_rng(0).permutation(len(data.y))[:rows]
    return _score_inducing(data.x.to_numpy()[order], data.y.to_numpy()[order], round(len(order) / 10), points)


def fit_surface(rows, points):
    return _score_inducing(*problems.smooth_surface(rows + HELD_OUT, 8), HELD_OUT, points)


@case(seconds=30)
def features(bench):
    """Bayesian linear and logistic regression with N = 100,000 and M = 50.

    Gaussian basis functions on simulated data, by empirical Bayes with solver="auto", and a prediction of 2,000 rows.
    The memory is the whole process's peak.
    """
    for name in ("linear", "logistic"):
        own = bench.run(name, fit_features, rows=bench.size(100_000, 1000), logistic=name == "logistic")
        bench.record(f"{name}, cold, on the {own['solver']} solver", own["seconds"], "s")
        bench.at_most(f"{name}, peak memory", own["peak_gb"], 1, "GB")


@case(seconds=40)
def power_plant(bench):
    """Test error on the 9,568 power-plant rows with 500 inducing points.

    One random 90/10 split with seed 0; a squared exponential with a lengthscale for each column, by empirical Bayes.
    """
    own = bench.run("gpzoo", fit_power_plant, rows=bench.size(None, 500), points=bench.size(500, 20))
    bench.at_most("test RMSE", own["rmse"], 4.0, "MW")
    bench.record("the fit's warnings", len(own["warnings"]))
    bench.record("cold", own["seconds"], "s")
    bench.record("peak memory", own["peak_gb"], "GB")


@case(seconds=60)
def inducing(bench):
    """100,000 rows of 8 columns with 200 inducing points.

    Simulated data, a lengthscale for each column, empirical Bayes, and a prediction of 2,000 held-out rows.
    """
    own = bench.run("gpzoo", fit_surface, rows=bench.size(100_000, 500), points=bench.size(200, 20))
    bench.at_most("peak memory", own["peak_gb"], 4, "GB")
    bench.record("cold", own["seconds"], "s")
    bench.record("test RMSE (the noise is 0.3, and y's sd 0.8)", own["rmse"])
