"""Set-up for the tests in tests/ and for the examples in the docstrings of src/."""

import os
import sys
from pathlib import Path

import pytest

import gpzoo

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference files that the project may not redistribute."""
    folder = os.environ.get("GPZOO_REFERENCE_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    reason = "GPZOO_REFERENCE_DATA does not name the folder of reference data"
    if folder or os.environ.get("GPZOO_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(request):
    """Share compiled code between workers, subprocesses and runs, and keep it out of the user's own cache."""
    folder = request.config.rootpath / ".pytest_cache" / "compiled"
    os.environ.setdefault("GPZOO_CACHE_DIR", str(folder))
    gpzoo.keep_compiled()


def pytest_itemcollected(item):
    if isinstance(item, pytest.DoctestItem):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def isolated_example(request):
    """Run a docstring's example in an empty folder, and undo what it may leave behind in the process."""
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    import jax

    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    yield
    jax.config.update("jax_enable_x64", False)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
