"""The source of any commit of gpzoo, for a new process to import. `None` stands for this checkout as it is."""

import functools
import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_PACKAGED = ("src", "models", "datasets", "experiments")
EDITED = "+edits"
RELEASED = "e00a913"
"""The last release, which some targets are shares of."""


def name(commit: str | None) -> str:
    """Return the commit's short hash, which for a checkout whose package has uncommitted changes ends in `EDITED`."""
    found = _git("rev-parse", "--verify", "--short=7", f"{commit or 'HEAD'}^{{commit}}", about=commit).decode().strip()
    is_edited = commit is None and _git("status", "--porcelain", "--", *_PACKAGED, about=commit)
    return found + EDITED if is_edited else found


def python_path(commit: str | None) -> str:
    """Return the value of PYTHONPATH under which `import gpzoo` finds that commit."""
    return str(Path(ROOT if commit is None else _extracted(commit).name, "src"))


@functools.cache
def _extracted(commit: str) -> tempfile.TemporaryDirectory[str]:
    """Write the commit's files to a folder, which the cache keeps alive until this process ends."""
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(fileobj=io.BytesIO(_git("archive", commit, *_PACKAGED, about=commit))) as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def _git(*arguments: str, about: str | None) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise SystemExit(f"git cannot read the commit {about or 'HEAD'} in {ROOT}: {done.stderr.decode().strip()}")
    return done.stdout
