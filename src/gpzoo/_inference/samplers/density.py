"""What a sampler knows of the posterior, what it is asked for, and what it gives back."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.proposal import Mixture

Draws = dict[str, Any]
"""Arrays shaped (chain, draw, …) by name: the positions `v`, and the sampler's statistics."""


class Values(NamedTuple):
    """The density at some points. A point where it could not be computed has a log posterior of −∞."""

    log_prior: Floats
    log_posterior: Floats
    """Unnormalised: the log prior plus the log marginal likelihood."""
    details: dict[str, Any]
    """Whatever else was found at each point, which a sampler passes on with its draws."""


class Density(Protocol):
    """A posterior over unconstrained coordinates v. Points are the rows of an array."""

    modes: Mixture
    """Laplace's approximation at each mode that the optimiser found, the heaviest first."""
    cost: "Cost"
    traced: Any
    """A pytree for compiled code, whose `potential(v)` gives the negative log density and its gradient."""

    def values(self, v: Floats, careful: bool = False) -> Values:
        """With `careful`, the values that a quick method could not compute accurately are computed again."""

    def gradients(self, v: Floats) -> tuple[Floats, Floats]:
        """The log posterior and its gradient."""

    def prior_draws(self, rng: np.random.Generator, count: int) -> Floats: ...


class Cost(NamedTuple):
    """What choosing a sampler rests on. The times are for one core, and are reckoned from sizes, not measured."""

    parameters: int
    value_seconds: float
    gradient_seconds: float


class Request(NamedTuple):
    chains: int
    draws: int
    warmup: int
    target_accept: float
    seed: int
    threads: int
    progress: bool
    guide: Floats | None = None
    """Draws from a similar posterior. They may shape a start or a proposal, and never the target."""
    thrifty: bool = False
    """Whether the draws need be no better than the checks require."""


class Run(NamedTuple):
    """A sampler's draws, with the state from which it can go on."""

    draws: Draws
    state: Any
    log_weights: Floats | None = None
    """For independent proposals, their log importance weights, whose mean estimates the evidence."""
    details: dict[str, Any] | None = None
    """The `Values.details` of the draws, if the sampler has them."""


class Sampler(NamedTuple):
    """One way to sample. Each function returns new values, and changes nothing but the random generators."""

    name: str
    seconds: Callable[[Cost], float]
    """Roughly the time to a trusted posterior."""
    sample: Callable[[Any, Request], Run]
    mend: Callable[[Any, Request, Run, set[str]], tuple[Run, str] | None]
    """Given the names of the failed checks, a better run and a clause that says what was done, if anything can be."""
    description: str
    """What it does and suits, to follow its name in a sentence."""
    independent: bool = False
    """Whether it weighs independent proposals, and so gives the evidence."""
    lower: Callable[[Any, int], Any] | None = None
    """From `Density.traced` and the number of parameters to its own program, to be compiled ahead."""
    most_parameters: float = np.inf
    """Beyond this it would probably fail its checks, and is used only on request."""
    thrifty_draws: int = 500
    """The draws for each chain with which it passes its checks most cheaply."""
