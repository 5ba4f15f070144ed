import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from scipy import optimize, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import plots

X = np.linspace(-5, 5, 15)
Y = 0.2 * X + 0.55 * np.sin(2 * X) + 0.2 * np.random.default_rng(0).normal(size=15)
GRID = np.linspace(-6, 6, 15)
Z = stats.norm.ppf(0.975)
SMOOTH = k.SquaredExponential(1.0, 1.0, name="f")


def gram(a, b, lengthscale=1.0):
    return np.exp(-0.5 * (np.subtract.outer(a, b) / lengthscale) ** 2)


def conditioned(at, x=X, y=Y, noise=0.2, lengthscale=1.0):
    weights = np.linalg.solve(gram(x, x, lengthscale) + noise**2 * np.eye(len(x)), gram(x, at, lengthscale))
    return weights.T @ y, gram(at, at, lengthscale) - gram(at, x, lengthscale) @ weights


def left_out(noise=0.2, lengthscale=1.0):
    each = [conditioned(X[[i]], np.delete(X, i), np.delete(Y, i), noise, lengthscale) for i in range(len(X))]
    return np.array([mean.item() for mean, _ in each]), np.sqrt([variance.item() + noise**2 for _, variance in each])


def evidence(lengthscale, noise):
    return stats.multivariate_normal.logpdf(Y, cov=gram(X, X, lengthscale) + noise**2 * np.eye(len(X)))


def drawn(ax, label):
    return next((artist for artist in [*ax.lines, *ax.collections] if artist.get_label() == label), None)


def edges(band):
    points = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
    return points.min().to_numpy(), points.max().to_numpy()


def fixed(x=X, y=Y, noise=0.2, kernel=SMOOTH, **model):
    return gz.fit(gz.GP(kernel, lk.Gaussian(noise), mean=0.0, **model), x, y, solver="dense")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def fit():
    return fixed()


@pytest.fixture(scope="module")
def learned():
    model = gz.GP(k.SquaredExponential(1.0, name="f"), lk.Gaussian(), mean=0.0)
    return gz.fit(model, X, Y, hyper="ml2", solver="dense")


def test_prior_draws_are_joint_and_in_order(ax):
    assert plots.prior(SMOOTH, X[::-1], draws=400, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), X)
    # Four standard errors of a sample variance, the least precise entry.
    np.testing.assert_allclose(np.cov([line.get_ydata() for line in ax.lines], rowvar=False), gram(X, X), atol=0.29)


def test_posterior_shows_the_closed_form(fit, ax):
    assert plots.posterior(fit, GRID[::-1], draws=2, ax=ax) is ax
    mean, covariance = conditioned(GRID)
    np.testing.assert_allclose(drawn(ax, "mean").get_ydata(), mean, atol=1e-9)
    for label, noise in (("95% for the function", 0.0), ("95% of new observations", 0.2)):
        reach = Z * np.sqrt(covariance.diagonal() + noise**2)
        np.testing.assert_allclose(edges(drawn(ax, label)), [mean - reach, mean + reach], atol=1e-7)
    np.testing.assert_array_equal(drawn(ax, "data").get_ydata(), Y)
    assert len(ax.lines) == 4


def test_covariance_shows_the_closed_form_on_a_new_figure(fit):
    ax = plots.covariance(fit, GRID)
    pyplot.close(ax.figure)
    np.testing.assert_allclose(ax.collections[0].get_array(), conditioned(GRID)[1], atol=1e-9)


def test_leave_one_out_equals_refitting_without_each_row(fit, ax):
    plots.leave_one_out(fit, prob=0.5, ax=ax)
    mean, sd = left_out()
    lower, upper = stats.norm.interval(0.5, mean, sd)
    np.testing.assert_allclose(np.array(drawn(ax, "50% interval").get_segments())[..., 1].T, [lower, upper], atol=1e-7)
    outside = (lower > Y) | (upper < Y)
    np.testing.assert_array_equal(drawn(ax, f"{outside.sum()} outside").get_xdata(), X[outside])


