"""A GP as an ordinary NumPyro model."""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import bind
from gpzoo._inference.latent.whitening import prior_root
from gpzoo._inference.problem import TIGHT
from gpzoo._inference.setup import Setup, resolve_latent
from gpzoo._model.binding import BoundModel
from gpzoo._model.declaration import Declaration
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
    white = numpyro.sample("f_white", dist.Normal().expand(level.shape).to_event(level.ndim))
    return jnp.asarray(numpyro.deterministic("f", level + lower @ white))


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


def joint_model(model: Declaration, x: Any, y: Any, latent: str | None, solver: Any) -> Callable[[], None]:
    """The NumPyro model that `GP.as_numpyro` returns."""
    _require_64_bits()
    setup = Setup(model, x, y, resolve_latent(model, latent, solver), "bayes")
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

    return gp


def prior_model(model: Declaration, x: Any) -> Callable[[], Array]:
    """The part of a NumPyro model that `GP.as_numpyro_prior` returns."""
    _require_64_bits()
    bound = without_y(model, x)
    return lambda: _function(bound, _parameters(bound))
