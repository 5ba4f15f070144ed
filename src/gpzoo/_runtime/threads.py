"""Work side by side in threads, and the threads that BLAS may use."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import ClassVar, TypeVar

import loky
import threadpoolctl
from jaxlib import xla_client

from gpzoo._core.types import PyTree

_T = TypeVar("_T")
_R = TypeVar("_R")
_worker = threading.local()


class _Stopped(Exception):
    """Ends a worker thread whose caller has failed or was interrupted."""


def stop_if_abandoned() -> None:
    """In a thread of a `team`, raise if its caller, or that one's caller, no longer waits for the result."""
    if any(stop.is_set() for stop in getattr(_worker, "stops", ())):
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
def _blas() -> threadpoolctl.ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return threadpoolctl.ThreadpoolController()


class _Limits:
    """The limits on BLAS's threads that are in force. BLAS has one setting for the process, so the least applies."""

    lock = threading.Lock()
    counts: ClassVar[list[int]] = []
    restore: ClassVar[Callable[[], None]]
    """It puts BLAS back as the first of these limits found it."""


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
        if len(_Limits.counts) == 1:
            _Limits.restore = limiter.restore_original_limits
        _let_go()
    try:
        yield
    finally:
        with _Limits.lock:
            _Limits.counts.remove(count)
            if _Limits.counts:
                _blas().limit(limits=min(_Limits.counts), user_api="blas")
            else:
                _Limits.restore()
            _let_go()


@contextmanager
def team(size: int) -> Iterator[Callable[..., Future[PyTree]]]:
    """Yield `submit(lane, function, argument)` for so many threads. Leaving the context ends their compiled calls."""
    stops = (*getattr(_worker, "stops", ()), threading.Event())
    stream = 256 * getattr(_worker, "stream", 0)

    def work(lane: int, function: Callable[[_T], _R], argument: _T) -> _R:
        _worker.stops, _worker.stream = stops, stream + lane + 1
        # Programs on one stream wait their turn, so each lane gets its own where jaxlib offers that.
        with getattr(xla_client, "execution_stream_id", nullcontext)(_worker.stream):
            return function(argument)

    pool = ThreadPoolExecutor(size)
    try:
        yield lambda *job: pool.submit(work, *job)
    finally:
        stops[-1].set()
        pool.shutdown(cancel_futures=True)


def in_threads(function: Callable[[_T], _R], items: Iterable[_T], most: int | None = None) -> list[_R]:
    """Map over `most` threads, or one for each core. They run side by side because compiled code releases the GIL."""
    jobs = list(items)
    workers = min(len(jobs), most or thread_count())
    if workers <= 1:
        return [function(job) for job in jobs]
    with blas_threads(max(1, thread_count() // workers)), team(workers) as submit:
        return [future.result() for future in [submit(lane, function, job) for lane, job in enumerate(jobs)]]
