"""What every kernel is."""

from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any, ClassVar, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import Floats, Parametric, about, unitless_default
from gpzoo._data.inputs import Columns, as_columns, column_spread

MAX_DEPTH = 50
MAX_PARTS = 1000


class Kernel(Parametric):
    """A covariance function.

    To add one, subclass this, declare each parameter with `parameter`, and write `covariance` with `jax.numpy`.
    """

    name: str | None = field(default=None, kw_only=True)
    columns: Columns = field(default=None, kw_only=True)
    _positions: tuple[int, ...] = derived(init=False, role="static")

    stationary: ClassVar[bool] = False
    """Whether k depends on x − x' alone, which lets the grid solver serve it."""
    _reads: ClassVar[str | None] = "numbers"
    """What its own formula takes from x: "numbers", "codes" of levels, or nothing."""
    _looks_up: ClassVar[bool] = False
    """Whether its values come from a table over the levels, which grows with their square."""
    __array_ufunc__: ClassVar[None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("columns", as_columns(self.columns))
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip() and "/" not in self.name):
            raise InputError(f'A kernel\'s name must be text without "/", not {self.name!r}.')
        if self._depth() > MAX_DEPTH or sum(1 for _ in self._walk()) > MAX_PARTS:
            raise InputError(f"A kernel may nest {MAX_DEPTH} deep and have {MAX_PARTS} parts; this one is larger.")

    def covariance(self, x1: Array, x2: Array) -> Array:
        """The (n, m) matrix k(x1ᵢ, x2ⱼ) for rows of shape (n, d) and (m, d)."""
        raise InputError(f"{type(self).__name__} must define covariance(self, x1, x2).")

    def variance(self, x: Array) -> Array:
        """k(xᵢ, xᵢ) for each row."""
        return jax.vmap(lambda row: self.covariance(row[None], row[None])[0, 0])(x)

    def features(self, x: Array) -> Array | None:
        """An (n, M) matrix Φ with k = ΦΦᵀ, if there is one. It lets the feature solver serve this kernel."""
        return None

    def __call__(self, x1: Any, x2: Any = None) -> Floats:
        """The Gram matrix, once every parameter is a number. A left-out amplitude counts as 1.

        `White` adds to the diagonal only where the rows are the same observations: `x2` is left out, or is `x1`.
        """
        from gpzoo.kernels._binding import evaluate

        return evaluate(self, x1, None if x2 is x1 else x2)

    def diag(self, x: Any) -> Floats:
        """The diagonal of `self(x)`."""
        from gpzoo.kernels._binding import evaluate

        return evaluate(self, x, None, diagonal=True)

    def __add__(self, other: Any) -> "Kernel":
        from gpzoo.kernels._algebra import add

        return add(self, other)

    def __radd__(self, other: Any) -> "Kernel":
        return self.__add__(other)

    def __mul__(self, other: Any) -> "Kernel":
        from gpzoo.kernels._algebra import multiply

        return multiply(self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return self.__mul__(other)

    def __sub__(self, other: Any = None) -> NoReturn:
        raise InputError(
            "A difference of kernels, or a negated one, need not be positive semidefinite, so it is not a kernel."
        )

    __rsub__ = __neg__ = __sub__

    # What follows is the library's view of a kernel that is bound to data: x is the whole encoded matrix.

    def _own(self, x: Array) -> Array:
        if self._positions == tuple(range(x.shape[1])):  # Indexing would cost time to trace, and a copy.
            return x
        return x[:, np.array(self._positions or (), int)]

    def _gram(self, x1: Array, x2: Array) -> Array:
        """The covariance of the function, without white noise."""
        return self.covariance(self._own(x1), self._own(x2))

    def _diagonal(self, x: Array) -> Array:
        return self.variance(self._own(x))

    def _nugget(self, x: Array) -> Array:
        """The variance that an observation shares with no other."""
        return jnp.zeros(len(x))

    def _features(self, x: Array) -> Array | None:
        return self.features(self._own(x))

    def _children(self) -> tuple["Kernel", ...]:
        return ()

    def _map(self, change: Callable[["Kernel"], "Kernel"]) -> Self:
        """This kernel with each child changed."""
        return self

    def _walk(self) -> Iterator["Kernel"]:
        yield self
        for child in self._children():
            yield from child._walk()

    def _depth(self) -> int:
        return 1 + max((child._depth() for child in self._children()), default=0)

    def _check_width(self, width: int) -> None:
        """Refuse parameters that do not suit this many columns."""

    def _default_prior(self, argument: str, kind: str, x: Floats) -> dist.Distribution:
        """The prior of a left-out parameter, from this kernel's training columns."""
        if kind != "lengthscale" or not x.size:
            return unitless_default(kind)
        varying = np.ptp(x, axis=0) > 0
        sd, width = column_spread(x), max(varying.sum(), 1)
        # Distances grow as √d. A single column usually has more detail than its range suggests.
        shrink = 0.5 if width == 1 else 1.0
        if getattr(self, "ard", False) or shape_of(getattr(self, argument)):
            return about(shrink * np.sqrt(width) * sd, 1.25)
        return about(shrink * (np.linalg.norm(sd[varying]) or 1.0), 1.25)

    def _tabulate(self, levels: dict[int, list[str]]) -> Self:
        """This kernel with whatever it looks up computed for these levels."""
        return self._map(lambda child: child._tabulate(levels))


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape of a parameter as the user gave it."""
    if isinstance(value, dist.Distribution):
        return tuple(value.shape())
    return (len(value),) if isinstance(value, tuple) else np.shape(value)
