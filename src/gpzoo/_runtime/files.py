"""Writing a file so that a reader, or a crash, finds either all of it or the file that was there before.

A write that fails raises OSError, and never InputError. That is how the command line knows which status to exit with.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once it is written whole, and is removed otherwise.

    An error in writing names `path`, since the user has never heard of the scratch file.
    """
    scratch = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.strerror and str(error.filename or scratch) == str(scratch):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # There may be no such file, or no way to reach it.
            scratch.unlink()
