"""Work side by side in threads, and the threads that BLAS may use."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, TypeVar

import loky
import threadpoolctl
from jaxlib import xla_client

_T = TypeVar("_T")
_R = TypeVar("_R")
_worker = threading.local()


class _Stopped(Exception):
    """Ends a worker thread whose caller has failed or was interrupted."""


def stop_if_abandoned() -> None:
    """In a worker of `in_threads`, raise if its caller no longer waits for the result."""
    if getattr(_worker, "stop", None) is not None and _worker.stop.is_set():
        raise _Stopped


@functools.cache
def _cores() -> int:
    return int(loky.cpu_count())  # It heeds the affinity of the process, and the quota of a container.


def thread_count() -> int:
    """The cores that one fit may use."""
    cores = _cores()
    asked = os.environ.get("GPZOO_THREADS", "")
    return max(1, min(cores, int(asked))) if asked.isdigit() else cores


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return threadpoolctl.ThreadpoolController()


class _Limits:
    """The limits on BLAS's threads that are in force. BLAS has one setting for the process, so the least applies."""

    lock = threading.Lock()
    counts: ClassVar[list[int]] = []
    original: ClassVar[Any] = None
    """The first limiter, which remembers how BLAS was found."""


def _let_go() -> None:
    """Let other threads set limits. From 3.8 threadpoolctl heeds only the first that did, until a `with` ends there."""
    with _blas().limit(limits=None):
        pass


@contextmanager
def blas_threads(count: int | None) -> Iterator[None]:
    """Within this context BLAS has at most so many threads, or with None as many as before.

    Contexts in several threads may overlap in any order. When the last one ends, BLAS is as it was before the first.
    """
    if count is None:
        yield
        return
    with _Limits.lock:
        _Limits.counts.append(count)
        limiter = _blas().limit(limits=min(_Limits.counts), user_api="blas")
        _Limits.original = _Limits.original or limiter
        _let_go()
    try:
        yield
    finally:
        with _Limits.lock:
            _Limits.counts.remove(count)
            if _Limits.counts:
                _blas().limit(limits=min(_Limits.counts), user_api="blas")
            else:
                _Limits.original.restore_original_limits()
                _Limits.original = None
            _let_go()


def in_threads(function: Callable[[_T], _R], items: Iterable[_T], most: int | None = None) -> list[_R]:
    """Map over `most` threads, or one for each core. They run side by side because compiled code releases the GIL."""
    jobs = list(items)
    workers = min(len(jobs), most or thread_count())
    if workers <= 1:
        return [function(job) for job in jobs]
    stop = threading.Event()

    def work(index: int) -> _R:
        _worker.stop = stop
        # Programs on one stream wait their turn, so each job gets its own where jaxlib offers that.
        with getattr(xla_client, "execution_stream_id", nullcontext)(index + 1):
            return function(jobs[index])

    with blas_threads(max(1, thread_count() // workers)), ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(work, range(len(jobs))))
        finally:
            stop.set()
