"""ArviZ's figures of a sampler's chains."""

import warnings
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from matplotlib import pyplot

from gpzoo._workflow.metrics import Array
from gpzoo._workflow.report import style
from gpzoo._workflow.report.style import Picture, picture
from gpzoo._workflow.study.advisory_checks import default_settings

_MOST_TRACED = 4
_MOST_PAIRED = 3


def chains(tree: xr.DataTree, draws: dict[str, Array]) -> list[Picture]:
    """ArviZ's trace, rank, pair and energy plots, for the hyperparameters that mix worst."""
    logged = {}
    for name, values in draws.items():
        name, positive = name.replace("/", "∕"), (values > 0).all()  # xarray refuses a true slash, as in km/h.
        logged[f"log {name}" if positive else name] = np.log(values) if positive else values
    names = sorted(logged, key=lambda name: float(array_stats.ess(logged[name])))[:_MOST_TRACED]
    statistics = tree["sample_stats"].to_dataset()
    # Earlier versions stored stand-ins for the statistics of NUTS under the other samplers.
    statistics = statistics.drop_vars(list(statistics.filter_by_attrs(applies="no")))
    posterior = xr.Dataset({name: (("chain", "draw"), logged[name]) for name in names}, coords=statistics.coords)
    small = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})
    columns = min(2, len(names))
    grid = {"col_wrap": columns, "aes": {"color": ["chain"]}, "color": list(style.PALETTE) * 10}
    thin = {"trace": {"width": 0.4}}
    pictures = [
        _arviz("Trace plot: the chains should overlap", arviz_plots.plot_trace, small, visuals=thin, **grid),
        _arviz("Rank plot: the lines should stay near zero", arviz_plots.plot_rank, small, **grid),
    ]
    if len(names) > 1:
        visuals = {"scatter": {"size": 3, "alpha": 0.25}, "divergence": "diverging" in statistics}
        arguments = {"var_names": names[:_MOST_PAIRED], "visuals": visuals}
        title = "Pair plot, with any divergences marked" if "diverging" in statistics else "Pair plot"
        pictures.append(_arviz(title, arviz_plots.plot_pair, small, **arguments))
    if "energy" in statistics:
        pictures.append(_arviz("Energy plot: the two curves should be alike", arviz_plots.plot_energy, small))
    return pictures


def _arviz(title: str, plot: Any, tree: xr.DataTree, **arguments: Any) -> Picture:
    with default_settings(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is deprecated")  # ArviZ's own use of xarray.
        collection = plot(tree, backend="matplotlib", figure_kwargs={"figsize": (style.WIDTH, 3.3)}, **arguments)
    figure = collection.viz["figure"].item()
    try:
        for axes in figure.axes:
            for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
                text.set_fontsize(7.5)
                text.set_text(text.get_text().replace(".", ".\n", 1) if len(figure.axes) > 4 else text.get_text())
            axes.tick_params(labelsize=7.5)
        figure.suptitle(title, x=0.01, ha="left", fontsize=9.5)
        return picture(figure, title)
    finally:
        pyplot.close(figure)
