"""Messages. They go to standard error, since standard output is for results alone."""

import sys
from typing import Any

from gpzoo import InputNote


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    """Print a warning without Python's file name and line, and a note as a plain message."""
    say(str(message) if issubclass(category, InputNote) else f"Warning: {message}")
