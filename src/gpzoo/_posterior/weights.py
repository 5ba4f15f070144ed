"""The posterior over the weights of a kernel's features."""

from dataclasses import dataclass
from typing import cast

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from gpzoo._core.parameters import Floats, bind
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import Problem
from gpzoo._inference.solvers.features import Woodbury, own_features
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Coregion, Kernel


@dataclass(frozen=True)
class Weights:
    """The posterior over the weights w in f = mean + Φw, where Φ is the kernel's features without their amplitude.

    Attributes:
        mean: The mean of w.
        covariance: Its covariance matrix.
        names: A name for each weight: its kernel's, and in brackets the feature that it multiplies.
    """

    mean: Floats
    covariance: Floats
    names: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return each weight's `mean` and `sd`, by name."""
        return pd.DataFrame({"mean": self.mean, "sd": np.sqrt(np.diag(self.covariance))}, index=list(self.names))


def _weights(problem: Problem, theta: Array, sites: Sites) -> tuple[Array, Array]:
    method = problem.at(problem.layout.values(theta))
    sites = method.given(sites)
    factor = cast(Woodbury, method.covariance.factor(sites.variance))
    # Each feature carries an amplitude; the ratio to the features without any moves it into the weight.
    bare = own_features(_without_amplitudes(method.kernel), problem.rows.x)
    size = (bare**2).sum(0)
    scale = jnp.where(size > 0, (factor.phi * bare).sum(0) / size, 1.0)
    root = factor.root() * scale
    return scale * factor.weights(sites.mean - method.mean), root.T @ root


def _without_amplitudes(kernel: Kernel) -> Kernel:
    if isinstance(kernel, Coregion):  # Its amplitude differs from row to row, so no weight could carry it.
        return kernel
    ones = {name: 1.0 for name in ("amplitude", "factor") if name in vars(kernel)}
    return kernel._evolve(**ones)._map(_without_amplitudes)


def weights_of(posterior: Posterior) -> Weights:
    """The mean and covariance over all the draws of a fit by the feature solver."""
    call, means, total = compiled(_weights, posterior.problem), [], np.zeros(())
    for draw, theta in enumerate(posterior.theta):
        mean, covariance = call(theta, posterior.sites(draw))
        means.append(mean)
        total = total + covariance
    deviations = np.array(means) - np.mean(means, axis=0)
    names = bind(posterior.problem.kernel, posterior.values(0))._feature_names(posterior.setup.encoder)
    return Weights(np.mean(means, axis=0), (total + deviations.T @ deviations) / len(means), tuple(names))
