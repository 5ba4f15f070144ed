"""Correlation matrices from partial correlations, which vary freely and whose priors are independent.

Each variable has a correlation with a first factor, then one with a second factor given the first, and so on (a C-vine:
Lewandowski, Kurowicka and Joe 2009). Any such numbers between −1 and 1 give a valid matrix. The variable at place j has
none with the factors after the j-th, which leaves no rotation free.
"""

from typing import ClassVar, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import betaln
from numpy.typing import NDArray
from numpyro.distributions import constraints

from gpzoo._core.types import AnyArray, Indices

_Floats: TypeAlias = NDArray[np.float64]


class PartialCorrelations(dist.Distribution):  # type: ignore[misc]
    """Independent values ρ with ρ² ~ Beta(a, b). Each has either sign, or is above zero where `low` is 0 and not −1."""

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "a": constraints.positive,
        "b": constraints.positive,
        "low": constraints.real,
    }

    def __init__(self, a: _Floats, b: _Floats, low: _Floats) -> None:
        self.a, self.b, self.low = a, b, low
        super().__init__(batch_shape=np.shape(a), validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, np.ones(self.batch_shape))

    def log_prob(self, value: Array) -> Array:
        size = jnp.where(self.a == 0.5, 1.0, value)  # Its power is zero there, and it may be negative.
        density = (2 * self.a - 1) * jnp.log(size) + (self.b - 1) * jnp.log1p(-(value**2))
        return jnp.asarray(density - betaln(self.a, self.b) + jnp.log(2 / (1 - self.low)))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        shape = self.shape(sample_shape)
        flipped = jax.random.bernoulli(first, shape=shape) & (self.low < 0)
        return jnp.where(flipped, -1, 1) * jnp.sqrt(jax.random.beta(second, self.a, self.b, shape))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> _Floats:
        """`sample` in NumPy, which compiles nothing."""
        return np.where((rng.random(shape) < 0.5) & (self.low < 0), -1, 1) * np.sqrt(rng.beta(self.a, self.b, shape))


def is_full(size: int, rank: int) -> bool:
    """Whether so many factors have as many free numbers as a whole correlation matrix, and so would save nothing."""
    return rank >= size or rank * (2 * size - rank + 1) >= size * (size - 1)


def entries(size: int, rank: int) -> tuple[Indices, ...]:
    """The factor and the variable of each free number. In a full matrix the factors are the variables themselves."""
    return np.triu_indices(size, 1) if is_full(size, rank) else np.triu_indices(rank, 0, size)


def uniform_prior(size: int, rank: int) -> PartialCorrelations:
    """Uniform over full matrices, or else over each variable's loadings in the unit ball.

    Either way, the prior of the matrix does not depend on the order of the variables. The j-th variable's last loading
    takes the length of all those that the rotation has removed, and fixes its factor's sign.
    """
    factor, variable = entries(size, rank)
    if is_full(size, rank):
        return PartialCorrelations(np.full(len(factor), 0.5), (size - factor) / 2, np.full(len(factor), -1.0))
    last, left = factor == variable, rank - factor
    return PartialCorrelations(np.where(last, left / 2, 0.5), np.where(last, 1.0, (left + 1) / 2), last - 1.0)


def correlation_root(values: AnyArray, size: int, rank: int) -> AnyArray:
    """A with AAᵀ the correlation matrix, from NumPy or JAX values along the last axis."""
    xp = values.__array_namespace__()
    factor, variable = entries(size, rank)
    places = np.full((size, size if is_full(size, rank) else rank), len(factor))
    places[variable, factor] = np.arange(len(factor))
    partial = xp.concat([values, xp.zeros((*values.shape[:-1], 1))], axis=-1)[..., places]
    logs = xp.log1p(-(partial**2) * (1 - 1e-15)) / 2
    loadings = partial * xp.exp(logs @ np.triu(np.ones((places.shape[1],) * 2), 1))
    own = xp.exp(logs.sum(-1))[..., None] * np.eye(size)
    return loadings + own if is_full(size, rank) else xp.concat([loadings, own], axis=-1)
