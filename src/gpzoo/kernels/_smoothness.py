"""Whether a kernel's functions have a slope, found from the formula itself, so that it holds for a user's kernel too.

Automatic differentiation cannot tell: where two rows meet, it gives a finite number for a rough kernel, and often a
wrong one for a smooth kernel that takes a square root. So three things are computed for a ladder of gaps h about a row:

    D = ∂∂'k(x − h/2, x + h/2),    G = Cov(secant over h, f'(x)),    V = Var(secant over h).

If f has a slope, all three tend to its variance as h falls. If k falls off as h^γ with γ < 2, then D/G stays at γ − 1
while G grows without bound.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels._base import Kernel
from gpzoo.kernels._slope import along

_GOLDEN = (5**0.5 - 1) / 2
_LADDER = np.append(_GOLDEN * 10.0 ** -np.arange(18), 0.0)
"""The gaps, as shares of the column's range. They are irrational, so that none is a period or a step of a grid."""
_SOUND = 14
"""The rungs above the rounding of a row's own value. The others only show whether a gap is needed at all."""
_ROWS = 32
_TOLERANCE = 1e-4
_ROUNDING = 1e-8
"""The share of k that a formula may lose to rounding."""


def _ladder(kernel: Kernel, x: Array, step: Array, gaps: Array) -> tuple[Array, ...]:
    """For each gap and row: D, G, V and k(x, x)/h²."""

    def value(first: Array, second: Array) -> Array:
        return jnp.diag(kernel._gram(first, second))

    def first_order(first: Array, second: Array) -> Array:
        return along(lambda moved: value(first, moved), second, step)

    def rung(gap: Array) -> tuple[Array, ...]:
        low, high = x - gap / 2 * step, x + gap / 2 * step
        h = ((high - low) * step).sum(1)
        # One trace of the formula serves all five pairs of rows.
        pairs = jnp.stack([low, high, low, low, high]), jnp.stack([high, x, x, low, high])
        k, first, second = jax.lax.map(
            lambda pair: (value(*pair), *jax.jvp(lambda moved: first_order(moved, pair[1]), (pair[0],), (step,))), pairs
        )
        return second[0], (first[1] - first[2]) / h, (k[3] + k[4] - 2 * k[0]) / h**2, k[3] / h**2

    found: tuple[Array, ...] = jax.lax.map(rung, gaps)
    return found


def _probes(x: Floats, position: int, trained: Floats) -> Floats:
    """A fixed number of rows across x. They are moved a little inwards, off any knot of a piecewise formula."""
    rows = x[np.argsort(x[:, position], kind="stable")[np.linspace(0, len(x) - 1, _ROWS).round().astype(int)]]
    rows[:, position] += 1e-3 * (trained.min() + _GOLDEN * np.ptp(trained) - rows[:, position])
    return np.asarray(rows)


def _follows_a_power(d: Floats, g: Floats) -> bool:
    """Whether G grows as h^(γ − 2) over two decades. A formula such as √(r² + 1e-12) is smooth only far below them."""
    power, growth = 1 - d / g, np.log10(g[1:] / g[:-1])
    steady = (np.abs(power[1:] / power[:-1] - 1) < 0.1) & (np.abs(growth / power[1:] - 1) < 0.1)
    steady &= (power[1:] > _TOLERANCE) & (power[1:] < 1.9)
    return bool((steady[1:] & steady[:-1]).any())


def safe_gap(kernels: Sequence[Kernel], x: Floats, position: int, trained: Floats) -> float | None:
    """How far apart two rows must be for the formula's automatic derivatives to be right, or None if it is rough.

    Args:
        kernels: One formula, at each of several values of its parameters.
        x: The rows at which a slope is wanted.
        position: The column along which it is wanted.
        trained: That column in the training rows.
    """
    rows, gaps = _probes(x, position, trained), (np.ptp(trained) or abs(trained[0]) or 1.0) * _LADDER
    # Beyond the rows, a formula such as min(x, x') need not be a kernel.
    seen = np.append(trained, x[:, position])
    room = np.minimum(rows[:, position] - seen.min(), seen.max() - rows[:, position])
    step = np.zeros_like(rows)
    step[:, position] = 1.0
    found = [compiled(_ladder, kernel._evolve(name=None))(rows, step, gaps) for kernel in kernels]
    everywhere, *others = (np.hstack(parts) for parts in zip(*found, strict=True))
    d, g, v, size = (part[:_SOUND] for part in (everywhere, *others))
    with np.errstate(all="ignore"):
        least = 1e-9 * np.nanmin(np.where(np.isfinite(size), np.abs(size), np.inf), axis=0) + 1e-300
        misfit = np.abs(g - d) + np.abs(everywhere[1 : _SOUND + 1] - d) + np.maximum(abs(v - g) - _ROUNDING * size, 0)
        misfit = np.nan_to_num(misfit / (np.abs(g) + least), nan=np.inf)
        # A guard against a zero distance can only hide variance, so the largest settled value is the true one.
        limit = np.where(misfit < _TOLERANCE, d, -np.inf).max(0)
        misfit = np.where(np.abs(d - limit) <= 3 * _TOLERANCE * (np.abs(limit) + least), misfit, np.inf)
        # By Cauchy and Schwarz, G² is at most V times the slope's variance.
        exceeds = g**2 > 2 * (np.abs(limit) + least) * (np.abs(v) + _ROUNDING * size)
        exceeds &= gaps[:_SOUND, None] / 2 < np.maximum(np.tile(room, len(kernels)), gaps[3])
        if not np.isfinite(limit).all() or exceeds.any() or _follows_a_power(d, g):
            return None
        best, columns = misfit.argmin(0), np.arange(misfit.shape[1])
        errors = np.nan_to_num(np.abs(everywhere - d[best, columns]) / (np.abs(limit) + least), nan=np.inf)
    closer = np.arange(len(gaps))[:, None] > best
    if (errors <= 1e-8 + 10 * misfit[best, columns])[closer].all():
        return 0.0
    worst = (misfit + errors[:_SOUND]).max(1)
    return float(gaps[worst.argmin()]) if worst.min() < 3 * _TOLERANCE else None
