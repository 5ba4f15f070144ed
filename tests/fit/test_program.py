"""A model that is written as a NumPyro program, against quadrature and against the same model as a plain GP."""

import os
import pickle
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from oracles import log_marginal, squared_exponential, wave
from scipy import optimize, special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

X, Y = wave()


def tied():
    scale = numpyro.sample("scale", gz.about(1.0, 0.5))
    slow = numpyro.deterministic("slow", 3 * scale)
    return gz.GP(k.SquaredExponential(1.0, scale) + k.SquaredExponential(0.5, slow), lk.Gaussian(0.2), mean=0.0)


def log_likelihood_of_tied(scale):
    gram = squared_exponential(X, X, 1.0, scale) + squared_exponential(X, X, 0.5, 3 * scale)
    return log_marginal(gram, 0.2, Y)


@pytest.mark.every_version
def test_empirical_bayes_maximises_the_likelihood_of_tied_parameters():
    best = optimize.minimize_scalar(lambda scale: -log_likelihood_of_tied(scale), bounds=(0.3, 5))
    fit = gz.fit(tied, X, Y, hyper="ml2")
    assert fit.hyperparameters == pytest.approx({"scale": best.x, "slow": 3 * best.x}, rel=1e-3)
    assert fit.log_marginal_likelihood == pytest.approx(-best.fun, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["population", "emulator", "nuts"])
def test_each_sampler_draws_tied_parameters_from_their_posterior(sampler, tmp_path):
    logs = np.linspace(-2, 2, 400)
    heights = np.array([log_likelihood_of_tied(np.exp(one)) for one in logs]) + stats.norm.logpdf(logs, 0, 0.5)
    fit = gz.fit(tied, X, Y, sampler=sampler)
    summary = fit.summary()
    assert abs(summary["mean"]["scale"] - special.softmax(heights) @ np.exp(logs)) < 4 * summary["mcse_mean"]["scale"]
    assert summary["mean"]["slow"] == pytest.approx(3 * summary["mean"]["scale"])
    if sampler == "population":
        assert fit.log_evidence == pytest.approx(special.logsumexp(heights) + np.log(logs[1] - logs[0]), abs=0.03)
        fit.save(tmp_path / "fit.nc")
        for copy in (gz.load(tmp_path / "fit.nc", model=tied), pickle.loads(pickle.dumps(fit))):
            np.testing.assert_allclose(copy.predict([0.3], draws=20).sd, fit.predict([0.3], draws=20).sd, rtol=1e-12)
        with pytest.raises(gz.InputError, match="model="):
            gz.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("solver", ["dense", "state_space", "grid", "inducing:30", "vecchia:29", "hilbert_space:100"])
def test_every_solver_serves_a_program(solver):
    x = np.linspace(0, 5, 30)

    def program():
        noise = numpyro.sample("noise", gz.about(0.2))
        return gz.GP(k.Matern(5 * noise, 1.0), lk.Gaussian(noise), mean=0.0)

    # With the ratio fixed, the likeliest noise has a closed form.
    r = np.sqrt(5) * np.abs(x[:, None] - x)
    noise = np.sqrt(Y @ np.linalg.solve(25 * (1 + r + r**2 / 3) * np.exp(-r) + np.eye(30), Y) / 30)
    fit = gz.fit(program, x, Y, hyper="ml2", solver=solver, restarts=1)
    assert fit.hyperparameters["noise"] == pytest.approx(noise, rel=2e-3)


def test_a_function_may_close_over_a_sampled_value():
    def program():
        slope = numpyro.sample("slope", dist.Normal(0.0, 10.0))
        return gz.GP(k.Constant(0.0), lk.Gaussian(), mean=gz.means.Function(lambda x: slope * x[:, 0]))

    found = gz.fit(program, X, Y, hyper="ml2").hyperparameters
    slope = X @ Y / (X @ X)
    assert found == pytest.approx({"slope": slope, "noise": np.sqrt(np.mean((Y - slope * X) ** 2))}, rel=1e-3)


SCHOOLS = pd.DataFrame({"school": np.arange(8.0), "error": [15.0, 10, 16, 11, 9, 11, 10, 18]})
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])


