"""Approximations for large data, used only when asked for. Both give features to the feature solver."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from scipy.cluster.vq import kmeans2, vq

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import traced
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._data.inputs import column_spread
from gpzoo._inference.solvers.base import Covariance, Solver
from gpzoo._inference.solvers.features import FeatureCovariance, FeatureSpace, own_features
from gpzoo.kernels import Kernel, Matern, Periodic, SquaredExponential
from gpzoo.kernels._inner_product import MOST_FEATURES

_MOST_HARMONICS = 16


@dataclass(frozen=True)
class Inducing:
    """`m` inducing points, with the variational bound of Titsias (2009). They are the rows nearest k-means centres."""

    m: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number(self.m, "The number of inducing points"))


@dataclass(frozen=True)
class HilbertSpace:
    """Sine features (Solin and Särkkä 2020): `m` for each column of a kernel, so m^d for d columns.

    They live on the training range widened `boundary` times about its centre. Long lengthscales and far forecasts need
    a wider boundary, and short lengthscales a larger m.
    """

    m: int
    boundary: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number(self.m, "The number of Hilbert-space features"))
        if not isinstance(self.boundary, int | float) or not 1 < self.boundary < math.inf:
            raise InputError(f"HilbertSpace's boundary must be a number above 1, not {self.boundary!r}.")


def inducing_rows(x: Floats, m: int) -> Any:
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
    return rows[sample[np.concatenate([nearest, spare])]]


class InducingPoints(Solver):
    points: Any = traced()

    name: ClassVar[str] = "inducing"
    estimates_error: ClassVar[bool] = True

    def saved(self) -> dict[str, Any]:
        return {"inducing": self.points}

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        # A little noise on the inducing values keeps the factor stable, and leaves the bound a bound.
        gram = kernel._gram(self.points, self.points)
        lower = jnp.linalg.cholesky(gram + 1e-9 * jnp.diag(gram).mean() * jnp.eye(len(gram)))
        whiten = solve_triangular(lower, jnp.eye(len(gram)), lower=True).T

        def basis(part: Kernel, rows: Array) -> Array:
            return part._gram(rows, self.points) @ whiten

        covariance = FeatureCovariance(kernel, x, jitter, basis, complete=False)
        covariance.unexplained = jnp.maximum(covariance.diagonal - (covariance.phi**2).sum(1), 0.0)
        return covariance


class HilbertFeatures(FeatureSpace):
    """The feature solver on a kernel that `expand` has rewritten."""

    name: ClassVar[str] = "hilbert_space"
    has_weights: ClassVar[bool] = False


class Expansion(Kernel):
    """A stationary kernel as a finite series."""

    exact: Any = traced()
    centre: Any = traced()
    half_width: Any = traced()
    m: int

    def _gram(self, x1: Array, x2: Array) -> Array:
        return own_features(self, x1) @ own_features(self, x2).T

    def _diagonal(self, x: Array) -> Array:
        return (own_features(self, x) ** 2).sum(1)

    def _features(self, x: Array) -> Array:
        own = self.exact._own(x) - self.centre
        return self._harmonics(own) if isinstance(self.exact, Periodic) else self._sines(own)

    def _sines(self, x: Array) -> Array:
        from numpyro.contrib.hsgp.laplacian import eigenfunctions, sqrt_eigenvalues

        # On the box [−1, 1]^d. The spectral density is in logs: its root has no gradient once it underflows.
        d, scale = x.shape[1], jnp.asarray(self.exact.lengthscale) / self.half_width
        square = ((sqrt_eigenvalues(1.0, self.m, d).T * scale) ** 2).sum(1)
        if isinstance(self.exact, Matern):
            nu = self.exact.nu
            normaliser = d / 2 * math.log(2 * math.pi / nu) + math.lgamma(nu + d / 2) - math.lgamma(nu)
            log_density = normaliser - (nu + d / 2) * jnp.log1p(square / (2 * nu))
        else:
            log_density = (d * math.log(2 * math.pi) - square) / 2
        weights = self.exact.amplitude * jnp.exp((log_density + jnp.log(scale).sum()) / 2)
        return jnp.asarray(eigenfunctions(x / self.half_width, 1.0, self.m) * weights)

    def _harmonics(self, x: Array) -> Array:
        orders = np.arange(min(self.m, _MOST_HARMONICS) + 1)
        turns = np.arange(256)[:, None] / 256
        shape = self.exact._evolve(amplitude=1.0, period=1.0).covariance(jnp.zeros((1, 1)), turns)[0]
        coefficients = shape @ np.cos(2 * np.pi * turns * orders) * np.where(orders, 2, 1) / len(turns)
        weights = self.exact.amplitude * jnp.sqrt(jnp.maximum(coefficients, 1e-15))
        angles = 2 * jnp.pi * x / jnp.asarray(self.exact.period) * orders
        return jnp.hstack([weights * jnp.cos(angles), (weights * jnp.sin(angles))[:, 1:]])


def expand(kernel: Kernel, x: Floats, asked: HilbertSpace) -> Kernel:
    """The bound kernel with each part that has a known series replaced by it."""
    width = len(kernel._positions or ())
    if type(kernel) not in (SquaredExponential, Matern) and not (type(kernel) is Periodic and width == 1):
        return kernel._map(lambda part: expand(part, x, asked))
    if asked.m**width > MOST_FEATURES:
        raise InputError(
            f"HilbertSpace({asked.m}) on {width} columns has {asked.m}^{width} features, and the limit is "
            f"{MOST_FEATURES}. Lower m, or use gz.Inducing."
        )
    own = x[:, list(kernel._positions)]
    half_range = np.where(np.ptp(own, axis=0) > 0, np.ptp(own, axis=0) / 2, 1.0)
    centre = (own.min(0) + own.max(0)) / 2
    return Expansion(kernel, centre, asked.boundary * half_range, asked.m, name=kernel.name)
