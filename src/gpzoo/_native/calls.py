"""Calling a native routine from JAX, once it has been seen to work on this machine."""

import ctypes
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from gpzoo._core.errors import FitWarning
from gpzoo._native.frame import KNOWN_VERSIONS, Handler, stated_version

Trial: TypeAlias = tuple[Sequence[ArrayLike], Sequence[ArrayLike]]
"""Small arguments, and the results that they must give. NaN stands for an entry that is left undefined."""

_registering = threading.RLock()
_handlers: dict[str, object] = {}
"""The machine code of each routine that has been loaded, which must outlive every program that calls it."""
_failures: list[str] = []


def backend() -> str:
    """Return what the inner loops run on in this process: "native" or "jax"."""
    return "native" if _runs_natively() else "jax"


def _runs_natively() -> bool:
    asked = os.environ.get("GPZOO_PURE_JAX", "").strip().lower() not in ("", "0", "false", "no", "off")
    suits = sys.maxsize > 2**32 and sys.byteorder == "little" and jax.default_backend() == "cpu"
    return suits and not asked and not _failures and _knows_layout()


@functools.cache
def _knows_layout() -> bool:
    """Whether the handlers can read XLA's structures. A trial cannot tell, since a wrong offset could crash it."""
    version = stated_version()
    if version not in KNOWN_VERSIONS:
        _fall_back(
            f"The native routines are written for versions {KNOWN_VERSIONS[0]} to {KNOWN_VERSIONS[-1]} of XLA's "
            f"foreign-function interface, and this jaxlib's version is {version}."
        )
    return version in KNOWN_VERSIONS


def _fall_back(cause: str) -> None:
    _failures.append(cause)
    result = "Pure JAX is used from now on, which gives the right results more slowly."
    warnings.warn(f"{cause} {result} GPZOO_PURE_JAX=1 skips the attempt.", FitWarning, stacklevel=2)


@dataclass(frozen=True)
class Routine:
    """A function of float64 arrays, as machine code for the CPU and as a twin in pure JAX.

    XLA calls the machine code directly. It holds no GIL, works in XLA's own buffers, and unlike a Python callback it
    lets the compiled program be cached on disk.
    """

    name: str
    """Routines of one name share their machine code, so the name includes any size that is compiled in."""
    write: Callable[[Handler], None]
    twin: Callable[..., tuple[Array, ...]]
    trial: Callable[[], Trial]
    """The twin's formula on a small case. It is in NumPy, because compiling the twin would delay every first fit."""
    scratch: Callable[..., int] = lambda *_: 0
    """From the arguments to how many numbers of working memory the machine code needs."""
    in_place: dict[int, int] = field(default_factory=dict)
    """For each argument that is overwritten, the result that takes its memory."""

    def __call__(self, *args: Array) -> tuple[Array, ...]:
        if not self._is_loaded():
            return self.twin(*args)
        assert all(arg.dtype == np.float64 for arg in args)  # The routines read raw memory.
        native = functools.partial(self._run, jax.eval_shape(self.twin, *args))
        return tuple(jax.lax.platform_dependent(*args, cpu=native, default=self.twin))

    def _run(self, like: Sequence[ArrayLike], *args: Array) -> tuple[Array, ...]:
        shapes = [*map(np.shape, like), (self.scratch(*args),)]
        results = [jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes]
        call = jax.ffi.ffi_call(
            f"gpzoo_{self.name}", results, vmap_method="broadcast_all", input_output_aliases=self.in_place
        )
        return tuple(call(*args, 0.0))[:-1]  # `Handler.problems` reads the batch's shape from the last argument.

    def _is_loaded(self) -> bool:
        with _registering:
            if _runs_natively() and self.name not in _handlers:
                try:
                    self._load()
                except (ArithmeticError, ImportError, OSError, RuntimeError) as error:
                    _fall_back(f'The native routine "{self.name}" does not work on this machine ({error}).')
            return _runs_natively()

    def _load(self) -> None:
        """Compile the routine, hand it to XLA, and run its trial there as a batch of two."""
        args, expected = self.trial()
        code = Handler()
        for _ in code.problems(len(args), len(expected)):
            self.write(code)
        address, owner = code.compile()
        function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)
        _handlers[self.name] = function, owner
        jax.ffi.register_ffi_target(f"gpzoo_{self.name}", jax.ffi.pycapsule(function), platform="cpu")
        batch = [np.array([arg, arg], float) for arg in args]
        with jax.enable_x64(True):
            # Compiling ahead of time keeps the trial out of whatever program is being traced.
            found = jax.jit(jax.vmap(functools.partial(self._run, expected))).lower(*batch).compile()(*batch)
        for result, right in zip(found, expected, strict=True):
            if not (np.isclose(np.asarray(result), right, rtol=1e-9, atol=1e-11) | np.isnan(right)).all():
                raise ArithmeticError("it gave a wrong result on a small trial")
