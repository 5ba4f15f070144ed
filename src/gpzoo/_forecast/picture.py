"""The picture of a forecast: history, median and interval, and for a lone series its components."""

import json
import warnings
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from gpzoo._core.errors import InputError, InputNote
from gpzoo._data.inputs import kind_of, label
from gpzoo._forecast.columns import COMPONENT, MOST_PANELS, RESULTS, as_observations, as_table, as_times, find_column
from gpzoo._forecast.panel import time_of
from gpzoo._runtime.figures import BLUE, INK, ORANGE, house_style, short

_HORIZONS_BACK, _LEAST_HISTORY = 5, 60


def plot_forecast(forecasts: pd.DataFrame, table: pd.DataFrame, y: str, shocks: pd.DataFrame | None = None) -> Figure:
    """Draw each series' recent history, and the median and interval of its forecast, as `gpzoo forecast --plot` does.

    The first 12 series get a panel each. If a lone series' forecast has components, each of those gets one too.
    Outliers are ringed, and a dotted line marks a shift of level.

    Args:
        forecasts: What `forecast` returned, or the rows of some of its series.
        table: The table that was forecast.
        y: The column that was forecast.
        shocks: What `gz.shocks` returned. By default they are those that `forecast` found, in its first 12 series.

    Returns:
        A Matplotlib figure, to show or to save with `savefig`.

    Example:
        >>> import gpzoo as gz
        >>> nile = gz.zoo.dataset("nile")
        >>> table = nile.x.assign(flow=nile.y)
        >>> forecasts = gz.forecast(table, "flow", horizon=3, hyper="map")
        >>> gz.plot_forecast(forecasts, table, "flow").savefig("nile.png")
    """
    about = json.loads(getattr(forecasts, "attrs", {}).get("forecast", "{}"))
    table, forecasts = as_table(table, "the table"), as_table(forecasts, "the forecast")
    names = list(forecasts)
    if not set(RESULTS) <= set(names) or names[0] == "mean":
        raise InputError("The first argument must be a table from gz.forecast, with its columns in their order.")
    *by, time = names[: names.index("mean")]
    y = find_column(table, y, "column to forecast")
    with warnings.catch_warnings(action="ignore", category=InputNote):  # The forecast has said how it read the time.
        times = as_times(table[time_of(table, time, by, list(table))[0]], "the table")
    history = pd.DataFrame({"time": times, "y": as_observations(table[y])})
    marks = about.get("shocks", [])
    if shocks is not None:
        marks = [[list(map(label, row[:-2])), *row[-2:]] for row in shocks[[*by, time, "kind"]].itertuples(False)]
    groups = list(forecasts.groupby(by, sort=False, observed=True)) if by else [((), forecasts)]
    terms = [name for name in names if str(name).startswith(COMPONENT)] if len(groups) == 1 else []
    shown, across = groups[:MOST_PANELS], 1 + (len(groups) > 3)
    heights = [3.0, *[1.4] * len(terms)] if len(groups) == 1 else [2.0] * -(-len(shown) // across)
    with house_style():
        figure = Figure(figsize=(5.0 + 3 * across, sum(heights) + 0.3), dpi=130)
        grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
        for place, (labels, rows) in enumerate(shown):
            past = _as_forecast(history[(table[by] == list(labels)).all(axis=1)], about.get("total", 1))
            past = past.tail(max(_LEAST_HISTORY, _HORIZONS_BACK * len(rows)))
            axes = figure.add_subplot(grid[place])
            _draw(axes, past, rows[time], rows)
            own = [mark[1:] for mark in marks if mark[0] == list(map(label, labels))]
            _mark(axes, past, own if about.get("total", 1) == 1 else [])
            title = short(", ".join(map(label, labels)) if by else str(y))
            axes.set_title(title if rows["trusted"].all() else f"{title} (not trusted)")
        figure.axes[0].legend(ncols=5, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
        for place, term in enumerate(terms, 1):
            axes = figure.add_subplot(grid[place])
            axes.plot(_along(axes, forecasts[time]), forecasts[term], color=ORANGE)
            # One scale for all the terms, so that a slight one looks flat.
            reach = 0.55 * (forecasts[terms].max() - forecasts[terms].min()).max()
            if reach > 0:
                middle = (forecasts[term].max() + forecasts[term].min()) / 2
                axes.set_ylim(middle - reach, middle + reach)
            axes.set_title(short(term.removeprefix(COMPONENT)))
        if by:
            count = f", in the first {len(shown)} of {len(groups):,} series" if len(shown) < len(groups) else ""
            figure.suptitle(short(str(y)) + count, fontsize=mpl.rcParams["axes.titlesize"])
    return figure


def _as_forecast(rows: pd.DataFrame, total: int) -> pd.DataFrame:
    """A history in the terms of its forecast: summed over its series, and in totals of so many steps."""
    y = rows.groupby("time")["y"].sum(min_count=1)
    y = y.loc[: y.last_valid_index()] if total > 1 else y
    y = y.iloc[len(y) % total :]
    return pd.DataFrame({"time": y.index[::total], "y": y.to_numpy().reshape(-1, total).sum(1)})


def _mark(axes: Axes, past: pd.DataFrame, marks: list[list[Any]]) -> None:
    read = {"date": pd.Timestamp, "duration": pd.Timedelta}.get(kind_of(past["time"]), float)
    outliers, shifts = (
        past[past["time"].isin([read(time) for time, kind in marks if kind == wanted])]
        for wanted in ("outlier", "shift")
    )
    if len(outliers):
        axes.plot(_along(axes, outliers["time"]), outliers["y"], "o", color=ORANGE, fillstyle="none", label="outlier")
    for number, time in enumerate(_along(axes, shifts["time"])):
        axes.axvline(time, color=ORANGE, linestyle=":", linewidth=1.1, label=None if number else "shift")


def _draw(axes: Axes, past: pd.DataFrame, times: pd.Series, rows: pd.DataFrame) -> None:
    ahead, lone = _along(axes, times), len(rows) == 1
    dots = "." if past["y"].isna().any() or len(past) < 20 else ""
    axes.plot(_along(axes, past["time"]), past["y"], color=INK, linewidth=0.9, marker=dots, ms=3, label="history")
    axes.plot(ahead, rows["median"], color=BLUE, linewidth=1.1, marker="o" if lone else "", label="median")
    band = axes.vlines if lone else axes.fill_between
    band(ahead, rows["lower"], rows["upper"], color=BLUE, alpha=0.22, linewidth=4 * lone, label="interval")


def _along(axes: Axes, times: pd.Series) -> Any:
    """Ready the horizontal axis for these times, and return their places on it. Dates keep their local clock."""
    if kind_of(times) == "date":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return times.dt.tz_localize(None).to_numpy()
    if kind_of(times) == "duration":
        axes.set_xlabel("hours")
        return times.dt.total_seconds().to_numpy() / 3600
    return times.to_numpy()
