"""What a model does, as data to hash: a change of meaning changes it, and a change of comments does not."""

import dataclasses
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from gpzoo._core.computed import Computed
from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Slot
from gpzoo._data.inputs import as_frame, kind_of
from gpzoo._fit.description import describe, holds_code
from gpzoo._model.program import Program
from gpzoo._runtime.code_hashes import holds_user_code, part_digest, program_digest

_WIDEST = 64
"""The most columns with which a user's function is tried when the inputs are not at hand."""


def fingerprint(value: Any, x: Any = None) -> Any:
    """Reduce a model, a kernel machine or a dict of settings to JSON data that is the same in every process.

    The data hold its parts and their numbers, and for each piece of a user's code a hash of what it computes. Code that
    JAX cannot trace gets a new fingerprint every time, so that no result is reused on trust.

    Args:
        value: The model, machine or settings.
        x: The table of inputs. With it, a user's code is traced for the number of columns that it will be given.
    """
    described = (
        [type(value).__name__, describe(value.get_params())] if hasattr(value, "get_params") else describe(value)
    )
    if not holds_code(described):
        return described
    return [described, [digest or uuid.uuid4().hex for digest in _digests(value, None, x)]]


def _digests(value: Any, columns: Any, x: Any) -> Iterator[str | None]:
    """A digest for each piece of a user's code within the value. `columns` are those that an enclosing kernel chose."""
    if isinstance(value, Program | Computed):
        yield value.digest if isinstance(value, Program) else f"value {value.place}"
    elif isinstance(value, Distribution):
        if holds_code(describe(value)):
            yield program_digest(value.log_prob, np.zeros(value.shape()))
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _digests(item, columns, x)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        columns = getattr(value, "columns", None) or columns
        if holds_user_code(value):
            yield _digest_unbound(value, columns, x)
        yield from _digests([getattr(value, field.name, None) for field in fields(value)], columns, x)


def _digest_unbound(part: Any, columns: Any, x: Any) -> str | None:
    """The digest of a part that is not bound to data yet, so that its number of columns may not be known."""
    part = part._evolve(**{name: Slot(0) for name in part._kinds() if getattr(part, name) is None})
    if columns or not hasattr(part, "_positions"):
        return part_digest(part, len(columns or ()))
    if x is None:
        # The narrowest table that the code accepts, and a wide one, in which a change from x[:, 3] to x[:, 4] shows.
        narrowest = next(filter(None, (part_digest(part, width) for width in range(1, _WIDEST + 1))), None)
        return narrowest and f"{narrowest} {part_digest(part, _WIDEST)}"
    # A kernel reads the numeric columns or the text ones, and the likelihood may keep one numeric column to itself.
    is_text = [kind_of(column) == "text" for _, column in as_frame(x).items()]
    widths = {is_text.count(False), is_text.count(False) - 1, is_text.count(True)} - {0, -1}
    return " ".join(filter(None, (part_digest(part, width) for width in sorted(widths))))
