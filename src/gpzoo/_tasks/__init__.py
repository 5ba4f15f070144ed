"""One map over threads, processes or a Dask cluster. Where a task runs does not change its result.

Workers start before their parent has imported JAX, so importing this package must not import it.
"""

from gpzoo._core.errors import InputError
from gpzoo._core.wording import Option
from gpzoo._tasks.cluster import Cluster
from gpzoo._tasks.pool import InProcess, Pool, Task
from gpzoo._tasks.processes import Processes

__all__ = ["Pool", "Task", "open_pool"]

_MOST_JOBS = 1024


def open_pool(jobs: int, scheduler: str | None, preload: str) -> Pool:
    """Return the pool for the user's `jobs` and `scheduler`, to be used in a `with` block.

    Args:
        jobs: The number of local processes. With 1, tasks run in this process.
        scheduler: The address of a Dask scheduler, or None.
        preload: The module that holds the tasks' code, which a local worker imports as soon as it starts.
    """
    if type(jobs) is not int or not 1 <= jobs <= _MOST_JOBS:
        raise InputError(f"jobs is {jobs!r}. Give the number of processes, from 1 to {_MOST_JOBS:,}.")
    if scheduler is None:
        return InProcess() if jobs == 1 else Processes(jobs, preload)
    if jobs != 1:
        raise InputError(
            f"Give {Option('jobs')} or {Option('scheduler')}, not both: a cluster decides how many fits run at once."
        )
    return Cluster(scheduler)
