"""Which code this is. The version number cannot say, since the code also changes between releases."""

import hashlib
from functools import cache
from pathlib import Path

from gpzoo._core.errors import InputError

_PACKAGE = Path(__file__).parents[1]


@cache
def code_identity() -> str:
    """Return a hash of the package's Python source, which is the same for a wheel and a checkout, on any system."""
    digest = hashlib.sha256()
    for parts in sorted(path.relative_to(_PACKAGE).parts for path in _PACKAGE.rglob("*.py")):
        # Only a wheel holds the zoo inside the package, and an editor may leave hidden files that are no modules.
        if parts[0] != "_zoo" and not any(part.startswith(".") for part in parts):
            # Reading as text evens out the line endings, which git changes on Windows.
            digest.update("\0".join([*parts, _PACKAGE.joinpath(*parts).read_text("utf-8"), ""]).encode())
    return digest.hexdigest()[:16]


def other_code(worker: str) -> InputError:
    """The error for a worker, so described, whose results could differ from those of the process that it serves."""
    return InputError(
        f"{worker} does not have the same gpzoo code as the process that sends it work, so its results could differ. "
        "Install the same release or commit of gpzoo on every worker, and start the workers again."
    )
