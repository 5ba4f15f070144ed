"""The marginal likelihood, or the leave-one-out density, over two hyperparameters."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy import ndimage, optimize

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, draw, whole_number
from gpzoo._fit.result import Fit
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.figures import ORANGE
from gpzoo.plots._axis import axes, plain

_OBJECTIVES = {"ml2": "log marginal likelihood", "loo": "leave-one-out log density"}
_MOST_OPTIMA = 20
_DROPS = np.array([200, 100, 50, 30, 20, 12, 8, 5, 3, 2, 1, 0.5, 0.2, 0])
"""The contours, in nats below the highest value. Equal steps would all fall on the cliffs."""

_Limits = Sequence[tuple[float, float] | None]


class Surface(NamedTuple):
    """An objective on a grid of two hyperparameters, as `evaluate_surface` returns it and `surface` draws it.

    Attributes:
        values: The objective in nats, with the first parameter as the index and the second as the columns. It is NaN
            where it cannot be computed.
        optima: The local maxima inside the limits, best first, with a column for each parameter and `objective`. A
            ridge, or a rise to the edge, has none.
        fitted: The two parameters' values in the fit.
        scales: For each parameter, whether its axis is "log" or "linear".
        objective: The objective's name, for a label.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(amplitude=1.0, name="f"), mean=0)
        >>> fit = gz.fit(model, range(8), [0.1, 0.9, 1.0, 0.2, -0.7, -1.0, -0.2, 0.6], hyper="map", restarts=1)
        >>> gz.plots.evaluate_surface(fit, "f.lengthscale", "noise", points=3).scales
        ('log', 'log')
    """

    values: pd.DataFrame
    optima: pd.DataFrame
    fitted: tuple[float, ...]
    scales: tuple[str, ...]
    objective: str


def _range(fit: Fit, name: str, limits: tuple[float, float] | None) -> tuple[float, float, str, float]:
    """Return the ends and the scale of a parameter's axis, and its fitted value.

    Without limits, the axis takes in the parameter's prior and the fit's optima.
    """
    entries = {entry: (one, i) for one in fit._setup.free for i, entry in enumerate(one.entries())}
    if name not in entries:
        raise unknown("learned parameter", name, entries)
    parameter, index = entries[name]
    domain = parameter.domain
    fitted = float(np.ravel(fit.hyperparameters[parameter.name])[index])
    positive = (domain.lower, domain.upper) == (0, np.inf)
    if limits is not None:
        is_pair = np.shape(limits) == (2,) and np.isfinite(limits).all()
        if not (is_pair and domain.lower <= limits[0] < limits[1] <= domain.upper):
            raise InputError(f"The limits of {name} must be a low and a high value, not {limits!r}: {domain.rule}.")
        return *limits, "log" if positive and limits[0] > 0 else "linear", fitted
    if np.isfinite(domain.upper):
        return min(domain.upper / 100, fitted), domain.upper, "linear", fitted
    likely = draw(parameter.prior, np.random.default_rng(0), 400).reshape(400, -1)[:, index]
    marks = [fitted, *fit.optima.get(name, []), *np.quantile(likely, [0.1, 0.9])]
    if positive:
        return min(marks) / 4, max(marks) * 4, "log", fitted
    return min(marks) - np.ptp(marks) / 4, max(marks) + np.ptp(marks) / 4, "linear", fitted


def _leave_one_out_at(fit: Fit, values: dict[str, float]) -> float:
    """Return the total leave-one-out log density at these hyperparameters, or NaN where it is not reliable."""
    setup = fit._setup
    theta = setup.theta(values, np.median(fit._posterior.theta, axis=0))
    found = Posterior(setup, theta[None], fit._posterior.start).inspect([0], lambda found: found)
    total = setup.in_row_order(found.leave_one_out[0]).sum() + setup.log_jacobian.sum()
    return float(total) if found.converged[0] and found.error[0] <= 1 else np.nan


def _is_peak(height: Callable[[Floats], float], u: Floats, step: float = 2e-3) -> bool:
    """Say whether the height falls off in every direction, which it does not on a plateau or along a ridge."""
    if u.min() < step or u.max() > 1 - step:
        return False
    near = np.array([[height(u + step * np.array([i, j])) for j in (-1, 0, 1)] for i in (-1, 0, 1)])
    if not np.isfinite(near).all():
        return False
    first, second = (-np.diff(line, 2).item() / step**2 for line in (near[:, 1], near[1]))
    mixed = (near[0, 2] + near[2, 0] - near[0, 0] - near[2, 2]) / (4 * step**2)
    curved = min(first, second) > 0.5 and mixed**2 < 0.999 * first * second
    return bool(curved and near.argmax() == 4)


def _peaks(height: Callable[[Floats], float], grid: Floats, fitted: Floats) -> list[Floats]:
    """Climb from the fitted values and from the grid's local maxima, in the unit square."""
    cell = 1 / (len(grid) - 1)
    tops = np.argwhere(np.isfinite(grid) & (grid == ndimage.maximum_filter(grid, size=3, mode="nearest")))
    tops = tops[np.argsort(-grid[tuple(tops.T)])][:_MOST_OPTIMA]
    peaks: list[Floats] = []
    for start in [fitted, *(tops * cell)]:
        if not np.isfinite(height(start)):
            continue
        simplex = start + np.where(start < 0.5, cell, -cell) / 2 * np.array([[0, 0], [1, 0], [0, 1]])
        options = {"initial_simplex": simplex, "xatol": 1e-5, "fatol": 1e-6, "maxfev": 300}
        u = optimize.minimize(lambda u: -height(u), start, method="Nelder-Mead", bounds=[(0, 1)] * 2, options=options).x
        if all(np.abs(u - known).max() > cell / 4 for known in peaks) and _is_peak(height, u):
            peaks.append(u)
    return sorted(peaks, key=height, reverse=True)


