"""Cholesky's factorisation and the inverse from it: in place by SciPy's LAPACK, and differentiably in JAX."""

import ctypes
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import cython_blas, cython_lapack

from gpzoo._native.calls import Routine, Trial
from gpzoo._native.code import INTEGER, Buffer, Number
from gpzoo._native.frame import Handler

_LEAF = 16
PANEL = 8192
"""The widest matrix that potrf, lauum and syrk are given. Threaded OpenBLAS can crash in them beyond 15,000."""


def lapack(name: str) -> int:
    """The address of one of SciPy's BLAS or LAPACK routines."""
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature(capsule)))


def by_address(code: Handler, *values: Number | int) -> list[Buffer]:
    """LAPACK reads and writes the low half of each word, which comes first on a little-endian machine."""
    words = code.local(len(values), item=INTEGER)
    for index, value in enumerate(values):
        words[index] = value
    return [words.after(index) for index in range(len(values))]


def _signs(code: Handler) -> tuple[Buffer, Buffer]:
    plus, minus = code.local(1), code.local(1)
    plus[0], minus[0] = 1.0, -1.0
    return plus, minus


def _panels(code: Handler, n: Number, matrix: Buffer) -> Iterator[tuple[list[Buffer], list[Buffer]]]:
    """A loop over the diagonal blocks D of a lower triangle, in LAPACK's column-major order.

    Each turn gives the counts of columns before D, in it and after it, and the blocks [[beside, D], [corner, below]].
    """
    for index in code.range((n + PANEL - 1) / PANEL):
        start = index * PANEL
        end = (start + PANEL).at_most(n)
        places = (start, start * (n + 1), end, start * n + end)
        yield by_address(code, start, end - start, n - end), [matrix.after(place) for place in places]


def factor_and_solve(code: Handler, n: Number, matrix: Buffer, d: Buffer, r: Buffer) -> None:
    """Overwrite the upper triangle of A with U, where UᵀU = A + D, and r with (A + D)⁻¹ r. Failure gives NaN."""
    lower, right, plain, transposed, size, one, status = by_address(code, *b"LRNT", n, 1, 0)
    (plus, minus), failed = _signs(code), code.variable(0)
    for i in code.range(n):
        matrix[i * (n + 1)] += d[i]
    for (before, width, after), (beside, block, corner, below) in _panels(code, n, matrix):
        with code.when(before[0], ">", 0):
            code.call(lapack("dsyrk"), lower, plain, width, before, minus, beside, size, plus, block, size)
            product = (after, width, before, minus, corner, size, beside, size, plus, below, size)
            code.call(lapack("dgemm"), plain, transposed, *product)
        code.call(lapack("dpotrf"), lower, width, block, size, status)
        failed.add(status[0])
        with code.when(after[0], ">", 0):
            code.call(lapack("dtrsm"), right, lower, transposed, plain, after, width, plus, block, size, below, size)
    with code.when(failed, "!=", 0):
        for i in code.range(n):
            matrix[i * (n + 1)] = math.nan
    for way in (plain, transposed):  # potrs would copy the whole triangle twice, for one vector.
        code.call(lapack("dtrsv"), lower, way, plain, size, matrix, size, r, one)


def _invert_triangle(code: Handler, n: Number, matrix: Buffer) -> None:
    """LAPACK's trtri, but by halves, because OpenBLAS's is slow on its large diagonal blocks.

    With L = [[A, 0], [B, C]]: invert A, replace B by −C⁻¹ B A⁻¹, and invert C. As a loop, each leaf of that recursion
    completes an A of as many leaves as the greatest power of two in its number.
    """
    lower, left, right, plain, size, status = by_address(code, *b"LLRN", n, 0)
    plus, minus = _signs(code)
    for leaf in code.range((n + _LEAF - 1) / _LEAF):
        start, end, span = leaf * _LEAF, (leaf + 1) * _LEAF, ((leaf + 1) & (-1 - leaf)) * _LEAF
        side, rows, columns = by_address(code, (n - start).at_most(_LEAF), (n - end).at_most(span), span)
        code.call(lapack("dtrti2"), lower, plain, side, matrix.after(start * (n + 1)), size, status)
        with code.when(end, "<", n):
            a, b, c = (matrix.after(at) for at in ((end - span) * (n + 1), (end - span) * n + end, end * (n + 1)))
            code.call(lapack("dtrmm"), right, lower, plain, plain, rows, columns, minus, a, size, b, size)
            code.call(lapack("dtrsm"), left, lower, plain, plain, rows, columns, plus, c, size, b, size)


