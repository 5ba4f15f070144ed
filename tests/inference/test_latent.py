"""Likelihoods, and the methods that infer the function."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from numpyro.infer.util import log_density
from oracles import density_and_gradient, differences, log_marginal, squared_exponential, wave
from scipy import integrate, optimize, special, stats
from sklearn import datasets
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process import kernels as sk

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.latent.acceleration import solve_linear
from gpzoo._runtime.compiling import compiled

OWN_POISSON = lk.ExponentialFamily(jnp.exp, lambda y: -gammaln(y + 1), "count")
# Each likelihood, SciPy's distribution of y given f, and two observations.
FAMILIES = {
    "logit": (lk.Bernoulli(), lambda f: stats.bernoulli(special.expit(f)), [1, 0]),
    "probit": (lk.Bernoulli("probit"), lambda f: stats.bernoulli(special.ndtr(f)), [1, 0]),
    "binomial": (lk.Binomial(7), lambda f: stats.binom(7, special.expit(f)), [6, 2]),
    "poisson": (lk.Poisson(2.5), lambda f: stats.poisson(2.5 * np.exp(f)), [6, 0]),
    "negative binomial": (lk.NegativeBinomial(3.0), lambda f: stats.nbinom(3, 3 / (3 + np.exp(f))), [6, 0]),
    "gamma": (lk.Gamma(2.5), lambda f: stats.gamma(2.5, scale=np.exp(f) / 2.5), [3.0, 0.4]),
    "exponential": (lk.Exponential(), lambda f: stats.expon(scale=np.exp(f)), [3.0, 0.4]),
    "own family": (OWN_POISSON, lambda f: stats.poisson(np.exp(f)), [6, 0]),
    "student": (lk.StudentT(0.5, 4.0), lambda f: stats.t(4, f, 0.5), [1.5, -1.0]),
}
CONCAVE = [name for name in FAMILIES if name != "student"]
KERNEL, AT = k.SquaredExponential(1.2, 1.0), np.array([0.0, 1.0])


def log_p(family, y, f):
    frozen = FAMILIES[family][1](f)
    return frozen.logpmf(y) if hasattr(frozen.dist, "pmf") else frozen.logpdf(y)


def fitted(family, points, latent, **options):
    likelihood, _, y = FAMILIES[family]
    return gz.fit(gz.GP(KERNEL, likelihood, mean=0.3), AT[:points], y[:points], latent, **options)


def exact_posterior(family, points):
    """The log evidence, and f's means and sds, on a fine grid."""
    f = np.stack(np.meshgrid(*[np.linspace(-8, 8, 401)] * points), -1).reshape(-1, points)
    prior = stats.multivariate_normal(np.full(points, 0.3), squared_exponential(AT[:points], AT[:points], 1.2, 1.0))
    weights = np.exp(prior.logpdf(f) + log_p(family, FAMILIES[family][2][:points], f).sum(1)) * 0.04**points
    mean = weights @ f / weights.sum()
    return np.log(weights.sum()), mean, np.sqrt(weights @ (f - mean) ** 2 / weights.sum())


def posterior_draws(gram, terms, functions, curvature, chains=20):
    """Draws (draws, functions, rows) of f by Hamiltonian Monte Carlo, under the prior N(0, gram).

    `terms` gives the log likelihood's terms and its gradient. `curvature` is a guess that only scales the steps.
    """
    rng, (variances, vectors) = np.random.default_rng(0), np.linalg.eigh(gram)
    precisions = 1 / (1 + curvature * variances.clip(0))
    root = vectors * np.sqrt(variances.clip(0) * precisions)

    def at(z):
        f = np.tensordot(z, root.T, 1)
        logs, slope = terms(f)
        height = (logs - precisions * z**2 / 2).sum((1, 2), keepdims=True)
        return z, f, height, np.tensordot(slope, root, 1) - precisions * z

    state, size, draws = at(np.zeros((chains, functions, len(gram)))), 0.05, []
    for iteration in range(150):
        new, steps = state, size * rng.uniform(0.5, 1.2, (chains, 1, 1))
        first = momentum = rng.normal(size=state[0].shape)
        for _ in range(15):
            momentum = momentum + steps / 2 * new[3]
            new = at(new[0] + steps * momentum)
            momentum = momentum + steps / 2 * new[3]
        gain = new[2] - state[2] + (first**2 - momentum**2).sum((1, 2), keepdims=True) / 2
        accepted = np.log(rng.random(gain.shape)) < gain
        state = [np.where(accepted, *pair) for pair in zip(new, state, strict=True)]
        size *= np.exp(0.5 * (accepted.mean() - 0.8) * (iteration < 40))
        draws.append(state[1])
    return np.concatenate(draws[40:])


