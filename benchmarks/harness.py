"""What a case is given: a way to run contestants in fresh processes, and a table to fill."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import environments
import numpy as np

_CONTESTANT = Path(__file__).with_name("contestant.py")
_FULL_PATIENCE = 3600.0


class Skip(Exception):
    """The case cannot run here; the message says why."""


class Case(NamedTuple):
    function: Callable
    seconds: int


def case(seconds):
    """Mark a function of a `Bench` as a case that takes about so long on two cores."""
    return lambda function: Case(function, seconds)


class Bench:
    def __init__(self, name, options):
        self.name = name
        self.smoke, self.full = options.smoke, options.full
        self.patience = _FULL_PATIENCE if self.full else self.size(options.patience, 8.0)
        self.rows, self.contestants, self.software = [], {}, {}
        self._peer_python = options.peer_python

    def size(self, real, smoke):
        return smoke if self.smoke else real

    def needs(self, *files):
        folder = os.environ.get("GPZOO_REFERENCE_DATA")
        if missing := [name for name in files if not folder or not (Path(folder) / name).is_file()]:
            raise Skip(f"GPZOO_REFERENCE_DATA does not name a folder with {', '.join(missing)}")

    def run(self, label, function, *, peer=None, variables=None, core=None, **arguments):
        """Call `function(**arguments)` in a new process with empty compilation caches, and return its dict.

        `peer` names the environment, and `core` pins the process to one core. The result gains `peak_gb`. It is kept
        in results.json under `label`, but for the keys that start with an underscore.
        """
        if peer and environments.too_old(peer, self._peer_python):
            raise Skip(f"{peer} needs Python 3.12 or later: give --peer-python, and delete any benchmarks/.venv-{peer}")
        python = environments.python(peer, self._peer_python) if peer else sys.executable
        with tempfile.TemporaryDirectory() as scratch:
            settings = {
                **{key: value for key, value in os.environ.items() if not key.startswith(("JAX_", "GPZOO_THREADS"))},
                "JAX_PLATFORMS": "cpu",
                "GPZOO_CACHE_DIR": "off",
                "NUMBA_CACHE_DIR": f"{scratch}/numba",
                "PYTENSOR_FLAGS": f"base_compiledir={scratch}/pytensor",
                **({} if core is None else {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}),
                **(variables or {}),
            }
            answer = Path(scratch) / "answer.json"
            order = {"module": function.__module__, "function": function.__name__, "arguments": arguments, "core": core}
            command = [python, _CONTESTANT, json.dumps(order), answer]
            done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            if done.returncode:
                raise RuntimeError(f"{label} ended with status {done.returncode}:\n{done.stdout[-4000:]}")
            result = json.loads(answer.read_text())
        self.software.setdefault(peer or "project", {}).update(result.pop("software"))
        self.contestants[label] = {key: _rounded(value) for key, value in result.items() if not key.startswith("_")}
        return result

    def record(self, quantity, value, unit="", basis="measured"):
        """A figure without a target."""
        self._add(quantity, "", value, unit, basis, "")

    def at_least(self, quantity, value, target, unit="", basis="measured"):
        self._add(quantity, f"≥ {_text(target, unit)}", value, unit, basis, "met" if value >= target else "MISSED")

    def at_most(self, quantity, value, target, unit="", basis="measured"):
        self._add(quantity, f"≤ {_text(target, unit)}", value, unit, basis, "met" if value <= target else "MISSED")

    def agree(self, quantity, first, second, tolerance):
        """Check that two numbers or vectors are equal, relative to the second's largest entry."""
        error = np.abs(np.subtract(first, second)).max() / np.abs(second).max()
        self.consistent(f"{quantity}: relative difference", error, tolerance)

    def consistent(self, quantity, error, tolerance):
        """Check a discrepancy that would make the timings meaningless."""
        self._add(quantity, f"≤ {tolerance:g}", error, "", "measured", "agree" if error <= tolerance else "DISAGREE")

    def _add(self, quantity, target, value, unit, basis, verdict):
        shown = {"quantity": quantity, "target": target, "measured": _text(value, unit), "basis": basis}
        self.rows.append({**shown, "verdict": verdict, "value": _rounded(float(value))})
        print("|", " | ".join([self.name, *shown.values(), verdict]), "|", flush=True)


def _text(value, unit):
    digits = 4 if 1 <= abs(value) < 1.1 else 3  # R-hat needs the fourth.
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 999.5 else f"{value:.{digits}g} {unit}".strip()


def _rounded(value):
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return [_rounded(item) for item in value] if isinstance(value, list) else value
