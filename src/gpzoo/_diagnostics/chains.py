"""Whether a sampler's draws can be trusted. The thresholds are those of Vehtari et al. (2021) and Betancourt (2016)."""

import numpy as np
import pandas as pd

from gpzoo._core.checks import Check, at_least, at_most
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option
from gpzoo._inference.samplers.base import Draws
from gpzoo._inference.samplers.proposal import effective_size
from gpzoo._inference.samplers.trajectory import MAX_TREE_DEPTH

EFFECTIVE = "effective proposals"
MENDABLE = ("R-hat", "bulk ESS", "tail ESS", EFFECTIVE, "divergences")
"""The checks that more or better draws can pass."""
_TAILS = (0.05, 0.95)
"""The quantiles of the tail ESS, for which Vehtari et al. set its threshold."""


def _convergence(values: Floats) -> dict[str, Floats]:
    """The ESS and R-hat of draws of shape (quantities, chains, draws). One chain is compared with itself, in halves."""
    # ArviZ takes a second to import, and a point estimate does not need it. Its array functions read no rcParams.
    from arviz_stats.base import array_stats

    count, chains, length = values.shape
    several = values if chains > 1 else values[..., : length // 2 * 2].reshape(count, 2, -1)
    with np.errstate(all="ignore"):
        return {
            "ess_bulk": array_stats.ess(values, method="bulk"),
            "ess_tail": array_stats.ess(values, method="tail", prob=_TAILS),
            "r_hat": array_stats.rhat(several),
        }


def summary_table(values: Floats, names: list[str], prob: float) -> pd.DataFrame:
    """The columns of ArviZ's summary, for draws of shape (names, chains, draws) and an interval of this probability."""
    from arviz_stats.base import array_stats

    if not 0 < prob < 1:
        raise InputError(f"An interval's probability must lie between 0 and 1, not {prob!r}.")
    lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=(1, 2))
    columns = {"mean": values.mean((1, 2)), "sd": values.std((1, 2))}
    columns |= {f"eti{100 * prob:g}_lb": lower, f"eti{100 * prob:g}_ub": upper} | _convergence(values)
    with np.errstate(all="ignore"):
        columns |= {f"mcse_{method}": array_stats.mcse(values, method=method) for method in ("mean", "sd")}
    return pd.DataFrame(columns, names)


def chain_checks(draws: Draws, names: list[str]) -> list[Check]:
    """Checks on the hyperparameters `v`, which have these names, and on the function `f` if it was sampled."""
    chains, length = draws["v"].shape[:2]
    values = draws["v"][..., : len(names)]
    if "f" in draws:
        values = np.concatenate([values, draws["f"].reshape(chains, length, -1)], axis=-1)
    values = np.moveaxis(values, -1, 0)
    names = [*names, *["the function"] * (len(values) - len(names))]
    # A chain that never moves has no R-hat, and must fail.
    stuck = np.ptp(values, axis=(1, 2)) == 0
    found = _convergence(values)
    rhat = np.nan_to_num(found["r_hat"], nan=np.inf, posinf=np.inf)
    bulk, tail = (np.where(stuck, 0, np.nan_to_num(found[name])) for name in ("ess_bulk", "ess_tail"))
    longer = f"Take more draws ({Option('draws')}), or tighten its prior."
    disagree = f"The chains disagree on {names[rhat.argmax()]}. {longer}"
    checks = [
        Check("R-hat", float(rhat.max()), 1.01, bool(rhat.max() < 1.01), True, disagree),
        at_least("bulk ESS", bulk.min(), 100 * chains, f"Too few effective draws of {names[bulk.argmin()]}. {longer}"),
        at_least("tail ESS", tail.min(), 100 * chains, f"The tails of {names[tail.argmin()]} are rough. {longer}"),
    ]
    if chains < 4:
        checks.append(at_least("chains", chains, 4, f"R-hat can miss a problem with fewer. Use {Option('chains', 4)}."))
    if "energy" in draws:
        bfmi = (np.diff(draws["energy"]) ** 2).mean(1) / draws["energy"].var(1)
        depth = (draws["tree_depth"] >= MAX_TREE_DEPTH).sum()
        shorter = f"Raise {Option('target_accept')} towards 0.99, or tighten the priors."
        checks += [
            at_most("divergences", draws["diverging"].sum(), 0, shorter),
            at_least("E-BFMI", bfmi.min(), 0.3, "The posterior has heavy tails. Use priors with lighter ones."),
            at_most("draws at the tree depth's limit", depth, 0, "Sampling was slow. Simplify the kernel.", False),
        ]
    return checks


def weight_checks(log_weights: Floats | None, chains: int) -> list[Check]:
    """Checks on any independent proposals. They see what R-hat can miss: a huge weight at the end of a chain."""
    if log_weights is None:
        return []
    uneven = (
        "A few proposals hold most of the weight, so part of the posterior is badly covered. "
        f"Try {Option('sampler', 'nuts')}."
    )
    failing = (
        "The marginal likelihood could not be computed close to the posterior, which is therefore cut off there. "
        "Check that the kernel is valid (kernels.check_mercer), or keep the noise from zero with its prior."
    )
    return [
        at_least(EFFECTIVE, effective_size(log_weights), 100 * chains, uneven),
        at_most("share of proposals without a value", np.isinf(log_weights).mean(), 0.02, failing),
    ]
