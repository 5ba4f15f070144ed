"""A cheap stand-in for a log likelihood of many parameters: small neural networks, taught its values and gradients.

Most directions of such a posterior are still the prior's. The prior is known, so only the likelihood is learned, and a
network's first layer finds the few directions that it depends on. Which those are changes from one region to the next,
as one term of a kernel takes over from another, and an interpolant with one set of lengthscales cannot follow that.

The networks learn log(1 + fall / scale), where the fall is from the greatest value seen, which tames the likelihood's
cliffs. They start from different weights, so they disagree where they have seen nothing.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats
from gpzoo._core.types import AnyArray
from gpzoo._inference.samplers.base import Design
from gpzoo._runtime.compiling import by_rows, compiled

_Layers: TypeAlias = list[tuple[AnyArray, AnyArray]]
"""Each layer's weights and biases, in 32 bits. Their rounding changes only the proposal, and never the posterior."""

_CAPACITY = 4096
"""The most points that it learns from. A design is padded to this length, so that its code is compiled once."""
_NETWORKS, _HIDDEN = 3, (56, 56, 56)
_SCALE = 20.0
"""In nats. A point that has fallen much further says little more than that the likelihood is low there."""
_LEAST_STEPS, _MOST_STEPS, _BATCH = 1000, 5000, 64
_RATE = 0.01
_AT_ONCE = 256


class Surrogate(NamedTuple):
    centre: AnyArray
    spread: AnyArray
    emphasis: AnyArray
    """How much each parameter seems to matter, from 0 to 1. It scales the inputs, so the rest start out ignored."""
    top: AnyArray
    layers: _Layers

    @classmethod
    def untrained(cls, design: Design, rng: np.random.Generator) -> "Surrogate":
        """Return networks with random weights, whose inputs are scaled to this design."""
        low, centre, high = np.quantile(design.v, [0.16, 0.5, 0.84], axis=0)
        spread = (high - low) / 2 + 1e-12
        slopes = np.median(np.abs(design.gradients), axis=0) * spread + 1e-12
        layers = [
            (rng.normal(0, 0.7 / np.sqrt(a), (_NETWORKS, a, b)), rng.normal(0, 0.3, (_NETWORKS, 1, b)))
            for a, b in itertools.pairwise((3 * len(centre), *_HIDDEN, 1))
        ]
        return cls(
            centre, spread, np.sqrt(slopes / slopes.max()), design.values.max(), jax.tree.map(np.float32, layers)
        )

    def trained(self, design: Design, rng: np.random.Generator) -> "Surrogate":
        """Return the networks after further training on a design of finite log likelihoods."""
        top = design.values.max()
        fall = top - design.values
        inputs, tamed = (design.v - self.centre) / self.spread, _SCALE * np.log1p(fall / _SCALE)
        slopes = -design.gradients * self.spread / (1 + fall / _SCALE)[:, None]
        rows = np.resize(np.arange(len(fall))[-_CAPACITY:], _CAPACITY)
        lessons = Design(*(part[rows].clip(-1e6, 1e6).astype(np.float32) for part in (inputs, tamed, slopes)))
        batches = rng.integers(min(len(fall), _CAPACITY), size=(_MOST_STEPS, _NETWORKS, _BATCH))
        steps, decay = np.clip(2 * len(fall), _LEAST_STEPS, _MOST_STEPS), np.float32(1 / (300 + len(fall)))
        return self._replace(top=top, layers=compiled(_trained, self)(lessons, batches, steps, decay))

    def extremes(self, v: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest of the networks' log likelihoods at each row."""
        return by_rows(compiled(_extremes, self), v, _AT_ONCE)

    def log_likelihood(self) -> Callable[[Floats], tuple[Floats, Floats]]:
        """Return a function from rows to the log of the networks' mean likelihood, and its gradient.

        That mean leans to the hopeful where they disagree, which is the safe side for a proposal.
        """
        call = compiled(_with_gradients, self)
        return lambda v: by_rows(call, v, _AT_ONCE)


def _tamed(layers: _Layers, emphasis: Array, inputs: Array) -> Array:
    """Each network's output for its own rows of standardised inputs, shaped (networks, rows)."""
    # A prior's heavy tails are drawn in. The logarithm of a variance matters ever more as it rises.
    near = 3 * jnp.arcsinh(inputs / 3)
    features = jnp.concatenate([near, _ramp(near), _ramp(near - 1) ** 2 / 2], -1)
    (weights, biases), *middle, (last_weights, last_biases) = layers
    units = _ramp((features * jnp.tile(emphasis, 3).astype(inputs.dtype)) @ weights + biases)
    for weights, biases in middle:
        units += _ramp(units @ weights + biases)
    return jnp.asarray(5 * (units @ last_weights + last_biases)[..., 0])


def _ramp(x: Array) -> Array:
    """A smooth max(x, 0), which needs no exponential."""
    return jnp.asarray(x * (1 + x * jax.lax.rsqrt(1 + x**2)) / 2)


def _guesses(surrogate: Surrogate, v: Array) -> Array:
    """Each network's log likelihood, shaped (rows, networks)."""
    inputs = ((v - surrogate.centre) / surrogate.spread).astype(jnp.float32)
    tamed = _tamed(surrogate.layers, surrogate.emphasis, inputs).astype(v.dtype)
    return jnp.asarray(surrogate.top - _SCALE * jnp.expm1(jnp.minimum(tamed.T / _SCALE, 30)))


def _extremes(surrogate: Surrogate, v: Array) -> tuple[Array, Array]:
    guesses = _guesses(surrogate, v)
    return guesses.min(1), guesses.max(1)


def _with_gradients(surrogate: Surrogate, v: Array) -> tuple[Array, Array]:
    values, pull_back = jax.vjp(lambda v: jax.nn.logsumexp(_guesses(surrogate, v), 1) - np.log(_NETWORKS), v)
    return values, pull_back(jnp.ones(len(v)))[0]


def _trained(surrogate: Surrogate, lessons: Design, batches: Array, steps: Array, decay: Array) -> _Layers:
    """The weights after Adam's steps (Kingma and Ba 2015) on these batches of rows, at a rate that falls to zero."""

    def loss(layers: _Layers, rows: Array) -> Array:
        tamed, pull_back = jax.vjp(lambda inputs: _tamed(layers, surrogate.emphasis, inputs), lessons.v[rows])
        slopes = pull_back(jnp.ones_like(tamed))[0]
        squares = 2 * (tamed - lessons.values[rows]) ** 2 + ((slopes - lessons.gradients[rows]) ** 2).sum(-1)
        return jnp.sqrt(1 + squares).mean(1).sum() + decay * sum((weights**2).sum() for weights, _ in layers)

    def step(turn: Array, state: tuple[_Layers, ...]) -> tuple[_Layers, ...]:
        layers, means, squares = state
        rate = (_RATE * jnp.minimum(turn / 50, 1) * (1 - turn / steps)).astype(jnp.float32)
        gradient = jax.grad(loss)(layers, batches[turn])
        means = jax.tree.map(lambda mean, new: 0.9 * mean + 0.1 * new, means, gradient)
        squares = jax.tree.map(lambda square, new: 0.99 * square + 0.01 * new**2, squares, gradient)
        layers = jax.tree.map(lambda w, m, s: w - rate * m * jax.lax.rsqrt(s + 1e-16), layers, means, squares)
        return layers, means, squares

    zeros = jax.tree.map(jnp.zeros_like, surrogate.layers)
    layers: _Layers = jax.lax.fori_loop(0, steps, step, (surrogate.layers, zeros, zeros))[0]
    return layers
