"""Curves along one column: the function before and after the data, its terms, its slope and the noise about it."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Inputs
from gpzoo._data.frames import holds_numbers
from gpzoo._data.inputs import as_frame
from gpzoo._fit.gp import GP
from gpzoo._fit.program import Model, as_model
from gpzoo._fit.result import Fit
from gpzoo._posterior import effects
from gpzoo._posterior.mixtures import Normals
from gpzoo._posterior.prediction import Prediction, central_levels
from gpzoo._runtime.figures import BLUE, COLORS, ORANGE, band, line
from gpzoo.kernels import Kernel
from gpzoo.plots._axis import Sweep, axes, choose_column, inputs_of, plain, sweep

# More draws of the hyperparameters than this would not change a picture.
_MIXTURE = 200
_MOST_CURVES = 100_000


def prior(
    model: Model | Kernel,
    x: Inputs,
    *,
    column: str | int | None = None,
    draws: int = 5,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot functions drawn from the prior, to show what a model believes before it sees y.

    Args:
        model: A `GP`, a program, or a kernel, which is given the mean zero. Learned parameters are drawn from their
            priors.
        x: The rows at which to draw the functions.
        column: The name or position of the column along the axis. By default it is the only one that varies.
        draws: The number of functions, 5 by default.
        seed: The seed of the draws, 0 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> len(gz.plots.prior(gz.kernels.Matern(1.0, 1.0), [0.0, 0.5, 1.0], draws=3).lines)
        3
    """
    model = GP(model, mean=0.0) if isinstance(model, Kernel) else as_model(model)
    rows = as_frame(x)
    along = Sweep.through(rows, choose_column(rows, list(rows.columns), column))
    functions = model.sample_prior(along.rows, whole_number(draws, "draws", 1, _MOST_CURVES), seed)
    ax = axes(ax)
    for function, color in zip(functions, cycle(COLORS)):
        line(ax, along.x, function, color=color, linewidth=1.2)
    return along.labelled(ax, "f")


