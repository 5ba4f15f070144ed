"""Binding a kernel to data: its columns, its lookup tables, and its learned parameters with their default priors."""

from collections.abc import Callable

import numpy as np
import numpyro.distributions as dist

from gpzoo._core.parameters import Floats, Parameter, Registry, Slot, about, bind, typical
from gpzoo._data.inputs import Encoder
from gpzoo._data.levels import LevelScales
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels._base import Kernel, Level, Product, Scaled, Sum
from gpzoo.kernels._components import is_additive, select
from gpzoo.kernels._coregion import Coregion
from gpzoo.kernels._evaluation import (
    amplitudes,
    full_diagonal,
    with_names,
    with_unit_amplitudes,
)


def bind_kernel(
    kernel: Kernel,
    encoder: Encoder,
    registry: Registry,
    spread: float,
    levels: LevelScales | None = None,
    y: Floats | None = None,
) -> Kernel:
    """The kernel with slots for its learned parameters.

    `spread` is the size that the function is expected to have, `levels` has that for each output, and `y` is roughly
    the function at each row.
    """
    by = None if levels is None else encoder.names([levels.position])[0]
    named = _with_outputs_in_units(with_names(kernel)._claim_outputs(encoder, by), by)
    bound = _settle_amplitudes(named, learn=True)._register(encoder, registry)._tabulate(encoder.levels)
    _scale_amplitudes(bound, encoder, registry, spread)
    _scale_outputs(bound, encoder, registry, spread, levels)
    read = {position for part in bound._walk() for position in part._positions or ()}

    def anchored(part: Kernel) -> Kernel:
        if isinstance(part, Coregion):
            return part._anchored(encoder, registry, sorted(read - set(part._positions)), y)
        return part._map(anchored)

    return anchored(bound)


def _with_outputs_in_units(kernel: Kernel, by: str | None) -> Kernel:
    """Of two Coregion factors, the one on the column of units must keep its amplitudes, wherever it stands."""
    kernel = kernel._map(lambda part: _with_outputs_in_units(part, by))
    factors = [part for part in kernel._children() if isinstance(kernel, Product) and isinstance(part, Coregion)]
    in_units = next((part for part in factors if part.columns == (by,)), None)
    if in_units is None or not _has_output_scales(in_units):
        return kernel
    return kernel._map(lambda part: with_unit_amplitudes(part) if part in factors and part is not in_units else part)


def _has_output_scales(kernel: Kernel) -> bool:
    """Whether the kernel gives each output a size of its own. The other factors of a product then have no unit."""
    return any(isinstance(part, Coregion) and not _is_one_number(part.amplitude) for part in kernel._walk())


def _is_one_number(amplitude: Parameter) -> bool:
    return isinstance(amplitude, float) or (isinstance(amplitude, np.ndarray) and np.ptp(amplitude) == 0)


def _count(kernel: Kernel, test: Callable[[Parameter], bool]) -> int:
    return sum(test(getattr(part, name)) for part in kernel._walk() for name in amplitudes(part))


def _settle_amplitudes(kernel: Kernel, learn: bool) -> Kernel:
    """Set to 1 the left-out amplitudes that another factor of a product makes redundant."""
    if not learn:
        return with_unit_amplitudes(kernel)
    if isinstance(kernel, Product):
        left_out = [_count(part, lambda value: value is None) for part in kernel.parts]
        scales = list(map(_has_output_scales, kernel.parts))
        if any(scales):
            # The terms of a sum in another factor still learn their sizes, beside each other.
            learns = [i == scales.index(True) or count > 1 for i, count in enumerate(left_out)]
            return kernel._evolve(parts=tuple(map(_settle_amplitudes, kernel.parts, learns)))
        # A sum carries the scale if there is one, so that its terms can differ in size.
        carrier = int(np.argmax(left_out))
        others = [part for i, part in enumerate(kernel.parts) if i != carrier]
        if left_out[carrier] == 1 and any(_count(p, lambda v: isinstance(v, dist.Distribution)) for p in others):
            carrier = -1
        parts = [_settle_amplitudes(part, i == carrier) for i, part in enumerate(kernel.parts)]
        return kernel._evolve(parts=tuple(parts))
    if isinstance(kernel, Scaled) and not isinstance(kernel.factor, float):
        learn = _count(kernel, lambda value: value is None) > 1 or _has_output_scales(kernel)
    return kernel._map(lambda child: _settle_amplitudes(child, learn))


