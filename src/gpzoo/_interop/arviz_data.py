"""A fit's draws as ArviZ data, in which the groups agree on what the likelihood is."""

from typing import TypeAlias

import jax
import numpy as np
import xarray as xr
from jax import Array
from numpyro.distributions import Distribution

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Learned, whole_number
from gpzoo._core.types import Indices
from gpzoo._core.wording import Option
from gpzoo._inference.setup import Setup
from gpzoo._interop import replicates
from gpzoo._model.coordinates import Layout
from gpzoo._posterior.draws import MOST_POINTWISE, Posterior
from gpzoo._posterior.mixtures import sample_count
from gpzoo._runtime.compiling import compiled

_SAMPLE = ("chain", "draw")
_ROWS = ("observation",)
_LOO, _CONDITIONAL = Option("log_likelihood", "loo"), Option("log_likelihood", "conditional")
_BLOCK = 256
_FOR_A_POINT = 200
"""The draws of the function at a point estimate, unless a number is asked for."""

_Variables: TypeAlias = dict[str, tuple[tuple[str, ...], Floats]]
"""By name, a variable's own dimensions and its values, with a row for each draw."""


def _dims(parameter: Learned) -> tuple[str, ...]:
    return tuple(f"{parameter.name}_dim_{axis}" for axis in range(len(parameter.shape)))


def _group(setup: Setup, chains: int, draws: Indices, variables: _Variables) -> xr.Dataset:
    """A group in which each chain has the `draws` of these labels."""
    labels = {"chain": np.arange(chains), "draw": draws, "class": [str(label) for label in setup.classes]}
    labels |= {_dims(p)[0]: list(p.labels) for p in setup.learned if p.labels and p.name}
    shape = (chains, len(draws))
    data = xr.Dataset(
        {name: (_SAMPLE + dims, np.reshape(v, shape + v.shape[1:])) for name, (dims, v) in variables.items()}
    )
    coordinates = {dim: labels.get(str(dim), np.arange(size)) for dim, size in data.sizes.items()}
    return data.assign_coords(coordinates).assign_attrs(inference_library="gpzoo", sample_dims=list(_SAMPLE))


def _parameters(posterior: Posterior, picks: Indices | slice, f: Floats | None = None) -> _Variables:
    """The hyperparameters at these draws, with the function if it is given or was sampled."""
    values = zip(posterior.setup.learned, posterior.values(picks), strict=True)
    variables = {p.name: (_dims(p), value) for p, value in values if p.name}
    f = posterior.functions.mean[picks] if posterior.functions else f
    return variables if f is None else variables | {"f": ((*_ROWS, "class")[: f.ndim - 1], f)}


