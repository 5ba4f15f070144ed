"""Room for a large array."""

import ctypes
import mmap

import jax.numpy as jnp
import numpy as np

from gpzoo._native.calls import Routine
from gpzoo._native.code import Buffer, Number
from gpzoo._native.frame import Handler

_HUGE_PAGE = 2 << 20


def ask_for_huge_pages(code: Handler, array: Buffer, count: Number) -> None:
    """For an array of so many numbers, as NumPy asks for its own arrays.

    Touching each small page for the first time costs more than the arithmetic that fills it.
    """
    if hasattr(mmap, "MADV_HUGEPAGE"):
        madvise = ctypes.cast(ctypes.CDLL(None).madvise, ctypes.c_void_p).value or 0
        with code.when(8 * count, ">=", _HUGE_PAGE):
            code.call(madvise, array.address() / mmap.PAGESIZE * mmap.PAGESIZE, 8 * count, mmap.MADV_HUGEPAGE)


blank = Routine(
    "blank",
    lambda code: ask_for_huge_pages(code, code.result(0), code.length(0) * code.length(0)),
    lambda v: (jnp.zeros((len(v), len(v))),),
    lambda: ([np.zeros(2)], [np.full((2, 2), np.nan)]),
)
"""(v) -> (a square matrix of v's length, whose entries are undefined). It saves clearing a large matrix."""
