"""Work side by side in threads, and the threads that BLAS may use."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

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


def thread_count() -> int:
    """The cores that one fit may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("GPZOO_THREADS", "")
    return max(1, min(cores, int(asked))) if asked.isdigit() else cores


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return threadpoolctl.ThreadpoolController()


def blas_threads(count: int | None) -> AbstractContextManager[Any]:
    """Within this context BLAS has so many threads, or with None as many as before."""
    limited: AbstractContextManager[Any] = _blas().limit(limits=count, user_api="blas")
    return limited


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
