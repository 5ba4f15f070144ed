"""Faults that users of other GP libraries have met."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from expected import expects, short_chains
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import condition, density_and_gradient, differences, log_marginal, squared_exponential, wave
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process import kernels as sk

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

pytestmark = pytest.mark.optimised

X, Y = wave()
NEW = np.array([7.3, -1.0, 2.5])
FIXED = gz.GP(k.SquaredExponential(1.5, 0.7), lk.Gaussian(0.2), mean=0)
DEFAULT = gz.GP(k.SquaredExponential())
NOISE_FREE = gz.GP(k.SquaredExponential(1.0, 2.0), lk.Gaussian(0.0), mean=0)


def textbook(x, y, new, amplitude, lengthscale, noise):
    """The mean and covariance of f at the new points, under a squared exponential with mean zero."""
    grams = (squared_exponential(a, b, amplitude, lengthscale) for a, b in ((x, x), (x, new), (new, new)))
    return condition(*grams, noise, y)


def probit_evidence(gram, level, signs, latent):
    """Laplace's or EP's log marginal likelihood, by damped updates of Gaussian sites with precision t and shift s."""
    t, s = np.zeros((2, len(signs)))
    for _ in range(400):
        half = np.sqrt(t)[:, None] * gram
        b = np.eye(len(t)) + half * np.sqrt(t)
        covariance = gram - half.T @ np.linalg.solve(b, half)
        mean = covariance @ s
        cavity_variance = 1 / (1 / np.diag(covariance) - t) if latent == "ep" else 0 * t
        cavity_mean = mean + cavity_variance * (t * mean - s)
        z = signs * (level + cavity_mean) / np.sqrt(1 + cavity_variance)
        ratio = np.exp(stats.norm.logpdf(z) - special.log_ndtr(z))
        slope, curvature = signs * ratio / np.sqrt(1 + cavity_variance), ratio * (z + ratio) / (1 + cavity_variance)
        new = np.array([curvature, slope + curvature * cavity_mean]) / (1 - curvature * cavity_variance)
        t, s = 0.7 * np.array([t, s]) + 0.3 * new
    shrink = 1 + t * cavity_variance
    sites = np.log(shrink) + (t * cavity_mean**2 - 2 * s * cavity_mean - s**2 * cavity_variance) / shrink
    return special.log_ndtr(z).sum() + (sites.sum() + s @ mean - np.linalg.slogdet(b)[1]) / 2


@pytest.mark.slow
def test_rough_kernels_have_finite_gradients_at_equal_inputs():
    x = np.array([[0.0, 1.0], [0.0, 1.0], [1.0, 0.5]])
    kernel = (
        k.Matern(1.0, nu=0.5, ard=True, name="m") + k.Matern(1.0, nu=2.5, name="n") + k.GammaExponential(1.0, name="g")
    )
    density = density_and_gradient(gz.GP(kernel, lk.Gaussian(0.3)), x, [0.1, 0.3, 1.0])
    values = {"m.lengthscale": [1.0, 2.0], "n.lengthscale": 1.0, "g.lengthscale": 1.0, "g.gamma": 0.7}
    for name, expected in differences(lambda v: density(v)[0], values).items():
        np.testing.assert_allclose(density(values)[1][name], expected, rtol=1e-6)


@pytest.mark.parametrize("columns", [2, 5])
def test_periodic_and_matern_are_semidefinite_on_several_columns(columns):
    x = np.random.default_rng(0).normal(size=(60, columns))
    for kernel in (k.Periodic(1.0, 2.0, 1.3), k.Matern(1.0, 2.0)):
        assert np.linalg.eigvalsh(kernel(x))[0] > -1e-12


@pytest.mark.parametrize("offset", [1.7e9, 1e13])
def test_an_offset_in_x_changes_nothing(offset):
    x, new = np.round(8 * X) / 8, np.array([7.25, -1.0])  # Eighths survive the offset exactly.
    model = gz.GP(k.SquaredExponential(1.5, 0.7) + k.Periodic(1.0, 1.0, 3.0), lk.Gaussian(0.2))
    near, far = (gz.fit(model, x + shift, Y).predict(new + shift) for shift in (0, offset))
    np.testing.assert_allclose([far.mean, far.sd], [near.mean, near.sd], atol=1e-9)


@pytest.mark.slow
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([1e-5, 1.0, 1e5]), st.sampled_from([1e-6, 1e6]), st.sampled_from(["ml2", "map"]), st.integers(0, 99)
)
def test_units_and_the_order_of_rows_change_nothing(x_unit, y_unit, hyper, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    plain = gz.fit(DEFAULT, X, Y, hyper=hyper).predict(NEW)
    scaled = gz.fit(DEFAULT, x_unit * X[order], y_unit * Y[order], hyper=hyper).predict(x_unit * NEW)
    np.testing.assert_allclose([scaled.mean / y_unit, scaled.sd / y_unit], [plain.mean, plain.sd], atol=1e-4)
    assert abs(plain.mean[0] - np.sin(7.3)) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "dense", "grid", "state_space", "features"])
@expects("The dense solver was used")
def test_equal_and_nearly_equal_inputs_with_noise(solver):
    x = np.array([0.0, 1.0, 1.0, 2.0, 2.0 + 1e-12, 3.0])
    kernel, gram = (
        (k.Linear(1.0), np.outer(x, x)) if solver == "features" else (k.Matern(1.0, 1.0), sk.Matern(nu=2.5)(x[:, None]))
    )
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(0.2), mean=0), x, Y[:6], solver=solver)
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(gram, 0.2, Y[:6]))
    np.testing.assert_allclose(fit.predict(x).mean, condition(gram, gram, gram, 0.2, Y[:6])[0], atol=1e-9)


def test_equal_inputs_with_different_y_and_no_noise_are_named():
    with pytest.raises(gz.InputError, match="rows 1, 3"):
        gz.fit(NOISE_FREE, [0.0, 1.0, 2.0, 1.0], [0.0, 1.0, 2.0, 3.0])


@pytest.mark.parametrize(("points", "needs_jitter"), [(5, False), (30, True)])
def test_no_noise_returns_the_training_values_with_jitter_only_if_needed(points, needs_jitter):
    x = np.linspace(0, 10, points)
    fit = gz.fit(NOISE_FREE, x, np.sin(x))
    prediction = fit.predict(x)
    assert (fit.jitter > 0) == needs_jitter
    np.testing.assert_allclose(prediction.mean, np.sin(x), atol=1e-5)
    assert np.all((prediction.sd >= 0) & (prediction.sd < 1e-5))
    np.testing.assert_allclose(prediction.interval(), [np.sin(x)] * 2, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_narrow_arrays_give_the_64_bit_result_and_leave_jax_alone(dtype):
    x, y = (10 * X).astype(dtype), (10 * Y).astype(dtype)
    expected = log_marginal(squared_exponential(x.astype(float), x.astype(float), 1.5, 0.7), 0.2, y.astype(float))
    assert gz.fit(FIXED, x, y).log_marginal_likelihood == pytest.approx(expected, rel=1e-12)
    assert not jax.config.jax_enable_x64


@pytest.mark.slow
@pytest.mark.parametrize("hyper", ["ml2", "map"])
@expects(". rows? cannot determine", "jitter", "parameters at a bound", "y is constant")
def test_constant_y_a_constant_column_and_one_row_predict_the_mean(hyper):
    with pytest.warns(gz.FitWarning, match="y is constant"):
        flat = gz.fit(DEFAULT, X, np.full(len(X), 3.0), hyper=hyper)
    np.testing.assert_allclose(flat.predict(NEW).mean, 3.0)
    for x, y in ((np.ones(len(X)), Y), (np.ones(1), np.array([2.0]))):
        fit = gz.fit(DEFAULT, x, y, hyper=hyper)
        amplitude, lengthscale, noise = fit.hyperparameters.values()
        sd = np.sqrt(np.diag(textbook(x, y, NEW, amplitude, lengthscale, noise)[1]) + noise**2)
        expected = np.column_stack([NEW, 0 * sd + y.mean(), sd, *stats.norm(y.mean(), sd).interval(0.95)])
        np.testing.assert_allclose(fit.predict(NEW).to_frame(), expected, rtol=1e-6)
        if len(y) > 1:  # One x for all rows leaves their whole spread to the noise.
            assert noise == pytest.approx(y.std(), rel=0.05)


@pytest.mark.slow
def test_a_linear_kernel_far_from_zero_warns():
    model = gz.GP(k.Linear() + k.Constant())
    fit = gz.fit(model, X, 2 * X + Y, hyper="map")
    assert not fit.warnings
    np.testing.assert_allclose(fit.predict(NEW).mean, np.polyval(np.polyfit(X, 2 * X + Y, 1), NEW), atol=0.05)
    with pytest.warns(gz.FitWarning, match="far from zero"):
        gz.fit(model, 2000 + X, 2 * X + Y, hyper="map")


def test_shapes_of_x_and_y():
    expected = log_marginal(squared_exponential(X, X, 1.5, 0.7), 0.2, Y)
    assert gz.fit(FIXED, X, Y[:, None]).log_marginal_likelihood == pytest.approx(expected)
    with pytest.raises(gz.InputError, match="30 rows and y has 29"):
        gz.fit(FIXED, X, Y[1:])
    with pytest.raises(gz.InputError, match="different order"):
        gz.fit(FIXED, pd.Series(X), pd.Series(Y).sort_values())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_missing_and_infinite_values_are_named_by_row(bad):
    spoiled = np.where(np.isin(np.arange(30), [4, 9]), bad, X)
    for x, y in ((spoiled, Y), (X, spoiled)):
        with pytest.raises(gz.InputError, match="rows 4, 9"):
            gz.fit(FIXED, x, y)


@pytest.mark.slow
def test_many_points_after_many_draws_take_little_memory():
    fit = gz.fit(gz.GP(FIXED.kernel, mean=0), X[:8], Y[:8], draws=1000)
    new, peaks = np.linspace(0, 10, 4000), []
    fit.predict(new[:1000]).latent_mean  # Compiling takes memory of its own.  # noqa: B018
    for points in (new[:2000], new):
        tracemalloc.start()
        mean = fit.predict(points).mean
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The 4,000 draws would take 32,000 bytes for each point. At this rate, 50,000 points take under a third of that.
    for_each_point = max(peaks[1] - peaks[0], 0) / 2000
    assert for_each_point < 1000
    assert peaks[1] + 46_000 * for_each_point < 50_000 * 32_000 / 3
    noises = fit.to_arviz()["posterior/noise"].values.ravel()
    expected = np.mean([textbook(X[:8], Y[:8], new[::999], 1.5, 0.7, noise)[0] for noise in noises], axis=0)
    np.testing.assert_allclose(mean[::999], expected, atol=1e-9)


def test_function_draws_are_smooth_across_batches(monkeypatch):
    monkeypatch.setattr("gpzoo._posterior.prediction._BATCH", 64 * 50)
    new = np.linspace(12, 14, 200)
    prediction = gz.fit(FIXED, X, Y).predict(new)
    draws = prediction.sample(4000, latent=True)
    assert len(list(prediction._batches())) == 4
    assert np.abs(np.diff(draws, 2)).max() < 0.01 < draws.std()
    standard_error = 1.5**2 * np.sqrt(2 / 4000)
    np.testing.assert_allclose(np.cov(draws.T), textbook(X, Y, new, 1.5, 0.7, 0.2)[1], atol=4 * standard_error)


def test_sd_includes_noise_and_white_and_latent_sd_does_not():
    model = gz.GP(FIXED.kernel + k.White(0.3), lk.Gaussian(0.4), mean=0)
    gram, cross, prior = (squared_exponential(a, b, 1.5, 0.7) for a, b in ((X, X), (X, X[:3]), (X[:3], X[:3])))
    variance, prediction = np.diag(condition(gram, cross, prior, 0.5, Y)[1]), gz.fit(model, X, Y).predict(X[:3])
    np.testing.assert_allclose([prediction.latent_sd**2, prediction.sd**2], [variance, variance + 0.25])


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["laplace", "ep"])
def test_separable_classes_warn_that_the_amplitude_is_not_identified(latent):
    with pytest.warns(gz.FitWarning, match="amplitude is not identified"):
        fit = gz.fit(gz.GP(k.SquaredExponential(), lk.Bernoulli("probit")), X, X > 5, latent, "ml2")
    amplitude, lengthscale, level = fit.hyperparameters.values()
    expected = probit_evidence(squared_exponential(X, X, amplitude, lengthscale), level, np.sign(X - 5), latent)
    assert fit.log_marginal_likelihood == pytest.approx(expected, abs=1e-4)
    assert list(fit.predict([1.0, 9.0]).mean > 0.5) == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_extreme_latent_values_give_probabilities_and_finite_densities(link):
    model = gz.GP(k.SquaredExponential(0.01, 1.0), lk.Bernoulli(link), mean=gz.means.Linear(0.0, 40.0))
    for latent in ("laplace", "ep"):
        fit = gz.fit(model, [-1.0, 1.0, 0.9], [0, 1, 0], latent)
        prediction = fit.predict([-1.0, 1.0])
        assert fit.trusted
        assert np.all((prediction.mean >= 0) & (prediction.mean <= 1))
        expected = special.log_ndtr(-40) if link == "probit" else -40
        np.testing.assert_allclose(prediction.log_density([1, 0]), expected, rtol=1e-3)


def test_labels_in_any_spelling_give_one_result_and_name_their_class():
    model, up = gz.GP(k.SquaredExponential(2.0, 1.3), lk.Bernoulli(), mean=0), Y > 0
    spellings = [
        (True, up),
        (1, 1 * up),
        (1, 2 * up - 1),
        ("up", pd.Categorical(np.where(up, "up", "down"), ["up", "down"])),
    ]
    frames = [gz.fit(model, X, pd.Series(y), "laplace").predict([1.5]).to_frame() for _, y in spellings]
    assert [frame["probability_of"][0] for frame in frames] == [label for label, _ in spellings]
    assert len({frame["mean"][0] for frame in frames}) == 1
    peer = GaussianProcessClassifier(4 * sk.RBF(1.3), optimizer=None).fit(X[:, None], up)
    mean, variance = np.ravel(peer.latent_mean_and_variance([[1.5]]))
    assert frames[0]["mean"][0] == pytest.approx(stats.norm(mean, np.sqrt(variance)).expect(special.expit))


@pytest.mark.parametrize("y", [[1, 1, 1], ["a", "a", "a"]])
def test_one_class_is_refused(y):
    with pytest.raises(gz.InputError, match="only one class"):
        gz.fit(gz.GP(k.SquaredExponential(), lk.Bernoulli()), NEW, y)


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["laplace", "ep"])
def test_large_counts_converge_and_predict_the_mean_not_the_median(latent):
    rate = 10_000 * np.exp(0.3 * np.sin(X))
    model = gz.GP(k.SquaredExponential(3.0, 2.0), lk.Poisson(), mean=0)
    fit = gz.fit(model, X, np.random.default_rng(0).poisson(rate), latent)
    assert fit.trusted
    np.testing.assert_allclose(fit.predict(X).mean, rate, rtol=0.03)
    assert fit.predict([100.0]).mean[0] == pytest.approx(np.exp(4.5))


@pytest.mark.slow
@short_chains
@expects("y is constant")
def test_divergences_and_an_optimiser_at_a_bound_are_kept_as_warnings():
    class Cliff(k.SquaredExponential):
        edge: k.Parameter = k.parameter("positive")

        def profile(self, r2):
            return super().profile(r2) * jnp.where(self.edge < 1.5, 1.0, jnp.nan)

    with pytest.warns(gz.FitWarning, match=r"divergences.*target_accept"):
        fit = gz.fit(gz.GP(Cliff(edge=gz.about(1.0))), X, Y, draws=50, warmup=150)
    assert not fit.trusted
    with pytest.warns(gz.FitWarning, match="stopped at a bound for"):
        fit = gz.fit(DEFAULT, X, np.zeros(len(X)), hyper="ml2")
    assert any("bound" in text for text in fit.warnings)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame({"a": X, "b": X[::-1]})
    fit = gz.fit(gz.GP(k.SquaredExponential(1.0, [1.0, 9.0]), lk.Gaussian(0.2)), frame, Y)
    np.testing.assert_array_equal(fit.predict(frame[["b", "a"]]).mean, fit.predict(frame.to_numpy()).mean)
    expected = Y.mean() + textbook(frame.to_numpy(), Y - Y.mean(), frame.to_numpy(), 1.0, [1.0, 9.0], 0.2)[0]
    np.testing.assert_allclose(fit.predict(frame[["b", "a"]]).mean, expected)
    with pytest.raises(gz.InputError, match="lacks the training columns b"):
        fit.predict(frame.rename(columns={"b": "c"}))


@pytest.mark.parametrize(
    ("dates", "unit", "steps"),
    [
        (pd.date_range("2001-01-31", periods=30, freq="ME"), "year", 12),
        (pd.period_range("2001-01", periods=30, freq="M"), "month", 1),
        (pd.date_range("2001-03-20", periods=30, freq="D", tz="Europe/Paris"), "week", 7),
        (pd.date_range("2001-03-24 12:00", periods=30, freq="h", tz="Europe/Paris"), "day", 24),
    ],
)
def test_dates_are_measured_in_the_time_unit(dates, unit, steps):
    model, time = gz.GP(FIXED.kernel, FIXED.likelihood, 0, unit), np.arange(30) / steps
    fit = gz.fit(model, dates, Y)
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(squared_exponential(time, time, 1.5, 0.7), 0.2, Y))
    table = fit.predict(dates[:2]).to_frame()
    assert table["x"].dtype.kind == "M"
    np.testing.assert_allclose(table["mean"], textbook(time, Y, time[:2], 1.5, 0.7, 0.2)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hyper": "baye"}, 'Did you mean "bayes"'),
        ({"solver": "gird"}, 'Did you mean "grid"'),
        ({"init": {"nois": 1.0}}, 'Did you mean "noise"'),
        ({"init": {"noise": -1.0}}, "outside the range"),
        ({"draws": 0}, "draws must be"),
        ({"target_accept": 85}, "between 0 and 1"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(gz.InputError, match=message):
        gz.fit(DEFAULT, X, Y, **options)
