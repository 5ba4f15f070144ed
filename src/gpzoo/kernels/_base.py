"""What every kernel is, and the kernels that its `+` and `*` build."""

import functools
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived, is_built_in, traced
from gpzoo._core.parameters import (
    DOMAINS,
    Floats,
    Kind,
    Parameter,
    Parametric,
    Registry,
    about,
    checked,
    parameter,
    shape_of,
)
from gpzoo._core.types import Inputs
from gpzoo._data.inputs import Columns, Encoder, as_columns, column_spread
from gpzoo._native.markov import Block, feature_products
from gpzoo.kernels._evaluation import evaluate

_T = TypeVar("_T")

MAX_DEPTH = 50
MAX_PARTS = 1000
MOST_FEATURES = 20_000
"""Beyond this a feature map is never built: it would be no cheaper than the Gram matrix."""


class Kernel(Parametric):
    """A covariance function: the prior over functions that a Gaussian process puts on f.

    k(x, x') is the covariance of f(x) and f(x'). Kernels combine by `+` and `*`, with each other and with positive
    numbers. To add one, subclass this, declare each parameter with `parameter`, and write `covariance` with
    `jax.numpy`.

    `variance`, `features` and `stationary` are optional shortcuts that make a fit faster. A subclass that overrides
    `covariance` does not inherit them, since they were written for another formula; it may state its own.

    Args:
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> import jax.numpy as jnp
        >>> from gpzoo import kernels as k
        >>> class Brownian(k.Kernel):
        ...     amplitude: k.Parameter = k.parameter("amplitude")
        ...
        ...     def covariance(self, x1, x2):
        ...         return self.amplitude**2 * jnp.minimum(x1, x2.T)
        >>> Brownian(2.0)([1.0, 3.0]).tolist()
        [[4.0, 4.0], [4.0, 12.0]]
    """

    name: str | None = field(default=None, kw_only=True)
    columns: Columns = field(default=None, kw_only=True)
    _positions: tuple[int, ...] = derived(init=False, role="static")

    stationary: ClassVar[bool] = False
    """Whether k depends on x − x' alone, which lets the grid solver serve it."""
    _reads: ClassVar[bool] = True
    """Whether its own formula takes any column of x."""
    _reads_levels: ClassVar[bool] = False
    """Whether it takes them as codes into a list of levels, and not as numbers."""
    _looks_up: ClassVar[bool] = False
    """Whether its values come from a table over the levels, which grows with their square."""
    _is_white: ClassVar[bool] = False
    """Whether it adds noise to each observation, which `_nugget` gives."""
    _features_span_new_rows: ClassVar[bool] = True
    """Whether the features made for the training rows give the whole covariance at any other row."""
    _takes_default_name: ClassVar[bool] = True
    __array_ufunc__: ClassVar[None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("columns", as_columns(self.columns))
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip() and "/" not in self.name):
            raise InputError(f'A kernel\'s name must be text without "/", not {self.name!r}.')
        if self._depth() > MAX_DEPTH or sum(1 for _ in self._walk()) > MAX_PARTS:
            raise InputError(f"A kernel may nest {MAX_DEPTH} deep and have {MAX_PARTS} parts; this one is larger.")

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix k(x1ᵢ, x2ⱼ). Inside it, every parameter is a JAX array.

        Args:
            x1: The kernel's own columns for n rows, of shape (n, d).
            x2: The same for m rows.
        """
        raise InputError(f"{type(self).__name__} must define covariance(self, x1, x2).")

    def variance(self, x: Array) -> Array:
        """Return k(xᵢ, xᵢ) for each row, without white noise. By default it comes from `covariance`.

        Args:
            x: The kernel's own columns, of shape (n, d).
        """
        return jax.vmap(lambda row: self.covariance(row[None], row[None])[0, 0])(x)

    def features(self, x: Array) -> Array | None:
        """Return an (n, M) matrix Φ with k = ΦΦᵀ, which lets the feature solver serve the kernel, or by default None.

        Args:
            x: The kernel's own columns, of shape (n, d).
        """
        return None

    def __call__(self, x1: Inputs, x2: Inputs = None) -> Floats:
        """Return the Gram matrix, once every parameter is a number. A left-out amplitude counts as 1.

        Args:
            x1: The inputs of the matrix's rows: a list, an array or a DataFrame.
            x2: The inputs of its columns. By default they are `x1`. `White` adds to the diagonal only then, or when
                `x2` is the very object `x1`, since only then are they the same observations.
        """
        return evaluate(self, x1, None if x2 is x1 else x2)

    def diag(self, x: Inputs) -> Floats:
        """Return the diagonal of `self(x)`, without making the matrix.

        Args:
            x: The inputs: a list, an array or a DataFrame.
        """
        return evaluate(self, x, None, diagonal=True)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        if not isinstance(other, numbers.Real):
            return _joined(Sum, self, other)
        constant = checked(other, "weight", "A number added to a kernel", vector=False)
        return _joined(Sum, self, Constant(math.sqrt(constant))) if constant else self

    def __mul__(self, other: Parameter) -> "Kernel":
        if isinstance(other, Kernel):
            return _joined(Product, self, other)
        if isinstance(other, numbers.Real) and not float(other) > 0:
            raise InputError(f"A kernel times {other} is not a kernel: the factor must be positive, as variances are.")
        return Scaled(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: object = None) -> NoReturn:
        raise InputError(
            "A difference of kernels, or a negated one, need not be positive semidefinite, so it is not a kernel."
        )

    __rsub__ = __neg__ = __sub__

    # What follows is the library's view of a kernel that is bound to data: x is the whole encoded matrix.

    def _shortcut(self, name: str) -> Any:
        """The attribute of this name, or None if there is none or it was written for a formula since overridden.

        A kernel states its own fast forms, and solvers ask for them through here, so none needs to know its class.
        They are `variance`, `features` and `stationary`, and these:

        - `_markov(x)`: the blocks of a state-space model, or None;
        - `_terms()`: the kernels whose sum it is;
        - `_series(x, half_width, m)`: features that approximate the kernel, for x measured from the centre of a box;
        - `_series_tail(half_width, m)`: the share of the variance at frequencies too high for that series;
        - `_of_differences(differences)`: the covariance of pairs of rows, from their differences in each coordinate;
        - `_gaussian_form(x)`: (X, w, v) such that k = v exp(−Σ w (X − X')²), or None;
        - `_distributes`: whether a rule distributes over sums, so that a term within it is a component of the whole.
        """
        classes = [vars(each) for each in type(self).__mro__ if each is not Kernel]
        owner = next((i for i, defined in enumerate(classes) if name in defined), len(classes))
        for formula in ("covariance", "profile", "_combine"):
            authors = [i for i, defined in enumerate(classes) if formula in defined]
            # The class that introduces `profile` or `_combine` writes its shortcuts for any such function.
            if len(authors) > 1 and authors[0] < owner and (formula == "covariance" or owner < authors[-1]):
                return None
        return getattr(self, name, None)

    def _own(self, x: Array) -> Array:
        if self._positions == tuple(range(x.shape[1])):  # Indexing would cost time to trace, and a copy.
            return x
        return x[:, np.array(self._positions or (), int)]

    def _is_coded(self, position: int) -> bool:
        """Whether the column at this one of its positions holds codes of levels."""
        return self._reads_levels

    def _gram(self, x1: Array, x2: Array) -> Array:
        """The covariance of the function, without white noise."""
        return self.covariance(self._own(x1), self._own(x2))

    def _diagonal(self, x: Array) -> Array:
        return self.variance(self._own(x)) if self._shortcut("variance") else Kernel.variance(self, self._own(x))

    def _nugget(self, x: Array) -> Array:
        """The variance that an observation shares with no other."""
        return jnp.zeros(len(x))

    def _features(self, x: Array) -> Array | None:
        return self.features(self._own(x)) if self._shortcut("features") else None

    def _blocks(self, x: Array) -> list[Block] | None:
        """The kernel at the rows of x as a sum of blocks of a state-space model, if it is one."""
        markov = self._shortcut("_markov")
        blocks: list[Block] | None = markov(x) if markov else None
        features = self._features(jnp.asarray(x)) if blocks is None else None
        return blocks if features is None else [Block((), (), 1.0, features=features)]

    @property
    def _period(self) -> Parameter:
        """The length of its cycle, or None if it has none. A series for a cycle holds beyond any box."""
        return None

    def _slope_columns(self) -> tuple[int, ...] | None:
        """The columns along which a prediction from it is a slope, or None if it predicts the function's values."""
        return None

    def _summands(self) -> tuple["Kernel", ...]:
        """Kernels that add up to this one."""
        terms = self._shortcut("_terms")
        return tuple(summand for term in terms() for summand in term._summands()) if terms else (self,)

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

    def _feature_names(self, encoder: Encoder) -> list[str]:
        """A name for each feature, and so for its weight. The parameters are numbers. Unknown features are numbered."""
        if is_built_in(type(self)) and (names := self._name_features(encoder)):
            return names
        with jax.enable_x64(True):
            count = jax.eval_shape(lambda x: self._features(x), encoder.matrix()[:2]).shape[1]
        return self._indexed(map(str, range(count)))

    def _name_features(self, encoder: Encoder) -> list[str]:
        """The names that a built-in kernel gives its features, if any. A user's subclass may have other features."""
        return []

    def _indexed(self, labels: Iterable[str]) -> list[str]:
        return [f"{self.name}[{label}]" for label in labels]

    # What follows are the steps of binding it to data, in order. `_evaluation` and `_binding` take them.

    def _claim_outputs(self, encoder: Encoder, by: str | None, inherited: Columns = None) -> Self:
        """This kernel with any column of outputs named, and kept from the numeric kernels that choose none."""
        columns = inherited if self.columns is None else self.columns
        return self._map(lambda child: child._claim_outputs(encoder, by, columns))

    def _register(self, encoder: Encoder, registry: Registry, inherited: Columns = None) -> Self:
        """This kernel with the positions of its columns, and a slot in `registry` for each learned parameter."""
        columns = inherited if self.columns is None else self.columns
        placed = self._evolve(columns=None, _positions=self._select(encoder, columns) if self._reads else ())
        slots = {name: placed._slot(name, kind, encoder, registry) for name, kind in self._kinds().items()}
        return placed._evolve(**slots)._map(lambda child: child._register(encoder, registry, columns))

    def _select(self, encoder: Encoder, columns: Columns) -> tuple[int, ...]:
        """The positions of its columns, in the order in which the formula reads them."""
        positions = encoder.select(as_columns(columns), self._reads_levels, type(self).__name__)
        self._check_width(len(positions))
        return positions

    def _check_width(self, width: int) -> None:
        """Refuse parameters that do not suit this many columns."""

    def _slot(self, argument: str, kind: Kind, encoder: Encoder, registry: Registry) -> Parameter:
        """What stands for this parameter in the bound kernel."""
        given = getattr(self, argument)
        name = f"{self.name}." if isinstance(given, dict) else f"{self.name}.{argument}"
        default = self._default_prior(argument, kind, encoder.matrix(self._positions))
        return registry.add(name, given, kind, default, encoder.names(self._positions) or None)

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        """The prior of a left-out parameter, from this kernel's training columns."""
        if not DOMAINS[kind].is_lengthscale or not x.size:
            return DOMAINS[kind].unitless_prior()
        varying = np.ptp(x, axis=0) > 0
        sd, width = column_spread(x), max(int(varying.sum()), 1)
        # Distances grow as √d. A single column usually has more detail than its range suggests.
        shrink = 0.5 if width == 1 else 1.0
        if self._is_by_column(argument):
            return about(shrink * np.sqrt(width) * sd, 1.25)
        return about(shrink * (np.linalg.norm(sd[varying]) or 1.0), 1.25)

    def _is_by_column(self, argument: str) -> bool:
        """Whether this lengthscale has a value for each column."""
        return bool(shape_of(getattr(self, argument)))

    def _tabulate(self, levels: dict[int, list[str]]) -> Self:
        """This kernel with whatever it looks up computed for these levels."""
        return self._map(lambda child: child._tabulate(levels))


class FiniteRank(Kernel):
    """A kernel that is defined by its `features`."""

    def features(self, x: Array) -> Array:
        raise NotImplementedError

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return self.features(x1) @ self.features(x2).T

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return (self.features(x) ** 2).sum(1)


class Level(Kernel):
    """A kernel whose variance is amplitude² everywhere."""

    amplitude: Parameter = parameter("amplitude")

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return jnp.full(len(x), self.amplitude**2)


class Constant(Level):
    """A prior over constant functions: an unknown offset.

    k(x, x') = amplitude².

    Args:
        amplitude: The offset's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior that suits the size of y.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: Accepted as for any kernel, and unused, since this one does not depend on x.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Constant(2.0)([0.0, 5.0]).round(3).tolist()
        [[4.0, 4.0], [4.0, 4.0]]
    """

    stationary: ClassVar[bool] = True
    _reads: ClassVar[bool] = False

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return jnp.full((len(x1), len(x2)), self.amplitude**2)

    def features(self, x: Array) -> Array:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        return jnp.full((len(x), 1), self.amplitude)

    def _markov(self, x: Array) -> list[Block]:
        return [Block((1,), (0.0,), self.amplitude**2)]

    def _name_features(self, encoder: Encoder) -> list[str]:
        return [str(self.name)]


class Composite(Kernel):
    """A function, entry by entry, of its children's values."""

    stationary: ClassVar[bool] = True
    _reads: ClassVar[bool] = False
    _distributes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for child in self._children():
            if not isinstance(child, Kernel):
                raise InputError(f"{type(self).__name__} takes kernels, not {child!r}.")
        super().__post_init__()
        if has_white(self) and not self._shortcut("_nugget"):
            raise InputError(f"{type(self).__name__} has its own covariance, so White must be added outside it.")

    def _combine(self, values: list[Array]) -> Array:
        raise NotImplementedError

    def _own(self, x: Array) -> Array:
        return x  # Each child picks its own columns.

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the rule applied to the children's covariances. A rule is given every column of the table."""
        return self._combine([child._gram(x1, x2) for child in self._children()])

    def variance(self, x: Array) -> Array:
        """Return the rule applied to the children's variances."""
        return self._combine([child._diagonal(x) for child in self._children()])

    def _nugget(self, x: Array) -> Array:
        if not has_white(self):
            return jnp.zeros(len(x))
        return self._combine([child._diagonal(x) + child._nugget(x) for child in self._children()]) - self._diagonal(x)

    def _name_features(self, encoder: Encoder) -> list[str]:
        return [name for child in self._children() for name in child._feature_names(encoder)]


class _Several(Composite):
    parts: Sequence[Kernel] = traced()

    _takes_default_name: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.parts, list | tuple) or not self.parts:
            raise InputError(f"{type(self).__name__} takes a list of kernels.")
        self._set("parts", tuple(self.parts))
        super().__post_init__()

    def _children(self) -> tuple[Kernel, ...]:
        return tuple(self.parts)

    def _map(self, change: Callable[[Kernel], Kernel]) -> Self:
        return self._evolve(parts=tuple(map(change, self.parts)))


class Additive(Composite):
    """A rule whose children stand for independent functions that add up, so that each can be predicted alone."""

    _active: Floats | None = derived(init=False)
    """1 or 0 for each child. It is data, so that every component is predicted by the same compiled code."""

    def _masked(self, values: list[Array]) -> list[Array]:
        return values if self._active is None else [self._active[i] * value for i, value in enumerate(values)]

    def _combine(self, values: list[Array]) -> Array:
        return functools.reduce(operator.add, self._masked(values))

    def _masked_blocks(self, x: Array) -> list[list[Block]] | None:
        each = all_or_none(child._blocks(x) for child in self._children())
        if each is None or self._active is None:
            return each
        return [[block.scaled(self._active[i]) for block in blocks] for i, blocks in enumerate(each)]


class Sum(_Several, Additive):
    """The kernel of a sum of independent functions, as `+` builds it.

    k(x, x') = k₁(x, x') + k₂(x, x') + …. Each term can be predicted alone, as a component. Write the class out to give
    the sum a name or columns.

    Args:
        parts: The kernels to add, as a list.
        name: Its name as a component. By default it has none.
        columns: The columns of x, by name or position, for the kernels within it that choose none. By default each
            takes all that suit it.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Sum([k.Linear(), k.Constant(1.0)], name="line")([2.0], [3.0]).round(3).tolist()
        [[7.0]]
    """

    def _terms(self) -> tuple[Kernel, ...]:
        assert self._active is None  # Solvers take apart the whole kernel, never a component.
        return self._children()

    def _nugget(self, x: Array) -> Array:
        return self._combine([part._nugget(x) for part in self.parts])

    def features(self, x: Array) -> Array | None:
        """Return features built from the children's, if they all have some."""
        blocks = all_or_none(part._features(x) for part in self.parts)
        return None if blocks is None else jnp.hstack(self._masked(blocks))

    def _markov(self, x: Array) -> list[Block] | None:
        each = self._masked_blocks(x)
        return None if each is None else [block for blocks in each for block in blocks]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts)) if _is_plain(self, Sum) else super().__repr__()


