"""Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_QUIET_SECONDS = 30.0
"""The time between two lines of progress in a log or a pipe."""


@contextmanager
def progress_of(label: str, total: int, unit: str, shown: bool, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yield a function, safe to call from any thread, that counts so many more of the `total` units as done."""
    if not shown or sys.stderr.isatty():
        with tqdm(desc=label, total=total, initial=done, unit=unit, disable=not shown, leave=False) as bar:
            yield bar.update
        return
    steps, finished, began = [done], threading.Event(), time.monotonic()

    def keep_reporting() -> None:
        while not finished.wait(_QUIET_SECONDS):
            line = f"{label}: {sum(steps):,} of {total:,} {unit}s after {time.monotonic() - began:.0f} s"
            print(line, file=sys.stderr, flush=True)

    threading.Thread(target=keep_reporting, daemon=True).start()
    try:
        yield steps.append
    finally:
        finished.set()
