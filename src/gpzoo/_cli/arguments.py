"""The command line's grammar."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import gpzoo
from gpzoo import InputError

_PICTURES = (".png", ".svg", ".pdf")
_READING = (
    *("separator", "decimal", "date_order", "timezone", "encoding", "sheet", "header", "names", "missing", "keep"),
    *("text", "number", "time", "fill_missing", "ignore_case"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isascii() and text.isdigit() and int(text) >= least):
            raise argparse.ArgumentTypeError(f'expected a whole number of {least} or more, not "{text}"')
        return int(text)

    return convert


def _probability(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'expected a number between 0 and 1, not "{text}"')


class _Columns(argparse.Action):
    """Names as `a,b`, as `a b`, or by giving the option again."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option_string: object = None
    ) -> None:
        names = [name.strip() for value in values for name in value.split(",")]
        if not all(names):
            raise argparse.ArgumentError(self, "a name is empty")
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *names])


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file (each is needed only where the file does not tell)").add_argument
    add("--separator", metavar="CHAR", help='one character, "tab" or "space"')
    add("--decimal", metavar="MARK", help='"." or ","')
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="how to read 03/04/2021")
    add("--timezone", metavar="NAME", help="the zone of the file's times, such as Europe/Paris")
    add("--encoding", metavar="NAME", help="for text that is not UTF-8, UTF-16 or Windows-1252")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--header", type=_at_least(1), metavar="LINE", help="the line that names the columns")
    add("--names", action=_Columns, nargs="+", metavar="NAMES", help="names for a file with no header, as a,b,c")
    add("--missing", action="append", metavar="VALUE", help='a word or number that means "missing"; may be repeated')
    add("--keep", action="append", metavar="VALUE", help='a value such as NA or -999 that does not mean "missing"')
    add("--text", action=_Columns, nargs="+", metavar="COLUMNS", help="columns to take letter for letter, as labels")
    add("--ignore-case", action="store_true", help="take labels that differ only in letter case for one")


def _add_data_and_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a CSV, TSV, whitespace, xlsx, Parquet or FASTA file")
    add("--y", required=True, metavar="COLUMN", help="the column to predict")
    add("--x", action=_Columns, nargs="+", metavar="COLUMNS", help="the inputs, as a,b,c (default: every other column)")
    add("--model", metavar="NAME_OR_PY", help="a zoo model or a model file (default: chosen from the data)")
    add("--time", metavar="COLUMN", help="the input that is the time (default: dates, or a column named like time)")
    add("--number", action=_Columns, nargs="+", metavar="COLUMNS", help="plain numbers: not the time, or groups")
    add("--drop-missing", action="store_false", dest="fill_missing", help="drop rows that lack an input")
    add("--fill-missing", action="store_true", help="fill it, even in new rows if these have no gaps")
    add("--transform", choices=["log", "none"], help="the scale of y (default: chosen from the data)")
    add = parser.add_argument_group("inference").add_argument
    add("--latent", choices=["exact", "laplace", "ep", "mcmc"], help="default: the likelihood's own")
    add(
        "--solver",
        type=lambda name: name.lower().replace("-", "_"),
        help="an exact one by name, or an approximation: inducing:200, for a map vecchia:30, or else "
        "optimised_inducing:M, hilbert_space:M or local_experts:M",
    )
    add("--seed", type=_at_least(0), metavar="N", help="default: 0")
    add("--restarts", type=_at_least(1), metavar="N", help="starting points for the optimiser")
    add(
        "--sampler",
        choices=["auto", "nuts", "population", "emulator", "particles"],
        help="for full Bayes (default: auto)",
    )
    add("--chains", type=_at_least(1), metavar="N", help="default: 4")
    add("--draws", type=_at_least(1), metavar="N", help="draws in each chain")
    add("--warmup", type=_at_least(1), metavar="N", help="warm-up steps in each chain")
    add("--target-accept", type=_probability, metavar="P", help="the sampler's acceptance target")
    _add_reading(parser)


