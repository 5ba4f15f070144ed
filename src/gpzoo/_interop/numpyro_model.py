"""A GP as an ordinary NumPyro model."""

import warnings
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.computed import Computed, is_computed
from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, bind, whole_number
from gpzoo._diagnostics.checked_prediction import checked_prediction
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import TIGHT, Problem
from gpzoo._inference.solvers.hilbert import HilbertFeatures
from gpzoo._interop.numpyro_draws import FUNCTION, WHITE, function_from, posterior_from, site_name, white_shape
from gpzoo._interop.numpyro_setup import MOST_RECORDED, Recipe, X, Y, as_rows, recorded
from gpzoo._posterior.central_draw import CentralDraw
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.parts import Components
from gpzoo._posterior.prediction import Prediction


def _require_64_bits() -> None:
    if jnp.result_type(float) != jnp.float64:
        raise InputError("A Gaussian process gives wrong answers in 32 bits. Call numpyro.enable_x64() first.")


def _log_evidence(values: list[Array], problem: Problem, start: Sites) -> Array:
    inference = problem.at(values).infer(start, jnp.asarray(TIGHT))
    return jnp.where(inference.converged, inference.log_evidence, jnp.nan)


_guarded, _with_gradient = jax.custom_jvp(_log_evidence), jax.custom_jvp(jax.value_and_grad(_log_evidence))


@_with_gradient.defjvp
def _refuse(*_: Any) -> NoReturn:
    """The solvers would get second derivatives wrong."""
    raise InputError('This density has first derivatives only. Take differences of its gradient, or use latent="mcmc".')


