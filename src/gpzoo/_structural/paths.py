"""The steps ahead of a series: simulated paths, and what each term contributes."""

import numpy as np
from scipy import ndimage

from gpzoo._core.parameters import Floats
from gpzoo._structural.filter import VOLATILITY_RANGE
from gpzoo._structural.model import SeriesModel

_LEAST_SHOCK = 3.0
"""In sds of an ordinary error."""
_UNREST_SPREAD = 0.4


def simulate(model: SeriesModel, z: Floats, errors: Floats, rng: np.random.Generator) -> Floats:
    """Return y at the steps ahead, before any bound or rounding, and with -inf for an extra zero.

    Args:
        model: The series.
        z: Draws of the standardised hyperparameters.
        errors: Standard normals, shaped (1 + step, draw, path). The first decides how restless the path is. Each of
            the others is the error in predicting its step from all those before it.
        rng: The source of new shocks.
    """
    count, values, found = len(model.y), model.values(z), model.filter(z, ahead=True)
    decay, shape = model.dynamics(values).decay, errors.shape[1:]
    state = np.repeat(found.state[:, :, None], shape[1], 2)
    volatility = now = found.volatility[:, None]
    zeros = model.scale.zeros(model.y)
    # Real series change their ways by more than their own past suggests, and the more so the shorter that past is.
    unrest = ((1 + count**-0.5) * np.exp(_UNREST_SPREAD * errors[0])) ** (1 - zeros)
    # A new shock is no larger than those seen. One freak value, with its jumps out and back, says that outliers happen,
    # but not how large they are.
    past, least = model.scale.forward(model.y, values["power"]), _LEAST_SHOCK * found.sd[:, :1]
    jump = np.sort(np.abs(np.diff(past)))[:, -1 if zeros else -3, None]
    outlier_size = np.minimum(values["outlier.amplitude"], np.maximum(jump, least))
    reach = np.diff(np.sort(past)[:, [1, -2]])
    shift_size = np.minimum(values["shift.amplitude"], np.maximum(reach, least))
    # Outliers such as promotions all go one way.
    is_high = model.y > ndimage.median_filter(model.y, 7, mode="mirror")
    chance_of_high = ((found.surprise @ is_high + 1) / (found.surprise.sum(1) + 2))[:, None]
    paths = np.empty_like(errors[1:])
    for step, error in enumerate(errors[1:]):
        _advance(model, state, decay, model.gaps[count + step])
        chance, size = rng.random(shape), rng.standard_normal(shape)
        state[:, 0] += (chance < values["shift.rate"]) * shift_size * size
        sign = np.where(1 - chance < values["outlier.rate"] * chance_of_high, 1, -1)
        outlier = (1 - chance < values["outlier.rate"]) * sign * outlier_size * np.abs(size)
        scaled = error * np.sqrt(volatility / now)
        w = model.design[count + step] @ state + found.sd[:, step, None] * scaled + outlier
        paths[step] = model.scale.inverse(w, values["power"])
        state += found.gain[:, step, :, None] * (scaled * unrest)[:, None]
        volatility = volatility * (1 + values["adaptation"] * (error**2 - 1))
        volatility = np.clip(volatility, 1 / VOLATILITY_RANGE, VOLATILITY_RANGE)
    if zeros:
        paths[rng.random(paths.shape) < values["zero.rate"]] = -np.inf
    return paths


def contributions(model: SeriesModel, z: Floats) -> dict[str, Floats]:
    """Return what each component adds to the forecast, in the units of y.

    Under a power below 1 they do not add, so each is given the change that it makes to those before it.
    """
    count, values = len(model.y), model.values(z)
    state, decay = model.filter(z).state[:, :, None], model.dynamics(values).decay
    owners = np.repeat([term.component for term in model.terms], np.diff(model.starts))
    names = list(dict.fromkeys(owners))
    so_far = np.cumsum([owners == name for name in names], axis=0)
    levels = []
    for row in range(count, len(model.steps)):
        _advance(model, state, decay, model.gaps[row])
        y = model.scale.inverse((state[:, :, 0] * model.design[row]) @ so_far.T, values["power"])
        levels.append(np.median(y, axis=0))
    return dict(zip(map(str, names), np.diff(levels, prepend=0.0).T, strict=True))


def _advance(model: SeriesModel, state: Floats, decay: Floats, gap: float) -> None:
    """Move the means of states that are shaped (draw, state, path) on by so many steps."""
    for i in model.smooth:
        state[:, i] += decay[:, i, None] * gap * state[:, i + 1]
    state *= np.exp(-decay * gap)[:, :, None]