def tilt(likelihood, *args):
    return likelihood._tilt(*args)


@pytest.mark.parametrize(
    ("family", "y", "cases"),
    [
        ("logit", 1, [(0.5, 1), (30, 60), (-30, 60), (120, 60), (-40, 0.1), (3, 1e-4)]),
        ("poisson", 10_000, [(0, 3), (8, 0.001), (-3, 0.2)]),
        ("poisson", 0, [(0, 30), (-50, 30), (6, 0.5)]),
        ("gamma", 2.0, [(0, 10), (-6, 0.3), (9, 1)]),
        ("student", 0.0, [(0, 30), (12, 2), (40, 1), (1, 0.01)]),
    ],
)
def test_quadrature_holds_where_the_likelihood_is_far_narrower_or_sharper_than_the_normal(family, y, cases):
    means, sds = np.array(cases, float).T
    known = {"exposure": np.full(len(cases), 2.5)} if family == "poisson" else {}
    found = np.array(compiled(tilt, FAMILIES[family][0])(np.full(len(cases), float(y)), means, sds**2, known)).T
    for (log_integral, mean, variance), m, s in zip(found, means, sds, strict=True):
        f = np.unique(np.concatenate([np.linspace(-12, 12, 200_001), m + s * np.linspace(-10, 10, 20_001)]))
        logs = log_p(family, y, f) + stats.norm.logpdf(f, m, s)
        density = np.exp(logs - logs.max())
        mass = integrate.trapezoid(density, f)
        centre = integrate.trapezoid(f * density, f) / mass
        spread = integrate.trapezoid((f - centre) ** 2 * density, f) / mass
        assert log_integral == pytest.approx(np.log(mass) + logs.max(), abs=1e-5)
        assert (mean - centre) / np.sqrt(spread) == pytest.approx(0, abs=1e-4)
        assert variance == pytest.approx(spread, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", CONCAVE)
def test_ep_is_exact_on_one_point_and_close_on_two(family):
    for points, tolerance in ((1, 1e-5), (2, 1e-2)):
        evidence, mean, sd = exact_posterior(family, points)
        fit = fitted(family, points, "ep")
        prediction = fit.predict(AT[:points])
        assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=tolerance)
        np.testing.assert_allclose([prediction.latent_mean, prediction.latent_sd], [mean, sd], atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("family", CONCAVE)
def test_laplace_is_the_gaussian_at_the_mode_and_importance_sampling_corrects_it(family):
    for points in (1, 2):
        prior = stats.multivariate_normal(np.full(points, 0.3), squared_exponential(AT[:points], AT[:points], 1.2, 1.0))
        y = FAMILIES[family][2][:points]
        mode = optimize.minimize(lambda f: -prior.logpdf(f) - log_p(family, y, f).sum(), np.zeros(points), tol=1e-12)  # noqa: B023
        curvature = (
            -(log_p(family, y, mode.x + 1e-4) - 2 * log_p(family, y, mode.x) + log_p(family, y, mode.x - 1e-4)) / 1e-8
        )
        covariance = np.linalg.inv(np.linalg.inv(prior.cov) + np.diag(curvature))
        fit, evidence = fitted(family, points, "laplace"), exact_posterior(family, points)[0]
        assert fit.log_marginal_likelihood == pytest.approx(
            np.linalg.slogdet(2 * np.pi * covariance)[1] / 2 - mode.fun, abs=1e-5
        )
        assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=0.1)
    if family in ("logit", "binomial"):
        check = fit.check_approximation(draws=40_000)
        assert check.reliable
        assert abs(fit.log_marginal_likelihood - evidence) > 0.01
        assert check.log_marginal_likelihood == pytest.approx(evidence, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["probit", "poisson", "student"])
