"""Many series, in this process, over local workers or on a Dask cluster. Where one runs does not change its result."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._forecast.default import teach
from gpzoo._forecast.innovations import fingerprint
from gpzoo._forecast.one_series import after_failure, forecast_one, uses_filter
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.recipe import Recipe, Result
from gpzoo._forecast.rows import LEAST_ROWS
from gpzoo._structural.model import LONG
from gpzoo._structural.pooling import Example, PanelPrior
from gpzoo._tasks import Pool, Task

_LEAST_PANEL, _MOST_TEACHERS = 10, 64
_MOST_AT_ONCE, _MOST_NUMBERS = 1000, 2**24


def choose_teachers(values: Iterable[Floats]) -> list[int]:
    """Return the positions of the series that teach the prior. They are chosen by their values, and not their order.

    A long series has little to learn, and would cost much as a teacher.
    """
    able = {fingerprint(y): place for place, y in enumerate(values) if LEAST_ROWS <= len(y) < LONG and np.ptp(y)}
    return [able[key] for key in sorted(able)[:_MOST_TEACHERS]] if len(able) >= _LEAST_PANEL else []


def with_panel_prior(pool: Pool, teachers: Sequence[OneSeries], recipe: Recipe) -> Recipe:
    """Return the recipe with the prior that these series teach."""
    if not teachers or not uses_filter(recipe):
        return recipe
    bayes = dataclasses.replace(recipe, settings=dataclasses.replace(recipe.settings, hyper="bayes"))
    tasks = {place: Task(partial(teach, series, bayes)) for place, series in enumerate(teachers)}
    examples = dict(pool.map(tasks, lambda *_: Example({}, {})))
    return dataclasses.replace(recipe, prior=PanelPrior.taught_by(examples[place] for place in tasks))


def forecast_each(pool: Pool, work: Iterable[tuple[OneSeries, Recipe]]) -> Iterator[Result]:
    """Yield each series' result in order. Only a batch of series and of their paths is held at a time."""
    batch, numbers = [], 0
    for series, recipe in work:
        batch.append((series, recipe))
        numbers += len(series.y) + recipe.keeps_paths * recipe.paths * len(series.ahead)
        if len(batch) == _MOST_AT_ONCE or numbers > _MOST_NUMBERS:
            yield from _forecast_batch(pool, batch)
            batch, numbers = [], 0
    if batch:
        yield from _forecast_batch(pool, batch)


def _forecast_batch(pool: Pool, batch: list[tuple[OneSeries, Recipe]]) -> Iterator[Result]:
    tasks = {place: Task(partial(forecast_one, *both)) for place, both in enumerate(batch)}
    ended, waiting = pool.map(tasks, lambda place, error: after_failure(*batch[place], error)), dict[int, Result]()
    for place in tasks:
        while place not in waiting:
            waiting.update([next(ended)])
        yield waiting.pop(place)
    next(ended, None)
