"""Quicker imports in a process that is gpzoo's own: the command's, or a worker's."""

import gc
import importlib
import sys


def import_for_good(name: str) -> None:
    """Import a module, and keep all that exists by then from the garbage collector.

    The libraries' objects live to the end, and looking them over costs a second on the way in and again on the way out.
    """
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
        finally:
            gc.freeze()
            gc.enable()
