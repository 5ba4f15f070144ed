"""Kernels that are inner products of finitely many features."""

import math
from collections import Counter
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import (
    Floats,
    Kind,
    Parameter,
    Registry,
    about,
    checked,
    optional_parameter,
    parameter,
    require_function,
    shape_of,
    whole_number,
)
from gpzoo._data.inputs import Encoder, label
from gpzoo.bases import monomials, powers, written
from gpzoo.kernels._base import MOST_FEATURES, FiniteRank, Kernel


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


def checked_gram(table: object, what: str, keys: str) -> pd.DataFrame:
    """Return a user's positive semidefinite table, with the same labels in the same order on both axes."""
    try:
        gram = pd.DataFrame(table).astype(float).rename(index=label, columns=label)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a square table of numbers.") from None
    if not gram.index.is_unique or sorted(gram.index) != sorted(gram.columns):
        raise InputError(f"{what} must have the same {keys}, once each, as its index and its columns.")
    gram = gram.loc[:, gram.index]
    require_semidefinite(gram.to_numpy(), what)
    return gram


class Linear(Kernel):
    """A prior over straight lines and planes through the origin. Add `Constant` for an intercept.

    k(x, x') = amplitude² xᵀAx', where A is `matrix`.

    Args:
        amplitude: The slopes' standard deviation, in the units of y for each unit of x. A number fixes it, a
            distribution is its prior, and by default it is learned under a prior that suits the size of y.
        matrix: A positive semidefinite matrix, or a vector for its diagonal. By default it is the identity. To learn
            it, give a prior over positive vectors, or over positive definite or correlation matrices.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Linear(2.0)([[1.0, 2.0]], [[3.0, 1.0]]).round(3).tolist()
        [[20.0]]
    """

    amplitude: Parameter = parameter("amplitude")
    matrix: Parameter = optional_parameter()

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

    def _slot(self, argument: str, kind: Kind, encoder: Encoder, registry: Registry) -> Parameter:
        is_diagonal = argument == "matrix" and getattr(self.matrix, "event_dim", 0) != 2
        return super()._slot(argument, "weight" if is_diagonal else kind, encoder, registry)

    def _times_matrix(self, x: Array) -> Array:
        matrix = jnp.asarray(1.0 if self.matrix is None else self.matrix)
        return jnp.asarray(self.amplitude**2 * (x @ matrix if matrix.ndim == 2 else x * matrix))

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return self._times_matrix(x1) @ x2.T

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return (self._times_matrix(x) * x).sum(1)

    def features(self, x: Array) -> Array:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        matrix = jnp.asarray(1.0 if self.matrix is None else self.matrix)
        if matrix.ndim < 2:
            return jnp.asarray(self.amplitude * x * jnp.sqrt(matrix))
        eigenvalues, vectors = jnp.linalg.eigh(matrix)
        return jnp.asarray(self.amplitude * x @ (vectors * jnp.sqrt(jnp.maximum(eigenvalues, 0.0))))

    def _name_features(self, encoder: Encoder) -> list[str]:
        # A feature that is a multiple of a column says so, or its weight would be taken for a slope.
        factor = "" if self.matrix is None else "√matrix "
        return self._indexed(factor + name for name in encoder.names(self._positions) if np.ndim(self.matrix) < 2)


class Polynomial(Kernel):
    """A prior over polynomials in the columns of x.

    k(x, x') = amplitude² (xᵀx' + offset)^degree.

    Args:
        amplitude: The scale, in the units of y for each unit of x to the power `degree`. A number fixes it, a
            distribution is its prior, and by default it is learned under a prior that suits the size of y.
        offset: The weight of the lower powers, zero or more, in the units of x squared. It is fixed or learned
            likewise, by default under a prior scaled to x.
        degree: The highest power, a whole number. It is 2 by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Polynomial(1.0, offset=1.0, degree=2)([1.0], [2.0]).round(3).tolist()
        [[9.0]]
    """

    amplitude: Parameter = parameter("amplitude")
    offset: Parameter = parameter("weight")
    degree: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("degree", whole_number(self.degree, "Polynomial's degree"))

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return jnp.asarray(self.amplitude**2 * (x1 @ x2.T + self.offset) ** self.degree)

    def features(self, x: Array) -> Array | None:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        if math.comb(x.shape[1] + self.degree, self.degree) > MOST_FEATURES:
            return None
        # The multinomial theorem, with √offset as the value of the constant factor.
        products = monomials(x, self.degree, one=jnp.sqrt(self.offset))
        ways = [_orderings(product) for product in powers(list(map(str, range(x.shape[1] + 1))), self.degree)]
        return jnp.asarray(self.amplitude * products * np.sqrt(np.array(ways, float)))

    def _name_features(self, encoder: Encoder) -> list[str]:
        labels = []
        for product in powers(["√offset", *encoder.names(self._positions)], self.degree):
            ways = _orderings(product)
            labels.append(f"√{ways} " * (ways > 1) + written(product))
        return self._indexed(labels)

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        return about((x**2).sum(1).mean() or 1.0) if argument == "offset" else about(1.0)


def _orderings(product: Counter[str]) -> int:
    return math.factorial(product.total()) // math.prod(map(math.factorial, product.values()))


class Features(FiniteRank):
    """Bayesian linear regression on basis functions of your choice.

    k(x, x') = amplitude² φ(x)ᵀφ(x'), the covariance of wᵀφ(x) when the weights w are independent and normal.

    Args:
        phi: The basis φ: one of `gpzoo.bases`, or a function from rows of shape (n, d) to features of shape (n, M),
            written with `jax.numpy`.
        amplitude: Each weight's standard deviation, in the units of y for each unit of φ. A number fixes it, a
            distribution is its prior, and by default it is learned under a prior that suits the size of y.
        parameters: A dict of numbers or priors, which `phi` gets by keyword. By default there are none.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import bases, kernels as k
        >>> k.Features(bases.polynomial(2), 1.0)([1.0], [2.0]).round(3).tolist()
        [[7.0]]
    """

    phi: Callable[..., Array]
    amplitude: Parameter = parameter("amplitude")
    parameters: Parameter = optional_parameter(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function(self.phi, self.parameters, "Features' phi")

    def features(self, x: Array) -> Array:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        basis = jnp.asarray(self.phi(x, **(self.parameters or {})), float)
        if basis.ndim not in (1, 2) or len(basis) != len(x):
            raise InputError(f"phi must map rows of shape {x.shape} to ({len(x)}, M), but gave {basis.shape}.")
        return jnp.asarray(self.amplitude * basis.reshape(len(x), -1))

    def _name_features(self, encoder: Encoder) -> list[str]:
        labels = getattr(self.phi, "_labels", None)  # Those of `gpzoo.bases` name their features.
        return self._indexed(labels(encoder.names(self._positions))) if callable(labels) else []
