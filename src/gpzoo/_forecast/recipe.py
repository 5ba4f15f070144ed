"""What is asked of every series of a forecast, and what comes back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option
from gpzoo._defaults import Suggestion
from gpzoo._fit.gp import GP
from gpzoo._fit.settings import Settings
from gpzoo._forecast.holidays import Holidays
from gpzoo._structural.pooling import PanelPrior

STOPS_AT_ZERO = f"The forecast stops at zero, as the history does. To let it go lower, give {Option('negative', True)}."


@dataclass(frozen=True)
class Recipe:
    """The arguments of `forecast` that every series shares, with its defaults.

    Attributes:
        is_percent: Whether y's name or its cells say that it is a percentage.
        prior: What the panel has taught.
        paths: How many paths to simulate.
        keeps_paths: Whether a result holds its paths, in place of their summary.
        finds_shocks: Whether a result lists its outliers and shifts.
        only_shocks: Whether that list is all that is wanted.
        explains: Whether a result says why its model was chosen, and how that may not suit the series.
        writes_model: Whether a result holds the model for `save_model`.
    """

    time: str
    model: GP | None = None
    settings: Settings = field(default_factory=Settings)
    prob: float = 0.95
    period: tuple[float, ...] | None = None
    holidays: Holidays | None = None
    history: int | None = None
    negative: bool = False
    components: bool = False
    quantiles: tuple[float, ...] = ()
    bounds: tuple[float, float] | None = None
    total: int = 1
    is_percent: bool = False
    prior: PanelPrior = field(default_factory=PanelPrior)
    paths: int = 2400
    keeps_paths: bool = False
    finds_shocks: bool = False
    only_shocks: bool = False
    explains: bool = False
    writes_model: bool = False

    @property
    def levels(self) -> dict[str, float]:
        """The forecast's columns that are quantiles, with their probabilities."""
        central = {"median": 0.5, "lower": (1 - self.prob) / 2, "upper": (1 + self.prob) / 2}
        return central | {f"q{level}": level for level in self.quantiles}

    @property
    def needs_paths(self) -> bool:
        """Whether the answer rests on more than each step's own distribution."""
        return self.keeps_paths or self.total > 1


class Limits(NamedTuple):
    """What a series stays between, and whether the lower limit is only assumed from its never having been negative."""

    lower: float = -np.inf
    upper: float = np.inf
    is_assumed: bool = False


def limits_of(y: Floats, recipe: Recipe) -> Limits:
    """Return the bounds that were given, or else those that the default model takes from a series."""
    lower, upper = recipe.bounds or (-np.inf, np.inf)
    if lower > -np.inf or recipe.model is not None or recipe.negative or (y < 0).any() or upper <= 0:
        return Limits(lower, upper)
    if recipe.is_percent and recipe.bounds is None and (y <= 100).all():
        return Limits(0.0, 100.0)
    return Limits(0.0, upper, True)


class Result(NamedTuple):
    """A series' forecast, and what there is to say about it.

    Attributes:
        columns: The columns of the forecast.
        paths: Joint draws, shaped (step, path).
        fallback: Why no model was fitted, if none was.
        doubts: Why the forecast is not to be trusted, if it is not.
        notes: Decisions, in words that are the same for every series that they apply to.
        shocks: Each likely shock's time, kind, probability and size, if they were sought.
        suggestion: The model for `save_model`.
        refused: Whether the model refused these rows as bad input.
    """

    columns: dict[str, Floats]
    paths: Floats | None = None
    fallback: str = ""
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    shocks: tuple[tuple[pd.Timestamp | pd.Timedelta | float, str, float, float], ...] = ()
    suggestion: Suggestion | None = None
    refused: bool = False

    @property
    def trusted(self) -> bool:
        return not (self.fallback or self.doubts)


class TooLittleData(InputError):
    """A series is too short or too plain for a model. The message is a clause, such as "it is constant"."""
