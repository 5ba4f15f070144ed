"""The boundary between NumPy and compiled code: 64 bits, one compilation for each structure, and threads."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import threadpoolctl
from jax import Array
from jaxlib import xla_client

_T = TypeVar("_T")
_R = TypeVar("_R")
_worker = threading.local()


def _unflattened(function: Callable[..., Any], structure: Any, leaves: list[Any], *args: Any) -> Any:
    return function(jax.tree.unflatten(structure, leaves), *args)


# The pass splits each short sum into several kernels, which adds a fifth to compilation. Long sums never reach it.
_OPTIONS: dict[str, Any] = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
if jax.__version_info__ < (0, 11):
    # JAX 0.10's new CPU code generator takes three times as long to compile these programs, and they run no faster.
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False
_call = jax.jit(_unflattened, static_argnums=(0, 1), compiler_options=_OPTIONS)


def _on_device(tree: Any) -> tuple[Any, list[Any]]:
    leaves, structure = jax.tree.flatten(tree)
    with jax.enable_x64(True):
        return structure, jax.device_put([np.asarray(leaf) for leaf in leaves])


def compiled(function: Callable[..., Any], tree: Any) -> Callable[..., Any]:
    """`function(tree, *args)`, jitted in 64 bits and returning NumPy arrays.

    `function` must be defined once, at module level: the compiled code is found again by its identity, the structure
    of `tree` and the shapes. The tree is flattened and moved to the device here, not on each call.
    """
    structure, leaves = _on_device(tree)
    first_call = threading.Lock()
    ready = False

    def run(*args: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, _call(function, structure, leaves, *args))

    def call(*args: Any) -> Any:
        nonlocal ready
        if getattr(_worker, "stop", None) is not None and _worker.stop.is_set():
            raise _Stopped
        if not ready:
            # Threads that arrive together would each trace and compile the same function.
            with first_call:
                if not ready:
                    result = run(*args)
                    ready = True
                    return result
        return run(*args)

    return call


def lowered(function: Callable[..., Any], tree: Any, *args: Any) -> Any:
    """The part of compiling `compiled(function, tree)(*args)` that holds the GIL."""
    with jax.enable_x64(True):
        return _call.lower(function, *_on_device(tree), *args)


def finish(program: Any) -> None:
    """Compile what `lowered` gave, into the cache where a call will find it."""
    with jax.enable_x64(True):
        program.compile()


def scan_first(count: Array, step: Callable[[_T, Any], tuple[_T, _R]], carry: _T, inputs: Any) -> tuple[_T, _R]:
    """`jax.lax.scan` over the first `count` inputs; the other outputs are zero.

    A call into compiled code costs as much as a small problem's gradient, so it pays to do several things in one. This
    lets one compilation serve any number of them.
    """
    step, length = jax.jit(step), len(jax.tree.leaves(inputs)[0])
    shapes = jax.eval_shape(step, carry, jax.tree.map(lambda part: part[0], inputs))[1]

    def turn(index: Array, state: tuple[_T, _R]) -> tuple[_T, _R]:
        carry, output = step(
            state[0], jax.tree.map(lambda part: jax.lax.dynamic_index_in_dim(part, index, 0, False), inputs)
        )
        return carry, jax.tree.map(
            lambda all_, one: jax.lax.dynamic_update_index_in_dim(all_, one, index, 0), state[1], output
        )

    outputs = jax.tree.map(lambda part: jnp.zeros((length, *part.shape), part.dtype), shapes)
    done: tuple[_T, _R] = jax.lax.fori_loop(0, count, turn, (carry, outputs))
    return done


class _Stopped(Exception):
    """Ends a worker thread whose caller has failed or was interrupted."""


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


def keep_compiled(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled code on disk, so that a later process starts warm.

    This turns on JAX's persistent cache for the whole process, unless it is on already. The folder defaults to
    `GPZOO_CACHE_DIR` ("off" disables the cache), and then to `gpzoo` in the user's cache folder.
    """
    folder = folder or os.environ.get("GPZOO_CACHE_DIR")
    if folder == "off" or jax.config.values["jax_compilation_cache_dir"]:
        return
    path = Path(folder or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpzoo")
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # The cache only saves time.
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
