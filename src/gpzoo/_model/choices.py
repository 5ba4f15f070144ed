"""What a fit decided from its own rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpyro.distributions as dist

from gpzoo._core.types import Labels
from gpzoo._data.time import TimeReading


@dataclass(frozen=True)
class TrainingChoices:
    """The parts of a model that were left to the data, as an earlier fit settled them.

    Bound to other rows with these, a declaration is exactly the earlier model: it has the same parameters in the
    same order, the same priors and the same mean. Whatever they leave out is decided from the new rows.

    Attributes:
        priors: Each learned parameter's prior, by name.
        scales: The function's expected level and size. The level is the default constant mean.
        classes: The labels of y in order, if it holds classes.
        readings: How each date column becomes numbers, by name.
        choices: What else the model's parts chose, as JSON data: the outputs and their scales, or a noise's basis.
    """

    priors: Mapping[str, dist.Distribution] = field(default_factory=dict)
    scales: tuple[float, float] | None = None
    classes: Labels = ()
    readings: Mapping[str, TimeReading] = field(default_factory=dict)
    choices: Mapping[str, Any] = field(default_factory=dict)