def evaluate_surface(
    fit: Fit, first: str, second: str, *, limits: _Limits | None = None, points: int = 40, objective: str = "ml2"
) -> Surface:
    """Compute log p(y | θ), the log marginal likelihood, on a grid of two hyperparameters, and find its local maxima.

    The other hyperparameters are held as fitted.

    Args:
        fit: The fitted model.
        first: The name of a learned parameter, as in `fit.summary()`. It goes along the horizontal axis.
        second: The name of another, which goes along the vertical axis.
        limits: For each of the two, a pair (low, high) in the parameter's own units, or None. By default the range
            takes in the prior and the optima that the fit found.
        points: The number of values of each parameter, 40 by default and 3,000 at most.
        objective: "ml2", the default, for the log marginal likelihood, or "loo" for the leave-one-out log density.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(amplitude=1.0, name="f"), mean=0)
        >>> fit = gz.fit(model, range(8), [0.1, 0.9, 1.0, 0.2, -0.7, -1.0, -0.2, 0.6], hyper="map", restarts=1)
        >>> gz.plots.evaluate_surface(fit, "f.lengthscale", "noise", points=3).values.shape
        (3, 3)
    """
    if objective not in _OBJECTIVES:
        raise unknown("objective", objective, _OBJECTIVES)
    if first == second:
        raise InputError(f'A surface needs two different parameters, and was given "{first}" twice.')
    if limits is not None and len(limits) != 2:
        raise InputError(f"limits must hold a (low, high) pair, or None, for each parameter; not {limits!r}.")
    names = (first, second)
    ranges = [_range(fit, name, pair) for name, pair in zip(names, limits or (None, None), strict=True)]
    low, high, scales, fitted = zip(*ranges, strict=True)
    is_log = np.array(scales) == "log"
    start, stop, at_fit = (np.log(v, where=is_log, out=np.array(v, float)) for v in (low, high, fitted))

    def values_at(u: Floats) -> Floats:
        """Map points of the unit square to values of the two parameters."""
        along = start + u * (stop - start)
        return np.asarray(np.exp(along, where=is_log, out=along).clip(low, high))

    def height(u: Floats) -> float:
        values = dict(zip(names, values_at(u).tolist(), strict=True))
        value = _leave_one_out_at(fit, values) if objective == "loo" else fit.log_marginal_likelihood_at(values)
        return value if np.isfinite(value) else -np.inf

    steps = np.linspace(0, 1, whole_number(points, "points", 3, 3000))
    grid = np.array([[height(np.array([u, v])) for v in steps] for u in steps])
    if not np.isfinite(grid).any():
        raise InputError(f"The {_OBJECTIVES[objective]} cannot be computed anywhere within these limits. Change them.")
    peaks = _peaks(height, grid, ((at_fit - start) / (stop - start)).clip(0, 1))
    index, columns = values_at(steps[:, None]).T
    values = pd.DataFrame(grid, pd.Index(index, name=first), pd.Index(columns, name=second)).replace(-np.inf, np.nan)
    optima = pd.DataFrame([[*values_at(u), height(u)] for u in peaks], columns=[*names, "objective"], dtype=float)
    return Surface(values, optima, fitted, scales, _OBJECTIVES[objective])


def surface(source: Fit | Surface, *names: str, ax: Axes | None = None, **options: Any) -> Axes:
    """Plot contours of the log marginal likelihood over two hyperparameters, with the fit and the local optima marked.

    Args:
        source: A fit, or a `Surface` that `evaluate_surface` has already computed.
        *names: With a fit, the names of two learned parameters, as in `fit.summary()`.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.
        **options: With a fit, `limits`, `points` and `objective`, as in `evaluate_surface`.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(amplitude=1.0, name="f"), mean=0)
        >>> fit = gz.fit(model, range(8), [0.1, 0.9, 1.0, 0.2, -0.7, -1.0, -0.2, 0.6], hyper="map", restarts=1)
        >>> gz.plots.surface(fit, "f.lengthscale", "noise", points=3).get_ylabel()
        'noise'
    """
    if len(names) != (0 if isinstance(source, Surface) else 2) or (isinstance(source, Surface) and options):
        raise InputError("plots.surface takes a fit and the names of two of its parameters, or a Surface alone.")
    data = source if isinstance(source, Surface) else evaluate_surface(source, *names, **options)
    table = data.values
    ax = axes(ax)
    top = np.nanmax([*table.to_numpy().ravel(), *data.optima["objective"]])
    drops = _DROPS[max(np.count_nonzero(top - np.nanmin(table) < _DROPS) - 1, 0) :]
    drops = drops if len(drops) > 1 else _DROPS[-2:]
    shades = colormaps["cividis"](np.linspace(0, 1, len(drops)))
    filled = ax.contourf(table.index, table.columns, table.to_numpy().T, top - drops, colors=shades, extend="min")
    ax.figure.colorbar(filled, ax=ax, label=data.objective, format="%.1f")
    ax.set(xscale=data.scales[0], xlabel=plain(table.index.name))
    ax.set(yscale=data.scales[1], ylabel=plain(table.columns.name))
    ax.plot(*data.fitted, "+", color="black", markersize=14, label="the fit", scalex=False, scaley=False)
    points = data.optima.to_numpy()[:, :2]
    ax.plot(*points.T, "o", color=ORANGE, markeredgecolor="white", label="local optima", scalex=False, scaley=False)
    for number, point in enumerate(points, start=1):
        ax.annotate(str(number), tuple(point), xytext=(6, 6), textcoords="offset points", fontweight="bold")
    return ax
