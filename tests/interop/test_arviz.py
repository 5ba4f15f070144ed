"""What ArviZ computes from a fit's data is right, or cannot be computed."""

from pathlib import Path

import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from arviz_base import rc_context
from expected import short_chains
from scipy import stats
from scipy.special import logsumexp, softmax

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._diagnostics.chains import chain_checks
from gpzoo._fit.storage import write
from gpzoo._report import sampler_figures
from gpzoo._study.advisory_checks import compare, diagnose

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Estimated shape parameter")]

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 40)
Y = np.sin(X) + RNG.normal(0, 0.3, 40)
COUNTS = RNG.poisson(np.exp(np.sin(X)))
MODEL = gz.GP(k.SquaredExponential(name="f"), mean=0)
ODD_SETTINGS = {
    "stats.ci_prob": 0.5,
    "stats.ci_kind": "hdi",
    "stats.ic_compare_method": "pseudo-BMA",
    "data.sample_dims": ["draw"],
    "plot.max_subplots": 1,
}


@pytest.fixture(scope="module")
def fit():
    return gz.fit(MODEL, X, Y, sampler="population")


@pytest.fixture(scope="module")
def dense(fit):
    """By dense algebra at each draw: each row given the others, each row given all of them, and log p(y)."""
    amplitude, lengthscale, noise = (v.values.reshape(-1, 1, 1) for v in fit.to_arviz()["posterior"].values())
    matrix = amplitude**2 * np.exp(-0.5 * (np.subtract.outer(X, X) / lengthscale) ** 2) + noise**2 * np.eye(40)
    inverse, variance = np.linalg.inv(matrix), noise[:, 0] ** 2
    alpha, precision = inverse @ Y, np.diagonal(inverse, 0, 1, 2)
    left_out = stats.norm(Y - alpha / precision, precision**-0.5)
    seen = stats.norm(Y - variance * alpha, np.sqrt(2 * variance - variance**2 * precision))
    return left_out, seen, -0.5 * (alpha @ Y + np.linalg.slogdet(2 * np.pi * matrix)[1])


@pytest.mark.parametrize("likelihood", [None, "conditional"])
def test_leave_one_out_predictions_from_the_replicates_are_those_of_dense_algebra(fit, dense, likelihood):
    tree, left_out = fit.to_arviz(posterior_predictive=True, log_likelihood=likelihood), dense[0]
    weights = softmax(-left_out.logpdf(Y), axis=0)
    rmse = np.sqrt(np.mean(((weights * left_out.mean()).sum(0) - Y) ** 2))
    assert arviz_stats.loo_metrics(tree, round_to=4).mean == pytest.approx(rmse, abs=0.01)
    error = arviz_stats.loo_pit(tree)["y"].to_numpy() - (weights * left_out.cdf(Y)).sum(0)
    assert np.sqrt(np.mean(error**2)) < 0.02  # A share of 2,000 draws has a standard error of up to 0.011.


def test_the_conditional_likelihood_counts_the_function_among_the_parameters(fit, dense):
    left_out, seen, _ = dense
    expected = (logsumexp(seen.logpdf(Y), axis=0) + logsumexp(-left_out.logpdf(Y), axis=0) - 2 * np.log(2000)).sum()
    assert arviz_stats.loo(fit.to_arviz(log_likelihood="conditional")).p == pytest.approx(expected, abs=0.5)


def test_power_scaling_uses_the_marginal_likelihood_or_is_refused(fit, dense):
    tree = fit.to_arviz(log_likelihood="marginal")
    np.testing.assert_allclose(np.ravel(tree["log_likelihood/y"]), dense[2], atol=1e-8)
    noise = tree["posterior/noise"].to_numpy()
    np.testing.assert_allclose(tree["log_prior/noise"], fit.priors["noise"].log_prob(noise), atol=1e-4)
    assert arviz_stats.psense_summary(tree).shape == (3, 3)
    with pytest.raises(TypeError, match="log prior not found"):
        arviz_stats.psense_summary(fit.to_arviz())


def test_thinned_replicates_thin_every_group(fit):
    tree, whole = fit.to_arviz(posterior_predictive=200), fit.to_arviz()
    draws = tree["posterior_predictive"]["draw"]
    assert len(draws) == 50
    for name in ("posterior/noise", "sample_stats/lp", "log_likelihood/y"):
        xr.testing.assert_allclose(tree[name], whole[name].sel(draw=draws))


def test_replicates_on_the_log_scale_with_white_noise_match_their_density():
    model = gz.GP(k.SquaredExponential(1.0, 1.5) + k.White(0.3), lk.Gaussian(0.2), mean=0, transform="log")
    point = gz.fit(model, X, np.exp(Y))
    tree = point.to_arviz(posterior_predictive=2000)
    given_f = stats.lognorm(np.hypot(0.3, 0.2), scale=np.exp(tree["posterior/f"].to_numpy()))
    np.testing.assert_allclose(tree["log_likelihood/y"], given_f.logpdf(np.exp(Y)), atol=1e-8)
    assert stats.kstest(given_f.cdf(tree["posterior_predictive/y"]).ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("likelihood", "y", "latent"), [(lk.Poisson(), COUNTS, "ep"), (lk.Softmax(), COUNTS.clip(0, 2), "laplace")]
)
def test_a_discrete_replicate_equals_its_row_as_often_as_the_log_likelihood_says(likelihood, y, latent):
    point = gz.fit(gz.GP(k.SquaredExponential(1.0, 0.5), likelihood, mean=0), X, y, latent)
    tree = point.to_arviz(posterior_predictive=10_000, log_likelihood="loo")
    matches = (tree["posterior_predictive/y"] == tree["observed_data/y"]).mean(["chain", "draw"])
    np.testing.assert_allclose(matches, np.exp(tree["log_likelihood/y"][0, 0]), atol=0.025)
    assert "log_likelihood" not in point.to_arviz(posterior_predictive=True)
    with pytest.raises(gz.InputError, match="exact posterior"):
        point.to_arviz(log_likelihood="conditional")


