"""The terms for a time column: a trend, the seasons that the data show, and short departures."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import SECONDS, Encoder, kind_of
from gpzoo._workflow.default_model.periods import Period, Series, find_periods
from gpzoo._workflow.default_model.source import Draft, about, call, product
from gpzoo._workflow.tables.options import fold_name, quoted

_CALENDAR = {"year": "yearly", "week": "weekly", "day": "daily"}


@dataclass(frozen=True)
class Timeline:
    """A column as the kernels will see it, and the periods of y along it."""

    name: str
    unit: str | None
    time: Floats
    series: Series
    periods: list[Period]
    calendar: dict[float, str]


def read_timeline(x: pd.DataFrame, name: str, y: Floats) -> Timeline:
    """Choose the unit of the column `name`, and look for periods of y along it."""
    unit = None if kind_of(x[name]) == "number" else _unit(x[name])
    # Daily and weekly seasons follow the local clock, so that is where they are sought.
    column = x[name].dt.tz_localize(None) if kind_of(x[name]) == "date" else x[name]
    encoder = Encoder(column.to_frame(), unit or "year")
    time = encoder.matrix(encoder.select([name], False, "The time"))[:, 0]
    if unit is not None:
        calendar = {SECONDS[period] / SECONDS[unit]: word for period, word in _CALENDAR.items()}
    else:
        in_years = re.search(r"\b(year|yr|date|time|t)\b", fold_name(name)) and time.min() > 1000 and time.max() < 3000
        calendar = {1.0: "yearly"} if in_years else {}
    series = Series(time, y)
    return Timeline(name, unit, time, series, find_periods(series, list(calendar)), calendar)


def _unit(column: pd.Series) -> str:
    """A unit in which the lengthscales are easy to read. Monthly dates are a regular grid only in years."""
    steps = column.drop_duplicates().sort_values().diff().dt.total_seconds()
    if steps.median() >= 28 * SECONDS["day"]:
        return "year"
    return next((unit for unit in ("day", "hour", "minute") if steps.sum() >= 3 * SECONDS[unit]), "second")


def add_time_terms(draft: Draft, line: Timeline, gaussian: bool) -> None:
    """Add the trend, the seasons and the short departures to the draft.

    Under a Gaussian likelihood the function is in y's units, so each amplitude's prior is centred on the size of its
    part of the series. Under others the amplitudes keep their default priors.
    """
    series, columns = line.series, [line.name]
    rest = series.residual(line.periods)

    def size(values: Floats, share: float = 1.0) -> str | None:
        return about(share * max(values.std(), series.y.std() / 100)) if gaussian else None

    where = f"{quoted(line.name)}{f', in {line.unit}s' if line.unit else ''}"
    undo = f" If it is an ordinary input, give --number {quoted(line.name)}." if line.unit is None else ""
    trend = call("Matern", nu="2.5", lengthscale=about(series.span), columns=columns, name="trend")
    draft.add("trend", trend, f"The time is {where}. The trend is a slow, smooth change over it.{undo}")
    for period in line.periods:
        word = line.calendar.get(period.length, "") if period.is_calendar else ""
        name = word if word and len(line.periods) > 1 else "season"
        others = [other for other in line.periods if other != period]
        amplitude = size(series.residual(others) - rest if period.keeps_phase else rest)
        memory = about(2 * series.span if period.keeps_phase else 3 * period.length)
        drift = call("Matern", amplitude=amplitude, nu="2.5", lengthscale=memory, columns=columns, name=name)
        if word:
            length, reason = f"{period.length:.10g}", f"The data show a {word} season, whose shape may drift."
        else:
            # A series fixes a frequency to within a fraction of one cycle over its span.
            spread = np.clip(period.length / series.span / 4, 1e-4, 0.1) if period.keeps_phase else 0.1
            length = f"about({period.length:.6g}, {spread:.1g})"
            reason = f"The data show a cycle with a period near {period.length:.4g}, whose shape may drift."
        cycle_name = "cycle" if name == "season" else f"{name}_cycle"
        cycle = call("Periodic", amplitude="1.0", period=length, columns=columns, name=cycle_name)
        draft.add(name, product(drift, cycle), reason)
    reach = about(np.sqrt(series.step * series.span) / 2)
    short = call("Matern", amplitude=size(rest, 0.7), nu="1.5", lengthscale=reach, columns=columns, name="short")
    none = "" if line.periods else "The data show no season. "
    draft.add("short", short, f"{none}A rougher term takes up short departures from the trend.")
    if gaussian and len(draft.x.columns) == 1 and draft.x[line.name].is_unique:
        draft.likelihood_arguments = f"noise={size(np.diff(rest), 0.5)}"


def log_fits_better(line: Timeline, y: Floats) -> bool:
    """Whether trend and season add up clearly better in log y, as when the season grows with the level."""
    if y.min() <= 0 or y.max() < 1.5 * y.min() or len(line.series.y) < 20:
        return False
    jacobian = 2 * (len(line.series.y) - 3) * np.log(y).mean()
    return bool(Series(line.time, np.log(y)).bic(line.periods) + jacobian < Series(line.time, y).bic(line.periods) - 10)
