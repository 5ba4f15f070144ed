"""Which rows of a long series to fit: the latest, and the earlier ones that show something which is about to recur."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._data.inputs import kind_of

_USUAL_ROWS, _MOST_FOR_THREE_WEEKS = 3000, 10_000
_OCCASIONS = 2
_ENOUGH_ROWS = 72
"""The rows of one occasion, or on one side of it, that show its effect well enough. More are thinned to these."""
_LEAST_MARGIN = 7


def usual_length(times: pd.Series, horizon: int, periods: Sequence[float] | None) -> int:
    """How many of the latest rows the default model is fitted to."""
    if len(times) <= _USUAL_ROWS:
        return _USUAL_ROWS
    three_weeks = min(_rows_within(times, days=21), _MOST_FOR_THREE_WEEKS)
    return int(max(_USUAL_ROWS, 4 * horizon, 3 * max(periods or [0]), three_weeks))


def earlier_rows(x: pd.DataFrame, ahead: pd.DataFrame, time: str, cut: int) -> NDArray[np.intp]:
    """The positions before `cut` that show a coming holiday, label or value, if the later rows hardly do.

    These are its last occasions, each with some days on either side, which give the level that it departed from.
    """
    margin = max(_rows_within(x[time], days=3), _LEAST_MARGIN)
    kept = np.zeros(len(x), bool)
    for shown in _coming(x.drop(columns=time), ahead, cut):
        starts, ends = np.flatnonzero(np.diff(shown[:cut], prepend=False, append=False)).reshape(-1, 2).T
        if len(starts) and shown[cut:].sum() < min(np.median(ends - starts), _ENOUGH_ROWS):
            for start, end in zip(starts[-_OCCASIONS:], ends[-_OCCASIONS:], strict=True):
                kept[start : end : _stride(end - start)] = True
                first = max(start - margin, 0)
                kept[first : start : _stride(margin)] = kept[end : end + margin : _stride(margin)] = True
    return np.flatnonzero(kept[:cut])


def _coming(inputs: pd.DataFrame, ahead: pd.DataFrame, cut: int) -> Iterator[NDArray[np.bool_]]:
    """The rows that have each label to come, and for each number that will leave its usual value, the rows that did."""
    for name, column in inputs.items():
        if kind_of(ahead[name]) == "text":
            yield from ((column == level).to_numpy() for level in ahead[name].unique())
        elif (ahead[name] != (usual := column.iloc[cut:].mode().iloc[0])).any():
            yield (column != usual).to_numpy()


def _rows_within(times: pd.Series, days: int) -> int:
    return int((times > times.max() - pd.Timedelta(days=days)).sum()) if kind_of(times) == "date" else 0


def _stride(rows: int) -> int:
    return -(-rows // _ENOUGH_ROWS)
