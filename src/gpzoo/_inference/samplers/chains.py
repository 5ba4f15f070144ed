"""Markov chains that move by local steps: their warm-up, which pools what they learn, and their draws."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.base import LONGEST, Density, Draws, Request, Run, Sampler
from gpzoo._inference.samplers.proposal import Mixture
from gpzoo._runtime.progress import progress_of
from gpzoo._runtime.threads import in_threads


class Geometry(NamedTuple):
    """A normal approximation to the hyperparameters' posterior, in whose whitened coordinates the chains move."""

    centre: Floats
    root: Floats

    def updated(self, v: Floats, modes: Mixture) -> "Geometry":
        """Return a blend with the moments of these draws, shaped (chain, draw, parameter)."""
        if not v.size:
            return self
        v = v.reshape(-1, v.shape[-1])
        draws = v[modes.squares(v).argmin(0) == 0]  # The spread between modes says nothing of moving within one.
        if not draws.size:
            return self
        share = len(draws) / (len(draws) + 10.0 * v.shape[1])
        deviations = draws - draws.mean(0)
        covariance = share * deviations.T @ deviations / len(draws) + (1 - share) * self.root @ self.root.T
        return Geometry(share * draws.mean(0) + (1 - share) * self.centre, np.linalg.cholesky(covariance))


class StepSize:
    """A step size that adapts by dual averaging of its logarithm (Hoffman and Gelman 2014, section 3.2)."""

    def __init__(self, value: float, largest: float) -> None:
        self._settled = float(np.log(value))
        self._largest = float(np.log(largest))
        self.restart()

    def restart(self) -> None:
        self._now = self._anchor = self._settled
        self._steps = 0
        self._deficit = 0.0

    def value(self, adapting: bool) -> float:
        return float(np.exp(self._now if adapting else self._settled))

    def adapt(self, acceptance: float, target: float) -> None:
        self._steps += 1
        self._deficit += (target - acceptance - self._deficit) / (self._steps + 10)
        self._now = min(self._anchor - np.sqrt(self._steps) * self._deficit / 0.1, self._largest)
        self._settled += (self._now - self._settled) * self._steps**-0.75


class Chain(Protocol):
    step_sizes: tuple[StepSize, ...]

    def advance(self, geometry: Geometry, target_accept: float | None, most: int) -> Draws:
        """Make at most so many draws. The step sizes adapt to `target_accept`, unless it is None."""


@dataclass
class _Ensemble:
    """Chains that run side by side, and the geometry that they share."""

    chains: Sequence[Chain]
    geometry: Geometry
    modes: Mixture
    request: Request

    def advance(self, steps: int, target_accept: float | None = None) -> Draws:
        label = "sampling" if target_accept is None else "warming up"
        with progress_of(label, steps * len(self.chains), "draw", self.request.progress) as count:

            def run(chain: Chain) -> Draws:
                blocks = []
                done = 0
                while done < steps:
                    blocks.append(chain.advance(self.geometry, target_accept, steps - done))
                    done += len(blocks[-1]["v"])
                    count(len(blocks[-1]["v"]))
                return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

            runs = in_threads(run, self.chains, self.request.threads)
        return {name: np.stack([run[name] for run in runs]) for name in runs[0]}

    def refine(self, v: Floats) -> None:
        self.geometry = self.geometry.updated(v, self.modes)

    def warm_up(self, steps: int, target_accept: float, refine_last: bool) -> None:
        """Adapt the step sizes in three rounds, and refine the geometry between them."""
        rounds = [length for length in np.diff(np.round(steps * np.array([0, 0.25, 0.6, 1])).astype(int)) if length]
        for index, length in enumerate(rounds):
            for chain in self.chains:
                for step_size in chain.step_sizes:
                    step_size.restart()
            draws = self.advance(length, target_accept)
            if index < len(rounds) - 1 or refine_last:
                self.refine(draws["v"][:, length // 4 :])


class Markov(Sampler):
    """A subclass gives the chains. After divergences they run again with shorter steps, and otherwise for longer."""

    warms_up = True
    proposes: ClassVar[bool] = False
    """Whether the chains draw proposals from the geometry, which is then worth refining whenever it can be."""

    @abstractmethod
    def start(self, density: Density, geometry: Geometry, rngs: list[np.random.Generator]) -> Sequence[Chain]:
        """Return a chain for each random generator."""

    def runs(self, density: Density, request: Request) -> Iterator[Run]:
        geometry = Geometry(density.modes.centres[0], density.modes.roots[0])
        rngs = [np.random.default_rng([request.seed, 1, chain]) for chain in range(request.chains)]
        ensemble = _Ensemble(self.start(density, geometry, rngs), geometry, density.modes, request)
        target_accept, length = request.target_accept, request.draws
        ensemble.warm_up(request.warmup, target_accept, self.proposes)
        draws = ensemble.advance(length)
        yield Run(draws)
        while True:
            if np.any(draws.get("diverging", False)):
                if target_accept >= 0.99:
                    return
                target_accept = 0.95 if target_accept < 0.95 else 0.99
                ensemble.warm_up(max(request.warmup // 2, 50), target_accept, self.proposes)
                draws = ensemble.advance(length)
                yield Run(draws, f"the chains were run again with a target_accept of {target_accept}")
            elif length < LONGEST * request.draws:
                if self.proposes:
                    ensemble.refine(draws["v"])
                more = ensemble.advance(length)
                draws = {name: np.concatenate([draws[name], more[name]], axis=1) for name in draws}
                length *= 2
                yield Run(draws, f"each chain was run to {length} draws")
            else:
                return


def dispersed_start(density: Density, chain: int, rng: np.random.Generator) -> Floats:
    """Return a point further from a mode than a posterior draw would be, so that R-hat means something."""
    _, centre, root = (part[chain % len(part)] for part in density.modes)
    offset = 1.5 * root @ rng.standard_normal(centre.size)
    least = density.gradients(centre[None])[0] - 10 - 5 * centre.size
    points = (centre + shrink * offset for shrink in 0.5 ** np.arange(8))
    return np.asarray(next((v for v in points if density.gradients(v[None])[0] > least), centre))
