"""The first release, as a contestant: its source is taken from git history, and goes first on a process's path."""

import io
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import Skip

COMMIT = "d844ff0"


@contextmanager
def first_release():
    """Yield the environment variables under which `import gpzoo` finds the first release."""
    folders = ["src", "models", "datasets", "experiments"]
    archive = subprocess.run(["git", "archive", COMMIT, *folders], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        raise Skip(f"needs a git clone that holds {COMMIT}")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
        yield {"PYTHONPATH": f"{folder}/src"}