def _add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=_at_least(1), metavar="N", help="local processes (default: 1)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="send the fits to a Dask cluster instead")


def _steps(text: str) -> list[float]:
    try:
        return [] if text == "none" else [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f'expected steps such as 12 or 24,168, or none, not "{text}"') from None


def _probabilities(text: str) -> list[float]:
    return [_probability(part) for part in text.split(",")]


def _bounds(text: str) -> tuple[float | None, float | None]:
    try:
        lower, upper = (None if end.strip().lower() in ("", "none") else float(end) for end in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f'expected two ends such as 0,100 or 0,none, not "{text}"') from None
    return lower, upper


def _add_forecasting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a table with a row for each series and time")
    add("--y", required=True, metavar="COLUMN", help="the column to forecast")
    add("--time", metavar="COLUMN", help="the time (default: dates, or a column named like time)")
    add("--series", action=_Columns, nargs="+", metavar="COLUMNS", help="labels that tell series apart, as a,b")
    add(
        "--ahead",
        dest="horizon",
        type=_at_least(1),
        metavar="N",
        help="the steps to forecast (required, but for --shocks)",
    )
    add("--freq", metavar="STEP", help="a pandas offset such as B or 15min, or a number (default: the data's own)")
    add("--prob", type=_probability, metavar="P", help="of the interval (default: 0.95)")
    add("--plot", metavar="FILE", help="draw history, forecast and interval, as PNG, SVG or PDF")
    add("--components", action="store_true", help="add a column for what each term contributes, and plot it")
    _add_workers(parser)
    add = parser.add_argument_group("other answers").add_argument
    add("--quantiles", type=_probabilities, metavar="PS", help="add a column for each, as 0.1,0.9")
    add("--total", type=_at_least(1), metavar="N", help="forecast the sum of each N steps")
    add("--sum-over", action=_Columns, nargs="+", metavar="COLUMNS", help="add the series over these of their labels")
    add("--backtest", type=_at_least(1), metavar="N", help="also say how the forecast would have done from N origins")
    add("--paths", type=_at_least(1), metavar="N", help="write N simulated futures, in place of the forecast")
    add("--shocks", action="store_true", help="write the likely outliers and shifts, in place of the forecast")
    add = parser.add_argument_group("the model").add_argument
    add("--period", type=_steps, metavar="STEPS", help="seasons in steps, as 12 or 24,168, or none (default: found)")
    add("--holidays", metavar="CODE_OR_FILE", help="a country such as US or GB-ENG, or a table of dates and names")
    add("--future", metavar="FILE", help="inputs known in advance: their values at the steps to come")
    add("--negative", action="store_true", help="let a series go below zero, though it never has")
    add("--bounds", type=_bounds, metavar="LOW,HIGH", help="keep y within these, as 0,100 or 0,none or --bounds=-5,5")
    add("--no-pool", dest="pool", action="store_false", help="do not let the panel teach the prior")
    add("--history", type=_at_least(1), metavar="N", help="fit the latest N rows of each series (default: 3,000)")
    add("--save-model", metavar="PY", help="write a lone series' model to a file that you can edit")
    add("--model", metavar="NAME_OR_PY", help="a zoo model or a model file (default: chosen for each series)")
    add("--hyper", choices=["bayes", "ml2", "map", "loo"], help="default: bayes")
    add("--seed", type=_at_least(0), metavar="N", help="default: 0")
    _add_reading(parser)


