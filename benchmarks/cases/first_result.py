"""What a newcomer waits for: whole processes, from the interpreter's start to its exit, with no compiled code kept.

Python's own bytecode is kept, as it is in any installed package.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time

import commits
from commits import RELEASED
from harness import case

AIRLINE = commits.ROOT / "datasets" / "airline" / "data.csv"


def process(arguments, repeats, first=None):
    """The median times of Python with these arguments, after a run with them or with `first` has made the bytecode."""
    runs = []
    with tempfile.TemporaryDirectory() as bytecode:
        settings = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        for given in [first or arguments, *[arguments] * repeats]:
            with tempfile.TemporaryDirectory() as folder:
                settings |= {"PYTHONPYCACHEPREFIX": bytecode, "NUMBA_CACHE_DIR": folder, "MPLBACKEND": "Agg"}
                before = sum(os.times()[2:4])
                start = time.perf_counter()
                subprocess.run([sys.executable, *given], cwd=folder, env=settings, check=True)
                runs.append((time.perf_counter() - start, sum(os.times()[2:4]) - before))
    return dict(zip(("seconds", "cpu_seconds"), map(statistics.median, zip(*runs[1:], strict=True)), strict=True))


def command(arguments):
    """The times of one long run of `gpzoo` with these arguments."""
    return process(["-m", "gpzoo", *arguments], 1, ["-c", "import arviz_plots, gpzoo as gz; gz.fit, gz.run, gz.plots"])


def _now_and_then(bench, contestant, **options):
    now, then = (bench.run(commit or "gpzoo", contestant, commit=commit, **options) for commit in (None, RELEASED))
    bench.record("whole process", now["seconds"], "s")
    bench.record("CPU time", now["cpu_seconds"], "s")
    return now, then


@case(seconds=90)
def readme_example(bench):
    """The README's first Python example, in CPU time over that of importing JAX, NumPyro and pandas."""
    example = re.findall(r"```python\n(.*?)```", (commits.ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[0]
    now, then = _now_and_then(bench, process, arguments=["-c", example], repeats=bench.size(3, 1))
    imports = bench.run("imports", process, arguments=["-c", "import jax, numpyro, pandas"], repeats=bench.size(3, 1))
    bench.at_most("CPU time, over the imports'", now["cpu_seconds"] / imports["cpu_seconds"], 2, "×")
    bench.record(f"the same at {RELEASED}", then["cpu_seconds"] / imports["cpu_seconds"], "×")


@case(seconds=80)
def first_forecast(bench):
    """`gpzoo forecast` of the airline passengers, two years ahead, against the last release."""
    arguments = ["-m", "gpzoo", "forecast", str(AIRLINE), "--y", "passengers", "--ahead", "24"]
    now, then = _now_and_then(bench, process, arguments=arguments, repeats=bench.size(3, 1))
    bench.at_most(f"CPU time, over that of {RELEASED}", now["cpu_seconds"] / then["cpu_seconds"], 0.5, "×")


@case(seconds=280)
def co2_command(bench):
    """`gpzoo run co2` with its 64 origins, against the last release. A smoke run times `gpzoo list` instead."""
    now, then = _now_and_then(bench, command, arguments=bench.size(["run", "co2"], ["list"]))
    bench.at_most(f"CPU time, over that of {RELEASED}", now["cpu_seconds"] / then["cpu_seconds"], 0.5, "×")
    bench.at_most("peak memory", now["peak_gb"], 1.5, "GB")
