import numpy as np
import pandas as pd
import pytest
from drawn import X, Y, conditioned, drawn, gram, left_out
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import plots

GRID = np.linspace(-6, 6, 15)
Z = stats.norm.ppf(0.975)
SMOOTH = k.SquaredExponential(1.0, 1.0, name="f")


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


def test_prior_draws_are_joint_and_in_order(ax):
    assert plots.prior(SMOOTH, X[::-1], draws=400, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), X)
    # Four standard errors of a sample variance, the least precise entry.
    np.testing.assert_allclose(np.cov([line.get_ydata() for line in ax.lines], rowvar=False), gram(X, X), atol=0.29)


@pytest.mark.every_version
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
@pytest.mark.parametrize("centre", [True, False])
def test_components_are_the_terms_of_the_sum(centre, ax):
    plots.components(fixed(kernel=SMOOTH + k.Linear(0.5, name="trend")), GRID, centre=centre, ax=ax)
    weights = np.linalg.solve(gram(X, X) + 0.25 * np.outer(X, X) + 0.04 * np.eye(15), Y)
    for name, term in {"f": gram(GRID, X) @ weights, "trend": 0.25 * GRID * (X @ weights)}.items():
        np.testing.assert_allclose(drawn(ax, name).get_ydata(), term - centre * term.mean(), atol=1e-9)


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
@pytest.mark.every_version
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


def test_endless_plots_are_refused_with_the_limit(fit):
    for plot, source in ((plots.prior, SMOOTH), (plots.posterior, fit)):
        with pytest.raises(gz.InputError, match="100,000"):
            plot(source, X, draws=10**9)


def test_a_lone_point_gets_a_bar_and_a_dot(fit, ax):
    plots.posterior(fit, [0.3], draws=0, ax=ax)
    mean, variance = conditioned(np.array([0.3]))
    (bar,) = drawn(ax, "95% for the function").get_segments()
    np.testing.assert_allclose(bar[:, 1], mean + Z * np.sqrt(variance[0]) * [-1, 1], atol=1e-7)
    assert drawn(ax, "mean").get_marker() == "o"
