"""`gpzoo compare`: write the TOML of a study on the user's file, and run it."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._cli.arguments import SAMPLER_ONLY, fit_settings, reading_options
from gpzoo._cli.output import say, write_editable
from gpzoo._cli.run import run_study
from gpzoo._cli.setup import choose_model, is_chosen, minutes_needed, read_data
from gpzoo._core.errors import InputError
from gpzoo._data.inputs import as_frame, kind_of
from gpzoo._fit.gp import GP
from gpzoo._workflow.default_model import time_column
from gpzoo._workflow.tables.options import fold_name

_PATIENCE = 15  # minutes of one core
_FEWEST_ROWS = 200


def compare_command(arguments: Namespace) -> int:
    out = Path(arguments.out)
    x, y = read_data(arguments)
    if arguments.group and not arguments.x:
        x = x.drop(columns=[name for name in x if fold_name(name) == fold_name(arguments.group)])
    model = choose_model(arguments, x, y, out / "model.py")
    if is_chosen(arguments):
        say("Each fold makes this choice afresh, from its training rows alone.")
    split = _split(arguments, as_frame(x), model)
    rows = _affordable_rows(arguments, model, x, y, forward=split["kind"] == "forward")

    data = {"path": _path_from(out, arguments.file), "x": arguments.x, "y": arguments.y, "rows": rows}
    entry = {"name": arguments.model or "auto"}
    if entry["name"].lower().endswith(".py"):
        entry = {"path": _path_from(out, arguments.model)}
    settings = fit_settings(arguments) | ({} if arguments.solver == "auto" else {"solver": arguments.solver})
    config = {
        "format": 1,
        "title": f"Empirical against full Bayes on {Path(arguments.file).name}",
        "seed": arguments.seed,
        "datasets": [data | {"options": reading_options(arguments) or None}],
        "models": [entry | {"transform": arguments.transform}],
        "methods": [
            {"hyper": "ml2"} | {key: value for key, value in settings.items() if key not in SAMPLER_ONLY},
            {"hyper": "bayes"} | settings,
        ],
    }
    path = write_editable(out / "compare.toml", f"{_toml(config)}\n[split]\n{_toml(split)}")
    say(f"To repeat or change this study: gpzoo run {path} --out {out}")
    return run_study(path, arguments)


def _affordable_rows(arguments: Namespace, model: GP, x: pd.DataFrame, y: pd.Series, forward: bool) -> int | None:
    """The rows asked for, or else as many as full Bayes can take in a short wait. None stands for all."""
    time = time_column(as_frame(x)) if forward else None
    order = np.argsort(x[time].to_numpy())[::-1] if time else np.random.default_rng(0).permutation(len(y))
    each_class = np.flatnonzero(~y.duplicated()) if model.likelihood.kind in ("binary", "classes") else order[:0]

    def minutes(count: int) -> float:
        some = np.union1d(order[:count], each_class)
        return minutes_needed(model, x.iloc[some], y.iloc[some], arguments)["bayes"] * int(arguments.folds + 1)

    if arguments.rows:
        if (expected := minutes(arguments.rows)) > _PATIENCE:
            say(f"This may take {expected:,.0f} minutes of one core. --jobs shares that among several.")
        return int(arguments.rows)
    rows = _FEWEST_ROWS
    while rows < len(y) and minutes(more := rows * 3 // 2) <= _PATIENCE:
        rows = more
    if rows * 1.2 >= len(y):
        return None
    say(
        f"Full Bayes on all {len(y):,} rows would be slow, so the study uses "
        f"{'the latest' if time else 'a seeded sample of'} {rows:,}. Give --rows {len(y)} to use them all."
    )
    return rows


def _split(arguments: Namespace, x: pd.DataFrame, model: GP) -> dict[str, Any]:
    if arguments.group and arguments.split:
        raise InputError("Give --group or --split, not both: --group is a kind of split.")
    time = time_column(x)
    classes = model.likelihood.kind in ("binary", "classes")
    kind = (
        "grouped"
        if arguments.group
        else arguments.split or ("forward" if time else "stratified" if classes else "kfold")
    )
    if arguments.horizon and kind != "forward":
        raise InputError(
            f"--horizon needs a forward split, and this one is {kind}. Add --split forward, or leave it out."
        )
    column = arguments.group
    # The study finds a sole date itself, even one that is put together from a year and a month.
    if kind == "forward" and time and [name for name in x if kind_of(x[name]) == "date"] != [time]:
        column = time
    return {"kind": kind, "folds": arguments.folds, "horizon": arguments.horizon, "column": column}


def _path_from(folder: Path, file: str) -> str:
    """Relative while both lie under the current folder, which can then be moved as a whole."""
    path, here = Path(file).resolve(), Path.cwd().resolve()
    together = path.is_relative_to(here) and folder.resolve().is_relative_to(here)
    return Path(os.path.relpath(path, folder.resolve()) if together else path).as_posix()


def _toml(table: dict[str, Any]) -> str:
    return "".join(f"{key} = {_value(value)}\n" for key, value in table.items() if value is not None)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(item)}' for key, item in value.items() if item is not None)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # JSON's strings and numbers are TOML's too, except that TOML also escapes DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
