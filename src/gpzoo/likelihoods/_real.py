"""Likelihoods for real y."""

from dataclasses import field
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln, log_ndtr
from scipy import special

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import Floats, Parameter, Registry, about, bind, checked, parameter
from gpzoo._core.types import AnyArray, Labels
from gpzoo._data.inputs import Encoder, refuse_rows
from gpzoo._data.levels import LevelScales, add_for_levels, checked_for_levels
from gpzoo.likelihoods._base import Conditional, Known, Likelihood
from gpzoo.likelihoods._outcomes import REAL, Outcome
from gpzoo.means import _Constant

_NOISE_SHARE, _NOISE_DOUBT = 0.2, 1.25
"""The default prior of the noise: its median as a share of the spread of y, and the sd of its logarithm."""
_MIXING_NODES = np.linspace(0, 1, 48)[:, None]


def log_normal(y: Array, mean: Array | float, variance: Array) -> Array:
    return -0.5 * ((y - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance))


class _Real(Likelihood):
    _outcome: ClassVar[Outcome] = REAL
    _is_additive: ClassVar[bool] = True

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        return float(y.mean()), float(y.std() if np.ptp(y) > 0 else abs(y[0]) or 1.0)

    def _latent_scale(self) -> object:
        return "y"

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        variance = (y - y[0]).var()
        return y, 0 * y + variance + (variance == 0)

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(_NOISE_SHARE * spread, _NOISE_DOUBT)


class Gaussian(_Real):
    """Ordinary regression: y = f + ε, where ε is normal with the variance noise² + known_sd².

    It is the default likelihood, and under it the function is integrated out exactly.

    Args:
        noise: The noise's standard deviation, in the units of y. A number fixes it, a distribution is its prior, and
            by default it is learned under a prior scaled to y. With 0 the function passes through the data.
        known_sd: A further, known standard deviation, such as a stated measurement error, in the units of y: a number,
            or the name of the column of x that holds it for each row. By default there is none.
        by: The name or position of a column of x that says which output or group a row is of. Each level then has its
            own noise, its own default mean, and default priors on the scale of its own y, so the units may differ.
            `noise` is then a number or a prior for every level, or a dict of those by level. In a program it may be a
            sampled vector, with an entry for each level in order of first appearance. By default there is none.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gaussian(noise=1.0), mean=0)
        >>> fit = gz.fit(model, [0.0], [3.0])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [1.5]
    """

    noise: Parameter = parameter("amplitude", vector=True)
    known_sd: str | float | None = field(default=None)
    by: str | int | None = field(default=None, kw_only=True)
    _by_position: int | None = derived(init=False, role="static")

    methods: ClassVar[tuple[str, ...]] = ("exact", "laplace", "ep", "mcmc")
    _known_defaults: ClassVar[dict[str, float]] = {"known_sd": 0.0}
    _is_gaussian: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        where = f"{type(self).__name__}'s noise"
        if self.by is None:
            if isinstance(self.noise, dict):
                raise InputError(f"{where} is a dict of levels, so it needs by=, the column that holds them.")
            checked(self.noise, "amplitude", where, vector=False)
        elif isinstance(self.by, bool) or not isinstance(self.by, str | int):
            raise InputError(f"by= takes the name or position of one column of x, not a {type(self.by).__name__}.")
        else:
            self._set("noise", checked_for_levels(self.noise, where))

    def _groups(self) -> str | int | None:
        return self.by

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        if levels is None:
            return super()._bind(encoder, registry, spread, levels)
        names, medians = encoder.levels[levels.position], _NOISE_SHARE * levels.spreads
        noise = add_for_levels(registry, "noise", self.noise, names, medians, _NOISE_DOUBT)
        return self._evolve(noise=noise, _by_position=levels.position)

    def _reads_inputs(self) -> bool:
        return self.by is not None

    def _check_known(self, known: Known) -> None:
        refuse_rows(~(known["known_sd"] >= 0), "known_sd is negative", "It is a standard deviation.")

    def _constant_mean(
        self, given: Parameter, registry: Registry, centre: float, spread: float, classes: Labels
    ) -> _Constant:
        return super()._constant_mean(centre if given is None else given, registry, centre, spread, classes)

    def _noise_can_vanish(self, is_learned: bool) -> bool:
        return is_learned and not self.known_sd

    def _has_zero_noise(self) -> bool:
        given = self.noise.values() if isinstance(self.noise, dict) else [self.noise]
        return any(isinstance(noise, float) and noise == 0 for noise in given)

    def _noise_sd(self, known: Known) -> AnyArray:
        """Return the learned part of each row's noise."""
        if self._by_position is None:
            return self.noise
        return jnp.asarray(self.noise)[known["x"][:, self._by_position].astype(int)]

    def _noise_variance(self, known: Known) -> Array:
        return jnp.asarray(self._noise_sd(known) ** 2 + known["known_sd"] ** 2)

    def _noise_variances(self, values: list[Floats], known: Known) -> Floats:
        noise = bind(self.noise, values)
        if self._by_position is None:
            learned = np.reshape(noise, (-1, 1))
        else:
            table = np.stack(np.broadcast_arrays(*noise), axis=-1) if isinstance(noise, tuple) else noise
            learned = np.atleast_2d(table)[:, known["x"][:, self._by_position].astype(int)]
        return np.asarray(learned**2 + known["known_sd"] ** 2)

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        return log_normal(y, f, self._noise_variance(known))

    def _log_tail(self, y: Array, f: Array, known: Known, upper: bool) -> Array:
        return jnp.asarray(log_ndtr((f - y if upper else y - f) / jnp.sqrt(self._noise_variance(known))))

    def _bends(self, y: Array, known: Known) -> Array:
        return y + jnp.sqrt(self._noise_variance(known)) * np.array([-4.0, 0.0, 4.0])[:, None]

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        return mean, variance + self._noise_variance(known)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        sd = np.hypot(self.noise, known["known_sd"])
        return Conditional(lambda y: special.ndtr((y - f) / sd), lambda size, rng: rng.normal(f, sd, size))

    @property
    def _tilts_in_closed_form(self) -> bool:
        return True

    def _tilt(self, y: Array, mean: Array, variance: Array, known: Known) -> tuple[Array, Array, Array]:
        noise = self._noise_variance(known)
        gain = variance / (variance + noise)
        return log_normal(y, mean, variance + noise), mean + gain * (y - mean), gain * noise


