"""A series with its terms and priors, as a function of standardised hyperparameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpzoo._core.parameters import Floats
from gpzoo._structural.filter import SCALARS, Dynamics, Filtered, run_filter
from gpzoo._structural.scale import Scale

_GREATEST = {"outlier.rate": 0.25, "shift.rate": 0.25, "zero.rate": 1.0, "adaptation": 0.5, "power": 1.0}
"""These lie between 0 and the value here. Their prior is that of their odds within that range."""
_SIZES = ("amplitude", "noise", "walk")
"""These are all multiplied by the hyperparameter `size`."""
LONG = 300
"""The number of rows from which a series is long."""
_REACH = 12.0
"""A hyperparameter stays within this many prior sds."""


class Prior(NamedTuple):
    """A log-normal prior, by its median and the sd of its logarithm. With a spread of 0 it fixes the value."""

    median: float
    spread: float = 0.0


@dataclass(frozen=True, eq=False)
class Term:
    """A regression whose coefficients are constant, or drift.

    Attributes:
        name: The prefix of its hyperparameters' names.
        component: The part of the forecast that it belongs to.
        regressors: Its columns, at the rows and then at the steps ahead.
        amplitude: The sd of a coefficient, or for a season that of the whole wave.
        lengthscale: The steps in which a coefficient drifts, as a Matérn process, or None if it does not.
        is_smooth: Whether that process is Matérn 3/2, and not 1/2.
        period: A season's length in steps.
        harmonics: For a season, the harmonic that each column is.
        falloff: For a season, the power by which the harmonics' variance falls.
        mean: The prior mean of the first coefficient.
    """

    name: str
    component: str
    regressors: Floats
    amplitude: Prior
    lengthscale: Prior | None = None
    is_smooth: bool = False
    period: float | None = None
    harmonics: Floats | None = None
    falloff: Prior | None = None
    mean: float = 0.0

    @property
    def priors(self) -> dict[str, Prior]:
        own = {"amplitude": self.amplitude, "lengthscale": self.lengthscale, "falloff": self.falloff}
        return {f"{self.name}.{name}": prior for name, prior in own.items() if prior}

    @property
    def design(self) -> Floats:
        """What each of its states is multiplied by. A smooth term has one more state, for its slope."""
        return np.c_[self.regressors, 0 * self.regressors] if self.is_smooth else self.regressors

    def variance_and_decay(self, values: Mapping[str, Floats]) -> tuple[Floats, Floats | float]:
        """Return those of its states, given each hyperparameter as a column of draws."""
        shares = np.array([1.0, 2.0]) if self.is_smooth else np.ones(self.regressors.shape[1])
        if self.harmonics is not None:
            shares = np.exp(-values[f"{self.name}.falloff"] * np.log(self.harmonics))
            shares *= 2 / shares.sum(1, keepdims=True)
        variance = values[f"{self.name}.amplitude"] ** 2 * shares
        rate = (np.sqrt(3) if self.is_smooth else 1) / values[f"{self.name}.lengthscale"] if self.lengthscale else 0.0
        return variance, rate


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """The default model of one series, with its data.

    Attributes:
        y: The observations, in order of time.
        steps: Their times and then those ahead, in steps.
        scale: How y stands to the process.
        terms: The first is the level, and the second a straight line.
        others: The priors of the hyperparameters that belong to no term.
        hints: Values that some hyperparameters may well have, to start a search from.
        taught: For some hyperparameters, the mean and the sd that a panel gives them, in units of their default prior.
    """

    y: Floats
    steps: Floats
    scale: Scale
    terms: tuple[Term, ...]
    others: Mapping[str, Prior]
    hints: Mapping[str, float] = field(default_factory=dict)
    taught: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return {name: prior for term in self.terms for name, prior in term.priors.items()} | dict(self.others)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The hyperparameters that are learned. Standardised, each has a standard normal prior."""
        return tuple(sorted(name for name, prior in self.priors.items() if prior.spread))

    @property
    def start(self) -> Floats:
        """The standardised hyperparameters at their hints, or else at their medians."""
        priors = [(self.hints.get(name, self.priors[name].median), *self.priors[name]) for name in self.names]
        return np.array([np.log(hint / median) / spread for hint, median, spread in priors])

    @cached_property
    def design(self) -> Floats:
        return np.ascontiguousarray(np.hstack([term.design for term in self.terms]))

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """The position of each term's first state."""
        return np.cumsum([0, *(term.design.shape[1] for term in self.terms)])

    @cached_property
    def smooth(self) -> NDArray[np.intp]:
        return self.starts[:-1][[term.is_smooth for term in self.terms]]

    @cached_property
    def gaps(self) -> Floats:
        return np.maximum(np.diff(self.steps, prepend=self.steps[0]), 0.0)  # Clocks go back in autumn.

    @cached_property
    def _affine(self) -> tuple[Floats, Floats, Floats]:
        """A matrix and an offset that take z to each hyperparameter's log distance from its median, and the medians."""
        medians, spreads = np.array(list(self.priors.values())).T
        means, sds = np.array([self.taught.get(name, (0.0, 1.0)) for name in self.priors]).T
        return np.equal.outer(self.names, list(self.priors)) * spreads * sds, spreads * means, medians

    def values(self, z: Floats) -> dict[str, Floats]:
        """Return each hyperparameter as a column, given draws of the standardised ones as rows."""
        matrix, offset, medians = self._affine
        logs = np.clip(z, -_REACH, _REACH) @ matrix + offset
        values = dict(zip(self.priors, (medians * np.exp(logs)).T[:, :, None], strict=True))
        values |= {name: values["size"] * values[name] for name in values if name.endswith(_SIZES)}
        values |= {name: most * values[name] / (1 + values[name]) for name, most in _GREATEST.items()}
        # The drift is the mean of the line's slope. It has a sign, so its prior is normal, with the median as its sd.
        sd = self.others["drift"].median
        return values | {"drift": values["size"] * sd * np.log(values["drift"] / sd)}

    def dynamics(self, values: Mapping[str, Floats]) -> Dynamics:
        mean, variance, decay = np.zeros((3, len(values["noise"]), self.starts[-1]))
        for term, start, end in zip(self.terms, self.starts, self.starts[1:], strict=False):
            variance[:, start:end], decay[:, start:end] = term.variance_and_decay(values)
        mean[:, 1:2] = values["drift"]
        mean[:, self.starts[:-1]] += values["size"] * [term.mean for term in self.terms]
        scalars = np.hstack([values[name] for name in SCALARS])
        if not self.scale.rounds:
            scalars[:, 0] = np.hypot(scalars[:, 0], self.scale.resolution / np.sqrt(12))
        return Dynamics(mean, variance, decay, scalars)

    def filter(self, z: Floats, ahead: bool = False, may_shock: Floats | None = None) -> Filtered:
        """Run the filter under each row of z.

        Args:
            z: Draws of the standardised hyperparameters.
            ahead: Whether to go on to the steps ahead.
            may_shock: Shaped (2, row), whether each row may be an outlier and whether a shift. By default all may.
        """
        values, y = self.values(z), self.y
        rows = np.vstack([np.ones((2, len(y))) if may_shock is None else may_shock, y <= self.scale.lower])
        design, edges = self.design[: None if ahead else len(y)], self.scale.edges(y, values["power"])
        found = run_filter(self.dynamics(values), design, self.gaps, self.smooth, edges, rows)
        found.log_density[:] += self.scale.log_slopes(y, values["power"])
        return found
