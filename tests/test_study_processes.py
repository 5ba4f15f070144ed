"""Real processes: local workers, a killed run, and a Dask cluster on loopback."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack
from unittest.mock import Mock

import distributed
import pandas as pd
import psutil
import pytest
from studies import BOTH_METHODS, FIT_ALL, FIXED, wave, write_study

import gpzoo as gz
from gpzoo._runtime import identity
from gpzoo._workflow import runner
from gpzoo._workflow.study import cluster, store
from gpzoo._workflow.study.agenda import Agenda
from gpzoo._workflow.study.config import read_config
from gpzoo._workflow.study.plan import make_plan
from gpzoo._workflow.study.workers import Workers

pytestmark = pytest.mark.slow

# The planner traces a model's functions to identify it, and only a cell should set off what these tests put in them.
IN_A_CELL = '"make_plan" not in [frame.name for frame in traceback.extract_stack()]'

# Using this model's mean stalls, or ends the process, wherever the file "trap" says so.
TRAPPED = FIXED.replace("mean=0.0", "mean=gz.means.Function(zero)").replace(
    "model =",
    f"""
import os, pathlib, time, traceback
TRAP = pathlib.Path(__file__).with_name("trap")

def zero(x):
    if TRAP.exists() and {IN_A_CELL}:
        action = TRAP.read_text()
        TRAP.rename(TRAP.with_name(f"sprung-{{os.getpid()}}"))
        os._exit(9) if action == "die" else time.sleep(600)
    return 0 * x[..., 0]

