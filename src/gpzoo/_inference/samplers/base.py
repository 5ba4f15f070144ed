"""What a sampler knows of the posterior, what it is asked for, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np
from jax.stages import Lowered

from gpzoo._core.parameters import Floats
from gpzoo._core.types import PyTree
from gpzoo._inference.samplers.proposal import Mixture

Draws: TypeAlias = dict[str, Floats]
"""Arrays shaped (chain, draw, …) by name: the positions `v`, and the sampler's statistics."""

LONGEST = 4
"""Chains that fail a check are doubled until they have this many times the draws that were asked for."""


class Values(NamedTuple):
    """The density at some points. A point where it could not be computed has a log posterior of −∞."""

    log_prior: Floats
    log_posterior: Floats
    """Unnormalised: the log prior plus the log marginal likelihood."""
    details: dict[str, Floats]
    """Whatever else was found at each point, which a sampler passes on with its draws."""


class Design(NamedTuple):
    """Points, as rows, with a log density and its gradient at each. A surrogate learns from them."""

    v: Floats
    values: Floats
    gradients: Floats


class Cost(NamedTuple):
    """What choosing a sampler rests on. The times are for one core, and are reckoned from sizes, not measured."""

    parameters: int
    value_seconds: float
    gradient_seconds: float


class Density(Protocol):
    """A posterior over unconstrained coordinates v. Points are the rows of an array."""

    modes: Mixture
    """Laplace's approximation at each mode that the optimiser found, the heaviest first."""
    cost: Cost
    traced: PyTree
    """For compiled code. Its `potential(v)` gives the negative log density and its gradient."""

    def values(self, v: Floats, careful: bool = False) -> Values:
        """With `careful`, the values that a quick method could not compute accurately are computed again."""

    def gradients(self, v: Floats) -> tuple[Floats, Floats]:
        """Return the log posterior and its gradient."""

    def prior(self, v: Floats) -> tuple[Floats, Floats]:
        """Return the log prior and its gradient, which cost next to nothing."""

    def prior_draws(self, rng: np.random.Generator, count: int) -> Floats: ...


class Request(NamedTuple):
    chains: int = 4
    draws: int = 500
    warmup: int = 150
    target_accept: float = 0.8
    seed: int = 0
    threads: int = 1
    progress: bool = False
    warm_start: Floats | None = None
    """Draws from a similar posterior. They may shape a start or a proposal, and never the target."""
    scored_only: bool = False
    """Whether the fit is scored and then dropped, so that its draws need be no better than the checks require."""
    is_thrifty: bool = False
    """Whether its length was left open and it may run again, so that a first run may try fewer points than draws."""


class Run(NamedTuple):
    draws: Draws
    remedy: str = ""
    """A clause that says what was done to improve on the run before, if there was one."""
    log_weights: Floats | None = None
    """For independent proposals, their log importance weights, whose mean estimates the evidence."""
    details: Draws | None = None
    """The `Values.details` of the draws, if the sampler has them."""
    by_chain: bool = False
    """Whether the weights of one chain's proposals share an error."""


class Sampler(ABC):
    """One way to sample. A new one is a subclass, and a line in `SAMPLERS`."""

    name: ClassVar[str]
    description: ClassVar[str]
    """What it does and suits, to follow its name in a sentence."""
    warms_up: ClassVar[bool] = False
    """Whether it takes `warmup` and `target_accept`."""
    gives_evidence: ClassVar[bool] = False
    """Whether its runs have `log_weights`."""
    least_parameters: ClassVar[int] = 0
    most_parameters: ClassVar[float] = np.inf
    """Outside these bounds another sampler is surer to pass its checks, and this one is used only on request."""
    scoring_draws: ClassVar[int] = 500
    """The draws for each chain with which it passes its checks most cheaply."""
    fallback: ClassVar["Sampler | None"] = None
    """The sampler that may take over if all of this one's runs fail."""

    def suits(self, cost: Cost) -> bool:
        return self.least_parameters <= cost.parameters <= self.most_parameters

    @abstractmethod
    def seconds(self, cost: Cost) -> float:
        """Return roughly the time to a trusted posterior."""

    @abstractmethod
    def runs(self, density: Density, request: Request) -> Iterator[Run]:
        """Yield a run, and then, for as long as the caller finds that a check fails, any better ones."""

    def programs(self, traced: PyTree, size: int) -> list[Lowered]:
        """Return its own programs, to be compiled ahead, for a `Density.traced` with this number of parameters."""
        return []
