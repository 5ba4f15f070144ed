"""Empirical Bayes against scikit-learn, from the same start."""

import dataclasses
import warnings

import measure
import numpy as np
import problems
from harness import case

FILES = {"co2": problems.CO2_FILE, "concrete": "concrete.csv", "digits": "usps_3_vs_5.csv"}
STARTS = {
    "co2": problems.CO2_MEDIANS,
    "concrete": {"se.amplitude": 1.0, "se.lengthscale": np.ones(8), "noise": 0.3},
    "digits": {"se.amplitude": 3.0, "se.lengthscale": 10.0},
}


def _data(problem, stride):
    if problem == "co2":
        x, y = problems.co2()
        return x[::stride, None], y[::stride]
    table = problems.reference(FILES[problem])[::stride]
    if problem == "concrete":
        values = problems.standardised(table)
        return values[:, :-1], values[:, -1]
    training = table[table["split"] == "train"]
    return training.drop(columns=["split", "label"]).to_numpy(), training["label"].to_numpy()


def own_optimum(problem, stride):
    import gpzoo as gz

    start, (x, y) = STARTS[problem], _data(problem, stride)
    kernel = gz.kernels.SquaredExponential(**problems.priors(start, "se"))
    if problem == "digits":
        model, latent = gz.GP(kernel, gz.likelihoods.Bernoulli(link="logit"), mean=0.0), "laplace"
    else:
        model, latent = problems.co2_model() if problem == "co2" else problems.regression(kernel, start), "exact"
    model = dataclasses.replace(model, keep_copies=True)  # As scikit-learn does.
    settings = {"latent": latent, "hyper": "ml2", "restarts": 1, "init": start}
    cold, fit = measure.timed_fit(model, x, y, **settings)
    return {
        "seconds": cold,
        "warm_seconds": measure.timed_fit(model, x, y, **settings)[0],
        "at_start": fit.log_marginal_likelihood_at(start),
        "optimum": fit.log_marginal_likelihood,
    }


def _sklearn_model(problem):
    from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels

    p = STARTS[problem]

    def variance(name):
        return kernels.ConstantKernel(p[f"{name}.amplitude"] ** 2)

    def smooth(name):
        return variance(name) * kernels.RBF(p[f"{name}.lengthscale"])

    if problem == "digits":
        return GaussianProcessClassifier(smooth("se"))
    if problem == "concrete":
        kernel = smooth("se")
    else:
        cycle = kernels.ExpSineSquared(p["cycle.lengthscale"], 1.0, periodicity_bounds="fixed")
        medium = variance("medium") * kernels.RationalQuadratic(p["medium.lengthscale"], p["medium.alpha"])
        kernel = smooth("trend") + smooth("season") * cycle + medium + smooth("short")
    return GaussianProcessRegressor(kernel + kernels.WhiteKernel(p["noise"] ** 2))


def sklearn_optimum(problem, stride):
    model, (x, y) = _sklearn_model(problem), _data(problem, stride)
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = measure.timed(lambda: model.fit(x, y))
    return {
        "seconds": seconds,
        "at_start": model.log_marginal_likelihood(model.kernel.theta),
        "optimum": model.log_marginal_likelihood_value_,
    }


def _race(bench, problem):
    bench.needs(FILES[problem])
    arguments = {"problem": problem, "stride": bench.size(1, 11)}
    own, peer = bench.run("gpzoo", own_optimum, **arguments), bench.run("scikit-learn", sklearn_optimum, **arguments)
    bench.agree("log marginal likelihood at the start", own["at_start"], peer["at_start"], 1e-6)
    bench.at_least("optimum, less scikit-learn's", own["optimum"] - peer["optimum"], -0.001, "nats")
    bench.record("scikit-learn", peer["seconds"], "s")
    bench.at_least("speed-up, cold", peer["seconds"] / own["seconds"], 1, "×")
    bench.record("speed-up, warm", peer["seconds"] / own["warm_seconds"], "×")


@case(seconds=22)
def sklearn_co2(bench):
    """Empirical Bayes on CO₂ against scikit-learn.

    One start, at the prior medians. Each time is that of the call to fit in a new process, so gpzoo's includes its
    compilation. scikit-learn has its defaults. Optima within 0.001 nats count as equal.
    """
    _race(bench, "co2")


@case(seconds=28)
def sklearn_concrete(bench):
    """Empirical Bayes on the 1,030 concrete rows against scikit-learn.

    As for CO₂, on standardised data, with a squared exponential whose 8 lengthscales start at 1.
    """
    _race(bench, "concrete")


@case(seconds=18)
def sklearn_digits(bench):
    """Laplace classification of 767 digits against scikit-learn.

    As for CO₂, with an isotropic squared exponential and the logit link, which is scikit-learn's only one.
    """
    _race(bench, "digits")
