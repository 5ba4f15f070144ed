"""Binding a kernel to data: its columns, its lookup tables, and its learned parameters with their default priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpyro.distributions as dist

from gpzoo._core.parameters import Registry, Slot, about, bind, typical
from gpzoo._data.inputs import Encoder
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels._base import Kernel, Level, Product, Scaled, Sum
from gpzoo.kernels._components import is_additive, select
from gpzoo.kernels._evaluation import (
    _OPTIONAL,
    amplitudes,
    full_diagonal,
    register,
    require_all_used,
    with_names,
    with_unit_amplitudes,
)

__all__ = ["_OPTIONAL", "bind_kernel", "require_all_used"]


def bind_kernel(kernel: Kernel, encoder: Encoder, registry: Registry, spread: float) -> Kernel:
    """The kernel with slots for its learned parameters. `spread` is the size that the function is expected to have."""
    named = _settle_amplitudes(with_names(kernel), learn=True)
    bound = register(named, encoder, registry, None)._tabulate(encoder.levels)
    _scale_amplitudes(bound, encoder, registry, spread)
    return bound


def _count(kernel: Kernel, test: Callable[[Any], bool]) -> int:
    return sum(test(getattr(part, name)) for part in kernel._walk() for name in amplitudes(part))


def _settle_amplitudes(kernel: Kernel, learn: bool) -> Kernel:
    """Set to 1 the left-out amplitudes that another factor of a product makes redundant."""
    if not learn:
        return with_unit_amplitudes(kernel)
    if isinstance(kernel, Product):
        left_out = [_count(part, lambda value: value is None) for part in kernel.parts]
        # A sum carries the scale if there is one, so that its terms can differ in size.
        carrier = int(np.argmax(left_out))
        others = [part for i, part in enumerate(kernel.parts) if i != carrier]
        if left_out[carrier] == 1 and any(_count(p, lambda v: isinstance(v, dist.Distribution)) for p in others):
            carrier = -1
        parts = [_settle_amplitudes(part, i == carrier) for i, part in enumerate(kernel.parts)]
        return kernel._evolve(parts=tuple(parts))
    if isinstance(kernel, Scaled) and not isinstance(kernel.factor, float):
        learn = _count(kernel, lambda value: value is None) > 1
    return kernel._map(lambda child: _settle_amplitudes(child, learn))


def _scale_amplitudes(kernel: Kernel, encoder: Encoder, registry: Registry, spread: float) -> None:
    """Centre each default amplitude where its term of the kernel would have the size `spread`."""
    terms = kernel._children() if isinstance(kernel, Sum) else (kernel,)
    x = encoder.matrix()
    x = x[np.unique(np.linspace(0, len(x) - 1, 4096).astype(int))] if len(x) > 4096 else x
    medians = {}
    for part in kernel._walk():
        for slot in (getattr(part, name) for name in amplitudes(part)):
            if not isinstance(slot, Slot):
                continue
            additive = is_additive(kernel, str(part.name))
            target = (spread if additive else 1.0) * (0.2 if part._is_white else 1.0)
            size = 1.0
            if not any(_is_unit_apart_from(term, part) for term in terms):
                values = [typical(learned.prior) for learned in registry.learned]
                values[slot.index] = np.ones(())
                term = bind(select(kernel, part.name) if additive else part, values)
                size = float(np.sqrt(compiled(full_diagonal, term)(x).mean()))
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
