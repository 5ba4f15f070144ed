"""The interface that every solver offers to every inference method."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.nodes import Node
from gpzoo.kernels import Kernel

IGNORED = 1e60
"""The variance of a padding row: so large that the row says nothing."""
LEAST_PIVOT = 1e-14
"""A pivot this small beside the prior variance has no correct digits, so the factorisation counts as failed."""
LOG_2PI = float(np.log(2 * np.pi))

Predictor: TypeAlias = Callable[[Kernel, Array, bool], tuple[Array, Array]]
"""From a kernel (or one component of it), new rows and `joint` to the mean, and the variance or covariance."""

constant = jax.lax.stop_gradient


@jax.custom_jvp
def with_gradient(value: Array, surrogate: Array) -> Array:
    """`value`, with the first derivatives of `surrogate`, whose own value is never computed.

    This is how a hand-written reverse rule is stated: the surrogate is Σ (known cotangent) × (live input).
    """
    return value


@with_gradient.defjvp
def _with_gradient_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return primals[0], tangents[1]


class Density(NamedTuple):
    value: Array
    error: Array | float = 0.0
    """The solver's estimate of its own error, as a multiple of what it tolerates."""


def guarded(value: Array, error: Array) -> Density:
    """The density of a solver that estimates its error: NaN once that is a thousand times what is tolerated."""
    error = jnp.where(jnp.isfinite(value + error), error, jnp.inf)
    return Density(jnp.where(error <= 1e3, value, jnp.nan), error)


class Factor:
    """A factorisation of K + diag(d)."""

    log_det: Array

    def solve(self, v: Array) -> Array:
        """(K + D)⁻¹ v, for v of shape (n,) or (n, k)."""
        raise NotImplementedError

    def inverse_diagonal(self) -> Array:
        raise NotImplementedError


class Covariance:
    """The prior covariance at the training rows, for one value of the parameters. It lives inside one trace.

    Subclasses see the smooth part of the kernel. White noise and jitter, the nugget, are added to d here.
    """

    def __init__(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool = False) -> None:
        self.kernel, self.x = kernel, x
        self.differentiable = differentiable
        """Whether factors must support automatic differentiation. `log_density` always has a gradient."""
        self.diagonal = kernel._diagonal(x)
        self.nugget = kernel._nugget(x) + jitter * self.diagonal
        self.unexplained: Array | float = 0.0
        """Prior variance that an approximation leaves out, and pays for in its bound."""
        self.last_factor: Factor | None = None
        """The one that `log_density` made, if the solver offers it for reuse. It has no gradient."""

    def times(self, v: Array) -> Array:
        return self._times(v) + self.nugget * v

    def factor(self, d: Array) -> Factor:
        return self._factor(d + self.nugget)

    def smooth(self, factor: Factor, r: Array) -> tuple[Array, Array]:
        """α = (K + D)⁻¹ r, and the posterior mean Kα."""
        alpha = factor.solve(r)
        return alpha, self.times(alpha)

    def log_density(self, r: Array, d: Array) -> Density:
        """log N(r | 0, K + D), less the price of what is unexplained."""
        return self._less_unexplained(self._log_density(r, d + self.nugget), d)

    def log_value(self, r: Array, d: Array) -> Density:
        """`log_density` without its gradient, which is cheaper. It may be mapped over many parameters at once.

        A value that has lost accuracy is not computed again by another solver: its `error` is above 1.
        """
        return self._less_unexplained(self._log_value(r, d + self.nugget), d)

    def _less_unexplained(self, density: Density, d: Array) -> Density:
        if isinstance(self.unexplained, float):
            return density
        return density._replace(value=density.value - 0.5 * (self.unexplained / (d + self.nugget)).sum())

    def predictor(self, r: Array, d: Array) -> Predictor:
        """The function at new rows, given r = f + noise of variance d."""
        return self._predictor(r, d + self.nugget)

    def _times(self, v: Array) -> Array:
        raise NotImplementedError

    def _factor(self, d: Array) -> Factor:
        raise NotImplementedError

    def _log_density(self, r: Array, d: Array) -> Density:
        raise NotImplementedError

    def _log_value(self, r: Array, d: Array) -> Density:
        raise NotImplementedError

    def _predictor(self, r: Array, d: Array) -> Predictor:
        factor = self._factor(d)
        alpha = factor.solve(r)

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            cross = kernel._gram(self.x, new)
            return cross.T @ alpha, prior(kernel, new, joint) - inner(*self._halves(factor, cross), joint)

        return predict

    def _halves(self, factor: Any, cross: Array) -> tuple[Array, Array]:
        """A and B with AᵀB = crossᵀ (K + D)⁻¹ cross."""
        return cross, factor.solve(cross)


def prior(kernel: Kernel, new: Array, joint: bool) -> Array:
    return kernel._gram(new, new) if joint else kernel._diagonal(new)


def inner(a: Array, b: Array, joint: bool) -> Array:
    """AᵀB, or its diagonal."""
    return a.T @ b if joint else (a * b).sum(0)


def gaussian(quadratic: Array, log_det: Array, n: int) -> Array:
    return -0.5 * (quadratic + log_det + n * LOG_2PI)


def by_row(values: Array, like: Array) -> Array:
    """One value for each row, shaped to multiply a vector or a matrix."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


class Solver(Node):
    """What a solver knows of the training rows before it sees any parameter."""

    name: ClassVar[str]
    is_wide: ClassVar[bool] = False
    """Whether a prediction holds a column of n numbers for each new point."""
    estimates_error: ClassVar[bool] = False
    """Whether it can lose accuracy where the dense solver would not, and reports that as `Density.error`."""
    uses_blas: ClassVar[bool] = True
    has_weights: ClassVar[bool] = False
    """Whether it works on the weights of the kernel's own features, exactly."""

    def saved(self) -> dict[str, Any]:
        """The arrays that a saved fit must keep to rebuild this solver, by name."""
        return {}

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        raise NotImplementedError
