"""Predicting from the draws of a NumPyro model that holds a GP, against Gaussian conditioning in NumPy."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

pytestmark = pytest.mark.slow

X, NEW = np.array([0.0, 1.0, 2.5]), np.array([1.0, 1.7, 4.0])
KERNEL = k.SquaredExponential(1.0, gz.about(1.0, 0.3), name="k")


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64(True):
        yield


def conditioned(lengthscale, mean, values, noise=0.0):
    def gram(a, b):
        return np.exp(-((a[:, None] - b) ** 2) / (2 * lengthscale**2))

    weights = np.linalg.solve(gram(X, X) + noise**2 * np.eye(len(X)), gram(X, NEW))
    return mean + (values - mean) @ weights, gram(NEW, NEW) - gram(NEW, X) @ weights


def assert_is_the_mixture(prediction, each):
    means, covariances = map(np.array, zip(*each, strict=True))
    np.testing.assert_allclose(prediction.latent_mean, means.mean(0), atol=1e-8)
    total = covariances.mean(0) + np.cov(means.T, ddof=0)
    np.testing.assert_allclose(prediction.latent_covariance(), total, atol=1e-8)


@pytest.mark.every_version
def test_prior_under_a_scope_predicts_from_each_draw():
    gp = gz.GP(KERNEL, mean=dist.Normal()).as_numpyro_prior(X)

    def larger():
        for name in ("first", "second"):
            with numpyro.handlers.scope(prefix=name):
                gp()

    samples = jax.tree.map(np.asarray, Predictive(larger, num_samples=400)(jax.random.key(0)))
    each = list(map(conditioned, *(samples[f"second/{site}"] for site in ("k.lengthscale", "mean", "f"))))
    assert_is_the_mixture(gp.predict(samples, NEW, scope="second"), each)

    by_chain = {name: value.reshape(2, 200, *value.shape[1:]) for name, value in samples.items() if "second" in name}
    drawn = gp.sample(by_chain, NEW)
    np.testing.assert_allclose(drawn[..., 0], by_chain["second/f"][..., 1], atol=1e-6)
    z = [
        (f - mean)[1] / covariance[1, 1] ** 0.5
        for f, (mean, covariance) in zip(drawn.reshape(-1, 3), each, strict=True)
    ]
    assert np.std(z) == pytest.approx(1, abs=0.15)

    with pytest.raises(gz.InputError, match='scope="first", scope="second"'):
        gp.predict(samples, NEW)
    with pytest.raises(gz.InputError, match="lack some"):
        gp.predict({"second/f": samples["second/f"]}, NEW)
    with pytest.raises(gz.InputError, match="another GP"):
        gp.predict(samples | {"first/f": samples["second/f"]}, NEW, scope="first")
    with pytest.raises(gz.InputError, match="has shape"):
        gp.predict(samples | {"first/f_white": samples["first/f_white"][:, :2]}, NEW, scope="first")


def test_model_with_data_predicts_new_observations():
    y, samples = (
        np.array([0.3, 1.0, -0.4]),
        {"gp.k.lengthscale": np.array([0.7, 1.6]), "gp.noise": np.array([0.2, 0.5])},
    )
    prediction = gz.GP(KERNEL, mean=0.5).as_numpyro(X, y, solver="dense").predict(samples, NEW)
    pairs = zip(samples["gp.k.lengthscale"], samples["gp.noise"], strict=True)
    assert_is_the_mixture(prediction, [conditioned(length, 0.5, y, noise) for length, noise in pairs])
    np.testing.assert_allclose(prediction.sd**2 - prediction.latent_sd**2, (0.2**2 + 0.5**2) / 2)


def test_one_draw_under_laplace_is_the_fit_at_that_value():
    y, fixed = [0, 7, 2], gz.GP(k.SquaredExponential(1.0, 1.3), lk.Poisson(), mean=0)
    gp = gz.GP(KERNEL, lk.Poisson(), mean=0).as_numpyro(X, y, latent="laplace")
    expected = gz.fit(fixed, X, y, latent="laplace").predict(NEW).mean
    np.testing.assert_allclose(gp.predict({"k.lengthscale": 1.3}, NEW).mean, expected, rtol=1e-5)