def test_mcmc_matches_quadrature_on_one_and_two_points(family):
    for points in (1, 2):
        _, mean, sd = exact_posterior(family, points)
        fit = fitted(family, points, "mcmc", draws=1000)
        table = fit.summary()
        assert np.all(np.abs(table["mean"] - mean) < 4 * table["mcse_mean"])
        assert np.all(np.abs(table["sd"] - sd) < 4 * table["mcse_sd"])
    # Given the other point's f, the density of y integrates to the leave-one-out one.
    conditional = fit.to_arviz()["log_likelihood/y"].values[..., 1]
    expected = exact_posterior(family, 2)[0] - exact_posterior(family, 1)[0]
    assert -np.log(np.exp(-conditional).mean()) == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "student"])
def test_predictions_integrate_over_the_function(family):
    prediction = fitted(family, 2, "laplace").predict([0.4])
    z = np.linspace(-9, 9, 4001)
    given = FAMILIES[family][1](prediction.latent_mean[0] + prediction.latent_sd[0] * z)
    weights, y = stats.norm.pdf(z) * (z[1] - z[0]), FAMILIES[family][2][0]
    mean = weights @ given.mean()
    assert prediction.mean[0] == pytest.approx(mean, rel=1e-6)
    assert prediction.sd[0] ** 2 == pytest.approx(weights @ (given.var() + given.mean() ** 2) - mean**2, rel=1e-5)
    density = given.pmf(y) if hasattr(given.dist, "pmf") else given.pdf(y)
    assert prediction.log_density([y])[0] == pytest.approx(np.log(weights @ density), abs=1e-6)
    for q, value in zip((0.1, 0.9), prediction.quantile([0.1, 0.9])[:, 0], strict=True):
        assert weights @ given.cdf(value - 1e-3) < q <= weights @ given.cdf(value + 1e-3)
    assert prediction.cdf(y)[0] == pytest.approx(weights @ given.cdf(y), abs=1e-5)
    assert prediction.sample(4000).mean() == pytest.approx(mean, abs=4 * prediction.sd[0] / np.sqrt(4000))


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["laplace", "ep"])
def test_laplace_and_ep_with_a_gaussian_likelihood_are_exact(latent):
    x, y = wave()
    frame = pd.DataFrame({"x": x, "sd": np.linspace(0, 0.5, len(x))})
    model = gz.GP(k.SquaredExponential(), lk.Gaussian(known_sd="sd"))
    exact, other = (gz.fit(model, frame, y, how, "map", restarts=1) for how in ("exact", latent))
    assert other.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, abs=1e-5)
    amplitude, lengthscale, noise = other.hyperparameters.values()
    expected = log_marginal(
        squared_exponential(x, x, amplitude, lengthscale), np.hypot(noise, frame["sd"]), y - y.mean()
    )
    assert other.log_marginal_likelihood == pytest.approx(expected, abs=1e-6)
    assert other.hyperparameters == pytest.approx(exact.hyperparameters, rel=1e-4)
    np.testing.assert_allclose(other.predict(frame).sd, exact.predict(frame).sd, rtol=1e-4)


def test_laplace_equals_scikit_learn():
    x, y = wave(noise=0.6)
    peer = GaussianProcessClassifier(4 * sk.RBF(1.3), optimizer=None).fit(x[:, None], y > 0)
    fit = gz.fit(gz.GP(k.SquaredExponential(2.0, 1.3), lk.Bernoulli(), mean=0), x, y > 0, "laplace")
    mean, variance = peer.latent_mean_and_variance(x[:5, None] + 0.1)
    prediction = fit.predict(x[:5] + 0.1)
    assert fit.log_marginal_likelihood == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-7)
    np.testing.assert_allclose([prediction.latent_mean, prediction.latent_sd**2], [mean, variance], atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "latent", "more"),
    [
        (lk.NegativeBinomial(), "laplace", {"mean": 0.4, "concentration": 2.0}),
        (lk.NegativeBinomial(), "ep", {"mean": 0.4, "concentration": 2.0}),
        (lk.Softmax(), "laplace", {"mean": [0.4, -0.2]}),
        (lk.Softmax(), "ep", {"mean": [0.4, -0.2]}),
    ],
    ids=["laplace", "ep", "softmax by laplace", "softmax by ep"],
)
def test_gradient_through_the_approximation_equals_finite_differences(likelihood, latent, more):
    x, y = wave()
    density = density_and_gradient(gz.GP(k.Matern(name="k"), likelihood), x, np.digitize(y, [-0.4, 0.4]), latent=latent)
    values = {"k.amplitude": 1.7, "k.lengthscale": 1.4, **more}
    for name, expected in differences(lambda v: density(v)[0], values, 1e-4).items():
        np.testing.assert_allclose(density(values)[1][name], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["laplace", "ep"])
