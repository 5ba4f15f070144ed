"""Figures of a study that forecasts from a series of origins."""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gpzoo._workflow.metrics import LEVEL, Array
from gpzoo._workflow.report import style
from gpzoo._workflow.report.style import Picture, panel, picture, short, with_unit
from gpzoo._workflow.study.comparison import SCORES, Contrast
from gpzoo._workflow.study.results import DatasetResults, Entrant
from gpzoo._workflow.study.verdict import capital

_MANY_ORIGINS = 12
_MOST_BANDS = 20
_DAYS_IN = {"years": 365.25, "days": 1.0, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400}


def has_many_origins(pair: Contrast) -> bool:
    """Whether this is empirical against full Bayes on a growing record, at origins enough to draw a curve."""
    about = pair.data.about
    return pair.is_main and about["forecast"] and about["train_rows"] is None and len(pair.folds) >= _MANY_ORIGINS


def by_record_length(pair: Contrast) -> Picture:
    """The gain of full Bayes, and the coverage of both methods, against the length of the record at each origin."""
    lengths, unit = _record_lengths(pair.data, pair.folds)
    window = max(len(lengths) // 10, 2) * 2 + 1
    gains = [shown for shown in (pair.set_aside, pair) if shown]
    covers = pair.first.has("covered") and pair.second.has("covered")
    figure = Figure(figsize=(style.WIDTH, 0.6 + 1.8 * (len(gains) + covers)))
    panels = figure.subplots(len(gains) + covers, sharex=True, squeeze=False)[:, 0]
    for axes, shown in zip(panels, gains, strict=False):
        _gain_by_origin(axes, shown, lengths, window)
    if covers:
        panels[-1].axhline(100 * LEVEL, color=style.GREY, linewidth=0.8)
        for entrant, dashes in ((pair.second, "-"), (pair.first, "--")):
            covered = 100 * np.array([entrant.points("covered", [j]).mean() for j in pair.folds])
            label = f"{short(capital(entrant.label), 30)}: {covered.mean():.0f}%"
            colour = style.BLUE if entrant is pair.second else style.ORANGE
            panels[-1].plot(lengths, _running_mean(covered, window), dashes, color=colour, label=label)
        panels[-1].set(title="Coverage of the 95% intervals", ylabel="Rows within (%)")
        panels[-1].legend()
    panels[-1].set_xlabel(with_unit("Length of the record", unit))
    return picture(
        figure,
        f"The gain of full over empirical Bayes{', and the coverage of each,' * covers} as the record grows. "
        f"Dots are the {len(lengths)} origins, and curves are running means of up to {window}. "
        "A band is the 95% interval of the mean over all the origins.",
    )


def _record_lengths(data: DatasetResults, folds: list[int]) -> tuple[Array, str]:
    """The time from the first row to each origin, and its unit."""
    axis = data.layout["axis"]
    time = np.asarray(axis["values"], dtype="datetime64[us]" if axis["dates"] else float)
    lengths = time[data.origins(folds)] - time.min()
    if not axis["dates"]:
        return lengths, data.unit(axis["name"]) or f"units of {axis['name']}"
    days = lengths / np.timedelta64(1, "D")
    unit = next((unit for unit, length in _DAYS_IN.items() if days.max() >= 3 * length), "seconds")
    return days / _DAYS_IN[unit], unit


def _running_mean(values: Array, window: int) -> Array:
    return np.asarray(pd.Series(values).rolling(window, center=True, min_periods=1).mean())


def _gain_by_origin(axes: Axes, pair: Contrast, lengths: Array, window: int) -> None:
    axes.axhline(0, color=style.GREY, linewidth=0.8)
    axes.plot(lengths, pair.by_fold, ".", color=style.GREY, markersize=4)
    if not pair.heavy_tailed:
        axes.plot(lengths, _running_mean(pair.by_fold, window), color=style.INK)
    if np.isfinite(pair.margin):
        axes.axhspan(pair.gain - pair.margin, pair.gain + pair.margin, color=style.BLUE, alpha=0.15, linewidth=0)
    if pair.score != "log_density":
        unit = pair.data.unit() if pair.score == "crps" else ""
        axes.set(title=f"Gain of full Bayes: reduction in {SCORES[pair.score]}", ylabel=with_unit("Reduction", unit))
        return
    title = (
        "Gain in log density: too heavy-tailed to average" if pair.heavy_tailed else "Gain of full Bayes in log density"
    )
    axes.set(title=title, ylabel="Nats a row")
    if np.abs(pair.by_fold).max() > 10:  # A few origins would flatten the rest.
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
        axes.locator_params(axis="y", numticks=6)


def held_out(data: DatasetResults, entrants: list[Entrant]) -> list[tuple[str, list[Picture]]]:
    """The forecasts beside the observations, and the scores by lead time, each with its caption."""
    folds = _apart(data)
    total = len(data.layout["tests"])
    which = "each origin" if len(folds) == total else f"{len(folds)} of the {total} origins"
    caption = (
        f"Forecasts from {which} (dotted lines), with 95% intervals, beside the observations. "
        "Below, the same less the forecast. Each is refitted to the rows before its origin."
    )
    drawn = {entrant: done for entrant in entrants if (done := [j for j in folds if "points" in entrant.folds[j]])}
    return [
        (caption, [_forecasts(data, entrant, drawn) for entrant in drawn]),
        ("Scores by lead time, averaged over the origins.", [_by_lead(data, entrants, rmse) for rmse in (0, 1)]),
    ]


def _apart(data: DatasetResults) -> list[int]:
    """Evenly spaced folds, the last among them, that are few enough to draw and whose forecasts do not overlap."""
    tests = data.layout["tests"]
    sharing = sum(not set(tests[-1]).isdisjoint(test) for test in tests)
    return list(range(len(tests) - 1, -1, -max(sharing, -(-len(tests) // _MOST_BANDS))))[::-1]


def _forecasts(data: DatasetResults, entrant: Entrant, drawn: dict[Entrant, list[int]]) -> Picture:
    figure, colour = Figure(figsize=(style.WIDTH, 3.9)), style.colours(data)[entrant]
    levels, errors = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    axis = data.layout["axis"]
    time, y = style.along(errors, axis, data.unit(axis["name"])), np.asarray(data.layout["y"])
    steps, tested = np.asarray(data.layout["steps"]), data.rows(drawn[entrant])
    shown = steps >= steps[tested].min() - max(len(set(steps[tested])) // 5, 6)
    levels.plot(time[shown], y[shown], ".", color=style.INK, markersize=2.5, zorder=3)
    errors.plot(
        time[tested], y[tested] - entrant.points("mean", drawn[entrant]), ".", color=style.INK, markersize=2.5, zorder=3
    )
    for j in drawn[entrant]:
        times = time[data.rows([j])]
        order = np.argsort(times)
        mean, lower, upper = (entrant.points(key, [j])[order] for key in ("mean", "lower", "upper"))
        for axes, centre in ((levels, 0), (errors, mean)):
            axes.fill_between(times[order], lower - centre, upper - centre, color=colour, alpha=0.25, linewidth=0)
            axes.plot(times[order], mean - centre, color=colour, linewidth=1)
            axes.axvline(times.min(), color=style.GREY, linewidth=0.6, linestyle=":")
    # The same vertical ranges for every method, so that the bands can be compared by eye.
    for other, folds in drawn.items():
        ends = np.array([other.points("lower", folds), other.points("upper", folds), y[data.rows(folds)]])
        for axes, values in ((levels, ends), (errors, ends - other.points("mean", folds))):
            axes.update_datalim([(0, values.min()), (0, values.max())], updatex=False)
            axes.autoscale_view()
    levels.set(title=short(capital(entrant.label)), ylabel=with_unit(data.about["y"], data.unit()))
    errors.set_ylabel(with_unit("Error", data.unit()))
    return picture(figure, f"Forecasts by {entrant.label}")


def _by_lead(data: DatasetResults, entrants: list[Entrant], rmse: int) -> Picture:
    axes = panel(2.6)
    for i, entrant in enumerate(entrants):
        values = pd.Series(entrant.points("squared_error" if rmse else "log_density"))
        means = values.groupby(data.leads(list(entrant.done))).mean()
        look: dict[str, Any] = {"color": style.colours(data)[entrant], "marker": style.MARKERS[i], "markersize": 3}
        axes.plot(means.index, means**0.5 if rmse else means, label=short(capital(entrant.label), 44), **look)
    # The baselines' log densities can lie so far below that they would flatten the rest.
    for baseline, dashes in zip([one for one in data.baselines if rmse and one.done], ("--", ":"), strict=False):
        means = pd.Series(baseline.points("squared_error")).groupby(data.leads(list(baseline.done))).mean()
        marker = "_" if len(means) == 1 else ""
        axes.plot(means**0.5, linestyle=dashes, marker=marker, color=style.GREY, label=capital(baseline.model))
    label = with_unit("RMSE", data.unit()) if rmse else "Log predictive density (nats)"
    axes.set(xlabel="Lead time (steps)", ylabel=label, title="Lower is better" if rmse else "Higher is better")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    # Below the axes, the legend hides no line. The figure grows to make room for it.
    names = axes.get_legend_handles_labels()[1]
    columns = 2 if max(map(len, names)) <= 28 else 1
    axes.figure.legend(loc="outside lower center", ncols=columns)
    cast(Figure, axes.figure).set_figheight(2.6 + 0.2 * -(-len(names) // columns))
    return picture(axes, f"{label} by lead time")
