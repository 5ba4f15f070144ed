"""The settings of one fit, checked before any work is done."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import whole_number
from gpzoo._inference.samplers import check_sampler
from gpzoo._inference.setup import Setup, resolve_latent, set_up
from gpzoo._inference.solvers.choice import SolverChoice
from gpzoo._model.declaration import Declaration
from gpzoo._model.training import Training

HYPER = ("ml2", "map", "loo", "bayes")
_RANGES = {"chains": (1, 1000), "draws": (8, 1_000_000), "warmup": (0, 1_000_000), "restarts": (1, 10_000)}


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of `gz.fit`, which describes them."""

    latent: str | None = None
    hyper: str = "bayes"
    solver: SolverChoice = "auto"
    seed: int = 0
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    target_accept: float | None = None
    restarts: int | None = None
    init: Mapping[str, ArrayLike] | None = None
    mend: bool | None = None
    progress: bool = False
    sampler: str = "auto"

    def __post_init__(self) -> None:
        if self.hyper not in HYPER:
            raise unknown("hyperparameter method", self.hyper, HYPER)
        whole_number(self.seed, "seed", 0)
        for name, (least, most) in _RANGES.items():
            if getattr(self, name) is not None or name == "chains":
                whole_number(getattr(self, name), name, least, most=most)
        if self.target_accept is not None and not (
            isinstance(self.target_accept, float) and 0 < self.target_accept < 1
        ):
            raise InputError(f"target_accept must be a number between 0 and 1, not {self.target_accept!r}.")
        if not isinstance(self.init, Mapping | None):
            raise InputError(f"init must be a dict from parameter names to starting values, not {self.init!r}.")

    def set_up(self, training: Training, room: int = 0) -> Setup:
        """Return these rows with the latent method and the solver that the settings ask for."""
        latent = resolve_latent(training.model, self.latent, self.solver, training.n)
        return set_up(training, latent, self.hyper, self.solver, room=room)

    @property
    def mends(self) -> bool:
        """Whether a sampler that fails a check tries again."""
        return self.draws is None if self.mend is None else self.mend

    @property
    def tunes_nuts(self) -> bool:
        """Whether a setting was given that only a sampler with a warm-up has."""
        return self.warmup is not None or self.target_accept is not None


def check_settings(model: Declaration, rows: int = 0, /, **settings: Any) -> str:
    """Refuse settings that `fit` would refuse, without any work, and return the latent method for so many rows."""
    names = [field.name for field in dataclasses.fields(Settings)]
    for name in settings:
        if name not in names:
            raise unknown("setting", name, names)
    given = Settings(**settings)
    latent = resolve_latent(model, given.latent, given.solver, rows)
    check_sampler(given.sampler, latent, given.tunes_nuts)
    return latent
