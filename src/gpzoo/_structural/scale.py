"""How a series' values stand to the Gaussian process: by a power, cut off at any bounds, and rounded if counts.

A count is a rounded value of the process (Kowal and Canale 2020), and a value at a bound stands for any beyond it, as
in a Tobit model. So counts, zeros and bounds are all observations of an interval.
"""

from dataclasses import dataclass

import numpy as np

from gpzoo._core.parameters import Floats

_KNEE = 2.0
"""The power holds to this factor beyond the values seen. Further out the scale is straight, so nothing explodes."""


@dataclass(frozen=True)
class Scale:
    """A family of rising maps from y to the working scale, one for each power between 0, a logarithm, and 1.

    Each takes the series' typical value to 0, with a slope of 1, so that one prior serves them all.

    Attributes:
        lower: The least that y can be.
        upper: The most.
        rounds: Whether y is rounded to whole numbers.
        resolution: The last decimal place that y is written to, or 0 if it has many.
        origin: What the power is measured from, or None if the scale is straight.
        typical: The typical value.
        knees: The ends of the curved part, as multiples of the typical value's distance from the origin.
    """

    lower: float
    upper: float
    rounds: bool
    resolution: float
    origin: float | None
    typical: float
    knees: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def of(cls, y: Floats, lower: float, upper: float, rounds: bool) -> "Scale":
        """Return the scale for these values, which vary."""
        inside = y[y > lower]
        typical = float(np.median(inside))
        places = (10.0**-place for place in range(4) if np.array_equal(y, y.round(place)))
        resolution = next(places, 0.0)
        if lower == -np.inf:
            return cls(lower, upper, rounds, resolution, None, typical)
        origin = lower - (0.5 if rounds else float(inside.min() - lower) * (y.min() == lower))
        least, most = (y.min() - origin) / (typical - origin), (y.max() - origin) / (typical - origin)
        # A series that has grown many times over may do as much again.
        growth = (np.median(y[-3:]) - origin) / (typical - origin)
        knees = float(least / _KNEE), float(max(most * _KNEE, growth**2))
        return cls(lower, upper, rounds, resolution, origin, typical, knees)

    @property
    def straight_from(self) -> float:
        """The y at which a curved scale becomes straight."""
        return np.inf if self.origin is None else self.origin + self.knees[1] * (self.typical - self.origin)

    def zeros(self, y: Floats) -> float:
        """Return the share of y that is at the lower bound. One or two such values are outliers, and do not count."""
        count = np.count_nonzero(y <= self.lower)
        return count / len(y) if count > 2 or 10 * count > len(y) else 0.0

    def forward(self, y: Floats, power: Floats | float) -> Floats:
        """Return y on the working scale."""
        if self.origin is None:
            return y - self.typical + 0 * power
        unit = self.typical - self.origin
        ratio = (y - self.origin) / unit
        curved = np.clip(ratio, *self.knees)
        change = np.expm1(power * np.log(curved))
        return np.asarray(unit * (change / power + (change + 1) * (ratio / curved - 1)))

    def inverse(self, w: Floats, power: Floats | float) -> Floats:
        """Return the y that a value on the working scale stands for, before any bound or rounding."""
        if self.origin is None:
            return w + self.typical
        unit = self.typical - self.origin
        curved = np.clip(w / unit, *(np.expm1(power * np.log(knee)) / power for knee in self.knees))
        ratio = np.exp(np.log1p(power * curved) / power)
        return np.asarray(self.origin + unit * ratio * (1 + (w / unit - curved) / (1 + power * curved)))

    def edges(self, y: Floats, power: Floats) -> Floats:
        """Return the ends of the interval that each y stands for, shaped (2, draw, row), given a column of powers."""
        ends = np.empty((2, len(power), len(y)))
        ends[:] = self.forward(y + np.array([-0.5, 0.5])[:, None, None] if self.rounds else y, power)
        ends[0][:, y <= self.lower], ends[1][:, y >= self.upper] = -np.inf, np.inf
        return ends

    def log_slopes(self, y: Floats, power: Floats) -> Floats | float:
        """Return what each row's log density gains in going from the working scale to y. An interval gains nothing."""
        if self.origin is None or self.rounds:
            return 0.0
        is_point = (y > self.lower) & (y < self.upper)
        return np.asarray((power - 1) * (is_point * np.log((y - self.origin) / (self.typical - self.origin))))
