"""Running Markov chains side by side: warm-up that pools what they learn, the draws, and mending."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from gpzoo._core.checks import Check, sampler_checks
from gpzoo._core.parameters import Floats
from gpzoo._runtime.threads import in_threads

_MOST_MENDS = 3


class Geometry(NamedTuple):
    """A Gaussian picture of the hyperparameters' posterior, in whose whitened coordinates the chains move."""

    centre: Any
    root: Any

    def distance(self, v: Floats) -> Floats:
        """The squared length of each row, once whitened."""
        return np.asarray((np.linalg.solve(self.root, (v - self.centre).T) ** 2).sum(0))

    def updated(self, draws: Floats, trust: float) -> "Geometry":
        """A blend with the draws' own moments. The present picture counts as `trust` draws."""
        if not draws.size:
            return self
        share = len(draws) / (len(draws) + trust)
        deviations = draws - draws.mean(0)
        covariance = share * deviations.T @ deviations / len(draws) + (1 - share) * self.root @ self.root.T
        return Geometry(share * draws.mean(0) + (1 - share) * self.centre, np.linalg.cholesky(covariance))


class StepSize:
    """Dual averaging (Hoffman and Gelman 2014, section 3.2)."""

    def __init__(self, value: float, largest: float) -> None:
        self.largest = np.log(largest)
        self.now = self.settled = self.anchor = float(np.log(value))
        self.count, self.deficit = 0, 0.0

    def restart(self) -> None:
        self.now = self.anchor = self.settled
        self.count, self.deficit = 0, 0.0

    def value(self, adapting: bool) -> float:
        return float(np.exp(self.now if adapting else self.settled))

    def learn(self, acceptance: float, target: float) -> None:
        self.count += 1
        self.deficit += (target - acceptance - self.deficit) / (self.count + 10)
        self.now = min(self.anchor - np.sqrt(self.count) * self.deficit / 0.1, self.largest)
        self.settled += (self.now - self.settled) * self.count**-0.75


class Chain:
    """One chain. `advance` returns the draws `v`, perhaps the function `f`, and sample statistics, by name."""

    step_sizes: tuple[StepSize, ...]
    proposes = False
    """Whether it draws proposals from the geometry, which is then worth refining whenever the chains pause."""

    def advance(self, geometry: Geometry, target: float | None, most: int) -> dict[str, Any]:
        """From one to `most` draws, stacked. Step sizes adapt towards the acceptance rate `target`, if it is given."""
        raise NotImplementedError

    def cover(self, v: Floats, lp: Floats) -> int:
        """Let all the chains jump to and from the outlying regions that these draws visited, and count the regions."""
        return 0


@dataclass(frozen=True)
class Schedule:
    draws: int
    warmup: int
    target_accept: float
    mend: bool
    progress: bool
    threads: int


class Sampler:
    def __init__(self, chains: list[Chain], modes: list[Geometry], schedule: Schedule, names: list[str]) -> None:
        self.chains, self.modes, self.schedule, self.names = chains, modes, schedule, names
        self.geometry = modes[0]
        self.mended: list[str] = []

    def _advance(self, steps: int, target: float | None) -> dict[str, Any]:
        hidden = not (self.schedule.progress and sys.stderr.isatty())
        label = "sampling" if target is None else "warming up"
        with tqdm(total=steps * len(self.chains), desc=label, disable=hidden, leave=False) as bar:

            def run(chain: Chain) -> dict[str, Any]:
                blocks, done = [], 0
                while done < steps:
                    blocks.append(chain.advance(self.geometry, target, steps - done))
                    done += len(blocks[-1]["v"])
                    bar.update(len(blocks[-1]["v"]))
                return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

            runs = in_threads(run, self.chains, self.schedule.threads)
        return {name: np.stack([run[name] for run in runs]) for name in runs[0]}

    def _warm_up(self, steps: int, target: float) -> None:
        rounds = [length for length in np.diff(np.round(steps * np.array([0, 0.25, 0.6, 1])).astype(int)) if length]
        for index, length in enumerate(rounds):
            for size in (size for chain in self.chains for size in chain.step_sizes):
                size.restart()
            v = self._advance(length, target)["v"]
            if index < len(rounds) - 1 or self.chains[0].proposes:
                self._learn(v[:, length // 4 :])

    def _learn(self, v: Floats) -> None:
        if v.size:
            v = v.reshape(-1, v.shape[-1])
            # The spread between modes is no guide to moving within one.
            nearest = np.argmin([mode.distance(v) for mode in self.modes], axis=0)
            self.geometry = self.geometry.updated(v[nearest == 0], trust=10.0 * v.shape[1])

    def run(self) -> tuple[dict[str, Any], list[Check]]:
        """Each quantity as (chain, draw, …), and the checks on them."""
        schedule, target = self.schedule, self.schedule.target_accept
        self._warm_up(schedule.warmup, target)
        draws = self._advance(schedule.draws, None)
        while True:
            checks, length = sampler_checks(draws, self.names), draws["v"].shape[1]
            failed = {check.name for check in checks if check.required and not check.passed}
            if not schedule.mend or len(self.mended) == _MOST_MENDS:
                return draws, checks
            if "divergences" in failed and target < 0.99:
                target = 0.95 if target < 0.95 else 0.99
                self.mended.append(
                    f"After {draws['diverging'].sum()} divergences, sampled again with target_accept={target}."
                )
                self._warm_up(max(schedule.warmup // 2, 50), target)
                draws = self._advance(length, None)
            elif failed & {"R-hat", "bulk ESS", "tail ESS"} and length < 4 * schedule.draws:
                short = f"{', '.join(sorted(failed))} fell short"
                regions = self.chains[0].cover(np.concatenate(draws["v"]), draws["lp"].ravel())
                if regions and not self.mended:
                    self.mended.append(f"{short}, so sampled again with jumps to {regions} outlying regions.")
                    draws = self._advance(length, None)
                    continue
                self.mended.append(f"{short}, so each chain was run to {2 * length} draws.")
                if self.chains[0].proposes:
                    self._learn(draws["v"])
                draws = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), draws, self._advance(length, None))
            else:
                return draws, checks
