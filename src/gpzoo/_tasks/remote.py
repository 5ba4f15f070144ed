"""A task on its way to another process, which may run it only if it has the same code as the sender."""

import os
import pickle
from collections.abc import Callable

import cloudpickle

from gpzoo._runtime.identity import code_identity, other_code
from gpzoo._tasks.pool import Result

SHARE_THE_GPU = ("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
"""The environment variable without which each process takes three quarters of a GPU's memory when JAX starts."""


def sealed(call: Callable[[], Result]) -> Callable[[], list[Result]]:
    """Return a function that gives a list of the call's result, or an empty list in a process that has other code.

    The call travels as bytes, so that a Dask scheduler needs no gpzoo and a worker imports JAX outside its event loop.
    """
    expected, packed = code_identity(), cloudpickle.dumps(call)

    # A nested function travels by value, so it runs even where gpzoo is absent, or too old to know its own code.
    def gpzoo_task() -> list[Result]:
        try:
            from gpzoo._runtime.identity import code_identity
        except ImportError:
            return []
        os.environ.setdefault(*SHARE_THE_GPU)
        return [pickle.loads(packed)()] if code_identity() == expected else []

    return gpzoo_task


def unsealed(fetch: Callable[[], list[Result]], death: type[Exception]) -> Result | Exception:
    """Fetch the result of a `sealed` call, or its error. `death` is what the pool raises when a worker dies."""
    try:
        answer = fetch()
    except death:
        return ChildProcessError("its worker process died, perhaps for want of memory. Try fewer jobs.")
    except Exception as error:
        return error
    if not answer:
        raise other_code("A worker")
    return answer[0]
