"""The Kalman filter for a sum of regressions whose coefficients drift, in pure JAX. `sweeps` is its native twin.

Each term of the kernel is Σⱼ φⱼ(x) φⱼ(x') exp(−λΔ) Σₖ cₖⱼ Δᵏ/k!, where Δ = |t − t'|. The φⱼ are its features, and
the cₖⱼ its loads. Its state has an entry for each k and j, and moves over a step by A = exp(Δ(N − λ)), where N shifts
k by one. With h = φ at k = 0 and g = cφ, the term is h(x)ᵀ A g(x') for t ≥ t', which is all that the filter needs.

The routines take these arguments, with the rows in order of time:

- `steps`: each row's time less that of the row before;
- `rates`: λ for each term;
- `table`: for each row, every term's features, or for a term of waves the cosine and sine of its angle;
- `loads`: c for every term, with j running fastest;
- `counts`: how many of each term's features are in use. Only a term of waves may use fewer than all;
- `d`, `r`: each row's noise variance, and a matrix whose columns are residuals.
"""

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.types import AnyArray
from gpzoo._native.calls import Trial
from gpzoo._native.code import Number

_Value = TypeVar("_Value", Array, Number)
_Pair = tuple[Array, Array]


class Term(NamedTuple):
    """The shape of one term."""

    order: int
    """The number of powers of Δ."""
    width: int
    """The number of features."""
    waves: bool
    """Whether they are 1, cos θ, sin θ, cos 2θ, sin 2θ and so on, of which the table holds only the first pair."""
    drifts: bool
    """If not, the order is 1 and the rate 0."""

    @property
    def columns(self) -> int:
        """How many it takes in the table."""
        return 2 if self.waves else self.width

    @property
    def size(self) -> int:
        return self.order * self.width


Terms = tuple[Term, ...]


def _split(values: Array, sizes: Sequence[int]) -> list[Array]:
    """Consecutive pieces along the last axis."""
    return [values[..., end - size : end] for end, size in zip(np.cumsum(sizes), sizes, strict=True)]


