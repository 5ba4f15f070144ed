"""Likelihoods for survival times, shares, ordered classes, extra zeros and any distribution, against SciPy."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

MEAN, SD = 0.3, 0.8
F = np.linspace(-7, 7, 4001)
CUTS = np.array([-1.0, 0.2, 1.5])


class Mixed:
    """SciPy's distribution with extra zeros."""

    def __init__(self, other, p):
        self.other, self.p = other, p

    def pmf(self, y):
        return self.p * (y == 0) + (1 - self.p) * self.other.pmf(y)

    def cdf(self, y):
        return self.p + (1 - self.p) * self.other.cdf(y)

    def moment(self, order):
        return (1 - self.p) * self.other.moment(order)


def beta(f):
    return stats.beta(6 * special.expit(f), 6 * special.expit(-f))


def weibull(f):
    return stats.weibull_min(1.7, scale=np.exp(-f / 1.7))


def poisson(f):
    return stats.poisson(np.exp(f))


def density(frozen, y):
    return frozen.pmf(y) if hasattr(getattr(frozen, "dist", frozen), "pmf") else frozen.pdf(y)


# Each likelihood, SciPy's distribution of y given f, the observation, and a new one.
FAMILIES = {
    "weibull": (lk.Weibull(1.7), weibull, 2.0, 0.6),
    "beta": (lk.Beta(6.0), beta, 0.9, 0.4),
    "extra zeros": (lk.ZeroInflated(lk.Poisson(), 0.3), lambda f: Mixed(poisson(f), 0.3), 0, 2),
    "student": (lk.StudentT(0.5, 5.0), lambda f: stats.t(5, f, 0.5), 1.2, 0.0),
    "own real": (lk.Distribution(lambda f, s: dist.Gumbel(f, s), {"s": 0.6}), lambda f: stats.gumbel_r(f, 0.6), 2, 0.5),
    "own count": (lk.Distribution(lambda f: dist.Poisson(jnp.exp(f))), poisson, 5, 2),
    "own time": (lk.Distribution(lambda f: dist.Weibull(jnp.exp(-f / 1.7), 1.7)), weibull, 2.0, 0.6),
}


def fitted(likelihood, y, **columns):
    """With one row, EP has the exact evidence, mean and variance."""
    return gz.fit(gz.GP(k.Constant(SD), likelihood, mean=MEAN), pd.DataFrame({"x": [0.0], **columns}), [y], "ep")


def assert_is_the_posterior(fit, likelihood_at_each_f):
    weights = stats.norm.pdf(F, MEAN, SD) * likelihood_at_each_f * (F[1] - F[0])
    mean = weights @ F / weights.sum()
    found = fit.predict(pd.DataFrame({"x": [0.0]}))
    assert fit.log_marginal_likelihood == pytest.approx(np.log(weights.sum()), abs=1e-6)
    assert found.latent_mean[0] == pytest.approx(mean, abs=1e-5)
    # A site adds no negative precision, so the sd never exceeds the prior's.
    assert found.latent_sd[0] == pytest.approx(min(np.sqrt(weights @ (F - mean) ** 2 / weights.sum()), SD), abs=1e-4)
    weights = stats.norm.pdf(F, found.latent_mean[0], found.latent_sd[0])
    return found, weights / weights.sum()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_posterior_and_its_predictions_match_quadrature(family):
    likelihood, given, y, new = FAMILIES[family]
    found, weights = assert_is_the_posterior(fitted(likelihood, y), density(given(F), y))
    mean = weights @ given(F).moment(1)
    assert found.mean[0] == pytest.approx(mean, rel=1e-4)
    assert found.sd[0] == pytest.approx(np.sqrt(weights @ given(F).moment(2) - mean**2), rel=1e-3)
    assert found.log_density(new)[0] == pytest.approx(np.log(weights @ density(given(F), new)), abs=1e-6)
    below = weights @ given(F).cdf(new)
    assert found.cdf(new)[0] == pytest.approx(below, abs=1e-4)
    assert found.quantile(below - 1e-3)[0] == pytest.approx(new, abs=0.01)
    assert (found.sample(4000) <= new).mean() == pytest.approx(below, abs=0.03)


