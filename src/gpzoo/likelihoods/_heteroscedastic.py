"""Gaussian noise whose size changes with the inputs."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.checks import Check, at_most
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived, traced
from gpzoo._core.parameters import Floats, Parameter, Registry, about, bind, near, parameter, typical, whole_number
from gpzoo._core.types import AnyArray, Indices
from gpzoo._data.inputs import Encoder, column_spread
from gpzoo._data.levels import LevelScales
from gpzoo._native.cholesky import lower_cholesky, solve_lower
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel, Matern
from gpzoo.kernels._base import has_white
from gpzoo.kernels._binding import bind_kernel
from gpzoo.kernels._evaluation import with_names
from gpzoo.likelihoods._base import Known, at_rows
from gpzoo.likelihoods._real import Gaussian

_SIZE = 0.2
"""The median of a left-out amplitude. Data soon overrule a small one, and it costs little if the noise is constant."""
_SAMPLE = 256
"""The training rows that stand for all of them, wherever the noise is averaged or its range is taken."""
_MARGIN = float(np.log(2))


class Heteroscedastic(Gaussian):
    """Regression whose noise is larger at some inputs than at others.

    y = f + ε, where ε is normal with the variance (noise × exp g(x))² + known_sd², and g is a second Gaussian process,
    less its average over the training rows. g is interpolated between a few of those rows, and its weights there are
    hyperparameters, so f is still integrated out exactly. Under a stationary kernel the noise stays within a factor of
    2 of the range that it has over the training rows. `Prediction.noise_sd` gives it at any input.

    The parameters of g keep their priors under every `hyper=`, since without them it would follow each residual.

    Args:
        kernel: The covariance of g, whose amplitude has no unit. By default it is a Matérn 3/2 kernel on the numeric
            and date columns that the rest of the model reads, with a lengthscale for each.
        noise: The noise's typical standard deviation, in the units of y: its geometric mean over the training rows. A
            number fixes it, a distribution is its prior, and by default it is learned under a prior scaled to y.
        known_sd: A further, known standard deviation, as for `Gaussian`. By default there is none.
        by: A column each of whose levels has its own `noise`, default mean and scale, as for `Gaussian`. They share g.
        points: The most rows that g is interpolated between. More follow finer changes, and take longer to sample. By
            default there are 12 for one column, and 4 more for each further one, up to 32.

    Example:
        >>> import numpy as np
        >>> import gpzoo as gz
        >>> x = np.linspace(0, 1, 100)
        >>> y = np.random.default_rng(0).normal(0, 0.1 + x)
        >>> fit = gz.fit(gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Heteroscedastic()), x, y, hyper="ml2")
        >>> quiet, loud = fit.predict([0.1, 0.9]).noise_sd
        >>> bool(loud > 3 * quiet)
        True
    """

    kernel: Kernel = traced(default=None)
    noise: Parameter = parameter("positive", vector=True, kw_only=True)
    known_sd: str | float | None = field(default=None, kw_only=True)
    points: int | None = field(default=None, kw_only=True)

    _weights: Parameter = derived(init=False)
    """g's values at the anchors, whitened, so that their prior is standard normal."""
    _anchors: AnyArray = derived(init=False)
    _sample: AnyArray = derived(init=False)
    _counts: AnyArray = derived(init=False)
    """How many training rows each row of the sample stands for."""

    _caveat_of_point_estimates: ClassVar[str] = (
        "The log marginal likelihood takes the fitted noise profile as given, so it flatters this model. Compare it "
        "with others on held-out rows, or by log_evidence after full Bayes."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.points is not None:
            self._set("points", whole_number(self.points, "Heteroscedastic's points", 2, _SAMPLE))
        if self.kernel is None:
            return
        if not isinstance(self.kernel, Kernel):
            raise InputError(f"Heteroscedastic takes a kernel for the log of the noise, not {self.kernel!r}.")
        if has_white(self.kernel) or any(part._looks_up for part in self.kernel._walk()):
            raise InputError(
                "The noise's kernel cannot hold White, Substring, Spectrum or Precomputed. Use kernels on numbers, "
                "dates or categories; for a noise that differs at random from row to row, use StudentT."
            )

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        bound, first = super()._bind(encoder, registry, spread, levels), len(registry.learned)
        kernel = bind_kernel(_named(self.kernel or _default_kernel(encoder)), encoder, registry, _SIZE)
        for learned in registry.learned[first:]:
            learned.keeps_prior, learned.is_default = True, False  # No default here depends on y.
        return bound._evolve(kernel=kernel)

    def _settle(self, encoder: Encoder, registry: Registry, change: Callable[[Kernel], Kernel]) -> Self:
        kernel = change(self.kernel)
        x, read = encoder.matrix(), sorted({p for part in kernel._walk() for p in part._positions or ()})

        def choose() -> dict[str, Any]:
            rows = _sample_rows(x[:, read])
            example = bind(kernel, [typical(learned.prior) for learned in registry.learned])
            gram = compiled(_gram, example)(x[np.resize(rows, _SAMPLE)])[: len(rows), : len(rows)]
            anchors = _explaining_most(gram, self.points or min(8 + 4 * max(len(read), 1), 32))
            return {"rows": len(x), "sample": rows.tolist(), "anchors": rows[anchors].tolist()}

        chosen = registry.decide("log_noise", choose)
        sample, prior = np.array(chosen["sample"]), near(np.zeros(len(chosen["anchors"])), 1.0)
        weights = registry.add("log_noise.weights", prior, "real", prior)
        registry.learned[weights.index].keeps_prior = True
        counts = (np.arange(_SAMPLE) < len(sample)) * chosen["rows"] / len(sample)
        anchors, sample = x[chosen["anchors"]], x[np.resize(sample, _SAMPLE)]
        return self._evolve(kernel=kernel, _weights=weights, _anchors=anchors, _sample=sample, _counts=counts)

    def _reads_inputs(self) -> bool:
        return True

    def _whitening(self) -> Array:
        """L⁻ᵀ, where LLᵀ is the covariance of the anchors."""
        gram = self.kernel._gram(self._anchors, self._anchors)
        lower = lower_cholesky(gram + (1e-6 * jnp.diag(gram).mean() + 1e-100) * jnp.eye(len(gram)))
        return solve_lower(lower, jnp.eye(len(gram))).T

    def _left_out(self) -> Array:
        """The prior variance of g that interpolation loses, on average over the training rows."""
        kept = ((self.kernel._gram(self._sample, self._anchors) @ self._whitening()) ** 2).sum(1)
        return jnp.asarray(self._counts @ (self.kernel._diagonal(self._sample) - kept) / self._counts.sum())

    def _checks(self) -> list[Check]:
        advice = (
            f"The noise changes faster than its {len(self._anchors)} points can follow. Raise points= in "
            "Heteroscedastic, or give its kernel fewer columns."
        )
        left_out = np.sqrt(max(compiled(Heteroscedastic._left_out, self)(), 0))
        return [at_most("sd of the log noise that its basis leaves out", left_out, 0.4, advice, required=False)]

    def _basis(self) -> tuple[Callable[[Array], Array], Array]:
        """The function that gives each row's Φ in g = Φw, and Φ at the sample."""
        whiten, cross = self._whitening(), self.kernel._gram(self._sample, self._anchors)
        average = self._counts @ cross / self._counts.sum()
        return lambda x: (self.kernel._gram(x, self._anchors) - average) @ whiten, (cross - average) @ whiten

    def _weight_slot(self) -> Parameter:
        return self._weights

    def _weight_precision(self) -> Array:
        # The information on the log of a normal's sd is 2 for each observation, whatever its value.
        at_sample = self._basis()[1]
        return jnp.asarray(jnp.eye(at_sample.shape[1]) + 2 * (at_sample.T * self._counts) @ at_sample)

    def _noise_sd(self, known: Known) -> AnyArray:
        basis, at_sample = self._basis()
        g = basis(known["x"]) @ self._weights
        if all(part._shortcut("stationary") for part in self.kernel._walk()):
            seen = at_sample @ self._weights
            g = jnp.clip(g, seen.min() - _MARGIN, seen.max() + _MARGIN)
        return super()._noise_sd(known) * jnp.exp(g)

    def _noise_variances(self, values: list[Floats], known: Known) -> Floats:
        call, draws, rows = compiled(_variances, self), len(values[0]), len(known["x"])
        blocks = [
            [call([value[some] for value in values], at_rows(known, part)) for part in equal_blocks(rows, 256)]
            for some in equal_blocks(draws, 32)
        ]
        return np.block(blocks)[:draws, :rows]


def _variances(likelihood: Heteroscedastic, values: list[Array], known: Known) -> Array:
    return jnp.asarray(jax.vmap(lambda draw: bind(likelihood, draw)._noise_variance(known))(values))


def _gram(kernel: Kernel, x: Array) -> Array:
    return kernel._gram(x, x)


def _default_kernel(encoder: Encoder) -> Kernel:
    read = [feature.name for feature in encoder.features if not feature.coded]
    if not read and encoder.features:
        raise InputError(
            "Heteroscedastic's default kernel needs a numeric or date column, and the model reads none. Give it a "
            "kernel, or use Gaussian(by=...) for a noise for each level."
        )
    positions = encoder.select(read or None, False, "Heteroscedastic")
    medians = np.sqrt(len(positions)) * column_spread(encoder.matrix(positions))
    # Of several columns most have little to do with the noise, and the prior must let their lengthscales grow.
    lengthscale = about(2 * medians, 1.25) if len(positions) > 1 else about(medians[0], 0.75)
    return Matern(lengthscale=lengthscale, nu=1.5, columns=encoder.names(positions))


def _named(kernel: Kernel) -> Kernel:
    """The kernel with its unnamed parts called log_noise, log_noise_2 and so on, apart from those of f."""
    names = (f"log_noise_{i}".removesuffix("_1") for i in range(1, 10**6))

    def named(part: Kernel) -> Kernel:
        unnamed = part.name is None and part._takes_default_name
        return (part._evolve(name=next(names)) if unnamed else part)._map(named)

    return with_names(named(kernel))


def _sample_rows(x: Floats) -> Indices:
    """At most `_SAMPLE` rows, sorted by x, and spread through that order without a period that a season could match."""
    order = np.lexsort(x.T[::-1]) if x.size else np.arange(len(x))
    if len(x) <= _SAMPLE:
        return order
    edges = np.linspace(0, len(x), _SAMPLE + 1).astype(int)
    return order[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def _explaining_most(gram: Floats, most: int) -> list[int]:
    """Rows, in order, each of which explained the most variance that those chosen before it had left."""
    if not (np.isfinite(gram).all() and np.trace(gram) > 0):
        raise InputError(
            "The noise's kernel is zero, or not finite, at the training rows. For constant noise use Gaussian."
        )
    left, chosen = gram / np.diag(gram).max(), list[int]()
    while len(chosen) < most and np.diag(left).max() > 1e-8:
        gains = (np.diag(left) > 1e-8) * (left**2).sum(0) / np.maximum(np.diag(left), 1e-8)
        row = int(np.argmax(gains > (1 - 1e-4) * gains.max()))  # Rounding must not settle a tie.
        left = left - np.outer(left[row], left[row]) / left[row, row]
        chosen.append(row)
    return sorted(chosen)