class Product(_Several):
    """A kernel under which two inputs are alike only if every factor says so, as `*` builds it.

    k(x, x') = k₁(x, x') k₂(x, x') …. A periodic kernel times a smooth one, for example, gives a cycle whose shape
    drifts. Only one factor's amplitude is learned by default, and the others are 1. Write the class out to give the
    product a name or columns.

    Args:
        parts: The kernels to multiply, as a list.
        name: Its name as a component. By default it has none.
        columns: The columns of x, by name or position, for the kernels within it that choose none. By default each
            takes all that suit it.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Product([k.Linear(), k.Linear()], name="parabola")([2.0], [3.0]).round(3).tolist()
        [[36.0]]
    """

    def _combine(self, values: list[Array]) -> Array:
        return functools.reduce(operator.mul, values)

    def features(self, x: Array) -> Array | None:
        """Return features built from the children's, if they all have some."""
        blocks = all_or_none(part._features(x) for part in self.parts)
        if blocks is None or math.prod(block.shape[1] for block in blocks) > MOST_FEATURES:
            return None
        return functools.reduce(feature_products, blocks)

    def _markov(self, x: Array) -> list[Block] | None:
        each = all_or_none(part._blocks(x) for part in self.parts)
        if each is None or math.prod(map(len, each)) > MAX_PARTS:
            return None
        return [functools.reduce(Block.times, factors) for factors in itertools.product(*each)]

    def _name_features(self, encoder: Encoder) -> list[str]:
        return [" * ".join(names) for names in itertools.product(*(p._feature_names(encoder) for p in self.parts))]

    def __repr__(self) -> str:
        if not _is_plain(self, Product):
            return super().__repr__()
        return " * ".join(f"({part!r})" if _is_plain(part, Sum) else repr(part) for part in self.parts)


