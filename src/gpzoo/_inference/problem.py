"""A model bound to its data, as compiled code sees it: the structure is static, and every number is an argument."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._core.nodes import Node, traced
from gpzoo._core.parameters import Slot, bind
from gpzoo._core.types import AnyArray
from gpzoo._inference.latent.base import Inference, Method, Rows, Sites
from gpzoo._inference.solvers.base import Solver
from gpzoo._model.coordinates import Layout, Space
from gpzoo.kernels import Kernel
from gpzoo.likelihoods import Likelihood
from gpzoo.means import _Mean

TIGHT = 1e-7
"""The tolerance of Laplace's and EP's iterations wherever their result is reported or optimised."""
LOOSE = 2e-4
"""Their tolerance while sampling. The evidence is stationary in the sites, so this leaves it right to about 1e-4."""


class Problem(Node):
    method: type[Method]
    cross_validated: bool
    kernel: Kernel = traced()
    mean: _Mean = traced()
    likelihood: Likelihood = traced()
    layout: Layout = traced()
    solver: Solver = traced()
    rows: Rows = traced()
    jitter: AnyArray = traced()

    def at(self, values: Sequence[AnyArray], differentiable: bool = False, gradient: bool = True) -> Method:
        # Inside a larger NumPyro model, x and y may be parameters too.
        kernel, mean, likelihood, rows = bind((self.kernel, self.mean, self.likelihood, self.rows), values)
        kernel = self.following(kernel, rows.x)
        return self.method(
            kernel, mean._at(rows.x), likelihood, rows, self.solver, self.jitter, differentiable, gradient
        )

    def following(self, kernel: Kernel, x: Array) -> Kernel:
        """The kernel with any approximation in it moved to the training rows x, if those are parameters."""
        return self.solver.moved_to(kernel, x) if isinstance(self.rows.x, Slot) else kernel


def log_prior(problem: Problem, space: Space, v: Array) -> tuple[Array, Array]:
    """θ, and what the prior and the change of variables add to the objective."""
    return space.log_prior(problem.layout, v)


def potential(problem: Problem, space: Space, v: Array, start: Sites, tolerance: Array) -> tuple[Array, Inference]:
    """What optimisers minimise and NUTS rolls on."""
    theta, prior = log_prior(problem, space, v)
    values = problem.layout.values(theta)
    inference = problem.at(values).infer(start, tolerance)
    score = inference.log_evidence
    if problem.cross_validated:
        score = problem.at(values, differentiable=True).cross_validation(inference.sites)
        score = jnp.where(jnp.isfinite(jax.lax.stop_gradient(inference.log_evidence)), score, jnp.nan)
    return -(score + prior), inference


@jax.jit  # So that the optimiser and the sampler share one trace.
def potential_and_gradient(
    problem: Problem, space: Space, v: Array, start: Sites, tolerance: Array
) -> tuple[Array, Array, Inference]:
    (value, inference), gradient = jax.value_and_grad(potential, 2, has_aux=True)(problem, space, v, start, tolerance)
    return value, gradient, inference
