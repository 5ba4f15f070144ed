"""Figures of the fits to all the rows: maps, components and checks of the model."""

from collections.abc import Iterator

import numpy as np
import scipy
from matplotlib.axes import Axes

from gpzoo._report import style
from gpzoo._report.style import Block, Picture, panel, picture, with_unit, y_label
from gpzoo._runtime.figures import BLUE, GREY, INK, ORANGE, Field, band, short
from gpzoo._study.metrics import Array
from gpzoo._study.results import DatasetResults, Entrant
from gpzoo._study.store import Record

_MOST_COLUMNS = 16


def maps(data: DatasetResults, methods: list[Entrant]) -> Iterator[Block]:
    """Yield any maps of the mean and the sd under one of a model's methods: full Bayes, if it was run."""
    mapped = [entrant for entrant in methods if entrant.whole.get("map")]
    if not mapped:
        return
    entrant = max(mapped, key=lambda entrant: entrant.is_full_bayes)
    field = Field(**entrant.whole["map"])
    across, up = (with_unit(name, data.fitted_unit(name)) for name in field.columns)
    height = float(np.clip(0.8 + 3.1 * len(field.grid[1]) / len(field.grid[0]), 2, 4.6))
    panels = panel(height), panel(height)
    field.draw(*panels)
    pictures = []
    for axes, title in zip(panels, field.titles, strict=True):
        axes.set(title=short(title, 52), xlabel=across, ylabel=up)
        pictures.append(picture(axes, f"{title}, as a map"))
    caption = f"What the model “{entrant.model}” predicts under {entrant.label}, from all the rows."
    if len(field.rows):
        caption += " White dots mark the rows."
    if field.held:
        caption += f" The other inputs are held at {field.held_values}."
    yield Block(caption, pictures, heading="Map")


def curves(data: DatasetResults, methods: list[Entrant]) -> Iterator[Block]:
    """For a model of one input, yield each term of the kernel's sum under each method, and any slope of the trend."""
    stored = {entrant: entrant.whole["curves"] for entrant in methods if entrant.whole.get("curves")}
    first = next(iter(stored.values()), None)
    if not (first and first["terms"]):
        return
    pictures = []
    for i, term in enumerate(first["terms"]):
        axes = panel(2.3)
        _draw_curves(axes, data, first["axis"], {entrant: one["terms"][i] for entrant, one in stored.items()})
        axes.set(title=short(term["name"]), ylabel=y_label(data) if first["in_units_of_y"] else "Latent scale")
        if i == 0:
            axes.legend()
        pictures.append(picture(axes, f"The component {term['name']}"))
    caption = (
        f"The terms of the model “{methods[0].model}”, fitted to all the rows: the mean, with a band of two standard "
        "deviations on either side."
    )
    if first.get("centred"):
        caption += " Each is drawn less its average, since terms can trade a constant with each other."
    elif len(pictures) > 1:
        caption += " Terms can trade a constant with each other, which widens their bands."
    yield Block(caption, pictures, heading="Components")
    if slopes := {entrant: one["growth"] for entrant, one in stored.items() if one.get("growth")}:
        yield _growth(data, slopes, first["axis"], first["in_units_of_y"])


def effects(data: DatasetResults, methods: list[Entrant]) -> Iterator[Block]:
    """For a model of several inputs, yield each column's importance, and each term along the columns that it reads."""
    stored = {entrant: entrant.whole["effects"] for entrant in methods if entrant.whole.get("effects")}
    if not stored:
        return
    main = max(stored, key=lambda entrant: entrant.is_full_bayes)
    shares = dict(list(stored[main]["importance"].items())[:_MOST_COLUMNS])
    axes = panel(0.9 + 0.22 * len(shares))
    axes.barh(range(len(shares)), list(shares.values()), color=BLUE, tick_label=[short(name, 24) for name in shares])
    axes.invert_yaxis()
    axes.set(title="How much each column matters", xlabel="Total Sobol index")
    pictures = [picture(axes, "The importance of each column")]
    for term in stored[main]["terms"]:
        alike = {
            entrant: other
            for entrant, found in stored.items()
            for other in found["terms"]
            if (other["name"], other["axis"]) == (term["name"], term["axis"])
        }
        axes = panel(2.6)
        _draw_curves(axes, data, term["axis"], alike)
        axes.set(title=short(term["name"]), ylabel=y_label(data) if stored[main]["in_units_of_y"] else "Latent scale")
        if len(pictures) == 1:
            axes.legend()
        pictures.append(picture(axes, f"The component {term['name']} along {term['axis']['name']}"))
    caption = (
        f"The terms of the model “{main.model}”, fitted to all the rows, along the columns that matter most. Each is "
        "averaged over its other columns and centred, with a band of two standard deviations on either side."
    )
    yield Block(caption, pictures, heading="Components")


