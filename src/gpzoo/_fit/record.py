"""What happened in fitting."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    sampler: str | None = None
    sampler_reason: str | None = None
    backend: str | None = None
    evidence: tuple[float, float] | None = None
    """The log evidence and its standard error, if the sampler gave them."""


class Remarks(NamedTuple):
    """What one step of a fit has to say about it."""

    checks: Sequence[Check] = ()
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    mended: Sequence[str] = ()

    def then(self, *later: "Remarks") -> "Remarks":
        """These remarks, followed by later ones."""
        return Remarks(*(tuple(itertools.chain(*parts)) for parts in zip(self, *later, strict=True)))