def posterior(
    fit: Fit,
    x: Inputs = None,
    *,
    column: str | int | None = None,
    prob: float = 0.95,
    draws: int = 3,
    latent: bool = False,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the fitted curve: its mean, bands for the function and for a new observation, draws, and the data.

    All are in the units of y, or are probabilities for a classifier. More than two classes get a curve each. The data
    are shown only if the curve describes them, so not if they differ from it in another column.

    Args:
        fit: The fitted model.
        x: The rows at which to draw. By default they span the training range of `column`, with each other column held
            at its median or its commonest level.
        column: The name or position of the column along the axis. By default it is the only one that varies.
        prob: The probability of each central band, 0.95 by default.
        draws: The number of joint draws of the function, 3 by default.
        latent: If true, the plot is of f itself, before any link or transform. False by default.
        seed: The seed of the draws, 0 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.SquaredExponential(1.0, 1.0)
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), [0.0, 1.0], [1.0, 3.0])
        >>> gz.plots.posterior(fit, [0.0, 0.5], draws=0).get_legend_handles_labels()[1]
        ['95% of new observations', '95% for the function', 'mean', 'data']
    """
    along = sweep(fit, x, column)
    prediction = fit.predict(along.rows, draws=_MIXTURE)
    outcome = fit.model.likelihood._outcome
    if outcome.multiclass or (outcome.ordered and not latent):
        ax = axes(ax)
        curves = prediction.latent_mean if latent else prediction.probabilities
        for name, curve, color in zip(prediction.classes, curves.T, cycle(COLORS)):
            line(ax, along.x, curve, color=color, label=plain(name))
        ax.legend()
        return along.labelled(ax, "f" if latent else "probability")

    def shown(f: Floats) -> Floats:
        if latent:
            return f
        return prediction._untransformed(prediction._mean_given(f))

    lower, upper = np.sort([shown(end) for end in prediction.interval(prob, latent=True)], axis=0)
    functions = [shown(f) for f in _joint_draws(prediction, draws, seed)]
    ax = axes(ax)
    if not latent and not outcome.binary:
        outer = prediction.interval(prob)
        if not np.allclose(outer, (lower, upper), rtol=0, atol=1e-3 * np.max(upper - lower)):
            band(ax, along.x, outer, BLUE, 0.14, f"{prob * 100:g}% of new observations")
    band(ax, along.x, (lower, upper), BLUE, 0.28, f"{prob * 100:g}% for the function")
    along.curve(ax, prediction.latent_mean if latent else prediction.mean, "mean", functions)
    if latent:
        return along.labelled(ax, "f")
    if _describes_data(fit, along):
        along.mark(ax, fit.x, fit._setup.observed)
    return along.labelled(ax, f"P({_name(fit)} = {prediction.classes[1]})" if outcome.binary else _name(fit))


def _joint_draws(prediction: Prediction, draws: int, seed: int) -> list[Floats]:
    draws = whole_number(draws, "draws", 0, _MOST_CURVES)
    return list(prediction.sample(draws, seed, latent=True)) if draws else []


def _name(fit: Fit) -> str:
    return "y" if fit.y.name is None else str(fit.y.name)


def _scale(fit: Fit) -> str:
    """Name the scale that the function is on."""
    if fit.model._transform:
        return fit.model._transform._title(_name(fit))
    return _name(fit) if fit.model.likelihood._is_additive else "f"


def _describes_data(fit: Fit, along: Sweep) -> bool:
    """Say whether the training rows and the curve agree in every column that matters but the one along the axis."""
    hidden = set(fit._setup.encoder.hidden) - set(fit._setup.encoder.optional)
    others = inputs_of(fit) + ([] if fit.model.likelihood._is_additive else list(hidden))
    return all(pd.concat([fit.x[name], along.rows[name]]).nunique() == 1 for name in set(others) - {along.column})


def _require_one_function(fit: Fit, what: str) -> None:
    count = fit._setup.functions
    if count > 1:
        name = type(fit.model.likelihood).__name__
        raise InputError(f"{what} shows one function, and this {name} model has {count}. Use plots.posterior.")


def covariance(fit: Fit, x: Inputs = None, *, column: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Plot the posterior covariance of the function between each two points, as a map with a colour bar.

    Args:
        fit: The fitted model.
        x: The rows at which to draw. By default they span the training range of `column`, with each other column held
            at its median or its commonest level.
        column: The name or position of the column along the axis. By default it is the only one that varies.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.SquaredExponential(1.0, 1.0)
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), [0.0, 1.0], [1.0, 3.0])
        >>> gz.plots.covariance(fit, [0.0, 0.5]).figure.axes[1].get_ylabel()
        'posterior covariance of f'
    """
    _require_one_function(fit, "plots.covariance")
    along = sweep(fit, x, column, most=300)
    matrix = fit.predict(along.rows, draws=_MIXTURE).latent_covariance()
    reach = np.abs(matrix).max() or 1.0
    ax = axes(ax)
    mesh = ax.pcolormesh(along.x, along.x, matrix, shading="nearest", cmap="RdBu_r", vmin=-reach, vmax=reach)
    mesh.set_rasterized(True)
    ax.figure.colorbar(mesh, ax=ax, label="posterior covariance of f")
    along.label(ax.xaxis)
    along.label(ax.yaxis)
    ax.set_box_aspect(1)
    return ax


def components(
    fit: Fit,
    x: Inputs = None,
    *,
    names: str | Sequence[str | Sequence[str]] | None = None,
    column: str | int | None = None,
    prob: float = 0.95,
    centre: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean and a central band of each term of the kernel's sum, such as a trend and a season.

    They are on the scale of f, and leave out the model's mean. Terms can trade a constant with each other, so each is
    centred: it is drawn less its average over the rows.

    Args:
        fit: The fitted model.
        x: The rows at which to draw. By default they span the training range of `column`, with each other column held
            at its median or its commonest level.
        names: The name of a term, or a list of names, from `fit.components`. A list within that list is drawn as the
            sum of its terms. By default all are drawn.
        column: The name or position of the column along the axis. By default it is the only one that varies.
        prob: The probability of each central band, 0.95 by default.
        centre: Whether to centre the terms, as by default. Otherwise they are as `fit.predict` gives them.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.Linear(1.0, name="trend") + gz.kernels.Constant(1.0, name="level")
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), [0.0, 1.0], [1.0, 3.0])
        >>> gz.plots.components(fit, [0.0, 0.5]).get_legend_handles_labels()[1]
        ['trend', 'level']
    """
    _require_one_function(fit, "plots.components")
    along = sweep(fit, x, column)
    if isinstance(names, str):
        names = [names]
    chosen = fit.components if names is None else names
    parts = [fit.predict(along.rows, component=name, draws=_MIXTURE) for name in chosen]
    ax = axes(ax)
    for name, part, color in zip(chosen, parts, cycle(COLORS)):
        if centre:
            mean, ends = _summary(effects.centred(fit._posterior, along.rows, name), prob)
        else:
            mean, ends = part.latent_mean, part.interval(prob, latent=True)
        band(ax, along.x, ends, color, 0.2)
        line(ax, along.x, mean, color=color, linewidth=1.2, label=plain(part._part))
    ax.legend()
    return along.labelled(ax, "contribution to f")


def _summary(curve: Normals, prob: float) -> tuple[Floats, tuple[Floats, Floats]]:
    """Return a curve's mean, and the ends of its central band."""
    low, high = central_levels(prob)
    return curve.moments()[0], (curve.quantile(low), curve.quantile(high))


