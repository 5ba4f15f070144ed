"""A guard for NumPy's and SciPy's work on large square matrices."""

from contextlib import AbstractContextManager, nullcontext

from gpzoo._runtime.threads import blas_threads

_MOST_THREADED_ROWS = 15_000


def safe_blas(rows: int) -> AbstractContextManager[None]:
    """Return a context in which a symmetric matrix with this many rows can be formed or factorised.

    On several threads, OpenBLAS's symmetric rank update, and so its Cholesky factorisation, can crash the process
    beyond about 15,000 rows. Such a matrix gets one thread.
    """
    return blas_threads(1) if rows > _MOST_THREADED_ROWS else nullcontext()
