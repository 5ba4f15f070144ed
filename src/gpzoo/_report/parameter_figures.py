"""Figures of the hyperparameters, from the fits to all the rows: posteriors over priors, and the evidence."""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import PchipInterpolator

from gpzoo._report import style
from gpzoo._report.style import Block, Picture, panel, picture
from gpzoo._report.tables import cell_text
from gpzoo._runtime.figures import BLUE, INK, ORANGE, short
from gpzoo._study.metrics import Array
from gpzoo._study.results import DatasetResults, Entrant
from gpzoo._study.store import Record

_MOST_PARAMETERS = 16


def posteriors(data: DatasetResults, entrant: Entrant, draws: dict[str, Array], heading: str) -> Block:
    """Draw each hyperparameter's posterior, and mark the estimate by empirical Bayes for the same model."""
    caption = f"The posterior under {entrant.label}, from all the rows."
    if priors := entrant.whole.get("prior_quantiles"):
        caption += " The black line is the prior, on the same scale."
    marks = {}
    points = [e for e in data.entrants if e.model == entrant.model and e.is_empirical_bayes and "trusted" in e.whole]
    if points:
        point = max(points, key=lambda other: other.latent == entrant.latent)
        caption += f" The orange line is the estimate by {point.label}."
        estimates = [value for values in point.whole["hyperparameters"].values() for value in np.ravel(values)]
        marks = dict(zip(draws, estimates, strict=True)) if len(estimates) == len(draws) else {}
    if len(draws) > _MOST_PARAMETERS:
        caption += f" These are the first {_MOST_PARAMETERS} of {len(draws)}."
    units = {
        name: unit.get("unit") or data.fitted_unit(unit["column"]) or f"units of {unit['column']}"
        for name, unit in entrant.whole["units"].items()
    }
    shown = list(draws)[:_MOST_PARAMETERS]
    pictures = [
        _histogram(name, draws[name].ravel(), marks.get(name, np.nan), units.get(name, ""), priors) for name in shown
    ]
    return Block(caption, pictures, heading=heading, small=True)


def _histogram(name: str, values: Array, mark: float, unit: str, priors: Record | None) -> Picture:
    axes = panel(1.45, 2.25)
    low, high = np.quantile(values, [0.001, 0.999])
    # An estimate that has run off towards zero or infinity would squeeze the posterior into one bar.
    is_near = low / 30 < mark < high * 30 if low > 0 else abs(2 * mark - low - high) < 5 * (high - low)
    if is_near:
        low, high = min(low, mark), max(high, mark)
        axes.axvline(mark, color=ORANGE, linewidth=1.8)
    elif not np.isnan(mark):
        text, side = (f"{cell_text(mark)} →", "right") if mark > high else (f"← {cell_text(mark)}", "left")
        axes.text(int(mark > high), 0.85, text, transform=axes.transAxes, ha=side, color=ORANGE)
    is_logarithmic = 0 < 5 * low < high
    edges = (np.geomspace if is_logarithmic else np.linspace)(low, high, 36)
    axes.stairs(np.histogram(values, edges)[0], edges, fill=True, color=BLUE, alpha=0.55)
    if priors and name in priors["values"]:
        axes.plot((edges[1:] + edges[:-1]) / 2, len(values) * _prior_shares(priors, name, edges), color=INK, lw=1)
    if is_logarithmic:
        style.log_axis(axes, low, high)
    else:
        axes.locator_params(axis="x", nbins=3)
    axes.set(yticks=[], xlabel=short(unit, 28) or " ")
    axes.set_title(short(name, 32), fontsize=9)
    axes.spines["left"].set_visible(False)
    return picture(axes, f"The posterior of {name}")


def _prior_shares(priors: Record, name: str, edges: Array) -> Array:
    """Return the prior's share of each bin, from its quantiles."""
    quantiles, firsts = np.unique(priors["values"][name], return_index=True)
    if len(quantiles) < 2:
        return np.zeros(len(edges) - 1)
    line = np.log if min(quantiles[0], edges[0]) > 0 else np.asarray
    cdf = PchipInterpolator(line(quantiles), np.array(priors["levels"])[firsts])
    return np.asarray(np.diff(cdf(line(edges.clip(quantiles[0], quantiles[-1])))))


def evidence(data: DatasetResults) -> Iterator[Block]:
    """Yield the log evidence under full Bayes, beside the marginal likelihood that empirical Bayes has maximised."""
    found = {e: e.whole["evidence"] for e in data.entrants if e.whole.get("evidence")}
    if not found:
        return
    tuned = [e for e in data.entrants if e.is_empirical_bayes and e.whole.get("log_marginal_likelihood") is not None]
    found |= {entrant: (entrant.whole["log_marginal_likelihood"], 0.0) for entrant in tuned}
    axes = panel(0.9 + 0.4 * len(found))
    for row, (entrant, (value, error)) in enumerate(found.items()):
        colour = style.colours(data)[entrant]
        axes.errorbar(value, row, xerr=2 * error, fmt="o", color=colour, mfc=colour if error else "white")
        label = f"{short(entrant.title, 60)}: {value:,.1f}"
        axes.text(0, row - 0.22, label, transform=axes.get_yaxis_transform(), fontsize=8)
    axes.set(yticks=[], ylim=(len(found) - 0.5, -0.7), xlabel="Log evidence (nats)")
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.locator_params(axis="x", nbins=4)
    axes.spines["left"].set_visible(False)
    caption = (
        "The log probability of all the rows under each model, with its hyperparameters integrated out. It depends on "
        "the priors more than predictions do, and cannot rank a model of counts beside one of measurements."
    )
    if tuned:
        caption += " An open mark is the maximum over the hyperparameters, which flatters a model that has many."
    yield Block(caption, [picture(axes, "The evidence for each model")], heading="Evidence")
