"""Whole fits without any native routine, against scikit-learn and quadrature.

Compiled code keeps the routines that it was traced with, so the fits run in a process of their own.
"""

import os
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest
from oracles import log_marginal, squared_exponential
from scipy import special
from sklearn import gaussian_process as peer
from test_latent import AT, exact_posterior, fitted

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

X, NEW = np.linspace(0, 10, 30), np.array([[-1.0], [4.2], [11.0]])
Y = np.sin(X) + 0.4 * np.random.default_rng(0).normal(size=30)


def empirical_bayes(solver, kernel, theirs):
    expected = peer.GaussianProcessRegressor(1 * theirs + peer.kernels.WhiteKernel(), alpha=0).fit(X[:, None], Y)
    fit = gz.fit(gz.GP(kernel, mean=0), X, Y, hyper="ml2", solver=solver, restarts=1)
    prediction = fit.predict(NEW)
    assert (fit.solver, fit.trusted) == (solver, True)
    np.testing.assert_allclose(fit.log_marginal_likelihood, expected.log_marginal_likelihood_value_, atol=1e-5)
    np.testing.assert_allclose([prediction.mean, prediction.sd], expected.predict(NEW, return_std=True), atol=1e-3)


def full_bayes(**settings):
    model = gz.GP(k.SquaredExponential(1.0, 1.5), lk.Gaussian(gz.about(0.3)), mean=0)
    noise, gram = np.geomspace(0.1, 2, 200), squared_exponential(X, X, 1.0, 1.5)
    weights = special.softmax([log_marginal(gram, one, Y) - np.log(one / 0.3) ** 2 / 2 for one in noise])
    row = gz.fit(model, X, Y, hyper="bayes", solver="dense", **settings).summary().loc["noise"]
    np.testing.assert_allclose(row["mean"], weights @ noise, atol=4 * row["mcse_mean"])
    np.testing.assert_allclose(row["sd"], np.sqrt(np.cov(noise, aweights=weights, ddof=0)), atol=4 * row["mcse_sd"])


def laplace(solver):
    expected = peer.GaussianProcessClassifier(4 * peer.kernels.Matern(1.3, nu=1.5), optimizer=None).fit(
        X[:, None], Y > 0
    )
    fit = gz.fit(gz.GP(k.Matern(2.0, 1.3, nu=1.5), lk.Bernoulli(), mean=0), X, Y > 0, "laplace", solver=solver)
    np.testing.assert_allclose(fit.log_marginal_likelihood, expected.log_marginal_likelihood_value_, atol=1e-7)
    # The mode solves f = K (y − p), where p is the probability at f.
    mode = fit.predict(X).latent_mean
    np.testing.assert_allclose(mode, expected.kernel_(X[:, None]) @ ((Y > 0) - special.expit(mode)), atol=1e-6)


def ep_and_mcmc():
    evidence, mean, sd = exact_posterior("probit", 2)
    fit = fitted("probit", 2, "ep")
    prediction = fit.predict(AT)
    np.testing.assert_allclose(fit.log_marginal_likelihood, evidence, atol=1e-2)
    np.testing.assert_allclose([prediction.latent_mean, prediction.latent_sd], [mean, sd], atol=1e-2)
    table = fitted("probit", 2, "mcmc", draws=1000).summary()
    np.testing.assert_array_less(abs(table["mean"] - mean), 4 * table["mcse_mean"])
    np.testing.assert_array_less(abs(table["sd"] - sd), 4 * table["mcse_sd"])


def in_step_as_on_a_gpu():
    """A GPU evaluates a whole batch in step, EP's iterations included. That must give the values of one at a time."""
    model = gz.GP(k.SquaredExponential(gz.about(1.0), 1.5), lk.Bernoulli("probit"), mean=0)
    one_by_one = gz.fit(model, X, Y > 0, draws=50)
    with mock.patch("gpzoo._inference.target._call_shape", return_value=(1, 64, 1)):
        in_step = gz.fit(model, X, Y > 0, draws=50)
    np.testing.assert_allclose(in_step.log_evidence, one_by_one.log_evidence, atol=1e-6)


@pytest.mark.slow
def test_every_method_and_exact_solver_is_right_in_pure_jax():
    environment = {**os.environ, "GPZOO_PURE_JAX": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    del jax.ffi.ffi_call  # Any call of a native routine now fails.
    gz.keep_compiled()
    empirical_bayes("dense", k.SquaredExponential(), peer.kernels.RBF())
    empirical_bayes("grid", k.SquaredExponential(), peer.kernels.RBF())
    empirical_bayes("state_space", k.Matern(nu=1.5), peer.kernels.Matern(nu=1.5))
    full_bayes()
    full_bayes(warmup=150)
    laplace("dense")
    laplace("state_space")
    ep_and_mcmc()
    in_step_as_on_a_gpu()
