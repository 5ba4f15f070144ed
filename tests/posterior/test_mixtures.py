"""Predictive distributions that mix many draws, or several models."""

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from scipy import integrate, linalg, special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._core.parameters import Slot
from gpzoo._posterior.averaged import AveragedPrediction
from gpzoo._posterior.collapsed import Collapsed
from gpzoo._posterior.mixtures import Classes, Linked, Normals


def poisson(f):
    return stats.poisson(2 * np.exp(f))


# The likelihood, the medians of its learned parameters, SciPy's y given f, f's mean and sd, and values of y.
CASES = {
    "small counts": (lk.Poisson(), [], poisson, 0.5, 0.7, [-1, 0, 3, 3.5, 40]),
    "large counts": (lk.Poisson(), [], poisson, 7, 0.2, [900, 2000, 2500, 6000]),
    "a known function": (lk.Poisson(), [], poisson, 2, 0, [3, 15, 30]),
    "binomial": (lk.Binomial(2, "probit"), [], lambda f: stats.binom(2, special.ndtr(f)), 0.3, 2, [-1, 0, 1, 2]),
    "negative binomial": (
        lk.NegativeBinomial()._evolve(concentration=Slot(0)),
        [3.0],
        lambda f, r: stats.nbinom(r, r / (r + 2 * np.exp(f))),
        2,
        0.4,
        [0, 12, 300],
    ),
    "gamma": (
        lk.Gamma()._evolve(shape=Slot(0)),
        [5.0],
        lambda f, shape: stats.gamma(shape, scale=np.exp(f) / shape),
        1,
        0.4,
        [-1, 0.2, 3, 30],
    ),
    "student": (
        lk.StudentT()._evolve(noise=Slot(0), df=Slot(1)),
        [0.3, 6.0],
        lambda f, noise, df: stats.t(df, f, noise),
        0,
        0.2,
        [-5, 0.1, 1],
    ),
    "narrow student": (lk.StudentT(0.02, 3.0), [], lambda f: stats.t(3, f, 0.02), 0, 1, [-2, 0.1, 4]),
}


@pytest.mark.parametrize("case", CASES)
def test_cdf_of_many_draws_equals_quadrature_over_each(case):
    likelihood, medians, given, centre, sd, ys = CASES[case]
    rng, draws, z = np.random.default_rng(0), 40, np.linspace(-7, 7, 2001)
    values = [median * np.exp(0.6 * rng.normal(size=(draws, 1))) for median in medians]
    mean = centre + 0.2 * (rng.normal(size=(draws, 1)) + sum(np.log(value) for value in values))
    sds = sd * np.exp(0.4 * rng.normal(size=(draws, 1)))
    weights = stats.norm.pdf(z) * (z[1] - z[0])
    expected = [(given(mean + sds * z, *values).cdf(y) @ weights).mean() for y in ys]
    moments = (np.tile(part, len(ys)) for part in (mean, sds**2))
    known = dict.fromkeys(["exposure", "trials"] if likelihood._known_defaults else [], np.full(len(ys), 2.0))
    mixture = Linked(*moments, likelihood, [value[:, 0] for value in values], known)
    for _ in range(2):  # The second time, counts are looked up.
        np.testing.assert_allclose(mixture.cdf(np.array(ys, float)), expected, atol=5e-5)


def test_cdf_at_a_point_does_not_depend_on_the_other_points():
    rng = np.random.default_rng(0)
    mean, variance, y = rng.normal([0, 9, 2], 0.2, (30, 3)), rng.gamma(2, [0.1, 0.1, 9], (30, 3)), np.array([1, 8e3, 5])
    together = Collapsed(mean, variance, lk.Poisson(), [], {"exposure": np.ones(3)}).cdf(y, np.arange(3))
    for i in range(3):
        one = Collapsed(mean[:, [i]], variance[:, [i]], lk.Poisson(), [], {"exposure": np.ones(1)})
        alone = one.cdf(y[[i]], np.arange(1))
        assert alone[0] == pytest.approx(together[i], abs=1e-13)


@pytest.mark.parametrize("q", [1e-12, 0.025, 0.4, 0.9, 1 - 1e-9])
def test_quantiles_of_normal_mixtures_with_far_modes_and_unequal_widths(q):
    rng = np.random.default_rng(0)
    mean = rng.normal(size=(201, 4)) * [0.1, 1, 1e-7, 0] + [0, 300, 0, 1e6] * (rng.random((201, 1)) < 0.3)
    sd = np.exp(rng.normal(size=(201, 4)) * [0.2, 0.2, 5, 1])
    each = stats.norm(mean, sd)
    found = Normals(mean, sd**2).quantile(q)
    np.testing.assert_allclose((each.cdf if q < 0.5 else each.sf)(found).mean(0), min(q, 1 - q), rtol=1e-7)


