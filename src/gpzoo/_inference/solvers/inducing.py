"""Inducing points: the features are the kernel at a few inputs, whitened."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.cluster.vq import kmeans2, vq

from gpzoo._core.checks import Check, at_most
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import traced, untraced
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import AnyArray, Indices
from gpzoo._data.inputs import column_spread
from gpzoo._inference.solvers.base import Approximation, Conditioning, Covariance, Draw, Plan, Request, Saved
from gpzoo._inference.solvers.features import FeatureCovariance, feature_plan
from gpzoo._inference.solvers.low_rank import TOO_FEW, LowRank
from gpzoo._native.cholesky import lower_cholesky, solve_lower
from gpzoo.kernels import Kernel


@dataclass(frozen=True)
class Inducing(Approximation):
    """An approximate solver for many rows and any kernel, which summarises the function at m inducing points.

    The kernel is replaced by k(x, Z) k(Z, Z)⁻¹ k(Z, x'), and the marginal likelihood by the variational bound of
    Titsias (2009). The points Z are the rows nearest the centres that k-means finds. For n rows it costs O(nm²). The
    fit warns if the points leave out too much of the function.

    Args:
        m: The number of inducing points. There should be a few within each lengthscale, and more for a rough kernel.
        optimise: Whether to move the points, together with the hyperparameters, to raise the bound. That makes fewer
            points go further, and the fit several times slower. Full Bayes then samples with the points held where they
            suit the mode. False by default.

    Example:
        >>> import numpy as np
        >>> import gpzoo as gz
        >>> x = np.linspace(0, 5, 40)
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(0.1), mean=0)
        >>> fit = gz.fit(model, x, np.sin(x), solver=gz.Inducing(15))
        >>> fit.predict([1.6]).mean.round(1).tolist()
        [1.0]
    """

    optimise: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number(self.m, "The number of inducing points"))
        if not isinstance(self.optimise, bool):
            raise InputError(f"Inducing's optimise must be True or False, not {self.optimise!r}.")

    def _plan(self, request: Request, saved: Saved) -> Plan:
        points = saved["inducing"] if "inducing" in saved else request.x[inducing_rows(request.x, self.m)]
        reason = f"asked for: an approximation with {len(points)} {'optimised ' * self.optimise}inducing points"
        return feature_plan(InducingPoints(points, self.optimise), request, len(points), reason)


def inducing_rows(x: Floats, m: int) -> Indices:
    """At most m distinct rows that cover the data. The choice does not depend on the order of the rows."""
    distinct, rows = np.unique(x, axis=0, return_index=True)
    if len(rows) <= m:
        return rows
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(rows))[: max(20_000, 4 * m)]
    points = distinct[sample] / column_spread(distinct)
    points -= points[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An emptied cluster keeps its centre, which is harmless here.
        centres, _ = kmeans2(points, points[:m], iter=15, minit="matrix")
    nearest = np.unique(vq(centres, points)[0])
    spare = np.setdiff1d(np.arange(len(points)), nearest)[: m - len(nearest)]
    return np.asarray(rows[sample[np.concatenate([nearest, spare])]])


class InducingPoints(LowRank):
    points: AnyArray = traced()
    to_optimise: bool = untraced(default=False)

    name: ClassVar[str] = "inducing"

    def saved(self) -> Saved:
        return {"inducing": self.points}

    def movable_points(self) -> Floats | None:
        return self.points if self.to_optimise else None

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        # A little noise on the inducing values keeps the factor stable, and leaves the bound a bound.
        gram = kernel._gram(self.points, self.points)
        sizes = jnp.diag(gram)  # Each has its own, since several outputs may be in different units.
        lower = lower_cholesky(gram + 1e-9 * jnp.diag(jnp.where(sizes > 0, sizes, sizes.mean())))
        whiten = solve_lower(lower, jnp.eye(len(gram))).T

        def basis(part: Kernel, rows: Array) -> Array:
            return part._gram(rows, self.points) @ whiten

        covariance = FeatureCovariance(kernel, x, jitter, basis, complete=False)
        covariance.unexplained = jnp.maximum(covariance.diagonal - (covariance.phi**2).sum(1), 0.0)
        return covariance

    def left_out(self, covariance: Covariance, kernel: Kernel, x: Array) -> Array:
        return kernel._diagonal(x) - (cast(FeatureCovariance, covariance).basis(kernel, x) ** 2).sum(1)

    def checks(self, draw: Draw) -> list[Check]:
        missed = draw.evaluate(_missed)
        return [*super().checks(draw), at_most("variance missed, as a share of the noise", missed, 0.1, TOO_FEW, False)]

    def beyond_domain(self, draw: Draw, x: Floats) -> str:
        numeric = [i for i, feature in enumerate(draw.encoder.features) if not feature.coded]
        trained = draw.encoder.matrix(numeric)
        low, high = trained.min(0), trained.max(0)
        count = (np.abs(x[:, numeric] - (low + high) / 2) > 0.6 * (high - low)).any(1).sum()
        if not count:
            return ""
        return f"{count} inputs lie outside the domain of the inducing points, so they are predicted roughly."


def _missed(given: Conditioning) -> Array:
    return jnp.mean(given.covariance.unexplained / given.variance, where=given.real)
