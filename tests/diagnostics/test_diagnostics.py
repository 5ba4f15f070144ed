import numpy as np
import pytest
import xarray as xr
from scipy import stats
from studies import wave

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._study import advisory_checks as _diagnostics

DIMS = ("chain", "draw")


def normal_mean(y, prior_mean=0.0, prior_sd=100.0):
    """Exact draws of the mean of unit-variance data, laid out as a fit lays them out."""
    precision = len(y) + prior_sd**-2
    mu = np.random.default_rng(0).normal((y.sum() + prior_mean / prior_sd**2) / precision, precision**-0.5, (4, 1000))
    pointwise = stats.norm.logpdf(y, mu[..., None])
    groups = {
        "posterior": {"mu": (DIMS, mu)},
        "log_prior": {"mu": (DIMS, stats.norm.logpdf(mu, prior_mean, prior_sd))},
        "log_likelihood": {"y": ((*DIMS, "observation"), pointwise)},
    }
    coords = {"chain": range(4), "draw": range(1000)}
    return xr.DataTree.from_dict({name: xr.Dataset(group, coords) for name, group in groups.items()})


Y = np.random.default_rng(1).normal(size=20)


def test_loo_is_the_closed_form_for_a_normal_mean():
    found = _diagnostics.leave_one_out(normal_mean(Y))
    expected = stats.norm.logpdf(Y, (Y.sum() - Y) / 19, np.sqrt(1 + 1 / 19)).sum()
    assert found["elpd"] == pytest.approx(expected, abs=0.1)
    assert found["checks"][0].passed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_loo_is_finite_for_a_row_that_nearly_every_draw_is_sure_of():
    tree = normal_mean(Y)
    pointwise = tree["log_likelihood"]["y"].to_numpy()
    pointwise[..., 0] = 0.0
    pointwise[0, :40, 0] = -np.logspace(-15, -3, 40)
    expected = stats.norm.logpdf(Y, (Y.sum() - Y) / 19, np.sqrt(1 + 1 / 19))[1:].sum()
    assert _diagnostics.leave_one_out(tree)["elpd"] == pytest.approx(expected, abs=0.1)
    table = _diagnostics.compare({"sure": tree, "wrong": normal_mean(Y, 3.0, 0.1)})
    assert table.loc["sure", "elpd"] == pytest.approx(expected, abs=0.1)
    assert table.loc["sure", "weight"] > 0.9


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_pareto_k_names_an_outlier_and_only_warns():
    (check,) = _diagnostics.leave_one_out(normal_mean(np.append(Y, 30.0)))["checks"]
    assert (check.passed, check.required) == (False, False)
    assert "rows 20," in check.advice


@pytest.mark.parametrize(("prior", "passes"), [((0.0, 100.0), True), ((3.0, 0.3), False)])
def test_sensitivity_notices_a_prior_that_fights_the_data(prior, passes):
    (check,) = _diagnostics.sensitivity(normal_mean(Y, *prior), ["mu"])["checks"]
    assert check.passed is passes


def test_the_comparison_ranks_a_wrong_prior_last():
    table = _diagnostics.compare({"wrong": normal_mean(Y, 3.0, 0.1), "vague": normal_mean(Y)})
    assert list(table.index) == ["vague", "wrong"]
    assert table.loc["wrong", "behind"] > 2 * table.loc["wrong", "error"] > 0
    assert table.loc["vague", "weight"] > 0.9


@pytest.mark.slow
def test_a_point_fit_is_diagnosed_against_refits_without_each_row():
    table = wave()
    x, y = table["t"].to_numpy(), table["y"].to_numpy()
    found = _diagnostics.diagnose(gz.fit(gz.GP(k.SquaredExponential(1.0, 1.5), lk.Gaussian(0.2), mean=0.0), x, y))
    gram = np.exp(-0.5 * np.subtract.outer(x, x) ** 2 / 1.5**2) + 0.04 * np.eye(len(x))
    refits = []
    for i, rest in enumerate(~np.eye(len(x), dtype=bool)):
        weights = np.linalg.solve(gram[rest][:, rest], gram[rest, i])
        refits.append(stats.norm(weights @ y[rest], np.sqrt(gram[i, i] - weights @ gram[rest, i])))
    assert found["missing"] == []
    assert found["loo"]["elpd"] == pytest.approx(sum(d.logpdf(value) for d, value in zip(refits, y, strict=True)))
    signal = gram - 0.04 * np.eye(len(x))
    hat = np.linalg.solve(gram, signal).T
    seen = stats.norm.logpdf(y, hat @ y, np.sqrt(np.diag(signal - hat @ signal) + 0.04)).sum()
    assert found["loo"]["p_loo"] == pytest.approx(seen - found["loo"]["elpd"], rel=1e-5)
    assert found["pit"]["values"] == pytest.approx([d.cdf(value) for d, value in zip(refits, y, strict=True)], abs=1e-4)
    assert np.median(found["predictive"]["posterior"], axis=0)[20] == pytest.approx(np.median(y), abs=0.15)
