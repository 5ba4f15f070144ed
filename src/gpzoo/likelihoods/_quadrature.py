"""∫ p(y | f) N(f | m, v) df and its moments.

Gauss–Hermite nodes under the normal fail when the likelihood is far narrower than it (large counts) or is a step on its
scale (confident classifiers). So Gauss–Legendre panels are laid where the product has its mass. Where the product is
known to be narrow, and roughly where it lies, Gauss–Hermite nodes under it do as well for a fifth of the work.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_DROP = 28.0
"""The integral stops where the integrand has fallen by this much in logs."""

_BELL = np.array([-8.0, -3.0, 0.0, 3.0, 8.0])
_RUNGS = np.array([-3.0, 0.0, 3.0, 12.0, 50.0, 250.0])
"""Panels widen steadily from a likelihood's shoulder, in units of the distance over which it falls by a nat there."""
_EVEN = np.linspace(-9, 9, 49)

LogLikelihood = Callable[[Array], Array]
Tilted = tuple[Array, Array, Array]
"""The log of the integral, and the mean and variance of the normalised product."""


def derivative(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Return the derivative of a function that acts entry by entry."""
    return lambda f: jax.jvp(function, (f,), (jnp.ones_like(f),))[1]


def _bisect(below: Callable[[Array], Array], low: Array, width: float, steps: int) -> tuple[Array, float]:
    """Halve the interval of this width above `low` in which `below` turns false. Return its lower end and its width."""

    def halve(low: Array, half: Array) -> tuple[Array, None]:
        return jnp.where(below(low + half), low + half, low), None

    return jax.lax.scan(halve, low, jnp.asarray(width / 2 ** np.arange(1, steps + 1)))[0], width / 2**steps


def summit(height: LogLikelihood, like: Array, reach: float = 14.0) -> Array:
    """Return where a function with one peak is highest, within sinh(reach) of zero. Beyond an overflow it is not."""

    def rises(t: Array) -> Array:
        slope = derivative(height)(jnp.sinh(t))
        return jnp.where(jnp.isnan(slope), t < 0, slope > 0)

    return jnp.sinh(_bisect(rises, jnp.full_like(like, -reach), 2 * reach, 30)[0])


def log_concave_edges(log_likelihood: LogLikelihood, mean: Array, sd: Array, bends: Array) -> Array:
    """Return rising panel edges, in sds from the mean, for a log-concave likelihood that bends at the f in `bends`."""

    def height(z: Array) -> Array:
        return log_likelihood(mean + sd * z) - z**2 / 2

    mode = summit(height, mean)
    top, sides = height(mode), np.array([[-1.0], [1.0]])

    def drop(t: Array) -> Array:
        return top - height(mode + sides * jnp.exp(t))

    # The product falls at least as fast as the normal, which drops by _DROP within e^2.1 of the mode.
    reach, width = _bisect(lambda t: drop(t) < _DROP, jnp.full((2, len(mean)), -16.0), 18.1, 8)
    # Interpolating keeps the edges continuous. A jump, however small its effect, could keep EP from converging.
    inner, outer = jnp.log(drop(jnp.stack([reach, reach + width])).clip(1e-300, 1e300))
    ends = sides * jnp.exp(reach + width * jnp.nan_to_num((np.log(_DROP) - inner) / (outer - inner)).clip(0, 1))
    edges = mode + jnp.stack([ends[0], ends[0] / 3, 0 * mode, ends[1] / 3, ends[1]])
    for bend in bends:  # Clipping puts it in its place, far more quickly than XLA sorts.
        edges = jnp.concatenate([edges[:1], jnp.clip((bend - mean) / sd, edges[:-1], edges[1:]), edges[-1:]])
    return edges


def general_edges(log_likelihood: LogLikelihood, mean: Array, sd: Array) -> Array:
    """Return the same for any likelihood with one peak. The product has mass under the normal, at the peak, or both."""

    def own(z: Array) -> Array:
        return log_likelihood(mean + sd * z)

    peak, sides = summit(own, mean, 3.0), np.array([[-1.0], [1.0]])
    level, start = own(peak) - 1, jnp.zeros((2, len(mean)))
    shoulders = peak + sides * _bisect(lambda t: own(peak + sides * t) > level, start, 20.0, 30)[0]
    widths = jnp.nan_to_num(1 / jnp.hypot(derivative(own)(shoulders), 1.0))
    ladders = (shoulders + sides * widths * _RUNGS[:, None, None]).reshape(-1, len(mean)).clip(-10, 10)
    around_mode = log_concave_edges(log_likelihood, mean, sd, start[:0])
    return jnp.sort(jnp.concatenate([around_mode, ladders, _BELL[:, None] + 0 * mean]), axis=0)


def normal_average(function: Callable[[Array], Array], mean: Array, variance: Array) -> Array:
    """Return the average of a smooth function of f ~ N(mean, variance). The nodes lie along f's first axis."""
    weights = np.exp(-(_EVEN**2) / 2)
    return jnp.tensordot(weights / weights.sum(), function(mean + jnp.sqrt(variance) * _EVEN[:, None]), 1)


def _moments(heights: Array, z: Array, weights: Array, mean: Array, sd: Array) -> Tilted:
    """Return the log of Σ weights × exp(heights) / √(2π), and the mean and variance of mean + sd z under its terms."""
    top = jax.lax.stop_gradient(heights.max(0))
    mass = weights * jnp.exp(heights - jnp.where(jnp.isfinite(top), top, 0.0))
    total = mass.sum(0)
    centre = (mass * z).sum(0) / total
    spread = (mass * (z - centre) ** 2).sum(0) / total
    return top + jnp.log(total / np.sqrt(2 * np.pi)), mean + sd * centre, sd**2 * spread


def integrate(log_likelihood: LogLikelihood, mean: Array, sd: Array, edges: Array) -> Tilted:
    """Return the log of the integral, and the mean and variance of the normalised product. The edges must rise."""
    # For derivatives the panels stay with the narrower factor: they move with a narrow normal, and else keep their f.
    edges, in_f = jax.lax.stop_gradient((edges, mean + sd * edges))
    edges = jnp.where(sd > 1, (in_f - mean) / sd, edges)
    half = jnp.diff(edges, axis=0)[:, None] / 2
    z = (edges[:-1, None] + half * (1 + _NODES[:, None])).reshape(-1, len(mean))
    weights = (half * _WEIGHTS[:, None]).reshape(z.shape)
    return _moments(log_likelihood(mean + sd * z) - z**2 / 2, z, weights, mean, sd)


def integrate_near(log_likelihood: LogLikelihood, mean: Array, sd: Array, centre: Array, width: Array) -> Tilted:
    """Return what `integrate` does, several times as quickly, for a product that is close to N(centre, width²)."""
    z = jnp.asarray(_HERMITE_NODES[:, None])
    f = centre + width * z
    heights = log_likelihood(f) + (z**2 - ((f - mean) / sd) ** 2) / 2
    return _moments(heights, z, width / sd * _HERMITE_WEIGHTS[:, None], centre, width)
