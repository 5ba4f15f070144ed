"""Parameters: a number is fixed, a distribution is a prior, and None asks for a default prior."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import ArrayLike, NDArray
from numpyro.distributions import constraints

from gpzoo._core.computed import Computed, is_computed, opened
from gpzoo._core.errors import InputError, unknown
from gpzoo._core.nodes import Declaration, Node, derived, fields, names_with_role, show
from gpzoo._core.partial_correlations import PartialCorrelations
from gpzoo._core.types import PyTree

Floats: TypeAlias = NDArray[np.float64]
Parameter: TypeAlias = Any
"""What a user gives: a number, an array, a prior or None. Inside a formula it is a JAX array."""
Kind: TypeAlias = Literal[
    "amplitude", "lengthscale", "positive", "weight", "fraction", "exponent", "correlation", "location", "real"
]
_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Domain:
    """The values that a kind of parameter may take, and what else a fit needs to know of that kind.

    Attributes:
        lower: The least value, which is itself allowed only with `allows_lower`.
        upper: The greatest value.
        rule: What to say of a value outside those.
        is_amplitude: Whether it is a standard deviation in the units of y.
        is_lengthscale: Whether it is a distance in the units of x.
        is_location: Whether it is a place along x, so that its likelihood may have many peaks.
        is_bounded_by_prior: Whether even a point estimate that ignores the prior must stay within its support.
    """

    lower: float
    upper: float
    rule: str
    allows_lower: bool = False
    is_amplitude: bool = False
    is_lengthscale: bool = False
    is_location: bool = False
    is_bounded_by_prior: bool = False

    @property
    def is_real(self) -> bool:
        """Whether it may be any real number."""
        return self.lower == -math.inf

    def unitless_prior(self) -> dist.Distribution:
        """Return the default prior of a parameter that does not depend on the data's scales."""
        if self.upper < math.inf:
            return dist.Uniform(float(self.lower), float(self.upper), validate_args=False)
        return near(0.0, 1.0) if self.is_real else about(1.0)


DOMAINS: dict[Kind, Domain] = {
    "amplitude": Domain(
        0, math.inf, "it is a standard deviation, so it cannot be negative", allows_lower=True, is_amplitude=True
    ),
    "lengthscale": Domain(0, math.inf, "it must be above zero", is_lengthscale=True),
    "positive": Domain(0, math.inf, "it must be above zero"),
    "weight": Domain(0, math.inf, "a negative weight can make the kernel indefinite", allows_lower=True),
    "fraction": Domain(0, 1, "it must be above 0 and at most 1"),
    "exponent": Domain(0, 2, "the kernel is positive semidefinite only for an exponent above 0 and at most 2"),
    "correlation": Domain(-1, 1, "it must lie between -1 and 1", allows_lower=True, is_bounded_by_prior=True),
    "location": Domain(-math.inf, math.inf, "it must be finite", is_location=True, is_bounded_by_prior=True),
    "real": Domain(-math.inf, math.inf, "it must be finite"),
}


def about(median: ArrayLike, spread: float = 1.0) -> dist.Distribution:
    """A prior that says a positive parameter is about this large: log θ ~ Normal(log median, spread²).

    Args:
        median: The prior's median, in the parameter's own units. An array gives a prior for each of its entries.
        spread: The standard deviation of the logarithm. With the default of 1, 95% of the prior lies within a factor
            of 7 of the median; with 0.1, within about 20%.

    Returns:
        A NumPyro `LogNormal` distribution.

    Example:
        >>> import gpzoo as gz
        >>> gz.kernels.Matern(lengthscale=gz.about(50))
        Matern(lengthscale=about(50))
    """
    if is_computed(median) or is_computed(spread):
        return dist.LogNormal(jnp.log(jnp.asarray(median)), spread)
    if not np.all(np.asarray(median) > 0) or not spread > 0:
        raise InputError(f"about() needs a median and a spread above zero, not {show(median)} and {spread}.")
    return _unchecked(dist.LogNormal, np.log(np.asarray(median, float)), spread)


