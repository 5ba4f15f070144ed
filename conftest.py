"""Set-up for the tests in tests/ and for the examples in the docstrings of src/."""

import gc
import os
import sys
from pathlib import Path

import pytest

import gpzoo
from gpzoo._runtime import compiling
from gpzoo._runtime.process import _keep_freed_memory

os.environ.setdefault("MPLBACKEND", "Agg")
# The tests keep every core busy, so compiling in parallel gains nothing. Nor do they read a program's source lines.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
# Tests far apart share their shapes, so more compiled code is kept than a user needs.
compiling._programs = compiling._Programs(new=200, recurring=100)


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


@pytest.fixture
def long_grids(monkeypatch):
    """Have even a short grid predict by FFTs, as a long one does."""
    monkeypatch.setattr("gpzoo._inference.solvers.grid._MOST_TO_PREDICT_DENSELY", 0)


def is_unoptimised(item):
    """In most tests compiling takes longer than running, and without LLVM's optimisations they take half the time."""
    return item.get_closest_marker("optimised") is None


def pytest_collection_modifyitems(items):
    items.sort(key=is_unoptimised)


def pytest_collection_finish():
    """Tracing makes many short-lived objects, and XLA many large blocks. Spend less time on giving them back."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 10)
    _keep_freed_memory()


def pytest_runtest_setup(item):
    import jax

    wanted = is_unoptimised(item)
    if os.environ.get("JAX_DISABLE_MOST_OPTIMIZATIONS") != str(wanted):
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(wanted)  # For the processes that tests start.
        jax.config.update("jax_disable_most_optimizations", wanted)
        jax.clear_caches()  # So that no test's rounding depends on which tests ran before it.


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
