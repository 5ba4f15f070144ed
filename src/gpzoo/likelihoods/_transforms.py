"""Scales on which a positive y is modelled with Gaussian noise. Each maps the positive numbers onto all numbers."""

import numpy as np

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import Node
from gpzoo._core.parameters import Floats, checked
from gpzoo._core.types import AnyArray

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(48)


class Transform(Node):
    """A rising map z = g(y). Its first three methods take NumPy and JAX arrays alike."""

    def _forward(self, y: AnyArray) -> AnyArray:
        raise NotImplementedError

    def _inverse(self, z: AnyArray) -> AnyArray:
        raise NotImplementedError

    def _log_slope(self, y: AnyArray) -> AnyArray:
        """Return log g'(y), which a log density gains in going from z to y."""
        raise NotImplementedError

    def _moments(self, mean: Floats, variance: Floats) -> list[Floats]:
        """Return the mean and the variance of y, where z is normal with these."""
        sd, middle = np.sqrt(variance), self._inverse(mean)
        first, second = np.zeros((2, *np.broadcast_shapes(mean.shape, sd.shape)))
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            away = self._inverse(mean + sd * node) - middle
            first, second = first + weight * away, second + weight * away**2
        return [middle + first, np.maximum(second - first**2, 0)]

    def _title(self, name: str) -> str:
        """Return what to call z, if y has this name."""
        raise NotImplementedError


class Log(Transform):
    """What `transform="log"` stands for."""

    def _forward(self, y: AnyArray) -> AnyArray:
        return y.__array_namespace__().log(y)

    def _inverse(self, z: AnyArray) -> AnyArray:
        return z.__array_namespace__().exp(z)

    def _log_slope(self, y: AnyArray) -> AnyArray:
        return -self._forward(y)

    def _moments(self, mean: Floats, variance: Floats) -> list[Floats]:
        level = np.exp(mean + variance / 2)
        return [level, level**2 * np.expm1(variance)]

    def _title(self, name: str) -> str:
        return f"log {name}"


class BoxCox(Transform):
    """A power of a positive y, for `GP(..., transform=...)`: a scale between that of y and that of its logarithm.

    The function and its Gaussian noise are those of z = y^power / power. Below `floor`, z goes on as a logarithm with
    the same slope, so every z stands for a positive y. Predictions and scores stay in the units of y. With a power of
    1, the fit is that of y itself, but its intervals cannot fall below zero.

    Args:
        power: The exponent, above 0 and at most 1. For the limit at 0, use `transform="log"`.
        floor: A positive value, in the units of y, such as the least that it has been.

    Example:
        >>> import gpzoo as gz
        >>> root = gz.likelihoods.BoxCox(0.5, floor=0.1)
        >>> model = gz.GP(gz.kernels.Constant(0.0), gz.likelihoods.Gaussian(1.0), mean=6.0, transform=root)
        >>> gz.fit(model, [0.0], [9.0]).predict([0.0]).mean.round(2).tolist()
        [9.25]
    """

    power: float
    floor: float

    def __post_init__(self) -> None:
        for name, kind in (("power", "fraction"), ("floor", "positive")):
            value = checked(getattr(self, name), kind, f"BoxCox's {name}", vector=False)  # type: ignore[arg-type]
            if not isinstance(value, float):
                raise InputError(f"BoxCox's {name} must be a number. `gz.suggest` chooses one from the data.")
            self._set(name, value)

    def _forward(self, y: AnyArray) -> AnyArray:
        xp = y.__array_namespace__()
        above, below = xp.maximum(y, self.floor), xp.minimum(y / self.floor, 1.0)
        return above**self.power / self.power + self.floor**self.power * xp.log(below)

    def _inverse(self, z: AnyArray) -> AnyArray:
        xp, join = z.__array_namespace__(), self.floor**self.power
        shortfall = xp.clip(z / join - 1 / self.power, -500.0, 0.0)  # Any further, and y would round to zero.
        return xp.maximum(self.power * z, join) ** (1 / self.power) * xp.exp(shortfall)

    def _log_slope(self, y: AnyArray) -> AnyArray:
        xp = y.__array_namespace__()
        return (self.power - 1) * xp.log(xp.maximum(y, self.floor)) - xp.log(xp.minimum(y / self.floor, 1.0))

    def _title(self, name: str) -> str:
        return name if self.power == 1 else f"{name}^{self.power:g} / {self.power:g}"