@short_chains
def test_a_sampled_function_gives_the_textbook_likelihood_of_each_row():
    model = gz.GP(k.SquaredExponential(1.0, 0.5), lk.Poisson(), mean=0)
    sampled = gz.fit(model, X, COUNTS, "mcmc", chains=2, draws=40, warmup=20, mend=False)
    tree = sampled.to_arviz(log_likelihood="conditional")
    f = tree["posterior/f"].to_numpy()
    np.testing.assert_allclose(tree["log_likelihood/y"], stats.poisson.logpmf(COUNTS, np.exp(f)), atol=1e-9)
    assert sampled.summary().loc["f[7]", "mean"] == pytest.approx(f[..., 7].mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"log_likelihood": "joint"}, "must be"), ({"log_likelihood": "marginal", "posterior_predictive": 9}, "no rows")],
)
def test_a_tree_that_cannot_be_made_is_refused(fit, arguments, message):
    with pytest.raises(gz.InputError, match=message):
        fit.to_arviz(**arguments)


def test_no_statistic_is_offered_that_the_sampler_did_not_compute(fit, tmp_path):
    stored = fit._stored()  # With what earlier versions added to it.
    stored["sample_stats/energy"] = (-stored["sample_stats/lp"]).assign_attrs(applies="no")
    stored["log_prior"] = fit.to_arviz(log_likelihood="marginal")["log_prior"].to_dataset()
    write(stored, tmp_path / "fit.nc")
    for tree in (fit.to_arviz(), gz.load(tmp_path / "fit.nc").to_arviz()):
        assert set(tree.children) == {"posterior", "sample_stats", "log_likelihood", "observed_data"}
        assert set(tree["sample_stats"]) == {"lp", "acceptance_rate", "log_joint_likelihood"}


def test_a_fit_in_the_first_format_gives_every_tree():
    old = gz.load(Path(__file__).parents[1] / "fixtures" / "fit_v1.nc")
    stored = xr.load_datatree(Path(__file__).parents[1] / "fixtures" / "fit_v1.nc", engine="h5netcdf")
    xr.testing.assert_allclose(
        old.to_arviz(log_likelihood="marginal")["log_prior"].dataset, stored["log_prior"].dataset
    )
    xr.testing.assert_allclose(old.to_arviz(True)["log_likelihood/y"], stored["log_likelihood/y"], atol=1e-5)
    xr.testing.assert_equal(old.to_arviz()["sample_stats/energy"], stored["sample_stats/energy"])


@pytest.mark.every_version
def test_the_summary_is_arvizs_with_the_tail_ess_at_5_and_95_per_cent(fit):
    tree = fit.to_arviz()
    expected = arviz_stats.summary(tree, ci_prob=0.8, ci_kind="eti", round_to="none")
    expected["ess_tail"] = arviz_stats.ess(tree, method="tail", prob=(0.05, 0.95)).dataset.to_dataarray().to_numpy()
    table = fit.summary(0.8)
    assert (list(table.index), list(table)) == (list(expected.index), list(expected))
    np.testing.assert_allclose(table, expected, rtol=1e-3)
    assert {check.name: check.value for check in fit.checks}["tail ESS"] == pytest.approx(expected["ess_tail"].min())


def test_arvizs_settings_have_no_say_in_a_check_a_summary_or_a_report(fit):
    tree = fit.to_arviz().isel(draw=slice(100), missing_dims="ignore")
    worse, noise = tree.copy(), tree["posterior/noise"].to_numpy()
    worse["log_likelihood/y"] = tree["log_likelihood/y"] - 0.01

    def everything():
        ranking, pictures = compare({"fit": tree, "worse": worse}), sampler_figures.chains(tree, {"noise": noise})
        checks = chain_checks({"v": noise[..., None]}, ["noise"])
        return checks, fit.summary().to_dict(), diagnose(fit), ranking.to_dict(), pictures

    with rc_context(ODD_SETTINGS):
        found = everything()
    assert found == everything()


@pytest.mark.parametrize("name", ["trace_dist", "loo_pit", "ppc_dist", "psense_dist"])
@pytest.mark.every_version
def test_the_installed_arviz_draws_its_plots(fit, name):
    tree = fit.to_arviz(log_likelihood="marginal") if "psense" in name else fit.to_arviz(posterior_predictive=400)
    figure = getattr(arviz_plots, f"plot_{name}")(tree, backend="matplotlib").viz["figure"].item()
    figure.canvas.draw()
    assert any(axes.has_data() for axes in figure.axes)
    plt.close(figure)
