"""The forecast of one series by the default model."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option, listing, quoted
from gpzoo._data.frames import holds_text
from gpzoo._defaults.likelihood import comes_near_zero
from gpzoo._defaults.terms import names_for
from gpzoo._defaults.timeline import Timeline, clock_numbers, timeline_of
from gpzoo._forecast.columns import COMPONENT, show_time
from gpzoo._forecast.gaussian import written_model
from gpzoo._forecast.innovations import fingerprint, future_errors
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.recipe import STOPS_AT_ZERO, Limits, Recipe, Result, limits_of
from gpzoo._forecast.rows import MONTH_DAYS, Rows, choose_rows
from gpzoo._runtime.threads import blas_threads
from gpzoo._structural.checks import misfits
from gpzoo._structural.model import LONG, SeriesModel
from gpzoo._structural.paths import contributions, simulate
from gpzoo._structural.pooling import Example, example_of
from gpzoo._structural.sampler import Draws, find_mode, sample
from gpzoo._structural.scale import Scale
from gpzoo._structural.shocks import Shock, find_shocks
from gpzoo._structural.terms import Effects, in_steps, series_model, without_effects

_ENOUGH, _ENOUGH_IF_LONG = 60, 30
"""Effective draws of the hyperparameters. Those of a long series cost more, and differ less in what they forecast."""
_FAINT_PRIOR = 0.01
"""The prior's weight under `ml2`, which only keeps the search away from zero and infinity."""
_LARGEST_COUNT = 1e6
_CHANCE_OF_PROFIT = 1 / 3
"""That a series which has always been above zero, and is heading through it, can go there."""


class _Fitted(NamedTuple):
    rows: Rows
    limits: Limits
    line: Timeline
    model: SeriesModel
    z: Floats
    errors: Floats
    surprise: Floats
    doubts: tuple[str, ...]
    rng: np.random.Generator


@blas_threads(1)
def teach(series: OneSeries, recipe: Recipe) -> Example:
    """Return what a series' posterior under the default prior can teach the panel."""
    fitted = _fit(series, recipe, _ENOUGH_IF_LONG)
    return example_of(fitted.model, fitted.z)


@blas_threads(1)  # The matrices are small, and sums then round alike wherever the series runs.
def default_forecast(series: OneSeries, recipe: Recipe) -> Result:
    """Fit the default model to a series, and simulate the steps ahead."""
    fitted = _fit(series, recipe, _ENOUGH)
    rows, model, z, times = fitted.rows, fitted.model, fitted.z, fitted.rows.past[recipe.time]
    shocks = find_shocks(model, z.mean(0)) if recipe.finds_shocks else []
    listed = tuple((times[shock.row], shock.kind, shock.probability, shock.size) for shock in shocks)
    if recipe.only_shocks:
        return Result({}, notes=tuple(rows.notes), shocks=listed)
    paths, notes = _within_limits(series, fitted, recipe)
    notes = [*rows.notes, *notes, *misfits(fitted.errors, fitted.surprise)]

    if shocks:
        notes.append(_note_on_shocks(shocks, times))
    elif not recipe.finds_shocks and fitted.surprise.max() > 0.9:
        notes.append("It has outliers or shifts of level, which the model allows for. `gz.shocks` lists them.")
    if recipe.explains:
        notes.append("\n  ".join(["The model, chosen from the data:", *_reasons(fitted)]))
    parts = contributions(model, z) if recipe.components else {}
    power = float(np.median(model.values(z)["power"]))
    return Result(
        {COMPONENT + name: part for name, part in parts.items()},
        paths,
        doubts=fitted.doubts,
        notes=tuple(notes),
        shocks=listed,
        suggestion=written_model(rows, recipe, shocks, on_logs=power < 0.5) if recipe.writes_model else None,
    )


