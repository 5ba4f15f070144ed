"""The boundary between NumPy and compiled code: 64 bits, and one compilation for each structure."""

import functools
import math
import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from cachetools import LRUCache
from jax import Array
from jax.stages import Lowered, Wrapped
from jax.tree_util import PyTreeDef

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.parameters import Floats
from gpzoo._core.types import PyTree
from gpzoo._runtime.code_hashes import require_unchanged, with_code_hashes
from gpzoo._runtime.threads import stop_if_abandoned

_T = TypeVar("_T")
_R = TypeVar("_R")


def _unflattened(function: Callable[..., PyTree], structure: PyTreeDef, leaves: list[Array], *args: PyTree) -> PyTree:
    tree = jax.tree.unflatten(structure, leaves)
    # This runs only while tracing. Changed code must never be compiled under the hash that the old code had.
    require_unchanged(tree)
    return function(tree, *args)


# The pass splits each short sum into several kernels, which adds a fifth to compilation. Long sums never reach it.
_OPTIONS: dict[str, str | bool] = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
if jax.__version_info__ < (0, 11):
    # JAX 0.10's new CPU code generator takes three times as long to compile these programs, and they run no faster.
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False


class _Programs:
    """The jitted functions that were used last, one for each shape. JAX frees a function's code once it is dropped.

    A program holds a few megabytes and dozens of memory maps, and XLA crashes when a process has Linux's limit of
    65,530. Few are kept at first, because most shapes never come back. One that is wanted again after it was dropped,
    as in a panel of series of many lengths, joins a longer list, so that it is compiled only twice.
    """

    def __init__(self, new: int, recurring: int) -> None:
        self._new: LRUCache[Hashable, Wrapped] = LRUCache(new)
        self._recurring: LRUCache[Hashable, Wrapped] = LRUCache(recurring)
        self._seen: set[int] = set()
        self._lock = threading.Lock()

    def find(self, function: Callable[..., PyTree], structure: PyTreeDef, leaves: list[Array], args: PyTree) -> Wrapped:
        key = function, structure, tuple(map(np.shape, jax.tree.leaves((leaves, args))))
        with self._lock:
            kept = self._new if key in self._new or hash(key) not in self._seen else self._recurring
            if key not in kept:
                if hasattr(function, "clear_cache"):  # It is jitted itself, and would keep a trace of every shape.
                    function.clear_cache()
                kept[key] = jax.jit(functools.partial(_unflattened, function, structure), compiler_options=_OPTIONS)
                self._seen.add(hash(key))
            return kept[key]


_programs = _Programs(new=40, recurring=200)


def _on_device(tree: PyTree) -> tuple[PyTreeDef, list[Array]]:
    leaves, structure = jax.tree.flatten(with_code_hashes(tree))
    with jax.enable_x64(True):
        return structure, jax.device_put([np.asarray(leaf) for leaf in leaves])


def compiled(function: Callable[..., PyTree], tree: PyTree) -> Callable[..., PyTree]:
    """`function(tree, *args)`, jitted in 64 bits and returning NumPy arrays.

    `function` must be defined once, at module level: the compiled code is found again by its identity, the structure
    of `tree` and the shapes. The tree is flattened and moved to the device here, not on each call. Each part of it
    that holds a user's code gets a hash of that code, unless it has one, so that the structure changes with the code.
    """
    structure, leaves = _on_device(tree)
    first_call = threading.Lock()
    ready = None

    def run(program: Wrapped, *args: PyTree) -> PyTree:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, program(leaves, *args))

    def call(*args: PyTree) -> PyTree:
        nonlocal ready
        stop_if_abandoned()
        if ready is None:
            # Threads that arrive together would each trace and compile the same function.
            with first_call:
                if ready is None:
                    program = _programs.find(function, structure, leaves, args)
                    result = run(program, *args)
                    ready = program
                    return result
        return run(ready, *args)

    return call


def by_rows(call: Callable[[Floats], tuple[Floats, Floats]], points: Floats, at_once: int) -> tuple[Floats, Floats]:
    """Apply compiled code with two results to points with any leading axes, a fixed number of rows at a time."""
    count = math.prod(points.shape[:-1])
    rows = points.reshape(count, -1) if count else np.zeros((1, points.shape[-1]))
    found = zip(*(call(rows[block]) for block in equal_blocks(len(rows), at_once)), strict=True)
    first, second = (np.concatenate(each)[:count].reshape(points.shape[:-1] + each[0].shape[1:]) for each in found)
    return first, second


def lowered(function: Callable[..., PyTree], tree: PyTree, *args: PyTree) -> Lowered:
    """The part of compiling `compiled(function, tree)(*args)` that holds the GIL."""
    structure, leaves = _on_device(tree)
    with jax.enable_x64(True):
        return _programs.find(function, structure, leaves, args).lower(leaves, *args)


def finish(program: Lowered) -> None:
    """Compile what `lowered` gave, into the cache where a call will find it."""
    with jax.enable_x64(True):
        program.compile()


def scan_first(count: Array, step: Callable[[_T, PyTree], tuple[_T, _R]], carry: _T, inputs: PyTree) -> tuple[_T, _R]:
    """`jax.lax.scan` over the first `count` inputs; the other outputs are zero.

    A call into compiled code costs as much as a small problem's gradient, so it pays to do several things in one. This
    lets one compilation serve any number of them.
    """
    step = jax.jit(step)
    length = len(jax.tree.leaves(inputs)[0])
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
