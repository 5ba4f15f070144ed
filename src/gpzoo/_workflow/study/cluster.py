"""A study's cells on a Dask cluster."""

import pickle
from functools import partial
from typing import Any

import cloudpickle

from gpzoo._core.errors import InputError
from gpzoo._runtime.cache import keep_compiled
from gpzoo._workflow.study.cells import Cell, Outcome, Outcomes, failure, run_cell

_CONNECT_SECONDS = 10


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask: install gpzoo with its "dask" extra, or `distributed`.') from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address."
        ) from None


def _run_on_worker(cell: Cell) -> Outcome:
    keep_compiled()
    return run_cell(cell)


def on_cluster(cells: dict[str, Cell], client: Any) -> Outcomes:
    """A cell carries its data out and its fit back, and Dask runs it again elsewhere if its worker dies."""
    from distributed import as_completed

    # Sealed as bytes, so that the scheduler needs no gpzoo, and a worker imports JAX outside its event loop.
    def gpzoo_cell(sealed: bytes) -> Any:
        return pickle.loads(sealed)()

    keys = {
        client.submit(gpzoo_cell, cloudpickle.dumps(partial(_run_on_worker, cell)), pure=False): key
        for key, cell in cells.items()
    }
    for future in as_completed(keys, loop=client.loop):
        try:
            outcome = future.result()
        except Exception as error:
            outcome = failure(error)
        yield keys.pop(future), outcome
