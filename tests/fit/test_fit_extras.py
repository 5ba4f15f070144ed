"""Named weights, and replicates for ArviZ's posterior predictive checks."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from expected import short_chains

import gpzoo as gz
from gpzoo import bases
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

pytestmark = pytest.mark.slow


def test_each_weight_is_named_for_what_it_multiplies():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcd")).assign(site=["n", "s"] * 30)
    y = 2 * x.a - 3 * x.a * x.b + 0.5 * x.b**2 + x.c * np.where(x.site == "s", 4, -1) + 7 * x.d**2 + x.d * 2**0.5
    kernel = (
        k.Features(bases.polynomial(2), 10.0, name="p", columns=["a", "b"])
        + k.Linear(10.0, columns="c") * k.Categorical(1.0, name="site")
        + k.Polynomial(10.0, offset=1.0, columns="d", name="q")
        + k.White(1e-3)
    )
    weights = gz.fit(gz.GP(kernel, lk.Gaussian(0.01), mean=0), x, y, solver="features").weights()
    table = weights.to_frame()["mean"].round(2)
    assert table[table != 0].to_dict() == {
        "p[a]": 2,
        "p[a b]": -3,
        "p[b^2]": 0.5,
        "linear[c] * site[n]": -1,
        "linear[c] * site[s]": 4,
        "q[√2 √offset d]": 1,
        "q[d^2]": 7,
    }
    assert weights.covariance.shape == (len(weights.mean), len(weights.names))
    assert pickle.loads(pickle.dumps(weights)).names == weights.names


def test_replicates_of_a_point_estimate_have_the_predictive_covariance():
    fit = gz.fit(gz.GP(k.Constant(1.0), lk.Gaussian(1.0), mean=0), [0.0, 1.0], [2.0, 4.0])
    y = fit.to_arviz(posterior_predictive=20_000)["posterior_predictive/y"].to_numpy()[0]
    np.testing.assert_allclose(y.mean(0), 2, atol=0.04)
    np.testing.assert_allclose(np.cov(y.T), np.eye(2) + 1 / 3, atol=0.06)
    assert "posterior_predictive" not in fit.to_arviz()


@short_chains
def test_each_replicate_belongs_to_its_draw_and_arviz_plots_them():
    import arviz_plots

    model = gz.GP(k.Constant(1e-3), lk.Poisson(exposure="hours"), mean=gz.about(1.0))
    x = pd.DataFrame({"hours": np.r_[np.ones(11), 1e6]})
    counts = [3, 1, 4, 1, 5, 2, 6, 2, 3, 5, 0, 3_000_000]
    fit = gz.fit(model, x, counts, latent="mcmc", chains=2, draws=30, warmup=30, mend=False)
    tree = fit.to_arviz(posterior_predictive=20, log_likelihood="conditional")
    y = tree["posterior_predictive/y"]
    assert y.shape == (2, 10, 12)
    rate = 1e6 * np.exp(tree["posterior/f"].sel(draw=y.draw).isel(observation=-1))
    assert 0.5 < float(((y.isel(observation=-1) - rate) / rate**0.5).std()) < 1.5
    assert "predictive_dist" in arviz_plots.plot_ppc_dist(tree, kind="ecdf", num_samples=10).viz
    plt.close("all")
