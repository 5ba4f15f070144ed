"""Basis functions for `kernels.Features`. Each maps rows of shape (n, d) to features of shape (n, M)."""

import itertools
from collections import Counter
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import checked, whole_number

__all__ = ["gaussian", "polynomial", "sigmoid"]


def monomials(x: Array, degree: int, one: Array | float = 1.0) -> Array:
    """Return every product of `degree` factors from `one` and the columns."""
    factors = jnp.column_stack([jnp.full(len(x), one), x])
    choices = np.array(list(itertools.combinations_with_replacement(range(factors.shape[1]), degree)), int)
    products = jnp.ones((len(x), len(choices)))
    for chosen in choices.T:
        products *= factors[:, chosen]
    return products


def powers(factors: list[str], degree: int) -> list[Counter[str]]:
    """Return the power of each factor in each of `monomials`, given the names of `one` and of the columns."""
    return list(map(Counter, itertools.combinations_with_replacement(factors, degree)))


def written(product: Counter[str]) -> str:
    """Return a product of powers as text, such as "a^2 b". A factor without a name is left out."""
    return " ".join(name + f"^{power}" * (power > 1) for name, power in product.items() if name and power) or "1"


@dataclass(frozen=True)
class polynomial:
    """A basis of powers, for polynomial regression.

    Its features are all products of the columns up to `degree`, lowest first: 1, x, x², … for one column.

    Args:
        degree: The highest power, a whole number from 0 up.

    Example:
        >>> from gpzoo import bases
        >>> bases.polynomial(2)([3.0]).tolist()
        [[1.0, 3.0, 9.0]]
    """

    degree: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", whole_number(self.degree, "The degree of a polynomial basis", least=0))

    def __call__(self, x: ArrayLike) -> Array:
        """Return the (n, M) features of x, which has shape (n,) or (n, d)."""
        with jax.enable_x64(True):
            return monomials(_rows(x), self.degree)

    def _labels(self, columns: list[str]) -> list[str]:
        return [written(product) for product in powers(["", *columns], self.degree)]


@dataclass(frozen=True)
class _Local:
    centres: ArrayLike
    width: float

    def __post_init__(self) -> None:
        centres = checked(self.centres, "real", "centres")
        width = checked(self.width, "positive", "The width of a basis", vector=False)
        if not isinstance(centres, np.ndarray) or centres.ndim > 2 or not centres.size or not isinstance(width, float):
            raise InputError("A basis takes centres of shape (M,) or (M, d), and a number for its width.")
        # Tuples compare by value, so equal bases share compiled code.
        object.__setattr__(self, "centres", tuple(map(tuple, centres.reshape(len(centres), -1).tolist())))
        object.__setattr__(self, "width", width)

    def _labels(self, columns: list[str]) -> list[str]:
        return ["at " + ", ".join(f"{value:.10g}" for value in centre) for centre in np.array(self.centres)]

    def _offsets(self, x: ArrayLike) -> Array:
        rows, centres = _rows(x), np.array(self.centres)
        if centres.shape[1] != rows.shape[1]:
            raise InputError(f"The basis has centres in {centres.shape[1]} dimensions, and x has {rows.shape[1]}.")
        return jnp.asarray((rows[:, None] - centres) / self.width)


class gaussian(_Local):
    """A basis of smooth bumps, also called radial basis functions.

    The feature for each centre c is exp(−|x − c|² / (2 width²)).

    Args:
        centres: The M centres c, in the units of x, with shape (M,) for one column or (M, d) for several.
        width: Each bump's standard deviation, in the units of x.

    Example:
        >>> import numpy as np
        >>> from gpzoo import bases
        >>> np.asarray(bases.gaussian([0.0, 1.0], width=1.0)([0.0])).round(3).tolist()
        [[1.0, 0.607]]
    """

    def __call__(self, x: ArrayLike) -> Array:
        """Return the (n, M) features of x, which has shape (n,) or (n, d)."""
        with jax.enable_x64(True):
            return jnp.exp(-0.5 * (self._offsets(x) ** 2).sum(-1))


class sigmoid(_Local):
    """A basis of smooth steps.

    The feature for each centre c is 1 / (1 + exp(−(x − c) / width)). Over several columns it is the product of those.

    Args:
        centres: The M centres c, in the units of x, with shape (M,) for one column or (M, d) for several.
        width: The distance over which a step rises, in the units of x.

    Example:
        >>> import numpy as np
        >>> from gpzoo import bases
        >>> np.asarray(bases.sigmoid([0.0, 1.0], width=1.0)([0.0])).round(3).tolist()
        [[0.5, 0.269]]
    """

    def __call__(self, x: ArrayLike) -> Array:
        """Return the (n, M) features of x, which has shape (n,) or (n, d)."""
        with jax.enable_x64(True):
            return jax.nn.sigmoid(self._offsets(x)).prod(-1)


def _rows(x: ArrayLike) -> Array:
    rows = jnp.asarray(x, float)
    return rows.reshape(len(rows), -1)