@_guarded.defjvp
def _first_order(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    value, gradient = _with_gradient(*primals)
    return value, sum((jnp.vdot(*pair) for pair in zip(gradient, tangents[0], strict=True)), jnp.zeros(()))


# Jitted, so that NumPyro's eager passes over the model cost one compilation and not one for each operation.
_marginal = jax.jit(_guarded)
_function = jax.jit(function_from, static_argnums=(3, 4))


class NumPyroGP:
    """A GP as a NumPyro model, or as a part of one. Call it within the model, and predict from the model's draws.

    `GP.as_numpyro` and `GP.as_numpyro_prior` return one.
    """

    def __init__(self, recipe: Recipe) -> None:
        _require_64_bits()
        self.__name__ = "gp"
        self._computed = {name: given for name, given in {X: recipe.x, Y: recipe.y}.items() if is_computed(given)}
        self._traced = {name: given for name, given in self._computed.items() if isinstance(given, jax.core.Tracer)}
        self._recipe = recipe._replace(keeps_rows=bool(self._computed))
        with jax.core.eval_context():  # Setting up works on numbers, even while the caller's model is being traced.
            self._setup = self._recipe.set_up(list(self._traced))
        for message in self._setup.copies_warning():
            warnings.warn(message, FitWarning, stacklevel=3)

    def __call__(self) -> Any:
        """Sample the GP's sites. The prior alone returns f at its inputs, and a GP with data returns None."""
        _require_64_bits()
        setup, values = self._setup, self._parameters()
        with jax.core.eval_context():
            setup.require_unchanged()
        # NumPyro needs the same sites in its untraced runs, where data cannot be told from what the model computed.
        for name, given in self._computed.items():
            numpyro.deterministic(name, recorded(given))
        if self._recipe.y is None:
            return self._function(values)
        y = bind(setup.problem.rows.y, values)
        if setup.samples_function:
            likelihood, known = bind(setup.bound.likelihood, values), jax.tree.map(jnp.asarray, setup.known)
            density = likelihood._log_prob(jnp.asarray(y), self._function(values), known).sum()
        else:
            density = _marginal(values, setup.problem, setup.start)
        if transform := setup.model._transform:
            slopes = transform._log_slope(transform._inverse(jnp.asarray(y)))
            density += jnp.where(setup.problem.rows.real, slopes, 0.0).sum()
        # This is `numpyro.factor`, which cannot find `Unit` if ArviZ, with its lazy import of NumPyro, came first.
        factor = dist.Unit(density)
        numpyro.sample("y", factor, obs=factor.sample(None), infer={"is_auxiliary": True})
        return None

    def _parameters(self) -> list[Array]:
        """Sample each parameter, or record the value that the larger model has computed for it."""
        setup, program = self._setup, self._setup.layout.program
        values = [jnp.zeros(parameter.shape) for parameter in setup.learned]
        for index, parameter in enumerate(setup.learned):
            name, prior = site_name(parameter), parameter.prior
            if parameter.name in self._traced:
                value = as_rows(setup, name, jnp.asarray(self._traced[name], float))
            elif program and parameter.is_derived:
                value = program.run(values[: program.sites]).derived[index - program.sites]
                value = numpyro.deterministic(parameter.name, value) if parameter.name else value
            elif isinstance(prior, Computed) and not parameter.is_dependent:
                value = numpyro.deterministic(name, prior.value)
            else:
                if program and parameter.is_dependent:
                    prior = program.run(values[: program.sites]).priors[index]
                assert prior is not None
                value = numpyro.sample(name, prior.to_event(len(prior.batch_shape)))
            values[index] = jnp.asarray(value, float)
        return values

    def _function(self, values: list[Array]) -> Array:
        has_weights = self._recipe.has_weights
        shape = white_shape(self._setup, has_weights)
        white = numpyro.sample(WHITE, dist.Normal().expand(shape).to_event(len(shape)))
        f: Array = _function(self._setup.problem, values, white, has_weights, True)[0]
        return f if has_weights and len(f) > MOST_RECORDED else jnp.asarray(numpyro.deterministic(FUNCTION, f))

    def _prediction(self, posterior: Posterior, x: Any, *options: Any) -> Prediction:
        prediction, solver = checked_prediction(posterior, x, *options), posterior.setup.plan.solver
        if self._recipe.has_weights and isinstance(solver, HilbertFeatures):
            draw = CentralDraw(posterior)
            check = solver.check_of_prior(draw)
            doubts = solver.beyond_domain(draw, prediction._x), "" if check.passed else check.warning
            for message in filter(None, doubts):
                prediction.warnings += (message,)
                warnings.warn(message, FitWarning, stacklevel=3)
        return prediction

    def predict(
        self,
        samples: Any,
        x: Any,
        *,
        scope: str | None = None,
        component: Components = None,
        derivative: str | int | None = None,
        draws: int | None = None,
    ) -> Prediction:
        """Predict at new inputs, as the mixture over a NumPyro model's draws.

        After `as_numpyro` it is of new observations, as from `Fit.predict`. After `as_numpyro_prior` it is of f.

        Args:
            samples: The draws by site, as from `mcmc.get_samples()` or a guide's `sample_posterior`, or the `MCMC`
                itself. They may be grouped by chain.
            x: The new inputs, in the form that the GP's inputs had.
            scope: The prefix of the `numpyro.handlers.scope` that the GP was called under, or "" for none. It is
                needed only if the draws hold this GP's names more than once.
            component: The name of a term of the kernel, or a list of names, as for `Fit.predict`.
            derivative: A column along which to predict the function's slope, as for `Fit.predict`.
            draws: Thin the mixture to this many draws, which is quicker and rougher. By default all are used.
        """
        posterior, _ = posterior_from(self._recipe, self._setup, samples, scope)
        return self._prediction(posterior, x, component, draws, derivative)

    def sample(self, samples: Any, x: Any, *, scope: str | None = None, latent: bool = False, seed: int = 0) -> Floats:
        """Return one joint draw at new inputs for each of the model's draws, in order, to combine with its other sites.

        Args:
            samples: The model's draws, as for `predict`.
            x: The new inputs.
            scope: The GP's scope, as for `predict`.
            latent: If true, the draws are of f without any `White` term. By default they are of what `predict`
                describes: new observations after `as_numpyro`, and f after `as_numpyro_prior`.
            seed: The seed of the random numbers, 0 by default.

        Returns:
            An array with the leading axes of the draws, and then one for the new inputs.
        """
        posterior, leading = posterior_from(self._recipe, self._setup, samples, scope)
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        drawn = self._prediction(posterior, x, None, None, None)._sample_from(np.arange(len(posterior)), rng, latent)
        return drawn.reshape(leading + drawn.shape[1:])
