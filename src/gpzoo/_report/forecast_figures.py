"""Figures of a study that forecasts from a series of origins."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpzoo._report import style
from gpzoo._report.style import Block, Picture, panel, panels, picture, with_unit
from gpzoo._runtime.figures import BLUE, GREY, INK, ORANGE, band, line, short
from gpzoo._study.comparison import Contrast
from gpzoo._study.metrics import CRPS, LOG_DENSITY, SQUARED_ERROR, Array, Score
from gpzoo._study.results import DatasetResults, Entrant, capital

_MANY_ORIGINS = 12
_MOST_BANDS = 20
_DAYS_IN = {"years": 365.25, "days": 1.0, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400}


def has_many_origins(pair: Contrast) -> bool:
    """Say whether this is empirical against full Bayes on a growing record, at origins enough to draw a curve."""
    is_growing = pair.data.about["forecast"] and pair.data.about["train_rows"] is None and not pair.data.series
    return pair.is_main and is_growing and len(pair.folds) >= _MANY_ORIGINS


def by_record_length(pair: Contrast) -> Picture:
    """Draw the gain of full Bayes, and the coverage of both methods, against the record's length at each origin."""
    lengths, unit = _record_lengths(pair.data, pair.folds)
    window = max(len(lengths) // 10, 2) * 2 + 1
    covers = pair.first.has("covered") and pair.second.has("covered")
    count = len(pair.in_each_score) + covers
    column = panels(count, 0.6 + 1.8 * count, sharex=True)
    for axes, shown in zip(column, pair.in_each_score, strict=False):
        _gain_by_origin(axes, shown, lengths, window)
    last = column[-1]
    if covers:
        style.for_coverage(last)
        for entrant, dashes, colour in ((pair.second, "-", BLUE), (pair.first, "--", ORANGE)):
            covered = 100 * np.array([entrant.points("covered", [j]).mean() for j in pair.folds])
            label = f"{short(entrant.title, 30)}: {covered.mean():.0f}%"
            last.plot(lengths, _running_mean(covered, window), dashes, color=colour, label=label)
        last.legend()
    last.set_xlabel(with_unit("Length of the record", unit))
    return picture(
        last,
        f"The gain of full over empirical Bayes{', and the coverage of each,' if covers else ''} as the record grows. "
        f"Dots are the {len(lengths)} origins, and curves are running means of up to {window}. "
        "A band is the 95% interval of the mean over all the origins.",
    )


def _record_lengths(data: DatasetResults, folds: list[int]) -> tuple[Array, str]:
    """Return the time from the first row to the start of each forecast, and its unit."""
    axis = data.layout["axis"]
    time = style.column_of(axis).to_numpy()
    lengths = np.array([time[data.rows([j])].min() for j in folds]) - time.min()
    if not axis["dates"]:
        return lengths, data.unit(axis["name"]) or f"units of {axis['name']}"
    days = lengths / np.timedelta64(1, "D")
    unit = next((unit for unit, length in _DAYS_IN.items() if days.max() >= 3 * length), "seconds")
    return days / _DAYS_IN[unit], unit


def _running_mean(values: Array, window: int) -> Array:
    return np.asarray(pd.Series(values).rolling(window, center=True, min_periods=1).mean())


def _gain_by_origin(axes: Axes, pair: Contrast, lengths: Array, window: int) -> None:
    if pair.heavy_tailed:
        style.for_gains(axes, title="Gain in log density: too heavy-tailed to average", ylabel="Nats a row")
    elif pair.score.in_nats:
        style.for_gains(axes, title="Gain of full Bayes in log density", ylabel="Nats a row")
    else:
        label = with_unit("Reduction", pair.data.unit() if pair.score is CRPS else "")
        style.for_gains(axes, title=f"Gain of full Bayes: reduction in {pair.score.noun}", ylabel=label)
    axes.plot(lengths, pair.by_fold, ".", color=GREY, markersize=4)
    if not pair.heavy_tailed:
        axes.plot(lengths, _running_mean(pair.by_fold, window), color=INK)
    if np.isfinite(pair.margin):
        axes.axhspan(pair.gain - pair.margin, pair.gain + pair.margin, color=BLUE, alpha=0.15, linewidth=0)
    if pair.score.in_nats and np.abs(pair.by_fold).max() > 10:  # A few origins would flatten the rest.
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.locator_params(axis="y", numticks=6)


def held_out(data: DatasetResults, entrants: list[Entrant]) -> Iterator[Block]:
    """Yield the forecasts beside the observations, and the scores by lead time."""
    # The folds that are drawn are evenly spaced, end with the last, and do not overlap.
    tests = data.layout["tests"]
    overlapping = sum(not set(tests[-1]).isdisjoint(test) for test in tests)
    folds = range(len(tests) - 1, -1, -max(overlapping, math.ceil(len(tests) / _MOST_BANDS)))
    drawn = {e: sorted(set(folds) & set(e.done)) for e in entrants if not set(folds).isdisjoint(e.done)}
    which = "each origin" if len(folds) == len(tests) else f"{len(folds)} of the {len(tests)} origins"
    yield Block(
        f"Forecasts from {which} (dotted lines), with 95% intervals, beside the observations. "
        "Below, the same less the forecast. Each is refitted to the rows before its origin.",
        [_forecasts(data, entrant, drawn) for entrant in drawn],
    )
    by_lead = [_by_lead(data, entrants, score) for score in (LOG_DENSITY, SQUARED_ERROR)]
    yield Block("Scores by lead time, averaged over the origins.", by_lead)


def _forecasts(data: DatasetResults, entrant: Entrant, drawn: dict[Entrant, list[int]]) -> Picture:
    levels, errors = panels(2, 3.9, sharex=True, height_ratios=(3, 2))
    colour = style.colours(data)[entrant]
    time = style.along(errors, data.layout["axis"], data.unit(data.layout["axis"]["name"]))
    y, steps = (np.asarray(data.layout[key]) for key in ("y", "steps"))
    tested = data.rows(drawn[entrant])
    shown = steps >= steps[tested].min() - max(len(set(steps[tested])) // 5, 6)
    misses = y[tested] - entrant.points("mean", drawn[entrant])
    for axes, rows, values in ((levels, shown, y[shown]), (errors, tested, misses)):
        axes.plot(time[rows], values, ".", color=INK, markersize=2.5, zorder=3)
    for j in drawn[entrant]:
        times = time[data.rows([j])]
        order = np.argsort(times)
        mean, *ends = (entrant.points(key, [j])[order] for key in ("mean", "lower", "upper"))
        for axes, centre in ((levels, 0), (errors, mean)):
            band(axes, times[order], np.subtract(ends, centre), colour, 0.25)
            line(axes, times[order], mean - centre, color=colour, linewidth=1)
            axes.axvline(times.min(), color=GREY, linewidth=0.6, linestyle=":")
    # The same vertical ranges for every method, so that the bands can be compared by eye.
    for other, folds in drawn.items():
        reach = np.array([other.points("lower", folds), other.points("upper", folds), y[data.rows(folds)]])
        for axes, values in ((levels, reach), (errors, reach - other.points("mean", folds))):
            axes.update_datalim([(0, values.min()), (0, values.max())], updatex=False)
            axes.autoscale_view()
    levels.set(title=short(entrant.title), ylabel=style.y_label(data))
    errors.set_ylabel(with_unit("Error", data.unit()))
    return picture(levels, f"Forecasts by {entrant.label}")


def _by_lead(data: DatasetResults, entrants: list[Entrant], score: Score) -> Picture:
    steps = np.asarray(data.layout["steps"])

    def pooled(entrant: Entrant) -> pd.Series:
        leads = [np.unique(steps[data.rows([j])], return_inverse=True)[1] + 1 for j in entrant.done]
        return pd.Series(entrant.points(score.key)).groupby(np.concatenate(leads)).agg(lambda v: score.pool(v))

    axes = panel()
    for entrant, marker in zip(entrants, style.MARKERS, strict=False):
        colour = style.colours(data)[entrant]
        axes.plot(pooled(entrant), color=colour, marker=marker, markersize=3, label=short(entrant.title, 44))
    # The baselines' log densities can lie so far below that they would flatten the rest.
    baselines = [] if score.in_nats else [baseline for baseline in data.baselines if baseline.done]
    for baseline, dashes in zip(baselines, ("--", ":"), strict=False):
        values = pooled(baseline)
        marker = "_" if len(values) == 1 else ""
        axes.plot(values, linestyle=dashes, marker=marker, color=GREY, label=capital(baseline.model))
    label = "Log predictive density (nats)" if score.in_nats else with_unit(score.heading, data.unit())
    axes.set(xlabel="Lead time (steps)", ylabel=label, title=f"{'Higher' if score.in_nats else 'Lower'} is better")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    # Below the axes, the legend hides no line. The figure grows to make room for it.
    names = axes.get_legend_handles_labels()[1]
    columns = 2 if max(map(len, names)) <= 28 else 1
    axes.figure.legend(loc="outside lower center", ncols=columns)
    axes.figure.figure.set_figheight(2.6 + 0.2 * math.ceil(len(names) / columns))
    return picture(axes, f"{label} by lead time")