def near(centre: ArrayLike, sd: ArrayLike) -> dist.Distribution:
    """A normal prior, made without any JAX operation."""
    return _unchecked(dist.Normal, centre, sd)


def mostly_one(size: int, scale: float, df: float) -> dist.Distribution:
    """A prior for so many positive numbers, of which a few may be far from 1: their logarithms are Student-t."""
    logs = dist.StudentT(*(np.full(size, value) for value in (df, 0.0, scale)), validate_args=False)
    return dist.TransformedDistribution(logs, dist.transforms.ExpTransform(), validate_args=False)


def _of_logs(prior: dist.Distribution) -> dist.Distribution | None:
    """The distribution of the logarithm, if the prior was made by exponentiating one."""
    is_made = type(prior) is dist.TransformedDistribution
    return prior.base_dist if is_made and list(map(type, prior.transforms)) == [dist.transforms.ExpTransform] else None


def _unchecked(family: type[dist.Distribution], location: ArrayLike, scale: ArrayLike) -> dist.Distribution:
    # NumPy arguments of one shape need no JAX operation, which would compile, and round to 32 bits.
    location, scale = np.broadcast_arrays(np.asarray(location, float), np.asarray(scale, float))
    return family(location.copy(), scale.copy(), validate_args=False)


def parameter(
    kind: Kind = "positive", *, required: bool = False, vector: bool = False, kw_only: bool = False
) -> Declaration:
    """Declare a parameter in a kernel of your own, so that it can be fixed, given a prior, or learned by default.

    Args:
        kind: What the parameter is, which sets its valid values and its default prior: "amplitude" (in the units of
            y), "lengthscale" (in the units of x), "positive" (the default), "weight" (zero or more), "fraction" (above
            0, up to 1), "exponent" (above 0, up to 2), "correlation" (from −1 to 1), "location" (a place along x,
            which is searched across its prior) or "real".
        required: Whether it must be given. By default it may be left out, and is then learned.
        vector: Whether it may have more than one value. By default only a lengthscale may.
        kw_only: Whether it must be passed by keyword. By default it may also be passed by position.

    Returns:
        A dataclass field. Inside the kernel's formulas the attribute is a JAX array.

    Example:
        >>> from gpzoo import kernels as k
        >>> class Cauchy(k.Radial):
        ...     tail: k.Parameter = k.parameter("positive")
        ...     def profile(self, r2):
        ...         return (1 + r2) ** -self.tail
        >>> Cauchy(amplitude=1.0, lengthscale=1.0, tail=2.0)([0.0], [1.0]).round(3).tolist()
        [[0.25]]
    """
    if kind not in DOMAINS:
        raise unknown("kind of parameter", kind, DOMAINS)
    metadata = {"role": "traced", "kind": kind, "vector": vector or DOMAINS[kind].is_lengthscale}
    if required:
        return dataclasses.field(metadata=metadata, kw_only=kw_only)
    return dataclasses.field(default=None, metadata=metadata, kw_only=kw_only)


def optional_parameter(*, kw_only: bool = False) -> Declaration:
    """Declare a parameter of any shape and sign that is absent, and not learned, when it is left out."""
    metadata = {"role": "traced", "kind": "real", "vector": True, "optional": True}
    return dataclasses.field(default=None, metadata=metadata, kw_only=kw_only)


