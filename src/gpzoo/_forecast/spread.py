"""Many series, in this process, over local workers or on a Dask cluster. Where one runs does not change its result."""

from collections.abc import Sequence
from functools import partial

from gpzoo._forecast.one_series import Recipe, Result, fallback, forecast_one
from gpzoo._forecast.panel import OneSeries
from gpzoo._tasks import Task, open_pool


def forecast_all(
    all_series: Sequence[OneSeries], recipe: Recipe, jobs: int, scheduler: str | None, progress: bool
) -> list[Result]:
    """Return each series' result, in order."""

    def failed(index: int, error: Exception) -> Result:
        return fallback(all_series[index], recipe, str(error).rstrip("."))

    # The longest go first, so that the quick ones fill the end.
    order = sorted(range(len(all_series)), key=lambda index: -len(all_series[index].y))
    tasks = {index: Task(partial(forecast_one, all_series[index], recipe)) for index in order}
    with open_pool(1 if scheduler else min(jobs, len(tasks)), scheduler, forecast_one.__module__) as pool:
        results = dict(pool.map(tasks, failed, label="forecasting", unit="forecast", progress=progress))
    return [results[index] for index in range(len(tasks))]
