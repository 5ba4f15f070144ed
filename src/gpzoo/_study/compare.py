"""Empirical against full Bayes on the user's own file: write the config of that study, and run it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from gpzoo import zoo
from gpzoo._core.errors import InputError, tell
from gpzoo._core.parameters import whole_number
from gpzoo._core.wording import Option, counted, fold_name, quoted
from gpzoo._data.frames import holds_dates
from gpzoo._defaults import suggest, time_column
from gpzoo._fit.cost import estimate_seconds
from gpzoo._fit.gp import GP
from gpzoo._inference.solvers import APPROXIMATIONS
from gpzoo._inference.solvers.base import Approximation
from gpzoo._runtime.editable import write_editable
from gpzoo._study.entrants import on_scale
from gpzoo._tables import load_xy

_PATIENCE = 15  # minutes of one core
_FEWEST_ROWS = 200
_SAMPLER_ONLY = ("sampler", "chains", "draws", "warmup", "target_accept", "mend")


def plan_comparison(
    path: str | os.PathLike[str],
    y: str,
    out: str | os.PathLike[str],
    x: str | Sequence[str] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    transform: str | None = None,
    split: str | None = None,
    group: str | None = None,
    folds: int = 5,
    horizon: int | None = None,
    season: int | None = None,
    standard_baselines: bool = True,
    rows: int | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    **fit_settings: Any,
) -> Path:
    """Design a study of empirical against full Bayes on your own file, and write its config for `run`.

    `gpzoo compare` is this followed by `run(config, out)`. Every choice made for you is told in an `InputNote`.

    Args:
        path: A file that `read_table` can read.
        y: The column to predict.
        out: The folder for `compare.toml`, and for `model.py` if the model is chosen from the data.
        x: The columns to predict it from. By default these are all the others.
        model: A name or a file for `zoo.model`. By default `suggest` chooses, in each fold from its training rows.
        transform: "log" to model the logarithm of y, or "none" to model y as it is. By default it is as in `suggest`.
        split: "forward", "kfold" or "stratified". By default it is forward if there is a time, and else stratified if
            y holds classes.
        group: In place of `split`, a column whose rows stay in one fold when they share a value.
        folds: The number of folds.
        horizon: The time steps that each forward fold forecasts. By default the study chooses.
        season: The time steps in a season, for the seasonal naive forecast and MASE. By default dates decide it.
        standard_baselines: Whether to score the naive forecasts, or the mean and a linear model, too. True by default.
        rows: Use only this many rows: the latest, or else a seeded sample. By default it is as many as full Bayes can
            take in about a quarter of an hour of one core.
        seed: The seed of the folds and the fits.
        options: The options of `read_table`, as a dict.
        **fit_settings: Arguments of `fit` other than `hyper`, such as `latent`, `solver` and `draws`.

    Returns:
        The path of the config. It has a number added if you have edited the `compare.toml` that is there.

    Example:
        >>> import pathlib, tempfile, tomllib
        >>> import gpzoo as gz
        >>> nile = gz.zoo.dataset("nile")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "nile.csv")
        ...     nile.x.assign(flow=nile.y).to_csv(path, index=False)
        ...     config = gz.plan_comparison(path, "flow", folder, model="rough_series")
        ...     tomllib.loads(config.read_text())["split"]["kind"]
        'forward'
    """
    if "hyper" in fit_settings:
        raise InputError('The comparison is of hyper="ml2" with hyper="bayes". Leave hyper out, or edit the config.')
    folder, reading = Path(out), dict(options or {})
    inputs, target, notes = load_xy(path, y, x, **reading)
    tell(*notes, f"Read {counted(len(target), 'row')} of {quoted(y)} and {counted(inputs.shape[1], 'input')}.")
    if group and not x:
        inputs = inputs.drop(columns=[name for name in inputs if fold_name(name) == fold_name(group)])
    name = "auto" if model is None else os.fspath(model)
    if name == "auto":
        suggestion = suggest(inputs, target, transform)
        declared = suggestion.model
        tell(
            str(suggestion),
            f"To change it, edit {suggestion.save(folder / 'model.py')} and pass it with {Option('model')}.",
            "Each fold makes this choice afresh, from its training rows alone.",
        )
    else:
        declared = on_scale(zoo.model(name), transform)

    time = time_column(inputs)
    kind = _kind_of_split(split, group, {"horizon": horizon, "season": season}, time, declared)
    fits = whole_number(folds, "folds") + 1
    rows, notes = _affordable_rows(
        declared, inputs, target, time if kind == "forward" else None, rows, fits, fit_settings
    )
    tell(*notes)
    # The study finds a sole date itself, even one that is put together from a year and a month.
    is_sole_date = [column for column in inputs if holds_dates(inputs[column])] == [time]
    column = time if kind == "forward" and not is_sole_date else group
    entry = {"path": _path_from(folder, name)} if name.lower().endswith(".py") else {"name": name}
    config = {
        "format": 1,
        "title": f"Empirical against full Bayes on {Path(path).name}",
        "seed": seed,
        "standard_baselines": None if standard_baselines else False,
        "datasets": [{"path": _path_from(folder, path), "x": x, "y": y, "rows": rows, "options": reading or None}],
        "models": [entry | {"transform": transform}],
        "methods": [
            {"hyper": "ml2"} | {key: value for key, value in fit_settings.items() if key not in _SAMPLER_ONLY},
            {"hyper": "bayes"} | fit_settings,
        ],
        "split": {"kind": kind, "folds": folds, "horizon": horizon, "season": season, "column": column},
    }
    return write_editable(folder / "compare.toml", tomli_w.dumps(_for_toml(config)))


def _has_classes(model: GP) -> bool:
    return model.likelihood._outcome.labels


def _kind_of_split(
    split: str | None, group: str | None, forward_only: dict[str, int | None], time: str | None, model: GP
) -> str:
    if group and split:
        raise InputError(f"Give {Option('group')} or {Option('split')}, not both: the first is a kind of split.")
    kind = "grouped" if group else split or ("forward" if time else "stratified" if _has_classes(model) else "kfold")
    for option, value in forward_only.items():
        if value and kind != "forward":
            raise InputError(
                f"{Option(option)} needs a forward split, and this one is {kind}. "
                f"Add {Option('split', 'forward')}, or leave it out."
            )
    return kind


def _affordable_rows(
    model: GP, x: pd.DataFrame, y: pd.Series, time: str | None, asked: int | None, fits: int, settings: dict[str, Any]
) -> tuple[int | None, list[str]]:
    """The rows asked for, or else as many as full Bayes can take in a short wait (None for all), and any notes."""
    order = x[time].argsort().to_numpy()[::-1] if time else np.random.default_rng(0).permutation(len(y))
    each_class = np.flatnonzero(~y.duplicated()) if _has_classes(model) else order[:0]

    def minutes(count: int) -> float:
        some = np.union1d(order[:count], each_class)
        return fits * estimate_seconds(model, x.iloc[some], y.iloc[some], **settings) / 60

    if asked is not None:
        expected = minutes(whole_number(asked, "rows", 3))
        note = f"This may take {expected:,.0f} minutes of one core. {Option('jobs')} shares that among several."
        return asked, [note] if expected > _PATIENCE else []
    rows = _FEWEST_ROWS
    minutes(rows)  # Settings that the fits would refuse are refused before anything is written.
    while rows < len(y) and minutes(rows * 3 // 2) <= _PATIENCE:
        rows = rows * 3 // 2
    if rows * 1.2 >= len(y):
        return None, []
    return rows, [
        f"Full Bayes on all {len(y):,} rows would be slow, so the study uses "
        f"{'the latest' if time else 'a seeded sample of'} {rows:,}. Give {Option('rows', len(y))} to use them all."
    ]


def _path_from(folder: Path, file: str | os.PathLike[str]) -> str:
    """A path for the config. It is relative while both lie under the current folder, which can then be moved whole."""
    path, here = Path(file).resolve(), Path.cwd().resolve()
    together = path.is_relative_to(here) and folder.resolve().is_relative_to(here)
    return Path(os.path.relpath(path, folder.resolve()) if together else path).as_posix()


def _for_toml(value: Any) -> Any:
    """A value as a config writes it: without the keys that are None, and with a table for an approximate solver."""
    if isinstance(value, Approximation):
        for name, make in APPROXIMATIONS.items():
            if value == make(value.m):
                return {name: value.m}
        raise InputError("A config holds only the size of an approximate solver. Leave out its boundary or predict.")
    if isinstance(value, Mapping):
        return {key: _for_toml(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_for_toml(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
