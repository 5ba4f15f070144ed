"""From a NumPyro program that returns a `GP` to a model like any other."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TypeAlias

import jax

from gpzoo._core.errors import InputError
from gpzoo._core.types import PyTree
from gpzoo._fit.gp import GP
from gpzoo._model.program import Program
from gpzoo.kernels import Kernel

Model: TypeAlias = GP | Callable[[], GP]


@dataclass(frozen=True, eq=False, repr=False)
class ProgramGP(GP):
    """The `GP` that a program returned, together with that program."""

    program: Program = field(kw_only=True)

    def _program(self) -> Program:
        return self.program


def _parts(result: object) -> PyTree:
    if not isinstance(result, GP):
        raise InputError(
            f"The program must return a gz.GP, not {type(result).__name__}. End it with return gz.GP(...)."
        )
    return result.kernel, result.mean, result.likelihood


def as_model(model: Model) -> GP:
    """Return the model that a program builds. Anything but a function is returned as it is, for others to judge."""
    if isinstance(model, GP | type) or not callable(model) or isinstance(model, Kernel):
        return model  # type: ignore[return-value]
    try:
        inspect.signature(model).bind()
    except TypeError as error:
        raise InputError(f"A program takes no arguments, and this one is {error}. Use functools.partial.") from None
    try:
        program = Program(model, _parts)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            "The program uses a sampled value as an ordinary number. Compute with jax.numpy, and do not branch on it. "
            f"JAX says: {str(error).splitlines()[0]}"
        ) from error
    return ProgramGP(**{one.name: getattr(program.result, one.name) for one in fields(GP)}, program=program)