def schools():
    """The eight schools of Rubin (1981), whose centred form has a funnel."""
    level, spread = numpyro.sample("level", dist.Normal(0.0, 5.0)), numpyro.sample("spread", dist.HalfNormal(5.0))
    with numpyro.plate("schools", 8):
        effect = numpyro.sample("effect", dist.Normal(level, spread))
    mean = gz.means.Function(lambda x: effect[x[:, 0].astype(int)])
    return gz.GP(k.Constant(0.0), lk.Gaussian(0.0, known_sd="error"), mean)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_a_hierarchy_matches_quadrature(sampler):
    level, spread = (one.ravel() for one in np.meshgrid(np.linspace(-20, 25, 300), np.linspace(0.05, 29.95, 300)))
    sd = np.hypot(spread[:, None], SCHOOLS["error"].to_numpy())
    weights = special.softmax(stats.norm.logpdf(EFFECTS, level[:, None], sd).sum(1) - (level**2 + spread**2) / 50)
    first = level + spread**2 / sd[:, 0] ** 2 * (EFFECTS[0] - level)
    summary = gz.fit(
        schools, SCHOOLS, EFFECTS, sampler=sampler, target_accept=0.95 if sampler == "nuts" else None
    ).summary()
    for name, values in {"level": level, "spread": spread, "effect[0]": first}.items():
        assert abs(summary["mean"][name] - weights @ values) < 4 * summary["mcse_mean"][name]


def test_point_estimates_of_a_hierarchy_are_as_documented():
    with pytest.warns(gz.FitWarning, match="nothing was pooled"):
        unpooled = gz.fit(schools, SCHOOLS, EFFECTS, hyper="ml2")
    np.testing.assert_allclose(unpooled.hyperparameters["effect"], EFFECTS, atol=0.05)

    def non_centred(v):
        level, spread, z = v[0], v[1], v[2:]
        return (((EFFECTS - level - spread * z) / SCHOOLS["error"]) ** 2).sum() + z @ z + (level**2 + spread**2) / 25

    best = optimize.minimize(non_centred, np.ones(10), bounds=[(None, None), (0, None), *[(None, None)] * 8]).x
    found = gz.fit(schools, SCHOOLS, EFFECTS, hyper="map").hyperparameters
    np.testing.assert_allclose(found["effect"], best[0] + best[1] * best[2:], atol=0.02)


def with_site(site):
    return lambda: gz.GP(k.SquaredExponential(1.0, 1.0), lk.Gaussian(site()))


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (with_site(lambda: numpyro.sample("n", dist.Poisson(3.0))), '"n" is discrete'),
        (with_site(lambda: numpyro.sample("seen", dist.LogNormal(), obs=1.0)), '"seen" is observed'),
        (with_site(lambda: numpyro.param("p", 1.0)), "numpyro.param"),
        (with_site(lambda: numpyro.sample("s", dist.Normal())), "cannot be negative"),
        (with_site(lambda: jnp.log(numpyro.sample("s", dist.LogNormal()))), "can be -"),
        (with_site(lambda: max(numpyro.sample("s", dist.Normal()), 1.0)), "as an ordinary number"),
        (lambda: k.Matern(), "must return a gz.GP, not Matern"),
        (lambda x: gz.GP(k.Matern()), "takes no arguments"),
    ],
)
def test_a_program_that_is_no_model_is_refused(program, cause):
    with pytest.raises(gz.InputError, match=cause):
        gz.fit(program, X, Y)


def chained():
    size = numpyro.sample("size", gz.about(1.0))
    return gz.GP(k.Matern(size, numpyro.sample("length", gz.about(size, 0.3))), lk.Gaussian(0.2), mean=0.0)


@pytest.mark.slow
def test_a_prior_on_a_prior_is_calibrated():
    assert gz.calibrate(chained, X[:12], simulations=60).passed


@pytest.mark.slow
def test_a_hierarchy_is_the_same_program_in_every_process():
    """NumPyro keeps the names of a distribution's arrays in a set, whose order follows the seed of Python's hashes."""
    script = "import gpzoo; print(gpzoo.zoo.model('sleep').program.digest)"
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "6")
    }
    assert len(digests) == 1
