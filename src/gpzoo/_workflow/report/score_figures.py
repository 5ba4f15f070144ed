"""Figures of the held-out scores."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from gpzoo._workflow.metrics import reliability
from gpzoo._workflow.report import forecast_figures, style
from gpzoo._workflow.report.style import Picture, panel, picture, short, with_unit
from gpzoo._workflow.study.comparison import SCORES, Contrast
from gpzoo._workflow.study.results import DatasetResults, Entrant
from gpzoo._workflow.study.verdict import capital

_MOST_ROWS = 12
_MOST_LINES = len(style.PALETTE)
_MOST_CURVES = 4
_TOP = 100
_MARKS = "Ticks are single folds; a filled mark is a clear difference."
_GAIN_OF_FULL = "Gain in log density (nats a row)"
_GAIN = "Gain in log predictive density (nats a row)"


def headline(pairs: list[Contrast], several: bool) -> Picture:
    """The paired differences, or their learning curves, as one figure whose description is its caption."""
    logged = [pair for pair in pairs if pair.score == "log_density" or pair.set_aside]
    main = [pair for pair in logged if pair.is_main]
    if len({pair.data.about["train_rows"] for pair in main} - {None}) > 1:
        return _learning_curves([pair for pair in main if pair.data.about["train_rows"]])
    scored = logged or pairs
    single = [pair for pair in scored if pair.axis != "several"] or scored
    chosen = main if main and len(single) > _MOST_ROWS else single
    largest = sorted(chosen, key=lambda pair: -np.nan_to_num(abs((pair.set_aside or pair).gain)))[:_MOST_ROWS]
    shown = [pair for pair in chosen if pair in largest]
    panels = [found for score in SCORES if (found := [pair for pair in shown if pair.score == score])] or [[]]
    heights = [1.0 + 0.4 * max(len(found), 1.5) for found in panels]
    figure = Figure(figsize=(style.WIDTH, sum(heights)))
    grid = figure.subplots(len(panels), height_ratios=[height - 0.7 for height in heights], squeeze=False)
    for axes, found in zip(grid[:, 0], panels, strict=True):
        forest(axes, found, [_row_label(pair, several, chosen == main) for pair in found])
    caption = f"Paired differences with 95% intervals. {_MARKS}"
    if any(pair.set_aside for pair in shown):
        caption += " CRPS or the Brier score is shown where the log density is too heavy-tailed to average."
    if len(shown) < len(chosen):
        caption += f" These are the {len(shown)} largest of {len(chosen)}."
    return picture(figure, caption)


def _row_label(pair: Contrast, several: bool, main: bool) -> str:
    if not main:
        versus = f"{pair.second.label} over {pair.first.label}".replace("the model ", "")
        return f"{pair.data.name}: {versus}" if several else capital(versus)
    detail = pair.second.label.replace(" by full Bayes", "").replace("full Bayes", "").strip()
    return ", ".join(part for part in (pair.data.name if several or not detail else "", detail) if part)


def forest(axes: Axes, pairs: list[Contrast], labels: list[str]) -> None:
    main = bool(pairs) and all(pair.is_main for pair in pairs)
    axes.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    for row, (pair, label) in enumerate(zip(pairs, labels, strict=True)):
        # Losses have each data set's own units, so they share an axis as percentages.
        colour, scale = _mark(pair)["color"], 1 if pair.score == "log_density" else pair.percent
        gain, margin = scale * pair.gain, scale * pair.margin
        axes.plot(scale * pair.by_fold, np.full(len(pair.by_fold), row), "|", color=style.GREY, markersize=7)
        axes.plot([gain - margin, gain + margin], [row, row], color=colour, linewidth=1.6)
        axes.plot(gain, row, **_mark(pair))
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        axes.text(0, row - 0.24, short(label, 80), transform=axes.get_yaxis_transform(), fontsize=8, bbox=box)
    reach = max(np.abs(axes.get_xlim()))
    axes.set(yticks=[], ylim=(max(len(pairs), 1) - 0.5, -0.8), xlim=(-reach, reach))
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.spines["left"].set_visible(False)
    if not pairs:
        axes.set(xticks=[], title="Nothing to compare")
    else:
        axes.set_xlabel(_GAIN if pairs[0].score == "log_density" else f"Reduction in {SCORES[pairs[0].score]} (%)")
    if main:
        axes.set_title("← empirical Bayes better", loc="left", color=style.ORANGE)
        axes.set_title("full Bayes better →", loc="right", color=style.BLUE)


def _learning_curves(pairs: list[Contrast]) -> Picture:
    curves = defaultdict(list)
    for pair in pairs:
        detail = _row_label(pair, several=False, main=True).removeprefix(pair.data.name)
        curves[f"{pair.data.about['family']} {detail}".strip()].append(pair)
    shown = list(curves)[:_MOST_CURVES]
    figure = Figure(figsize=(style.WIDTH, 0.6 + max(2.2, 1.35 * len(shown))))
    panels = figure.subplots(len(shown), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, shown, strict=True):
        learning_curve(axes, curves[name])
        axes.set(title=short(name), ylabel="")
        axes.label_outer()
    figure.supylabel(_GAIN_OF_FULL, fontsize=9)
    caption = f"The gain of full over empirical Bayes as the training set grows. {_MARKS}"
    if any(pair.set_aside for pair in pairs):
        caption += " A cross is a mean too heavy-tailed to judge by; beside it is the verdict by another score."
    if len(shown) < len(curves):
        caption += f" These are the first {len(shown)} of {len(curves)} curves."
    return picture(figure, caption)


def learning_curve(axes: Axes, pairs: list[Contrast]) -> None:
    """Gains against training rows. A poor point estimate can lose by thousands of nats, hence the scale."""
    sizes = [pair.data.about["train_rows"] for pair in pairs]
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=0.1)
    axes.axhline(0, color=style.GREY, linewidth=0.8)
    logged = [pair.set_aside or pair for pair in pairs]
    gains = np.minimum([pair.gain for pair in logged], _TOP)
    axes.plot(sizes, gains, color=style.INK, linewidth=0.9)
    for size, gain, log, pair in zip(sizes, gains, logged, pairs, strict=True):
        folds = np.minimum(log.by_fold, _TOP)
        axes.plot(np.full(len(folds), size), folds, "_", color=style.GREY, markersize=8, zorder=1)
        axes.plot(size, gain, **_mark(log))
        if pair.set_aside:
            verdict = ("better" if pair.gain > 0 else "worse") if pair.winner else "no call"
            look = {"textcoords": "offset points", "va": "bottom", "fontsize": 7, "color": _mark(pair)["color"]}
            axes.annotate(f"{SCORES[pair.score]}:\n{verdict}", (size, gain), (6, 2), **look)
    axes.set_xticks(sizes, [str(size) for size in sizes])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(lambda value, _: f"{'≥' * bool(value >= _TOP)}{value:g}".replace("-", "−"))
    axes.set(xlabel="Training rows", ylabel=_GAIN_OF_FULL)


def _mark(pair: Contrast) -> dict[str, Any]:
    colour = style.INK if not pair.winner else style.BLUE if pair.gain > 0 else style.ORANGE
    marker = "x" if pair.heavy_tailed else "o"
    return {"marker": marker, "color": colour, "markerfacecolor": colour if pair.winner else "white"}


def held_out(data: DatasetResults) -> list[tuple[str, list[Picture]]]:
    """Groups of figures, each with its caption."""
    entrants = [entrant for entrant in data.entrants if entrant.has("log_density")][:_MOST_LINES]
    numeric = [entrant for entrant in entrants if entrant.has("lower")]
    if numeric and data.about["forecast"]:
        return forecast_figures.held_out(data, numeric)
    if numeric:
        caption = "Predictions for the held-out rows, with 95% intervals, against the observations."
        return [(caption, [_against_truth(data, entrant) for entrant in numeric])]
    if entrants := [entrant for entrant in entrants if entrant.has("confidence")]:
        caption = "Calibration: how often the predicted class is right, against the probability given to it."
        return [(caption + " Larger marks hold more rows.", [_reliability(data, entrants)])]
    return []


def _against_truth(data: DatasetResults, entrant: Entrant) -> Picture:
    axes, colour = panel(), style.colours(data)[entrant]
    y = np.asarray(data.layout["y"])[data.rows(list(entrant.done))]
    some = slice(None, None, -(-len(y) // 400))
    axes.vlines(y[some], entrant.points("lower")[some], entrant.points("upper")[some], color=colour, alpha=0.2, lw=0.8)
    axes.plot(y[some], entrant.points("mean")[some], ".", color=colour, markersize=3.5)
    axes.plot([y.min(), y.max()], [y.min(), y.max()], color=style.INK, linewidth=0.8)
    if spread := np.ptp(y):
        axes.set_ylim(y.min() - spread / 4, y.max() + spread / 4)
    name = with_unit(data.about["y"], data.unit())
    axes.set(title=short(capital(entrant.label)), xlabel=f"Observed {name}", ylabel=f"Predicted {name}")
    return picture(axes, f"Predictions by {entrant.label} against the observations")


def _reliability(data: DatasetResults, entrants: list[Entrant]) -> Picture:
    axes = panel(3.4)
    for i, entrant in enumerate(entrants):
        rows, stated, observed = reliability(entrant.points("confidence"), entrant.points("error"))
        colour = style.colours(data)[entrant]
        axes.plot(stated, observed, color=colour, linewidth=0.7)
        label = short(capital(entrant.label), 44)
        axes.scatter(stated, observed, 10 + 90 * rows / rows.sum(), colour, marker=style.MARKERS[i], label=label)
    axes.axline((1, 1), slope=1, color=style.GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Probability given to the predicted class", ylabel="Share of rows predicted rightly")
    axes.legend()
    return picture(axes, "Calibration of the class probabilities")
