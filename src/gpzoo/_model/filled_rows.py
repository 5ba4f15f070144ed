"""The terms that a model gains when some of its inputs are filled.

A row whose input was filled is predicted at the wrong place. So each column's indicator gets an offset, since values
may be missing for a reason, and a noise of its own. Without that noise the filled rows would widen the intervals of
the complete ones, and have intervals that are too narrow themselves.
"""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Registry, about
from gpzoo._core.wording import Option
from gpzoo._data.inputs import FILL, Encoder
from gpzoo.kernels import Kernel, Linear, White

OFFSETS, _NOISE = "filled", "filled_noise"


class _NoiseWhereFilled(White):
    """White noise with an amplitude for each indicator."""

    stationary: ClassVar[bool] = False

    def _nugget(self, x: Array) -> Array:
        return jnp.asarray(self._own(x) @ self.amplitude**2)


def with_filled_rows(kernel: Kernel, encoder: Encoder, registry: Registry, spread: float, by_level: bool) -> Kernel:
    """The bound kernel with those terms, if the encoder has filled anything. `by_level` says that y has several units.

    What was filled, and with what, goes among the registry's choices, so that a saved or updated fit fills alike.
    """
    if not encoder.fills:
        return kernel
    flagged = registry.choices.get(FILL, {}).get("flagged", list(encoder.gaps(encoder.frame)))
    registry.choices[FILL] = {"medians": encoder.medians, "flagged": flagged}
    if not flagged:
        return kernel
    if by_level:
        raise InputError(
            "Missing inputs cannot be filled under a likelihood with by=, whose outputs differ in their units. Drop "
            f"those rows, as {Option('fill_missing', False)} does when a file is read, or put the outputs on one scale "
            "and leave out by=."
        )
    if taken := [part.name for part in kernel._walk() if part.name in (OFFSETS, _NOISE)]:
        raise InputError(f'The name "{taken[0]}" belongs to the term for filled inputs. Give your kernel another.')
    positions = encoder.flag(flagged)
    offset = registry.add(f"{OFFSETS}.amplitude", None, "amplitude", about(0.2 * spread))
    noise = registry.add(f"{_NOISE}.amplitude", None, "amplitude", about(np.full(len(flagged), 0.2 * spread)), flagged)
    offsets = Linear(name=OFFSETS)._evolve(amplitude=offset, _positions=positions)
    return kernel + offsets + _NoiseWhereFilled(name=_NOISE)._evolve(amplitude=noise, _positions=positions)


def components_of_filling(encoder: Encoder) -> tuple[str, ...]:
    """The name of the term that filling adds to the function, if it adds one."""
    return (OFFSETS,) if encoder.flagged else ()


def notes_on_filling(encoder: Encoder) -> tuple[str, ...]:
    """What a fit says of the gaps in its training rows."""
    if not encoder.fills or not (filled := encoder.describe(encoder.frame)):
        return ()
    note = f"Missing inputs were filled, numbers with their training median: {filled}."
    if encoder.flagged:
        note += f' Indicators of the gaps give those rows an offset, "{OFFSETS}", and more noise, "{_NOISE}".'
    if late := [name for name in encoder.gaps(encoder.frame) if name not in encoder.flagged]:
        note += f' The gaps in "{late[0]}" came with an update, and have no indicator until you fit afresh.'
    return (note,)
