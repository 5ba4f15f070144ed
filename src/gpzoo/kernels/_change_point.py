"""A kernel that hands over from one function to another."""

from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import traced
from gpzoo._core.parameters import Floats, Kind, Parameter, about, parameter
from gpzoo._native.markov import Block
from gpzoo.kernels._base import Additive, Kernel, all_or_none


class ChangePoint(Additive):
    """A prior over functions that follow one kernel up to some point along a column, and another after it.

    k(x, x') = (1 − s(x)) (1 − s(x')) before(x, x') + s(x) s(x') after(x, x'), where s(x) is the logistic of
    (x − location) / width. The two functions are independent, and each can be predicted alone, as a component. A
    learned location is searched across its whole prior.

    Args:
        before: The kernel of the function before the change.
        after: The kernel of the function after it.
        location: Where the change is half done, in the units of x. On dates in years it is a year such as 1898.5. A
            number fixes it, a distribution is its prior, and by default it is uniform over the training rows' range.
        width: How long the change takes, in the units of x: three quarters of it lie within twice this distance of the
            location. Likewise, by default under a prior with a median of a hundredth of that range.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The one column of x along which it changes, by name or position, and that `before` and `after` act on
            unless they choose their own. By default, the only numeric one.

    Example:
        >>> from gpzoo import kernels as k
        >>> step = k.ChangePoint(k.Constant(1.0), k.Constant(2.0), location=0.0, width=0.01)
        >>> step([-1.0, 1.0]).round(3).tolist()
        [[1.0, 0.0], [0.0, 4.0]]
    """

    before: Kernel = traced()
    after: Kernel = traced()
    location: Parameter = parameter("location")
    width: Parameter = parameter("positive")

    stationary: ClassVar[bool] = False
    _reads: ClassVar[bool] = True
    _distributes: ClassVar[bool] = True

    def _children(self) -> tuple[Kernel, ...]:
        return self.before, self.after

    def _map(self, change: Callable[[Kernel], Kernel]) -> Self:
        return self._evolve(before=change(self.before), after=change(self.after))

    def _check_width(self, width: int) -> None:
        if width != 1:
            raise InputError(f"ChangePoint changes along one column, not {width}. Choose it with columns=.")

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        span = np.ptp(x) or 1.0
        if argument == "width":
            return about(span / 100)
        return dist.Uniform(float(x.min()), float(x.min() + span), validate_args=False)

    def _sides(self, x: Array) -> list[tuple[Kernel, Array]]:
        """Return each child with its weight at each row."""
        distance = (Kernel._own(self, x)[:, 0] - self.location) / self.width
        return [(self.before, jax.nn.sigmoid(-distance)), (self.after, jax.nn.sigmoid(distance))]

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        pairs = zip(self._sides(x1), self._sides(x2), strict=True)
        return self._combine([first[:, None] * side._gram(x1, x2) * second for (side, first), (_, second) in pairs])

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return self._combine([weight**2 * side._diagonal(x) for side, weight in self._sides(x)])

    def _nugget(self, x: Array) -> Array:
        return self._combine([weight**2 * side._nugget(x) for side, weight in self._sides(x)])

    def features(self, x: Array) -> Array | None:
        """Return features built from the children's, if they both have some."""
        each = all_or_none(side._features(x) for side in self._children())
        if each is None:
            return None
        pairs = zip(self._sides(x), each, strict=True)
        return jnp.hstack(self._masked([weight[:, None] * features for (_, weight), features in pairs]))

    def _markov(self, x: Array) -> list[Block] | None:
        each = self._masked_blocks(x)
        if each is None:
            return None
        weights = (Block((), (), 1.0, features=weight[:, None]) for _, weight in self._sides(jnp.asarray(x)))
        return [block.times(weight) for blocks, weight in zip(each, weights, strict=True) for block in blocks]
