"""Tasks in local worker processes."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial

import loky
import psutil
from tqdm import tqdm

from gpzoo._runtime.process import dedicate_process, dedicated, load_module
from gpzoo._tasks.pool import Pending, Pool, Result
from gpzoo._tasks.remote import SHARE_THE_GPU, sealed, unsealed

_THREAD_LIMITS = (
    "GPZOO_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",  # Apple's Accelerate, which threadpoolctl cannot reach.
    "NUMBA_NUM_THREADS",
)
_MOST_GROWTH = 2e9
"""A worker that has grown by this many bytes is replaced. One model's compiled code can pass loky's own limit."""


def _start_worker(parent: int, preload: str) -> None:
    # Ctrl-C reaches the whole process group; the parent alone answers it, by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    # tqdm's own lock is a named semaphore, which a worker that is ended would leak.
    tqdm.set_lock(threading.RLock())
    dedicate_process()
    load_module(preload)
    from gpzoo._runtime.cache import keep_compiled

    keep_compiled()


def _exit_with(parent: int) -> None:
    """End this worker when the process `parent` ends, so that a killed run leaves no workers behind."""
    # os.getppid() would not do: on Windows it keeps the id of a dead parent, or gives that of Python's launcher.
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


class Processes(Pool):
    """Local processes. Each has its own executor, so that one that dies costs only the task that it was running."""

    def __init__(self, jobs: int, preload: str) -> None:
        super().__init__()
        asked = os.environ.get("GPZOO_THREADS", "")
        self._cores = int(asked) if asked.isdigit() else loky.cpu_count()
        self._jobs, self._preload = jobs, preload
        self._workers: list[loky.ProcessPoolExecutor] = []
        self.callback(self._end_workers)
        if dedicated.is_set():
            os.environ.setdefault(*SHARE_THE_GPU)

    def start_early(self) -> None:
        """Start workers on the cores that the parent leaves free, so that they import JAX while it is busy."""
        self._workers += [self._spawn() for _ in range(min(self._jobs - len(self._workers), self._cores - 1))]

    def _spawn(self) -> loky.ProcessPoolExecutor:
        # With every core busy, handing a call over to XLA's threads only delays it. Their number is left alone,
        # because it changes XLA's rounding, which optimisers and samplers magnify.
        limits = dict.fromkeys(_THREAD_LIMITS, str(max(1, self._cores // self._jobs)))
        limits["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "false"
        for name, default in (("LOKY_MAX_MEMORY_LEAK_SIZE", str(_MOST_GROWTH)), SHARE_THE_GPU):
            limits[name] = os.environ.get(name, default)
        arguments = os.getpid(), self._preload
        worker = loky.ProcessPoolExecutor(1, initializer=_start_worker, initargs=arguments, env=limits)
        worker.submit(os.getpid)  # An executor starts its process with its first call.
        return worker

    def _end_workers(self) -> None:
        while self._workers:
            self._workers.pop().shutdown(kill_workers=True)

    def _reserve(self, tasks: int) -> int:
        if tasks < self._jobs:  # Fewer workers get more cores each.
            self._end_workers()
            self._jobs = tasks
        self._workers += [self._spawn() for _ in range(self._jobs - len(self._workers))]
        return self._jobs

    def _start(
        self, slot: int, call: Callable[[], Result], priority: int, ended: Callable[[], None]
    ) -> Pending[Result]:
        try:
            future = self._workers[slot].submit(sealed(call))
        except BrokenExecutor:
            self._workers[slot].shutdown()
            self._workers[slot] = self._spawn()
            future = self._workers[slot].submit(sealed(call))
        future.add_done_callback(lambda _: ended())
        return partial(unsealed, future.result, BrokenExecutor)
