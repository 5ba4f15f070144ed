"""The inner loops and factorisations, each as a native routine for the CPU and in pure JAX for every other device."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

_registering = threading.Lock()


@functools.cache
def _register(target: str, name: str, *sizes: Any) -> Any:
    """The handler, which must outlive every program that calls it, or None if this XLA will not have it."""
    if sys.maxsize < 2**32 or sys.byteorder != "little":
        return None
    from gpzoo._native import routines  # LLVM is loaded only if a routine is needed.

    handler = routines.handler(name, *sizes)
    try:
        jax.devices("cpu")  # Once the backend is up, XLA checks the handler's version here and not later.
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
    except RuntimeError:
        return None
    return handler


def backend() -> str:
    """What the inner loops run on in this process: "native" or "jax"."""
    return "jax" if os.environ.get("GPZOO_PURE_JAX") or jax.default_backend() != "cpu" else "native"


def call(
    name: str,
    portable: Callable[..., Any],
    args: tuple[Array, ...],
    in_place: dict[int, int],
    *sizes: int | tuple[int, ...],
    scratch: int = 0,
) -> Any:
    """The routine of this name, compiled for these sizes, or where it cannot run its twin `portable`.

    A routine that needs working memory gets `scratch` numbers, as one more result.
    """
    target = "_".join(["gpzoo", name, *map(str, sizes)])
    shapes = jax.eval_shape(portable, *args)
    with _registering:
        usable = not os.environ.get("GPZOO_PURE_JAX") and _register(target, name, len(args), len(shapes), *sizes)
    if not usable:
        return portable(*args)
    # The routines read raw float64 memory.
    assert all(arg.dtype == jnp.float64 for arg in args)
    results = (*shapes, jax.ShapeDtypeStruct((scratch,), jnp.float64)) if scratch else shapes
    routine: Any = jax.ffi.ffi_call(target, results, vmap_method="broadcast_all", input_output_aliases=in_place)
    return jax.lax.platform_dependent(*args, cpu=lambda *a: tuple(routine(*a, 0.0))[: len(shapes)], default=portable)


def blank(v: Array) -> Array:
    """A square matrix of v's length, whose entries are undefined."""
    matrix: Array = call("blank", lambda v: (jnp.zeros((len(v), len(v))),), (v,), {})[0]
    return matrix


def portable_distances(a: Array, transposed: Array) -> tuple[Array]:
    squares = [(left[:, None] - right) ** 2 for left, right in zip(a.T, transposed, strict=True)]
    return (sum(squares[1:], squares[0]),)


def distances(a: Array, b: Array) -> Array:
    """Squared distances between rows, by exact differences. XLA's own loop for them does not vectorise well."""
    if a.dtype == b.dtype == jnp.float64 and a.shape[1] > 2 and min(len(a), len(b)) >= 64:
        return jnp.asarray(call("distances", portable_distances, (a, b.T), {}, a.shape[1])[0])
    return portable_distances(a, b.T)[0]


def portable_cholesky(matrix: Array, d: Array, r: Array) -> tuple[Array, Array]:
    lower = jax.lax.linalg.cholesky(matrix.T + jnp.diag(d), symmetrize_input=False)
    return lower.T, cho_solve((lower, True), r)


def cholesky(matrix: Array, d: Array, r: Array) -> tuple[Array, Array]:
    """U with UᵀU = matrix + diag(d), and the solve with r. Lower triangles are ignored, and are left undefined."""
    upper, solved = call("cholesky", portable_cholesky, (matrix, d, r), {0: 0, 2: 1})
    return upper, solved


def portable_invert(upper: Array) -> tuple[Array, Array]:
    return cho_solve((upper.T, True), jnp.eye(len(upper))), jnp.diag(upper)


def invert(upper: Array) -> tuple[Array, Array]:
    """The upper triangle of (UᵀU)⁻¹, and U's diagonal, which would otherwise keep U from being overwritten."""
    inverse, pivots = call("invert", portable_invert, (upper,), {0: 0})
    return inverse, pivots


