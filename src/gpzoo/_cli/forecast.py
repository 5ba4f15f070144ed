"""`gpzoo forecast`."""

import re
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import gpzoo as gz
from gpzoo._cli.arguments import reading_options
from gpzoo._cli.output import say
from gpzoo._cli.predict import for_csv

_PICTURES = (".png", ".svg", ".pdf")
_PASSED_ON = ("period", "freq", "model", "hyper", "prob", "seed", "jobs", "scheduler", "history", "save_model")
_FOR_EVERY_FILE = ("date_order", "decimal", "timezone", "missing", "keep")


def forecast_command(arguments: Namespace) -> int:
    if arguments.plot:
        _check_picture(Path(arguments.plot))
    gz.keep_compiled()
    reading = reading_options(arguments)
    shared = {name: value for name, value in reading.items() if name in _FOR_EVERY_FILE}
    table = _read(arguments.file, arguments.series, reading)
    holidays = arguments.holidays
    if holidays and (Path(holidays).is_file() or re.search(r"\.\w+$", holidays)):  # "CH-St. Gallen" is no file.
        holidays = gz.read_table(holidays, **shared)
    forecasts = gz.forecast(
        table,
        arguments.y,
        arguments.time,
        arguments.series,
        horizon=arguments.ahead,
        holidays=holidays,
        future=arguments.future,
        future_options=shared,
        negative=arguments.negative,
        components=arguments.components,
        progress=True,
        **{name: getattr(arguments, name) for name in _PASSED_ON},
    )
    try:
        for_csv(forecasts.copy(), []).to_csv(sys.stdout, index=False, lineterminator="\n")
    finally:  # A reader such as `head` may close the output early.
        if arguments.plot:
            gz.plot_forecast(forecasts, table, arguments.y).savefig(arguments.plot)
            say(f"Drawn: {arguments.plot}")
    return 0


def _read(path: str, series: list[str] | None, options: dict[str, Any]) -> pd.DataFrame:
    """The file. Labels of series that look like numbers, such as 007, are read again letter for letter."""
    with warnings.catch_warnings(record=True) as notes:
        table = gz.read_table(path, **options)
    wanted = {_plain(name) for name in series or []}
    if coded := [name for name in table if _plain(name) in wanted and table[name].dtype.kind in "iuf"]:
        return gz.read_table(path, **options | {"text": [*options.get("text", []), *coded]})
    for note in notes:
        warnings.warn(note.message, stacklevel=1)
    return table


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ")


def _check_picture(path: Path) -> None:
    """Before any work, refuse a path that cannot take the picture, and make its folder."""
    if path.suffix.lower() not in _PICTURES:
        raise gz.InputError(f"--plot {path} must end in {', '.join(_PICTURES[:-1])} or {_PICTURES[-1]}.")
    if path.is_dir():
        raise gz.InputError(f"--plot {path} is a folder. Give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
