"""The `gpzoo` command, which alone spells flags and exit statuses.

Each subcommand is a function whose keywords are the flags that were given. None imports pandas or JAX before it runs,
so that `--help` and `list` are quick.
"""

import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence

from gpzoo import InputError, InputNote, dedicate_process
from gpzoo._cli import fit, forecast, interrupt, predict, study
from gpzoo._cli.arguments import parse
from gpzoo._cli.console import Console

__all__ = ["main"]

_COMMANDS: dict[str, Callable[..., int | None]] = {
    "list": study.list_zoo,
    "run": study.run,
    "report": study.report,
    "compare": study.compare,
    "fit": fit.fit,
    "predict": predict.predict,
    "forecast": forecast.forecast,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else the process's own, and return its exit status.

    The status is 0 when done, 1 if a fit or a write failed, 2 for bad input, 130 after Ctrl-C, and 141 if the reader of
    the output closed it early.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # "CO₂" must not be fatal on a narrow console
    if argv is None:  # The process is the command's own.
        interrupt.answer_ctrl_c()
        dedicate_process()
    console = Console()
    try:
        try:
            command, given, flags = parse(argv)
            console = Console(flags)
            with warnings.catch_warnings():
                warnings.showwarning = console.warn
                warnings.simplefilter("always", InputNote)
                return _COMMANDS[command](console, **given) or 0
        finally:
            sys.stdout.flush()
    except InputError as error:
        console.say(f"gpzoo: {error}")
        return 2
    except BrokenPipeError:
        _drop_output()
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        console.say(" ".join([f"gpzoo: {place}{error.strerror or error}.", *getattr(error, "__notes__", [])]))
        _drop_output()
        return 1
    except BaseException:
        if not interrupt.pressed.is_set():
            raise
        return interrupt.STATUS


def _drop_output() -> None:
    """Python flushes standard output again as it exits, which would fail aloud."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())
