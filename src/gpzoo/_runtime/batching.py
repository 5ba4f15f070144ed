"""Mapping a function over rows in compiled code, without hanging XLA's CPU threads.

jaxlib shares a large batch of factorisations among XLA's threads, and waits for them in one of those same threads. When
as many programs do that at once as there are threads, none is left to work, and the process hangs for good.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
from jax import Array

_LAPACK = {"cholesky", "triangular_solve", "lu", "qr", "geqrf", "eig", "eigh", "svd"}
_MOST_OPERATIONS = 5e4
"""A quarter of the work at which jaxlib begins to share a batch out."""


def each_row(function: Callable[[Array], Any], rows: Array) -> Any:
    """`jax.vmap(function)(rows)` where that is safe, and otherwise the same one row after another."""
    function = jax.jit(function)  # So that it is traced once.
    if len(rows) == 1:  # Its branches then stay branches.
        return jax.tree.map(lambda part: jnp.asarray(part)[None], function(rows[0]))
    if (
        jax.default_backend() == "cpu"
        and len(rows) * _lapack_work(function.trace(rows[0]).jaxpr.jaxpr) > _MOST_OPERATIONS
    ):
        return jax.lax.map(function, rows)
    return jax.vmap(function)(rows)


def _lapack_work(program: Any) -> float:
    """Roughly the operations in the largest call of LAPACK that the program makes on a CPU."""
    most = 0.0
    for equation in program.eqns:
        if equation.primitive.name in _LAPACK:
            most = max(most, *(operand.aval.size * operand.aval.shape[-2] for operand in equation.invars))
        inner = list(jax.extend.core.jaxprs_in_params(equation.params))
        if platforms := equation.params.get("branches_platforms"):  # A native routine's twin does not run here.
            inner = [branch for branch, names in zip(inner, platforms, strict=True) if names and "cpu" in names]
        most = max([most, *map(_lapack_work, inner)])
    return most
