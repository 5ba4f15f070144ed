"""Full Bayes under each likelihood with parameters of its own, against a long run of NumPyro's NUTS."""

import json
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from long_nuts_likelihoods import AMPLITUDE, PRIORS, X, data

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

REFERENCE = json.loads((Path(__file__).parents[1] / "fixtures/likelihoods_long_nuts.json").read_text())
LIKELIHOODS = {
    "weibull": lambda priors: lk.Censored(lk.Weibull(**priors), "exact"),
    "censored": lambda priors: lk.Censored(lk.Gaussian(**priors), "exact"),
    "beta": lambda priors: lk.Beta(**priors),
    "ordinal": lambda priors: lk.Ordinal(**priors),
    "extra zeros": lambda priors: lk.ZeroInflated(lk.Poisson(), **priors),
    "own": lambda priors: lk.Distribution(lambda f, width: dist.Gumbel(f, width), priors),
    "student": lambda priors: lk.StudentT(**priors),
}


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_ep_is_within_a_sixth_of_a_posterior_sd(name, tmp_path):
    y, exact = data(name)
    model = gz.GP(k.SquaredExponential(AMPLITUDE, 1.0, name="k", columns="x"), LIKELIHOODS[name](PRIORS[name]), mean=0)
    x = pd.DataFrame({"x": X, "exact": exact.astype(float)})
    gz.fit(model, x, y, "ep").save(tmp_path / "fit.nc")
    fit = gz.load(tmp_path / "fit.nc", model=model if name == "own" else None)
    found = {key: (draws.mean(0), draws.std(0)) for key, draws in fit._setup.named(fit._posterior.theta).items()}
    function = fit.predict(x[::10], draws=400)
    found["f"] = function.latent_mean, function.latent_sd
    assert found.keys() == REFERENCE[name].keys()
    for key, (mean, sd) in REFERENCE[name].items():
        np.testing.assert_array_less(np.abs(found[key][0] - mean), np.divide(sd, 6), key)
        np.testing.assert_allclose(found[key][1], sd, rtol=1 / 6, err_msg=key)
