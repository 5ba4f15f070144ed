"""A point estimate on local experts: an exact posterior for each region of the table."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import LOOSE
from gpzoo._inference.setup import Setup
from gpzoo._inference.solvers.experts import Regions
from gpzoo._posterior.draws import Inspection, Posterior
from gpzoo._posterior.parts import Levels, Part
from gpzoo._runtime.threads import in_threads


class LocalPosterior(Posterior):
    """Each row has one site, which the expert of its own region gave it, and which all the experts share."""

    def __init__(self, setup: Setup, regions: Regions, theta: Floats, start: Sites | None = None) -> None:
        """`start` holds the sites, if they are known already."""
        super().__init__(setup, theta, start or setup.start)
        self.regions = regions
        self._inspected: dict[int, Inspection] = {}
        if start is None and setup.method.iterates:
            self.start = Sites(*(part[0] for part in self._everywhere.sites))

    def _on(self, rows: Indices) -> Posterior:
        expert = Posterior(self.setup.on_rows(rows), self.theta, Sites(*(part[rows] for part in self.start)))
        expert.tolerance = LOOSE
        return expert

    def in_regions(self, regions: Sequence[int]) -> list[Inspection]:
        """Return the inference at each of these regions' own rows."""

        def inspect(region: int) -> Inspection:
            own = slice(len(self.regions.own[region]))
            found = self._on(self.regions.expert(region)).inspect([0], lambda found: found)
            at_own: Inspection = jax.tree.map(lambda part: part[:, own] if part.ndim > 1 else part, found)
            return at_own

        new = [region for region in regions if region not in self._inspected]
        self._inspected.update(zip(new, in_threads(inspect, new), strict=True))
        return [self._inspected[region] for region in regions]

    @cached_property
    def _everywhere(self) -> Inspection:
        each, order = self.in_regions(range(self.regions.count)), np.argsort(np.concatenate(self.regions.own))
        by_row = [(one.leave_one_out, one.cavities, one.sites) for one in each]
        joined = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1)[:, order], *by_row)
        converged = np.all([one.converged for one in each], axis=0)
        return Inspection(np.full(1, np.nan), converged, np.zeros(1), *joined)

    def inspect(self, draws: Sequence[int] | Indices, pick: Callable[[Inspection], Any]) -> Any:
        return pick(self._everywhere)

    @cached_property
    def in_one_piece(self) -> Posterior:
        piece = self._on(self.regions.learning())
        if self.setup.method.iterates:  # With fewer rows about them, the sites differ.
            piece.start = Sites(*(part[0] for part in piece.inspect([0], lambda found: found.sites)))
        return piece

    def marginals(
        self, x: Floats, levels: Levels, part: Part | None, draws: Indices, means_only: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        regions = self.regions.of(x)

        def predict(region: int) -> list[Floats]:
            points = np.flatnonzero(regions == region)
            # Few lengths, so that the experts share their compiled code.
            filled = np.resize(points, 256 * -(-len(points) // 256) if len(points) > 64 else 64)
            found = self._on(self.regions.expert(region)).marginals(x[filled], levels, part, draws, means_only)
            return [each[:, : len(points)] for each in found]

        order = np.argsort(np.argsort(regions, kind="stable"))
        found = zip(*in_threads(predict, np.unique(regions).tolist()), strict=True)
        mean, variance, nugget = (np.concatenate(parts, axis=1)[:, order] for parts in found)
        return mean, variance, nugget

    def joint(self, x: Floats, levels: Levels, part: Part | None) -> Callable[[Indices], tuple[Floats, Floats, Floats]]:
        if self.regions.count == 1:
            return self._on(self.regions.expert(0)).joint(x, levels, part)

        def some(draws: Indices) -> tuple[Floats, Floats, Floats]:
            _, covariance, nugget = self.in_one_piece.joint(x, levels, part)(draws)
            mean, variance, _ = self.marginals(x, levels, part, draws)
            variance = np.diagonal(variance, 0, -1, -2) if self.setup.functions > 1 else variance
            ratio = variance.reshape(len(draws), -1) / np.maximum(np.diagonal(covariance, 0, 1, 2), 1e-300)
            scale = np.sqrt(np.maximum(ratio, 0))
            return mean.reshape(len(draws), -1), scale[:, :, None] * covariance * scale[:, None], nugget

        return some
