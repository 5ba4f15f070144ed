"""A long table of one series or thousands in, and a long table of forecasts, of paths or of shocks out."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, tell
from gpzoo._core.parameters import whole_number
from gpzoo._core.wording import Option, quoted
from gpzoo._data.inputs import label
from gpzoo._fit.gp import GP
from gpzoo._forecast.columns import COMPONENT, MOST_PANELS, RESULTS
from gpzoo._forecast.messages import Messages
from gpzoo._forecast.panel import Panel
from gpzoo._forecast.recipe import Result
from gpzoo._forecast.request import make_request, numbers_in

__all__ = ["forecast", "forecast_paths", "shocks"]

_MOST_PATHS, _MOST_DRAWN = 100_000, 100_000_000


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
    quantiles: Sequence[float] | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    total: int | None = None,
    sum_over: str | Sequence[str] | None = None,
    pool: bool = True,
) -> pd.DataFrame:
    """Forecast each series of a long table, from its own last observation and on its own calendar.

    The default model has a trend, the seasons of the calendar, a level that wanders, outliers and shifts of level. It
    averages over its doubts: the size of each term, down to nothing, and for a positive series how far to go towards
    logs. A series that cannot be fitted gets its last value instead, with a `FitWarning` that says why.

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
        seed: The seed of every random choice, 0 by default.
        jobs: The number of local processes to share the series between, 1 by default.
        scheduler: The address of a Dask scheduler, to send the series to its workers instead.
        history: How many of a series' latest rows to fit. By default the default model fits 3,000, or more where the
            horizon or the seasons need it, and a `model` of yours fits all. The default model also keeps a few earlier
            rows, if only they show a holiday or an input that is to come.
        negative: Whether a series that has never been below zero can go there. By default it stops at zero, unless it
            is heading straight through, when the forecast allows for both.
        components: Whether to add a column `component_<name>` for each term of the model, with what it adds to the
            forecast in the units of y. It is off by default.
        save_model: A file to write a lone series' model to, as the nearest `GP`, for you to edit. By default there is
            none.
        progress: Whether to show progress on standard error, and for a lone series to give its model's reasons, or any
            failure of a given model's `Fit.check_model`, as an `InputNote`. It is off by default.
        quantiles: Probabilities, such as [0.1, 0.9], each of which adds a column such as `q0.1`. By default there are
            none.
        bounds: The least and the most that y can be, such as (0, 100). Either may be None. By default a y that is named
            as a percentage, and has stayed between 0 and 100, is kept there.
        total: A number of steps that divides the horizon. The forecast is then of the sum of each so many steps, dated
            by the first of them. By default each step stands alone.
        sum_over: A column of `series`, or several, to add the series over. The sum allows for errors that have moved
            together. By default nothing is added.
        pool: Whether the short series of a panel, if there are ten or more, teach the default model's prior. They do by
            default. Otherwise a series' forecast does not depend on the others.

    Returns:
        A DataFrame with a row for each series and step: the columns of `series` and `time`, then `mean`, `median`,
        `sd`, `lower`, `upper`, and `trusted`, which is false after a fallback or a fit that failed its checks. Any
        quantiles and components follow.

    Example:
        >>> import gpzoo as gz
        >>> nile = gz.zoo.dataset("nile")
        >>> gz.forecast(nile.x.assign(flow=nile.y), "flow", horizon=2)[["year", "trusted"]].to_dict("list")
        {'year': [1971, 1972], 'trusted': [True, True]}
    """
    request = make_request(
        table, y, time, series, horizon=horizon, period=period, freq=freq, holidays=holidays, future=future,
        future_options=future_options, model=model, hyper=hyper, prob=prob, seed=seed, jobs=jobs, scheduler=scheduler,
        history=history, negative=negative, bounds=bounds, total=total, sum_over=sum_over, pool=pool, progress=progress,
    )  # fmt: skip
    panel, is_given = request.panel, request.recipe.model is not None
    levels = numbers_in(
        [] if quantiles is None else quantiles, lambda q: 0 < q < 1, "quantiles must lie between 0 and 1"
    )
    if save_model is not None and is_given:
        raise InputError(f"{Option('save_model')} belongs to the default model, and another is given. Leave one out.")
    if save_model is not None and len(panel) > 1:
        raise InputError(
            f"Each of the {len(panel):,} series has its own model, so {Option('save_model')} needs a lone series."
        )
    request = request.asking(
        quantiles=levels, components=components, explains=progress and len(panel) == 1, writes_model=bool(save_model)
    )
    check_names(panel, request.recipe.levels)
    tell(*panel.notes)

    messages = Messages(panel)
    results = list(request.results(messages, shocks_in_first=0 if panel.sums else MOST_PANELS))
    messages.give(is_given)
    if save_model is not None and results[0].suggestion:
        tell(f"To change the model, edit {results[0].suggestion.save(save_model)} and pass it with {Option('model')}.")
    frame = _as_frame(results, [*RESULTS, *request.recipe.levels], request.horizon // request.recipe.total)
    frame = pd.concat([panel.keys(request.recipe.total), frame], axis=1)
    # What the picture needs, as text, which pandas need not copy and any file can hold.
    marks = [
        [list(map(label, panel.labels.iloc[number])), str(time), kind]
        for number, result in enumerate(results)
        for time, kind, *_ in result.shocks
    ]
    frame.attrs["forecast"] = json.dumps({"total": request.recipe.total, "sums": panel.sums, "shocks": marks})
    return frame


def forecast_paths(
    table: pd.DataFrame,
    y: str,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    *,
    paths: int = 1000,
    **options: Any,
) -> pd.DataFrame:
    """Draw whole futures of each series, from the distribution that `forecast` summarises.

    A path is joint over the steps, and over the series, whose errors move together as they did in the past. So paths
    answer what a summary cannot, such as the chance that the stock runs out before June.

    Args:
        table: As for `forecast`.
        y: The column to forecast.
        time: As for `forecast`.
        series: As for `forecast`.
        paths: How many to draw, 1,000 by default and 100,000 at most.
        **options: `horizon`, and any others of `forecast` but `quantiles`, `components` and `save_model`.

    Returns:
        A DataFrame with a row for each series, step and path: the columns of `series` and `time`, `path`, which counts
        from 0, and the value under y's name.

    Example:
        >>> import gpzoo as gz
        >>> nile = gz.zoo.dataset("nile")
        >>> drawn = gz.forecast_paths(nile.x.assign(flow=nile.y), "flow", horizon=10)
        >>> bool(0.2 < (drawn.groupby("path")["flow"].min() < 700).mean() < 0.9)
        True
    """
    paths = whole_number(paths, "paths", most=_MOST_PATHS)
    request = make_request(table, y, time, series, **options).asking(paths=max(paths, 200), keeps_paths=True)
    panel, keys = request.panel, request.panel.keys(request.recipe.total)
    check_names(panel, ["path"], with_y=True)
    if len(panel.groups) * request.horizon * paths > _MOST_DRAWN:
        raise InputError(f"That is more than the limit of {_MOST_DRAWN:,} values. Ask for fewer paths, or for sums.")
    tell(*panel.notes)
    messages = Messages(panel)
    values = np.concatenate([np.array(result.paths)[:, :paths].ravel() for result in request.results(messages)])
    messages.give(request.recipe.model is not None)
    frame = keys.loc[keys.index.repeat(paths)].reset_index(drop=True)
    return frame.assign(**{"path": np.tile(np.arange(paths), len(keys)), panel.y: values})


def shocks(
    table: pd.DataFrame, y: str, time: str | None = None, series: str | Sequence[str] | None = None, **options: Any
) -> pd.DataFrame:
    """List the outliers and the shifts of level that are likelier than not, under the default model of `forecast`.

    Args:
        table: As for `forecast`.
        y: The column to look in.
        time: As for `forecast`.
        series: As for `forecast`.
        **options: Those of `forecast` that describe the series, such as `period` and `holidays`, or where they run.

    Returns:
        A DataFrame with a row for each shock: the columns of `series` and `time`, `kind`, which is "outlier" or
        "shift", `probability`, and `size` in the units of y. A shift is dated by its first new row, and its probability
        is that of a shift within two rows of there.

    Example:
        >>> import numpy as np, pandas as pd
        >>> import gpzoo as gz
        >>> sold = np.random.default_rng(0).normal(100, 3, 48) + 50 * (np.arange(48) >= 30)
        >>> gz.shocks(pd.DataFrame({"week": range(48), "sold": sold}), "sold")[["week", "kind"]].values.tolist()
        [[30, 'shift']]
    """
    for name in ("model", "total", "sum_over"):
        if options.get(name) is not None:
            raise InputError(f"Shocks are those of each series under the default model. Leave out {Option(name)}.")
    options |= {"horizon": 1, "hyper": "bayes"}
    request = make_request(table, y, time, series, **options).asking(only_shocks=True)
    panel, names = request.panel, ["kind", "probability", "size"]
    check_names(panel, names)
    tell(*panel.notes)
    messages = Messages(panel)
    rows = [
        (number, *shock)
        for number, result in enumerate(request.results(messages, len(panel)))
        for shock in result.shocks
    ]
    messages.give(model_is_given=False)
    found = pd.DataFrame(rows, columns=["series", "time", *names]).astype({"probability": float, "size": float})
    return pd.concat([panel.named(found["series"], found["time"]), found[names]], axis=1)


def check_names(panel: Panel, added: Any, with_y: bool = False) -> None:
    for name in [*panel.labels, panel.time, *[panel.y] * with_y]:
        if name in added:
            raise InputError(f"{quoted(str(name))} is also the name of a column of the result. Rename it.")


def _as_frame(results: Sequence[Result], names: Sequence[str], steps: int) -> pd.DataFrame:
    """A term that a series' model lacks adds nothing to its forecast, and a fallback has no terms."""
    components = [name for result in results for name in result.columns if name.startswith(COMPONENT)]

    def column(result: Result, name: str) -> Any:
        if name == "trusted":
            return np.full(steps, result.trusted)
        if name.startswith(COMPONENT) and (result.fallback or name not in result.columns):
            return np.full(steps, np.nan if result.fallback else 0.0)
        return result.columns[name]

    return pd.DataFrame(
        {name: np.concatenate([column(one, name) for one in results]) for name in dict.fromkeys([*names, *components])}
    )
