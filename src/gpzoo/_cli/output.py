"""Messages, and the small files that the commands leave for the user to edit."""

import hashlib
import itertools
import sys
from pathlib import Path

from gpzoo._core.errors import InputError
from gpzoo._runtime.files import atomic


def say(message: str) -> None:
    """Standard output is for results alone."""
    print(message, file=sys.stderr, flush=True)


def _signed(text: str) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{text}\n# Written by gpzoo, which replaces this file only while it is unedited ({digest}).\n"


def _is_unedited(path: Path) -> bool:
    if not path.is_file():
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _signed(text.rpartition("\n# Written by gpzoo")[0])


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Give another --out.") from error


def write_editable(path: Path, text: str) -> Path:
    """Write a Python or TOML file, and return its path: a numbered one if the user's own work has this name."""
    names = itertools.chain([path], (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2)))
    free = next(name for name in names if not name.is_symlink() and (not name.exists() or _is_unedited(name)))
    make_folder(free.parent)
    with atomic(free) as scratch:
        scratch.write_text(_signed(text), encoding="utf-8")
    return free
