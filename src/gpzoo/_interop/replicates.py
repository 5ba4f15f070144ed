"""Data simulated at the training rows, each with the density of the real data under the same distribution.

ArviZ weighs a replicate by the reciprocal of that density to take a row out of the fit. That is right only if the two
are conditioned on the same thing.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.stats import norm

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.parameters import Floats, bind
from gpzoo._core.types import Indices
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.mixtures import covariance_root
from gpzoo._posterior.prediction import Prediction
from gpzoo._posterior.prior import draw_data
from gpzoo._runtime.compiling import compiled
from gpzoo.likelihoods._base import Known, Likelihood

_TOGETHER = 2000
"""The most rows whose function is drawn jointly."""
_BLOCK = 64


class Replicates(NamedTuple):
    """Arrays with a row for each draw."""

    y: Floats
    log_density: Floats | None
    """Of each observed y, after any transform, if there is a sound one."""
    f: Floats | None = None


def _observe(posterior: Posterior, picks: Indices, f: Floats, rng: np.random.Generator) -> Floats:
    setup = posterior.setup
    return draw_data(setup.bound, posterior.theta[picks], f, setup.known, setup.model._transform, rng)


def _independent(mean: Floats, variance: Floats, rng: np.random.Generator) -> Floats:
    """Normal draws, independent between rows. Several functions may share a variance, or have a covariance."""
    z = rng.standard_normal(mean.shape)
    if variance.ndim > mean.ndim:
        return np.asarray(mean + (covariance_root(variance) @ z[..., None])[..., 0])
    return np.asarray(mean + np.sqrt(variance).reshape(variance.shape + (1,) * (mean.ndim - variance.ndim)) * z)


def given_other_rows(posterior: Posterior, picks: Indices, rng: np.random.Generator) -> Replicates:
    """Each row from its distribution given the hyperparameters and the other rows, which cost an inversion a draw."""
    posterior.setup.require_unchanged()
    distinct, places = posterior.distinct(picks)
    found = posterior.inspect(distinct, lambda found: (*found.cavities, found.leave_one_out))
    mean, variance, log_density = (posterior.setup.in_row_order(part, axis=1)[places] for part in found)
    return Replicates(_observe(posterior, picks, _independent(mean, variance, rng), rng), log_density)


def has_conditional_density(posterior: Posterior) -> bool:
    """Whether ArviZ can take a row out of a draw of the function by dividing by p(yᵢ | fᵢ).

    Without noise there is no such density. The normal posterior of Laplace or EP does not hold it as a factor.
    """
    return (posterior.setup.is_exact or posterior.setup.samples_function) and not posterior.setup.noise_free


def given_function(posterior: Posterior, picks: Indices, rng: np.random.Generator) -> Replicates:
    """The rows given a draw of the function from its posterior, so that they come from the posterior predictive."""
    setup = posterior.setup
    if posterior.functions is not None:
        f = posterior.functions.mean[picks]
        return Replicates(_observe(posterior, picks, f, rng), _log_likelihood(posterior, picks, f), f)
    blocks = np.array_split(np.arange(setup.n), -(-setup.n // _TOGETHER))
    drawn = [_draw_functions(Prediction(posterior, setup.frame.iloc[rows]), picks, rng) for rows in blocks]
    f, white = (np.concatenate(parts, axis=1) for parts in zip(*drawn, strict=True))
    y = _observe(posterior, picks, _independent(f, white, rng), rng)
    if not has_conditional_density(posterior):
        return Replicates(y, None, f)
    return Replicates(y, norm.logpdf(setup.y, f, np.sqrt(white + posterior.noise_variance(picks, setup.known))), f)


def _draw_functions(at: Prediction, picks: Indices, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """For each pick, a joint draw of the function at these rows, and the variance of any `White` term."""
    distinct, functions = np.unique(picks), at._setup.functions
    f, white = np.empty((len(picks), len(at) * functions)), np.empty((len(picks), len(at)))
    for draw, (mean, covariance, nugget) in zip(distinct, at._joint(distinct), strict=True):
        which = np.flatnonzero(picks == draw)
        f[which] = mean + rng.standard_normal((len(which), len(mean))) @ covariance_root(covariance).T
        white[which] = nugget[::functions]
    return f.reshape(len(picks), len(at), -1) if functions > 1 else f, white


def _log_probs(likelihood: Likelihood, y: Array, known: Known, values: list[Array], f: Array) -> Array:
    logs: Array = jax.vmap(lambda draw, one: bind(likelihood, draw)._log_prob(y, one, known))(values, f)
    return logs


def _log_likelihood(posterior: Posterior, picks: Indices, f: Floats) -> Floats:
    """log p(yᵢ | fᵢ) for each draw and row, in blocks of one size so that it is compiled once."""
    setup, call = posterior.setup, compiled(_log_probs, posterior.problem.likelihood)
    blocks = equal_blocks(len(picks), _BLOCK)
    return np.concatenate([call(setup.y, setup.known, posterior.values(picks[at]), f[at]) for at in blocks])[: len(f)]
