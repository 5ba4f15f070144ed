"""Facts about the machine and the running process."""

import importlib.metadata
import os
import platform
import re
import resource
import sys
from pathlib import Path

import threadpoolctl

_PEERS = ("tinygp", "gpjax", "pymc", "pytensor", "nutpie", "statsforecast", "gpboost")
_DISTRIBUTIONS = {name: name for name in ("jax", "numpyro", "numpy", "scipy", "numba", *_PEERS)}
_DISTRIBUTIONS["sklearn"] = "scikit-learn"


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def load():
    return round(os.getloadavg()[0], 2)


def memory_gb():
    return round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9)


def describe():
    processor = _field("/proc/cpuinfo", "model name") or platform.processor()
    return f"{processor}; {cores()} cores; {memory_gb()} GB; {platform.system()} {platform.machine()}"


def software():
    """Return the versions of what this process has imported, and the kind of each BLAS with the kernel it chose."""
    versions = {name: importlib.metadata.version(name) for key, name in _DISTRIBUTIONS.items() if key in sys.modules}
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    blas = {pool["internal_api"]: pool.get("architecture", pool["version"]) for pool in pools}
    return {"python": platform.python_version(), **versions, **blas}


def describe_software(environments):
    """Return one line for what `software` found in each environment."""
    return "; ".join(
        f"{environment}: " + " ".join(f"{name}={version}" for name, version in versions.items())
        for environment, versions in environments.items()
    )


def peak_gb():
    """The peak resident memory, in units of 10⁹ bytes, of this process or of its largest finished child."""
    unit = 1 if sys.platform == "darwin" else 1024
    # On Linux ru_maxrss starts from the parent's peak; VmHWM does not.
    own = _field("/proc/self/status", "VmHWM")
    own = int(own.split()[0]) if own else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * unit / 1e9


def _field(path, name):
    found = Path(path).exists() and re.search(rf"^{name}\s*:\s*(.+)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else None