def test_cross_validation_finds_the_best_leave_one_out_density(latent):
    x, y = wave(noise=0.7)

    def model(amplitude):
        return gz.GP(k.SquaredExponential(amplitude, 1.5), lk.Bernoulli("probit"), mean=0)

    def score(amplitude):
        return gz.fit(model(amplitude), x, y > 0, latent).to_arviz()["log_likelihood/y"].values.sum()

    best = optimize.minimize_scalar(lambda a: -score(a), bounds=(0.3, 6), method="bounded", options={"xatol": 1e-3})
    found = gz.fit(model(None), x, y > 0, latent, "loo", restarts=1).hyperparameters
    assert found["squared_exponential.amplitude"] == pytest.approx(best.x, abs=0.01)


@pytest.mark.slow
def test_softmax_with_two_classes_is_the_logistic_model():
    x, y = wave(noise=0.6)
    soft = gz.fit(gz.GP(k.SquaredExponential(2.0, 1.3), lk.Softmax(), mean=0), x, y > 0, "laplace")
    logit = gz.fit(gz.GP(k.SquaredExponential(2.0 * np.sqrt(2), 1.3), lk.Bernoulli(), mean=0), x, y > 0, "laplace")
    assert any("cautious" in note for note in soft.notes)
    a, b = soft.predict(x[:4]), logit.predict(x[:4])
    assert soft.log_marginal_likelihood == pytest.approx(logit.log_marginal_likelihood, abs=1e-7)
    np.testing.assert_allclose(a.probabilities, b.probabilities, atol=1e-3)
    np.testing.assert_allclose(4 * a.latent_covariance()[:, 1, :, 1], b.latent_covariance(), atol=1e-6)
    np.testing.assert_allclose(*(fit.to_arviz()["log_likelihood/y"] for fit in (soft, logit)), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["mcmc", None])
def test_softmax_under_full_bayes_matches_importance_sampling_from_the_prior(latent):
    rng, x, y = np.random.default_rng(0), np.array([0.0, 0.7, 2.0]), np.array([0, 1, 2])
    amplitude = np.exp(0.5 * rng.normal(size=400_000))
    root = np.linalg.cholesky(squared_exponential([*x, 0.2], [*x, 0.2], 1, 1))
    p = special.softmax(amplitude[:, None, None] * (root @ rng.normal(size=(400_000, 4, 3))), axis=-1)
    weights = p[:, [0, 1, 2], y].prod(1) / p[:, [0, 1, 2], y].prod(1).sum()
    fit = gz.fit(gz.GP(k.SquaredExponential(gz.about(1.0, 0.5), 1.0), lk.Softmax(), mean=0), x, y, latent, draws=1000)
    assert fit.trusted
    row = fit.summary().iloc[0]
    assert row["mean"] == pytest.approx(weights @ amplitude, abs=4 * row["mcse_mean"])
    np.testing.assert_allclose(fit.predict([0.2]).probabilities[0], weights @ p[:, 3], atol=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative binomial", "gamma"])
def test_default_is_within_a_few_per_cent_of_the_exact_means_on_sparse_data(family):
    # Laplace's means are out by 5% to 14% on these.
    rng, x, (likelihood, given, _) = np.random.default_rng(0), np.arange(200.0), FAMILIES[family]
    distance = np.sqrt(3) * np.abs(x[:, None] - x) / 3
    gram, level = 1.5**2 * (1 + distance) * np.exp(-distance), -2.4
    y = given(level + np.linalg.cholesky(gram) @ rng.normal(size=200)).rvs(random_state=rng)
    terms = {
        "binomial": lambda f: (y * f - 7 * np.logaddexp(0, f), y - 7 * special.expit(f)),
        "poisson": lambda f: (y * f - 2.5 * np.exp(f), y - 2.5 * np.exp(f)),
        "negative binomial": lambda f: (y * f - (y + 3) * np.log(3 + np.exp(f)), y - (y + 3) / (1 + 3 * np.exp(-f))),
        "gamma": lambda f: (-2.5 * (f + y * np.exp(-f)), 2.5 * (y * np.exp(-f) - 1)),
    }[family]
    exact = given(level + posterior_draws(gram, lambda f: terms(level + f), 1, 1.0)[:, 0]).mean().mean(0)
    fit = gz.fit(gz.GP(k.Matern(1.5, 3.0, nu=1.5), likelihood, mean=level), x, y)
    assert fit.trusted
    assert np.abs(fit.predict(x).mean - exact).sum() < 0.03 * exact.sum()


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.1, 1e10])
def test_default_for_counts_learns_from_many_rows_of_rare_or_huge_counts(rate):
    x = np.linspace(0, 10, 1100)  # More than are integrated at once.
    y = np.random.default_rng(0).poisson(rate * np.exp(np.sin(x)))
    fit = gz.fit(gz.GP(k.Matern(nu=1.5), lk.Poisson()), x, y, hyper="ml2", restarts=1)
    assert fit.trusted
    # At the best constant mean, the posterior means of Poisson counts add up to their total.
    assert fit.predict(x).mean.sum() == pytest.approx(y.sum(), rel=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("amplitude", [1e-9, 1e-6, 1e-4])
def test_ep_learns_the_mean_of_counts_where_the_function_has_no_variance(amplitude):
    x, y = np.arange(60.0), np.random.default_rng(0).poisson(2.0, 60)
    fit = gz.fit(gz.GP(k.Matern(amplitude, 3.0), lk.Poisson()), x, y, hyper="ml2", restarts=1)
    assert fit.trusted
    assert fit.hyperparameters["mean"] == pytest.approx(np.log(y.mean()), abs=1e-4)
    assert fit.log_marginal_likelihood == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum(), abs=1e-4)


