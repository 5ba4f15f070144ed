"""Refusing a job that would not fit in memory, before it starts."""

import os
from pathlib import Path

import psutil

from gpzoo._core.errors import InputError


def memory_limit() -> float:
    """The bytes that this process may use: GPZOO_MEMORY_GB, or else the machine's or its container's memory."""
    if asked := os.environ.get("GPZOO_MEMORY_GB"):
        try:
            return float(asked) * 1e9
        except ValueError:
            raise InputError(f'GPZOO_MEMORY_GB must be a number, not "{asked}".') from None
    limit = float(psutil.virtual_memory().total)
    try:  # psutil does not see a container's limit.
        return min(limit, float(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return limit


def require_memory(needed: float, what: str, instead: str) -> None:
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{what} needs about {needed / 1e9:.3g} GB of memory, and {limit / 1e9:.3g} GB is all. {instead}"
        )
