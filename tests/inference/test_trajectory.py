"""The NUTS transition, on densities whose moments are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from gpzoo._inference.samplers.trajectory import UNIFORMS, Phase, Statistics, transition

pytestmark = pytest.mark.optimised

SCALES = np.array([0.05, 1.0, 3.0])


def normal(v):
    return ((v / SCALES) ** 2).sum() / 2


def funnel(v):
    """Neal's (2003): v₀ ~ N(0, 2²), and the rest N(0, exp v₀)."""
    return v[0] ** 2 / 8 + (v[1:] ** 2 * jnp.exp(-v[0]) + v[0]).sum() / 2


def advance(energy, starts, size, steps):
    """Where each of many independent chains ends, and the statistics of all their transitions."""
    rng, potential, ends, records = np.random.default_rng(0), jax.value_and_grad(energy), [], []

    @jax.jit
    def step(v, momentum, uniforms):
        end, statistics = transition(potential, Phase(v, momentum, *potential(v)), size, uniforms)
        return end.position, jnp.array(statistics, float)

    with jax.enable_x64(True):
        for v in starts:
            for _ in range(steps):
                v, statistics = step(v, rng.standard_normal(len(v)), rng.random(UNIFORMS))
                records.append(np.asarray(statistics))
            ends.append(np.asarray(v))
    return np.array(ends), Statistics(*np.array(records).T)._asdict()


@pytest.mark.parametrize("size", [0.04, 0.7], ids=["whole steps", "split steps"])
def test_a_normal_is_reached_from_afar(size):
    ends, statistics = advance(normal, np.tile(2 * SCALES, (600, 1)), size, steps=14)
    assert not statistics["diverging"].any()
    assert (statistics["acceptance"].mean() > 0.8) == (size < SCALES.min())
    for column in (ends / SCALES).T:
        assert stats.kstest(column, "norm").pvalue > 1e-3


@pytest.mark.slow
def test_exact_draws_from_a_funnel_stay_exact_where_steps_split():
    start = np.random.default_rng(1).standard_normal((6000, 3))
    start[:, 0] *= 2
    start[:, 1:] *= np.exp(start[:, :1] / 2)
    ends, statistics = advance(funnel, start, 1.0, steps=6)
    assert statistics["diverging"].mean() < 1e-3
    assert (statistics["gradients"] > 2 ** (statistics["depth"] + 1)).mean() > 0.2
    assert np.corrcoef(start[:, 0], ends[:, 0])[0, 1] < 0.7
    for column in (ends[:, 0] / 2, ends[:, 1] * np.exp(-ends[:, 0] / 2)):
        assert stats.kstest(column, "norm").pvalue > 1e-3


def test_a_wall_is_a_divergence_and_is_never_crossed():
    ends, statistics = advance(lambda v: jnp.where(v[0] > 0, v @ v / 2, jnp.nan), np.ones((1000, 1)), 0.3, steps=20)
    assert statistics["diverging"].any()
    assert stats.kstest(ends[:, 0], "halfnorm").pvalue > 1e-3