class StudentT(_Real):
    """Regression that resists outliers: y = f + noise × t, where t has Student's distribution.

    Up to 400 rows the function is sampled, with no approximation. Beyond that, or on any solver but the dense one, the
    default is EP with sites whose precision may not be negative. Laplace's approximation is unsound here.

    Args:
        noise: The noise's scale, in the units of y. A number fixes it, a distribution is its prior, and by default it
            is learned under a prior scaled to y.
        df: The degrees of freedom; fewer allow wilder outliers. Likewise, and the default prior is 2 + `about(3)`.

    Example:
        >>> import gpzoo as gz
        >>> gz.GP(gz.kernels.Matern(), gz.likelihoods.StudentT(df=4.0)).likelihood.methods
        ('mcmc', 'ep')
    """

    noise: Parameter = parameter("positive")
    df: Parameter = parameter("positive")

    methods: ClassVar[tuple[str, ...]] = ("mcmc", "ep")
    _is_log_concave: ClassVar[bool] = False

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        if argument == "df":  # Above 2, so that predictions have a variance.
            shift = dist.transforms.AffineTransform(2.0, 1.0, domain=dist.constraints.positive)
            return dist.TransformedDistribution(about(3.0), shift, validate_args=False)
        return super()._default_prior(argument, spread)

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        df, width = self.df, self.df * self.noise**2
        normaliser = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * jnp.log(jnp.pi * width)
        return jnp.asarray(normaliser - (df + 1) / 2 * jnp.log1p((y - f) ** 2 / width))

    def _unit(self) -> AnyArray:
        return self.noise

    @property
    def _tilts_in_closed_form(self) -> bool:
        return True

    def _tilt(self, y: Array, mean: Array, variance: Array, known: Known) -> tuple[Array, Array, Array]:
        # A t is a normal whose precision is multiplied by a gamma variable. Given that, f integrates in closed form.
        residual, shape = y - mean, self.df / 2
        low, high = _mixing_range(*jax.lax.stop_gradient((residual, variance, self.noise**2, shape)))
        logs = low + (high - low) * _MIXING_NODES
        noise = self.noise**2 * jnp.exp(-logs)
        heights = _log_mixing(logs, residual, variance, self.noise**2, shape)
        top = jax.lax.stop_gradient(heights.max(0))
        mass, gain = jnp.exp(heights - top), variance / (variance + noise)
        total = mass.sum(0)
        usual = (mass * gain).sum(0) / total
        spread = (mass * (gain * noise + ((gain - usual) * residual) ** 2)).sum(0) / total
        constant = shape * jnp.log(shape) - shape - gammaln(shape) - np.log(len(_MIXING_NODES) - 1)
        return top + jnp.log(total * (high - low)) + constant, mean + usual * residual, spread

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        return mean, variance + jnp.where(self.df > 2, self.noise**2 * self.df / (self.df - 2), jnp.inf)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        return Conditional(
            lambda y: special.stdtr(self.df, (y - f) / self.noise),
            lambda size, rng: f + self.noise * rng.standard_t(self.df, size),
        )


def _log_mixing(logs: Array, residual: Array, variance: Array, square: Array, shape: Array) -> Array:
    """Return, up to a constant, the log density of the residual and of the logs of the t's gamma variable."""
    factor = jnp.exp(logs)
    return jnp.asarray(shape * (logs - factor + 1) + log_normal(residual, 0.0, variance + square / factor))


def _mixing_range(residual: Array, variance: Array, square: Array, shape: Array) -> tuple[Array, Array]:
    """Return the range of those logs that holds the mass. There can be two modes: the row is an outlier, or is not."""
    factors = (shape + 0.5) / (shape + jnp.stack([residual**2 + variance, 0 * residual]) / (2 * square))
    for _ in range(4):  # Expectation maximisation closes in on the outermost modes from either side.
        share = square / (square + factors * variance)
        factors = (shape + 0.5) / (shape + ((share * residual) ** 2 + share * variance) / (2 * square))
    modes = jnp.log(factors)
    heights = _log_mixing(modes, residual, variance, square, shape)
    low, high = jnp.where(heights > heights.max(0) - 25, modes, modes[::-1])
    reach = jnp.sqrt(40 / shape)
    return low - jnp.maximum(reach + 7 / shape, 20 / (shape + 0.5)).clip(max=24), high + jnp.log1p(reach + 20 / shape)