class Parametric(Node):
    """A node whose `parameter` fields are checked when it is made: a kernel, a mean or a likelihood."""

    _code_hash: object = derived(init=False, role="static")
    """What any user's code in it computed when it was bound to data. See `gpzoo._runtime.code_hashes`."""

    def __post_init__(self) -> None:
        if isinstance(getattr(self, "parameters", ()), dict | None):
            self._open_closures()
        for field in fields(self):
            if "kind" in field.metadata:
                where = f"{type(self).__name__}'s {field.name}"
                value = checked(getattr(self, field.name), field.metadata["kind"], where, field.metadata["vector"])
                self._set(field.name, value)

    def _open_closures(self) -> None:
        """Make parameters of the computed values that a user's function in it closes over."""
        for name in names_with_role(type(self), "static"):
            value = getattr(self, name)
            function, found = opened(value) if callable(value) else (value, {})
            if found:
                self._set(name, function)
                self._set("parameters", (vars(self)["parameters"] or {}) | found)

    def _kinds(self) -> dict[str, Kind]:
        """Return the kind of each parameter by its name, apart from optional ones that were left out."""
        absent = [f.name for f in fields(self) if "optional" in f.metadata and getattr(self, f.name) is None]
        return {f.name: f.metadata["kind"] for f in fields(self) if "kind" in f.metadata and f.name not in absent}


def shape_of(value: Parameter) -> tuple[int, ...]:
    """The shape of a parameter as the user gave it."""
    if isinstance(value, dist.Distribution):
        return tuple(value.shape())
    return (len(value),) if isinstance(value, tuple) else np.shape(value)


def _is_learned(value: Parameter) -> bool:
    return value is None or isinstance(value, dist.Distribution) or is_computed(value)


def checked(value: Parameter, kind: Kind, where: str, vector: bool = True) -> Parameter:
    """A parameter in its stored form: None, a prior, a float, a read-only array, or a tuple or dict of those."""
    domain = DOMAINS[kind]
    if value is None:
        return None
    if isinstance(value, dict) and vector:
        return {key: checked(item, kind, f"{where} {key!r}") for key, item in value.items()}
    if isinstance(value, list | tuple) and vector and any(map(_is_learned, value)):
        return tuple(checked(item, kind, where, vector=False) for item in value)
    if is_computed(value):
        value = Computed(np.shape(value), value)
    elif isinstance(value, dist.Distribution) and not isinstance(value, Computed):
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
            raise InputError(
                f"{where} has a prior that depends on a sampled value. Sample it with numpyro.sample, under a name of "
                "its own, and pass the value."
            )
        lower, upper = support(value, where) or (domain.lower, domain.upper)
        if np.any(lower < domain.lower) or np.any(upper > domain.upper):
            raise InputError(
                f"{where} has the prior {show(value)}, which reaches outside {domain.lower:g} to {domain.upper:g}: "
                f"{domain.rule}. Use a prior within that range, such as LogNormal, Uniform or TruncatedNormal."
            )
    elif not isinstance(value, Computed):
        try:
            if isinstance(value, str | bytes | bool):
                raise TypeError
            value = np.array(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"{where} must be a number, a NumPyro distribution or None, not {value!r}.") from None
        above = value >= domain.lower if domain.allows_lower else value > domain.lower
        if not np.all(np.isfinite(value)):
            raise InputError(f"{where} is {show(value)}, which is not finite.")
        if not np.all(above & (value <= domain.upper)):
            raise InputError(f"{where} is {show(value)}: {domain.rule}.")
        value.flags.writeable = False
        value = value if value.ndim else float(value)
    if shape_of(value) and not vector:
        raise InputError(f"{where} must be a single value, but has shape {shape_of(value)}.")
    return value


def support(prior: dist.Distribution, where: str = "A parameter") -> tuple[Floats, Floats] | None:
    """The bounds of a prior, or None where its support is not a box (a correlation matrix, a simplex)."""
    region = prior.support
    while isinstance(region, constraints.independent):
        region = region.base_constraint
    if region is None or region.is_discrete or isinstance(prior, dist.Delta):
        raise InputError(f"{where} has the prior {show(prior)}, which is not continuous. To fix it, give a number.")
    if region.event_dim:
        return None
    return np.asarray(getattr(region, "lower_bound", -np.inf)), np.asarray(getattr(region, "upper_bound", np.inf))


def in_64_bits(prior: dist.Distribution) -> dist.Distribution:
    """The prior with float64 parameters, and without any `to_event`, which does not change its joint density."""
    while isinstance(prior, dist.Independent):
        prior = prior.base_dist
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), prior)


