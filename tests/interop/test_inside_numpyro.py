"""A GP that is made inside a NumPyro model, from that model's own sampled values."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from oracles import condition, differences, log_marginal, squared_exponential, wave
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

X, Y = wave()


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64(True):
        yield


def warped():
    """The lengthscale, the inputs and the targets all depend on sites."""
    scale, bend, shift = (numpyro.sample(name, dist.LogNormal()) for name in ("scale", "bend", "shift"))
    gp = gz.GP(k.SquaredExponential(1.0, scale), lk.Gaussian(0.2), mean=0.0)
    part = gp.as_numpyro(X + bend * jnp.sin(X), Y - shift)
    part()
    return part


def by_hand(values):
    x = X + values["bend"] * np.sin(X)
    prior = stats.lognorm.logpdf(list(values.values()), 1).sum()
    return prior + log_marginal(squared_exponential(x, x, 1.0, values["scale"]), 0.2, Y - values["shift"])


@pytest.mark.every_version
def test_the_density_and_its_gradient_follow_traced_parameters_inputs_and_targets():
    values = {"scale": 1.3, "bend": 0.4, "shift": 0.2}
    value, gradient = jax.jit(jax.value_and_grad(lambda at: log_density(warped, (), {}, at)[0]))(values)
    assert value == pytest.approx(by_hand(values), abs=1e-8)
    assert jax.tree.map(float, gradient) == pytest.approx(differences(by_hand, values), rel=1e-5)


@pytest.mark.slow
def test_it_predicts_from_the_draws_of_the_larger_model():
    mcmc = MCMC(NUTS(warped), num_warmup=20, num_samples=8, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws, new, means = jax.tree.map(np.asarray, mcmc.get_samples()), np.array([0.5, 2.0]), []
    for scale, bend, shift in zip(draws["scale"], draws["bend"], draws["shift"], strict=True):
        x = X + bend * np.sin(X)
        grams = (squared_exponential(a, b, 1.0, scale) for a, b in ((x, x), (x, new), (new, new)))
        means.append(condition(*grams, 0.2, Y - shift)[0])
    part = numpyro.handlers.seed(warped, 0)()
    np.testing.assert_allclose(part.predict(draws, new).mean, np.mean(means, axis=0), atol=1e-8)


@pytest.mark.slow
def test_a_prior_in_weights_serves_a_hundred_thousand_rows():
    x = np.linspace(0, 5, 100_000)

    def model():
        gp = gz.GP(k.SquaredExponential(1.5, numpyro.sample("scale", gz.about(1.0, 0.01))), mean=0.0)
        part = gp.as_numpyro_prior(x, solver=gz.HilbertSpace(30))
        numpyro.deterministic("some", part()[::20_000])
        return part

    draws = jax.tree.map(np.asarray, Predictive(model, num_samples=300)(jax.random.key(0)))
    assert draws["f_white"].shape == (300, 30)
    expected = squared_exponential(x[::20_000], x[::20_000], 1.5, 1.0)
    np.testing.assert_allclose(np.cov(draws["some"].T), expected, atol=4 * 2.25 * np.sqrt(2 / 300))
    few = {name: values[:4] for name, values in draws.items()}
    part = numpyro.handlers.seed(model, 0)()
    np.testing.assert_allclose(part.sample(few, x[::20_000]), few["some"], atol=1e-6)


def test_a_default_that_would_come_from_traced_data_is_refused():
    def model():
        gz.GP(k.SquaredExponential(1.0), lk.Gaussian(0.2)).as_numpyro(X * numpyro.sample("s", dist.LogNormal()), Y)()

    with pytest.raises(gz.InputError, match=r"defaults of .*lengthscale come from the data"):
        jax.jit(lambda s: log_density(model, (), {}, {"s": s})[0])(1.0)


@pytest.mark.slow
def test_data_that_are_jax_arrays_stay_data():
    x, y = jnp.asarray(X), jnp.asarray(Y)

    def model():
        part = gz.GP(k.SquaredExponential(1.0, numpyro.sample("scale", dist.LogNormal()))).as_numpyro(x, y)
        part()
        return part

    mcmc = MCMC(NUTS(model), num_warmup=10, num_samples=1, progress_bar=False)
    mcmc.run(jax.random.key(0))
    scale, noise = (float(mcmc.get_samples()[name][0]) for name in ("scale", "noise"))
    gram = squared_exponential(X, X, 1.0, scale)
    expected = Y.mean() + condition(gram, gram, gram, noise, Y - Y.mean())[0]
    np.testing.assert_allclose(numpyro.handlers.seed(model, 0)().predict(mcmc, X).mean, expected, atol=1e-8)
