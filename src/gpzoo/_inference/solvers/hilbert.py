"""Hilbert-space features: each stationary kernel as a series of sines within a box."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.checks import Check, at_most
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import traced
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import AnyArray
from gpzoo._inference.solvers.base import Approximation, Covariance, Draw, Plan, Request, Saved
from gpzoo._inference.solvers.features import FeatureSpace, feature_count, feature_plan, own_features
from gpzoo._inference.solvers.low_rank import LowRank, probes
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel
from gpzoo.kernels._base import MOST_FEATURES

_KERNEL_ERROR = 0.02


@dataclass(frozen=True)
class HilbertSpace(Approximation):
    """An approximate solver for many rows in few columns, which writes each stationary kernel as a series of sines.

    This is the method of Solin and Särkkä (2020). It serves sums and products of squared exponential, Matérn, one-
    column periodic and finite-feature kernels. For n rows and M features in all it costs O(nM²). The fit warns if the
    series leaves out too much of the function, and so does a prediction.

    Args:
        m: The number of sines for each column of a kernel, so that a kernel on d columns has m^d. Short lengthscales
            and rough kernels need more. A periodic kernel takes at most 16 harmonics.
        boundary: The width of the box that the sines live on, as a multiple of the training range, about its centre. It
            is 2 by default. Long lengthscales and far forecasts need more.

    Example:
        >>> import numpy as np
        >>> import gpzoo as gz
        >>> x = np.linspace(0, 5, 40)
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(0.1), mean=0)
        >>> fit = gz.fit(model, x, np.sin(x), solver=gz.HilbertSpace(20))
        >>> fit.predict([1.6]).mean.round(1).tolist()
        [1.0]
    """

    boundary: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number(self.m, "The number of Hilbert-space features"))
        if not isinstance(self.boundary, int | float) or not 1 < self.boundary < math.inf:
            raise InputError(f"HilbertSpace's boundary must be a number above 1, not {self.boundary!r}.")

    def _rewritten(self, kernel: Kernel, x: Floats) -> Kernel:
        width = len(kernel._positions or ())
        if not kernel._shortcut("_series") or (kernel._period is not None and width > 1):
            return kernel._map(lambda part: self._rewritten(part, x))
        if self.m**width > MOST_FEATURES:
            raise InputError(
                f"HilbertSpace({self.m}) on {width} columns has {self.m}^{width} features, and the limit is "
                f"{MOST_FEATURES}. Lower m, or use gz.Inducing."
            )
        return Expansion(kernel, None, None, self.m, float(self.boundary), name=kernel.name).around(x)

    def _plan(self, request: Request, saved: Saved) -> Plan:
        count = feature_count(request)
        if not count:
            raise InputError(
                "HilbertSpace serves sums and products of squared exponential, Matérn, one-column periodic and "
                "finite-feature kernels, with at most 20,000 features in all. Use gz.Inducing for this kernel."
            )
        return feature_plan(HilbertFeatures(), request, count, f"asked for: an approximation with {count} features")


class HilbertFeatures(LowRank, FeatureSpace):
    """The feature solver on a kernel whose stationary parts are each an `Expansion`."""

    name: ClassVar[str] = "hilbert_space"
    has_weights: ClassVar[bool] = False

    def moved_to(self, kernel: Kernel, x: Array) -> Kernel:
        return kernel.around(x) if isinstance(kernel, Expansion) else kernel._map(lambda part: self.moved_to(part, x))

    def left_out(self, covariance: Covariance, kernel: Kernel, x: Array) -> Array:
        if kernel._slope_columns() is not None:
            # At worst, for Matérn 3/2, twice as many sines make up half of what is missing.
            return 2 * (_finer(kernel)._diagonal(x) - kernel._diagonal(x))

        # A series also lacks variance because it is pinned to zero at the walls of its box. That part is smooth, so the
        # data make up for it, and it is not counted here.
        def unexpanded(part: Kernel, truncated: bool) -> Kernel:
            if not isinstance(part, Expansion):
                return part._map(lambda child: unexpanded(child, truncated))
            kept = jnp.maximum(1 - part.exact._series_tail(part.half_width, part.m), 0.0) if truncated else 1.0
            exact: Kernel = part.exact._evolve(amplitude=part.exact.amplitude * jnp.sqrt(kept))
            return exact

        return unexpanded(kernel, False)._diagonal(x) - unexpanded(kernel, True)._diagonal(x)

    def checks(self, draw: Draw) -> list[Check]:
        return [*super().checks(draw), self.check_of_prior(draw)]

    def check_of_prior(self, draw: Draw) -> Check:
        """Return the one check that needs no observations."""
        error = _series_error(draw.kernel, draw.encoder.matrix())
        advice = "The features are too few (raise m), or their box is too narrow for the lengthscale (raise boundary)."
        return at_most("error in the kernel's variance", error, _KERNEL_ERROR, advice, False)

    def beyond_domain(self, draw: Draw, x: Floats) -> str:
        outside = any(part.outside(x).any() for part in draw.kernel._walk() if isinstance(part, Expansion))
        if outside or _series_error(draw.kernel, x) > _KERNEL_ERROR + _series_error(draw.kernel, draw.encoder.matrix()):
            return "Some inputs lie outside the features' domain or near its edge, and are wrong. Raise boundary."
        return ""


class Expansion(Kernel):
    """A stationary kernel as a finite series."""

    exact: Any = traced()
    centre: AnyArray = traced()
    half_width: AnyArray = traced()
    m: int
    boundary: float

    def around(self, x: AnyArray) -> "Expansion":
        """Return the series on the box that suits these training rows."""
        own = x[:, np.array(self.exact._positions)]
        low, high = own.min(0), own.max(0)
        return self._evolve(centre=(low + high) / 2, half_width=self.boundary * ((high - low) / 2 + (high == low)))

    def _gram(self, x1: Array, x2: Array) -> Array:
        return own_features(self, x1) @ own_features(self, x2).T

    def _diagonal(self, x: Array) -> Array:
        return (own_features(self, x) ** 2).sum(1)

    def _features(self, x: Array) -> AnyArray:
        return self.exact._series(self.exact._own(x) - self.centre, self.half_width, self.m)

    def outside(self, x: Floats) -> AnyArray:
        """Whether each row lies beyond the box in which the series holds."""
        beyond = (np.abs(x[:, list(self.exact._positions)] - self.centre) >= self.half_width).any(1)
        return beyond & (self.exact._period is None)


def _finer(kernel: Kernel) -> Kernel:
    return kernel._evolve(m=2 * kernel.m) if isinstance(kernel, Expansion) else kernel._map(_finer)


def _kernel_errors(kernel: Kernel, x: Array) -> Array:
    """Return the worst error in a series' variance at each row, as a share of the true one."""
    parts = [part for part in kernel._walk() if isinstance(part, Expansion)]
    errors = [jnp.abs(part._diagonal(x) / part.exact._diagonal(x) - 1) for part in parts]
    return jnp.stack([jnp.zeros(len(x)), *errors]).max(0)


def _series_error(kernel: Kernel, x: Floats) -> float:
    return float(compiled(_kernel_errors, kernel)(probes(x)).max())
