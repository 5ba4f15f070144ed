"""`gz.backtest`: how a forecast would have done from earlier origins."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, tell
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.wording import counted
from gpzoo._defaults.timeline import clock_numbers, timeline_of
from gpzoo._forecast.forecast import check_names
from gpzoo._forecast.messages import Messages
from gpzoo._forecast.panel import OneSeries, Panel
from gpzoo._forecast.recipe import Recipe, Result
from gpzoo._forecast.request import Request, make_request
from gpzoo._forecast.rows import LEAST_ROWS
from gpzoo._forecast.spread import choose_teachers, with_panel_prior
from gpzoo._forecast.summaries import totals
from gpzoo._tasks import Pool

__all__ = ["backtest"]

_SCORES = ["mase", "naive_mase", "coverage"]
_MOST_ORIGINS = 1000


class _Trial(NamedTuple):
    """A series or a sum, with the times and values up to the end of a forecast from one origin."""

    group: list[int]
    times: pd.Series
    y: Floats
    seen: int

    @property
    def origin(self) -> Any:
        return self.times.iloc[self.seen - 1]


def backtest(
    table: pd.DataFrame,
    y: str,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    *,
    origins: int = 3,
    **options: Any,
) -> pd.DataFrame:
    """Say how `forecast` would have done in the past, beside the seasonal naive forecast.

    Each series is cut one, two and more horizons before its end, and forecast from there. Nothing after an origin is
    seen, not even by the prior that the panel teaches. A series is left out where it would have under five values.

    Args:
        table: As for `forecast`.
        y: The column to forecast.
        time: As for `forecast`.
        series: As for `forecast`.
        origins: How many origins each series has, 3 by default.
        **options: `horizon`, and any others of `forecast` but `quantiles`, `components` and `save_model`.

    Returns:
        A DataFrame with a row for each series and origin: the columns of `series`; `origin`, the last time that was
        seen; `mase`, the mean absolute error of the median over the mean absolute change in a season before the origin;
        `naive_mase`, the same for repeating the last season; and `coverage`, the share of values within the interval.
        The season is the shortest that the history spans, or else one step. If it shows no change, the errors are NaN.

    Example:
        >>> import gpzoo as gz
        >>> airline = gz.zoo.dataset("airline")
        >>> scores = gz.backtest(airline.x.assign(passengers=airline.y), "passengers", horizon=12)
        >>> len(scores), bool(scores["mase"].mean() < scores["naive_mase"].mean())
        (3, True)
    """
    origins = whole_number(origins, "origins", most=_MOST_ORIGINS)
    request = make_request(table, y, time, series, **options)
    panel, horizon = request.panel, request.horizon
    check_names(panel, ["origin", *_SCORES])
    histories = [_history(panel, group) for group in panel.groups]
    if max(len(history) for history in histories) < horizon + LEAST_ROWS:
        raise InputError(
            f"A backtest needs {LEAST_ROWS} values and a horizon more, and no series has {horizon + LEAST_ROWS:,}."
        )
    tell(*panel.notes)

    rows, messages = [], Messages(panel)
    with request.open_pool() as pool:
        for back in range(origins, 0, -1):
            trials = [
                _Trial(group, history.index.to_series()[: seen + horizon], history.to_numpy()[: seen + horizon], seen)
                for group, history in zip(panel.groups, histories, strict=True)
                if (seen := len(history) - back * horizon) >= LEAST_ROWS
            ]
            for trial, result in zip(trials, _forecasts(request, pool, trials, messages), strict=True):
                rows.append(
                    (
                        panel.group_of[trial.group[0]],
                        trial.group[0],
                        trial.origin,
                        *_scores(trial, result, request.recipe),
                    )
                )
    messages.give(request.recipe.model is not None, notes=False)
    if missing := origins * len(histories) - len(rows):
        tell(f"Left out {counted(missing, 'origin')} with under {LEAST_ROWS} values to forecast from.")
    found = pd.DataFrame(sorted(rows), columns=["group", "series", "origin", *_SCORES])
    return pd.concat([panel.named(found["series"], found["origin"], "origin"), found[_SCORES]], axis=1)


def _history(panel: Panel, group: list[int]) -> pd.Series:
    """The values by time of a series, or of a sum at the times that all its series have."""
    each = (panel[number] for number in group)
    found = (pd.Series(series.y.to_numpy(), series.x[panel.time]) for series in each)
    return sum(found, start=next(found)).dropna()


def _cut(panel: Panel, number: int, last: Any, coming: pd.Series | None = None) -> OneSeries:
    """A series up to a time, to be forecast at some of its later times, or by default at the next."""
    whole = panel[number]
    times = whole.x[panel.time]
    count = int((times <= last).sum())
    ahead = pd.concat([whole.x[count:], whole.ahead])[:1] if coming is None else whole.x[times.isin(coming)]
    return OneSeries(whole.x[:count], whole.y[:count], ahead.reset_index(drop=True), whole.name)


def _forecasts(request: Request, pool: Pool, trials: list[_Trial], messages: Messages) -> Iterator[Result]:
    """Series may end at different times. The prior is taught up to an early origin, and serves none before that."""
    panel, plain = request.panel, request.recipe
    if not trials:
        return iter(())
    taught, until = plain, sorted(trial.origin for trial in trials)[len(trials) // 10]
    if request.pools:
        teachers = choose_teachers(_cut(panel, number, until).y.to_numpy() for number in range(len(panel)))
        taught = with_panel_prior(pool, [_cut(panel, number, until) for number in teachers], plain)
    work = (
        (
            number,
            _cut(panel, number, trial.origin, trial.times[trial.seen :]),
            taught if trial.origin >= until else plain,
        )
        for trial in trials
        for number in trial.group
    )
    return request.run(pool, work, [len(trial.group) for trial in trials], messages)


def _scores(trial: _Trial, result: Result, recipe: Recipe) -> tuple[float, float, float]:
    """The errors of totals are scaled as if for one step."""
    time, unit = clock_numbers(trial.times)
    past, truth = trial.y[: trial.seen], totals(trial.y[trial.seen :], recipe.total)
    line = timeline_of(recipe.time, time[: trial.seen], unit, past, recipe.period)
    steps, step = line.in_steps(time), line.step
    steps, lengths = (steps - steps[0]).round(), [season.length for season in line.offered or line.cycles]
    lag = round(min([length for length in lengths if length <= line.series.span], default=step) / step)
    # Each row's naive forecast is the latest value at its place in the season, or else the latest of all.
    latest = pd.Series(np.r_[past, np.full(len(steps) - trial.seen, np.nan)]).groupby(steps % lag).ffill()
    naive = totals(latest[trial.seen :].fillna(past[-1]).to_numpy(), recipe.total)
    scale = recipe.total * pd.Series(past).groupby(steps[: trial.seen] % lag).diff().abs().mean() or np.nan
    inside = (result.columns["lower"] <= truth) & (truth <= result.columns["upper"])
    return np.abs(result.columns["median"] - truth).mean() / scale, np.abs(naive - truth).mean() / scale, inside.mean()
