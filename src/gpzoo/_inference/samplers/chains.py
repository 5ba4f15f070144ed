"""Markov chains that move by local steps: their warm-up, which pools what they learn, their draws, and mending."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.density import Density, Draws, Request, Run
from gpzoo._inference.samplers.proposal import Mixture
from gpzoo._runtime.progress import progress_of
from gpzoo._runtime.threads import in_threads


class Geometry(NamedTuple):
    """A Gaussian picture of the hyperparameters' posterior, in whose whitened coordinates the chains move."""

    centre: Any
    root: Any

    def updated(self, v: Floats, modes: Mixture) -> "Geometry":
        """A blend with the moments of these draws, shaped (chain, draw, parameter)."""
        if not v.size:
            return self
        v = v.reshape(-1, v.shape[-1])
        draws = v[modes.squares(v).argmin(0) == 0]  # The spread between modes is no guide to moving within one.
        if not draws.size:
            return self
        share = len(draws) / (len(draws) + 10.0 * v.shape[1])
        deviations = draws - draws.mean(0)
        covariance = share * deviations.T @ deviations / len(draws) + (1 - share) * self.root @ self.root.T
        return Geometry(share * draws.mean(0) + (1 - share) * self.centre, np.linalg.cholesky(covariance))


class StepSize(NamedTuple):
    """The state of dual averaging (Hoffman and Gelman 2014, section 3.2). The sizes are kept as logarithms."""

    largest: float
    now: float
    settled: float
    anchor: float
    steps: int = 0
    deficit: float = 0.0

    @classmethod
    def of(cls, value: float, largest: float) -> "StepSize":
        size = float(np.log(value))
        return cls(float(np.log(largest)), size, size, size)

    def restarted(self) -> "StepSize":
        return StepSize(self.largest, self.settled, self.settled, self.settled)

    def value(self, adapting: bool) -> float:
        return float(np.exp(self.now if adapting else self.settled))

    def adapted(self, acceptance: float, target: float) -> "StepSize":
        steps = self.steps + 1
        deficit = self.deficit + (target - acceptance - self.deficit) / (steps + 10)
        now = min(self.anchor - np.sqrt(steps) * deficit / 0.1, self.largest)
        settled = self.settled + (now - self.settled) * steps**-0.75
        return self._replace(now=now, settled=settled, steps=steps, deficit=deficit)


class Chain(NamedTuple):
    place: Any
    """Where it is, in the form that its transition keeps."""
    step_sizes: tuple[StepSize, ...]
    rng: np.random.Generator


Transition = Callable[[Chain, Geometry, float | None, int], tuple[Chain, Draws]]
"""From a chain, the geometry, an acceptance rate to adapt to (or None) and a count, to the chain after at most that
many draws, with those draws."""


class Ensemble(NamedTuple):
    """Chains that run side by side, and what they share."""

    transition: Transition
    chains: tuple[Chain, ...]
    geometry: Geometry
    target_accept: float
    proposes: bool = False
    """Whether the transition draws proposals from the geometry, which is then worth refining whenever it can be."""


def generators(request: Request) -> list[np.random.Generator]:
    return [np.random.default_rng([request.seed, 1, chain]) for chain in range(request.chains)]


def dispersed_start(density: Density, chain: int, rng: np.random.Generator) -> Floats:
    """A point further from a mode than a posterior draw would be, so that R-hat means something."""
    _, centre, root = (part[chain % len(part)] for part in density.modes)
    offset, least = (
        1.5 * root @ rng.standard_normal(centre.size),
        density.gradients(centre[None])[0] - 10 - 5 * centre.size,
    )
    points = (centre + shrink * offset for shrink in 0.5 ** np.arange(8))
    return np.asarray(next((v for v in points if density.gradients(v[None])[0] > least), centre))


def advance(ensemble: Ensemble, request: Request, steps: int, adapting: bool = False) -> Run:
    """So many more draws from every chain."""
    target, label = (ensemble.target_accept, "warming up") if adapting else (None, "sampling")
    with progress_of(label, steps * request.chains, "draw", request.progress) as count:

        def run(chain: Chain) -> tuple[Chain, Draws]:
            blocks, done = [], 0
            while done < steps:
                chain, block = ensemble.transition(chain, ensemble.geometry, target, steps - done)
                blocks.append(block)
                done += len(block["v"])
                count(len(block["v"]))
            return chain, {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

        chains, runs = zip(*in_threads(run, ensemble.chains, request.threads), strict=True)
    return Run({name: np.stack([run[name] for run in runs]) for name in runs[0]}, ensemble._replace(chains=chains))


def warm_up(ensemble: Ensemble, request: Request, steps: int, modes: Mixture) -> Ensemble:
    """The ensemble after three rounds that adapt its step sizes, with its geometry refined between them."""
    rounds = [length for length in np.diff(np.round(steps * np.array([0, 0.25, 0.6, 1])).astype(int)) if length]
    for index, length in enumerate(rounds):
        chains = [c._replace(step_sizes=tuple(size.restarted() for size in c.step_sizes)) for c in ensemble.chains]
        draws, ensemble = advance(ensemble._replace(chains=tuple(chains)), request, length, adapting=True)[:2]
        if index < len(rounds) - 1 or ensemble.proposes:
            ensemble = ensemble._replace(geometry=ensemble.geometry.updated(draws["v"][:, length // 4 :], modes))
    return ensemble


def run_longer(density: Density, request: Request, run: Run, failed: set[str]) -> tuple[Run, str] | None:
    """The chains at twice their length, up to four times the draws that were asked for."""
    ensemble, length = run.state, run.draws["v"].shape[1]
    if length >= 4 * request.draws:
        return None
    if ensemble.proposes:
        ensemble = ensemble._replace(geometry=ensemble.geometry.updated(run.draws["v"], density.modes))
    more = advance(ensemble, request, length)
    draws = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), run.draws, more.draws)
    return more._replace(draws=draws), f"each chain was run to {2 * length} draws"
