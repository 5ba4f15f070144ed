"""The small Python and TOML files that gpzoo leaves for the user to edit, and never overwrites once edited."""

import hashlib
import itertools
from pathlib import Path

from gpzoo._runtime.files import atomic


def write_editable(path: Path, text: str) -> Path:
    """Write a file and return its path, which has a number added if the user's own work has this name."""
    names = itertools.chain([path], (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2)))
    free = next(name for name in names if not name.is_symlink() and (not name.exists() or _is_unedited(name)))
    free.parent.mkdir(parents=True, exist_ok=True)
    with atomic(free) as scratch:
        scratch.write_text(_signed(text), encoding="utf-8")
    return free


def _signed(text: str) -> str:
    """The text, and a last line with its digest, from which a later edit can be told."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{text}\n# Written by gpzoo, which replaces this file only while it is unedited ({digest}).\n"


def _is_unedited(path: Path) -> bool:
    if not path.is_file():
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _signed(text.rpartition("\n# Written by gpzoo")[0])