def _fit(series: OneSeries, recipe: Recipe, enough: int) -> _Fitted:
    rows = choose_rows(series, recipe)
    y, limits = rows.y.to_numpy(float), limits_of(series.y.to_numpy(), recipe)
    scale = Scale.of(y, limits.lower, limits.upper, _are_counts(y, limits))
    effects, (time, unit) = list(_effects(rows, recipe.time)), clock_numbers(rows.x[recipe.time])
    own = without_effects(scale.forward(y, 0.5), effects)
    line = timeline_of(recipe.time, time[rows.earlier : len(y)], unit, own[rows.earlier :], recipe.period)
    offered = [in_steps(season.length, line.step) for season in line.offered]
    model = recipe.prior.applied_to(series_model(y, own, scale, line, time, effects), offered)

    rng = np.random.default_rng([recipe.settings.seed, fingerprint(y)])
    enough = _ENOUGH_IF_LONG if len(y) >= LONG else enough
    draws, doubts = _infer(model, recipe.settings.hyper, enough, rng)
    z = draws.resampled(min(enough, len(draws.z)))
    some = model.filter(z[:: -(-len(z) // 8)])
    return _Fitted(rows, limits, line, model, z, some.residual.mean(0), some.surprise.mean(0), doubts, rng)


def _are_counts(y: Floats, limits: Limits) -> bool:
    """Say whether values are whole numbers that come near enough to zero for that to matter."""
    is_whole = limits.lower >= 0 and not (y % 1).any() and y.max() < _LARGEST_COUNT
    return bool(is_whole and comes_near_zero(y))


def _infer(model: SeriesModel, hyper: str, enough: int, rng: np.random.Generator) -> tuple[Draws, tuple[str, ...]]:
    """Return the hyperparameters, and why they are not to be trusted if they are not."""

    def densities(z: Floats) -> Floats:
        return model.filter(z).log_density

    if hyper == "bayes":
        draws = sample(densities, model.start, rng, enough)
        doubt = "The sampler found too few effective draws, so the forecast may change with the seed."
        return draws, () if draws.effective > enough / 2 else (doubt,)
    mode = find_mode(densities, model.start, rng, 1.0 if hyper == "map" else _FAINT_PRIOR)
    doubt = f"The search for the hyperparameters did not converge. Give {Option('hyper', 'bayes')}."
    return Draws(mode.z[None], np.ones(1), 1.0), () if mode.converged else (doubt,)


def _effects(rows: Rows, time: str) -> Iterator[Effects]:
    """The marks of holidays and of days of the month, and then the inputs that are known in advance."""
    for group, names in rows.groups.items():
        marks, component = rows.x[names].to_numpy(float), MONTH_DAYS if group == MONTH_DAYS else "holidays"
        yield Effects(f"marks_{group}", component, marks, are_few=group in ("any", MONTH_DAYS))
    marked = {time, *(name for names in rows.groups.values() for name in names)}
    known = [name for name in rows.x if name not in marked and rows.past[name].nunique() > 1]
    for column, name in zip(known, names_for("input", known), strict=True):
        if holds_text(values := rows.x[column]):
            yield Effects(name, name, pd.get_dummies(values).to_numpy(float))
            continue
        away = values.to_numpy(float) - rows.past[column].mean()
        # The unit takes in the future's values, so that an effect which the past cannot tell is of the size of y.
        yield Effects(name, name, away[:, None] / max(away[: len(rows.y)].std(), np.abs(away[len(rows.y) :]).max() / 3))


def _free_paths(fitted: _Fitted, recipe: Recipe) -> Floats:
    """Return paths that keep to no limit."""
    model, z, times = fitted.model, fitted.z, fitted.rows.past[recipe.time]
    steps, each = len(model.steps) - len(model.y), 2 * -(-recipe.paths // (2 * len(z)))
    normals = future_errors(times, fitted.errors, 1 + steps, recipe.paths, recipe.settings.seed)
    # Paths are dealt out to the draws in mirrored pairs, so that a few paths already come from different draws.
    dealt = np.pad(normals, [(0, 0), (0, each * len(z) - recipe.paths)]).reshape(1 + steps, -1, len(z), 2)
    free = simulate(model, z, dealt.swapaxes(1, 2).reshape(1 + steps, len(z), each), fitted.rng)
    return free.reshape(steps, len(z), -1, 2).swapaxes(1, 2).reshape(steps, -1)[:, : recipe.paths]


def _within_limits(series: OneSeries, fitted: _Fitted, recipe: Recipe) -> tuple[Floats, list[str]]:
    """Return paths that keep to the series' limits, and a note if a limit that nobody gave has changed them."""
    model, (lower, upper, is_assumed), free = fitted.model, fitted.limits, _free_paths(fitted, recipe)
    paths = np.clip(free.round() + 0.0 if model.scale.rounds else free, lower, upper)

    below = ((free < lower) & np.isfinite(free)).mean(1).max()
    if is_assumed and model.y.min() > 0 and not model.scale.rounds and below > 0.5:
        profit = _free_paths(_fit(series, dataclasses.replace(recipe, negative=True), _ENOUGH), recipe)
        paths = np.where(fitted.rng.random(recipe.paths) < _CHANCE_OF_PROFIT, np.minimum(profit, upper), paths)
        return paths, [
            "It is heading through zero, and its numbers cannot tell whether it can go below, so the forecast allows "
            f"for both. If it can, give {Option('negative', True)}, and if not, {Option('bounds', (0, None))}."
        ]
    if is_assumed and not model.scale.rounds and below > (1 - recipe.prob) / 2:
        return paths, [STOPS_AT_ZERO]
    if np.median(paths[-1]) > model.scale.straight_from and np.median(model.values(fitted.z)["power"]) < 0.5:
        return paths, [
            f"Beyond {model.scale.straight_from:.4g}, far above its history, it is taken to grow in a straight line."
        ]
    if upper < np.inf and recipe.bounds is None:
        return paths, [
            f"It is taken for a percentage, from 0 to 100. If it is not, give {Option('bounds', (None, None))}."
        ]
    return paths, []


def _note_on_shocks(shocks: list[Shock], times: pd.Series) -> str:
    words = {"outlier": "an outlier of {:+,.4g} at {}", "shift": "a shift of {:+,.4g} from {}"}
    each = [words[shock.kind].format(shock.size, show_time(times[shock.row])) for shock in shocks]
    return f"It seems to have {listing(each, 5)}. The model allows for such shocks, and for new ones."


def _reasons(fitted: _Fitted) -> Iterator[str]:
    model, line, values = fitted.model, fitted.line, fitted.model.values(fitted.z)
    if model.scale.rounds:
        yield "The values are counts, so they are modelled as rounded, and the forecast's quantiles are whole."
    if model.scale.origin is not None:
        low, high = np.quantile(values["power"], [0.1, 0.9])
        yield f"They are modelled to a power of {low:.1f} to {high:.1f}, where 0 is their logarithm."
    unit = f", in {line.unit}s" if line.unit else ""
    yield f"The time is {quoted(line.name)}{unit}. The trend has a slope that persists and one that fades."
    for season in line.seasons:
        which = f"A {season.word} season" if season.word else f"A season of {season.length / line.step:.4g} steps"
        yield f"{which} may drift in shape, and shrinks to nothing if the data show none."
    for cycle in line.cycles:
        yield f"The data show a cycle with a period near {cycle.length:.4g}, whose shape may drift."
    if days := fitted.rows.groups.get(MONTH_DAYS):
        yield f"These days have effects of their own: the {listing(days)}."
    none = "" if line.seasons or line.cycles else "No season is modelled. "
    yield f"{none}The level may wander or shift, and any row may be an outlier."
