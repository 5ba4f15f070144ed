"""A GP as an ordinary NumPyro model."""

import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, bind, whole_number
from gpzoo._diagnostics.checked_prediction import checked_prediction
from gpzoo._inference.latent.whitening import prior_root
from gpzoo._inference.problem import TIGHT
from gpzoo._inference.setup import Setup, resolve_latent
from gpzoo._interop.numpyro_draws import FUNCTION, WHITE, Unobserved, posterior_from
from gpzoo._model.binding import BoundModel
from gpzoo._model.declaration import Declaration
from gpzoo._posterior.parts import Components
from gpzoo._posterior.prediction import Prediction
from gpzoo._posterior.prior import without_y

_NOISE_FREE_JITTER = 1e-10


def _require_64_bits() -> None:
    if jnp.result_type(float) != jnp.float64:
        raise InputError("A Gaussian process gives wrong answers in 32 bits. Call numpyro.enable_x64() first.")


def _parameters(bound: BoundModel) -> list[Array]:
    _require_64_bits()
    return [
        jnp.asarray(numpyro.sample(p.name, p.prior.to_event(len(p.prior.batch_shape))), float) for p in bound.learned
    ]


def _function(bound: BoundModel, values: list[Array]) -> Array:
    kernel, mean = jax.tree.map(jnp.asarray, bind((bound.kernel, bound.mean), values))
    x = jnp.asarray(bound.encoder.matrix())
    level, (lower, _) = mean._at(x), prior_root(kernel, x, jnp.ones(len(x), bool), differentiable=True)
    white = numpyro.sample(WHITE, dist.Normal().expand(level.shape).to_event(level.ndim))
    return jnp.asarray(numpyro.deterministic(FUNCTION, level + lower @ white))


def _first_order(function: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """The function, with an error in place of its second derivatives, which the solvers would get wrong."""
    with_gradient = jax.custom_jvp(jax.value_and_grad(function))
    guarded = jax.custom_jvp(function)

    @with_gradient.defjvp
    def refuse(*_: Any) -> NoReturn:
        raise InputError(
            'This density has first derivatives only. Take differences of its gradient, or use latent="mcmc".'
        )

    @guarded.defjvp
    def rule(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Array, Array]:
        value, gradient = with_gradient(primals[0])
        return value, sum((jnp.vdot(*pair) for pair in zip(gradient, tangents[0], strict=True)), jnp.zeros(()))

    return guarded


class NumPyroGP:
    """A GP as a NumPyro model, or as a part of one. Call it within the model, and predict from the model's draws.

    `GP.as_numpyro` and `GP.as_numpyro_prior` return one.
    """

    def __init__(self, run: Callable[[], Any], setup: Callable[[], Setup], has_function: bool) -> None:
        self._run, self._setup, self._has_function = run, setup, has_function
        self.__name__ = "gp"

    def __call__(self) -> Any:
        """Sample the GP's sites. The prior alone returns f at its inputs, and a GP with data returns None."""
        return self._run()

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
        posterior, _ = posterior_from(self._setup(), samples, scope, self._has_function)
        return checked_prediction(posterior, x, component, draws, derivative)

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
        posterior, leading = posterior_from(self._setup(), samples, scope, self._has_function)
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        drawn = checked_prediction(posterior, x, None, None, None)._sample_from(np.arange(len(posterior)), rng, latent)
        return drawn.reshape(leading + drawn.shape[1:])


def joint_model(model: Declaration, x: Any, y: Any, latent: str | None, solver: Any) -> NumPyroGP:
    """The NumPyro model that `GP.as_numpyro` returns."""
    _require_64_bits()
    setup = Setup(model, x, y, resolve_latent(model, latent, solver), "bayes")
    for message in setup.copies_warning():
        warnings.warn(message, FitWarning, stacklevel=3)
    # The caller's sampler cannot start again with jitter after a failure, so noise-free data get it beforehand.
    setup = setup.solved_by(solver, _NOISE_FREE_JITTER * setup.noise_free, pad=False)

    def log_evidence(values: list[Array]) -> Array:
        setup.require_unchanged()
        problem, start = jax.tree.map(jnp.asarray, (setup.problem, setup.start))
        inference = problem.at(values).infer(start, jnp.asarray(TIGHT))
        return jnp.where(inference.converged, inference.log_evidence, jnp.nan)

    # Jitted, so that NumPyro's eager passes over the model cost one compilation and not one for each operation.
    marginal = jax.jit(_first_order(log_evidence))

    def gp() -> None:
        values = _parameters(setup.bound)
        if setup.latent == "mcmc":
            f = _function(setup.bound, values)
            density = (
                bind(setup.bound.likelihood, values)._log_prob(jnp.asarray(setup.y), f, jnp.asarray(setup.extra)).sum()
            )
        else:
            density = marginal(values)
        # This is `numpyro.factor`, which cannot find `Unit` if ArviZ, with its lazy import of NumPyro, came first.
        factor = dist.Unit(density + np.sum(setup.log_jacobian))
        numpyro.sample("y", factor, obs=factor.sample(None), infer={"is_auxiliary": True})

    return NumPyroGP(gp, lambda: setup, setup.latent == "mcmc")


def prior_model(model: Declaration, x: Any) -> NumPyroGP:
    """The part of a NumPyro model that `GP.as_numpyro_prior` returns."""
    _require_64_bits()
    bound = without_y(model, x)
    return NumPyroGP(
        lambda: _function(bound, _parameters(bound)), lambda: Unobserved(model, bound).solved_by("dense"), True
    )
