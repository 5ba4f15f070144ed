"""What gpzoo asks of the garbage collector and of the C allocator."""

import gc
import os
import platform
import subprocess
import sys

import pytest

import gpzoo as gz

# After `gpzoo list`, a thread fills and frees 48 MB six times, and prints the page faults of the last five.
REFILL = """
import resource, sys, threading
from gpzoo._cli import main

def refill():
    bytearray(b"x") * 48_000_000
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(5):
        bytearray(b"x") * 48_000_000
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

sys.argv = ["gpzoo", "list"]
main()
threading.Thread(target=refill).start()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.parametrize(
    ("variables", "reused"),
    [
        ({}, True),
        ({"GPZOO_THREADS": "1"}, True),
        ({"MALLOC_ARENA_MAX": "4"}, False),
        ({"GLIBC_TUNABLES": "glibc.malloc.arena_max=4"}, False),
    ],
)
def test_the_command_reuses_large_blocks_unless_the_user_has_tuned_malloc(variables, reused):
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    output = subprocess.check_output([sys.executable, "-c", REFILL], env=plain | variables, text=True)
    # Fresh memory faults at least once for each huge page of 2 MB.
    assert (int(output.split()[-1]) < 5 * 22) == reused


def test_the_collector_keeps_running_while_a_table_is_read(tmp_path, monkeypatch):
    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    calls = []
    for name in ("disable", "enable", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_, name=name: calls.append(name))
    assert gz.read_table(tmp_path / "table.csv").to_dict("list") == {"x": [1], "y": [2]}
    assert calls == []
