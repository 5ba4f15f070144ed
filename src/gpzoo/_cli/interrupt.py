"""Make Ctrl-C stop the process promptly and quietly, wherever it lands."""

import os
import signal
import sys
import threading

STATUS = 130
_GRACE_SECONDS = 5

pressed = threading.Event()


def answer_ctrl_c() -> None:
    """Install a handler that raises KeyboardInterrupt, and ends the process if it is still there a little later.

    The exception alone is not enough: JAX's callbacks swallow or wrap it, and a compiling thread outlasts it.
    """
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _stop)


def _stop(*_: object) -> None:
    # Every file is written atomically, so leaving at once loses nothing that was finished.
    if pressed.is_set():
        os._exit(STATUS)
    pressed.set()
    os.write(2, b"\ngpzoo: interrupted.\n")
    sys.unraisablehook = lambda _: None
    backstop = threading.Timer(_GRACE_SECONDS, os._exit, [STATUS])
    backstop.daemon = True
    backstop.start()
    raise KeyboardInterrupt
