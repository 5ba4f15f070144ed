"""Telling a user's code apart by what it computes.

JAX finds compiled code again by the identity of the functions in a model. A function keeps its identity when a global,
an attribute or an array that it reads is changed, so the code found could be out of date. Each part of a model that
holds a user's code therefore carries a hash of its traced program and of the constants in it. The hash is a static
field, so it is part of the key of every compilation cache.
"""

import collections
import contextlib
import hashlib
import itertools
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend import core, linear_util

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import Node, is_built_in, names_with_role
from gpzoo._core.parameters import Floats, Parametric, Slot
from gpzoo._core.types import PyTree

_T = TypeVar("_T")

_FORMULAS = {
    "covariance": ("rows", "other rows"),
    "variance": ("rows",),
    "features": ("rows",),
    "_at": ("rows",),
    "_log_prob": ("values", "values", "values"),
    "_moments": ("values", "values", "values"),
}
"""The methods in which a subclass of a kernel, a mean or a likelihood writes its formulas, and what each takes."""


@dataclass(frozen=True)
class CodeHash:
    """What a part of a model computed when it was bound to data. Two are equal if their digests are."""

    digest: str
    part: Parametric | None = field(compare=False, repr=False)
    """The part as it was then, to trace again. It is None if it could not be traced, and the digest is then unique."""


def _functions(part: Parametric, cls: type) -> list[Callable[..., PyTree]]:
    """The user's functions in those fields of the part that `cls` declares, such as the `phi` of `Features`."""
    values = (getattr(part, name) for name in names_with_role(cls, "static"))
    return [value for value in values if callable(value) and not is_built_in(type(value))]


def holds_user_code(part: object) -> bool:
    """Whether this kernel, mean or likelihood is of a user's class or was given a user's function."""
    return isinstance(part, Parametric) and (not is_built_in(type(part)) or bool(_functions(part, type(part))))


def _formulas(part: Parametric, inputs: dict[str, Floats]) -> list[PyTree]:
    """Evaluate every formula of the part that a user may have written."""
    if own := getattr(part, "_user_formulas", None):
        return [own(inputs["values"])]
    # A user's own class may hold functions of any signature, which its formulas call.
    declared = next(filter(is_built_in, type(part).__mro__))
    given = inputs["own rows" if hasattr(part, "_positions") else "values"]
    parameters = getattr(part, "parameters", None) or {}
    results = [function(given, **parameters) for function in _functions(part, declared)]
    for name, takes in _FORMULAS.items() if type(part) is not declared else ():
        with contextlib.suppress(InputError):  # A kernel that gives only features has no `covariance`.
            results.append(hasattr(part, name) and getattr(part, name)(*(inputs[kind] for kind in takes)))
    return results


def _pieces(value: PyTree) -> Iterator[bytes]:
    """A traced program, or anything within one, as bytes that are the same in every process."""
    yield type(value).__name__.encode()
    if isinstance(value, core.Jaxpr):
        numbers: dict[core.Var, int] = collections.defaultdict(itertools.count().__next__)

        def numbered(variables: Sequence[core.Var | core.Literal]) -> list[object]:
            """Each variable's type, with its value if it is a literal, or else its number in order of appearance."""
            return [(str(v.aval), np.asarray(v.val) if isinstance(v, core.Literal) else numbers[v]) for v in variables]

        yield from _pieces(numbered([*value.constvars, *value.invars]))
        for step in value.eqns:
            if step.primitive.name in ("pure_callback", "io_callback"):
                raise NotImplementedError("What a call back to Python computes is not in the program.")
            yield from _pieces([step.primitive.name, numbered(step.invars), numbered(step.outvars), step.params])
        yield from _pieces([numbered(value.outvars), getattr(value, "consts", ())])
    elif type(value).__name__ == "ClosedJaxpr":  # Newer JAX has merged this class into Jaxpr.
        yield from _pieces([value.jaxpr, value.consts])
    elif isinstance(value, dict):
        yield from _pieces(sorted(value.items()))
    elif isinstance(value, list | tuple):
        yield str(len(value)).encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _pieces(jax.random.key_data(value))
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
        yield f"{array.dtype}{array.shape}".encode() + array.tobytes()
    elif not (callable(value) or isinstance(value, linear_util.WrappedFun)):  # These are rules for derivatives.
        yield re.sub(r"0x[0-9a-f]+", "", repr(value)).encode()