def _portable_squared_exponential(
    columns: Array, rates: Array, variance: Array, d: Array, r: Array
) -> tuple[Array, ...]:
    squares = [(x[:, None] - x) ** 2 for x in columns]
    matrix = variance * jnp.exp(-sum(rate * square for rate, square in zip(rates, squares, strict=True)))
    upper, alpha = portable_cholesky(matrix, d, r)
    inverse, pivots = portable_invert(upper)
    weights = 0.5 * (alpha[:, None] * alpha - inverse) * matrix
    return alpha, pivots, jnp.diag(inverse), weights.sum(), jnp.stack([(weights * square).sum() for square in squares])


def squared_exponential(x: Array, rates: Array, variance: Array, d: Array, r: Array) -> Any:
    """The parts of a log density and its gradient, as `routines.squared_exponential` describes them."""
    arguments = (x.T, rates, variance, d, r)
    return call("squared_exponential", _portable_squared_exponential, arguments, {}, len(rates), scratch=len(x) ** 2)


def squared_exponential_value(x: Array, rates: Array, variance: Array, d: Array, r: Array) -> Any:
    """α and the pivots alone."""
    arguments = (x.T, rates, variance, d, r)
    twin = lambda *a: _portable_squared_exponential(*a)[:2]  # noqa: E731
    return call("squared_exponential_value", twin, arguments, {}, len(rates), scratch=len(x) ** 2)


def _shifted(v: Array) -> Array:
    return jnp.concatenate([jnp.zeros(1), v[:-1]])


def _durbin(column: Array, m: Array, y: Array, cells: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The last filters and variance, then for each cell its variance, its error and its filter's entries at `cells`."""
    tail, unit, at = jnp.append(column[1:], 0.0), jnp.zeros_like(column).at[0].set(1.0), cells.astype(int)

    def step(carry: tuple[Array, ...], k: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        forward, backward, variance = carry
        moves = (k > 0) & (k < m)
        reflection = jnp.where(moves, -(backward * tail).sum() / variance, 0.0)
        backward = jnp.where(moves, _shifted(backward), backward)
        forward, backward = forward + reflection * backward, backward + reflection * forward
        variance *= (1 - reflection) * (1 + reflection)
        found = (variance, (backward * y).sum(), jnp.take(backward, at, mode="fill", fill_value=0.0))
        return (forward, backward, variance), tuple(map(jnp.where, [k < m] * 3, found, (1.0, 0.0, 0.0)))

    return jax.lax.scan(step, (unit, unit, column[0]), jnp.arange(len(column)))


def _portable_toeplitz(column: Array, m: Array, cells: Array) -> tuple[Array, Array, Array, Array]:
    (forward, backward, error), (variances, *_) = _durbin(column, m, column, cells)
    log_det = jnp.log(variances).sum()
    inside = jnp.arange(len(column)) < m
    first, last = forward / error, inside * _shifted(backward) / error

    def trench(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        row = inside * _shifted(carry[0]) + error * (first[i] * first - last[i] * last)
        return row, carry[1].at[jnp.where((cells == i).any(), jnp.argmax(cells == i), len(cells))].set(row, mode="drop")

    blank = (jnp.zeros_like(column), jnp.zeros((len(cells), len(column))))
    return first, last, log_det, jax.lax.fori_loop(0, m.astype(int), trench, blank)[1]


def toeplitz(column: Array, m: Array, cells: Array) -> tuple[Array, Array, Array, Array]:
    """The inverse of a Toeplitz matrix, as `routines.toeplitz` describes it."""
    first, last, log_det, rows = call(
        "toeplitz", _portable_toeplitz, (column, m * 1.0, cells * 1.0), {}, scratch=2 * len(column)
    )
    return first, last, log_det, rows


def _portable_innovations(column: Array, m: Array, y: Array, cells: Array) -> tuple[Array, Array, Array, Array]:
    (forward, _, _), (variances, errors, units) = _durbin(column, m, y, cells)
    return variances, errors, units.T, forward


def innovations(column: Array, m: Array, y: Array, cells: Array) -> Any:
    """The one-step prediction errors under a Toeplitz covariance, as `routines.innovations` describes them."""
    return call("innovations", _portable_innovations, (column, m * 1.0, y, cells * 1.0), {}, scratch=2 * len(column))