# Sampling through JAX would compile for up to a second for each family.
_SAMPLERS: dict[type, Callable[[np.random.Generator, dist.Distribution, tuple[int, ...]], Floats]] = {
    dist.Normal: lambda rng, p, size: rng.normal(p.loc, p.scale, size),
    dist.LogNormal: lambda rng, p, size: rng.lognormal(p.loc, p.scale, size),
    dist.StudentT: lambda rng, p, size: p.loc + p.scale * rng.standard_t(p.df, size),
    dist.HalfNormal: lambda rng, p, size: np.abs(rng.normal(0, p.scale, size)),
    dist.Uniform: lambda rng, p, size: rng.uniform(p.low, p.high, size),
    dist.Beta: lambda rng, p, size: rng.beta(p.concentration1, p.concentration0, size),
    dist.Gamma: lambda rng, p, size: rng.gamma(p.concentration, 1 / np.asarray(p.rate), size),
    Computed: lambda rng, p, size: p.draws[np.resize(rng.permutation(len(p.draws)), size[0])],
    PartialCorrelations: lambda rng, p, size: p.draw(rng, size),
}


def draw(prior: dist.Distribution, rng: np.random.Generator, n: int) -> Floats:
    """`n` draws from a prior, along the first axis."""
    if (logs := _of_logs(prior)) is not None:
        return np.exp(draw(logs, rng, n))
    if type(prior) in _SAMPLERS:
        return np.asarray(_SAMPLERS[type(prior)](rng, prior, (n, *prior.shape())), float)
    with jax.enable_x64(True):
        try:
            return np.asarray(prior.sample(jax.random.key(rng.integers(2**31)), (n,)), float)
        except NotImplementedError:
            raise InputError(f"The prior {show(prior)} cannot be sampled. Give a proper prior.") from None


def typical(prior: dist.Distribution) -> Floats:
    """A central value: the median, or where the support is not a box the mean, which stays inside it."""
    if (logs := _of_logs(prior)) is not None:
        return np.exp(typical(logs))
    if type(prior) in (dist.Normal, dist.LogNormal, dist.StudentT):
        centre = np.broadcast_to(np.asarray(prior.loc, float), prior.shape())
        return np.asarray(np.exp(centre) if type(prior) is dist.LogNormal else centre)
    draws = draw(prior, np.random.default_rng(0), 255)
    return np.asarray(np.median(draws, axis=0) if support(prior) else draws.mean(axis=0))


class Slot(Node):
    """Stands in a model for the learned parameter of this index."""

    index: int
    shape: tuple[int, ...] = ()


def bind(tree: PyTree, values: Sequence[Parameter]) -> PyTree:
    """The tree with each slot replaced by its value."""
    return jax.tree.map(
        lambda leaf: values[leaf.index] if isinstance(leaf, Slot) else leaf,
        tree,
        is_leaf=lambda leaf: isinstance(leaf, Slot),
    )