def effect(
    fit: Fit,
    column: str | int | None = None,
    *,
    component: str | Sequence[str] | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the function along one column, averaged over the training rows' values of the others, with its band.

    This is its partial dependence. It is of f, before any link or transform. `fit.importance()` says which columns
    matter.

    Args:
        fit: The fitted model.
        column: The name or position of the column along the axis. By default it is the only one that varies.
        component: The name of a term of the kernel, or a list of names, to draw those alone, and centred. By default
            it is the whole function, with its mean.
        prob: The probability of the band at each point, 0.95 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz, pandas as pd
        >>> x = pd.DataFrame({"a": [0.0, 0.0, 1.0, 1.0], "b": [0.0, 1.0, 0.0, 1.0]})
        >>> model = gz.GP(gz.kernels.Linear(10.0), gz.likelihoods.Gaussian(0.01), mean=0)
        >>> curve = gz.plots.effect(gz.fit(model, x, 2 * x.a + x.b), "a").lines[0].get_ydata()
        >>> curve[[0, -1]].round(2).tolist()
        [0.5, 2.5]
    """
    _require_one_function(fit, "plots.effect")
    name = choose_column(fit.x, inputs_of(fit), column)
    if name in fit._setup.encoder.hidden:
        raise InputError(f'Column "{name}" belongs to the likelihood, so the function does not depend on it.')
    values, is_levels = effects.values_along(fit._setup, name, component)
    along = Sweep.through(values.to_frame(), name, is_levels)
    mean, ends = _summary(effects.effect(fit._posterior, along.rows[name], component, component is not None), prob)
    ax = axes(ax)
    band(ax, along.x, ends, BLUE, 0.28, f"{prob * 100:g}% for the function")
    along.curve(ax, mean, "mean")
    return along.labelled(ax, _scale(fit) if component is None else "contribution to f")


def slope(
    fit: Fit,
    x: Inputs = None,
    *,
    column: str | int | None = None,
    component: str | Sequence[str] | None = None,
    prob: float = 0.95,
    draws: int = 0,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the function's slope along a column, with a central band and a line at zero.

    It is the slope of f, before any link or transform. Along dates it is the change for each `time_unit` of the model.

    Args:
        fit: The fitted model.
        x: The rows at which to draw. By default they span the training range of `column`, with each other column held
            at its median or its commonest level.
        column: The name or position of the column along the axis, and along which the slope is taken. By default it is
            the only one that varies.
        component: The name of a term of the kernel, or a list of names, to draw the slope of those alone. By default
            it is that of the whole function, with its mean.
        prob: The probability of the band at each point, 0.95 by default.
        draws: The number of joint draws of the slope, none by default.
        seed: The seed of the draws, 0 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.SquaredExponential(1.0, 1.0)
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), [0.0, 1.0], [1.0, 3.0])
        >>> gz.plots.slope(fit, [0.0, 0.5]).get_ylabel()
        'change in y per unit of x'
    """
    _require_one_function(fit, "plots.slope")
    along = sweep(fit, x, column)
    prediction = fit.predict(along.rows, component, _MIXTURE, derivative=along.column)
    ends = prediction.interval(prob)
    slopes = _joint_draws(prediction, draws, seed)
    ax = axes(ax)
    ax.axhline(0, color=COLORS[-1], linewidth=0.6)
    band(ax, along.x, ends, BLUE, 0.28, f"{prob * 100:g}% for the slope")
    along.curve(ax, prediction.mean, "mean", slopes)
    step = f"unit of {along.column}" if holds_numbers(fit.x[along.column]) else fit.model.time_unit
    return along.labelled(ax, f"change in {_scale(fit)} per {step}")


def noise(
    fit: Fit, x: Inputs = None, *, column: str | int | None = None, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Plot the noise's standard deviation along one input, with a band for it after full Bayes.

    The sizes of the residuals are shown too, unless they differ from the curve in another column. About two in three
    should lie below it.

    Args:
        fit: A fitted model with a Gaussian or Heteroscedastic likelihood.
        x: The rows at which to draw. By default they span the training range of `column`, with each other column held
            at its median or its commonest level.
        column: The name or position of the column along the axis. By default it is the only one that varies.
        prob: The probability of the central band, 0.95 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.SquaredExponential(1.0, 1.0)
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), [0.0, 1.0], [1.0, 3.0])
        >>> gz.plots.noise(fit, [0.0, 0.5]).get_legend_handles_labels()[1]
        ['sd of the noise', 'size of a residual']
    """
    levels = central_levels(prob)
    along = sweep(fit, x, column)
    prediction = fit.predict(along.rows, draws=_MIXTURE)
    curve = prediction.noise_sd
    ax = axes(ax)
    if fit.sampled:
        variances = fit._posterior.noise_variance(prediction._draws, prediction._known)
        each = np.sqrt(variances + np.hstack([batch.white for batch in prediction._batches()]))
        ends = np.quantile(each, levels, axis=0)
        band(ax, along.x, ends, BLUE, 0.28, f"{prob * 100:g}% for that sd")
    along.curve(ax, curve, "sd of the noise")
    if _describes_data(fit, along):
        residuals = fit._setup.y - fit.predict(fit.x, draws=_MIXTURE).latent_mean
        along.mark(ax, fit.x, np.abs(residuals), "size of a residual")
    ax.set_ylim(bottom=0)
    return along.labelled(ax, f"noise in {_scale(fit)}")


def leave_one_out(fit: Fit, *, column: str | int | None = None, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """Plot each training row beside its prediction from the other rows, and mark those outside their interval.

    The title gives the mean log density of these predictions, which is what `hyper="loo"` maximises.

    Args:
        fit: A fit with fixed or optimised hyperparameters, and not a sampled one.
        column: The name or position of the column along the axis. By default it is the model's only column; with
            several, the rows are placed by their predicted mean.
        prob: The probability of each central interval, 0.95 by default.
        ax: The Matplotlib axes to draw on, which are returned. By default a new figure is made.

    Example:
        >>> import gpzoo as gz
        >>> kernel = gz.kernels.SquaredExponential(1.0, 1.0)
        >>> fit = gz.fit(gz.GP(kernel, gz.likelihoods.Gaussian(0.1), mean=0), [0.0, 1.0], [1.0, 3.0])
        >>> gz.plots.leave_one_out(fit).get_legend_handles_labels()[1][-1]
        '1 outside'
    """
    if fit.model.likelihood._outcome.ordered:
        raise InputError("Ordered classes have no single mean to draw. Use fit.predict_loo().probabilities.")
    prediction = fit.predict_loo()
    y = fit._setup.observed
    if column is None and len(inputs_of(fit)) > 1:
        rows = pd.DataFrame({"leave-one-out mean": prediction.mean})
        along = Sweep.through(rows, "leave-one-out mean")
    else:
        rows = fit.x
        along = Sweep.through(rows, choose_column(rows, inputs_of(fit), column))
    positions = along.positions(rows)
    ax = axes(ax)
    outside = np.zeros(len(y), bool)
    if not prediction.classes:
        lower, upper = prediction.interval(prob)
        outside = (y < lower) | (y > upper)
        ax.vlines(positions, lower, upper, color=BLUE, alpha=0.35, label=f"{prob * 100:g}% interval")
    ax.plot(positions, prediction.mean, "_", color=BLUE, label="predicted from the other rows")
    along.mark(ax, rows, y)
    if outside.any():
        ax.plot(positions[outside], y[outside], "x", color=ORANGE, zorder=4, label=f"{outside.sum()} outside")
    ax.set_title(f"Mean leave-one-out log density {prediction.log_density(fit.y).mean():.3g}")
    ax.legend()
    return along.labelled(ax, _name(fit))
