"""When a fit is to be trusted. The thresholds for chains are those of Vehtari et al. (2021) and Betancourt (2016)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_TREE_DEPTH = 10


@dataclass(frozen=True)
class Check:
    """One diagnostic. A fit that fails a required one is not trusted; the others only warn."""

    name: str
    value: float
    threshold: float
    passed: bool
    required: bool
    advice: str

    @property
    def warning(self) -> str:
        return f"Failed check, {self.name}: {self.value:.4g} against {self.threshold:.4g}. {self.advice}"


def at_most(name: str, value: Any, threshold: float, advice: str, required: bool = True) -> Check:
    return Check(name, float(value), float(threshold), bool(value <= threshold), required, advice)


def at_least(name: str, value: Any, threshold: float, advice: str, required: bool = True) -> Check:
    return Check(name, float(value), float(threshold), bool(value >= threshold), required, advice)


def sampler_checks(draws: dict[str, Any], names: list[str]) -> list[Check]:
    """Checks on the hyperparameters `v`, which have these names, and on the function `f` if it was sampled."""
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
            for how in ({"method": "bulk"}, {"method": "tail", "prob": (0.05, 0.95)})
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
