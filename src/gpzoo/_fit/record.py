"""What happened in fitting."""

from dataclasses import dataclass
from typing import Any

from gpzoo._core.checks import Check


@dataclass(frozen=True)
class Record:
    """What happened in fitting, as plain data. It is saved with the fit."""

    solver_reason: str
    jitter: float
    chains: int
    log_marginal_likelihood: float | None
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    mended: tuple[str, ...]
    flat_directions: tuple[str, ...]
    optima: tuple[dict[str, float], ...]
    settings: dict[str, Any]