def _draw_curves(axes: Axes, data: DatasetResults, axis: Record, curves: dict[Entrant, Record]) -> None:
    """Draw each method's mean. Only full Bayes gets a band, if it is among them, since several would be a blur."""
    x = style.along(axes, axis, data.fitted_unit(axis["name"]))
    for entrant, curve in curves.items():
        colour = style.colours(data)[entrant]
        if entrant.is_full_bayes or not any(other.is_full_bayes for other in curves):
            band(axes, x, curve.get("interval") or curve["mean"] + np.outer([-2, 2], curve["sd"]), colour, 0.18)
        dashes = "none" if "levels" in axis else "-" if entrant.is_full_bayes else (0, (4, 1))
        marker, label = "_" if "levels" in axis else "", short(entrant.title, 44)
        axes.plot(x, curve["mean"], color=colour, linewidth=0.8, linestyle=dashes, marker=marker, label=label)


def _growth(data: DatasetResults, slopes: dict[Entrant, Record], axis: Record, in_units_of_y: bool) -> Block:
    first = next(iter(slopes.values()))
    y, time = data.about["y"], axis["name"]
    if first["per"] is None:
        per = f"per {(data.fitted_unit(time) or f'unit of {time}').removesuffix('s')}"
    else:
        per = "an hour" if first["per"] == "hour" else f"a {first['per']}"
    scale = f"log {y}" if first["of_log"] else (data.unit() or y) if in_units_of_y else "latent scale"
    axes = panel(2.8)
    _draw_curves(axes, data, axis, slopes)
    axes.set(title=short(f"Growth rate of {y}"), ylabel=short(f"{scale} {per}", 44))
    axes.legend()
    caption = (
        f"The slope of {' + '.join(first['terms'])}, with that of the model's mean, in {scale} {per}, and its 95% "
        "interval. Seasons, and terms that are rough or pass within a few steps, are left out."
    )
    if first["of_log"]:
        caption += " On the log scale, 0.01 is a growth of about 1%."
    return Block(caption, [picture(axes, "The growth rate")], heading="Growth rate")


def model_checks(data: DatasetResults, diagnostics: Record) -> Iterator[Picture]:
    """Yield a picture for each of these that was computed: Pareto k, LOO-PIT and the two predictive checks."""
    if "k" in diagnostics.get("loo", {}):
        axes = panel(2.3)
        axes.plot(diagnostics["loo"]["k"], ".", markersize=3)
        axes.axhline(diagnostics["loo"]["limit"], color=ORANGE, linestyle="--", linewidth=1)
        axes.set(title="LOO: Pareto k should stay under the line", xlabel="Row", ylabel="Pareto k")
        yield picture(axes, "Pareto k of each row")
    if "pit" in diagnostics:
        yield _pit(np.sort(diagnostics["pit"]["values"]))
    if "predictive" in diagnostics:
        yield from (_replicates(data, diagnostics["predictive"], source) for source in ("prior", "posterior"))


def _pit(values: Array) -> Picture:
    axes = panel(2.3)
    grid = np.linspace(0, 1, 101)
    band(axes, grid, scipy.stats.binom.ppf([[0.005], [0.995]], len(values), grid) / len(values) - grid, GREY, 0.25)
    axes.plot(grid, np.searchsorted(values, grid, side="right") / len(values) - grid)
    axes.set(title="LOO-PIT, with a pointwise 99% band", xlabel="Leave-one-out quantile", ylabel="ECDF less uniform")
    return picture(axes, "The calibration of the leave-one-out predictions")


def _replicates(data: DatasetResults, section: Record, source: str) -> Picture:
    axes = panel(2.3)
    replicates = np.asarray(section[source])
    observed = section["observed"][0]
    if "classes" in section:
        places = np.arange(len(observed))
        spread = np.linspace(-0.2, 0.2, len(replicates))[:, None]
        axes.plot((places + spread).ravel(), replicates.ravel(), ".", alpha=0.6, label="Replicates")
        axes.hlines(observed, places - 0.3, places + 0.3, color=INK, label="Observed")
        axes.set_xticks(places, [short(name, 14) for name in section["classes"]])
        axes.set(xlabel=short(data.about["y"]), ylabel="Share of rows")
    else:
        axes.plot(replicates.T, section["levels"], color=BLUE, alpha=0.3, linewidth=0.7)[0].set_label("Replicates")
        axes.plot(observed, section["levels"], color=INK, label="Observed")
        # One wild draw from the prior would hide the rest.
        low, high = np.nanquantile(replicates[:, 0], 0.2), np.nanquantile(replicates[:, -1], 0.8)
        low, high = min(low, observed[0]), max(high, observed[-1])
        if np.isfinite(high - low) and high > low:
            axes.set_xlim(low - (high - low) / 10, high + (high - low) / 10)
        axes.set(xlabel=y_label(data), ylabel="Share of rows below")
    axes.set_title(f"{source.title()} predictive check")
    axes.legend()
    return picture(axes, f"The data beside replicates from the {source}")
