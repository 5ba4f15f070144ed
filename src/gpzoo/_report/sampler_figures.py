"""ArviZ's figures of a sampler's chains."""

from collections.abc import Callable

import arviz_plots
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from matplotlib import pyplot

from gpzoo._report.style import WIDTH, Picture, picture
from gpzoo._runtime.figures import COLORS
from gpzoo._study.advisory_checks import quiet_arviz
from gpzoo._study.metrics import Array

_MOST_TRACED = 4
_MOST_PAIRED = 3


def chains(tree: xr.DataTree, draws: dict[str, Array]) -> list[Picture]:
    """ArviZ's trace, rank, pair and energy plots, for the hyperparameters that mix worst."""
    logged: dict[str, Array] = {}
    for name, values in draws.items():
        name = name.replace("/", "∕")  # xarray refuses a true slash, as in km/h.
        logged |= {f"log {name}": np.log(values)} if (values > 0).all() else {name: values}
    names = sorted(logged, key=lambda name: float(array_stats.ess(logged[name])))[:_MOST_TRACED]
    statistics = tree["sample_stats"].to_dataset()
    # Results saved by earlier versions hold stand-ins for the statistics of NUTS under the other samplers.
    statistics = statistics.drop_vars(list(statistics.filter_by_attrs(applies="no")))  # Older files hold these.
    posterior = xr.Dataset({name: (("chain", "draw"), logged[name]) for name in names}, coords=statistics.coords)
    small = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})
    grid = {"col_wrap": min(2, len(names)), "aes": {"color": ["chain"]}, "color": list(COLORS) * 10}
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


def _arviz(
    title: str, plot: Callable[..., arviz_plots.PlotCollection], tree: xr.DataTree, **arguments: object
) -> Picture:
    with quiet_arviz():
        collection = plot(tree, backend="matplotlib", figure_kwargs={"figsize": (WIDTH, 3.3)}, **arguments)
    figure = collection.viz["figure"].item()
    try:
        for axes in figure.axes:
            for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
                text.set_fontsize(7.5)
                text.set_text(text.get_text().replace(".", ".\n", 1) if len(figure.axes) > 4 else text.get_text())
            axes.tick_params(labelsize=7.5)
        figure.suptitle(title, x=0.01, ha="left", fontsize=9.5)
        return picture(figure.axes[0], title)
    finally:
        pyplot.close(figure)
