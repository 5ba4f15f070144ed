"""The order of tasks and their failures: in this process, in local workers, and on a Dask cluster on loopback."""

import os
import socket
import sys
import threading
import time
from functools import partial

import distributed
import pytest

import gpzoo as gz
from gpzoo._tasks import Task, open_pool, remote
from gpzoo._tasks.pool import InProcess, Threads


def keep_error(key, error):
    return error


def results(pool, tasks):
    return dict(pool.map(tasks, keep_error))


@pytest.fixture(scope="module")
def address():
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def processes():
    with open_pool(2, None, "gpzoo") as pool:
        yield pool


@pytest.fixture(params=["in process", "threads", "processes", "cluster"])
def pool(request):
    if request.param == "processes":
        yield request.getfixturevalue("processes")
        return
    scheduler = request.getfixturevalue("address") if request.param == "cluster" else None
    with Threads(2) if request.param == "threads" else open_pool(1, scheduler, "gpzoo") as opened:
        yield opened


@pytest.mark.slow
def test_a_task_gets_the_result_that_it_waits_for_and_an_error_stops_no_other(pool):
    tasks = {
        "square": Task(lambda seven: seven**2, after="seven"),
        "broken": Task(lambda: 1 / 0),
        "seven": Task(lambda: 7),
        "cause": Task(lambda error: type(error).__name__, after="broken"),
    }
    found = results(pool, tasks)
    assert isinstance(found.pop("broken"), ZeroDivisionError)
    assert found == {"seven": 7, "square": 49, "cause": "ZeroDivisionError"}


def test_tasks_start_by_priority_and_then_keep_to_the_program_at_hand():
    tasks = {
        "a1": Task(int, program="a"),
        "b1": Task(int, program="b"),
        "a2": Task(int, program="a"),
        "urgent": Task(int, priority=1, program="b"),
        "waits": Task(int, after="a1", priority=1, program="c"),
    }
    assert list(results(InProcess(), tasks)) == ["urgent", "b1", "a1", "waits", "a2"]


def test_a_result_is_handed_over_before_this_thread_runs_the_next_task():
    ran = []
    outcomes = InProcess().map({key: Task(partial(ran.append, key)) for key in "ab"}, keep_error)
    assert ran == []
    next(outcomes)
    assert ran == ["a"]


def test_progress_counts_the_tasks_of_an_earlier_run(monkeypatch, capsys):
    def wait_for_a_line():
        while not (printed := capsys.readouterr().err):
            time.sleep(0.01)
        return printed

    monkeypatch.setattr("gpzoo._runtime.progress._QUIET_SECONDS", 0.01)
    outcomes = InProcess().map({0: Task(wait_for_a_line)}, keep_error, label="study", unit="fit", progress=True, done=2)
    assert dict(outcomes)[0].startswith("study: 2 of 3 fits after")


@pytest.mark.slow
def test_a_worker_is_kept_when_a_task_takes_memory(processes):
    def grow():
        sys.ballast = b"x" * 400_000_000
        time.sleep(1.1)  # loky looks at a worker's memory at most once a second.
        return os.getpid()

    first = results(processes, {key: Task(grow) for key in "ab"})
    assert len(set(first.values())) == 2
    assert results(processes, {key: Task(os.getpid) for key in "ab"}) == first


@pytest.mark.slow
def test_a_worker_that_dies_or_a_task_that_cannot_be_sent_costs_one_result(processes):
    tasks = {"dies": Task(partial(os._exit, 9)), "unsent": Task(partial(id, threading.Lock()))}
    tasks |= {key: Task(lambda _: "done", after="dies") for key in "ab"}
    found = results(processes, tasks)
    assert "worker process died" in str(found.pop("dies"))
    assert "pickle" in str(found.pop("unsent"))
    assert found == {"a": "done", "b": "done"}


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["other code", "too old to know its code"])
def test_a_dask_worker_with_other_code_is_refused_on_connecting_or_with_its_first_task(address, monkeypatch, fault):
    with open_pool(1, address, "gpzoo") as pool:
        if fault == "other code":
            monkeypatch.setattr(remote, "code_identity", lambda: "the sender's")
        else:
            monkeypatch.setitem(sys.modules, "gpzoo._runtime.identity", None)
        with pytest.raises(gz.InputError, match="A worker does not have the same gpzoo code"):
            results(pool, {0: Task(int)})
    with pytest.raises(gz.InputError, match=r"worker at tcp://127\.0\.0\.1.* not have the same gpzoo code"):
        open_pool(1, address, "gpzoo")


@pytest.mark.slow
def test_an_address_where_no_scheduler_answers_is_refused(monkeypatch):
    monkeypatch.setattr("gpzoo._tasks.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(gz.InputError, match="No Dask scheduler answers"):
            open_pool(1, f"tcp://127.0.0.1:{unused.getsockname()[1]}", "gpzoo")
