"""Draws from a model before it sees y."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats, bind, whole_number
from gpzoo._core.types import Inputs, Labels
from gpzoo._data.filling import asks_for_filling
from gpzoo._data.inputs import as_frame
from gpzoo._model.binding import BoundModel, bind_model
from gpzoo._model.coordinates import draw_theta
from gpzoo._model.declaration import Declaration
from gpzoo._posterior.mixtures import covariance_root, observe, sample_count
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.memory import require_memory
from gpzoo.likelihoods._base import Known
from gpzoo.likelihoods._transforms import Transform


def _moments(parts: Any, values: list[Array], x: Array) -> tuple[Array, Array]:
    kernel, mean = bind(parts, values)
    return mean._at(x), kernel._gram(x, x) + jnp.diag(kernel._nugget(x))


def draw_functions(bound: BoundModel, theta: Floats, rng: np.random.Generator) -> Floats:
    """Draw one function at the training rows for each row of hyperparameters in `theta`, white noise included."""
    x, moments = bound.encoder.matrix(), compiled(_moments, (bound.kernel, bound.mean))
    require_memory(40.0 * len(x) ** 2, f"A joint draw at {len(x):,} points", "Use fewer points.")
    draws = []
    for index, row in enumerate(theta):
        if index == 0 or row.size:
            mean, covariance = moments(bound.layout.values(row), x)
            root = covariance_root(covariance)
        draws.append(mean + root @ rng.standard_normal(mean.shape))
    return np.array(draws)


def draw_data(
    bound: BoundModel, theta: Floats, f: Floats, known: Known, transform: Transform | None, rng: np.random.Generator
) -> Floats:
    """Simulate one y at the training rows for each row of `theta` and of the functions `f`."""
    y = observe(bound.likelihood, bound.layout.values(theta), f, known, rng)
    return np.asarray(transform._inverse(y)) if transform else y


def without_y(model: Declaration, x: Inputs, observed: bool = False, classes: Labels = ()) -> BoundModel:
    """Bind a model to x alone. Its default priors then take y to have a mean of 0 and an sd of 1."""
    return bind_model(model, as_frame(x), 0.0, 1.0, classes, observed, fills=asks_for_filling(x))


def sample_functions(model: Declaration, x: Inputs, n: int, seed: int) -> Floats:
    """Return `n` joint draws of the function at x, each under its own draw of the hyperparameters."""
    bound, rng = without_y(model, x), np.random.default_rng(whole_number(seed, "seed", 0))
    count = sample_count(n, len(bound.encoder.frame))
    return draw_functions(bound, draw_theta(bound.learned, bound.layout, rng, count), rng)