def invert_factor(code: Handler, n: Number, matrix: Buffer, pivots: Buffer) -> None:
    """LAPACK's potri, which also keeps the factor's diagonal."""
    for i in code.range(n):
        pivots[i] = matrix[i * (n + 1)]
    _invert_triangle(code, n, matrix)
    lower, left, plain, transposed, size, status = by_address(code, *b"LLNT", n, 0)
    plus, _ = _signs(code)
    for (before, width, after), (beside, block, corner, below) in _panels(code, n, matrix):
        with code.when(before[0], ">", 0):
            code.call(lapack("dtrmm"), left, lower, transposed, plain, width, before, plus, block, size, beside, size)
            product = (width, before, after, plus, below, size, corner, size, plus, beside, size)
            code.call(lapack("dgemm"), transposed, plain, *product)
        code.call(lapack("dlauum"), lower, width, block, size, status)
        with code.when(after[0], ">", 0):
            code.call(lapack("dsyrk"), lower, transposed, width, after, plus, below, size, plus, block, size)


def _in_turn(function: Callable[..., Array]) -> Callable[..., Array]:
    """The same function, which under `jax.vmap` on a CPU takes one problem after another.

    JAX's LAPACK calls share a batch among XLA's threads and wait for them. When as many such calls run at once as
    there are threads, they all wait for ever.
    """
    looped = jax.custom_jvp(jax.custom_batching.sequential_vmap(function))
    looped.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return lambda *args: looped(*args) if jax.default_backend() == "cpu" else function(*args)


_factorise = _in_turn(lambda matrix: jax.lax.linalg.cholesky(matrix, symmetrize_input=False))
solve_lower = _in_turn(lambda lower, v: jax.scipy.linalg.solve_triangular(lower, v, lower=True))
"""(L, v) -> L⁻¹v, for a lower triangle L."""
solve_factored = _in_turn(lambda lower, v: jax.scipy.linalg.cho_solve((lower, True), v))
"""(L, v) -> (LLᵀ)⁻¹v."""


def lower_cholesky(matrix: Array) -> Array:
    """L with LLᵀ = matrix, from the lower triangle alone. Failure leaves NaN on the diagonal.

    Every factorisation in JAX that can be large goes through here, so that LAPACK never gets more than a panel. The
    solves and the products that remain, and those of the derivative, are safe at any size.
    """
    if len(matrix) <= PANEL:
        return _factorise(matrix)
    first = lower_cholesky(matrix[:PANEL, :PANEL])
    below = solve_lower(first, matrix[PANEL:, :PANEL].T).T
    rest = lower_cholesky(matrix[PANEL:, PANEL:] - below @ below.T)
    return jnp.block([[first, jnp.zeros_like(below.T)], [below, rest]])


def _cholesky_twin(matrix: Array, d: Array, r: Array) -> tuple[Array, Array]:
    lower = lower_cholesky(matrix.T + jnp.diag(d))
    return lower.T, solve_factored(lower, r)


def _invert_twin(upper: Array) -> tuple[Array, Array]:
    return solve_factored(upper.T, jnp.eye(len(upper))), jnp.diag(upper)


def _invert_triangle_twin(upper: Array) -> tuple[Array]:
    return (solve_lower(upper.T, jnp.eye(len(upper))).T,)


def _trials() -> dict[str, Trial]:
    n = _LEAF + 3
    root, d = np.random.default_rng(0).normal(size=(n, n)), np.arange(1.0, n + 1)
    matrix, undefined = root @ root.T + np.diag(d), np.tril(np.full((n, n), np.nan), -1)
    upper, inverse = np.linalg.cholesky(matrix).T, np.linalg.inv(matrix)
    return {
        "cholesky": ((root @ root.T, d, root[0]), (upper + undefined, inverse @ root[0])),
        "invert": ([upper], (inverse + undefined, np.diag(upper))),
        "invert_triangle": ([upper], [np.linalg.inv(upper) + undefined]),
    }


cholesky = Routine(
    "cholesky",
    lambda code: factor_and_solve(code, code.length(0), code.result(0), code.argument(1), code.result(1)),
    _cholesky_twin,
    lambda: _trials()["cholesky"],
    in_place={0: 0, 2: 1},
)
"""(A, d, r) -> (U, (A + D)⁻¹ r), where UᵀU = A + D. Lower triangles are ignored, and are left undefined."""

invert = Routine(
    "invert",
    lambda code: invert_factor(code, code.length(0), code.result(0), code.result(1)),
    _invert_twin,
    lambda: _trials()["invert"],
    in_place={0: 0},
)
"""U -> (the upper triangle of (UᵀU)⁻¹, U's diagonal). Reading the diagonal elsewhere would force a copy of U."""

invert_triangle = Routine(
    "invert_triangle",
    lambda code: _invert_triangle(code, code.length(0), code.result(0)),
    _invert_triangle_twin,
    lambda: _trials()["invert_triangle"],
    in_place={0: 0},
)
"""U -> (the upper triangle of U⁻¹,). Its rows give the diagonal of (UᵀU)⁻¹, for half the work of `invert`."""
