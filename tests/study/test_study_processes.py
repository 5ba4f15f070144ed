"""Real processes: local workers, a killed run, and a Dask cluster on loopback."""

import errno
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from unittest.mock import Mock

import pandas as pd
import psutil
import pytest
from studies import BOTH_METHODS, FIT_ALL, FIXED, wave, write_study

import gpzoo as gz
from gpzoo._runner import study as runner
from gpzoo._study import store
from gpzoo._study.cells import failure
from gpzoo._tasks.processes import Processes

pytestmark = pytest.mark.slow

# The planner traces a model's functions to identify it, and only a cell should set off what these tests put in them.
IN_A_CELL = '"make_plan" not in [frame.name for frame in traceback.extract_stack()]'

# Using this model's mean stalls the first cell that finds the file "trap".
TRAPPED = FIXED.replace("mean=0.0", "mean=gz.means.Function(zero)").replace(
    "model =",
    f"""
import os, pathlib, time, traceback
TRAP = pathlib.Path(__file__).with_name("trap")

def zero(x):
    if TRAP.exists() and {IN_A_CELL}:
        TRAP.rename(TRAP.with_name(f"sprung-{{os.getpid()}}"))
        time.sleep(600)
    return 0 * x[..., 0]

model =""",
)
WITH_TRAP = ('"smooth.py"', '"smooth.py", "trapped.py"')


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(runner, "write_report", lambda results: None)
    monkeypatch.setenv("GPZOO_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "study-workers"))


def with_trap(folder, *changes):
    (folder / "trapped.py").write_text(TRAPPED)
    (folder / "trap").touch()
    return write_study(folder, WITH_TRAP, *changes, model=FIXED)


def wait_for(find, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def caught_in(folder):
    """The id of the process that the trap holds."""
    return int(wait_for(lambda: list(folder.glob("sprung-*")))[0].name.removeprefix("sprung-"))


def test_two_jobs_from_a_script_without_a_main_guard_give_the_metrics_of_one(tmp_path):
    config = write_study(tmp_path, BOTH_METHODS, ("draws = 300", "draws = 60, mend = false"))
    (tmp_path / "script.py").write_text('import gpzoo as gz\nprint(gz.run("study.toml", jobs=2, progress=True).failed)')
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"
    assert [line for line in done.stderr.splitlines() if " of 6 fits after " not in line] == []
    two = pd.read_csv(tmp_path / "gpzoo-results/study/metrics.csv")
    pd.testing.assert_frame_equal(two, gz.run(config, out=tmp_path / "one").metrics, check_dtype=False, rtol=1e-8)


def test_the_command_starts_its_workers_before_it_imports_jax(tmp_path):
    code = """
import sys
from gpzoo._cli import main
from gpzoo._tasks.processes import Processes
Processes._spawn = lambda self: sys.exit(f"started after {sorted({'jax', 'pandas', 'matplotlib'} & set(sys.modules))}")
main()
"""
    command = [sys.executable, "-c", code, "run", write_study(tmp_path), "--jobs", "2"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.endswith("started after []\n")


def test_a_finished_study_starts_workers_only_for_new_cells(tmp_path, monkeypatch):
    gz.run(write_study(tmp_path, model=FIXED), out=tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(Processes, "_spawn", lambda self: pytest.fail("a worker was started"))
        assert gz.run(tmp_path / "study.toml", out=tmp_path / "out", jobs=2).computed == 0
    changed = gz.run(write_study(tmp_path, model=FIXED.replace("0.3", "0.4")), out=tmp_path / "out", jobs=2)
    assert (changed.computed, changed.failed) == (3, [])


def test_no_worker_gets_a_cell_when_the_folder_is_refused(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/metrics.csv").write_text("mine")
    monkeypatch.setattr(Processes, "_spawn", lambda self: Mock())
    monkeypatch.setattr(Processes, "_start", lambda *_: pytest.fail("a cell was sent"))
    with pytest.raises(gz.InputError, match=r"already holds metrics\.csv"):
        gz.run(write_study(tmp_path, model=FIXED), out=tmp_path / "out", jobs=2)


def test_cells_that_others_wait_for_run_first_and_then_the_sampled_ones(tmp_path, monkeypatch):
    ran = []

    def note(cell, *source, alone):
        ran.append((cell.settings.hyper, cell.gives_warm_start))
        return failure(RuntimeError("not run"))

    monkeypatch.setenv("GPZOO_THREADS", "1")
    monkeypatch.setattr(runner, "run_cell", note)
    gz.run(write_study(tmp_path, BOTH_METHODS), out=tmp_path / "out")
    assert ran == [("bayes", True)] + [("bayes", False)] * 2 + [("ml2", False)] * 3


def test_busy_workers_are_ended_when_the_manifest_cannot_be_written(tmp_path, monkeypatch):
    def full_disk(path):
        caught_in(tmp_path)
        raise OSError(errno.ENOSPC, "No space left on device")

    config = with_trap(tmp_path)
    monkeypatch.setattr(store, "atomic", full_disk)
    with pytest.raises(OSError, match="No space"):
        gz.run(config, out=tmp_path / "out", jobs=2)
    with pytest.raises(ProcessLookupError):
        os.kill(caught_in(tmp_path), 0)


def test_point_estimates_on_a_long_series_do_not_depend_on_the_jobs(tmp_path):
    # Long enough for BLAS and XLA to split their sums between threads.
    changes = ('"smooth.py"', '"rough_series"'), ("restarts = 2", "restarts = 1"), ("folds = 3", "folds = 4")
    forward = '"kfold"', '"forward"\nhorizon = 20'
    config = write_study(tmp_path, *changes, forward, table=wave(50_000))
    one, two = (gz.run(config, out=tmp_path / str(jobs), jobs=jobs).metrics for jobs in (1, 2))
    assert len(one.groupby("fold")) == 4
    pd.testing.assert_frame_equal(one, two, rtol=1e-11, atol=0)


def test_a_killed_run_resumes(tmp_path):
    config = with_trap(tmp_path)
    command = [sys.executable, "-c", "import gpzoo as gz; gz.run('study.toml', out='out')"]
    # On one thread the cells run in turn, so those of the first model end before the trap is reached.
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "GPZOO_THREADS": "1"}) as process:
        try:
            caught_in(tmp_path)
            with pytest.raises(gz.InputError, match="Another gpzoo run or report is writing"):
                gz.run(config, out=tmp_path / "out")
        finally:
            process.kill()
    assert json.loads((tmp_path / "out/manifest.json").read_text())["status"] == "running"
    resumed = gz.run(config, out=tmp_path / "out")
    assert (resumed.computed, resumed.failed) == (3, [])
    assert resumed.metrics.equals(gz.run(config, out=tmp_path / "clean").metrics)


def test_workers_share_the_machine_and_end_with_a_killed_run(tmp_path):
    with_trap(tmp_path)
    command = [sys.executable, "-c", "import gpzoo as gz; gz.run('study.toml', out='out', jobs=2)"]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "GPZOO_THREADS": "2"}) as process:
        try:
            worker = psutil.Process(caught_in(tmp_path))
            environment = worker.environ()
        finally:
            process.kill()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)
    assert (environment["VECLIB_MAXIMUM_THREADS"], environment["XLA_PYTHON_CLIENT_PREALLOCATE"]) == ("1", "false")


