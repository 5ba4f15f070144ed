"""Kernels that are inner products of finitely many features."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Parameter, about, checked, parameter, require_function, whole_number
from gpzoo.bases import monomials
from gpzoo.kernels._base import Kernel, shape_of

MOST_FEATURES = 20_000
"""Beyond this a feature map is never built: it would be no cheaper than the Gram matrix."""


def require_semidefinite(matrix: Floats, what: str) -> None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
        raise InputError(f"{what} must be a square matrix of finite numbers; it has shape {matrix.shape}.")
    if np.abs(matrix - matrix.T).max() > 1e-10 * np.abs(matrix).max():
        raise InputError(f"{what} is not symmetric, so the kernel would not be valid.")
    eigenvalues = np.linalg.eigvalsh(matrix)
    if eigenvalues[0] < -1e-10 * abs(eigenvalues[-1]):
        raise InputError(
            f"{what} has the eigenvalue {eigenvalues[0]:.3g}. It must be positive semidefinite for a valid kernel."
        )


class Linear(Kernel):
    """a² xᵀAx'. A is the identity, a positive semidefinite `matrix`, or a vector for its diagonal.

    To learn A, give a prior over positive vectors, or over positive definite or correlation matrices.
    """

    amplitude: Parameter = parameter("amplitude")
    matrix: Parameter = parameter("real", vector=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(shape_of(self.matrix)) < 2:
            checked(self.matrix, "weight", "The diagonal of Linear's matrix")
        elif not isinstance(self.matrix, dist.Distribution):
            require_semidefinite(self.matrix, "Linear's matrix")
        elif self.matrix.support not in (dist.constraints.positive_definite, dist.constraints.corr_matrix):
            raise InputError("The prior of Linear's matrix must keep it positive semidefinite, as Wishart and LKJ do.")

    def _check_width(self, width: int) -> None:
        if shape_of(self.matrix) not in ((), (width,), (width, width)):
            raise InputError(f"{self.name}.matrix has shape {shape_of(self.matrix)}, for {width} columns.")

    def _times_matrix(self, x: Array) -> Array:
        matrix = jnp.asarray(1.0 if self.matrix is None else self.matrix)
        return jnp.asarray(self.amplitude**2 * (x @ matrix if matrix.ndim == 2 else x * matrix))

    def covariance(self, x1: Array, x2: Array) -> Array:
        return self._times_matrix(x1) @ x2.T

    def variance(self, x: Array) -> Array:
        return (self._times_matrix(x) * x).sum(1)

    def features(self, x: Array) -> Array:
        matrix = jnp.asarray(1.0 if self.matrix is None else self.matrix)
        if matrix.ndim < 2:
            return jnp.asarray(self.amplitude * x * jnp.sqrt(matrix))
        eigenvalues, vectors = jnp.linalg.eigh(matrix)
        return jnp.asarray(self.amplitude * x @ (vectors * jnp.sqrt(jnp.maximum(eigenvalues, 0.0))))


class Polynomial(Kernel):
    """a² (xᵀx' + offset)^degree."""

    amplitude: Parameter = parameter("amplitude")
    offset: Parameter = parameter("weight")
    degree: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("degree", whole_number(self.degree, "Polynomial's degree"))

    def covariance(self, x1: Array, x2: Array) -> Array:
        return jnp.asarray(self.amplitude**2 * (x1 @ x2.T + self.offset) ** self.degree)

    def features(self, x: Array) -> Array | None:
        if math.comb(x.shape[1] + self.degree, self.degree) > MOST_FEATURES:
            return None
        # The multinomial theorem, with √offset as the value of the constant factor.
        products, powers = monomials(x, self.degree, one=jnp.sqrt(self.offset))
        counts = [math.factorial(self.degree) / math.prod(map(math.factorial, row)) for row in powers]
        return jnp.asarray(self.amplitude * products * np.sqrt(counts))

    def _default_prior(self, argument: str, kind: str, x: Floats) -> dist.Distribution:
        return about((x**2).sum(1).mean() or 1.0) if argument == "offset" else about(1.0)


class Features(Kernel):
    """a² φ(x)ᵀφ(x'): a linear model in the basis φ, with weights of prior sd a.

    `phi` maps rows (n, d) to features (n, M) with `jax.numpy`. It gets `parameters`, numbers or priors, by keyword.
    """

    phi: Callable[..., Any]
    amplitude: Parameter = parameter("amplitude")
    parameters: Parameter = parameter("real", vector=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function(self.phi, self.parameters, "Features' phi")

    def features(self, x: Array) -> Array:
        basis = jnp.asarray(self.phi(x, **(self.parameters or {})), float)
        if basis.ndim not in (1, 2) or len(basis) != len(x):
            raise InputError(f"phi must map rows of shape {x.shape} to ({len(x)}, M), but gave {basis.shape}.")
        return jnp.asarray(self.amplitude * basis.reshape(len(x), -1))

    def covariance(self, x1: Array, x2: Array) -> Array:
        return self.features(x1) @ self.features(x2).T

    def variance(self, x: Array) -> Array:
        return (self.features(x) ** 2).sum(1)