def _scale_amplitudes(kernel: Kernel, encoder: Encoder, registry: Registry, spread: float) -> None:
    """Centre each default amplitude where its term of the kernel would have the size `spread`."""
    terms = kernel._children() if isinstance(kernel, Sum) else (kernel,)
    relative = _beside_outputs(kernel)
    medians: dict[int, Floats | float] = {}
    for part in kernel._walk():
        for slot in (getattr(part, name) for name in amplitudes(part)):
            if not isinstance(slot, Slot) or isinstance(part, Coregion):
                continue
            additive = is_additive(kernel, str(part.name)) and part.name not in relative
            target = (spread if additive else 1.0) * (0.2 if part._is_white else 1.0)
            size = 1.0
            if not any(_is_unit_apart_from(term, part) for term in terms):
                values = [typical(learned.prior) for learned in registry.learned]
                values[slot.index] = np.ones(())
                term = bind(select(kernel, part.name) if additive else part, values)
                size = _size(term, encoder)
            medians[slot.index] = target / size
    _centre_defaults(registry, medians)


def _beside_outputs(kernel: Kernel) -> set[str | None]:
    """The names of the parts that are multiplied by a kernel with a size for each output."""
    products = [part for part in kernel._walk() if isinstance(part, Product) and _has_output_scales(part)]
    others = [factor for product in products for factor in product.parts if not _has_output_scales(factor)]
    return {part.name for factor in others for part in factor._walk()}


def _scale_outputs(
    kernel: Kernel, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None
) -> None:
    """Centre each output's default amplitude where its term would have that output's size."""
    medians: dict[int, Floats | float] = {}
    for part in (part for part in kernel._walk() if isinstance(part, Coregion)):
        (position,), size = part._positions, 1.0
        targets = np.full(len(encoder.levels[position]), spread)
        if levels is not None and levels.position == position:
            targets = levels.spreads
        if not is_additive(kernel, str(part.name)):
            targets = np.ones(len(targets))
        elif not any(_is_unit_apart_from(term, part) for term in kernel._summands()):
            term = _with_unit_outputs(select(kernel, part.name), part.name)
            size = _size(bind(term, [typical(learned.prior) for learned in registry.learned]), encoder)
        slots = part.amplitude
        pairs = zip(slots, targets, strict=True) if isinstance(slots, tuple) else [(slots, targets)]
        medians |= {slot.index: target / size for slot, target in pairs if isinstance(slot, Slot)}
    _centre_defaults(registry, medians)


def _with_unit_outputs(kernel: Kernel, name: str | None) -> Kernel:
    if kernel.name == name:
        return kernel._evolve(amplitude=1.0)
    return kernel._map(lambda part: _with_unit_outputs(part, name))


def _size(term: Kernel, encoder: Encoder) -> float:
    """The root of the term's average variance over the training rows, or 1 if that is of no use."""
    x = encoder.matrix()
    x = x[np.unique(np.linspace(0, len(x) - 1, 4096).astype(int))] if len(x) > 4096 else x
    size = float(np.sqrt(compiled(full_diagonal, term)(x).mean()))
    return size if 0 < size < np.inf else 1.0


def _centre_defaults(registry: Registry, medians: dict[int, Floats | float]) -> None:
    for index, median in medians.items():
        learned = registry.learned[index]
        learned.default = about(median)
        if learned.is_default:
            learned.prior = learned.default


def _is_unit_apart_from(term: Kernel, part: Kernel) -> bool:
    """Whether the term's variance is plainly the part's amplitude², which saves compiling it to find out."""
    factors = term._children() if isinstance(term, Product) else (term,)
    return any(factor is part for factor in factors) and all(
        isinstance(factor, Level | Coregion) if factor is part else isinstance(factor, Level) and factor.amplitude == 1
        for factor in factors
    )
