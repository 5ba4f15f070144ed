"""A study's cells on a Dask cluster."""

import os
import pickle
import threading
from functools import partial
from typing import Any

import cloudpickle

from gpzoo._core.errors import InputError, listing
from gpzoo._runtime.cache import keep_compiled
from gpzoo._runtime.identity import code_identity, other_code
from gpzoo._workflow.study.agenda import Agenda
from gpzoo._workflow.study.cells import Cell, Outcome, Outcomes, failure, run_cell
from gpzoo._workflow.study.workers import SHARE_THE_GPU

_CONNECT_SECONDS = 10

_one_at_a_time = threading.Lock()
"""A limit on BLAS's threads holds for a whole process, so cells in a worker's threads would undo each other's."""


def connect(address: str) -> Any:
    """Return a client of the Dask scheduler at this address, or refuse if one of its workers has other code."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask: install gpzoo with its "dask" extra, or `distributed`.') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address."
        ) from None

    # A nested function travels by value, so it runs even where gpzoo is absent, or too old to know its own code.
    def identity() -> str:
        from gpzoo._runtime.identity import code_identity

        return code_identity()

    answers = client.run(identity, on_error="return")
    if others := sorted(worker for worker, answer in answers.items() if answer != code_identity()):
        client.close()
        raise other_code(f"The Dask worker at {listing(others)}")
    return client


def _run_on_worker(cell: Cell) -> Outcome:
    with _one_at_a_time:
        keep_compiled()
        return run_cell(cell)


def on_cluster(agenda: Agenda, client: Any) -> Outcomes:
    """A cell carries its data out and its fit back, and Dask runs it again elsewhere if its worker dies."""
    from distributed import as_completed

    code, refusal = code_identity(), other_code("A worker")

    # Sealed as bytes, so that the scheduler needs no gpzoo, and a worker imports JAX outside its event loop.
    def gpzoo_cell(sealed: bytes) -> Any:
        try:  # This worker may have joined since `connect`, with a gpzoo that is too old to know its own code.
            from gpzoo._runtime.identity import require_same_code
        except ImportError:
            raise refusal from None
        require_same_code(code)
        os.environ.setdefault(*SHARE_THE_GPU)
        return pickle.loads(sealed)()

    def submit_ready() -> None:
        for key in agenda.ready():
            cell = agenda.take(key)
            sealed = cloudpickle.dumps(partial(_run_on_worker, cell))
            keys[future := client.submit(gpzoo_cell, sealed, pure=False, priority=int(cell.guides))] = key
            running.add(future)

    keys: dict[Any, str] = {}
    running = as_completed(loop=client.loop)
    submit_ready()
    for future in running:
        try:
            outcome = future.result()
        except Exception as error:
            outcome = failure(error)
        ended = agenda.ended(keys.pop(future), outcome)
        submit_ready()
        yield ended