def test_a_cluster_finishes_the_study_when_a_worker_is_killed_in_a_cell(tmp_path):
    config = with_trap(tmp_path, FIT_ALL)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with ExitStack() as stack:

        def start(role, *arguments):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host", "127.0.0.1", *arguments]
            command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            environment = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(elsewhere)}
            process = stack.enter_context(subprocess.Popen(command, cwd=elsewhere, env=environment))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        file = elsewhere / "scheduler.json"
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        workers = {
            process.pid: process
            for process in (start("worker", address, "--no-nanny", "--nthreads", "1") for _ in "ab")
        }

        def take_the_files_away_and_kill_a_worker():
            pid = caught_in(tmp_path)
            for name in ("wave.csv", "smooth.py", "trapped.py"):
                (tmp_path / name).unlink()
            workers[pid].kill()

        threading.Thread(target=take_the_files_away_and_kill_a_worker, daemon=True).start()
        study = gz.run(config, out=tmp_path / "out", scheduler=address)
        assert sorted(worker.poll() is None for worker in workers.values()) == [False, True]
    assert study.failed == []
    assert [len(fit.y) for fit in study.fits.values()] == [36, 36]
    (tmp_path / "trapped.py").write_text(TRAPPED)
    local = gz.run(write_study(tmp_path, WITH_TRAP, model=FIXED), out=tmp_path / "local")
    pd.testing.assert_frame_equal(study.metrics, local.metrics, rtol=1e-8)
