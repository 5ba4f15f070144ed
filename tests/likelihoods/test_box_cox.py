"""A power of y, against SciPy's Box-Cox transform and against quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk


def known_function(level, noise, transform):
    model = gz.GP(k.Constant(0.0), lk.Gaussian(noise), mean=level, transform=transform)
    return gz.fit(model, [0.0, 1.0], [4.0, 9.0])


def test_above_the_floor_the_likelihood_and_the_quantiles_are_box_and_coxs():
    fit, y = known_function(7.0, 0.5, lk.BoxCox(0.25, 0.01)), np.array([4.0, 9.0])
    normal = stats.norm(7.0 - 4, 0.5)  # SciPy's transform takes 1 / power away.
    densities = normal.logpdf(special.boxcox(y, 0.25)) - 0.75 * np.log(y)
    assert fit.log_marginal_likelihood == pytest.approx(densities.sum())
    prediction = fit.predict([0.0, 1.0])
    np.testing.assert_allclose(prediction.log_density(y), densities)
    assert prediction.joint_log_density(y) == pytest.approx(densities.sum())
    assert prediction.quantile(0.9)[0] == pytest.approx(special.inv_boxcox(normal.ppf(0.9), 0.25))


@pytest.mark.parametrize("power", [0.5, 1.0])
def test_a_prediction_that_reaches_below_the_floor_is_a_distribution_over_positive_numbers(power):
    prediction = known_function(2.0, 1.5, lk.BoxCox(power, 1.0)).predict(np.zeros(4001))
    logs = np.linspace(-14, 5, 4001)
    mass = np.exp(prediction.log_density(np.exp(logs)) + logs)
    total, mean, square = (integrate.simpson(mass * np.exp(order * logs), x=logs) for order in range(3))
    assert total == pytest.approx(1, abs=1e-4)
    assert (prediction.mean[0], prediction.sd[0]) == pytest.approx((mean, np.sqrt(square - mean**2)), rel=2e-3)
    np.testing.assert_allclose(
        prediction.cdf(np.exp(logs)), integrate.cumulative_trapezoid(mass, logs, initial=0), atol=1e-4
    )
    assert prediction.quantile(1e-6)[0] > 0


def test_draws_follow_the_distribution_and_the_transform_is_saved_and_printed(tmp_path):
    known_function(2.0, 1.5, lk.BoxCox(0.5, 1.0)).save(tmp_path / "fit.nc")
    fit = gz.load(tmp_path / "fit.nc")
    assert "transform=lk.BoxCox(0.5, 1.0)" in fit.model.to_source()
    for draws in (fit.predict([0.0]).sample(2000)[:, 0], fit.sample_prior_predictive(2000)[:, 0]):
        assert stats.kstest(fit.predict(np.zeros(2000)).cdf(draws), "uniform").pvalue > 0.001


@pytest.mark.parametrize(("power", "floor"), [(0.0, 1.0), (1.5, 1.0), (0.5, 0.0), (None, 1.0), (gz.about(1), 1.0)])
def test_a_power_and_a_floor_must_be_numbers_in_range(power, floor):
    with pytest.raises(gz.InputError, match="BoxCox's"):
        lk.BoxCox(power, floor)
