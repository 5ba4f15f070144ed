"""Published values: Rasmussen and Williams (2006), sections 5.4.3 and 3.7.3, and posteriordb."""

import json
from pathlib import Path

import arviz_stats
import long_nuts
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

pytestmark = [pytest.mark.slow, pytest.mark.optimised]

CO2_NAMES = [
    *("trend.amplitude", "trend.lengthscale", "season.amplitude", "season.lengthscale", "cycle.lengthscale"),
    *("medium.amplitude", "medium.lengthscale", "medium.alpha", "short.amplitude", "short.lengthscale", "noise"),
]


@pytest.mark.parametrize("sampler", ["population", "emulator"])
def test_the_co2_posterior_and_its_thin_arm_match_a_long_run_of_nuts(sampler):
    reference = json.loads((Path(__file__).parents[1] / "fixtures/co2_long_nuts.json").read_text())
    data = gz.zoo.dataset("co2")
    fit = gz.fit(gz.zoo.model("co2"), data.x, data.y, sampler=sampler, draws=2000, mend=True)
    draws = fit._as_tree(likelihoods=False)["posterior"].to_dataset()
    found = np.log(draws).assign({"in the arm": (draws["noise"] < long_nuts.ARM).astype(float)})
    errors = arviz_stats.mcse(found)
    assert fit.trusted
    assert found["in the arm"].mean() > 0
    for name, expected in reference.items():
        error = np.hypot(float(errors[name]), expected["error"])
        assert float(found[name].mean()) == pytest.approx(expected["mean"], abs=4 * error), name


def test_empirical_bayes_reaches_the_books_co2_optimum_from_the_priors(reference_data):
    table = pd.read_csv(reference_data / "mauna_loa_co2_gpml_1958_2003.csv", parse_dates=["date"])
    model = gz.zoo.model("co2")
    fit = gz.fit(model, table["date"], table["co2_ppm"], hyper="ml2")
    optimum = [65.8, 66.9, 2.40, 90.2, 1.34, 0.664, 1.17, 0.782, 0.183, 0.132, 0.188]
    published = dict(zip(CO2_NAMES, [66, 67, 2.4, 90, 1.3, 0.66, 1.2, 0.78, 0.18, 1.6 / 12, 0.19], strict=True))
    assert fit.solver == "grid"
    assert not fit.warnings
    assert fit.log_marginal_likelihood == pytest.approx(-108.498, abs=1e-3)
    assert fit.hyperparameters == pytest.approx(dict(zip(CO2_NAMES, optimum, strict=True)), rel=5e-3)
    assert fit.log_marginal_likelihood_at(published) == pytest.approx(-108.633, abs=1e-3)

    dense = gz.fit(
        model, table["date"], table["co2_ppm"], hyper="ml2", solver="dense", restarts=1, init=fit.hyperparameters
    )
    dates = pd.date_range("1950-01-15", "2024-01-15", periods=40)
    a, b = fit.predict(dates), dense.predict(dates)
    np.testing.assert_allclose([a.mean, a.latent_sd], [b.mean, b.latent_sd], rtol=1e-4)


@pytest.mark.parametrize(
    ("latent", "log_lengthscale", "log_amplitude", "evidence", "errors", "density"),
    [("laplace", 2.85, 2.35, -98.964, 22, -0.1121), ("ep", 2.6, 4.1, -90.283, 21, -0.0761)],
)
def test_digits(reference_data, latent, log_lengthscale, log_amplitude, evidence, errors, density):
    table = pd.read_csv(reference_data / "usps_3_vs_5.csv")
    train, test = (table[table["split"] == part].to_numpy() for part in ("train", "test"))
    kernel = k.SquaredExponential(np.exp(log_amplitude), np.exp(log_lengthscale))
    fit = gz.fit(gz.GP(kernel, lk.Bernoulli("probit"), mean=0), train[:, :256], train[:, -1], latent)
    prediction = fit.predict(test[:, :256])
    assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=1e-3)
    assert ((prediction.mean > 0.5) != test[:, -1]).sum() == errors
    assert prediction.log_density(test[:, -1]).mean() == pytest.approx(density, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "sampler"), [*(("gp_regr", one) for one in ("population", "emulator", "nuts")), ("gp_pois_regr", "auto")]
)
def test_posteriordb(reference_data, name, sampler):
    reference = json.loads((reference_data / "reference/posteriordb_gp.json").read_text())[name]
    table = pd.read_csv(reference_data / "posteriordb_gp_pois_regr.csv")
    kernel = k.SquaredExponential(dist.HalfNormal(2.0), dist.Gamma(25.0, 4.0), name="k")
    if name == "gp_regr":  # Its prior is on the noise's variance.
        noise = dist.TransformedDistribution(dist.HalfNormal(1.0), dist.transforms.PowerTransform(0.5))
        fit = gz.fit(gz.GP(kernel, lk.Gaussian(noise), mean=0), table["x"], table["y"], draws=1000, sampler=sampler)
    else:
        fit = gz.fit(gz.GP(kernel, lk.Poisson(), mean=0), table["x"], table["count"], "mcmc", draws=1000)
    draws = fit.to_arviz()["posterior"]
    found = {"rho": draws["k.lengthscale"], "alpha": draws["k.amplitude"], "sigma": draws.get("noise", 0) ** 2}
    # The reference has 10,000 nearly independent draws.
    error = np.sqrt(1 / fit.summary()[["ess_bulk", "ess_tail"]].min().min() + 1e-4)
    assert fit.trusted
    for parameter, expected in reference["posterior"].items():
        assert float(found[parameter].mean()) == pytest.approx(expected["mean"], abs=4 * error * expected["sd"])
        assert float(found[parameter].std()) == pytest.approx(expected["sd"], rel=4 * error)
        for level, key in ((0.05, "q05"), (0.95, "q95")):
            assert float((found[parameter] < expected[key]).mean()) == pytest.approx(level, abs=4 * error * 0.22)
