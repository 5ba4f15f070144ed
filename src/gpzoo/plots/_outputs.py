"""Plots of a model with several outputs: one output's curve, and the correlations between them."""

import numpy as np
from matplotlib.axes import Axes

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import Option, listing
from gpzoo._data.inputs import label
from gpzoo._fit.result import Fit
from gpzoo.plots._axis import axes, choose_column, inputs_of, plain, sweep
from gpzoo.plots._curves import posterior

_MOST_WRITTEN = 7
"""With more outputs than this, the numbers would not fit in their cells."""


def output(
    fit: Fit, level: object, *, column: str | int | None = None, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Plot one of several outputs across the range of all their rows: its mean, its bands and its own data.

    Any further column is held at its median or its commonest level, and the data are then left out.

    Args:
        fit: A fitted model with a `Coregion` kernel or a likelihood with `by=`.
        level: The output, as its column names it.
        column: The name or position of the column along the axis. By default it is the only other one that varies.
        prob: The probability of each central band, 0.95 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz, pandas as pd
        >>> kernel = gz.kernels.Coregion(amplitude=1.0, correlation=0.9) * gz.kernels.Matern(1.0, 1.0)
        >>> x = pd.DataFrame({"depth": [0.0, 1.0], "metal": ["zinc", "lead"]})
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), x, [1.0, 3.0])
        >>> gz.plots.output(fit, "zinc").get_ylabel()
        'zinc'
    """
    outputs = fit._setup.encoder.outputs
    if not outputs:
        raise InputError("This model has one output. Use plots.posterior.")
    by = next((name for name, levels in outputs.items() if label(level) in levels), None)
    if by is None:
        raise unknown("output", level, [known for levels in outputs.values() for known in levels])
    x = fit.x
    own = (x[by].map(label) == label(level)).to_numpy()
    others = [name for name in inputs_of(fit) if name != by]
    along = sweep(fit, None, choose_column(x, others or [by], column))
    rows = along.rows.assign(**{by: x[by][own].iloc[0]})
    ax = posterior(fit, rows, column=along.column, prob=prob, draws=0, ax=ax)
    if not own.all() and all(x[name].nunique() == 1 for name in others if name != along.column):
        along.mark(ax, x[own], fit._setup.observed[own])
    return along.labelled(ax, label(level))


def correlations(fit: Fit, name: str | None = None, *, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Plot the correlation between each two outputs as a coloured table, with its interval after full Bayes.

    With more than seven outputs only the colours are shown. `Fit.correlations` has the numbers.

    Args:
        fit: A fitted model with a `Coregion` kernel.
        name: The name of that kernel. It is needed only if the model has several.
        prob: The probability of the central intervals, 0.95 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.Coregion(amplitude=1.0, correlation=0.9)
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), ["zinc", "lead"], [1.0, 3.0])
        >>> [text.get_text() for text in gz.plots.correlations(fit).texts]
        ['0.90']
    """
    table = fit.correlations(prob)
    names = list(table.index.unique("kernel"))
    if not names:
        raise InputError("The training rows hold only one output, so there is no correlation to plot.")
    if name is None and len(names) > 1:
        raise InputError(f"This model has the Coregion kernels {listing(names)}. Choose one with {Option('name')}.")
    if name is not None and name not in names:
        raise unknown("Coregion kernel", name, names)
    table = table.xs(name or names[0])
    across, down = (table.index.unique(side) for side in ("output", "other"))
    columns, rows = np.triu_indices(len(across))  # The table lists its pairs in this order.
    cells = np.full((len(down), len(across)), np.nan)
    cells[rows, columns] = table["correlation"]
    ax = axes(ax)
    ax.figure.colorbar(ax.imshow(cells, cmap="RdBu_r", vmin=-1, vmax=1), ax=ax, label="correlation")
    is_crowded = len(across) >= _MOST_WRITTEN
    if not is_crowded:
        for column, row, (value, lower, upper) in zip(columns, rows, table.to_numpy(), strict=True):
            text = f"{value:.2f}\n{lower:.2f} to {upper:.2f}" if lower < upper else f"{value:.2f}"
            look = {"color": "white" if abs(value) > 0.6 else "black", "fontsize": 9 if len(across) < 4 else 6}
            ax.text(int(column), int(row), text.replace("-", "−"), ha="center", va="center", fontdict=look)
    ax.set_xticks(range(len(across)), list(map(plain, across)), rotation=90 if is_crowded else 0)
    ax.set_yticks(range(len(down)), list(map(plain, down)))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