def parse(argv: Sequence[str] | None) -> tuple[str, dict[str, Any], list[argparse.Action]]:
    """Return the command, the arguments that were given to it, and the flags in which it words its advice.

    A flag that is left out is absent from the arguments, so that each default is the library's own.
    """
    parser = _Parser(
        prog="gpzoo",
        description="Gaussian-process models, fitted by empirical or by full Bayes.",
        epilog="Start with `gpzoo run co2`, or with `gpzoo compare FILE --y COLUMN --out DIR` for your own data.",
    )
    parser.add_argument("--version", action="version", version=f"gpzoo {gpzoo.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, argument_default=argparse.SUPPRESS)

    command("list", "list the zoo's models, data sets and experiments")

    run = command("run", "run an experiment and write its report")
    run.add_argument("experiment", metavar="NAME_OR_TOML", help="an experiment of the zoo, or a config file")
    run.add_argument("--out", metavar="DIR", help="default: gpzoo-results/NAME")
    _add_workers(run)

    report = command("report", "draw a report again from what a run saved")
    report.add_argument("folder", metavar="DIR")

    compare = command("compare", "compare empirical and full Bayes on your own file")
    _add_data_and_model(compare)
    compare.add_argument("--out", required=True, metavar="DIR", help="for the report, and the TOML that repeats it")
    _add_workers(compare)
    add = compare.add_argument_group("folds").add_argument
    add("--split", choices=["forward", "kfold", "stratified"], help="default: forward in time, stratified for classes")
    add("--group", metavar="COLUMN", help="keep rows that share this column's value in one fold")
    add("--folds", type=_at_least(1), metavar="N", help="default: 5")
    add("--horizon", type=_at_least(1), metavar="N", help="time steps that each forward fold forecasts")
    add("--rows", type=_at_least(3), metavar="N", help="use only this many rows: the latest, or a seeded sample")
    add = compare.add_argument_group("baselines (naive forecasts, or the mean and a linear model)").add_argument
    add("--season", type=_at_least(1), metavar="N", help="time steps in a season (default: from the dates)")
    add("--no-baselines", action="store_false", dest="standard_baselines", help="leave them out")

    fit = command("fit", "fit one model to your own file")
    _add_data_and_model(fit)
    fit.add_argument("--hyper", choices=["bayes", "ml2", "map", "loo"], help="default: bayes, or map on large data")
    fit.add_argument("--exposure", metavar="COLUMN", help="the time or size over which each count in y was made")
    fit.add_argument("--plot", metavar="FILE", help="draw the effects of the columns that matter, as PNG, SVG or PDF")
    fit.add_argument("--out", required=True, metavar="FIT.nc", help="where to save the fit")

    predict = command("predict", "predict from a saved fit, as CSV on standard output")
    predict.add_argument("saved", metavar="FIT.nc")
    predict.add_argument("file", nargs="?", metavar="FILE", help="a table of inputs")
    predict.add_argument("--ahead", dest="horizon", type=_at_least(1), metavar="N", help="or forecast the next N steps")
    predict.add_argument("--freq", metavar="STEP", help="for --ahead: a pandas offset such as B or 15min, or a number")
    predict.add_argument("--prob", type=_probability, metavar="P", help="of the interval (default: 0.95)")
    predict.add_argument("--component", action="append", metavar="NAMES", help="predict these terms of the kernel: a,b")
    predict.add_argument("--derivative", metavar="COLUMN", help="predict the function's slope along this column")
    predict.add_argument("--model", metavar="PY", help="the model file, if the fit holds a function or class of yours")
    _add_reading(predict)

    _add_forecasting(command("forecast", "forecast one series or many, as CSV on standard output"))

    given = vars(parser.parse_args(argv))
    name = given.pop("command")
    # Advice on a saved fit is followed by fitting again.
    advising = [predict, fit] if name == "predict" else [commands.choices[name]]
    return name, given, [action for one in advising for action in one._actions if action.option_strings]


def take_reading(given: dict[str, Any]) -> dict[str, object]:
    """Remove the options of `read_table` from a command's arguments, and return them."""
    return {name: given.pop(name) for name in _READING if name in given}


def check_picture(path: Path) -> None:
    """Before any work, refuse a path that cannot take the picture, and make its folder."""
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"--plot {path} must end in {', '.join(_PICTURES[:-1])} or {_PICTURES[-1]}.")
    if path.is_dir():
        raise InputError(f"--plot {path} is a folder. Give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
