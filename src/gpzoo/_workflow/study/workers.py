"""Local worker processes for a study's cells."""

# Workers start before the parent has imported JAX, so this module must not import it.
from __future__ import annotations

import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import loky
import psutil
from tqdm import tqdm

from gpzoo._runtime.process import dedicate_process, import_for_good

if TYPE_CHECKING:
    from gpzoo._workflow.study.agenda import Agenda
    from gpzoo._workflow.study.cells import Cell, Outcomes

SHARE_THE_GPU = ("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
"""The environment variable without which each process takes three quarters of a GPU's memory when JAX starts."""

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


def _start_worker(parent: int) -> None:
    # Ctrl-C reaches the whole process group; the parent alone answers it, by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    # tqdm's own lock is a named semaphore, which a worker that is ended would leak.
    tqdm.set_lock(threading.RLock())
    dedicate_process()
    import_for_good("gpzoo._workflow.study.cells")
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


class Workers:
    """Local processes. Each is a pool of its own, so that one that dies costs only the cell that it was running."""

    def __init__(self, jobs: int) -> None:
        asked = os.environ.get("GPZOO_THREADS", "")
        self.jobs, self.cores = jobs, int(asked) if asked.isdigit() else loky.cpu_count()
        self.pools: list[Any] = []

    def start_early(self) -> None:
        """Start workers on the cores that the parent leaves free, so that they import JAX while it is busy."""
        self.pools += [self._start() for _ in range(min(self.jobs - len(self.pools), self.cores - 1))]

    @property
    def _share(self) -> int:
        return max(1, self.cores // self.jobs)

    def _start(self) -> Any:
        # With every core busy, handing a call over to XLA's threads only delays it. Their number is left alone,
        # because it changes XLA's rounding, which optimisers and samplers magnify.
        limits = {**dict.fromkeys(_THREAD_LIMITS, str(self._share)), "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false"}
        for name, default in (("LOKY_MAX_MEMORY_LEAK_SIZE", str(_MOST_GROWTH)), SHARE_THE_GPU):
            limits[name] = os.environ.get(name, default)
        pool = loky.ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=limits)
        pool.submit(os.getpid)
        return pool

    def close(self) -> None:
        while self.pools:
            self.pools.pop().shutdown(kill_workers=True)

    def _submit(self, slot: int, cell: Cell) -> Any:
        from gpzoo._workflow.study.cells import run_cell

        try:
            return self.pools[slot].submit(run_cell, cell)
        except BrokenExecutor:
            self.pools[slot].shutdown()
            self.pools[slot] = self._start()
            return self.pools[slot].submit(run_cell, cell)

    def run(self, agenda: Agenda) -> Outcomes:
        """Send the first cells to the workers at once, and return the outcomes in the order in which they end."""
        if agenda.size < self.jobs:  # Fewer workers get more cores each.
            self.close()
            self.jobs = agenda.size
        self.pools += [self._start() for _ in range(self.jobs - len(self.pools))]
        return agenda.deal(self.jobs, self._submit)
