"""Whether a sampler's draws can be trusted. The thresholds are those of Vehtari et al. (2021) and Betancourt (2016)."""

from typing import Any

import numpy as np

from gpzoo._core.checks import Check, at_least, at_most
from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.proposal import effective_size
from gpzoo._inference.samplers.trajectory import MAX_TREE_DEPTH


def chain_checks(draws: dict[str, Any], names: list[str]) -> list[Check]:
    """Checks on the hyperparameters `v`, which have these names, and on the function `f` if it was sampled."""
    from arviz_base import rcParams  # ArviZ takes a second to import, and a point estimate does not need it.
    from arviz_stats.base import array_stats

    chains, length = draws["v"].shape[:2]
    values = draws["v"][..., : len(names)]
    if "f" in draws:
        values = np.concatenate([values, draws["f"].reshape(chains, length, -1)], axis=-1)
    values = np.moveaxis(values, -1, 0)
    names = [*names, *["the function"] * (len(values) - len(names))]
    # A chain that never moves has no R-hat, and must fail.
    stuck = np.ptp(values, axis=(1, 2)) == 0
    with np.errstate(all="ignore"):
        several = values if chains > 1 else values[..., : length // 2 * 2].reshape(len(values), 2, -1)
        rhat = np.nan_to_num(array_stats.rhat(several), nan=np.inf, posinf=np.inf)
        bulk, tail = (
            np.where(stuck, 0, np.nan_to_num(array_stats.ess(values, **how)))
            for how in ({"method": "bulk"}, {"method": "tail", "prob": rcParams["stats.ci_prob"]})
        )
    longer = "Take more draws (draws=), or tighten its prior."
    disagree = f"The chains disagree on {names[rhat.argmax()]}. {longer}"
    checks = [
        Check("R-hat", float(rhat.max()), 1.01, bool(rhat.max() < 1.01), True, disagree),
        at_least("bulk ESS", bulk.min(), 100 * chains, f"Too few effective draws of {names[bulk.argmin()]}. {longer}"),
        at_least("tail ESS", tail.min(), 100 * chains, f"The tails of {names[tail.argmin()]} are rough. {longer}"),
    ]
    if chains < 4:
        checks.append(at_least("chains", chains, 4, "R-hat can miss a problem with fewer. Use chains=4."))
    if "energy" in draws:
        energy, depth = draws["energy"], (draws["tree_depth"] >= MAX_TREE_DEPTH).sum()
        bfmi = (np.diff(energy) ** 2).mean(1) / energy.var(1)
        checks += [
            at_most(
                "divergences", draws["diverging"].sum(), 0, "Raise target_accept towards 0.99, or tighten the priors."
            ),
            at_least("E-BFMI", bfmi.min(), 0.3, "The posterior has heavy tails. Use priors with lighter ones."),
            at_most("draws at the tree depth's limit", depth, 0, "Sampling was slow. Simplify the kernel.", False),
        ]
    return checks


def weight_checks(log_weights: Floats, chains: int) -> list[Check]:
    """Checks on independent proposals. They see what R-hat can miss: a huge weight that a chain meets at its end."""
    uneven = 'A few proposals hold most of the weight, so part of the posterior is badly covered. Try sampler="nuts".'
    failing = (
        "The marginal likelihood could not be computed close to the posterior, which is therefore cut off there. "
        "Check that the kernel is valid (kernels.check_mercer), or keep the noise from zero with its prior."
    )
    return [
        at_least("effective proposals", effective_size(log_weights), 100 * chains, uneven),
        at_most("share of proposals without a value", np.isinf(log_weights).mean(), 0.02, failing),
    ]
