"""Rows that share their inputs are pooled. The answers must be those of the whole matrix."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from oracles import condition, density_and_gradient, differences, log_marginal, squared_exponential
from scipy.stats import norm

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

pytestmark = pytest.mark.optimised

RNG = np.random.default_rng(0)
PLACES = RNG.uniform(0, 5, (70, 2))
X = PLACES[RNG.permutation(np.append(np.arange(70), RNG.integers(0, 50, 230)))]
Y = np.sin(X[:, 0]) + 0.3 * RNG.normal(size=len(X))
KNOWN = RNG.uniform(0.05, 0.5, len(X))
NEW = np.vstack([PLACES[:2], [[2.5, 2.5], [7.0, -1.0]]])


def gram(a, b):
    return squared_exponential(a, b, 1.2, 1.5)


def test_evidence_predictions_and_leave_one_out_with_unequal_noise():
    model = gz.GP(k.SquaredExponential(1.2, 1.5) + k.White(0.1), lk.Gaussian(0.2, known_sd="sd"), mean=0)
    fit = gz.fit(model, pd.DataFrame(X, columns=["a", "b"]).assign(sd=KNOWN), Y)
    noise = np.sqrt(0.1**2 + 0.2**2 + KNOWN**2)
    assert "70 distinct" in fit.solver_reason
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(gram(X, X), noise, Y), abs=1e-8)
    mean, _ = condition(gram(X, X), gram(X, NEW), gram(NEW, NEW), noise, Y)
    np.testing.assert_allclose(fit.predict(pd.DataFrame(NEW, columns=["a", "b"]).assign(sd=0.1)).mean, mean, atol=1e-9)
    inverse = np.linalg.inv(gram(X, X) + np.diag(noise**2))
    left_out = norm.logpdf(inverse @ Y / np.diag(inverse), scale=np.diag(inverse) ** -0.5)
    np.testing.assert_allclose(np.ravel(fit.to_arviz()["log_likelihood/y"]), left_out, atol=1e-8)


def test_the_gradient_is_that_of_the_textbook_formula():
    wide = dist.Uniform(0, 10)  # Flat, so the prior adds nothing to the gradient.
    model = gz.GP(k.SquaredExponential(wide, wide, name="f"), lk.Gaussian(wide), mean=0)
    values = {"f.amplitude": 1.2, "f.lengthscale": 1.5, "noise": 0.25}

    def textbook(v):
        return log_marginal(squared_exponential(X, X, v["f.amplitude"], v["f.lengthscale"]), v["noise"], Y)

    assert density_and_gradient(model, X, Y)(values)[1] == pytest.approx(differences(textbook, values), rel=1e-5)


def test_exact_copies_lose_no_digits_as_the_noise_vanishes():
    x, noise, copies = np.arange(100.0), 1e-6, 3
    y = np.sin(x)
    model = gz.GP(k.SquaredExponential(1.0, 0.8), lk.Gaussian(noise), mean=0)
    fit = gz.fit(model, np.repeat(x, copies), np.repeat(y, copies), solver="dense")
    of_means = log_marginal(squared_exponential(x, x, 1.0, 0.8), noise / np.sqrt(copies), y)
    of_scatter = len(x) * ((copies - 1) * norm.logpdf(0, scale=noise) - np.log(copies) / 2)
    assert fit.jitter == 0
    assert fit.log_marginal_likelihood == pytest.approx(of_means + of_scatter, abs=1e-7)


def test_many_rows_on_few_inputs_need_no_large_matrix():
    copies = 3000  # The whole matrix would take 350 GB.
    y = np.sin(PLACES[:, :1]) + np.random.default_rng(1).normal(size=(len(PLACES), copies))
    model = gz.GP(k.SquaredExponential(1.2, 1.5), lk.Gaussian(1.0), mean=0)
    prediction = gz.fit(model, np.repeat(PLACES, copies, axis=0), y.ravel()).predict(NEW)
    mean, covariance = condition(gram(PLACES, PLACES), gram(PLACES, NEW), gram(NEW, NEW), copies**-0.5, y.mean(1))
    np.testing.assert_allclose(prediction.mean, mean, atol=1e-7)
    np.testing.assert_allclose(prediction.latent_sd**2, np.diag(covariance), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("latent", "hyper"), [("laplace", "map"), ("ep", "map"), ("exact", "loo")])
def test_a_fit_equals_that_of_rows_moved_just_apart(latent, hyper):
    likelihood, y = (lk.Gaussian(), Y) if latent == "exact" else (lk.Bernoulli("probit"), Y > 0)
    model, apart = gz.GP(k.SquaredExponential(), likelihood), X + 1e-11 * np.arange(len(X))[:, None]
    pooled, whole = (gz.fit(model, x, y, latent, hyper, restarts=1) for x in (X, apart))
    assert pooled.log_marginal_likelihood == pytest.approx(whole.log_marginal_likelihood, abs=1e-3)
    np.testing.assert_allclose(pooled.predict(NEW).mean, whole.predict(NEW).mean, atol=1e-3)
