"""The effects of several columns, side by side."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from gpzoo._fit.result import Fit
from gpzoo._runtime.figures import house_style
from gpzoo.plots._axis import inputs_of, read_as
from gpzoo.plots._curves import effect, posterior

_MOST = 6


def effects(fit: Fit, columns: Sequence[str] | None = None) -> Figure:
    """Draw `effect` for several columns, on one scale, as `gpzoo fit --plot` does, and return the figure.

    Under `Softmax` each panel has the classes' probabilities instead, with the other columns held at their medians or
    commonest levels.

    Args:
        fit: The fitted model.
        columns: The names of the columns. By default they are the six of greatest `Fit.importance`.

    Example:
        >>> import gpzoo as gz, pandas as pd
        >>> x = pd.DataFrame({"a": [0.0, 0.0, 1.0, 1.0], "b": [0.0, 1.0, 0.0, 1.0]})
        >>> model = gz.GP(gz.kernels.Linear(10.0), gz.likelihoods.Gaussian(0.01), mean=0)
        >>> [axes.get_xlabel() for axes in gz.plots.effects(gz.fit(model, x, x.a + 2 * x.b)).axes]
        ['b', 'a']
    """
    names = list(columns or fit.importance()[inputs_of(fit)].nlargest(_MOST).index)
    across = min(len(names), 3)
    down = -(-len(names) // across)
    with house_style():
        figure = Figure(figsize=(1.5 + 3 * across, 2.8 * down), dpi=130)
        for place, name in enumerate(names, 1):
            ax = figure.add_subplot(down, across, place, sharey=figure.axes[0] if figure.axes else None)
            (posterior if fit._setup.functions > 1 else effect)(fit, column=name, ax=ax)
            if name in read_as(fit, levels=True):
                for label in ax.get_xticklabels():
                    label.set(rotation=30, horizontalalignment="right")
            if place > 1 and (legend := ax.get_legend()):
                legend.remove()
    return figure
