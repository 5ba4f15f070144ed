"""Maps of a fit's mean and sd over two inputs."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.wording import Option, listing
from gpzoo._data.globe import degrees_east, globe_columns, plane_columns
from gpzoo._fit.result import Fit
from gpzoo._runtime.figures import Field, Look
from gpzoo.plots._axis import plain, read_as, typical_row

_MOST_MARKED = 2000


def _sphere_columns(fit: Fit) -> tuple[str, ...] | None:
    """Return the longitude and the latitude of the first kernel that is on the sphere."""
    globes = (getattr(part, "_globe", None) for part in fit._setup.bound.kernel._walk())
    return next((tuple(fit._setup.encoder.names(globe)) for globe in globes if globe), None)


def _numeric_inputs(fit: Fit) -> pd.DataFrame:
    return fit.x[read_as(fit, levels=False)].select_dtypes(float)


def spatial_columns(fit: Fit) -> tuple[str, ...] | None:
    """Return the two inputs that are coordinates: by the kernel, by their names, or as the only two numeric ones."""
    numbers = _numeric_inputs(fit)
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    pair = _sphere_columns(fit) or globe_columns(numbers) or plane_columns(numbers) or tuple(numbers.columns)
    return pair if len(pair) == 2 and set(pair) <= set(numbers.columns) else None


def _columns(fit: Fit, columns: Sequence[str | int] | None) -> tuple[str, str]:
    """Return the names of the two columns asked for, or by default those of the coordinates."""
    names = list(fit.x)
    numbers = _numeric_inputs(fit)
    asked = spatial_columns(fit) if columns is None else columns
    if asked is None or np.ndim(asked) != 1 or len(set(asked)) != 2 or len(asked) != 2:
        raise InputError(
            f"A map needs two numeric inputs, and the model has {listing(list(numbers)) or 'none'}. "
            f"Choose two with {Option('columns')}."
        )
    first, second = (names[c] if isinstance(c, int) and -len(names) <= c < len(names) else str(c) for c in asked)
    for name in (first, second):
        if name not in numbers:
            raise unknown("numeric input", name, list(numbers))
        if numbers[name].nunique() == 1:
            raise InputError(f'Column "{name}" has one value in all the training rows, so a map of it has no width.')
    return first, second


def _unbroken(longitudes: Floats) -> Floats:
    """Return the longitudes, on an axis that is cut in their widest gap if that makes the map much narrower."""
    circle = np.unique(longitudes % 360)
    start = circle[np.diff(circle, prepend=circle[-1] - 360).argmax()]
    moved = degrees_east(start) + (longitudes % 360 - start) % 360
    return np.asarray(moved if np.ptp(moved) < np.ptp(longitudes) - 30 else longitudes)


def _colours(mean: Floats, sd: Floats, at_rows: Floats) -> tuple[Look, Look]:
    """Return scales on which wild values far from the rows do not flatten the map where the rows are."""
    margin = np.ptp(at_rows) / 4 or np.inf
    low = max(mean.min(), at_rows.min() - margin)
    high = min(mean.max(), at_rows.max() + margin)
    limits = {"vmin": float(low), "vmax": float(high)} if np.isfinite(high - low) else {}
    return {"cmap": "viridis", **limits}, {"cmap": "magma", "norm": "log" if 0 < 30 * sd.min() < sd.max() else None}


def evaluate_field(
    fit: Fit,
    columns: Sequence[str | int] | None,
    points: int,
    draws: int | None,
    at: Mapping[str, object] | None = None,
    latent: bool = False,
    component: str | Sequence[str] | None = None,
) -> Field:
    """Compute the numbers that `field` draws."""
    if fit.model.likelihood._outcome.multiclass:
        raise InputError("A map shows one function, and this model has one for each class. Use predict on a grid.")
    latent = latent or fit.model.likelihood._outcome.ordered
    frame = fit.x
    pair = _columns(fit, columns)
    held = {name: value for name, value in typical_row(fit).items() if name not in pair}
    for name, value in (at or {}).items():
        if name not in held:
            raise unknown("other column", name, held)
        held[name] = value

    rows = frame[list(pair)].dropna().to_numpy(copy=True)
    on_sphere = pair == _sphere_columns(fit)
    if on_sphere:
        rows[:, 0] = _unbroken(rows[:, 0])
    spans = np.ptp(rows, axis=0)
    if on_sphere or pair == globe_columns(frame):
        aspect = 1 / np.cos(np.radians(rows[:, 1].min() + spans[1] / 2))
    else:
        aspect = 1.0 if pair == plane_columns(frame) else None
    if aspect and not 0.1 < aspect * spans[1] / spans[0] < 10:
        aspect = None
    sides = spans * [1, aspect] if aspect else np.ones(2)
    counts = np.rint(whole_number(points, "points", 2, 2000) * sides / sides.max()).clip(2).astype(int)
    across, up = map(np.linspace, rows.min(0), rows.max(0), counts)

    grid = dict(zip(pair, (part.ravel() for part in np.meshgrid(across, up)), strict=True))
    found = fit.predict(pd.DataFrame(held | grid), component=component, draws=draws)
    of = str(found._part or "") or ("the function" if latent else fit.y.name or "y")
    titles = f"Mean of {of}", f"Standard deviation of {of}"
    moments = (found.latent_mean, found.latent_sd) if latent else (found.mean, found.sd)
    if found.classes and not (latent or component):
        titles = f"Probability of {found.classes[1]}", "Standard deviation of the function"
        moments = found.mean, found.latent_sd  # The sd of the outcome would only repeat the probability.
    mean, sd = (part.reshape(len(up), len(across)) for part in moments)
    cells = np.rint((rows - rows.min(0)) / spans * (counts - 1)).astype(int)
    colours = _colours(mean, sd, mean[cells[:, 1], cells[:, 0]])
    wraps = bool(on_sphere and frame[pair[0]].max() <= 180 < across[-1])
    marked = rows if len(rows) <= _MOST_MARKED else rows[:0]
    unused = fit._setup.encoder.unused()
    shown = {name: f"{v:.4g}" if isinstance(v, float) else str(v) for name, v in held.items() if name not in unused}
    return Field(pair, (across, up), mean, sd, titles, colours, aspect, wraps, marked, shown)


def field(
    fit: Fit,
    columns: Sequence[str | int] | None = None,
    *,
    at: Mapping[str, object] | None = None,
    latent: bool = False,
    component: str | Sequence[str] | None = None,
    points: int = 120,
    draws: int | None = 10,
    ax: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Draw two maps over the range of the training rows: the predicted mean, and the standard deviation.

    Up to 2,000 training rows are marked on the second. Longitude and latitude are drawn in their true proportions.

    Args:
        fit: The fitted model.
        columns: The two numeric inputs, across and then up, by name or position. By default they are those of a kernel
            on the sphere, those named as coordinates, or the only two.
        at: Values, by name, for other columns. By default each is held at its median or its commonest level.
        latent: Whether to map the function f. By default the maps are of a new observation, with its noise, unless
            y holds ordered classes.
        component: A kernel's name, or a list of names, to map only those terms. By default it is the whole model.
        points: The number of grid points along the longer side, 120 by default and 2,000 at most.
        draws: The draws of the hyperparameters to average over, 10 by default. None takes them all.
        ax: Two Matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes of the mean and those of the standard deviation.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Matern(1.0, 1.0), gz.likelihoods.Gaussian(0.1))
        >>> fit = gz.fit(model, [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], [0.1, 0.9, 1.0])
        >>> [one.get_title() for one in gz.plots.field(fit, points=4)]
        ['Mean of y', 'Standard deviation of y']
    """
    if ax is not None and np.asarray(ax).shape != (2,):
        raise InputError(f"plots.field draws two maps, so {Option('ax')} takes two axes, as from subplots(1, 2).")
    found = evaluate_field(fit, columns, points, draws, at, latent, component)
    if ax is None:
        from matplotlib import pyplot  # It picks a backend, which a caller with axes of their own may not want.

        height = np.clip(1 + 3.8 * len(found.grid[1]) / len(found.grid[0]), 2.5, 6)
        ax = pyplot.subplots(1, 2, figsize=(11, height), layout="compressed")[1]
    found.draw(*ax)
    for one, title in zip(ax, found.titles, strict=True):
        one.set(title=plain(title), xlabel=plain(found.columns[0]), ylabel=plain(found.columns[1]))
    if found.held:
        ax[0].set_title(plain(f"{found.titles[0]}\nat {found.held_values}"))
    return ax[0], ax[1]
