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
from gpzoo._core.wording import counted, fold_name

if TYPE_CHECKING:
    import pandas as pd

_FOR_EVERY_FILE = ("date_order", "decimal", "timezone", "missing", "keep")
_FOR_THE_SUMMARY = ("quantiles", "components", "save_model")


def forecast(
    console: Console,
    file: str,
    y: str,
    plot: str | None = None,
    holidays: str | None = None,
    backtest: int | None = None,
    shocks: bool = False,
    **options: Any,
) -> None:
    if "horizon" not in options and not shocks:
        raise gz.InputError("Say how many steps to forecast, with --ahead N.")
    asked = {"shocks": shocks, "paths": options.get("paths"), "plot": plot, "backtest": backtest}
    flags = [f"--{name.replace('_', '-')}" for name in (*asked, *_FOR_THE_SUMMARY) if (asked | options).get(name)]
    if (shocks or "paths" in options) and len(flags) > 1:
        raise gz.InputError(f"{flags[0]} writes a table in place of the forecast, so it does not go with {flags[1]}.")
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
    options |= {"future_options": shared, "progress": True}
    if shocks or "paths" in options:
        write_csv((gz.shocks if shocks else gz.forecast_paths)(table, y, time, **options))
        return
    forecasts = gz.forecast(table, y, time, **options)
    try:
        write_csv(forecasts)
    finally:  # A reader such as `head` may close the output early.
        if plot:
            gz.plot_forecast(forecasts, table, y).savefig(plot)
            console.say(f"Drawn: {plot}")
    if backtest:
        options = {name: value for name, value in options.items() if name not in _FOR_THE_SUMMARY}
        console.say(_in_words(gz.backtest(table, y, time, origins=backtest, **options), options.get("prob", 0.95)))


def _in_words(scores: pd.DataFrame, prob: float) -> str:
    """Return a backtest's mean scores, and those of each origin if there are few."""
    mase, naive, coverage = scores[["mase", "naive_mase", "coverage"]].mean()
    summary = (
        f"Backtest of {counted(len(scores), 'forecast')}: the MASE is {mase:.3g}, against {naive:.3g} for the seasonal "
        f"naive forecast. The {100 * prob:g}% intervals held {coverage:.0%} of the values."
    )
    by_origin = scores.groupby("origin", as_index=False)[["mase", "naive_mase", "coverage"]].mean()
    shown = by_origin.to_string(index=False, float_format="{:.3f}".format)
    return f"{summary}\n{shown}" if 1 < len(by_origin) <= 12 else summary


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
