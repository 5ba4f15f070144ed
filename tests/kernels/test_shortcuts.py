"""A kernel's shortcuts serve only the formula that they were written for."""

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import condition, log_marginal, squared_exponential

import gpzoo as gz
from gpzoo import bases
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.setup import set_up
from gpzoo._model.training import training_set
from gpzoo._native.markov import Block
from gpzoo._runtime.compiling import compiled

X, NEW = np.linspace(-1, 1, 60), np.array([-1.5, 0.1, 2.0])


class PlusLine:
    """A formula that no built-in kernel's variance, features, stationarity or state space describes."""

    def covariance(self, x1, x2):
        return super().covariance(x1, x2) ** 2 + x1 @ x2.T


def solver_for(kernel, asked="auto"):
    x = np.arange(400.0)
    return set_up(training_set(gz.GP(kernel), x, np.sin(x)), "exact", "ml2", asked).plan.solver.name


def test_a_subclass_of_linear_is_fitted_by_its_own_covariance():
    class Quadratic(k.Linear):
        def covariance(self, x1, x2):
            return (x1 @ x2.T + 1) ** 2

    model = gz.GP(Quadratic(1.0), lk.Gaussian(0.1), mean=0)
    expected = log_marginal((np.outer(X, X) + 1) ** 2, 0.1, X**2)
    assert gz.fit(model, X, X**2).log_marginal_likelihood == pytest.approx(expected)
    with pytest.warns(gz.FitWarning, match="dense solver was used in place of the features solver"):
        assert gz.fit(model, X, X**2, solver="features").log_marginal_likelihood == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parent", "arguments"),
    [
        (k.SquaredExponential, (1.5, 0.7)),
        (k.Matern, (1.5, 0.7)),
        (k.Features, (bases.polynomial(2), 1.5)),
        (k.Sum, ([k.Matern(1.5, 0.7), k.Constant(1.0)],)),
        (k.Scaled, (k.Linear(1.0), 2.0)),
        (k.Modulated, (k.Linear(1.0), jnp.cos)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_overridden_covariance_decides_the_likelihood_and_the_prediction(parent, arguments):
    x = np.append(X, NEW)
    gram = parent(*arguments)(x) ** 2 + np.outer(x, x) + 0.25
    kernel = type("Changed", (PlusLine, parent), {})(*arguments) + k.Constant(0.5)
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(0.1), mean=0), X, X**2)
    mean, covariance = condition(gram[:60, :60], gram[:60, 60:], gram[60:, 60:], 0.1, X**2)
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(gram[:60, :60], 0.1, X**2))
    prediction = fit.predict(NEW)
    np.testing.assert_allclose([prediction.mean, prediction.latent_sd**2], [mean, np.diag(covariance)], rtol=1e-6)


def test_a_subclass_keeps_the_shortcuts_that_still_hold_or_that_it_states():
    class Same(k.Matern):
        pass

    class Profiled(k.Matern):
        def profile(self, r2):
            return 3 / (1 + r2)

    class Doubled(k.Matern):
        def covariance(self, x1, x2):
            return 2 * super().covariance(x1, x2)

    class Declared(Doubled):
        stationary = True

    assert solver_for(Same()) == "state_space"
    assert [solver_for(kind()) for kind in (Profiled, Doubled, Declared)] == ["grid", "dense", "grid"]
    np.testing.assert_allclose(Profiled(2.0, 1.0).diag([0.0]), 12)
    with pytest.raises(gz.InputError, match="not made of Matérn"):
        solver_for(Profiled(), "state_space")
    with pytest.raises(gz.InputError, match="HilbertSpace serves"):
        solver_for(Profiled(), gz.HilbertSpace(10))


class Relaxation(k.Kernel):
    """A kernel that derives from no built-in one, and states its own state-space and spectral forms."""

    amplitude: k.Parameter = k.parameter("amplitude")
    time: k.Parameter = k.parameter("lengthscale")
    stationary = True

    def covariance(self, x1, x2):
        return self.amplitude**2 * jnp.exp(-jnp.abs(x1 - x2.T) / self.time)

    def _markov(self, x):
        return [Block((1,), (1 / self.time,), self.amplitude**2, self._positions)]

    def _series(self, x, half_width, m):
        frequencies = jnp.pi * np.arange(1, m + 1) / (2 * half_width)
        spectrum = 2 * self.amplitude**2 * self.time / (1 + (frequencies * self.time) ** 2)
        return jnp.sqrt(spectrum / half_width) * jnp.sin(frequencies * (x + half_width))


@pytest.mark.parametrize("solver", ["state_space", "grid", gz.HilbertSpace(20)], ids=str)
def test_a_new_kernel_is_served_by_each_solver_whose_form_it_states(solver):
    def value(kernel):
        model = gz.GP(kernel, lk.Gaussian(0.3), mean=0)
        return compiled(_log_value, set_up(training_set(model, X, X**2), "exact", "ml2", solver).problem)()

    assert value(Relaxation(1.5, 0.7)) == pytest.approx(value(k.Matern(1.5, 0.7, nu=0.5)), rel=1e-10)


def _log_value(problem):
    method = problem.at([])
    return method.covariance.log_value(*method.update()).value


def test_a_rule_with_its_own_covariance_has_no_white_noise_and_no_components_within_it():
    changed = type("Changed", (PlusLine, k.Sum), {})
    with pytest.raises(gz.InputError, match="White must be added outside"):
        changed([k.Linear(), k.White()])
    kernel = changed([k.SquaredExponential(1.0, 1.0, name="inner"), k.Constant(1.0)]) + k.Constant(1.0, name="outer")
    np.testing.assert_allclose(kernel(NEW), (squared_exponential(NEW, NEW, 1, 1) + 1) ** 2 + np.outer(NEW, NEW) + 1)
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(0.1), mean=0), NEW, NEW)
    assert fit.components == ("outer",)
    with pytest.raises(gz.InputError, match="Unknown component"):
        fit.predict(NEW, "inner")