def test_a_positive_quantile_far_below_the_mean_keeps_its_digits():
    found = Linked(np.zeros((1, 1)), np.full((1, 1), 400.0), lk.Exponential(), [], {}).quantile(0.025)[0]
    f = np.linspace(-160, 160, 3201)
    assert integrate.trapezoid(-np.expm1(-found / np.exp(f)) * stats.norm.pdf(f, 0, 20), f) == pytest.approx(
        0.025, 1e-3
    )


def test_quantiles_of_draws_without_variance_are_order_statistics():
    mixture = Normals(np.array([[3.0], [1.0], [2.0], [7.0]]), np.zeros((4, 1)))
    np.testing.assert_allclose([mixture.quantile(q)[0] for q in (0.1, 0.3, 0.6, 0.9)], [1, 2, 3, 7])


def far_prediction(likelihood, mean, transform=None, y=1):
    """The prior at two points a lengthscale apart: f has this mean and an sd of 0.6."""
    model = gz.GP(k.SquaredExponential(0.6, 1.0), likelihood, mean=mean, transform=transform)
    return gz.fit(model, [0.0], [y], "exact" if isinstance(likelihood, lk.Gaussian) else "laplace").predict(
        [99.0, 100.0]
    )


COVARIANCE = 0.36 * np.exp(-0.5 * (1 - np.eye(2)))


@pytest.fixture(scope="module")
def normal():
    return far_prediction(lk.Gaussian(0.8), 4.0)


