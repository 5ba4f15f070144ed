"""A fit's draws as ArviZ data, and back."""

from typing import Any

import jax
import numpy as np
import xarray as xr
from jax import Array

from gpzoo._core.parameters import Floats, Learned
from gpzoo._posterior.draws import MOST_POINTWISE, Posterior
from gpzoo._runtime.compiling import compiled

_SAMPLE = ("chain", "draw")
_BLOCK = 256


def _log_priors(priors: list[Any], values: list[Array]) -> list[Array]:
    return [
        jax.vmap(lambda one, p=prior: p.log_prob(one).sum())(value) for prior, value in zip(priors, values, strict=True)
    ]


def _dims(parameter: Learned) -> tuple[str, ...]:
    return tuple(f"{parameter.name}_dim_{axis}" for axis in range(len(parameter.shape)))


def _placeholders(statistics: dict[str, Floats]) -> dict[str, Any]:
    """Stand-ins for the statistics of NUTS, which ArviZ's plots and users' scripts expect of any sampler."""
    if not statistics or "step_size" in statistics:
        return {}
    zeros = np.zeros(statistics["lp"].shape, int)
    return {
        "diverging": zeros > 0,
        "energy": -statistics["lp"],
        "tree_depth": zeros,
        "n_steps": zeros,
        "step_size": 0.0 * zeros,
    }


def to_tree(posterior: Posterior, chains: int, statistics: dict[str, Floats], likelihoods: bool) -> xr.DataTree:
    """The draws with the sampler's `statistics`, of which a point estimate has none.

    With `likelihoods`, it has each draw's log likelihood and leave-one-out log densities, which cost an inversion each.
    """
    setup, shape = posterior.setup, (chains, len(posterior) // chains)
    labels = {"observation": np.arange(setup.n), "class": [str(label) for label in setup.classes]}
    labels |= {_dims(p)[0]: list(p.labels) for p in setup.learned if p.labels}
    labels |= {name: np.arange(length) for name, length in zip(_SAMPLE, shape, strict=True)}

    def group(variables: dict[str, tuple[tuple[str, ...], Any]]) -> xr.Dataset:
        data = xr.Dataset(
            {name: (_SAMPLE + dims, np.reshape(v, shape + v.shape[1:])) for name, (dims, v) in variables.items()}
        )
        coordinates = {dim: labels.get(str(dim), np.arange(size)) for dim, size in data.sizes.items()}
        return data.assign_coords(coordinates).assign_attrs(inference_library="gpzoo", sample_dims=list(_SAMPLE))

    values = posterior.values(slice(None))
    variables = {p.name: (_dims(p), value) for p, value in zip(setup.learned, values, strict=True)}
    if posterior.functions:
        variables["f"] = (("observation", "class")[: posterior.functions.mean.ndim - 1], posterior.functions.mean)
    # In blocks of one size, so that the number of draws does not compile this again.
    evaluate = compiled(_log_priors, [p.prior for p in setup.learned])
    blocks = np.resize(np.arange(len(posterior)), (-(-len(posterior) // _BLOCK), _BLOCK))
    parts = zip(*(evaluate(posterior.values(block)) for block in blocks), strict=True)
    log_priors = [np.concatenate(part)[: len(posterior)] for part in parts]
    groups = {
        "posterior": group(variables),
        "log_prior": group({p.name: ((), value) for p, value in zip(setup.learned, log_priors, strict=True)}),
        "observed_data": xr.Dataset({"y": ("observation", setup.observed)}, {"observation": labels["observation"]}),
    }
    if likelihoods and (len(posterior) == 1 or len(posterior) * setup.n <= MOST_POINTWISE):
        joint, pointwise = posterior.inspect_all(lambda found: (found.log_evidence, found.leave_one_out))
        groups["log_likelihood"] = group(
            {"y": (("observation",), setup.in_row_order(pointwise, axis=1) + setup.log_jacobian)}
        )
        statistics = statistics and statistics | {"log_joint_likelihood": joint + setup.log_jacobian.sum()}
    if statistics:
        placeholders = _placeholders(statistics)
        groups["sample_stats"] = group(
            {name: ((), np.ravel(value)) for name, value in (statistics | placeholders).items()}
        )
        for name in placeholders:
            groups["sample_stats"][name].attrs |= {"applies": "no", "comment": "It means nothing for this sampler."}
    return xr.DataTree.from_dict(groups)