def _features(term: Term, own: AnyArray, count: Array | int, xp: ModuleType = jnp) -> AnyArray:
    if not term.waves:
        return own
    j = np.arange(term.width)
    angles = xp.arctan2(own[..., 1:], own[..., :1]) * ((j + 1) // 2) - np.pi / 2 * ((j > 0) & (j % 2 == 0))
    return xp.cos(angles) * (j < count)


def _readers(terms: Terms, row: Array, loads: Array, counts: Array) -> tuple[Array, Array]:
    """h and g for one row of the table."""
    pieces = zip(terms, _split(row, [term.columns for term in terms]), counts, strict=True)
    features = jnp.concatenate(
        [jnp.tile(_features(t, jax.lax.stop_gradient(own) if t.waves else own, n), t.order) for t, own, n in pieces]
    )
    return features * np.concatenate([np.arange(term.size) < term.width for term in terms]), features * loads


def _move(terms: Terms, rates: Array, step: Array, states: Array) -> Array:
    """A applied along the last axis."""
    moved = []
    for term, rate, own in zip(terms, rates, _split(states, [term.size for term in terms]), strict=True):
        parts = _split(own, [term.width] * term.order)
        moved += [jnp.exp(-rate * step) * part for part in shifted(parts, taylor(step, term.order), False)]
    return jnp.concatenate(moved, axis=-1)


def taylor(step: _Value, order: int) -> list[_Value]:
    """Δᵏ/k! for k from 1 to below `order`."""
    powers = [step]
    while len(powers) < order - 1:
        powers.append(powers[-1] * step * (1 / (len(powers) + 1)))
    return powers


def shifted(values: Sequence[_Value], powers: Sequence[_Value], transposed: bool) -> list[_Value]:
    """exp(ΔN), or its transpose, applied to a list with one value for each k."""
    if transposed:
        return shifted(values[::-1], powers, False)[::-1]
    return [sum(map(lambda p, v: p * v, powers, values[k + 1 :]), value) for k, value in enumerate(values)]


def _frugal_scan(step: Callable[..., tuple[_Pair, _Pair]], start: _Pair, rows: Sequence[Array]) -> list[Array]:
    """The outputs of `jax.lax.scan`, with a reverse pass that keeps only some 2√n states."""
    n = len(rows[0])
    length = math.isqrt(n - 1) + 1
    index = np.minimum(np.arange(length * -(-n // length)), n - 1).reshape(-1, length)
    stretch = jax.checkpoint(lambda state, some: jax.lax.scan(jax.checkpoint(step), state, some))
    outputs = jax.lax.scan(stretch, start, [part[index] for part in rows])[1]
    return [part.reshape(-1, *part.shape[2:])[:n] for part in outputs]


def _filter(terms: Terms, *args: Array) -> list[Array]:
    steps, rates, table, loads, counts, d, r = args

    def step(state: _Pair, row: Sequence[Array]) -> tuple[_Pair, _Pair]:
        means, explained = (_move(terms, rates, row[0], part) for part in state)
        explained = _move(terms, rates, row[0], explained.T)
        h, g = _readers(terms, row[1], loads, counts)
        cross, innovations = g - explained @ h, row[3] - means @ h
        gain = cross / (h @ cross + row[2])
        return (means + innovations[:, None] * gain, explained + cross[:, None] * gain), (h @ cross, innovations)

    start = jnp.zeros((r.shape[1], len(loads))), jnp.zeros((len(loads), len(loads)))
    return _frugal_scan(step, start, (steps, table, d, r))


_SLOPES = ((), (6, 5), (6, 5, 1, 2, 3))
"""For one, two and three passes, the arguments in which the log density is differentiated."""


def twin(terms: Terms, passes: int, *args: Array) -> tuple[Array, ...]:
    """For each row, the variance of f and the error in r when they are predicted from the earlier rows.

    With a second pass r must have one column, and the log density's derivatives in r and d follow. With a third, those
    in the rates, the table and the loads follow too.
    """

    def log_density(*args: Array) -> tuple[Array, list[Array]]:
        variances, innovations = results = _filter(terms, *args)
        return -0.5 * (jnp.log(variances + args[5]) + innovations[:, 0] ** 2 / (variances + args[5])).sum(), results

    if passes == 1:
        return tuple(_filter(terms, *args))
    slopes, results = jax.grad(log_density, _SLOPES[passes - 1], has_aux=True)(*args)
    return *results, *slopes


def trial(terms: Terms, passes: int) -> Trial:
    """A small case of `twin`, from the Gram matrix."""
    rng, time = np.random.default_rng(0), np.array([0.0, 0.4, 1.1, 1.1, 1.3])
    n, lags = len(time), np.abs(time[:, None] - time)
    rates = np.array([term.drifts * rng.uniform(0.5, 1.5) for term in terms])
    counts = [min(term.width, 19) if term.waves else term.width for term in terms]
    tables = [
        np.cos(rng.uniform(0, 6, (n, 1 if t.waves else t.width)) - t.waves * np.arange(t.columns) * np.pi / 2)
        for t in terms
    ]
    loads = [rng.uniform(0, 0.2 / len(terms) / c, (t.order, t.width)) for t, c in zip(terms, counts, strict=True)]
    features = [_features(*each, xp=np) for each in zip(terms, tables, counts, strict=True)]
    bases = [
        np.exp(-rate * lags) * np.array([lags**k / math.factorial(k) for k in range(term.order)])
        for term, rate in zip(terms, rates, strict=True)
    ]
    grams = [np.einsum("kab,kj,aj,bj->ab", *each, each[2]) for each in zip(bases, loads, features, strict=True)]
    d, r = rng.uniform(2, 3, n), rng.normal(size=(n, 2 if passes == 1 else 1))
    lower = np.linalg.cholesky(sum(grams) + np.diag(d))
    inverse, pivots = np.linalg.inv(lower @ lower.T), np.diag(lower)
    alpha = inverse @ r[:, :1]
    weights, by_table, by_loads = (alpha * alpha.T - inverse) / 2, [], []
    for term, basis, load, phi in zip(terms, bases, loads, features, strict=True):
        pulled = (weights * basis) @ phi
        by_table.append(np.zeros((n, 2)) if term.waves else 2 * (load[:, None] * pulled).sum(0))
        by_loads.append((phi * pulled).sum(1).ravel())
    by_rates = np.array(
        [-(weights * lags * gram).sum() if t.drifts else np.nan for t, gram in zip(terms, grams, strict=True)]
    )
    slopes = -alpha, np.diag(weights), by_rates, np.hstack(by_table), np.hstack(by_loads)
    arguments = np.diff(time, prepend=0), rates, np.hstack(tables), np.hstack([c.ravel() for c in loads]), counts, d, r
    return arguments, (pivots**2 - d, pivots[:, None] * np.linalg.solve(lower, r), *slopes[: len(_SLOPES[passes - 1])])
