"""Tying a kernel to the columns of a table, and evaluating it there. Nothing here depends on a kernel's class."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import DOMAINS, Floats, Registry
from gpzoo._core.types import Inputs
from gpzoo._core.wording import listing
from gpzoo._data.inputs import Encoder, as_frame
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.memory import require_memory

if TYPE_CHECKING:
    from gpzoo.kernels._base import Kernel


def with_names(kernel: Kernel) -> Kernel:
    """The kernel with unnamed parts called after their class, numbered from the second of a class on."""
    given = [part.name for part in kernel._walk() if part.name]
    if repeated := sorted({name for name in given if given.count(name) > 1}):
        raise InputError(f'Two kernels are called "{repeated[0]}". Give each its own name=.')
    taken = set(given)

    def named(part: Kernel) -> Kernel:
        if part.name is None and part._takes_default_name:
            stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(part).__name__).lower()
            candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
            name = next(candidate for candidate in candidates if candidate not in taken)
            taken.add(name)
            part = part._evolve(name=name)
        return part._map(named)

    return named(kernel)


def require_all_used(kernel: Kernel, encoder: Encoder) -> None:
    """Leaving a column out takes a columns= somewhere: otherwise it is more likely a mistake."""
    if encoder.features and encoder.unused() and all(part.columns is None for part in kernel._walk()):
        raise InputError(
            f"No kernel acts on the columns {listing(encoder.unused())}. Numeric kernels take numbers and dates, and "
            "Categorical and Substring take text. Add a kernel, drop the columns, or choose with columns=."
        )


def amplitudes(kernel: Kernel) -> list[str]:
    return [name for name, kind in kernel._kinds().items() if DOMAINS[kind].is_amplitude]


def with_unit_amplitudes(kernel: Kernel) -> Kernel:
    """The kernel with every left-out amplitude set to 1."""
    left_out = [name for name in amplitudes(kernel) if getattr(kernel, name) is None]
    return kernel._evolve(**dict.fromkeys(left_out, 1.0))._map(with_unit_amplitudes)


def on_columns(kernel: Kernel, encoder: Encoder) -> Kernel:
    """The kernel tied to the encoder's columns. Its parameters must be numbers; a left-out amplitude counts as 1."""
    registry = Registry()
    bound = with_unit_amplitudes(with_names(kernel))._claim_outputs(encoder, None)._register(encoder, registry)
    if registry.learned:
        names = listing([learned.name for learned in registry.learned])
        raise InputError(f"A kernel can be evaluated once every parameter is a number. Give numbers for {names}.")
    require_all_used(kernel, encoder)
    return bound


def full_diagonal(kernel: Kernel, x: Array) -> Array:
    return kernel._diagonal(x) + kernel._nugget(x)


def _cross(kernel: Kernel, x1: Array, x2: Array) -> Array:
    return kernel._gram(x1, x2)


def _own_gram(kernel: Kernel, x: Array) -> Array:
    return kernel._gram(x, x) + jnp.diag(kernel._nugget(x))


def evaluate(kernel: Kernel, x1: Inputs, x2: Inputs, diagonal: bool = False) -> Floats:
    """The Gram matrix, or its diagonal, of a kernel whose parameters are numbers."""
    encoder = Encoder(as_frame(x1))
    bound = on_columns(kernel, encoder)
    first = encoder.matrix()
    second, levels = (None, encoder.levels) if x2 is None else encoder.encode(encoder.align(x2))
    bound = bound._tabulate(levels)
    if diagonal:
        return np.array(compiled(full_diagonal, bound)(first))
    require_memory(24 * len(first) * len(first if second is None else second), "This Gram matrix", "Use fewer rows.")
    return np.array(compiled(_own_gram, bound)(first) if second is None else compiled(_cross, bound)(first, second))
