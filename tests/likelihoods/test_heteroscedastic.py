"""Noise that changes with the inputs."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from oracles import condition, density_and_gradient, differences, log_marginal, squared_exponential
from scipy import optimize, special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

slow = pytest.mark.slow


def true_sd(x):
    return 0.05 + 0.6 * np.exp(-((x - 6) ** 2) / 3)


def burst(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return x, np.sin(x) + rng.normal(0, true_sd(x))


X, Y = burst(110)
DEFAULT = gz.GP(k.Matern(), lk.Heteroscedastic())

# Under a linear kernel the log noise is a straight line, whose slope is the one weight. A grid can integrate that.
T = np.linspace(0.1, 3, 24)
Z = np.sin(2 * T) + np.random.default_rng(1).normal(0, 0.2 * np.exp(0.7 * (T - T.mean())))
GRAM, SLOPES = squared_exponential(T, T, 1.0, 0.8), np.linspace(-2, 3, 501)


def fanning(amplitude=1.0):
    return gz.GP(k.SquaredExponential(1.0, 0.8), lk.Heteroscedastic(k.Linear(amplitude), noise=0.2), mean=0)


def fan(slope, at=T):
    return 0.2 * np.exp(slope * (at - T.mean()))


@pytest.fixture(scope="module")
def point():
    return gz.fit(DEFAULT, X, Y, hyper="ml2")


@pytest.fixture(scope="module")
def sampled():
    return gz.fit(fanning(), T, Z)


@pytest.fixture(scope="module")
def log_joint():
    return np.array([log_marginal(GRAM, fan(slope), Z) for slope in SLOPES]) + stats.norm.logpdf(SLOPES)


@slow
def test_full_bayes_matches_quadrature(sampled, log_joint):
    new, y, weights = np.array([0.5, 2.9, 4.0]), np.array([0.9, -0.2, 2.0]), special.softmax(log_joint)
    assert sampled.trusted
    evidence = special.logsumexp(log_joint) + np.log(SLOPES[1] - SLOPES[0])
    assert sampled.log_evidence == pytest.approx(evidence, abs=4 * sampled.log_evidence_se + 1e-3)
    cross, prior = squared_exponential(T, new, 1.0, 0.8), squared_exponential(new, new, 1.0, 0.8)
    each = [condition(GRAM, cross, prior, fan(slope), Z) for slope in SLOPES]
    noise = fan(SLOPES[:, None], new)
    means, sds = np.array([m for m, _ in each]), np.sqrt([np.diag(c) for _, c in each] + noise**2)
    joint = [stats.multivariate_normal(m, c + np.diag(s**2)).pdf(y) for (m, c), s in zip(each, noise, strict=True)]
    prediction = sampled.predict(new)
    np.testing.assert_allclose(prediction.noise_sd, np.sqrt(weights @ noise**2), rtol=0.05)
    np.testing.assert_allclose(prediction.log_density(y), np.log(weights @ stats.norm.pdf(y, means, sds)), atol=0.03)
    assert prediction.joint_log_density(y) == pytest.approx(np.log(weights @ joint), abs=0.05)
    np.testing.assert_allclose(weights @ stats.norm.cdf(prediction.interval(0.9)[1], means, sds), 0.95, atol=0.005)
    np.testing.assert_allclose(prediction.sample(8000).std(0), prediction.sd, rtol=0.05)
    np.testing.assert_allclose(prediction.sd**2, prediction.latent_sd**2 + prediction.noise_sd**2)


@slow
def test_leave_one_out_after_sampling_matches_quadrature(sampled, log_joint):
    precisions = np.array([np.linalg.inv(GRAM + np.diag(fan(slope) ** 2)) for slope in SLOPES])
    sd = np.diagonal(precisions, 0, 1, 2) ** -0.5
    z = precisions @ Z * sd
    without = special.softmax(log_joint[:, None] - stats.norm.logpdf(z) + np.log(sd), axis=0)
    np.testing.assert_allclose(sampled.loo_pit(), (without * stats.norm.cdf(z)).sum(0), atol=0.02)


@slow
def test_prior_predictive_noise_fans_out(sampled):
    variances = sampled.sample_prior_predictive(6000).var(0)
    # E exp(2 w d) = exp(2 d²) for a standard normal w. Far from the middle its estimate would be too rough.
    middle = np.abs(T - T.mean()) < 0.8
    np.testing.assert_allclose(variances[middle], 1 + 0.04 * np.exp(2 * (T[middle] - T.mean()) ** 2), rtol=0.08)


@slow
def test_empirical_bayes_integrates_the_weights_out_and_keeps_the_noise_kernel_s_prior():
    fit = gz.fit(fanning(gz.about(0.5)), T, Z, hyper="ml2")
    information = 2 * ((T - T.mean()) ** 2).sum()

    def laplace(v):
        log_amplitude, weight = v
        fitted = log_marginal(GRAM, fan(np.exp(log_amplitude) * weight), Z) + stats.norm.logpdf(weight)
        occam = np.log1p(information * np.exp(2 * log_amplitude)) / 2
        return occam - fitted - stats.norm.logpdf(log_amplitude, np.log(0.5))

    log_amplitude, weight = optimize.minimize(laplace, [0.0, 0.5]).x
    assert fit.hyperparameters["log_noise.amplitude"] == pytest.approx(np.exp(log_amplitude), rel=1e-3)
    np.testing.assert_allclose(fit.predict(T).noise_sd, fan(np.exp(log_amplitude) * weight), rtol=1e-3)


@slow
def test_numpyro_s_density_and_gradient_are_the_textbook_s():
    def expected(values):
        (slope,) = values["log_noise.weights"]
        return log_marginal(GRAM, fan(slope), Z) + stats.norm.logpdf(slope)

    values = {"log_noise.weights": np.array([0.4])}
    density, gradient = density_and_gradient(fanning(), T, Z)(values)
    assert density == pytest.approx(expected(values), abs=1e-4)
    np.testing.assert_allclose(*(g["log_noise.weights"] for g in (gradient, differences(expected, values))), rtol=1e-4)


@slow
def test_the_state_space_solver_finds_the_noise_and_gives_the_dense_answer(point):
    assert (point.solver, point.trusted, point.warnings) == ("state_space", True, ())
    noise, found = point.predict(X).noise_sd, point.hyperparameters
    assert np.abs(np.log(noise / true_sd(X))).mean() < 0.2
    s = np.sqrt(5) * np.abs(X[:, None] - X) / found["matern.lengthscale"]
    gram = found["matern.amplitude"] ** 2 * (1 + s + s**2 / 3) * np.exp(-s)
    assert point.log_marginal_likelihood == pytest.approx(log_marginal(gram, noise, Y - Y.mean()), abs=1e-6)
    precision = np.linalg.inv(gram + np.diag(noise**2))
    np.testing.assert_allclose(point.predict_loo().sd, np.diag(precision) ** -0.5, rtol=1e-6)
    assert np.exp(np.log(noise).mean()) == pytest.approx(found["noise"])


@slow
def test_beyond_the_data_the_noise_stays_near_what_was_seen(point):
    seen, far = point.predict(X).noise_sd, point.predict(np.array([-1e9, -30, -1, 11, 14, 1e9])).noise_sd
    assert np.all((seen.min() / 2 <= far) & (far <= seen.max() * 2))


@slow
def test_the_fit_does_not_depend_on_the_units_or_the_order_of_the_rows(point):
    other = gz.fit(DEFAULT, 5e4 + 1e3 * X[::-1], 7 + 1e-4 * Y[::-1], hyper="ml2")
    np.testing.assert_allclose(other.predict(5e4 + 1e3 * X).noise_sd, 1e-4 * point.predict(X).noise_sd, rtol=2e-3)


@slow
def test_constant_noise_stays_nearly_constant_under_empirical_bayes():
    rng = np.random.default_rng(2)
    fits = [gz.fit(DEFAULT, X, np.sin(X) + rng.normal(0, 0.3, len(X)), hyper="ml2", restarts=1) for _ in range(8)]
    # An error of e in the log sd costs about e² nats a row.
    assert np.mean([np.log(fit.predict(X).noise_sd).var() for fit in fits]) < 0.01


@slow
def test_a_saved_fit_and_an_updated_one_keep_the_basis(point, tmp_path):
    point.save(tmp_path / "fit.nc")
    loaded = gz.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(loaded.predict(X + 0.1).sd, point.predict(X + 0.1).sd, rtol=1e-12)
    updated = loaded.update([-3.0], [0.0])
    # With the same parameters and the same noise profile, the evidence grows by the new row's predictive density.
    gain = updated.log_marginal_likelihood_at(point.hyperparameters) - point.log_marginal_likelihood
    assert gain == pytest.approx(point.predict([-3.0]).log_density(0.0)[0], abs=1e-6)


@slow
def test_noise_follows_the_local_time_of_day():
    times = pd.Series(pd.date_range("2021-03-20", periods=16 * 24, freq="h", tz="Europe/Paris"))
    sd = np.exp(np.cos(2 * np.pi * (times.dt.hour - 8) / 24))
    model = gz.GP(k.Constant(1.0), lk.Heteroscedastic(k.Periodic(period=24.0)), time_unit="hour")
    fit = gz.fit(model, times, np.random.default_rng(3).normal(0, sd), hyper="ml2", restarts=1)
    assert np.abs(np.log(fit.predict(times).noise_sd / sd)).max() < 0.3
    np.testing.assert_allclose(*fit.predict(["2021-01-05T10:00+01:00", "2021-07-05T10:00+02:00"]).noise_sd, rtol=1e-6)


@slow
def test_among_several_inputs_the_noise_finds_its_own():
    rng = np.random.default_rng(4)
    x = pd.DataFrame(rng.uniform(-1, 1, (300, 3)) * [1, 100, 0.01], columns=["a", "b", "c"]).assign(junk=np.nan)
    sd = 0.3 * np.exp(x["b"] / 100)
    model = gz.GP(k.Linear(columns=["a", "b", "c"]), lk.Heteroscedastic())
    fits = [gz.fit(model, x, x["a"] + rng.normal(0, sd), hyper="ml2", restarts=1) for _ in range(4)]
    assert {fit.solver for fit in fits} == {"features"}
    assert {np.argmin(fit.hyperparameters["log_noise.lengthscale"] / [1, 100, 0.01]) for fit in fits} == {1}
    assert np.abs([np.log(fit.predict(x).noise_sd / sd) for fit in fits]).mean() < 0.15


@slow
def test_too_few_points_are_reported():
    rng = np.random.default_rng(5)
    group = np.arange(240) % 8
    model = gz.GP(k.Constant(1.0), lk.Heteroscedastic(k.Categorical(), points=4), mean=0)
    with pytest.warns(gz.FitWarning, match="faster than its 4 points"):
        gz.fit(model, group.astype(str), rng.normal(0, 10.0 ** (group % 2)), hyper="ml2", restarts=1)


@slow
def test_full_bayes_is_calibrated():
    noise = lk.Heteroscedastic(k.Matern(gz.about(0.7, 0.5), 1.5), noise=0.3, points=2)
    assert gz.calibrate(gz.GP(k.SquaredExponential(1.0, 0.8), noise, mean=0), T[::2], 20).passed


@slow
def test_the_plot_shows_the_noise_within_its_band(sampled):
    ax = gz.plots.noise(sampled, [0.5, 2.5])
    curve, band = ax.lines[0].get_ydata(), ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(curve, sampled.predict([0.5, 2.5]).noise_sd, rtol=0.05)
    assert band[band[:, 0] == 2.5, 1].min() < curve[1] < band[band[:, 0] == 2.5, 1].max()
    ax.figure.clear()


def test_noise_sd_counts_known_errors_and_white_terms():
    x = pd.DataFrame({"t": [0.0, 1.0], "error": [0.0, 12.0]})
    model = gz.GP(k.Matern(1.0, 1.0) + k.White(4.0), lk.Gaussian(3.0, known_sd="error"), mean=0)
    fit = gz.fit(model, x, [1.0, 2.0])
    np.testing.assert_allclose(fit.predict(x).noise_sd, [5, 13])
    with pytest.raises(gz.InputError, match="Only a whole model"):
        _ = fit.predict(x, component="matern").noise_sd


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lk.Heteroscedastic(0.1), "takes a kernel"),
        (lambda: lk.Heteroscedastic(k.Matern() + k.White()), "cannot hold White"),
        (lambda: lk.Heteroscedastic(noise=0.0), "above zero"),
        (lambda: lk.Heteroscedastic(noise=dist.Normal()), "reaches outside"),
        (lambda: lk.Heteroscedastic(points=1), "at least 2"),
        (lambda: gz.fit(gz.GP(k.Categorical(), lk.Heteroscedastic()), ["a", "b"], [1.0, 2.0]), r"Gaussian\(by="),
        (lambda: gz.fit(DEFAULT, np.arange(110.0), Y, solver="grid"), "the same in every row"),
    ],
)
def test_what_is_not_supported_is_refused(make, message):
    with pytest.raises(gz.InputError, match=message):
        make()