def to_tree(posterior: Posterior, chains: int, statistics: dict[str, Floats], likelihoods: bool) -> xr.DataTree:
    """The draws with the sampler's `statistics`, of which a point estimate has none.

    With `likelihoods`, it has each draw's log likelihood and leave-one-out log densities, which cost an inversion each.
    """
    setup, draws = posterior.setup, np.arange(len(posterior) // chains)
    groups = {"posterior": _parameters(posterior, slice(None))}
    if likelihoods and (len(posterior) == 1 or len(posterior) * setup.n <= MOST_POINTWISE):
        joint, pointwise = posterior.inspect_all(lambda found: (found.log_evidence, found.leave_one_out))
        groups["log_likelihood"] = {"y": (_ROWS, setup.in_row_order(pointwise, axis=1) + setup.log_jacobian)}
        if statistics:
            statistics = statistics | {"log_joint_likelihood": joint + setup.log_jacobian.sum()}
    if statistics:
        groups["sample_stats"] = {name: ((), np.ravel(value)) for name, value in statistics.items()}
    observed = xr.Dataset({"y": (_ROWS, setup.observed)}, {"observation": np.arange(setup.n)})
    filled = {name: _group(setup, chains, draws, variables) for name, variables in groups.items()}
    return xr.DataTree.from_dict(filled | {"observed_data": observed})


def from_stored(tree: xr.DataTree) -> xr.DataTree:
    """ArviZ's groups in a fit's file, without the log priors and placeholder statistics that older files hold."""
    groups = {name: child.to_dataset() for name, child in tree.children.items() if name not in ("gpzoo", "log_prior")}
    if (statistics := groups.get("sample_stats")) is not None:
        groups["sample_stats"] = statistics.drop_vars(list(statistics.filter_by_attrs(applies="no")))
    return xr.DataTree.from_dict(groups)


def as_asked(
    tree: xr.DataTree, posterior: Posterior, chains: int, likelihood: str | None, count: bool | int, seed: int
) -> xr.DataTree:
    """The tree that `Fit.to_arviz` describes, from a copy of the one that `to_tree` made."""
    if likelihood is None:
        likelihood = "conditional" if count is not False and len(posterior) == 1 else "loo"
    if likelihood not in ("loo", "conditional", "marginal"):
        raise InputError(f'log_likelihood must be "loo", "conditional" or "marginal", not {likelihood!r}.')
    if count is not False and likelihood == "marginal":
        raise InputError(f"The marginal likelihood has no rows to replicate. Use {_LOO} or {_CONDITIONAL}.")
    if likelihood == "marginal":
        return _with_marginal_likelihood(tree, posterior, chains)
    if count is False and likelihood == "loo":
        return tree
    if count is False and not replicates.has_conditional_density(posterior):
        raise InputError(
            f"{_CONDITIONAL} needs some noise, and draws from the exact posterior of the function, which Laplace and "
            f"EP do not give. Use {_LOO}, or fit with {Option('latent', 'mcmc')}."
        )
    return _simulated(tree, posterior, chains, likelihood, count, np.random.default_rng(whole_number(seed, "seed", 0)))


def _log_priors(parts: tuple[Layout, dict[int, Distribution]], values: list[Array]) -> dict[int, Array]:
    """By position, the log prior of each free parameter at each draw. `parts` has those that are not a program's."""

    def one(draw: list[Array]) -> dict[int, Array]:
        return {i: prior.log_prob(draw[i]).sum() for i, prior in parts[1].items()} | parts[0].dependent_log_priors(draw)

    found: dict[int, Array] = jax.vmap(one)(values)
    return found


def _with_marginal_likelihood(tree: xr.DataTree, posterior: Posterior, chains: int) -> xr.DataTree:
    """The tree with the two terms of the log posterior, which power-scaling needs."""
    setup, draws = posterior.setup, np.arange(len(posterior) // chains)
    if "log_joint_likelihood" in tree.children.get("sample_stats", ()):
        joint = np.ravel(tree["sample_stats/log_joint_likelihood"])
    else:
        joint = posterior.inspect_all(lambda found: found.log_evidence) + setup.log_jacobian.sum()
    # In blocks of one size, so that the number of draws does not compile this again.
    priors = {i: p.prior for i, p in enumerate(setup.learned) if not (p.is_derived or p.is_dependent)}
    evaluate = compiled(_log_priors, (setup.layout, priors))
    found = [evaluate(posterior.values(block)) for block in equal_blocks(len(posterior), _BLOCK)]
    log_priors: _Variables = {
        setup.learned[i].name: ((), np.concatenate([part[i] for part in found])[: len(posterior)]) for i in found[0]
    }
    tree["log_prior"] = _group(setup, chains, draws, log_priors)
    tree["log_likelihood"] = _group(setup, chains, draws, {"y": ((), joint)})
    return tree


def _simulated(
    tree: xr.DataTree, posterior: Posterior, chains: int, likelihood: str, count: bool | int, rng: np.random.Generator
) -> xr.DataTree:
    """A tree whose replicates, if `count` asks for any, come from the distribution that its log likelihood is of."""
    setup = posterior.setup
    length = len(posterior) // chains
    sampled = len(posterior) > 1
    default = length if sampled else _FOR_A_POINT
    each = default if isinstance(count, bool) else -(-whole_number(count, "posterior_predictive") // chains)
    each = min(each, length) if sampled else each
    sample_count(chains * each, setup.n * setup.functions)
    kept = np.linspace(0, length - 1, each).astype(int)
    picks = (length * np.arange(chains)[:, None] + kept).ravel()
    simulate = replicates.given_other_rows if likelihood == "loo" else replicates.given_function
    y, log_density, f = simulate(posterior, picks, rng)
    observed = tree["observed_data"].to_dataset()
    # ArviZ tells counts and classes from measurements by their type. The largest integer is beyond any plot.
    if setup.model.likelihood._outcome.discrete:
        y, observed = np.minimum(y, 2.0**62).astype(np.int64), observed.astype(np.int64)
    groups = {"posterior": _parameters(posterior, picks, f)}
    if log_density is not None:
        groups["log_likelihood"] = {"y": (_ROWS, log_density + setup.log_jacobian)}
    if count is not False:
        groups["posterior_predictive"] = {"y": (_ROWS, y)}
    draws = kept if sampled else np.arange(each)
    filled = {name: _group(setup, chains, draws, variables) for name, variables in groups.items()}
    if sampled:
        filled["sample_stats"] = tree["sample_stats"].to_dataset().isel(draw=kept)
    return xr.DataTree.from_dict(filled | {"observed_data": observed})
