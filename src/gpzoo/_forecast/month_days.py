"""Days of the month that stand out, such as a pay day or the last day."""

import numpy as np
import pandas as pd

from gpzoo._data.inputs import kind_of

_LEAST_MONTHS = 3
_CLEAR = 4.5
"""An effect must be of so many standard errors."""


def month_day_columns(times: pd.Series) -> pd.DataFrame:
    """Return a column that marks each day of the month, for dates that step by a day or less."""
    if kind_of(times) != "date" or len(times) < 20 * _LEAST_MONTHS or times.diff().median() > pd.Timedelta(days=1.5):
        return pd.DataFrame(index=times.index)
    days = times.dt.tz_localize(None).dt.normalize()
    day, left, works = days.dt.day, days.dt.days_in_month - days.dt.day, days.dt.day_of_week < 5
    marks = {f"day {number}": day == number for number in range(1, 32)}
    marks |= {"last day": left == 0, "last day but one": left == 1, "last day but two": left == 2}
    marks["first working day"] = works & ((day == 1) | ((day <= 3) & (days.dt.day_of_week == 0)))
    marks["last working day"] = works & ((left == 0) | ((left <= 2) & (days.dt.day_of_week == 4)))
    return pd.DataFrame(marks).astype(float).rename(columns="month's {}".format)


def telling_month_days(times: pd.Series, y: pd.Series) -> pd.DataFrame:
    """Return those of the columns whose days stand out in most months. `times` goes on past y, to the steps ahead."""
    marks = month_day_columns(times)
    if marks.columns.empty:
        return marks
    days = times[: len(y)].dt.tz_localize(None).dt.normalize()
    daily, seen = y.groupby(days).mean(), marks[: len(y)].groupby(days).max()
    away = daily - daily.rolling(15, center=True, min_periods=1).median()
    rest = (away - away.groupby(pd.DatetimeIndex(away.index).day_of_week).transform("median")).to_numpy(copy=True)
    options, chosen = (
        {name: column.to_numpy() > 0 for name, column in seen.items() if column.sum() >= _LEAST_MONTHS},
        [],
    )
    while options:
        # With medians and absolute errors, a holiday or an outlier in a few months counts for little.
        effects = {name: np.median(rest[rows]) for name, rows in options.items()}
        gains = {
            name: np.abs(rest[rows]).sum() - np.abs(rest[rows] - effects[name]).sum() for name, rows in options.items()
        }
        rows = options.pop(name := max(gains, key=lambda name: gains[name]))
        rest[rows] -= effects[name]
        if abs(effects[name]) * np.sqrt(rows.sum()) <= _CLEAR * np.pi / 2 * np.abs(rest).mean():
            break
        chosen.append(name)
    return marks[chosen]
