"""The forecast of a series that no model was fitted to, which is its last value."""

import zlib

import numpy as np
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._forecast.innovations import future_errors
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.recipe import Limits, Recipe, Result, limits_of
from gpzoo._forecast.rows import zeros_before_launch
from gpzoo._forecast.summaries import summarise

_SMALL_COUNT = 10


def fallback(series: OneSeries, recipe: Recipe, cause: str) -> Result:
    """Return a random walk from the last value, with Student's interval. What y cannot tell is NaN."""
    y, steps = series.y.to_numpy(), len(series.ahead)
    limits, y = limits_of(y, recipe), y[zeros_before_launch(y) :][-(recipe.history or 0) :]
    changes, middle = np.diff(y), np.full(steps, y[-1] if len(y) else np.nan)
    # Constant series are all alike, and only their names can keep their paths apart.
    rng = np.random.default_rng([recipe.settings.seed, zlib.crc32(ascii(series.name).encode())])
    if len(changes) and not changes.any() and y[0] % 1 == 0 and abs(y[0]) <= _SMALL_COUNT:
        return _steady_count(y, steps, limits, recipe, rng)._replace(fallback=cause)
    # A series that has never changed is treated as if it had once, by a tenth.
    squares = (changes**2).sum() or (0.1 * middle[0]) ** 2
    sd, degrees = np.sqrt(squares / len(changes)) if len(changes) else np.nan, max(len(changes), 1)
    columns = {"mean": middle, "sd": sd * np.sqrt(np.arange(1, steps + 1))}
    for name, level in recipe.levels.items():
        reach = columns["sd"] * special.stdtrit(degrees, level) if level != 0.5 else 0.0
        columns[name] = np.clip(middle + reach, *limits[:2])
    if not recipe.needs_paths:
        return Result(columns, fallback=cause)
    # Student's paths may have no mean. These are normal, with the same 95% interval. A lone value stays as it is.
    sd = np.nan_to_num(sd) * special.stdtrit(degrees, 0.975) / special.ndtri(0.975)
    errors = rng.standard_normal((steps, recipe.paths))
    if changes.any():
        errors = future_errors(
            series.x[recipe.time].tail(len(changes)), changes, steps, recipe.paths, recipe.settings.seed
        )
    return Result({}, np.clip(middle[:, None] + sd * errors.cumsum(0), *limits[:2]), cause)


def _steady_count(y: Floats, steps: int, limits: Limits, recipe: Recipe, rng: np.random.Generator) -> Result:
    """After n equal counts, another has a chance of 1 in n + 2, by Laplace's rule of succession."""
    neighbours = [value for value in (y[0] - 1, y[0] + 1) if limits.lower <= value <= limits.upper] or [y[0]]
    differs = rng.random((steps, recipe.paths)) < rng.beta(1, len(y) + 1, recipe.paths)
    paths = np.where(differs, rng.choice(neighbours, differs.shape), y[0])
    if recipe.needs_paths:
        return Result({}, paths)
    # However long the run, the interval allows a change.
    ends = {"lower": min(*neighbours, y[0]), "upper": max(*neighbours, y[0])}
    exact = ends | {"mean": y[0] + (np.mean(neighbours) - y[0]) / (len(y) + 2)}
    return Result(summarise(paths, recipe.levels) | {name: np.full(steps, value) for name, value in exact.items()})
