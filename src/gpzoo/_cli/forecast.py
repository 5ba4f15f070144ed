"""`gpzoo forecast`."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpzoo as gz
from gpzoo._cli.arguments import check_picture, take_reading
from gpzoo._cli.console import Console
from gpzoo._cli.predict import write_csv
from gpzoo._core.wording import fold_name

if TYPE_CHECKING:
    import pandas as pd

_FOR_EVERY_FILE = ("date_order", "decimal", "timezone", "missing", "keep")


def forecast(
    console: Console, file: str, y: str, plot: str | None = None, holidays: str | None = None, **options: Any
) -> None:
    if plot:
        check_picture(Path(plot))
    gz.keep_compiled()
    time = options.get("time")
    reading = take_reading(options)
    shared = {name: value for name, value in reading.items() if name in _FOR_EVERY_FILE}
    table = _read(file, options.get("series", []), reading)
    if holidays:
        is_file = Path(holidays).is_file() or re.search(r"\.\w+$", holidays)  # "CH-St. Gallen" is no file.
        options["holidays"] = gz.read_table(holidays, **shared) if is_file else holidays
    forecasts = gz.forecast(table, y, time, future_options=shared, progress=True, **options)
    try:
        write_csv(forecasts)
    finally:  # A reader such as `head` may close the output early.
        if plot:
            gz.plot_forecast(forecasts, table, y).savefig(plot)
            console.say(f"Drawn: {plot}")


def _read(path: str, series: list[str], options: dict[str, Any]) -> pd.DataFrame:
    """Read the file. Labels of series that look like numbers, such as 007, are read again letter for letter."""
    with warnings.catch_warnings(record=True) as notes:
        table = gz.read_table(path, **options)
    wanted = set(map(fold_name, series))
    if coded := [name for name in table if fold_name(name) in wanted and table[name].dtype.kind in "iuf"]:
        return gz.read_table(path, **options | {"text": [*options.get("text", []), *coded]})
    for note in notes:
        warnings.warn(note.message, stacklevel=1)
    return table
