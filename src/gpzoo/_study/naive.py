"""The naive and seasonal naive forecasts (Hyndman and Athanasopoulos 2021, sections 5.2 and 5.5).

Both repeat a past value: the series' last, or its last at the same point of the season. So both are one rule. The rows
are sorted into lanes, one for each series and point of the season, and each lane is taken for a random walk.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._study.folds import Fold, steps_of
from gpzoo._study.metrics import Array

_DAY = 86400


class Forecast(NamedTuple):
    """For each held-out row: the value repeated, its standard deviation, and the scale of MASE.

    The scale is the rule's mean absolute error on the series' training rows, and NaN where it made none.
    """

    mean: Array
    sd: Array
    scale: Array


@dataclass(frozen=True, eq=False)
class Timeline:
    """Where each row lies: in which series, and when."""

    keys: list[str]
    """The columns that tell the series apart."""
    series: Array
    steps: Array
    """The rank of each row's time among the distinct times."""
    positions: Array
    """Each row's time in typical gaps, which unlike the rank counts weekends and missing rows."""
    season: int | None
    """The positions in a season."""

    @classmethod
    def of(
        cls, x: pd.DataFrame, time: pd.Series, folds: list[Fold], season: int | None, labels: pd.Series | None = None
    ) -> "Timeline":
        """The season is the calendar's unless one is given, and is dropped if some fold has not seen it repeat.

        Where `labels` give each row's series, each fold is one of them, and a short one goes without the season alone.
        """
        steps = steps_of(time)
        if labels is None:
            keys, series = _series(x.drop(columns=time.name, errors="ignore"), steps)
        else:
            keys, series = [str(labels.name)], pd.factorize(labels)[0]
        positions, calendar = _positions(time)
        season = season or calendar
        repeats = (all if labels is None else any)(np.ptp(positions[fold.train]) > season for fold in folds)
        return cls(keys, series, steps, positions, season if season > 1 and repeats else None)

    def forecast(self, y: Array, fold: Fold, seasonal: bool) -> Forecast:
        """The naive forecast, or the seasonal one. A row whose lane has no past gets the next simplest forecast."""
        seen = y[fold.train]
        result = Forecast(*(np.full(len(fold.test), value) for value in (seen.mean(), seen.std(), np.nan)))
        result = _random_walk(y, fold, self.series, np.zeros_like(self.steps), self.steps, result)
        if seasonal and self.season:
            cycles, phases = np.divmod(self.positions, self.season)
            result = _random_walk(y, fold, self.series, phases, cycles, result)
        return result


def _random_walk(y: Array, fold: Fold, series: Array, phases: Array, turns: Array, otherwise: Forecast) -> Forecast:
    """Each lane's last value, with a variance of σ² for each turn since. σ² is its series' mean squared change."""
    lanes, length = series * (phases.max() + 1) + phases, turns.max() + 1
    # Several rows of a lane at one time count as their mean, and their scatter about it adds to the variance.
    cells, first, which = np.unique((lanes * length + turns)[fold.train], return_index=True, return_inverse=True)
    past = np.bincount(which, y[fold.train]) / np.bincount(which)
    scatter = ((y[fold.train] - past[which]) ** 2).sum() / max(len(which) - len(past), 1)
    lane, turn = np.divmod(cells, length)
    if not (follows := np.diff(lane) == 0).any():
        return otherwise
    changes, owners = np.diff(past)[follows], series[fold.train][first][1:][follows]
    squares = changes**2 / np.diff(turn)[follows]

    def of_each_series(values: Array) -> Array:
        sums, counts = (np.bincount(owners, weights, series.max() + 1) for weights in (values, None))
        return np.asarray(np.where(sums > 0, sums / np.maximum(counts, 1), np.nan)[series[fold.test]])

    # A series that has never changed borrows the others' variance.
    variance = np.nan_to_num(of_each_series(squares), nan=squares.mean())
    last = np.searchsorted(lane, lanes[fold.test], side="right") - 1
    ahead = np.maximum(turns[fold.test] - turn[last], 1)  # A held-out row can round to a training row's position.
    known = lane[last] == lanes[fold.test]
    mean, sd = np.where(known, [past[last], np.sqrt(ahead * variance + scatter)], otherwise[:2])
    return Forecast(mean, sd, of_each_series(np.abs(changes)))


def _series(others: pd.DataFrame, steps: Array) -> tuple[list[str], Array]:
    """The columns that tell apart the rows of one time, and each row's series.

    A column is taken if it splits those rows into series that go on through time, as a shop's name does and its
    number of customers does not.
    """
    times = int(steps.max()) + 1
    keys: list[str] = []
    series, apart = np.zeros(len(steps), int), times
    while apart < len(steps):
        options = []
        for name, column in others.items():
            codes = pd.factorize(column)[0]
            split = pd.factorize(series * (codes.max() + 1) + codes)[0]
            cells = len(pd.unique(split * times + steps))
            filled = cells / ((split.max() + 1) * times)
            if cells > apart and filled >= 0.2:
                options.append((cells * filled**2, str(name), split, cells))
        if not options:
            break
        _, name, series, apart = max(options, key=lambda option: option[0])
        keys.append(name)
    return keys, series


def _positions(time: pd.Series) -> tuple[Array, int]:
    """The times in typical gaps from the first, and how many make the calendar's shortest season, or else 1."""
    if time.dtype.kind != "M":
        values = time.to_numpy(float)
        gap = _typical_gap(values)
        in_years = values.min() > 1000 and values.max() < 3000 and 2 <= round(1 / gap) <= 366
        return _in_gaps(values, 1 / round(1 / gap) if in_years else gap), round(1 / gap) if in_years else 1
    clock = time.dt.tz_localize(None)
    values = (clock - clock.min()).dt.total_seconds().to_numpy()
    gap = _typical_gap(values)
    if gap >= 28 * _DAY:
        values, length = (12 * clock.dt.year + clock.dt.month).to_numpy(float), 12.0
        gap = _typical_gap(values)
    else:
        length = _DAY * (1 if gap < 0.75 * _DAY else 7 if gap < 1.5 * _DAY else 365.25)
    return _in_gaps(values, gap), max(1, round(length / gap))


def _typical_gap(values: Array) -> float:
    gaps = np.diff(np.unique(values))
    # The median picks out the ordinary gaps, and their mean undoes any rounding of the times.
    median = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1.0
    return float(gaps[np.abs(gaps - median) < 0.25 * median].mean()) if len(gaps) else 1.0


def _in_gaps(values: Array, gap: float) -> Array:
    return np.asarray(np.minimum(np.round((values - values.min()) / gap), 1e12), int)  # Keeps within int64.
