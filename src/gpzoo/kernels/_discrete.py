"""Kernels on categories, strings and other objects. Their inputs are codes into a list of levels."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from gpzoo._core.errors import InputError, listing
from gpzoo._core.nodes import derived, untraced
from gpzoo._core.parameters import Parameter, parameter, whole_number
from gpzoo._data.inputs import label
from gpzoo.kernels._base import Kernel
from gpzoo.kernels._inner_product import require_semidefinite
from gpzoo.kernels._stationary import Level


class Categorical(Level):
    """a² where the levels are equal, in every column. An unseen level is predicted from the prior."""

    _seen: int = derived(init=False, role="static")

    _reads: ClassVar[str | None] = "codes"

    def covariance(self, x1: Array, x2: Array) -> Array:
        return jnp.asarray(self.amplitude**2 * (x1[:, None] == x2).all(-1))

    def features(self, x: Array) -> Array | None:
        return self.amplitude * jax.nn.one_hot(x[:, 0].astype(int), self._seen) if x.shape[1] == 1 else None

    def _tabulate(self, levels: dict[int, list[str]]) -> Self:
        return self._evolve(_seen=self._seen or len(levels[self._positions[0]]))


class Tabulated(Kernel):
    """A kernel that looks its values up in a matrix over the levels of one column."""

    _table: Any = derived(init=False)

    _looks_up: ClassVar[bool] = True
    _reads: ClassVar[str | None] = "codes"

    def _check_width(self, width: int) -> None:
        if width != 1:
            raise InputError(f"{type(self).__name__} acts on one column, not {width}. Choose it with columns=.")

    def _count(self, levels: list[str]) -> Any:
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
        matrix = self._matrix()
        block = matrix[x1[:, 0].astype(int)][:, x2[:, 0].astype(int)]
        return self._scale(matrix, x1)[:, None] * block * self._scale(matrix, x2)

    def variance(self, x: Array) -> Array:
        matrix = self._matrix()
        return self._scale(matrix, x) ** 2 * jnp.diag(matrix)[x[:, 0].astype(int)]


class Substring(Tabulated):
    """a² Σ_s decay^len(s) count_s(x) count_s(x'), over all non-empty substrings s.

    The common substrings are counted once, by length, so the kernel is then a polynomial in `decay`. With `normalize`
    it is divided by √(k(x, x) k(x', x')).
    """

    amplitude: Parameter = parameter("amplitude")
    decay: Parameter = parameter("fraction")
    normalize: bool = False

    def _count(self, levels: list[str]) -> Any:
        from gpzoo.kernels._substrings import common_substrings

        return common_substrings(levels)

    def _matrix(self) -> Array:
        counts, log_decay = self._table, jnp.log(self.decay)
        weights = jnp.exp(log_decay * np.arange(1, len(counts.head) + 1))
        short = (weights[:, None, None] * counts.head).sum(0)
        return jnp.asarray(
            short.at[counts.rows, counts.columns].add(jnp.exp(log_decay * counts.lengths) * counts.counts)
        )


class Spectrum(Tabulated):
    """a² Σ_s count_s(x) count_s(x'), over the substrings s of one length."""

    amplitude: Parameter = parameter("amplitude")
    length: int = 3
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("length", whole_number(self.length, "Spectrum's length"))

    def _count(self, levels: list[str]) -> Any:
        from gpzoo.kernels._substrings import spectrum

        return spectrum(levels, self.length)


class Precomputed(Tabulated):
    """a² times a Gram matrix, looked up by an id column: for graphs and other objects.

    `gram` is a DataFrame with the ids as its index and columns, or a square array for the ids 0, 1, 2, …
    """

    gram: Any = untraced()
    amplitude: Parameter = parameter("amplitude")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            gram = pd.DataFrame(self.gram).astype(float).rename(index=label, columns=label)
        except (TypeError, ValueError):
            raise InputError("Precomputed's gram must be a square table of numbers.") from None
        if not gram.index.is_unique or sorted(gram.index) != sorted(gram.columns):
            raise InputError("Precomputed's gram must have the same ids, once each, as its index and its columns.")
        self._set("gram", gram.loc[:, gram.index])
        require_semidefinite(self.gram.to_numpy(), "Precomputed's gram")

    def _count(self, levels: list[str]) -> Any:
        if absent := [level for level in levels if level not in self.gram.index]:
            raise InputError(f"The ids {listing(absent)} are not in the Gram matrix of {self.name}.")
        return self.gram.loc[levels, levels].to_numpy()
