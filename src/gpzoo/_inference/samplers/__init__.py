"""The samplers, and the choice between them. Apart from the joint one, they know nothing of Gaussian processes."""

from gpzoo._core.errors import InputError, unknown
from gpzoo._inference.samplers.density import Cost, Sampler
from gpzoo._inference.samplers.emulator import EMULATOR
from gpzoo._inference.samplers.joint import JOINT
from gpzoo._inference.samplers.nuts import NUTS
from gpzoo._inference.samplers.population import POPULATION

SAMPLERS = {sampler.name: sampler for sampler in (POPULATION, EMULATOR, NUTS)}
"""Those for the hyperparameters alone, with the function integrated out."""


def check_sampler(asked: object, latent: str, tuned: bool) -> None:
    """Refuse a sampler that does not exist or does not suit. `tuned` says that NUTS's own settings were given."""
    if not isinstance(asked, str) or (asked != "auto" and asked not in SAMPLERS):
        raise unknown("sampler", asked, ["auto", *SAMPLERS])
    if asked not in ("auto", NUTS.name) and (latent == "mcmc" or tuned):
        cause = 'latent="mcmc" has a sampler of its own' if latent == "mcmc" else "it has no warmup or target_accept"
        raise InputError(f'sampler="{asked}" cannot be used here: {cause}. Leave one of them out.')


def choose_sampler(asked: str, latent: str, tuned: bool, cost: Cost) -> tuple[Sampler, str]:
    """The sampler asked for, or for "auto" the one that is expected to be quickest, and the reason."""
    if latent == "mcmc":
        return JOINT, f'latent="mcmc" {JOINT.description}'
    if asked != "auto":
        return SAMPLERS[asked], "asked for"
    if tuned:
        return NUTS, "warmup or target_accept was given, and they belong to NUTS"
    best = min(
        SAMPLERS.values(), key=lambda sampler: (cost.parameters > sampler.most_parameters, sampler.seconds(cost))
    )
    size = f"{cost.parameters} parameter{'s' * (cost.parameters > 1)}"
    milliseconds = float(f"{1e3 * cost.value_seconds:.1g}")
    return best, f"with {size} and roughly {milliseconds:g} ms a value it should be quickest: it {best.description}"
