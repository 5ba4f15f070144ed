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


def log_concave_edges(log_likelihood: LogLikelihood, mean: Array, sd: Array, bends: Array) -> Array:
    """Return rising panel edges, in sds from the mean, for a log-concave likelihood that bends at the f in `bends`."""

    def height(z: Array) -> Array:
        return log_likelihood(mean + sd * z) - z**2 / 2

    mode = jnp.sinh(_bisect(lambda t: derivative(height)(jnp.sinh(t)) > 0, jnp.full_like(mean, -14.0), 28.0, 30)[0])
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
