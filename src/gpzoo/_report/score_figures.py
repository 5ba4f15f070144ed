"""Figures of the held-out scores."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from gpzoo._report import forecast_figures, style
from gpzoo._report.style import Block, Picture, panel, panels, picture
from gpzoo._runtime.figures import BLUE, COLORS, GREY, INK, ORANGE, Look, short
from gpzoo._study.comparison import Contrast
from gpzoo._study.metrics import SCORES, reliability
from gpzoo._study.results import DatasetResults, Entrant, capital

_MOST_ROWS = 12
_MOST_CURVES = 4
_MOST_NATS = 100
_MARKS = "Ticks are single folds; a filled mark is a clear difference."


def differences(pairs: list[Contrast], several: bool) -> Picture:
    """Draw the paired differences, or their learning curves. `several` says whether to name the data sets."""
    logged = [pair for pair in pairs if pair.in_each_score[0].score.in_nats]
    main = [pair for pair in logged if pair.is_main]
    sized = [pair for pair in main if pair.data.about["train_rows"]]
    if len({pair.data.about["train_rows"] for pair in sized}) > 1:
        return _learning_curves(sized)
    single = [pair for pair in logged or pairs if len(pair.differences) == 1] or logged or pairs
    chosen = main if main and len(single) > _MOST_ROWS else single
    largest = sorted(chosen, key=lambda pair: -np.nan_to_num(abs(pair.in_each_score[0].gain)))[:_MOST_ROWS]
    shown = [pair for pair in chosen if pair in largest]
    by_score = [[pair for pair in shown if pair.score is score] for score in SCORES]
    groups = [group for group in by_score if group] or [[]]
    heights = np.array([1.0 + 0.4 * max(len(group), 1.5) for group in groups])
    for axes, group in zip(panels(len(groups), heights.sum(), height_ratios=heights - 0.7), groups, strict=True):
        _forest(axes, group, [_row_label(pair, several, chosen == main) for pair in group])
    caption = f"Paired differences with 95% intervals. {_MARKS}"
    if any(pair.set_aside for pair in shown):
        caption += " CRPS or the Brier score is shown where the log density is too heavy-tailed to average."
    if len(shown) < len(chosen):
        caption += f" These are the {len(shown)} largest of {len(chosen)}."
    return picture(axes, caption)


def _detail(pair: Contrast) -> str:
    """Return what tells one comparison of empirical and full Bayes from the others on its data set."""
    return pair.second.label.replace(" by full Bayes", "").replace("full Bayes", "").strip()


def _row_label(pair: Contrast, several: bool, main: bool) -> str:
    if main:
        return ", ".join(filter(None, (pair.data.name, _detail(pair)))) if several else _detail(pair) or pair.data.name
    versus = f"{pair.second.label} over {pair.first.label}".replace("the model ", "")
    return f"{pair.data.name}: {versus}" if several else capital(versus)


def _mark(pair: Contrast) -> Look:
    colour = {1: BLUE, 0: INK, -1: ORANGE}[pair.outcome]
    marker = "x" if pair.heavy_tailed else "o"
    return {"marker": marker, "color": colour, "markerfacecolor": colour if pair.winner else "white"}


def _forest(axes: Axes, pairs: list[Contrast], labels: list[str]) -> None:
    """Draw a row for each difference in one score, with its interval and its folds."""
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for row, (pair, label) in enumerate(zip(pairs, labels, strict=True)):
        ends = pair.gain + pair.margin * np.array([-1, 1])
        axes.plot(pair.scale * pair.by_fold, np.full(len(pair.by_fold), row), "|", color=GREY, markersize=7)
        axes.plot(pair.scale * ends, [row, row], color=_mark(pair)["color"], linewidth=1.6)
        axes.plot(pair.scale * pair.gain, row, **_mark(pair))
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        axes.text(0, row - 0.24, short(label, 80), transform=axes.get_yaxis_transform(), fontsize=8, bbox=box)
    reach = max(np.abs(axes.get_xlim()))
    axes.set(yticks=[], ylim=(max(len(pairs), 1) - 0.5, -0.8), xlim=(-reach, reach))
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.spines["left"].set_visible(False)
    if not pairs:
        axes.set(xticks=[], title="Nothing to compare")
        return
    score = pairs[0].score
    axes.set_xlabel(f"Gain in {score.noun} (nats a row)" if score.in_nats else f"Reduction in {score.noun} (%)")
    if all(pair.is_main for pair in pairs):
        axes.set_title("← empirical Bayes better", loc="left", color=ORANGE)
        axes.set_title("full Bayes better →", loc="right", color=BLUE)


def _learning_curves(pairs: list[Contrast]) -> Picture:
    curves = defaultdict(list)
    for pair in pairs:
        curves[f"{pair.data.about['family']} {_detail(pair)}"].append(pair)
    count = min(len(curves), _MOST_CURVES)
    for axes, name in zip(panels(count, 0.6 + max(2.2, 1.35 * count), sharex=True, sharey=True), curves, strict=False):
        style.for_gains(axes, title=short(name), xlabel="Training rows")
        _learning_curve(axes, curves[name])
        axes.label_outer()
    axes.figure.supylabel("Gain in log density (nats a row)", fontsize=9)
    caption = f"The gain of full over empirical Bayes as the training set grows. {_MARKS}"
    if any(pair.set_aside for pair in pairs):
        caption += " A cross is a mean too heavy-tailed to judge by; beside it is the verdict by another score."
    if count < len(curves):
        caption += f" These are the first {count} of {len(curves)} curves."
    return picture(axes, caption)


def _learning_curve(axes: Axes, pairs: list[Contrast]) -> None:
    """Draw gains against training rows. A poor point estimate can lose by thousands of nats, hence the scale."""
    sizes = [pair.data.about["train_rows"] for pair in pairs]
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=0.1)
    logged = [pair.in_each_score[0] for pair in pairs]
    gains = np.minimum([pair.gain for pair in logged], _MOST_NATS)
    axes.plot(sizes, gains, color=INK, linewidth=0.9)
    for size, gain, log, pair in zip(sizes, gains, logged, pairs, strict=True):
        folds = np.minimum(log.by_fold, _MOST_NATS)
        axes.plot(np.full(len(folds), size), folds, "_", color=GREY, markersize=8, zorder=1)
        axes.plot(size, gain, **_mark(log))
        if pair.set_aside:
            verdict = {1: "better", 0: "no call", -1: "worse"}[pair.outcome]
            look = {"textcoords": "offset points", "va": "bottom", "fontsize": 7, "color": _mark(pair)["color"]}
            axes.annotate(f"{pair.score.noun}:\n{verdict}", (size, gain), (6, 2), **look)
    axes.set_xticks(sizes, [str(size) for size in sizes])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(lambda y, _: f"{'≥' if y >= _MOST_NATS else ''}{y:g}".replace("-", "−"))


def held_out(data: DatasetResults) -> Iterator[Block]:
    """Yield the figures that suit the predictions: forecasts, other predictions of numbers, or class probabilities."""
    entrants = [entrant for entrant in data.entrants if entrant.has("log_density")][: len(COLORS)]
    numeric = [entrant for entrant in entrants if entrant.has("lower")]
    if numeric and data.about["forecast"]:
        yield from forecast_figures.held_out(data, numeric)
    elif numeric:
        caption = "Predictions for the held-out rows, with 95% intervals, against the observations."
        yield Block(caption, [_against_truth(data, entrant) for entrant in numeric])
    elif classifiers := [entrant for entrant in entrants if entrant.has("confidence")]:
        caption = "Calibration: how often the predicted class is right, against the probability given to it."
        yield Block(f"{caption} Larger marks hold more rows.", [_reliability(data, classifiers)])


def _against_truth(data: DatasetResults, entrant: Entrant) -> Picture:
    axes = panel()
    colour = style.colours(data)[entrant]
    y = np.asarray(data.layout["y"])[data.rows(entrant.done)]
    some = slice(None, None, math.ceil(len(y) / 400))
    axes.vlines(y[some], entrant.points("lower")[some], entrant.points("upper")[some], color=colour, alpha=0.2, lw=0.8)
    axes.plot(y[some], entrant.points("mean")[some], ".", color=colour, markersize=3.5)
    axes.plot([y.min(), y.max()], [y.min(), y.max()], color=INK, linewidth=0.8)
    if spread := np.ptp(y):
        axes.set_ylim(y.min() - spread / 4, y.max() + spread / 4)
    name = style.y_label(data)
    axes.set(title=short(entrant.title), xlabel=f"Observed {name}", ylabel=f"Predicted {name}")
    return picture(axes, f"Predictions by {entrant.label} against the observations")


def _reliability(data: DatasetResults, entrants: list[Entrant]) -> Picture:
    axes = panel(3.4)
    for entrant, marker in zip(entrants, style.MARKERS, strict=False):
        rows, stated, observed = reliability(entrant.points("confidence"), entrant.points("error"))
        colour = style.colours(data)[entrant]
        axes.plot(stated, observed, color=colour, linewidth=0.7)
        sizes = 10 + 90 * rows / rows.sum()
        axes.scatter(stated, observed, sizes, colour, marker=marker, label=short(entrant.title, 44))
    axes.axline((1, 1), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Probability given to the predicted class", ylabel="Share of rows predicted rightly")
    axes.legend()
    return picture(axes, "Calibration of the class probabilities")
