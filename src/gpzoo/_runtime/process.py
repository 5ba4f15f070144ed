"""Less time spent on giving memory back: by Python's garbage collector, and by the C allocator."""

import ctypes
import gc
import importlib
import os
import platform
import sys
import threading
from types import ModuleType

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8  # glibc's malloc.h

dedicated = threading.Event()


def load_module(name: str) -> ModuleType:
    """Import a module. In a dedicated process, all that exists by then is hidden from the garbage collector.

    The libraries' objects live until the process ends, and scanning them costs a second at import and again at exit.
    """
    if dedicated.is_set() and name not in sys.modules:
        was_on = gc.isenabled()
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            if was_on:
                gc.enable()
    return importlib.import_module(name)


def dedicate_process() -> None:
    """Tune this whole process for gpzoo, as the `gpzoo` command does for its own.

    The C allocator then reuses large blocks, which can halve the time of a fit to a very long series. The imported
    libraries are hidden from the garbage collector, and `run` keeps compiled code on disk. These settings outlast any
    one fit, so gpzoo makes them only when asked. Call this once, at the start of a script that does nothing else.

    Example:
        >>> import subprocess, sys
        >>> script = "import gpzoo as gz; gz.dedicate_process(); print(len(gz.zoo.models()) > 0)"
        >>> subprocess.check_output([sys.executable, "-c", script], text=True).strip()
        'True'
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