def exact_probabilities(x, y, new, amplitude, lengthscale):
    """Softmax's predictive probabilities under a squared exponential with a mean of zero."""
    gram, cross = (squared_exponential(x, other, amplitude, lengthscale) for other in (x, new))
    chosen = np.eye(y.max() + 1)[y].T

    def terms(f):
        logs = special.log_softmax(f, axis=1)
        return chosen * logs, chosen - np.exp(logs)

    f = posterior_draws(gram, terms, len(chosen), 0.03)
    weights = np.linalg.solve(gram + 1e-8 * np.eye(len(x)), cross)
    sd = np.sqrt(amplitude**2 - (weights * cross).sum(0))
    f = f @ weights + sd * np.random.default_rng(1).normal(size=(*f.shape[:2], len(new)))
    return special.softmax(f, axis=1).mean(0).T


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "amplitude", "lengthscale"), [(datasets.load_iris, 8.0, 2.5), (datasets.load_digits, 15.0, 45.0)]
)
def test_default_for_softmax_has_the_exact_probabilities_of_separable_classes(load, amplitude, lengthscale):
    x, y = load(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(y))[:150], [105])
    fit = gz.fit(gz.GP(k.SquaredExponential(amplitude, lengthscale), lk.Softmax(), mean=0), x[train], y[train])
    found = fit.predict(x[test]).probabilities
    exact = exact_probabilities(x[train], y[train], x[test], amplitude, lengthscale)
    assert fit.trusted
    assert not fit.notes
    assert np.abs(found - exact).max(1).mean() < 0.03
    assert found.max(1).mean() == pytest.approx(exact.max(1).mean(), abs=0.02)


@pytest.mark.slow
def test_softmax_evidence_is_close_where_classes_overlap_and_importance_sampling_corrects_it():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 16)
    y = rng.integers(3, size=16)
    f = np.tensordot(rng.normal(size=(100_000, 3, 16)), np.linalg.cholesky(squared_exponential(x, x, 0.7, 1.0)).T, 1)
    evidence = np.log(special.softmax(f, axis=1)[:, y, np.arange(16)].prod(1).mean())
    fit = gz.fit(gz.GP(k.SquaredExponential(0.7, 1.0), lk.Softmax(), mean=0), x, y)
    assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=0.01 * len(y))
    assert fit.check_approximation().log_marginal_likelihood == pytest.approx(evidence, abs=0.03)


