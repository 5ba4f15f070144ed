"""Less time spent on giving memory back: by Python's garbage collector, and by the C allocator."""

import ctypes
import gc
import importlib
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8  # glibc's malloc.h

dedicated = threading.Event()


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and no garbage, which the collector would look over again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def import_for_good(name: str) -> None:
    """In a process of gpzoo's own, import a module, and keep all that exists by then from the garbage collector.

    The libraries' objects live to the end, and looking them over costs a second on the way in and again on the way out.
    """
    if name not in sys.modules:
        with collector_paused():
            importlib.import_module(name)
            gc.freeze()


def dedicate_process() -> None:
    """Tune this whole process for gpzoo, as the `gpzoo` command does for its own.

    The C allocator then reuses large blocks, which can halve the time of a fit to a very long series. `run` keeps
    compiled code on disk, and hides the imported libraries from the garbage collector. These settings outlast any one
    fit, so gpzoo makes them only when asked.
    """
    dedicated.set()
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """In a process of gpzoo's own, have glibc reuse large blocks, unless the user has tuned it.

    XLA allocates a program's working memory on each call. Above 32 MB glibc maps fresh pages each time, and touching
    them takes as long as a Kalman filter's gradient.
    """
    tuned = any(name.startswith("MALLOC_") for name in os.environ) or "malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if tuned or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 128 << 20)
    mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    mallopt(_M_TOP_PAD, 64 << 20)  # The size of a thread's heap, so that an empty one is kept.
    if os.environ.get("GPZOO_THREADS") == "1":
        mallopt(_M_ARENA_MAX, 1)  # One heap wastes less, but chains that run side by side would queue for it.