def digest_of(traced: PyTree) -> str:
    """A hash of a traced program, or of a list that holds one."""
    return hashlib.sha256(b"\0".join(_pieces(traced))).hexdigest()


def program_digest(function: Callable[..., PyTree], *arguments: PyTree) -> str | None:
    """A hash of what `function` computes from arguments of these shapes, or None if JAX cannot trace it."""

    def shape_of(leaf: PyTree) -> jax.ShapeDtypeStruct:
        if isinstance(leaf, Slot | dist.Distribution):
            return jax.ShapeDtypeStruct(leaf.shape if isinstance(leaf, Slot) else leaf.shape(), np.float64)
        return jax.ShapeDtypeStruct(np.shape(leaf), np.result_type(leaf))

    shapes = jax.tree.map(shape_of, arguments, is_leaf=lambda leaf: isinstance(leaf, Slot | dist.Distribution))
    try:
        with jax.enable_x64(True):
            # JAX remembers the trace of a function that it has seen, so it is handed a new one.
            program = jax.make_jaxpr(lambda *given: function(*given))(*shapes)
        return digest_of(program)
    except Exception:  # If the user's code is at fault, its error comes again where it is really called.
        return None


def part_digest(part: Parametric, width: int | None = None) -> str | None:
    """A hash of what the user's code in this part computes from `width` columns, by default those it is bound to."""
    own = whole = len(_positions(part)) if width is None else width
    if any(map(_positions, _parts(part)[1:])):  # Its children pick from every column.
        whole = 1 + max(position for each in _parts(part) for position in _positions(each))
    elif hasattr(part, "_positions"):
        part = part._evolve(_positions=tuple(range(own)))
    shapes = {"own rows": (5, own), "rows": (5, whole), "other rows": (7, whole), "values": (5,)}
    inputs = {kind: np.zeros(shape) for kind, shape in shapes.items()}
    return program_digest(_formulas, part, inputs)


def _positions(part: Parametric) -> tuple[int, ...]:
    return getattr(part, "_positions", None) or ()


def _parts(tree: PyTree) -> list[Parametric]:
    """Every kernel, mean and likelihood in the tree, at any depth."""
    found: list[object] = []
    jax.tree.flatten(tree, is_leaf=lambda value: bool(found.append(value)))  # type: ignore[func-returns-value]
    return [value for value in found if isinstance(value, Parametric)]


def with_code_hashes(tree: _T) -> _T:
    """The tree with a `CodeHash` on each part that holds a user's code and has none yet."""
    if not any(part._code_hash is None and holds_user_code(part) for part in _parts(tree)):
        return tree

    def hashed(node: PyTree) -> PyTree:
        if not isinstance(node, Node):
            return node
        node = node._evolve(
            **{name: with_code_hashes(getattr(node, name)) for name in names_with_role(type(node), "traced")}
        )
        if not holds_user_code(node) or node._code_hash is not None:
            return node
        digest = part_digest(node)
        return node._evolve(_code_hash=CodeHash(digest, node) if digest else CodeHash(uuid.uuid4().hex, None))

    result: _T = jax.tree.map(hashed, tree, is_leaf=lambda value: isinstance(value, Node))
    return result


def require_unchanged(tree: PyTree) -> None:
    """Refuse a tree in which a user's code no longer computes what it did when it was hashed."""
    for part in _parts(tree):
        earlier = part._code_hash
        if isinstance(earlier, CodeHash) and earlier.part and part_digest(earlier.part) != earlier.digest:
            raise changed_function(type(part).__name__)


def changed_function(owner: str) -> InputError:
    """The error for a user's code, in the part or machine of this name, that now computes something else."""
    return InputError(
        f"Your function in {owner} has changed since the model was fitted: it reads a variable, an attribute or an "
        "array that now has another value, or it draws random numbers. Put the value back, or fit again."
    )
