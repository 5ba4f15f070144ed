"""The arguments of a forecast, checked, and the run of its series."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpzoo import zoo
from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import whole_number
from gpzoo._core.wording import Option, quoted
from gpzoo._fit.gp import GP
from gpzoo._fit.program import as_model
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._forecast.holidays import read_holidays
from gpzoo._forecast.messages import Messages
from gpzoo._forecast.one_series import forecast_one
from gpzoo._forecast.panel import OneSeries, Panel, read_panel
from gpzoo._forecast.recipe import Recipe, Result
from gpzoo._forecast.spread import choose_teachers, forecast_each, with_panel_prior
from gpzoo._forecast.summaries import added, summarised
from gpzoo._runtime.progress import progress_of
from gpzoo._tasks import Pool, open_pool

MOST_STEPS = 10_000
_PERCENT = re.compile(r"%|percent|per[ _]cent\b|(?<![a-z])pct(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """A panel, what is asked of its series, and where they are to run."""

    panel: Panel
    recipe: Recipe
    horizon: int
    pools: bool
    jobs: int
    scheduler: str | None
    progress: bool

    def asking(self, **changes: Any) -> "Request":
        """Return this request with these changes to its recipe."""
        return dataclasses.replace(self, recipe=dataclasses.replace(self.recipe, **changes))

    def open_pool(self) -> Pool:
        return open_pool(
            1 if self.scheduler else min(self.jobs, len(self.panel)), self.scheduler, forecast_one.__module__
        )

    def results(self, messages: Messages, shocks_in_first: int = 0) -> Iterator[Result]:
        """Yield the result of each series in order, or of each sum. Shocks are sought in the first so many series."""
        panel = self.panel
        with self.open_pool() as pool:
            chosen = choose_teachers(map(panel.values, range(len(panel)))) if self.pools else []
            recipe = with_panel_prior(pool, [panel[number] for number in chosen], self.recipe)
            seeking = dataclasses.replace(recipe, finds_shocks=True)
            work = ((n, panel[n], seeking if n < shocks_in_first else recipe) for group in panel.groups for n in group)
            yield from self.run(pool, work, map(len, panel.groups), messages)

    def run(
        self, pool: Pool, work: Iterable[tuple[int, OneSeries, Recipe]], sizes: Iterable[int], messages: Messages
    ) -> Iterator[Result]:
        """Forecast some series, each with its number in the panel, and yield a result for each run of so many."""
        numbers: list[int] = []
        sums = self.panel.sums and not self.recipe.keeps_paths

        def asked() -> Iterator[tuple[OneSeries, Recipe]]:
            for number, series, recipe in work:
                numbers.append(number)
                yield series, dataclasses.replace(recipe, keeps_paths=True) if sums else recipe

        def each() -> Iterator[Result]:
            for place, result in enumerate(forecast_each(pool, asked())):
                advance(1)
                yield messages.add(numbers[place], result)

        with progress_of("forecasting", len(self.panel), "forecast", self.progress) as advance:
            results = each()
            for size in sizes:
                result = added(itertools.islice(results, size)) if self.panel.sums else next(results)
                yield summarised(result, self.recipe.levels) if sums else result


def make_request(
    table: pd.DataFrame,
    y: str,
    time: str | None,
    series: str | Sequence[str] | None,
    *,
    horizon: int | None = None,
    period: float | Sequence[float] | None = None,
    freq: Any = None,
    holidays: Any = None,
    future: pd.DataFrame | str | os.PathLike[str] | None = None,
    future_options: Mapping[str, Any] | None = None,
    model: GP | str | os.PathLike[str] | None = None,
    hyper: str = "bayes",
    prob: float = 0.95,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    history: int | None = None,
    negative: bool = False,
    bounds: tuple[float | None, float | None] | None = None,
    total: int | None = None,
    sum_over: str | Sequence[str] | None = None,
    pool: bool = True,
    progress: bool = False,
    **others: Any,
) -> Request:
    """Check the arguments that `forecast` and its like share, and read the table."""
    for name in others:
        raise unknown("option", name, make_request.__kwdefaults__ or ())
    horizon, jobs = whole_number(horizon, "The horizon", most=MOST_STEPS), whole_number(jobs, "jobs")
    history = None if history is None else whole_number(history, "history")
    total = 1 if total is None else whole_number(total, "total")
    if horizon % total:
        raise InputError(
            f"A horizon of {horizon:,} steps holds no whole number of totals of {total:,}. Make it a multiple."
        )
    if not (isinstance(prob, float) and 0 < prob < 1):
        raise InputError(f"prob must be a number between 0 and 1, not {prob!r}.")
    settings, given, limits = Settings(hyper=hyper, seed=seed), _given_model(model, hyper), _bounds(bounds)
    if given is not None and period is not None:
        raise InputError(f"{Option('period')} belongs to the default model, and another is given. Leave one out.")
    panel = read_panel(table, y, time, series, horizon, freq, future, future_options, sum_over)
    if limits:
        panel.check_within(*limits)
    days = None if holidays is None else read_holidays(holidays, pd.concat([panel.rows, panel.ahead])[panel.time])
    if days is not None and days.days["day"].max() < panel.ahead[panel.time].min().tz_localize(None).normalize():
        panel.notes.append("The holidays end before the forecast begins. If there are more to come, add them.")
    is_percent = bool(_PERCENT.search(panel.y)) or panel.y in getattr(table, "attrs", {}).get("percent", ())
    recipe = Recipe(panel.time, given, settings, prob, _periods(period), days, history, negative)
    recipe = dataclasses.replace(recipe, bounds=limits, total=total, is_percent=is_percent)
    return Request(panel, recipe, horizon, pool, jobs, scheduler, progress)


def _given_model(model: Any, hyper: str) -> GP | None:
    if model is None or model == "auto":
        return None
    given: GP = zoo.model(model) if isinstance(model, str | os.PathLike) else as_model(model)
    check_settings(given, hyper=hyper)
    if given.likelihood._outcome.labels:
        raise InputError("A forecast is of numbers, and this model predicts classes. Use fit and predict for those.")
    return given


def numbers_in(given: Any, holds: Any, complaint: str) -> tuple[float, ...]:
    """Return a number, or a list of them, as floats, once each is known to pass the test `holds`."""
    values = list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series) else [given]
    if not all(isinstance(value, int | float | np.number) and holds(value) for value in values):
        raise InputError(f"{complaint}, not {given!r}.")
    return tuple(map(float, values))


def _periods(period: Any) -> tuple[float, ...] | None:
    complaint = "period counts the steps in a season, so it must be a number of 1 or more"
    return None if period is None else numbers_in(period, lambda steps: 1 <= steps < np.inf, complaint)


def _bounds(bounds: Any) -> tuple[float, float] | None:
    if bounds is None:
        return None
    try:
        lower, upper = (
            end if given is None else float(given) for given, end in zip(bounds, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        lower = upper = np.nan
    if isinstance(bounds, str) or not lower < upper:
        raise InputError(f"bounds must be a lower and a higher number, or None for either, not {quoted(repr(bounds))}.")
    return lower, upper