@pytest.mark.slow
def test_noise_free_draws_pass_through_the_readings(ax):
    plots.posterior(fixed(X[::3], Y[::3], noise=0.0), ax=ax)
    np.testing.assert_allclose(np.interp(X[::3], *drawn(ax, "draws").get_data()), Y[::3], atol=1e-5)
    assert drawn(ax, "95% of new observations") is None


def test_a_log_transform_is_drawn_in_the_units_of_y(ax):
    plots.posterior(fixed(y=np.exp(Y), transform="log"), GRID, draws=0, ax=ax)
    mean, covariance = conditioned(GRID)
    expected = np.exp(stats.norm.interval(0.95, mean, np.sqrt(covariance.diagonal())))
    np.testing.assert_allclose(edges(drawn(ax, "95% for the function")), expected, rtol=1e-7)


@pytest.mark.slow
def test_components_are_the_terms_of_the_sum(ax):
    plots.components(fixed(kernel=SMOOTH + k.Linear(0.5, name="trend")), GRID, ax=ax)
    weights = np.linalg.solve(gram(X, X) + 0.25 * np.outer(X, X) + 0.04 * np.eye(15), Y)
    np.testing.assert_allclose(drawn(ax, "f").get_ydata(), gram(GRID, X) @ weights, atol=1e-9)
    np.testing.assert_allclose(drawn(ax, "trend").get_ydata(), 0.25 * GRID * (X @ weights), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("plot", [plots.posterior, plots.components, plots.covariance, plots.leave_one_out])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_go_on_the_axis(plot, zone, ax):
    when = pd.Series(pd.date_range("2001-01-01", periods=15, freq="YS", tz=zone), name="when")
    plot(fixed(when, pd.Series(Y, name=r"$\sales$")), ax=ax).figure.draw_without_rendering()
    assert [dates.num2date(end).year for end in ax.get_xlim()] == [2000, 2015]
    assert "2010" in [tick.get_text() for tick in ax.get_xticklabels()]
    assert ax.get_xlabel() == "when"


@pytest.mark.slow
def test_other_columns_are_held_at_typical_values_and_hide_the_data(ax):
    frame = pd.DataFrame({"t": X, "shop": list("abb") * 5})
    fit = fixed(frame, kernel=SMOOTH * k.Categorical(1.0))
    with pytest.raises(gz.InputError, match=r"t, shop.*column="):
        plots.posterior(fit, ax=ax)
    at, mean = drawn(plots.posterior(fit, column="t", draws=0, ax=ax), "mean").get_data()
    in_b = (frame["shop"] == "b").to_numpy()
    np.testing.assert_allclose(mean, conditioned(at, X[in_b], Y[in_b])[0], atol=1e-9)
    assert drawn(ax, "data") is None
    levels = plots.posterior(fit, column="shop", draws=0, ax=Figure().add_subplot())
    assert list(drawn(levels, "mean").get_xdata()) == ["a", "b"]
    assert plots.leave_one_out(fit, ax=Figure().add_subplot()).get_xlabel() == "leave-one-out mean"


@pytest.mark.slow
def test_a_classifier_is_drawn_as_a_probability(ax):
    model = gz.GP(SMOOTH, lk.Bernoulli(link="probit"), mean=0.0)
    fit = gz.fit(model, [0.0, 100.0], pd.Series(["yes", "no"], name="ill"), latent="ep")
    plots.posterior(fit, [0.0, 50.0], ax=ax)
    # EP is exact in its moments for one site: f(0) has mean 1/√π and variance 1 − 1/π. At 50 it is the prior.
    expected = stats.norm.cdf(stats.norm.interval(0.95, [np.pi**-0.5, 0], [(1 - 1 / np.pi) ** 0.5, 1]))
    np.testing.assert_allclose(edges(drawn(ax, "95% for the function")), expected, atol=1e-5)
    assert ax.get_ylabel() == "P(ill = yes)"


@pytest.mark.slow
def test_counts_are_drawn_at_their_exposure(ax):
    model = gz.GP(SMOOTH, lk.Poisson(exposure="hours"), mean=0.0)
    fit = gz.fit(model, pd.DataFrame({"t": [0.0, 1.0], "hours": [1.0, 2.0]}), [1, 3])
    plots.posterior(fit, pd.DataFrame({"t": [50.0, 60.0], "hours": 10.0}), ax=ax)
    np.testing.assert_allclose(np.array(edges(drawn(ax, "95% for the function")))[:, 0], 10 * np.exp([-Z, Z]))
    assert drawn(ax, "data") is None


@pytest.mark.slow
def test_softmax_has_a_curve_for_each_class(ax):
    fit = gz.fit(gz.GP(SMOOTH, lk.Softmax(), mean=0.0), X, np.repeat(["low", "mid", "top"], 5))
    plots.posterior(fit, [-4.0, 0.0, 4.0], ax=ax)
    assert [drawn(ax, name).get_ydata().argmax() for name in ("low", "mid", "top")] == [0, 1, 2]
    with pytest.raises(gz.InputError, match="Softmax"):
        plots.covariance(fit, ax=ax)


@pytest.mark.slow
def test_surface_finds_and_marks_both_optima(learned, ax):
    found = plots.evaluate_surface(learned, "f.lengthscale", "noise", points=20)
    table = found.values
    np.testing.assert_allclose(table, [[evidence(a, b) for b in table.columns] for a in table.index], rtol=1e-6)
    peaks = [optimize.minimize(lambda v: -evidence(*np.exp(v)), np.log(start)) for start in ([1, 0.1], [8, 0.5])]
    expected = [[*np.exp(peak.x), -peak.fun] for peak in sorted(peaks, key=lambda peak: peak.fun)]
    np.testing.assert_allclose(found.optima, expected, rtol=1e-3)
    assert plots.surface(found, ax=ax) is ax
    np.testing.assert_allclose(drawn(ax, "local optima").get_xydata(), np.array(expected)[:, :2], rtol=1e-3)
    assert (ax.get_xlabel(), ax.get_xscale()) == ("f.lengthscale", "log")


@pytest.mark.slow
@pytest.mark.parametrize("limits", [[(1e-3, 1e-2), None], [(20, 50), (1, 2)]], ids=["ridge", "slope"])
def test_a_ridge_or_a_slope_has_no_optimum(learned, limits, ax):
    plots.surface(learned, "f.lengthscale", "noise", limits=limits, points=6, ax=ax)
    assert len(drawn(ax, "local optima").get_xdata()) == 0


@pytest.mark.slow
def test_cross_validation_surface_equals_refitting(learned):
    limits = [(0.5, 2), (0.1, 1)]
    table = plots.evaluate_surface(learned, "f.lengthscale", "noise", limits=limits, points=3, objective="loo").values
    expected = [[stats.norm.logpdf(Y, *left_out(b, a)).sum() for b in table.columns] for a in table.index]
    np.testing.assert_allclose(table, expected, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (("f.lenghtscale", "noise"), {}, 'Did you mean "f.lengthscale"'),
        (("noise", "noise"), {}, "two different"),
        (("noise",), {}, "names of two"),
        (("f.lengthscale", "noise"), {"limits": [(-1, 1), None]}, "above zero"),
        (("f.lengthscale", "noise"), {"limits": (1, 2)}, "a low and a high"),
        (("f.lengthscale", "noise"), {"objective": "elbo"}, "ml2, loo"),
    ],
)
def test_bad_surfaces_are_refused(learned, names, options, message):
    with pytest.raises(gz.InputError, match=message):
        plots.surface(learned, *names, **options)


def test_endless_plots_are_refused_with_the_limit(learned):
    for plot, source in ((plots.prior, SMOOTH), (plots.posterior, learned)):
        with pytest.raises(gz.InputError, match="100,000"):
            plot(source, X, draws=10**9)
    with pytest.raises(gz.InputError, match="3,000"):
        plots.evaluate_surface(learned, *learned.hyperparameters, points=10**9)
