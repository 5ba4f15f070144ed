"""Tasks on a Dask cluster."""

import threading
from collections.abc import Callable
from functools import partial

from gpzoo._core.errors import InputError
from gpzoo._core.wording import listing
from gpzoo._runtime.identity import other_code
from gpzoo._tasks.pool import Pending, Pool, Result
from gpzoo._tasks.remote import sealed, unsealed

_CONNECT_SECONDS = 10

_one_at_a_time = threading.Lock()
"""A limit on BLAS's threads holds for a whole process, so tasks in a worker's threads would undo each other's."""


class Cluster(Pool):
    """The workers of the Dask scheduler at an address. Dask runs a task again elsewhere if its worker dies."""

    def __init__(self, address: str) -> None:
        super().__init__()
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A scheduler needs Dask: install gpzoo with its "dask" extra, or `distributed`.') from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). "
                "Start one with `dask scheduler`, and give its address."
            ) from None
        self.callback(self._client.close)
        answers = self._client.run(sealed(str), on_error="return")
        if others := sorted(worker for worker, answer in answers.items() if answer != [""]):
            self.close()
            raise other_code(f"The Dask worker at {listing(others)}")

    def _reserve(self, tasks: int) -> int:
        return tasks  # The scheduler keeps the queue, since workers come and go.

    def _start(
        self, slot: int, call: Callable[[], Result], priority: int, ended: Callable[[], None]
    ) -> Pending[Result]:
        from distributed import KilledWorker

        future = self._client.submit(sealed(partial(_run_alone, call)), pure=False, priority=priority)
        future.add_done_callback(lambda _: ended())
        return partial(unsealed, future.result, KilledWorker)


def _run_alone(call: Callable[[], Result]) -> Result:
    from gpzoo._runtime.cache import keep_compiled

    with _one_at_a_time:
        keep_compiled()
        return call()
