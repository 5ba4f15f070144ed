"""What predictions need of one NumPyro distribution, worked out numerically where it does not say."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints

_MOST_TERMS = 1_000_000
_STEPS = np.linspace(-4, 4, 41)[:, None]


def is_valid(distribution: Distribution) -> Array:
    """Say whether each of the distribution's own arguments lies in its range."""
    rules = {name: rule for name, rule in distribution.arg_constraints.items() if not constraints.is_dependent(rule)}
    holds = [jnp.all(rule(vars(distribution)[name])) for name, rule in rules.items() if name in vars(distribution)]
    return jnp.all(jnp.array([True, *holds]))


def log_prob(distribution: Distribution, y: Array) -> Array:
    """Return the log density, which is −∞ outside the support and wherever it overflows."""
    support = distribution.support
    found = distribution.log_prob(y.astype(int) if support.is_discrete else y)
    return jnp.where(support(y) & ~jnp.isnan(found), found, -jnp.inf)


def sample(distribution: Distribution, seed: Array) -> Array:
    return jnp.asarray(distribution.sample(jax.random.key(seed[0].astype(int))), float)


def _sums(distribution: Distribution, last: Array) -> Array:
    """Return Σ p(k), Σ k p(k) and Σ k² p(k) over the counts up to `last`, or until no mass is left."""

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, sums = state
        return count + 1, sums + jnp.exp(log_prob(distribution, count[None])) * count ** np.arange(3)

    def goes_on(state: tuple[Array, Array]) -> Array:
        return (state[0] <= jnp.minimum(last, _MOST_TERMS)) & (state[1][0] < 1 - 1e-10)

    count, sums = jax.lax.while_loop(goes_on, add, (jnp.zeros(()), jnp.zeros(3)))
    return jnp.where(count > _MOST_TERMS, jnp.nan, sums)


def cdf(distribution: Distribution, y: Array) -> Array:
    """Return P(Y ≤ y). For a measurement whose distribution does not say, raise NotImplementedError."""
    support = distribution.support
    lower, upper = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    try:
        found = distribution.cdf(jnp.floor(y) if support.is_discrete else y)
    except (NotImplementedError, ImportError):
        if not support.is_discrete:
            raise
        found = _sums(distribution, y[0])[:1]
    return jnp.where(y < lower if support.is_discrete else y <= lower, 0.0, jnp.where(y >= upper, 1.0, found))


def moments(distribution: Distribution) -> tuple[Array, Array]:
    """Return the mean and the variance."""
    try:
        return jnp.asarray(distribution.mean, float), jnp.asarray(distribution.variance, float)
    except NotImplementedError:
        pass
    if distribution.support.is_discrete:
        _, first, second = _sums(distribution, jnp.full((), jnp.inf))
        return first, second - first**2
    # The trapezoid rule on the real line, with nodes that spread out from where a few draws lie.
    onto = biject_to(distribution.support)
    drawn = onto.inv(distribution.sample(jax.random.key(0), (9,)))
    line = drawn.mean() + drawn.std() * np.sinh(_STEPS)
    y = onto(line)
    heights = log_prob(distribution, y) + onto.log_abs_det_jacobian(line, y) + np.log(np.cosh(_STEPS))
    weights = jax.nn.softmax(jnp.nan_to_num(heights, nan=-jnp.inf), axis=0)
    mean = jnp.where(weights > 0, weights * y, 0).sum()
    return mean, jnp.where(weights > 0, weights * (y - mean) ** 2, 0).sum()
