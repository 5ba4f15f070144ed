"""Binding a kernel to data: its columns, its lookup tables, and its learned parameters with their default priors."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError, listing
from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Floats, Registry, Slot, about, bind, typical
from gpzoo._data.inputs import Encoder, as_frame
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.memory import require_memory
from gpzoo.kernels._algebra import Product, Scaled, Sum
from gpzoo.kernels._base import Kernel
from gpzoo.kernels._components import is_additive, select, with_names
from gpzoo.kernels._stationary import Level, White

_OPTIONAL = ("matrix", "parameters")
"""Parameters that are absent, not learned, when they are left out."""


def bind_kernel(kernel: Kernel, encoder: Encoder, registry: Registry, spread: float) -> Kernel:
    """The kernel with slots for its learned parameters. `spread` is the size that the function is expected to have."""
    named = _settle_amplitudes(with_names(kernel), learn=True)
    bound = _register(named, encoder, registry, None)._tabulate(encoder.levels)
    _scale_amplitudes(bound, encoder, registry, spread)
    return bound


def require_all_used(kernel: Kernel, encoder: Encoder) -> None:
    """Leaving a column out takes a columns= somewhere: otherwise it is more likely a mistake."""
    if encoder.features and encoder.unused() and all(part.columns is None for part in kernel._walk()):
        raise InputError(
            f"No kernel acts on the columns {listing(encoder.unused())}. Numeric kernels take numbers and dates, and "
            "Categorical and Substring take text. Add a kernel, drop the columns, or choose with columns=."
        )


def _amplitudes(kernel: Kernel) -> list[str]:
    return [field.name for field in fields(kernel) if field.metadata.get("kind") == "amplitude"]


def _count(kernel: Kernel, test: Callable[[Any], bool]) -> int:
    return sum(test(getattr(part, name)) for part in kernel._walk() for name in _amplitudes(part))


def _settle_amplitudes(kernel: Kernel, learn: bool) -> Kernel:
    """Set to 1 the left-out amplitudes that another factor of a product makes redundant."""
    if not learn:
        kernel = kernel._evolve(**{name: 1.0 for name in _amplitudes(kernel) if getattr(kernel, name) is None})
    if isinstance(kernel, Product):
        left_out = [_count(part, lambda value: value is None) for part in kernel.parts]
        # A sum carries the scale if there is one, so that its terms can differ in size.
        carrier = int(np.argmax(left_out))
        others = [part for i, part in enumerate(kernel.parts) if i != carrier]
        if left_out[carrier] == 1 and any(_count(p, lambda v: isinstance(v, dist.Distribution)) for p in others):
            carrier = -1
        parts = [_settle_amplitudes(part, learn and i == carrier) for i, part in enumerate(kernel.parts)]
        return kernel._evolve(parts=tuple(parts))
    if isinstance(kernel, Scaled) and not isinstance(kernel.factor, float):
        learn = learn and _count(kernel, lambda value: value is None) > 1
    return kernel._map(lambda child: _settle_amplitudes(child, learn))


def _register(kernel: Kernel, encoder: Encoder, registry: Registry, inherited: Any) -> Kernel:
    columns: Any = inherited if kernel.columns is None else kernel.columns
    positions: tuple[int, ...] = ()
    if kernel._reads:
        positions = encoder.select(columns, kernel._reads == "codes", type(kernel).__name__)
        kernel._check_width(len(positions))
    changes: dict[str, Any] = {"_positions": positions, "columns": None}
    for field in fields(kernel):
        given = getattr(kernel, field.name)
        if "kind" not in field.metadata or (given is None and field.name in _OPTIONAL):
            continue
        kind, labels = field.metadata["kind"], encoder.names(positions) or None
        if field.name == "matrix" and not (isinstance(given, dist.Distribution) and given.event_dim == 2):
            kind = "weight"
        default = kernel._default_prior(field.name, kind, encoder.matrix(positions))
        is_shared = isinstance(given, dist.Distribution) and not given.shape()
        if field.name == "lengthscale" and getattr(kernel, "ard", False) and is_shared:
            with jax.enable_x64(True):
                given = given.expand((len(positions),))
        name = f"{kernel.name}." if isinstance(given, dict) else f"{kernel.name}.{field.name}"
        changes[field.name] = registry.add(name, given, kind, default, labels)
    return kernel._evolve(**changes)._map(lambda child: _register(child, encoder, registry, columns))


def _full_diagonal(kernel: Kernel, x: Array) -> Array:
    return kernel._diagonal(x) + kernel._nugget(x)


def _scale_amplitudes(kernel: Kernel, encoder: Encoder, registry: Registry, spread: float) -> None:
    """Centre each default amplitude where its term of the kernel would have the size `spread`."""
    terms = kernel._children() if isinstance(kernel, Sum) else (kernel,)
    x = encoder.matrix()
    x = x[np.unique(np.linspace(0, len(x) - 1, 4096).astype(int))] if len(x) > 4096 else x
    medians = {}
    for part in kernel._walk():
        for slot in (getattr(part, name) for name in _amplitudes(part)):
            if not isinstance(slot, Slot):
                continue
            additive = is_additive(kernel, str(part.name))
            target = (spread if additive else 1.0) * (0.2 if isinstance(part, White) else 1.0)
            size = 1.0
            if not any(_is_unit_apart_from(term, part) for term in terms):
                values = [typical(learned.prior) for learned in registry.learned]
                values[slot.index] = np.ones(())
                term = bind(select(kernel, part.name) if additive else part, values)
                size = float(np.sqrt(compiled(_full_diagonal, term)(x).mean()))
            medians[slot.index] = target / size if 0 < size < np.inf else target
    for index, median in medians.items():
        learned = registry.learned[index]
        learned.default = about(median)
        if learned.is_default:
            learned.prior = learned.default


def _is_unit_apart_from(term: Kernel, part: Kernel) -> bool:
    """Whether the term's variance is plainly the part's amplitude², which saves compiling it to find out."""
    factors = term._children() if isinstance(term, Product) else (term,)
    return any(factor is part for factor in factors) and all(
        isinstance(factor, Level) and (factor is part or factor.amplitude == 1) for factor in factors
    )


def _cross(kernel: Kernel, x1: Array, x2: Array) -> Array:
    return kernel._gram(x1, x2)


def _own_gram(kernel: Kernel, x: Array) -> Array:
    return kernel._gram(x, x) + jnp.diag(kernel._nugget(x))


def evaluate(kernel: Kernel, x1: Any, x2: Any, diagonal: bool = False) -> Floats:
    """The Gram matrix, or its diagonal, of a kernel whose parameters are numbers."""
    encoder, registry = Encoder(as_frame(x1)), Registry()
    bound = _register(_settle_amplitudes(with_names(kernel), learn=False), encoder, registry, None)
    if registry.learned:
        names = listing([learned.name for learned in registry.learned])
        raise InputError(f"A kernel can be evaluated once every parameter is a number. Give numbers for {names}.")
    require_all_used(kernel, encoder)
    first = encoder.matrix()
    second, levels = (None, encoder.levels) if x2 is None else encoder.encode(encoder.align(x2))
    bound = bound._tabulate(levels)
    if diagonal:
        return np.array(compiled(_full_diagonal, bound)(first))
    require_memory(24 * len(first) * len(first if second is None else second), "This Gram matrix", "Use fewer rows.")
    return np.array(compiled(_own_gram, bound)(first) if second is None else compiled(_cross, bound)(first, second))
