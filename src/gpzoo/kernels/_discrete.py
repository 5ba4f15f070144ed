"""Kernels on categories, strings and other objects. Their inputs are codes into a list of levels."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived, untraced
from gpzoo._core.parameters import Floats, Parameter, parameter, whole_number
from gpzoo._core.types import PyTree
from gpzoo._core.wording import listing
from gpzoo._data.inputs import Encoder
from gpzoo.kernels._base import Kernel, Level
from gpzoo.kernels._inner_product import checked_gram
from gpzoo.kernels._substrings import SubstringCounts, common_substrings, spectrum


class Categorical(Level):
    """An independent effect for each level of a category, also called a random effect.

    k(x, x') = amplitude² where the levels are equal in every column, and 0 elsewhere. A level that was not seen in
    training is predicted from the prior.

    Args:
        amplitude: The effects' standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior that suits the size of y.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all that hold text or categories.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Categorical(2.0)(["a"], ["a", "b"]).round(3).tolist()
        [[4.0, 0.0]]
    """

    _seen: int = derived(init=False, role="static")

    _reads_levels: ClassVar[bool] = True
    _features_span_new_rows: ClassVar[bool] = False  # An unseen level has no feature of its own.

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return jnp.asarray(self.amplitude**2 * (x1[:, None] == x2).all(-1))

    def features(self, x: Array) -> Array | None:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        return self.amplitude * jax.nn.one_hot(x[:, 0].astype(int), self._seen) if x.shape[1] == 1 else None

    def _tabulate(self, levels: dict[int, list[str]]) -> Self:
        return self._evolve(_seen=self._seen or len(levels[self._positions[0]]))

    def _name_features(self, encoder: Encoder) -> list[str]:
        return self._indexed(level or "missing" for level in encoder.levels[self._positions[0]])


class Tabulated(Kernel):
    """A kernel that looks its values up in a matrix over the levels of one column."""

    _table: PyTree = derived(init=False)

    _looks_up: ClassVar[bool] = True
    _reads_levels: ClassVar[bool] = True

    def _check_width(self, width: int) -> None:
        if width != 1:
            raise InputError(f"{type(self).__name__} acts on one column, not {width}. Choose it with columns=.")

    def _count(self, levels: list[str]) -> PyTree:
        raise NotImplementedError

    def _tabulate(self, levels: dict[int, list[str]]) -> Self:
        return self._evolve(_table=self._count(levels[self._positions[0]]))

    def _matrix(self) -> Array:
        return jnp.asarray(self._table)

    def _scale(self, matrix: Array, x: Array) -> Array:
        scale = jnp.full(len(x), getattr(self, "amplitude"))  # noqa: B009
        if not getattr(self, "normalize", False):
            return scale
        own = jnp.diag(matrix)[x[:, 0].astype(int)]
        # A string too short to hold any substring has no features, so its row is zero whatever the scale.
        return scale / jnp.sqrt(jnp.where(own > 0, own, 1.0))

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        matrix = self._matrix()
        block = matrix[x1[:, 0].astype(int)][:, x2[:, 0].astype(int)]
        return self._scale(matrix, x1)[:, None] * block * self._scale(matrix, x2)

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        matrix = self._matrix()
        return self._scale(matrix, x) ** 2 * jnp.diag(matrix)[x[:, 0].astype(int)]


class Substring(Tabulated):
    """A kernel under which strings are alike if they share substrings of any length.

    k(x, x') = amplitude² Σ decay^len(s) count(s, x) count(s, x'), over all non-empty substrings s. The shared
    substrings are counted once, by length, so learning `decay` costs little.

    Args:
        amplitude: The scale, in the units of y. A number fixes it, a distribution is its prior, and by default it is
            learned under a prior that suits the size of y.
        decay: The weight of each further letter, above 0 and at most 1. It is learned by default.
        normalize: Whether to divide the sum by √(its value at (x, x) × its value at (x', x')), so that long and short
            strings have the same variance. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The column of x that it acts on, by name or position. By default, the one that holds text.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Substring(1.0, decay=0.5)(["ab"], ["abc"]).round(3).tolist()
        [[1.25]]
    """

    amplitude: Parameter = parameter("amplitude")
    decay: Parameter = parameter("fraction")
    normalize: bool = False

    def _count(self, levels: list[str]) -> SubstringCounts:
        return common_substrings(levels)

    def _matrix(self) -> Array:
        counts, log_decay = self._table, jnp.log(self.decay)
        weights = jnp.exp(log_decay * np.arange(1, len(counts.head) + 1))
        short = (weights[:, None, None] * counts.head).sum(0)
        return jnp.asarray(
            short.at[counts.rows, counts.columns].add(jnp.exp(log_decay * counts.lengths) * counts.counts)
        )


class Spectrum(Tabulated):
    """A kernel under which strings are alike if they share substrings of one length, or k-mers.

    k(x, x') = amplitude² Σ count(s, x) count(s, x'), over the substrings s of that length.

    Args:
        amplitude: The scale, in the units of y. A number fixes it, a distribution is its prior, and by default it is
            learned under a prior that suits the size of y.
        length: The number of letters in a substring. It is 3 by default.
        normalize: Whether to divide the sum by √(its value at (x, x) × its value at (x', x')), so that long and short
            strings have the same variance. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The column of x that it acts on, by name or position. By default, the one that holds text.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Spectrum(1.0, length=2)(["abab"], ["bab"]).round(3).tolist()
        [[3.0]]
    """

    amplitude: Parameter = parameter("amplitude")
    length: int = 3
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("length", whole_number(self.length, "Spectrum's length"))

    def _count(self, levels: list[str]) -> Floats:
        return spectrum(levels, self.length)


class Precomputed(Tabulated):
    """A kernel that you have computed yourself, for graphs, molecules or any other objects.

    k(x, x') = amplitude² gram[x, x'], where x is an object's id.

    Args:
        gram: A positive semidefinite DataFrame with the ids as its index and columns, or a square array for the ids 0,
            1, 2, …. It must hold every id that is fitted or predicted.
        amplitude: The scale, in the units of y. A number fixes it, a distribution is its prior, and by default it is
            learned under a prior that suits the size of y.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The column of x that holds the ids, by name or position. By default, the one that holds text.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Precomputed([[2.0, 1.0], [1.0, 3.0]], columns=0)([1, 0]).tolist()
        [[3.0, 1.0], [1.0, 2.0]]
    """

    gram: pd.DataFrame = untraced()
    amplitude: Parameter = parameter("amplitude")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("gram", checked_gram(self.gram, "Precomputed's gram", "ids"))

    def _count(self, levels: list[str]) -> Floats:
        if absent := [level for level in levels if level not in self.gram.index]:
            raise InputError(f"The ids {listing(absent)} are not in the Gram matrix of {self.name}.")
        return np.asarray(self.gram.loc[levels, levels])
