"""The samplers, and the choice between them. Apart from the joint one, they know nothing of Gaussian processes."""

from collections.abc import Iterable

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import Option, counted
from gpzoo._inference.latent import LATENT
from gpzoo._inference.samplers.base import Cost, Sampler
from gpzoo._inference.samplers.emulator import Emulator
from gpzoo._inference.samplers.joint import Joint
from gpzoo._inference.samplers.nuts import Nuts
from gpzoo._inference.samplers.particles import Particles
from gpzoo._inference.samplers.population import Population

SAMPLERS = {sampler.name: sampler for sampler in (Population(), Emulator(), Particles(), Nuts())}
"""Those for the hyperparameters alone, with the function integrated out."""


def check_sampler(asked: object, latent: str, tuned: bool) -> None:
    """Refuse a sampler that does not exist or does not suit. `tuned` says that a warm-up's settings were given."""
    if not isinstance(asked, str) or asked not in ("auto", *SAMPLERS):
        raise unknown("sampler", asked, ["auto", *SAMPLERS])
    if asked == "auto" or SAMPLERS[asked].warms_up:
        return
    refusal = f"{Option('sampler', asked)} cannot be used here"
    if LATENT[latent].samples_function:
        raise InputError(f"{refusal}: {Option('latent', latent)} has a sampler of its own. Leave one of them out.")
    if tuned:
        raise InputError(f"{refusal}: it has no warmup or target_accept. Leave one of them out.")


def quickest(samplers: Iterable[Sampler], cost: Cost) -> Sampler:
    """Return the quickest of those that suit this many parameters, or of them all if none does."""
    return min(samplers, key=lambda sampler: (not sampler.suits(cost), sampler.seconds(cost)))


def choose_sampler(asked: str, latent: str, tuned: bool, cost: Cost) -> tuple[Sampler, str]:
    """Return the sampler asked for, or for "auto" the one that is expected to be quickest, and the reason."""
    if LATENT[latent].samples_function:
        return Joint(), f"{Option('latent', latent)} {Joint.description}"
    if asked != "auto":
        return SAMPLERS[asked], "asked for"
    suited = [sampler for sampler in SAMPLERS.values() if sampler.warms_up or not tuned]
    best = quickest(suited, cost)
    if tuned:
        return best, "warmup or target_accept was given, and this sampler has a warm-up"
    milliseconds = float(f"{1e3 * cost.value_seconds:.1g}")
    sizes = f"{counted(cost.parameters, 'parameter')} and roughly {milliseconds:g} ms a value"
    return best, f"with {sizes} it should be quickest: it {best.description}"
