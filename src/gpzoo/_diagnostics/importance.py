"""Checking Laplace or EP against the exact posterior, by importance sampling (Vehtari et al. 2024)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.latent.softmax import SoftmaxEP
from gpzoo._inference.latent.whitening import whiten
from gpzoo._inference.problem import Problem
from gpzoo._inference.samplers.independence import log_evidence
from gpzoo._inference.samplers.proposal import effective_size, log_sum, normalised
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.memory import require_memory

_BLOCK = 32
_LEAST_EFFECTIVE = 100


@dataclass(frozen=True)
class ApproximationCheck:
    """The corrections are None unless the check is `reliable`."""

    pareto_k: float
    effective_draws: float
    reliable: bool
    message: str
    log_marginal_likelihood: float | None = None
    """The exact value, for a point estimate."""
    hyperparameters: dict[str, Floats] | None = None
    """The exact posterior's medians, after sampling."""
    posterior: pd.DataFrame | None = None
    """The exact posterior's mean and sd of each hyperparameter, beside the approximation's."""


def _log_weights(problem: Problem, theta: Array, sites: Sites, key: Array, blocks: Array) -> Array:
    method = problem.at(problem.layout.values(theta))
    if isinstance(method, SoftmaxEP):  # Independent sites would stand poorly for its own, which couple the classes.
        weight, shape = method.log_weights(sites), (2, *sites.mean.shape)
    else:
        frame = whiten(method, method.diagonal_sites(sites))
        shape = (frame.root.shape[1], *sites.mean.shape[1:])

        def weight(z: Array, /) -> Array:
            return jnp.asarray(frame.log_mass + frame.remainder(method.likelihood, problem.rows, z))

    def block(index: Array) -> Array:
        return jax.vmap(weight)(jax.random.normal(jax.random.fold_in(jax.random.key(key), index), (_BLOCK, *shape)))

    return jnp.asarray(jax.lax.map(block, blocks).ravel())


def _pareto_k(weights: Floats) -> float:
    from arviz_stats.base import array_stats

    if np.ptp(weights) < 1e-4 * weights.mean():  # The approximation is exact, and there is no tail to fit.
        return 0.0
    with np.errstate(all="ignore"):
        k = float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right", log_weights=False))
    return k if np.isfinite(k) else np.inf


def check_approximation(posterior: Posterior, draws: int, seed: int) -> ApproximationCheck:
    setup = posterior.setup
    if setup.is_exact or setup.samples_function or setup.is_approximate:
        methods = f"{Option('latent', 'laplace')} or {Option('latent', 'ep')}"
        raise InputError(f"Only a fit by {methods}, on an exact solver, has an approximation to check.")
    if not setup.plan.solver.has_weights:
        require_memory(56.0 * setup.n**2, f"Checking the approximation on {setup.n:,} rows", "Check it on a subsample.")
    chosen = posterior.thinned(draws // 2)
    call = compiled(_log_weights, posterior.problem)
    blocks = np.arange(1 if len(posterior) > 1 else -(-draws // _BLOCK))
    keys = np.random.default_rng(seed).integers(2**31, size=len(chosen))
    approximate = posterior.inspect(chosen, lambda found: found.log_evidence)
    logs = np.array(
        [call(posterior.theta[i], posterior.sites(i), key, blocks) for i, key in zip(chosen, keys, strict=True)]
    )
    logs = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf) - approximate[:, None]
    logs = log_sum(logs.T) - np.log(_BLOCK) if len(posterior) > 1 else logs[0]
    weights = normalised(logs)
    k = _pareto_k(weights)
    effective = effective_size(logs)
    limit = min(1 - 1 / np.log10(len(weights)), 0.7)
    name = setup.method.title
    figures = f"Pareto k is {k:.2f} against {limit:.2f}, with {effective:.0f} effective draws"
    if not (k <= limit and effective >= _LEAST_EFFECTIVE):
        closer = "" if setup.latent == "ep" else f", or the closer {Option('latent', 'ep')}"
        message = (
            f"{figures}: importance sampling cannot vouch for {name} or correct it, as is usual with many rows or a "
            f"large amplitude. Use {Option('latent', 'mcmc')}{closer}."
        )
        return ApproximationCheck(k, effective, False, message)
    if len(posterior) == 1:
        gap = log_evidence(logs)[0]
        message = f"{figures}: the exact log marginal likelihood differs from that of {name} by {gap:+.3f}."
        return ApproximationCheck(k, effective, True, message, float(approximate[0] + gap + setup.log_jacobian.sum()))
    values = setup.named(posterior.theta[chosen])
    entries = pd.DataFrame(setup.entries(posterior.theta[chosen]))
    flat = entries.to_numpy()
    mean = weights @ flat
    columns = {
        "mean": mean,
        "sd": np.sqrt(weights @ (flat - mean) ** 2),
        "approximate_mean": flat.mean(0),
        "approximate_sd": flat.std(0),
    }
    table = pd.DataFrame(columns, index=entries.columns)
    shift = (table["mean"] - table["approximate_mean"]).abs() / table["sd"]
    medians = {
        key: np.quantile(value, 0.5, axis=0, weights=weights, method="inverted_cdf") for key, value in values.items()
    }
    message = f"{figures}: correcting {name} moves {shift.idxmax()} the most, by {shift.max():.2f} posterior sd."
    return ApproximationCheck(k, effective, True, message, hyperparameters=medians, posterior=table)