@pytest.mark.parametrize(
    ("inner", "side", "y", "tail"),
    [
        (lk.Weibull(1.7), "right", 2.0, lambda f: weibull(f).sf(2.0)),
        (lk.Gaussian(0.1), "left", -1.0, lambda f: stats.norm(f, 0.1).cdf(-1.0)),
        (lk.Gamma(2.5), "right", 9.0, lambda f: stats.gamma(2.5, scale=np.exp(f) / 2.5).sf(9.0)),
        (lk.Poisson(), "right", 6, lambda f: poisson(f).sf(5)),
        (lk.StudentT(0.5, 3.0), "left", -0.5, lambda f: stats.t(3, f, 0.5).cdf(-0.5)),
    ],
    ids=["weibull", "gaussian", "gamma", "poisson", "student"],
)
def test_a_censored_row_counts_with_its_tail(inner, side, y, tail):
    fit = fitted(lk.Censored(inner, "seen", side), y, seen=[0])
    found, weights = assert_is_the_posterior(fit, tail(F))
    bound = fit.predict(pd.DataFrame({"x": [0.0], "seen": [0]}))
    assert bound.log_density(y)[0] == pytest.approx(np.log(weights @ tail(F)), abs=1e-5)
    assert bound.mean[0] == found.mean[0]


@pytest.mark.parametrize(("link", "cdf"), [("logit", special.expit), ("probit", special.ndtr)])
def test_ordered_classes(link, cdf):
    each = np.diff(cdf(CUTS - F[:, None]), prepend=0, append=1)
    likelihood = lk.Ordinal(link, CUTS, order=["none", "some", "much", "all"])
    found, weights = assert_is_the_posterior(fitted(likelihood, "much"), each[:, 2])
    np.testing.assert_allclose(found.probabilities[0], weights @ each, atol=1e-6)
    assert found.log_density("none")[0] == pytest.approx(np.log(weights @ each[:, 0]), abs=1e-6)
    assert found.to_frame()["class"][0] == "much"
    np.testing.assert_allclose(np.bincount(found.sample(4000).astype(int)[:, 0]) / 4000, weights @ each, atol=0.03)


def test_a_distribution_reads_columns_that_the_kernel_does_not_see():
    own = lk.Distribution(lambda f, years: dist.Poisson(years * jnp.exp(f)), columns=["years"])
    x, y = pd.DataFrame({"x": [0.0, 1.0, 2.0], "years": [1.0, 30.0, 4.0]}), [0, 41, 9]
    mine, built_in = (gz.fit(gz.GP(k.Matern(1.0, 1.0), one, mean=0), x, y) for one in (own, lk.Poisson("years")))
    assert mine.log_marginal_likelihood == pytest.approx(built_in.log_marginal_likelihood, abs=1e-5)
    np.testing.assert_allclose(mine.predict(x).mean, built_in.predict(x).mean, rtol=1e-4)


@pytest.mark.parametrize(
    ("likelihood", "y", "cause"),
    [
        (lk.Weibull(), [1.0, 0.0], "not above zero"),
        (lk.Beta(), [0.5, 1.0], "not strictly between 0 and 1"),
        (lk.ZeroInflated(lk.Poisson()), [0, 1.5], "not a count"),
        (lk.Distribution(lambda f: dist.Binomial(3, logits=f)), [1, 4], "outside the support"),
        (lk.Distribution(lambda f: dist.LogNormal(f)), [1.0, -1.0], "outside the support"),
        (lk.Distribution(lambda f: dist.Poisson(f)), [1, 2], "put f through a link"),
        (lk.Ordinal(), ["low", "high"], "cannot tell the order"),
        (lk.Ordinal(cutpoints=[0.0, 1.0]), [1, 2], "need 1 cutpoints"),
        (lk.Censored(lk.Weibull(), "died"), [1.0, 2.0], "died"),
        (lk.Censored(lk.Weibull(), "x"), [1.0, 2.0], "neither 0 nor 1"),
    ],
)
def test_impossible_observations_are_refused(likelihood, y, cause):
    with pytest.raises(gz.InputError, match=cause):
        gz.fit(gz.GP(k.Constant(1.0), likelihood), pd.DataFrame({"x": [1.0, 2.0]}), y)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: lk.Distribution(lambda f: f), "must return a NumPyro distribution"),
        (lambda: lk.Distribution(lambda f: dist.Normal(f.sum())), "one number for each f"),
        (lambda: lk.Distribution(lambda f, scale: dist.Normal(f, scale)), "fails when given f"),
        (lambda: lk.ZeroInflated(lk.Gaussian()), "likelihood of counts"),
        (lambda: lk.Censored(lk.Bernoulli(), "seen"), "cannot wrap"),
        (lambda: lk.Ordinal(cutpoints=[1.0, 0.0]), "rising"),
    ],
)
def test_senseless_likelihoods_are_refused(make, cause):
    with pytest.raises(gz.InputError, match=cause):
        make()


@pytest.mark.parametrize(
    "likelihood", [lk.Beta(), lk.Distribution(lambda f: dist.Cauchy(f)), lk.Distribution(lambda f: dist.Laplace(f))]
)
def test_laplace_is_refused_where_it_is_unsound(likelihood):
    with pytest.raises(gz.InputError, match='latent="ep"'):
        gz.fit(gz.GP(k.Constant(1.0), likelihood), [0.0, 1.0], [0.2, 0.4], "laplace")