@dataclasses.dataclass
class Learned:
    """A parameter to be learned."""

    name: str
    domain: Domain
    prior: dist.Distribution
    default: dist.Distribution
    """The prior that the data's scales suggest. It places the box that an optimiser searches."""
    is_default: bool
    labels: tuple[str, ...] | None
    """Names for the entries of a vector."""
    keeps_prior: bool = False
    """Whether its prior counts even in a point estimate that ignores the others'."""
    is_pooled: bool = False
    """Whether it has an entry for each column of a table, which its prior draws towards a common value."""
    is_derived: bool = False
    """Whether a program computes it from its sites, so that it has no place in θ. Without a name it is not reported."""
    is_dependent: bool = False
    """Whether it is a program's site whose prior depends on other sites. `prior` then holds only its draws."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.prior.shape())

    def entries(self) -> list[str]:
        """A name for each scalar in it, as ArviZ writes them."""
        if not self.shape or not self.name:
            return [self.name] if self.name else []
        labels = self.labels or [", ".join(map(str, index)) for index in np.ndindex(self.shape)]
        return [f"{self.name}[{label}]" for label in labels]


class Registry:
    """Collects the learned parameters of a model, and the other choices that its parts make from the rows."""

    def __init__(self, choices: Mapping[str, Any] | None = None) -> None:
        self.learned: list[Learned] = []
        self.choices = dict(choices or {})

    def decide(self, name: str, choose: Callable[[], _T]) -> _T:
        """The choice of this name: an earlier fit's, or else what `choose` gives, which must be JSON data."""
        if name not in self.choices:
            self.choices[name] = choose()
        return cast(_T, self.choices[name])

    def add(
        self, name: str, given: Parameter, kind: Kind, default: dist.Distribution, labels: Sequence[str] | None = None
    ) -> Parameter:
        """Return what stands for this parameter in the bound model: its value if it is fixed, or else a slot.

        `given` is what the user wrote, `default` the prior to use if that is None, and `labels` names its entries.
        """
        if isinstance(given, dict):
            return {key: self.add(f"{name}{key}", item, kind, default) for key, item in given.items()}
        if isinstance(given, tuple):
            defaults = [default] * len(given)
            if default.shape():
                is_normal = type(default) is dist.Normal
                defaults = list(map(near, default.loc, default.scale) if is_normal else map(about, typical(default)))
            pairs = enumerate(zip(given, defaults, strict=True))
            return tuple(self.add(f"{name}_{i}", item, kind, prior) for i, (item, prior) in pairs)
        if given is not None and not isinstance(given, dist.Distribution):
            return np.asarray(given, float)
        prior = given if isinstance(given, Computed) else in_64_bits(default if given is None else given)
        named = tuple(labels) if labels is not None and prior.shape() == (len(labels),) else None
        if isinstance(given, Computed) and given.place is not None:
            return self._use(given.place, name, kind, default, named)
        if any(other.name == name for other in self.learned):
            raise InputError(f'Two parameters are called "{name}". Give one of them, or its kernel, another name.')
        self.learned.append(Learned(name, DOMAINS[kind], prior, default, given is None, named))
        return Slot(len(self.learned) - 1, tuple(prior.shape()))

    def _use(
        self, place: int, name: str, kind: Kind, default: dist.Distribution, labels: tuple[str, ...] | None
    ) -> Slot:
        """Return the slot of one of a program's values, once it is known to suit the parameter of this name."""
        if place >= len(self.learned):
            raise InputError(f"{name} was sampled in a program, so it has no value outside it. Pass the whole program.")
        learned, domain = self.learned[place], DOMAINS[kind]
        where = f'{name}, which is "{learned.name}",' if learned.name else name
        if not isinstance(learned.prior, Computed):
            checked(learned.prior, kind, where)
        elif ((draws := learned.prior.draws) < domain.lower).any() or (draws > domain.upper).any():
            worst = draws.min() if draws.min() < domain.lower else draws.max()
            raise InputError(f"{where} can be {worst:.3g} under the program's priors: {domain.rule}.")
        if learned.domain.rule == DOMAINS["real"].rule:  # Its first use as more than a number says what it is.
            learned.domain = dataclasses.replace(domain, is_bounded_by_prior=True)
            learned.default = learned.default if domain.is_real else default
        learned.labels = learned.labels or labels
        return Slot(place, learned.shape)


def whole_number(value: object, where: str, least: int = 1, most: int | None = None) -> int:
    """The value as an int, once it is known to be a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{where} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and value > most:
        raise InputError(f"{where} is {value:,}, and the limit is {most:,}. Ask for fewer.")
    return int(value)


def require_function(function: object, parameters: object, where: str) -> None:
    """Check a user's function and the dict of its parameters."""
    if not callable(function):
        raise InputError(f"{where} must be a function, not {function!r}.")
    if parameters is not None and (not isinstance(parameters, dict) or any(v is None for v in parameters.values())):
        raise InputError(f"The parameters of {where} must be a dict from names to numbers or priors.")