def test_acceleration_solves_an_iteration_that_damping_makes_diverge():
    matrix, offset = np.diag([-6.0, -2.0, 0.0, 0.9]) + 0.1 * np.tri(4, k=-1), np.arange(1.0, 5)
    with jax.enable_x64(True):
        found = jax.jit(lambda offset: solve_linear(lambda x: matrix @ x, offset))(offset)
    np.testing.assert_allclose(found, np.linalg.solve(np.eye(4) - matrix, offset), atol=1e-5)


@pytest.mark.slow
def test_importance_check_says_when_it_cannot_vouch():
    x, y = wave(150, noise=0.3)
    check = gz.fit(
        gz.GP(k.SquaredExponential(30.0, 0.1), lk.Bernoulli(), mean=0), x, y > 0, "laplace"
    ).check_approximation()
    assert not check.reliable
    assert check.log_marginal_likelihood is None
    assert 'latent="mcmc"' in check.message


def test_ep_reports_that_it_has_not_converged(monkeypatch):
    monkeypatch.setattr("gpzoo._inference.latent.ep._MOST_SWEEPS", 2)
    x, y = wave()
    # No other test has this structure, so it is compiled with the patched limit.
    with pytest.warns(gz.FitWarning, match="EP has not converged"):
        fit = gz.fit(gz.GP(k.Matern(5.0, 1.0, name="cut short"), lk.Bernoulli("probit"), mean=0), x, y > 0, "ep")
    assert not fit.trusted


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        (lk.Poisson(), [1, -1, 2.5], "not a count in rows 1, 2"),
        (lk.Binomial("n"), [1, 4, 0], "more than the trials in row 1"),
        (lk.Gamma(), [1, 2, 0], "not above zero in row 2"),
        (lk.Bernoulli(), [0, 1, 2], "Use Softmax"),
        (lk.Gaussian(), ["a", "b", "c"], "not a real number"),
        (lk.Poisson("hours"), [1, 1, 1], 'column "hours"'),
    ],
)
def test_y_outside_the_support_is_refused_with_its_rows(likelihood, y, message):
    with pytest.raises(gz.InputError, match=message):
        gz.fit(gz.GP(KERNEL, likelihood), pd.DataFrame({"x": [0.0, 1, 2], "n": 3}), y)


def test_unsound_methods_and_families_are_refused():
    with pytest.raises(gz.InputError, match='Use `latent="mcmc"'):
        gz.fit(gz.GP(KERNEL, lk.StudentT()), AT, AT, "laplace")
    with pytest.raises(gz.InputError, match=r'"ep".*"laplace".*"mcmc"'):
        gz.fit(gz.GP(KERNEL, lk.Bernoulli()), AT, AT, "exact")
    with pytest.raises(gz.InputError, match="finite for every real f"):
        lk.ExponentialFamily(lambda f: -jnp.log(-f), jnp.zeros_like, "positive")
    with pytest.raises(gz.InputError, match="not convex"):
        lk.ExponentialFamily(jnp.sin, jnp.zeros_like)


def test_exposure_follows_its_rows_into_prediction():
    frame = pd.DataFrame({"x": [0.0, 1.0], "hours": [2.5, 2.5]})
    fit = gz.fit(gz.GP(KERNEL, lk.Poisson("hours"), mean=0.3), frame, [6, 0], "laplace")
    prediction = fit.predict(pd.DataFrame({"hours": [2.5, 25.0], "x": 0.4}))
    rate = stats.lognorm(prediction.latent_sd[0], scale=np.exp(prediction.latent_mean[0])).mean()
    np.testing.assert_allclose(prediction.mean, [2.5 * rate, 25 * rate])
    assert fit.log_marginal_likelihood == pytest.approx(exact_posterior("poisson", 2)[0], abs=0.1)


def test_second_derivatives_are_refused_and_32_bits_too():
    x, y = wave()
    model = gz.GP(k.SquaredExponential(1.0, 1.0))
    with pytest.raises(gz.InputError, match=r"numpyro\.enable_x64\(\)"):
        model.as_numpyro(x, y)
    with jax.enable_x64(True), pytest.raises(gz.InputError, match="first derivatives only"):
        jax.hessian(lambda s: log_density(model.as_numpyro(x, y), (), {}, {"noise": s})[0])(0.3)
