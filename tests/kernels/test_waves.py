"""Cosine, Oscillator and ChangePoint: their formulas, and every solver that takes them against the dense one."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from expected import expects
from numpyro.infer.util import log_density
from oracles import condition, log_marginal
from scipy import integrate, special

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

RNG = np.random.default_rng(0)
X, NEW = np.sort(RNG.uniform(0, 30, 48)), np.array([-2.0, 3.3, 14.0, 31.0])
Y = np.sin(X) + 0.3 * RNG.normal(size=48)


@pytest.mark.parametrize("quality", [0.05, 0.4, 0.5, 0.5001, 3.0])
def test_the_oscillator_is_the_transform_of_its_published_spectrum(quality):
    rate = 2 * np.pi / 7

    def spectrum(w):
        return 1 / ((w**2 - rate**2) ** 2 + (w * rate / quality) ** 2)

    lags = [0.5, 3.0, 11.0]
    total = integrate.quad(spectrum, 0, np.inf)[0]
    expected = [4 * integrate.quad(spectrum, 0, np.inf, weight="cos", wvar=lag)[0] / total for lag in lags]
    np.testing.assert_allclose(k.Oscillator(2.0, 7.0, quality)([0.0], [0.0, *lags])[0], [4, *expected], atol=1e-6)


def test_the_change_point_and_the_cosine_have_their_formulas():
    s, lags = special.expit((X - 12) / 2), X[:, None] - X
    expected = np.outer(1 - s, 1 - s) * 4 * np.cos(2 * np.pi * lags / 5) + np.outer(s, s) * np.exp(-np.abs(lags) / 3)
    kernel = k.ChangePoint(k.Cosine(2.0, 5.0), k.Matern(1.0, 3.0, nu=0.5), location=12.0, width=2.0)
    np.testing.assert_allclose(kernel(X), expected, atol=1e-12)


KERNELS = {
    "oscillator": (lambda p: k.Oscillator(p(1.0), p(6.0), p(4.0)), "state_space"),
    "overdamped": (lambda p: k.Oscillator(p(1.0), p(6.0), p(0.2)) + k.Matern(0.5, 9.0), "state_space"),
    "critical": (lambda p: k.Oscillator(p(1.0), p(6.0), p(0.5)), "state_space"),
    "quasi-periodic": (lambda p: k.Matern(p(1.0), p(9.0), nu=1.5) * k.Cosine(1.0, p(6.0)), "state_space"),
    "beside a line": (lambda p: k.Matern(1.0, p(9.0), nu=0.5) * k.Cosine(1.0, p(6.0)) + k.Linear(0.1), "state_space"),
    "cosine": (lambda p: k.Cosine(p(1.0), p(6.0)), "features"),
    "step": (lambda p: k.ChangePoint(k.Constant(p(1.0)), k.Cosine(1.0, 6.0), p(12.0), p(2.0)), "features"),
    "regimes": (lambda p: k.ChangePoint(k.Matern(1.0, p(2.0)), k.Matern(1.0, 9.0), p(12.0), p(2.0)), "state_space"),
    "on a grid": (lambda p: k.Oscillator(p(1.0), p(6.0), p(4.0)) + k.Cosine(0.5, p(9.0)), "grid"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", KERNELS)
def test_each_solver_has_the_textbook_value_gradient_and_predictions(case):
    make, solver = KERNELS[case]
    x, fixed = np.arange(48) * 0.6 if solver == "grid" else X, make(float)
    fit = gz.fit(gz.GP(fixed, lk.Gaussian(0.3), mean=0), x, Y, solver=solver)
    mean, variance = condition(fixed(x), fixed(x, NEW), fixed(NEW), 0.3, Y)
    assert (fit.solver, fit.log_marginal_likelihood) == (solver, pytest.approx(log_marginal(fixed(x), 0.3, Y)))
    prediction = fit.predict(NEW)
    np.testing.assert_allclose(prediction.latent_mean, mean, atol=1e-6)
    np.testing.assert_allclose(prediction.latent_sd**2, np.diag(variance), atol=1e-6)

    values = []
    model = gz.GP(make(lambda value: values.append(value) or dist.Uniform(0, 99)), lk.Gaussian(0.3), mean=0)

    def at(shift):
        shifted = iter(np.add(values, shift))
        return log_marginal(make(lambda _: float(next(shifted)))(x), 0.3, Y)

    with jax.enable_x64(True):
        program = model.as_numpyro(x, Y, solver=solver)
        names = [parameter.name for parameter in program._setup.learned]
        names.sort(key=lambda name: name.startswith("change_point"))  # In the order of the arguments.
        given = dict(zip(names, values, strict=True))
        gradient = jax.grad(lambda given: log_density(program, (), {}, given)[0])(given)
    expected = [(at(step) - at(-step)) / 2e-4 for step in 1e-4 * np.eye(len(values))]
    np.testing.assert_allclose([gradient[name] for name in names], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["oscillator", "quasi-periodic", "regimes"])
def test_slopes_are_differences_of_the_mean(case):
    fit = gz.fit(gz.GP(KERNELS[case][0](float), lk.Gaussian(0.3), mean=0), X, Y, solver="state_space")
    expected = (fit.predict(NEW + 1e-5).mean - fit.predict(NEW - 1e-5).mean) / 2e-5
    np.testing.assert_allclose(fit.predict(NEW, derivative=0).mean, expected, atol=1e-5)


def test_the_sides_of_a_change_point_are_components_that_add_up():
    before, after = k.Matern(1.0, 2.0, name="before"), k.Matern(1.0, 9.0, name="after")
    fit = gz.fit(gz.GP(k.ChangePoint(before, after, 12.0, 0.1), lk.Gaussian(0.3), mean=0), X, Y, solver="dense")
    early, late = (fit.predict(NEW, component=name).mean for name in ("before", "after"))
    assert fit.components == ("change_point",)
    np.testing.assert_allclose(early + late, fit.predict(NEW).mean)
    np.testing.assert_allclose([*late[:2], *early[2:]], 0, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("place", [7.5, 181.5])
@expects("parameters at a bound")
def test_a_change_far_from_the_middle_is_found_from_one_start(place):
    x = np.arange(200.0)
    y = 2.5 * (x > place) + 0.5 * np.random.default_rng(1).normal(size=200)
    fit = gz.fit(gz.GP(k.ChangePoint(k.Constant(), k.Constant())), x, y, hyper="map", restarts=1)
    assert fit.hyperparameters["change_point.location"] == pytest.approx(place, abs=1)


@pytest.mark.parametrize(
    "kernel", [k.Cosine(1.0, 1.0), k.Oscillator(1.0, 1.0, 1.0), k.ChangePoint(k.White(), k.White())]
)
def test_several_columns_are_refused(kernel):
    with pytest.raises(gz.InputError, match="one column, not 2"):
        kernel(pd.DataFrame({"a": X, "b": X}))
