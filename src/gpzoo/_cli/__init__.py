"""The `gpzoo` command. Each subcommand is imported when it is run, so that `--help` and `list` are quick."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from gpzoo import InputError, InputNote, dedicate_process
from gpzoo._cli import interrupt
from gpzoo._cli.arguments import parse
from gpzoo._cli.output import say, show_warning

__all__ = ["main"]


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
    try:
        try:
            arguments = parse(argv)
            with warnings.catch_warnings():
                warnings.showwarning = show_warning
                warnings.simplefilter("always", InputNote)
                name = "run" if arguments.command == "report" else arguments.command
                module = importlib.import_module(f"gpzoo._cli.{name}")
                return int(getattr(module, f"{arguments.command}_command")(arguments))
        finally:
            sys.stdout.flush()
    except InputError as error:
        spelling = " Here that is --solver inducing:M or hilbert_space:M." if "gz.Inducing" in str(error) else ""
        spelling += " For a map it is --solver vecchia:30." if "gz.Vecchia" in str(error) else ""
        say(f"gpzoo: {error}{spelling}")
        return 2
    except BrokenPipeError:
        _drop_output()
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(" ".join([f"gpzoo: {place}{error.strerror or error}.", *getattr(error, "__notes__", [])]))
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