def test_average_of_a_normal_and_a_log_normal(normal):
    average = AveragedPrediction([normal, far_prediction(lk.Gaussian(0.8), 0.0, "log")], [3, 1])
    first, second, y = stats.norm(4, 1), stats.lognorm(1), np.array([-0.5, 2.0])
    mean = 0.75 * first.mean() + 0.25 * second.mean()
    sd = np.sqrt(0.75 * first.moment(2) + 0.25 * second.moment(2) - mean**2)
    table = average.to_frame(0.9)
    assert list(table) == ["x", "mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(table[["mean", "sd"]], [[mean, sd]] * 2)
    ends = table[["lower", "upper"]].to_numpy()
    np.testing.assert_allclose(0.75 * first.cdf(ends) + 0.25 * second.cdf(ends), [[0.05, 0.95]] * 2)
    np.testing.assert_allclose(average.cdf(y), 0.75 * first.cdf(y) + 0.25 * second.cdf(y))
    np.testing.assert_allclose(average.log_density(y), np.log(0.75 * first.pdf(y) + 0.25 * second.pdf(y)))
    joint = stats.multivariate_normal(cov=COVARIANCE + 0.64 * np.eye(2))
    assert average.joint_log_density(y) == pytest.approx(np.log(0.75 * joint.pdf(y - 4)))
    both = 0.75 * joint.pdf(y + 1 - 4) + 0.25 * joint.pdf(np.log(y + 1)) / np.prod(y + 1)
    assert average.joint_log_density(y + 1) == pytest.approx(np.log(both))
    draws = average.sample(4000)[:1000, 0]  # Any of the rows are a fair sample.
    assert stats.kstest(draws, lambda y: 0.75 * first.cdf(y) + 0.25 * second.cdf(y)).pvalue > 0.001
    for latent in (lambda: average.latent_sd, average.latent_covariance, lambda: average.interval(latent=True)):
        with pytest.raises(gz.InputError, match="different scales"):
            latent()


def test_functions_on_one_scale_are_averaged(normal):
    average = AveragedPrediction([normal, far_prediction(lk.Gaussian(0.1), 0.0)], [0.5, 0.5])
    np.testing.assert_allclose([average.latent_mean, average.quantile(0.5, latent=True)], 2.0)
    np.testing.assert_allclose(average.latent_sd**2, 4.36)
    np.testing.assert_allclose(average.latent_covariance(), COVARIANCE + 4)
    np.testing.assert_allclose(np.cov(average.sample(20_000, latent=True).T), COVARIANCE + 4, rtol=0.03)


@pytest.mark.slow
def test_average_of_counts_with_different_supports(normal):
    average = AveragedPrediction([far_prediction(lk.Binomial(3), 0.0), far_prediction(lk.Poisson(), 2.0)], [0.5, 0.5])
    z, counts = np.linspace(-8, 8, 401), np.arange(200)[:, None]
    given = stats.binom.pmf(counts, 3, special.expit(0.6 * z)) + stats.poisson.pmf(counts, np.exp(2 + 0.6 * z))
    mass, levels = integrate.trapezoid(given / 2 * stats.norm.pdf(z), z), [0.01, 0.3, 0.6, 0.99]
    np.testing.assert_allclose(average.log_density([2, 9]), np.log(mass[[2, 9]]), atol=1e-6)
    np.testing.assert_array_equal(average.quantile(levels)[:, 0], np.searchsorted(mass.cumsum(), levels))
    with pytest.raises(gz.InputError, match="not a count in row 1"):
        average.log_density([9, 0.5])
    with pytest.raises(gz.InputError, match="counts and of measurements"):
        AveragedPrediction([far_prediction(lk.Poisson(), 2.0), normal], [1, 1])


@pytest.mark.slow
def test_average_of_a_logit_and_a_probit_classifier():
    parts = [far_prediction(lk.Bernoulli("logit"), 0.0), far_prediction(lk.Bernoulli("probit"), 1.0)]
    average, p = AveragedPrediction(parts, [0.5, 0.5]), (0.5 + special.ndtr(1 / np.sqrt(1.36))) / 2
    np.testing.assert_allclose(average.probabilities, [[1 - p, p]] * 2)
    np.testing.assert_allclose(average.log_density([0, 1]), np.log([1 - p, p]))
    np.testing.assert_allclose([average.cdf(0), average.quantile(0.5)], [[1 - p] * 2, [1, 1]])
    ends = average.to_frame()[["lower", "upper"]].to_numpy()[0]
    below = stats.norm.cdf(special.logit(ends), 0, 0.6) + stats.norm.cdf(special.ndtri(ends), 1, 0.6)
    np.testing.assert_allclose(below / 2, [0.025, 0.975])


@pytest.mark.slow
def test_average_of_classifiers_with_a_function_for_each_class():
    def far(amplitude):
        model = gz.GP(k.SquaredExponential(amplitude, 1.0), lk.Softmax(), mean=0)
        return gz.fit(model, [0.0, 1.0], ["a", "b"]).predict([99.0])

    # About their mean, two independent functions have half the variance each.
    average = AveragedPrediction([far(np.sqrt(2)), far(np.sqrt(8))], [0.5, 0.5])
    np.testing.assert_allclose(average.to_frame()[["p_a", "p_b"]], 0.5, atol=1e-3)
    np.testing.assert_allclose(average.latent_covariance()[0, :, 0], [[2.5, -2.5], [-2.5, 2.5]])
    upper = average.quantile(0.9, latent=True)
    np.testing.assert_allclose(stats.norm.cdf(upper) + stats.norm.cdf(upper / 2), [[1.8, 1.8]])


@pytest.mark.slow
def test_a_rare_class_has_the_right_log_density():
    gaps, sds = np.array([3.0, 30, 200, 12]), np.array([2.0, 6, 40, 1])
    mixture = Classes(np.column_stack([0 * gaps, gaps])[None], (sds[:, None, None] ** 2 / 2 * np.eye(2))[None])
    z = np.linspace(-12, 12, 20_001)[:, None]
    expected = special.logsumexp(special.log_expit(sds * z - gaps) + stats.norm.logpdf(z), 0) + np.log(z[1] - z[0])
    np.testing.assert_allclose(mixture.log_density(np.zeros(4)), expected, atol=0.05)


@pytest.mark.parametrize("weights", [[1], [1, -0.5], [0, 0], [1, np.nan]])
def test_bad_weights_are_refused(normal, weights):
    with pytest.raises(gz.InputError, match="weights of zero or more"):
        AveragedPrediction([normal, normal], weights)


def test_too_many_draws_are_refused_with_the_limit(normal, monkeypatch):
    model = gz.GP(k.SquaredExponential())
    for sample in (normal.sample, AveragedPrediction([normal], [1]).sample, lambda n: model.sample_prior([0.0], n)):
        with pytest.raises(gz.InputError, match="10,000,000"):
            sample(10**9)
    monkeypatch.setenv("GPZOO_MEMORY_GB", "1")
    with pytest.raises(gz.InputError, match="Lower n"):
        model.sample_prior(pd.Series(np.arange(100.0)), 10**6)


def test_large_matrices_are_factorised_on_one_thread(normal, monkeypatch):
    seen = []

    def spy(factorise):
        def call(matrix):
            pools = threadpoolctl.threadpool_info()
            seen.append(max(pool["num_threads"] for pool in pools if pool["user_api"] == "blas"))
            return factorise(matrix)

        return call

    monkeypatch.setattr("gpzoo._runtime.large_matrices._MOST_THREADED_ROWS", 1)
    monkeypatch.setattr(np.linalg, "cholesky", spy(np.linalg.cholesky))
    monkeypatch.setattr(linalg, "cho_factor", spy(linalg.cho_factor))
    kernel = k.SquaredExponential(1.0, 1.0)
    with threadpoolctl.threadpool_limits(2, "blas"):
        normal.sample()
        normal.joint_log_density([1.0, 2.0])
        gz.GP(kernel, mean=0).sample_prior([0.0, 1.0])
        gz.machines.KernelRidge(kernel).fit([0.0, 1.0], [1.0, 2.0])
        gz.GP(kernel, mean=0).sample_prior([0.0])
    assert seen == [1, 1, 1, 1, 2]
