"""Whether an approximate solver has enough features for the lengthscales found, and covers the inputs predicted at."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import Floats, bind
from gpzoo._data.inputs import column_spread
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import Problem
from gpzoo._inference.solvers.approximate import Expansion, HilbertSpace
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel

_KERNEL_ERROR = 0.02


def _misfit(problem: Problem, theta: Array, sites: Sites) -> tuple[Array, Array]:
    """Standardised residuals, and the variance that the features miss as a share of the noise."""
    method = problem.at(problem.layout.values(theta))
    sites = method.given(sites)
    alpha = method.covariance.factor(sites.variance).solve(sites.mean - method.mean)
    return alpha * jnp.sqrt(sites.variance), method.total(method.covariance.unexplained / sites.variance)


def _kernel_errors(kernel: Kernel, x: Array) -> Array:
    """For each row, the worst error in a series' variance there, as a share of the true one."""
    parts = [part for part in kernel._walk() if isinstance(part, Expansion)]
    errors = [jnp.abs(part._diagonal(x) / part.exact._diagonal(x) - 1) for part in parts]
    return jnp.stack([jnp.zeros(len(x)), *errors]).max(0)


def _series_error(posterior: Posterior, x: Floats) -> float:
    kernel = bind(posterior.problem.kernel, posterior.setup.layout.values(np.median(posterior.theta, axis=0)))
    ends = np.concatenate([x.argmin(0), x.argmax(0), np.linspace(0, len(x) - 1, 256).astype(int)])
    return float(compiled(_kernel_errors, kernel)(x[ends]).max())


def _neighbour_correlation(x: Floats, residuals: Floats) -> tuple[float, int]:
    points, rows = np.unique(x / column_spread(x), axis=0, return_index=True)
    if len(rows) < 10:
        return 0.0, 1
    asked = np.random.default_rng(0).permutation(len(rows))[:2000]
    nearest = KDTree(points).query(points[asked], k=2, eps=0.5)[1][:, 1]
    return float(np.nan_to_num(np.corrcoef(residuals[rows[asked]], residuals[rows[nearest]])[0, 1])), len(asked)


def feature_checks(posterior: Posterior) -> list[Check]:
    setup, draw = posterior.setup, len(posterior) // 2
    x = setup.encoder.matrix()
    residuals, missed = compiled(_misfit, posterior.problem)(posterior.theta[draw], posterior.sites(draw))
    # With too few features the fit lengthens the lengthscale and calls the rest noise, which only the residuals show.
    correlation, count = _neighbour_correlation(x, setup.in_row_order(residuals))
    too_few = "The features are too few for the lengthscales of these data. Raise m."
    checks = [
        at_most("correlation of neighbouring residuals", correlation, max(0.15, 4.5 / np.sqrt(count)), too_few, False)
    ]
    if isinstance(setup.asked, HilbertSpace):
        advice = (
            "The features are too few (raise m), or their domain is too narrow for the lengthscale (raise boundary)."
        )
        return [
            *checks,
            at_most("error in the kernel's variance", _series_error(posterior, x), _KERNEL_ERROR, advice, False),
        ]
    return [*checks, at_most("variance missed, as a share of the noise", missed / setup.n, 0.1, too_few, False)]


def domain_warnings(posterior: Posterior, x: Floats) -> tuple[str, ...]:
    setup = posterior.setup
    outside: Any = np.zeros(len(x), bool)
    if isinstance(setup.asked, HilbertSpace):
        for part in posterior.problem.kernel._walk():
            if isinstance(part, Expansion):
                outside |= part.outside(x)
        near_edge = _series_error(posterior, x) > _KERNEL_ERROR + _series_error(posterior, setup.encoder.matrix())
        if outside.any() or near_edge:
            return ("Some inputs lie outside the features' domain or near its edge, and are wrong. Raise boundary.",)
    elif not isinstance(setup.asked, str):
        numeric = [i for i, feature in enumerate(setup.encoder.features) if not feature.coded]
        trained = setup.encoder.matrix(numeric)
        low, high = trained.min(0), trained.max(0)
        outside = (np.abs(x[:, numeric] - (low + high) / 2) > 0.6 * (high - low)).any(1)
        if outside.any():
            return (
                f"{outside.sum()} inputs lie outside the domain of the inducing points, so they are predicted roughly.",
            )
    return ()
