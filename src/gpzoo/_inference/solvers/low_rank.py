"""What inducing points and Hilbert-space features share: the checks that their features are enough."""

from typing import ClassVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import column_spread
from gpzoo._inference.solvers.base import Conditioning, Covariance, Draw, Solver
from gpzoo.kernels import Kernel
from gpzoo.kernels._slope import Slope

TOO_FEW = "The features are too few for the lengthscales of these data. Raise m."
_LEFT_OUT = 0.1
"""Leaving out this share of the posterior variance moves a latent sd by about 5%."""
_SLOPE_PROBES = 16


class LowRank(Solver):
    """A solver that replaces the kernel by a few features."""

    estimates_error: ClassVar[bool] = True

    def left_out(self, covariance: Covariance, kernel: Kernel, x: Array) -> Array:
        """Return the prior variance of the function, or of a slope, that no data could explain at each row of x."""
        raise NotImplementedError

    def beyond_domain(self, draw: Draw, x: Floats) -> str:
        """Return a warning if the features do not reach these inputs, and otherwise nothing."""
        raise NotImplementedError

    def checks(self, draw: Draw) -> list[Check]:
        x = draw.encoder.matrix()
        # With too few features the fit lengthens the lengthscale and calls the rest noise. Only residuals show that.
        correlation, count = _neighbour_correlation(x, draw.in_row_order(draw.evaluate(_standardised_residuals)))
        most, share = max(0.15, 4.5 / np.sqrt(count)), draw.evaluate(_left_out_shares, draw.kernel, probes(x)).mean()
        advice = "The features are too few for so much data, so the function's sd is not right. Raise m."
        return [
            at_most("correlation of neighbouring residuals", correlation, most, TOO_FEW, required=False),
            at_most("variance left out, as a share of the posterior's", share, _LEFT_OUT, advice, required=False),
        ]

    def doubts(self, draw: Draw, x: Floats, slope: Kernel | None) -> list[str]:
        if beyond := self.beyond_domain(draw, x):
            return [beyond]
        share = draw.evaluate(_left_out_shares, draw.kernel, probes(x)).max()
        if share > _LEFT_OUT:
            return [
                f"At some inputs the approximation leaves out a variance {share:.2g} times the posterior's, so the "
                "function's sd is not right there. Raise m, or use an exact solver."
            ]
        if slope is None:
            return []
        # A slope weighs the high frequencies more, so features that suffice for the function may be too few for it.
        rows = x[np.linspace(0, len(x) - 1, _SLOPE_PROBES).astype(int)]
        share = np.nan_to_num(draw.evaluate(_left_out_shares, slope, rows)).max()
        if share <= _LEFT_OUT:
            return []
        return [
            f"At some inputs the approximation leaves out a variance {share:.2g} times that of the slope, so its sd is "
            "not right there. A slope needs more features than the function does. Raise m, or use an exact solver."
        ]


def probes(x: Floats) -> Floats:
    """Return a fixed number of rows that stand for x: those at the ends of each column, and an even sample."""
    return np.asarray(x[np.concatenate([x.argmin(0), x.argmax(0), np.linspace(0, len(x) - 1, 256).astype(int)])])


def _standardised_residuals(given: Conditioning) -> Array:
    return given.covariance.factor(given.variance).solve(given.residual) * jnp.sqrt(given.variance)


def _left_out_shares(given: Conditioning, kernel: Kernel, x: Array) -> Array:
    x = kernel.marked(x) if isinstance(kernel, Slope) else x
    variance = given.covariance.predictor(given.residual, given.variance)(kernel, x, False)[1]
    return cast(LowRank, given.solver).left_out(given.covariance, kernel, x) / jnp.maximum(variance, 1e-300)


def _neighbour_correlation(x: Floats, residuals: Floats) -> tuple[float, int]:
    points, rows = np.unique(x / column_spread(x), axis=0, return_index=True)
    if len(rows) < 10:
        return 0.0, 1
    asked = np.random.default_rng(0).permutation(len(rows))[:2000]
    nearest = KDTree(points).query(points[asked], k=2, eps=0.5)[1][:, 1]
    return float(np.nan_to_num(np.corrcoef(residuals[rows[asked]], residuals[rows[nearest]])[0, 1])), len(asked)
