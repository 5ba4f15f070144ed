"""A model bound to its inputs: the columns that each part reads, and the parameters that are to be learned."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Learned, Registry
from gpzoo._data.inputs import Encoder
from gpzoo._model.coordinates import Layout
from gpzoo._model.declaration import Declaration
from gpzoo._model.precedent import Precedent
from gpzoo._runtime.stamps import stamped
from gpzoo.kernels import Kernel
from gpzoo.kernels._binding import bind_kernel, require_all_used
from gpzoo.means import _Mean


@dataclass
class BoundModel:
    """A model's parts with slots for their learned parameters, and the encoding of its inputs."""

    encoder: Encoder
    learned: list[Learned]
    layout: Layout
    kernel: Kernel
    mean: Any
    likelihood: Any


def bind_model(
    model: Declaration,
    frame: pd.DataFrame,
    centre: float,
    spread: float,
    classes: tuple[Any, ...] = (),
    observed: bool = True,
    precedent: Precedent | None = None,
) -> BoundModel:
    """`centre` and `spread` are f's expected level and size. Unless `observed`, the likelihood is left out."""
    source, precedent = model.likelihood._source(), precedent or Precedent()
    encoder = Encoder(frame, model.time_unit, [source] if isinstance(source, str) else [], precedent.readings)
    registry = Registry()
    kernel = bind_kernel(model.kernel, encoder, registry, spread)
    mean = model.mean
    if isinstance(mean, _Mean):
        mean = mean._bind(encoder, registry, centre, spread)
    else:
        mean = model.likelihood._constant_mean(mean, registry, centre, spread, classes)
    require_all_used(model.kernel, encoder)
    changes = {}
    for field in fields(model.likelihood) if observed else ():
        if kind := field.metadata.get("kind"):
            default = model.likelihood._default_prior(field.name, spread)
            changes[field.name] = registry.add(field.name, getattr(model.likelihood, field.name), kind, default)
    likelihood = model.likelihood._evolve(**changes)
    for learned in registry.learned:
        learned.prior = precedent.priors.get(learned.name, learned.prior)
        learned.labels = learned.labels if learned.shape else None
    return BoundModel(encoder, registry.learned, Layout.of(registry.learned), *stamped((kernel, mean, likelihood)))