model =""",
)
WITH_TRAP = ('"smooth.py"', '"smooth.py", "trapped.py"')


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(runner, "write_report", lambda results: None)
    monkeypatch.setenv("GPZOO_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "study-workers"))


def with_trap(folder, action, *changes):
    (folder / "trapped.py").write_text(TRAPPED)
    (folder / "trap").write_text(action)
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
from gpzoo._workflow.study.workers import Workers
Workers._start = lambda self: sys.exit(f"started after {sorted({'jax', 'pandas', 'matplotlib'} & set(sys.modules))}")
main()
"""
    command = [sys.executable, "-c", code, "run", write_study(tmp_path), "--jobs", "2"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.endswith("started after []\n")


def test_a_finished_study_starts_workers_only_for_new_cells(tmp_path, monkeypatch):
    gz.run(write_study(tmp_path, model=FIXED), out=tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(Workers, "_start", lambda self: pytest.fail("a worker was started"))
        assert gz.run(tmp_path / "study.toml", out=tmp_path / "out", jobs=2).computed == 0
    changed = gz.run(write_study(tmp_path, model=FIXED.replace("0.3", "0.4")), out=tmp_path / "out", jobs=2)
    assert (changed.computed, changed.failed) == (3, [])


def test_no_worker_gets_a_cell_when_the_folder_is_refused(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/metrics.csv").write_text("mine")
    monkeypatch.setattr(Workers, "_submit", lambda *_: pytest.fail("a cell was sent"))
    with pytest.raises(gz.InputError, match=r"already holds metrics\.csv"):
        gz.run(write_study(tmp_path, model=FIXED), out=tmp_path / "out", jobs=2)


def test_sampled_cells_are_sent_before_the_quick_ones(tmp_path, monkeypatch):
    sent = []

    def refuse(self, slot, cell):
        sent.append(cell.settings["hyper"])
        future = Future()
        future.set_exception(RuntimeError("not run"))
        return future

    monkeypatch.setattr(Workers, "_start", lambda self: Mock())
    monkeypatch.setattr(Workers, "_submit", refuse)
    gz.run(write_study(tmp_path, BOTH_METHODS), out=tmp_path / "out", jobs=2)
    # While the first runs, the others wait for its draws, and the second worker takes a quick cell.
    assert sent == ["bayes", "ml2", "bayes", "bayes", "ml2", "ml2"]


def test_busy_workers_are_ended_when_the_manifest_cannot_be_written(tmp_path, monkeypatch):
    def full_disk(path):
        caught_in(tmp_path)
        raise OSError(errno.ENOSPC, "No space left on device")

    config = with_trap(tmp_path, "stall")
    monkeypatch.setattr(store, "atomic", full_disk)
    with pytest.raises(OSError, match="No space"):
        gz.run(config, out=tmp_path / "out", jobs=2)
    with pytest.raises(ProcessLookupError):
        os.kill(caught_in(tmp_path), 0)


def test_a_worker_is_kept_when_its_model_takes_memory(tmp_path):
    hungry = FIXED.replace("mean=0.0", "mean=gz.means.Function(zero)").replace(
        "model =",
        f"""
import os, pathlib, sys, time, traceback
FOLDER = pathlib.Path(__file__).parent

def zero(x):
    if not hasattr(sys, "ballast") and {IN_A_CELL}:
        sys.ballast = b"x" * 400_000_000
        (FOLDER / f"worker-{{os.getpid()}}").touch()
        time.sleep(1.1)  # loky looks at a worker's memory at most once a second.
    return 0 * x[..., 0]

model =""",
    )
    assert gz.run(write_study(tmp_path, model=hungry), out=tmp_path / "out", jobs=2).failed == []
    assert len(list(tmp_path.glob("worker-*"))) == 2


def test_point_estimates_on_a_long_series_do_not_depend_on_the_jobs(tmp_path):
    # Long enough for BLAS and XLA to split their sums between threads.
    changes = ('"smooth.py"', '"rough_series"'), ("restarts = 2", "restarts = 1"), ("folds = 3", "folds = 4")
    forward = '"kfold"', '"forward"\nhorizon = 20'
    config = write_study(tmp_path, *changes, forward, table=wave(50_000))
    one, two = (gz.run(config, out=tmp_path / str(jobs), jobs=jobs).metrics for jobs in (1, 2))
    assert len(one.groupby("fold")) == 4
    pd.testing.assert_frame_equal(one, two, rtol=1e-11, atol=0)


def test_a_killed_run_resumes(tmp_path):
    config = with_trap(tmp_path, "stall")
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
    with_trap(tmp_path, "stall")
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


def test_a_worker_that_dies_costs_one_cell(tmp_path):
    study = gz.run(with_trap(tmp_path, "die"), out=tmp_path / "out", jobs=2)
    (line,) = study.failed
    assert "trapped" in line
    assert "worker process died" in line
    assert len(study.metrics.groupby(["model", "fold"])) == 5


def test_a_cluster_finishes_the_study_when_a_worker_is_killed_in_a_cell(tmp_path):
    config = with_trap(tmp_path, "stall", FIT_ALL)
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


@pytest.mark.parametrize("too_old", [False, True])
def test_a_worker_with_other_code_is_refused(tmp_path, monkeypatch, too_old):
    package = shutil.copytree(identity._PACKAGE, tmp_path / "other/gpzoo", ignore=shutil.ignore_patterns("*.pyc"))
    if too_old:
        (package / "_runtime/identity.py").unlink()
    else:
        (package / "_core/version.py").write_text(f"VERSION = {gz.__version__!r}")
    config, environment = write_study(tmp_path), {**os.environ, "PYTHONPATH": str(package.parent)}
    with ExitStack() as stack:
        local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        address = stack.enter_context(distributed.LocalCluster(n_workers=0, **local)).scheduler_address
        client = stack.enter_context(cluster.connect(address))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny", "--no-dashboard"]
        command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--local-directory", str(tmp_path)]
        stack.callback(stack.enter_context(subprocess.Popen(command, env=environment)).kill)
        # It joins after the first client has checked the cluster, and before the second does.
        late = cluster.on_cluster(Agenda(make_plan(read_config(config)).cells, store.Store(tmp_path)), client)
        assert ["not have the same gpzoo code" in outcome.record["error"] for _, outcome in late] == [True] * 3
        with pytest.raises(gz.InputError, match=r"worker at tcp://127\.0\.0\.1.* not have the same gpzoo code"):
            gz.run(config, out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


def test_an_address_where_no_scheduler_answers_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("gpzoo._workflow.study.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(gz.InputError, match="No Dask scheduler answers"):
            gz.run(write_study(tmp_path), out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