class _Wrapper(Composite):
    kernel: Kernel = traced()

    def _children(self) -> tuple[Kernel, ...]:
        return (self.kernel,)

    def _map(self, change: Callable[[Kernel], Kernel]) -> Self:
        return self._evolve(kernel=change(self.kernel))


class Scaled(_Wrapper):
    """A kernel times a positive number, as `factor * kernel` builds it.

    k(x, x') = factor × kernel(x, x').

    Args:
        kernel: The kernel to scale.
        factor: What multiplies the variance, not the standard deviation. It has no unit. A number fixes it, a
            distribution is its prior, and by default it is learned.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x, by name or position, for the kernels within it that choose none. By default each
            takes all that suit it.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Scaled(k.Linear(), 0.5)([2.0], [3.0]).round(3).tolist()
        [[3.0]]
    """

    factor: Parameter = parameter("weight")

    def _combine(self, values: list[Array]) -> Array:
        return jnp.asarray(self.factor * values[0])

    def features(self, x: Array) -> Array | None:
        """Return features built from the children's, if they all have some."""
        inner = self.kernel._features(x)
        return None if inner is None else jnp.sqrt(self.factor) * inner

    def _markov(self, x: Array) -> list[Block] | None:
        inner = self.kernel._blocks(x)
        return None if inner is None else [block.scaled(self.factor) for block in inner]


def has_white(kernel: Kernel) -> bool:
    """Whether any part of the kernel is white noise."""
    return any(part._is_white for part in kernel._walk())


def all_or_none(forms: Iterable[_T | None]) -> list[_T] | None:
    """The form of every part, or None if any part has none."""
    found = []
    for form in forms:
        if form is None:
            return None
        found.append(form)
    return found


def _is_plain(kernel: Kernel, rule: type[Kernel]) -> bool:
    """Whether the kernel is just what an operator builds, so that its parts can join a larger sum or product."""
    return type(kernel) is rule and kernel.name is None and kernel.columns is None


def _joined(rule: type[_Several], *kernels: Parameter) -> Kernel:
    return rule([part for kernel in kernels for part in (kernel._children() if _is_plain(kernel, rule) else [kernel])])
