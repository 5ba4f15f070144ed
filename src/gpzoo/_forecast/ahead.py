"""The inputs of a forecast: the next steps of each series that a fit was trained on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from gpzoo._core.errors import InputError, tell
from gpzoo._core.parameters import whole_number
from gpzoo._core.wording import Option, listing
from gpzoo._data.frames import holds_text
from gpzoo._fit.result import Fit
from gpzoo._forecast.calendars import LAST_YEAR, Calendar, Frequency, find_calendar, given_calendar

MOST_ROWS = 1_000_000
_ENOUGH_TIMES = 8  # for a group to show a calendar of its own


def rows_ahead(fit: Fit, steps: int, freq: Frequency | None = None) -> pd.DataFrame:
    """Make the inputs for a forecast: the times that follow the training data, on the data's own calendar.

    The calendar may be a fixed step, months, business days or business month ends, some days of the week or of the
    month, opening hours, or some months of the year. It does not know holidays. If the data keep to no calendar, the
    step is their median gap, and an `InputNote` says so. Each group of rows goes on from its own last time.

    Args:
        fit: A fit whose only input, besides the labels of any groups, is a time: dates, durations or numbers.
        steps: How many times to give for each group.
        freq: The step, in place of the data's own. For dates it is a pandas offset, such as "B" or "15min", and for
            numbers a number.

    Returns:
        A DataFrame to pass to `fit.predict`.

    Example:
        >>> import pandas as pd
        >>> import gpzoo as gz
        >>> x = pd.DataFrame({"date": pd.to_datetime(["2021-01-31", "2021-02-28", "2021-03-31"])})
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(noise=0.1), mean=0.0)
        >>> gz.rows_ahead(gz.fit(model, x, [0.1, 0.4, 0.2]), 2)["date"].astype(str).tolist()
        ['2021-04-30', '2021-05-31']
    """
    features = fit._setup.encoder.features
    labels = {feature.name for feature in features if feature.coded} - {f.name for f in features if not f.coded}
    rows, notes = next_rows(used_inputs(fit), steps, freq, sorted(labels))
    tell(*notes)
    return rows


def used_inputs(fit: Fit) -> pd.DataFrame:
    """Return the training inputs, without the columns that the model ignores."""
    encoder = fit._setup.encoder
    return fit.x.drop(columns=encoder.unused()) if encoder.features else fit.x


def next_rows(
    x: pd.DataFrame, steps: int, freq: Frequency | None = None, labels: Sequence[str] = (), most: int = MOST_ROWS
) -> tuple[pd.DataFrame, list[str]]:
    """Return the next `steps` rows of each group in x, and notes. Text and the columns `labels` make groups."""
    steps = whole_number(steps, "steps")
    ordered = [name for name in x if not holds_text(x[name]) and name not in labels]
    if len(ordered) != 1:
        found = f"the fit depends on {listing(ordered)}" if ordered else "the fit has none"
        raise InputError(f"The next steps need a time as the only input besides labels, and {found}. Give the inputs.")
    (time,) = ordered
    by = [name for name in x if name != time]
    x = x.drop_duplicates().reset_index(drop=True)
    series = [times for _, times in x.groupby(by, sort=False)[time]] if by else [x[time]]
    if steps * len(series) > most:
        raise InputError(f"{steps:,} steps give more than the limit of {most:,} rows. Ask for fewer steps.")
    found_for = _calendars(series, x[time]) if freq is None else [(given_calendar(freq, x[time]), True)] * len(series)
    try:
        future = [calendar.after(times.max(), steps) for times, (calendar, _) in zip(series, found_for, strict=True)]
        if any(len(times) < steps or getattr(times[-1], "year", 0) > LAST_YEAR for times in future):
            raise OverflowError
    except (OverflowError, ValueError, NotImplementedError) as error:
        raise InputError(f"{steps:,} steps run past the last date that can be held. Ask for fewer steps.") from error
    rows = x.loc[np.repeat([times.index[0] for times in series], steps)].reset_index(drop=True)
    rows[time] = future[0].append(future[1:])
    unclear = sum(not is_clear for _, is_clear in found_for)
    which = f" of {unclear} of the {len(series)} groups" if len(series) > 1 else ""
    note = f'The times{which} in "{time}" keep to no clear calendar, so the step is their median gap.'
    return rows, [f"{note} Or give {Option('freq')}."] if unclear else []


def _calendars(series: list[pd.Series], pooled: pd.Series) -> list[tuple[Calendar, bool]]:
    """Return each group's calendar, and whether it is clear. A short group takes that of the longest."""
    longest = max(series, key=len)
    longest = pooled if len(longest) < 2 else longest
    if longest.nunique() < 2:
        raise InputError(f'"{pooled.name}" has one value, so the length of a step is unknown. Give {Option("freq")}.')
    sources = [times if len(times) >= min(_ENOUGH_TIMES, len(longest)) else longest for times in series]
    # Groups often have the very same times, whose calendar is then found once.
    keys = [hash_pandas_object(times, index=False).to_numpy().tobytes() for times in sources]
    found = {key: find_calendar(times) for key, times in dict(zip(keys, sources, strict=True)).items()}
    return [found[key] for key in keys]
