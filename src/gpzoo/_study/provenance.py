"""The software and the git state that a run used."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

from gpzoo._core.version import VERSION
from gpzoo._runtime.identity import code_identity

_PACKAGES = ("jax", "jaxlib", "numpyro", "numpy", "scipy", "pandas", "xarray", "arviz-stats", "arviz-plots")


def versions() -> dict[str, str]:
    found = {name: metadata.version(name) for name in _PACKAGES}
    return {"gpzoo": VERSION, "gpzoo source": code_identity(), "python": platform.python_version(), **found}


def git_state(folder: Path) -> dict[str, Any] | None:
    """The commit of the repository around `folder`, and whether tracked files differ from it."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=30).stdout

    try:
        return {"commit": git("rev-parse", "HEAD").strip(), "dirty": bool(git("status", "--porcelain", "-uno"))}
    except (OSError, subprocess.SubprocessError):
        return None
