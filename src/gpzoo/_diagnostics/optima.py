"""What the optima say about a fit: its checks, its flat directions and its other modes."""

import numpy as np

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import Floats, Slot
from gpzoo._core.wording import Option, counted, listing
from gpzoo._inference.optimise import FLAT, Optimiser, Optimum, laplace_mixture
from gpzoo._inference.probes import own_slots
from gpzoo._inference.setup import Setup
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.prediction import Prediction
from gpzoo.kernels import Linear, Polynomial

_REAL_MASS = 0.01
_WITH_PRIORS = f"{Option('hyper', 'map')} or {Option('hyper', 'bayes')}"


def optimiser_checks(optimiser: Optimiser, best: Optimum) -> list[Check]:
    names = np.array(optimiser.setup.entry_names())
    edge = names[optimiser.at_edge(best)].tolist()
    stalled = (
        f"The optimiser stopped short of an optimum. Try more {Option('restarts')}, other {Option('init')} values, or "
        f"{Option('hyper', 'map')}."
    )
    bounded = (
        f"The optimiser stopped at a bound for {listing(edge)}. Try more {Option('restarts')}, since that may be a "
        f"poor local optimum. If it stays there, fix it, drop its term, or use {_WITH_PRIORS}."
    )
    return [
        at_most("gain left to the optimiser", best.shortfall(), optimiser.tolerance, stalled),
        at_most("parameters at a bound", len(edge), 0, bounded, required=False),
    ]


def latent_check(setup: Setup, unconverged: int) -> list[Check]:
    if not setup.method.iterates:
        return []
    name = setup.method.title[0].upper() + setup.method.title[1:]
    exact = f"{Option('latent', 'mcmc')} with {Option('hyper', 'bayes')}"
    advice = f"{name} has not converged. Bound the amplitude with a prior, or use {exact}."
    return [at_most("unconverged latent approximations", unconverged, 0, advice)]


def flat_directions(setup: Setup, best: Optimum) -> tuple[str, ...]:
    """The parameters that lead each direction in which the objective hardly curves."""
    eigenvalues, vectors = best.principal_axes()
    names = np.array(setup.entry_names())
    leading = (names[np.abs(vector) >= 0.5 * np.abs(vector).max()] for vector in vectors.T[eigenvalues < FLAT])
    held = {entry for parameter in setup.learned if parameter.keeps_prior for entry in parameter.entries()}
    return tuple(dict.fromkeys(" with ".join(group) for group in leading if not held.issuperset(group)))


def optima_table(optimiser: Optimiser, optima: list[Optimum], shares: Floats | None) -> tuple[dict[str, float], ...]:
    """A row for each optimum. `shares` are those of the posterior's draws, if there are any."""
    setup, space = optimiser.setup, optimiser.space
    rows = []
    for index, optimum in enumerate(optima):
        row = {"objective": float(setup.log_jacobian.sum() - optimum.value), "restarts": optimum.restarts}
        if shares is not None:
            row["mass"] = float(shares[index])
        rows.append(row | {name: float(value) for name, value in setup.entries(space.constrain(optimum.v)[0]).items()})
    return tuple(rows)


def real_modes(optima: list[Optimum]) -> list[Optimum]:
    """The modes worth starting a chain at, heaviest first."""
    shares = laplace_mixture(optima).shares
    return [optima[i] for i in np.argsort(-shares) if shares[i] >= _REAL_MASS / 10]


def modes_warning(shares: Floats) -> list[str]:
    real = [f"{share:.0%}" for share in sorted(shares, reverse=True) if share >= _REAL_MASS]
    if len(real) < 2:
        return []
    return [
        f"The posterior has several modes, holding about {listing(real)} of the draws (see fit.optima). Read the "
        "draws, not just their summary."
    ]


def program_remarks(setup: Setup) -> tuple[list[str], list[str]]:
    """The warnings and the notes on what a fit cannot do for a model that is a program."""
    sites = setup.learned[: setup.layout.program.sites] if setup.layout.program else []
    unread, warnings, notes = [site.name for site in sites if site.keeps_prior], [], []
    if unread and setup.hyper in ("ml2", "loo"):
        warnings.append(
            f"The data depend on {listing(unread)} only through other priors, if at all, and "
            f"{Option('hyper', setup.hyper)} ignores priors. So nothing was pooled, and the values shown for these "
            f"come from their own priors. To learn them, use {_WITH_PRIORS}."
        )
    if setup.layout.is_hierarchical and setup.hyper == "map":
        notes.append(
            "The mode is taken with each site measured in units of its prior's scale, as in a non-centred model."
        )
    slots = ((part, *pair) for part in setup.bound.kernel._walk() for pair in own_slots(part))
    for part, name, slot in slots:
        learned = setup.learned[slot.index]
        if learned.is_derived and (name == "period" or learned.domain.is_location):
            warnings.append(
                f"{part.name}.{name} is computed from other sites, so it was not searched globally, and a better one "
                "may have been missed. Sample it directly, and compute the others from it."
            )
    return warnings, notes


def few_rows_warning(setup: Setup) -> list[str]:
    """Priors that are scaled to the rows make even a fit to two of them look definite."""
    free = sum(
        len(parameter.entries()) for parameter in setup.free if not (parameter.keeps_prior or parameter.is_dependent)
    )
    if not free or setup.n > free + 1:
        return []
    result = "the fit is nearly all prior" if setup.hyper in ("map", "bayes") else "their estimates mean little"
    return [
        f"{counted(setup.n, 'row')} cannot determine {counted(free, 'hyperparameter')}, so {result}. "
        "Default priors take their scales from these same rows. Add rows, or give priors that you believe."
    ]


def offset_warning(setup: Setup) -> list[str]:
    """An inner product sees a column far from zero as nearly constant, and would lose its trend in silence."""
    parts = [part for part in setup.bound.kernel._walk() if isinstance(part, Linear | Polynomial)]
    positions = sorted({position for part in parts if isinstance(part.amplitude, Slot) for position in part._positions})
    x, names = setup.encoder.matrix(positions), np.array(setup.encoder.names(positions))
    far = names[(np.abs(x.mean(0)) > 30 * x.std(0)) & (np.ptp(x, axis=0) > 0)].tolist()
    if not far:
        return []
    return [
        f"The columns {listing(far)} lie far from zero, where a Linear or Polynomial kernel can hardly give them a "
        "slope. Centre them, or use mean=means.Linear(origin=...)."
    ]


def separation_warning(posterior: Posterior) -> list[str]:
    setup = posterior.setup
    free = [parameter.name for parameter in setup.free if parameter.domain.is_amplitude]
    if not setup.classes or setup.model.likelihood._outcome.ordered or not free or setup.hyper not in ("ml2", "loo"):
        return []
    f = Prediction(posterior, setup.frame, draws=20)._gather(lambda batch: batch.latent.moments())[0]
    if np.any((f.argmax(1) if f.ndim == 2 else f > 0) != setup.y):
        return []
    return [
        f"The fit separates the training classes perfectly, so the data bound {listing(free)} only from below: the "
        f"amplitude is not identified. Use {_WITH_PRIORS}, so that its prior decides."
    ]
