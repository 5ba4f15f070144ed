"""Many series, in this process, over local workers or on a Dask cluster. Where one runs does not change its result."""

import os
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from typing import Any

import cloudpickle

from gpzoo._runtime.cache import keep_compiled
from gpzoo._runtime.identity import code_identity, other_code
from gpzoo._workflow.forecast.one_series import Recipe, Result, fallback, forecast_one
from gpzoo._workflow.forecast.panel import OneSeries
from gpzoo._workflow.study import cluster
from gpzoo._workflow.study.workers import SHARE_THE_GPU, Workers

Results = Iterator[tuple[int, Result]]


def forecast_all(all_series: Sequence[OneSeries], recipe: Recipe, jobs: int, scheduler: str | None) -> Results:
    """Yield each series' position and result, in the order in which they end."""
    if scheduler is not None:
        with cluster.connect(scheduler) as client:
            yield from _on_cluster(all_series, recipe, client)
    elif min(jobs, len(all_series)) > 1:
        yield from _on_workers(all_series, recipe, Workers(min(jobs, len(all_series))))
    else:
        yield from enumerate(forecast_one(series, recipe) for series in all_series)


def _on_workers(all_series: Sequence[OneSeries], recipe: Recipe, workers: Workers) -> Results:
    # The longest go first, so that the quick ones fill the end.
    waiting = sorted(range(len(all_series)), key=lambda index: len(all_series[index].y))
    running: dict[Future[Result], tuple[int, int]] = {}

    def feed(slot: int) -> None:
        if waiting:
            index = waiting.pop()
            running[workers.pools[slot].submit(forecast_one, all_series[index], recipe)] = slot, index

    try:
        for slot in range(workers.jobs):
            workers.pools.append(workers._start())
            feed(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, index = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    workers.pools[slot].shutdown()
                    workers.pools[slot] = workers._start()
                    result = fallback(all_series[index], recipe, "its worker process died, perhaps for want of memory")
                else:
                    result = future.result()
                feed(slot)
                yield index, result
    finally:
        workers.close()


def _on_dask_worker(series: OneSeries, recipe: Recipe) -> Result:
    with cluster._one_at_a_time:
        keep_compiled()
        return forecast_one(series, recipe)


def _on_cluster(all_series: Sequence[OneSeries], recipe: Recipe, client: Any) -> Results:
    from distributed import KilledWorker, as_completed

    # Sealed as bytes, so that the scheduler needs no gpzoo, and a worker imports JAX outside its event loop.
    def gpzoo_series(sealed: bytes, code: str) -> Any:
        os.environ.setdefault(*SHARE_THE_GPU)
        from gpzoo._runtime.identity import require_same_code

        require_same_code(code)  # A worker may have joined since the client connected.
        return pickle.loads(sealed)()

    sealed = [cloudpickle.dumps(partial(_on_dask_worker, series, recipe)) for series in all_series]
    futures = client.map(gpzoo_series, sealed, code=code_identity(), pure=False)
    places = {future: index for index, future in enumerate(futures)}
    for future in as_completed(places, loop=client.loop):
        index = places.pop(future)
        try:
            yield index, future.result()
        except ImportError as error:  # Its gpzoo is absent, or too old to know its own code.
            raise other_code("A Dask worker") from error
        except KilledWorker:
            yield index, fallback(all_series[index], recipe, "its workers died, perhaps for want of memory")
