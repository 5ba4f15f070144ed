"""`gz.forecast`: a long table of one series or thousands in, and a long table of forecasts out."""

import dataclasses
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpzoo import zoo
from gpzoo._core.errors import FitWarning, InputError, tell
from gpzoo._core.parameters import whole_number
from gpzoo._core.wording import listing
from gpzoo._fit.gp import GP
from gpzoo._fit.program import as_model
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._forecast.columns import RESULTS
from gpzoo._forecast.holidays import read_holidays
from gpzoo._forecast.one_series import Recipe, Result
from gpzoo._forecast.panel import OneSeries, read_panel
from gpzoo._forecast.spread import forecast_all

__all__ = ["forecast"]

MOST_STEPS = 10_000
_MOST_MESSAGES = 10


def forecast(
    table: pd.DataFrame,
    y: str,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    *,
    horizon: int,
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
    components: bool = False,
    save_model: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Forecast each series of a long table, from its own last observation and on its own calendar.

    The default model has a trend, the seasons of the calendar and a level that wanders. Its doubts are averaged over by
    evidence: the size of each term, down to nothing, and for a positive series whether to take logs. A series that
    cannot be fitted gets its last value instead, with a `FitWarning` that says why, and the others go on.

    Args:
        table: A table of pandas, polars or Arrow with a row for each series and time, in any order. A missing value is
            a gap.
        y: The column to forecast.
        time: The column of dates, durations or numbers. By default it is the only column that could be the time.
        series: The column, or the columns, whose labels tell the series apart. By default there is one series.
        horizon: How many steps to forecast, 10,000 at most.
        period: The length of the season in steps, such as 12, or a list for several seasons, or [] for none. By
            default dates have daily, weekly and yearly seasons, and numbers have the cycle that the data show.
        freq: The step of the forecast, as for `rows_ahead`. By default it is the series' own.
        holidays: A country's ISO code, such as "US" or "GB-ENG", or a DataFrame of dates and names that also covers
            the future, or a list of dates. By default there are none.
        future: Inputs that are known in advance, as a DataFrame or a file with the time and their values at the steps
            to come. The table holds their past, whose spelling of labels they take. With the columns of `series`, each
            series has its own. By default none are used.
        future_options: Options of `read_table`, for a `future` that is a file. By default there are none.
        model: A `GP`, or a name or file for `zoo.model`, to fit to every series in place of the default. Its inputs are
            the time, the columns of `future` and those that mark holidays.
        hyper: How the hyperparameters are inferred, as for `fit`. The default is full Bayes.
        prob: The probability of the interval from `lower` to `upper`, 0.95 by default.
        seed: The seed of every random choice, 0 by default. A series' forecast does not depend on the other series.
        jobs: The number of local processes to share the series between, 1 by default.
        scheduler: The address of a Dask scheduler, to send the series to its workers instead.
        history: How many of a series' latest rows to fit. By default the default model fits 3,000, or more where the
            horizon or the seasons need it, and a `model` of yours fits all. The default model also keeps a few earlier
            rows, if only they show a holiday or an input that is to come.
        negative: Whether a series that has never been below zero may be forecast to go there. By default it may not.
        components: Whether to add a column `component_<name>` for each term of the model, with what it adds to the
            forecast in the units of y. It is off by default.
        save_model: A file to write the default model of a lone series to, for you to edit. By default there is none.
        progress: Whether to show progress on standard error, and for a lone series to give its model's reasons, and any
            failure of `Fit.check_model`, as an `InputNote`. It is off by default.

    Returns:
        A DataFrame with a row for each series and step: the columns of `series` and `time`, then `mean`, `median`,
        `sd`, `lower`, `upper`, and `trusted`, which is false after a fallback or a fit that failed its checks.

    Example:
        >>> import gpzoo as gz
        >>> nile = gz.zoo.dataset("nile")
        >>> gz.forecast(nile.x.assign(flow=nile.y), "flow", horizon=2)[["year", "trusted"]].to_dict("list")
        {'year': [1971, 1972], 'trusted': [True, True]}
    """
    horizon, jobs = whole_number(horizon, "The horizon", most=MOST_STEPS), whole_number(jobs, "jobs")
    history = None if history is None else whole_number(history, "history")
    if not (isinstance(prob, float) and 0 < prob < 1):
        raise InputError(f"prob must be a number between 0 and 1, not {prob!r}.")
    settings = Settings(hyper=hyper, seed=seed)
    given = _given_model(model, hyper)
    if given is not None and (period is not None or save_model is not None):
        raise InputError("--period and --save-model belong to the default model, and another is given. Leave one out.")
    panel = read_panel(table, y, time, series, horizon, freq, future, future_options)
    if save_model is not None and len(panel) > 1:
        raise InputError(f"Each of the {len(panel):,} series has its own model, so --save-model needs a lone series.")
    days = None if holidays is None else read_holidays(holidays, pd.concat([panel.rows, panel.ahead])[panel.time])
    recipe = Recipe(panel.time, given, settings, prob, _periods(period), days, history, negative, components)
    recipe = dataclasses.replace(recipe, checks_model=progress and len(panel) == 1)
    if days is not None and days.days["day"].max() < panel.ahead[panel.time].min().tz_localize(None).normalize():
        panel.notes.append("The holidays end before the forecast begins. If there are more to come, add them.")
    tell(*panel.notes)

    all_series = list(panel)
    results = forecast_all(all_series, recipe, jobs, scheduler, progress)
    if given is not None and all(result.fallback for result in results):
        for one, result in zip(all_series, results, strict=True):
            if result.refused:
                raise InputError(f"The model suits no series. For {one.name}, {result.fallback}.")

    tell(*_notes(all_series, results))
    if len(results) == 1 and results[0].suggestion:
        if progress:
            tell(str(results[0].suggestion))
        if save_model is not None:
            tell(f"To change the model, edit {results[0].suggestion.save(save_model)} and pass it with --model.")
    for message in _warnings(all_series, results):
        warnings.warn(message, FitWarning, stacklevel=2)
    return pd.concat([panel.keys(), _as_frame(results, horizon)], axis=1)


def _given_model(model: Any, hyper: str) -> GP | None:
    if model is None or model == "auto":
        return None
    given: GP = zoo.model(model) if isinstance(model, str | os.PathLike) else as_model(model)
    check_settings(given, hyper=hyper)
    if given.likelihood._outcome.labels:
        raise InputError("A forecast is of numbers, and this model predicts classes. Use fit and predict for those.")
    return given


def _periods(period: Any) -> tuple[float, ...] | None:
    if period is None:
        return None
    lengths = list(period) if isinstance(period, list | tuple | np.ndarray) else [period]
    if not all(isinstance(steps, int | float | np.number) and 1 <= steps < np.inf for steps in lengths):
        raise InputError(f"period counts the steps in a season, so it must be a number of 1 or more, not {period!r}.")
    return tuple(map(float, lengths))


def _as_frame(results: Sequence[Result], horizon: int) -> pd.DataFrame:
    """A term that a series' model lacks adds nothing to its forecast, and a fallback has no terms."""
    names = dict.fromkeys([*RESULTS, *(name for result in results for name in result.columns)])

    def column(result: Result, name: str) -> Any:
        if name == "trusted":
            return np.full(horizon, not result.fallback and not result.doubts)
        return result.columns.get(name, np.full(horizon, np.nan if result.fallback else 0.0))

    return pd.DataFrame({name: np.concatenate([column(result, name) for result in results]) for name in names})


def _gathered(messages: Iterable[tuple[str, OneSeries]], total: int) -> list[str]:
    """Each distinct message once, with the series that it is about."""
    about = defaultdict(list)
    for message, series in messages:
        about[message].append(series.name.removeprefix("series "))
    if total == 1:
        return list(about)
    return [f"Series {listing(names, 5)}: {message}" for message, names in about.items()]


def _notes(all_series: Sequence[OneSeries], results: Sequence[Result]) -> list[str]:
    pairs = zip(all_series, results, strict=True)
    return _gathered(((note, series) for series, result in pairs for note in result.notes), len(results))


def _warnings(all_series: Sequence[OneSeries], results: Sequence[Result]) -> list[str]:
    fallbacks, doubts = [], []
    for series, result in zip(all_series, results, strict=True):
        if result.fallback:
            instead = "The forecast is its last value." if len(series.y) else "Its forecast is left empty."
            fallbacks.append((f"No model was fitted, since {result.fallback}. {instead}", series))
        doubts += [(doubt, series) for doubt in result.doubts[:1]]
    messages = _gathered([*fallbacks, *doubts], len(results))
    if len(messages) > _MOST_MESSAGES:
        count = len(fallbacks) + len(doubts)
        messages[_MOST_MESSAGES:] = [f'In all, {count:,} series are not to be trusted. See the column "trusted".']
    return messages
