"""CPU routines that XLA calls directly. `_native.py` registers them.

Each is a handler in XLA's foreign function interface. A handler is native code: it holds no GIL, works in XLA's own
buffers, and unlike a Python callback it lets the compiled program be cached on disk.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from gpzoo._native.routines.distances import distances
from gpzoo._native.routines.filtering import kalman, kalman_forward
from gpzoo._native.routines.frame import Handler
from gpzoo._native.routines.lapack import cholesky, invert
from gpzoo._native.routines.levinson import innovations, toeplitz
from gpzoo._native.routines.memory import blank
from gpzoo._native.routines.squared_exponential import squared_exponential, squared_exponential_value

_ROUTINES: dict[str, Callable[..., None]] = {
    routine.__name__: routine
    for routine in (
        blank,
        cholesky,
        distances,
        invert,
        squared_exponential,
        squared_exponential_value,
        toeplitz,
        innovations,
        kalman,
        kalman_forward,
    )
}


def handler(name: str, arguments: int, results: int, *sizes: int | tuple[int, ...]) -> Any:
    """The routine of this name as a C function, which keeps its own machine code alive."""
    code = Handler()
    for _ in code.problems(arguments, results):
        _ROUTINES[name](code, *sizes)
    address, owner = code.compile()
    function: Any = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)
    function.owner = owner
    return function
