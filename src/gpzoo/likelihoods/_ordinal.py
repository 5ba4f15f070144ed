"""The likelihood of ordered classes."""

from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from jax.scipy.special import ndtr
from numpyro.distributions import constraints

from gpzoo._core.computed import Computed
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import Floats, Parameter, Registry, draw, near, parameter, shape_of
from gpzoo._core.types import AnyArray, Labels, Targets
from gpzoo._core.wording import listing
from gpzoo._data.frames import as_pandas, holds_numbers
from gpzoo._data.inputs import Encoder, label
from gpzoo._data.levels import LevelScales
from gpzoo.likelihoods._base import Conditional, Known
from gpzoo.likelihoods._classes import _Linked
from gpzoo.likelihoods._outcomes import ORDERED, Outcome
from gpzoo.likelihoods._quadrature import normal_average
from gpzoo.likelihoods._tails import log_complement

_MOST_CLASSES = 50
_BEYOND = 1e4
"""Stands for the infinite cutpoints at either end."""
_LOGISTIC_NODES = np.linspace(-24, 24, 65)


class Ordinal(_Linked):
    """Ordered classes, such as ratings: P(y ≤ j) = logistic(cutpointⱼ − f), so a larger f means a higher class.

    The cutpoints set the level, so a mean that is left out, or the intercept of `means.Linear`, is 0. A prediction has
    `probabilities`, and its quantiles are positions in `classes`.

    Args:
        link: "logit", the default, or "probit" for the normal distribution function in place of the logistic.
        cutpoints: The rising thresholds between the classes, one fewer than those. Numbers fix them, a distribution
            over ordered vectors is their prior, and by default they are learned under a wide prior.
        order: The classes from lowest to highest. By default they are y's numbers in order, or the categories of an
            ordered pandas Categorical. Words have no order of their own, so they need one of these.

    Example:
        >>> import gpzoo as gz
        >>> likelihood = gz.likelihoods.Ordinal(cutpoints=[-1.0, 1.0], order=["low", "middle", "high"])
        >>> fit = gz.fit(gz.GP(gz.kernels.Constant(0.0), likelihood), [0.0, 1.0], ["low", "high"])
        >>> fit.predict([0.0]).probabilities.round(2).tolist()
        [[0.27, 0.46, 0.27]]
    """

    link: str = "logit"
    cutpoints: Parameter = parameter("real", vector=True)
    order: Sequence[object] | None = field(default=None, kw_only=True)
    _labels: tuple[str, ...] = derived(init=False, role="static")

    _outcome: ClassVar[Outcome] = ORDERED
    _needs_intercept: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order is not None:
            if np.ndim(np.asarray(self.order, object)) != 1 or len(set(self.order)) != len(self.order):
                raise InputError(f"order= takes a list of the classes, each once, not {self.order!r}.")
            self._set("order", tuple(np.asarray(self.order, object).tolist()))
        if self.cutpoints is not None and not _is_rising(self.cutpoints):
            raise InputError(
                "The cutpoints must be a list of rising numbers, or a prior over such lists, as in "
                "TransformedDistribution(Normal(0, 1).expand([3]), OrderedTransform())."
            )

    def _classes(self, given: Targets, y: pd.Series) -> Labels:
        given = as_pandas(given)
        dtype = given.dtypes.iloc[0] if isinstance(given, pd.DataFrame) else getattr(given, "dtype", None)
        if self.order is not None:
            return tuple(self.order)
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            return tuple(dtype.categories.tolist())
        classes = super()._classes(given, y)
        if not holds_numbers(y):
            raise InputError(
                f"Ordinal cannot tell the order of {listing(classes)}. List them from lowest to highest with order=, "
                "or make y an ordered pandas Categorical."
            )
        return classes

    def _with_classes(self, classes: Labels) -> Self:
        if len(classes) > _MOST_CLASSES:
            raise InputError(f"y has {len(classes):,} classes, and Ordinal's limit is {_MOST_CLASSES}. Use Gaussian.")
        if classes and self.cutpoints is not None and shape_of(self.cutpoints) != (len(classes) - 1,):
            raise InputError(
                f"The {len(classes)} classes {listing(classes)} need {len(classes) - 1} cutpoints, not "
                f"{shape_of(self.cutpoints)[0]}. If some class is absent from y, list them all with order=."
            )
        return self._evolve(_labels=tuple(map(label, classes)))

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        # The first cutpoint is normal, and each gap is log-normal. Together the gaps span about twice the spread.
        count = len(self._labels) - 1
        gap = 2 * spread / max(count, 3)
        centres = np.append(-gap * (count - 1) / 2, np.full(count - 1, np.log(gap)))
        base = near(centres, np.append(2 * spread, np.ones(count - 1)))
        default = dist.TransformedDistribution(base, dist.transforms.OrderedTransform(), validate_args=False)
        names = [f"{low}|{high}" for low, high in zip(self._labels, self._labels[1:], strict=False)]
        return self._evolve(cutpoints=registry.add("cutpoints", self.cutpoints, "real", default, names))

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        unit = 0.6 if self._is_probit else 1.0
        return unit * (y - y.mean()) / (y.std() or 1.0), np.full(len(y), 4 * unit**2)

    def _ends(self, y: Array) -> tuple[Array, Array]:
        """Return the cutpoints below and above each class."""
        cutpoints = jnp.asarray(self.cutpoints)
        end = jnp.full((*cutpoints.shape[:-1], 1), _BEYOND)
        every, chosen = jnp.concatenate([-end, cutpoints, end], -1), jax.nn.one_hot(y.astype(int), len(self._labels))
        return (chosen * every[..., :-1]).sum(-1), (chosen * every[..., 1:]).sum(-1)

    def _bends(self, y: Array, known: Known) -> Array:
        return jnp.concatenate([end + np.array([-4.0, 4.0])[:, None] for end in self._ends(y)])

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        low, high = (end - f for end in self._ends(y))
        # The link is symmetric, and a difference of small probabilities keeps its digits.
        low, high = (self._log_success(jnp.where(low + high > 0, *ends)) for ends in ((-high, low), (-low, high)))
        return high + log_complement(low - high)

    def _cumulative(self, mean: Array, variance: Array) -> list[Array]:
        """Return P(y ≤ j) for each class but the last, when f is normal."""
        distances, sd = jnp.moveaxis(jnp.asarray(self.cutpoints) - mean[:, None], -1, 0), jnp.sqrt(variance)
        if self._is_probit:
            return list(ndtr(distances / jnp.hypot(1, sd)))
        # Of the normal and the logistic, the nodes follow the narrower, over which the other is smooth.
        weights = 1 / np.cosh(_LOGISTIC_NODES / 2) ** 2
        wide = weights / weights.sum() @ ndtr((distances[:, None] - _LOGISTIC_NODES[:, None]) / jnp.maximum(sd, 1))
        return list(
            jnp.where(sd > 1, wide, jnp.stack([normal_average(jax.nn.sigmoid, d, variance) for d in distances]))
        )

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        below = self._chance(np.asarray(self.cutpoints) - f[..., None])
        each = np.diff(below, prepend=0.0, append=1.0)
        return Conditional(
            lambda y: (each * (np.arange(each.shape[-1]) <= y[..., None])).sum(-1),
            lambda size, rng: (rng.random((*size, 1)) > below).sum(-1),
        )


def _is_rising(cutpoints: Parameter) -> bool:
    if isinstance(cutpoints, tuple | dict) or len(shape_of(cutpoints)) != 1:
        return False
    if isinstance(cutpoints, Computed) or getattr(cutpoints, "support", None) is constraints.ordered_vector:
        return True
    if isinstance(cutpoints, dist.Distribution):
        cutpoints = draw(cutpoints, np.random.default_rng(0), 1000)
    return bool((np.diff(cutpoints) > 0).all())
