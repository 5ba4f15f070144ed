"""The inputs of a forecast: the next steps of the training data's own calendar or grid."""

from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, listing
from gpzoo._data.inputs import kind_of

MOST_ROWS = 1_000_000


def rows_ahead(x: pd.DataFrame, steps: int) -> pd.DataFrame:
    """The next `steps` times, for each combination of labels that x has."""
    ordered = [name for name in x if kind_of(x[name]) != "text"]
    if len(ordered) != 1:
        found = f"the fit depends on {listing(ordered)}" if ordered else "the fit has none"
        raise InputError(f"--ahead needs time as the only input besides labels, and {found}. Give a FILE of inputs.")
    time = x[ordered[0]].drop_duplicates().sort_values()
    if len(time) < 2:
        raise InputError(f'"{time.name}" has one value, so the length of a step is unknown. Give a FILE of inputs.')
    groups = x.drop(columns=ordered).drop_duplicates() if x.shape[1] > 1 else pd.DataFrame(index=[0])
    if steps * len(groups) > MOST_ROWS:
        raise InputError(f"--ahead {steps} gives more than the limit of {MOST_ROWS:,} rows. Ask for fewer steps.")
    try:
        future = _next_dates(time, steps) if kind_of(time) == "date" else _next_numbers(time, steps)
    except (OverflowError, ValueError) as error:
        raise InputError(f"--ahead {steps} runs past the last date that can be held. Ask for fewer steps.") from error
    return groups.merge(pd.DataFrame({time.name: future}), how="cross")[x.columns]


def _usual(gaps: pd.Series) -> Any:
    """The commonest gap if most gaps are that one, or else the median."""
    commonest = gaps.mode().iloc[0]
    return commonest if (gaps == commonest).mean() >= 0.4 else gaps.quantile(0.5, interpolation="lower")


def _next_dates(dates: pd.Series, steps: int) -> pd.DatetimeIndex:
    local, last = dates.dt.tz_localize(None), dates.iloc[-1]
    gaps = local.diff().dropna()
    usual = _usual(gaps)
    months = (12 * local.dt.year + local.dt.month).diff().dropna()
    day = int(local.dt.day.max())
    same_day = (local.dt.day == np.minimum(day, local.dt.days_in_month)).all()
    # Readings near the middle of each month are monthly too, but readings every 28 days are not.
    if months.min() >= 1 and (same_day or (gaps.nunique() > 1 and np.ptp(local.dt.day) <= 4)):
        stride = int(_usual(months))
        day = 31 if local.dt.is_month_end.all() else day if same_day else last.day
        return pd.DatetimeIndex([last + pd.DateOffset(months=stride * i, day=day) for i in range(1, steps + 1)])
    if usual == pd.Timedelta(days=1) and gaps.sum().days >= 10 and (local.dt.day_of_week < 5).all():
        return pd.date_range(last, periods=steps + 1, freq="B")[1:]
    whole_days = usual.days > 0 and usual == pd.Timedelta(days=usual.days)
    return pd.date_range(last, periods=steps + 1, freq=pd.DateOffset(days=usual.days) if whole_days else usual)[1:]


def _next_numbers(values: pd.Series, steps: int) -> pd.Series:
    gaps = values.diff().dropna()
    step = gaps.quantile(0.5, interpolation="lower")
    # Rounded decimal years step by 0.083 or 0.084: the whole span gives the step more exactly than any one gap.
    cells = (gaps / step).round()
    if ((gaps / step - cells).abs() < 0.15).all():
        step = gaps.sum() / cells.sum()
    return pd.Series(values.iloc[-1] + step * np.arange(1, steps + 1))
