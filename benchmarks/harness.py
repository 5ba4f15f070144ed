"""What a case is given: a way to run contestants in fresh processes, and a table to fill."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import commits
import environments
import numpy as np

ONE_THREAD = dict.fromkeys(("GPZOO_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")
_CONTESTANT = Path(__file__).with_name("contestant.py")
_FULL_PATIENCE = 3600.0


class Skip(Exception):
    """The case cannot run here; the message says why."""


class Case(NamedTuple):
    function: Callable[["Bench"], None]
    seconds: int


class Row(NamedTuple):
    """One figure of a case. Its target, and with that its verdict, may be empty."""

    quantity: str
    value: float
    unit: str
    basis: str
    target: str
    verdict: str


def case(seconds):
    """Mark a function of a `Bench` as a case that takes about so long on two cores."""
    return lambda function: Case(function, seconds)


class Bench:
    """One run of one case, under the options of run.py."""

    def __init__(self, name, options):
        self.name = name
        self.smoke = options.smoke
        self.full = options.full
        self.commit = options.commit
        self.patience = _FULL_PATIENCE if self.full else self.size(options.patience, 8.0)
        self.rows: list[Row] = []
        self.software: dict[str, dict[str, str]] = {}
        self._peer_python = options.peer_python

    def size(self, real, smoke):
        return smoke if self.smoke else real

    def needs(self, *files):
        folder = os.environ.get("GPZOO_REFERENCE_DATA")
        if missing := [name for name in files if not folder or not (Path(folder) / name).is_file()]:
            raise Skip(f"GPZOO_REFERENCE_DATA does not name a folder with {', '.join(missing)}")

    def run(self, label, function, *, peer=None, commit=None, variables=None, core=None, **arguments):
        """Call `function(**arguments)` in a new process with empty compilation caches, and return its dict.

        `peer` names the environment, `commit` another version of gpzoo to import, and `core` the one core to run on.
        `variables` are added to the process's environment. The result gains `peak_gb`.
        """
        if peer and environments.too_old(peer, self._peer_python):
            raise Skip(f"{peer} needs Python 3.12 or later: give --peer-python, and delete any benchmarks/.venv-{peer}")
        python = environments.python(peer, self._peer_python) if peer else sys.executable
        with tempfile.TemporaryDirectory() as scratch:
            settings = {
                **{key: value for key, value in os.environ.items() if not key.startswith(("JAX_", "GPZOO_THREADS"))},
                "PYTHONPATH": commits.python_path(commit or self.commit),
                "JAX_PLATFORMS": "cpu",
                "GPZOO_CACHE_DIR": "off",
                "NUMBA_CACHE_DIR": f"{scratch}/numba",
                "PYTENSOR_FLAGS": f"base_compiledir={scratch}/pytensor",
                **({} if core is None else ONE_THREAD),
                **(variables or {}),
            }
            answer = Path(scratch) / "answer.json"
            order = {"module": function.__module__, "function": function.__name__, "arguments": arguments, "core": core}
            command = [python, _CONTESTANT, json.dumps(order), answer]
            done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            if done.returncode:
                raise RuntimeError(f"{label} ended with status {done.returncode}:\n{done.stdout[-4000:]}")
            result = json.loads(answer.read_text())
        self.software.setdefault(peer or "gpzoo", {}).update(result.pop("software"))
        return result

    def record(self, quantity, value, unit="", basis="measured"):
        """Add a figure without a target."""
        self._add(Row(quantity, float(value), unit, basis, "", ""))

    def at_least(self, quantity, value, target, unit="", basis="measured"):
        self._add(Row(quantity, float(value), unit, basis, f"≥ {target:g}", "met" if value >= target else "MISSED"))

    def at_most(self, quantity, value, target, unit="", basis="measured"):
        self._add(Row(quantity, float(value), unit, basis, f"≤ {target:g}", "met" if value <= target else "MISSED"))

    def agree(self, quantity, first, second, tolerance):
        """Check that two numbers or vectors are equal, relative to the second's largest entry."""
        error = np.abs(np.subtract(first, second)).max() / np.abs(second).max()
        self.consistent(f"{quantity}: relative difference", error, tolerance)

    def consistent(self, quantity, error, tolerance):
        """Check a discrepancy that would make the timings meaningless."""
        verdict = "agree" if error <= tolerance else "DISAGREE"
        self._add(Row(quantity, float(error), "", "measured", f"≤ {tolerance:g}", verdict))

    def _add(self, row):
        self.rows.append(row)
        cells = self.name, row.quantity, f"{row.value:.4g} {row.unit}", row.basis, row.target, row.verdict
        print("|", " | ".join(cells), "|", flush=True)
