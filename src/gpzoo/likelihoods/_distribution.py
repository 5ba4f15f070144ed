"""Any NumPyro distribution as a likelihood."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import (
    Floats,
    Parameter,
    Registry,
    near,
    optional_parameter,
    require_function,
    shape_of,
    typical,
)
from gpzoo._core.types import AnyArray, PyTree
from gpzoo._data.inputs import Encoder, refuse_rows
from gpzoo._data.levels import LevelScales
from gpzoo._runtime.compiling import compiled
from gpzoo.likelihoods._base import Conditional, Known, Likelihood, at_rows
from gpzoo.likelihoods._numpyro_parts import cdf, is_valid, log_prob, moments, sample
from gpzoo.likelihoods._outcomes import BINARY, COUNT, POSITIVE, REAL, Outcome
from gpzoo.likelihoods._quadrature import derivative, general_edges, summit

_AT_ONCE = 4096
_PROBED = np.repeat([-2.0, 0.0, 2.0], 8)
_AROUND = np.sinh(np.linspace(-12, 12, 241))[:, None]


class _Form(NamedTuple):
    """What is known of a distribution without any numbers."""

    outcome: Outcome
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    """Those of its parameters."""
    is_log_concave: bool = False


class Distribution(Likelihood):
    """A likelihood of your own: y has the NumPyro distribution that `function(f, **parameters, **columns)` returns.

    Predictions, scores and simulation all come from that distribution. It must be valid for every real f, so put f
    through a link such as `jnp.exp` where one is needed, and for each y its density must have at most one peak in f.
    Laplace's approximation is allowed only if the log density proves to be concave in f.

    Args:
        function: A function, written with `jax.numpy`, that acts on each row alone and returns a distribution of one
            number: a measurement, a count, or 0 or 1.
        parameters: A dict from names to numbers or priors, which `function` gets by keyword. Those with a prior are
            learned, under these names. By default there are none.
        columns: A list of names of numeric columns of x, which `function` gets by keyword, and which the kernels then
            do not see. By default there are none.

    Example:
        >>> import gpzoo as gz, numpyro.distributions as dist
        >>> laplace = gz.likelihoods.Distribution(lambda f, width: dist.Laplace(f, width), {"width": 0.5})
        >>> fit = gz.fit(gz.GP(gz.kernels.Constant(0.0), laplace, mean=3.0), [0.0], [3.0])
        >>> fit.predict([0.0]).sd.round(3).tolist()
        [0.707]
    """

    function: Callable[..., dist.Distribution]
    parameters: Parameter = optional_parameter()
    columns: Sequence[str] | None = None
    _form: _Form = derived(init=False, role="static")
    _usual: dict[str, Floats] = derived(init=False)
    """Typical values of the parameters, once it is bound."""
    _width: Floats = derived(init=False)

    def __post_init__(self) -> None:
        require_function(self.function, self.parameters, "Distribution's function")
        super().__post_init__()
        columns = (self.columns,) if isinstance(self.columns, str) else tuple(self.columns or ())
        if not all(isinstance(name, str) for name in columns) or set(columns) & set(self.parameters or ()):
            raise InputError(f"columns= takes names of columns that differ from the parameters' names, not {columns}.")
        self._set("columns", columns or None)
        shapes = tuple((name, shape_of(value)) for name, value in (self.parameters or {}).items())
        self._set("_form", _Form(_outcome_of(self.function, dict(shapes), columns), shapes))

    @property
    def _outcome(self) -> Outcome:  # type: ignore[override]
        return self._form.outcome

    @property
    def _is_log_concave(self) -> bool:  # type: ignore[override]
        return self._form.is_log_concave

    @property
    def _tilts_in_closed_form(self) -> bool:
        return True

    def _sources(self) -> dict[str, str | float]:
        return {f"column {name}": name for name in self.columns or ()}

    def _with_usual_values(self) -> Self:
        def usual(value: Parameter) -> Floats:
            if isinstance(value, tuple):
                return np.array(list(map(usual, value)))
            return typical(value) if isinstance(value, dist.Distribution) else np.asarray(value)

        values = self._usual or {name: usual(value) for name, value in (self.parameters or {}).items()}
        return self._evolve(parameters=values, _usual=values)

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        usual = self._with_usual_values()
        known = at_rows(self._known(encoder.frame), np.arange(len(_PROBED)) % len(encoder.frame))
        valid, is_concave, width = compiled(_probed, usual)(known)
        if not valid.all():
            raise InputError(
                f"Distribution's function gives no valid distribution at f = {_PROBED[~valid][0]:g}. A Gaussian "
                "process takes every real value, so put f through a link such as jnp.exp, and check the parameters."
            )
        slots = registry.add("", self.parameters or {}, "real", near(0.0, 1.0))
        return usual._evolve(parameters=slots, _width=width, _form=self._form._replace(is_log_concave=bool(is_concave)))

    def _each(self, use: Callable[..., PyTree], f: Array, known: Known, *more: Array, results: int = 1) -> PyTree:
        """Return `use(distribution, *more)` entry by entry. Each parameter may have a value for each entry too."""
        names, columns = [name for name, _ in self._form.shapes], self.columns or ()

        def one(f: Array, *rest: Array) -> PyTree:
            given, rows = rest[: len(names)], [value[None] for value in rest[len(names) :]]
            distribution = self.function(f[None], **dict(zip([*names, *columns], [*given, *rows], strict=False)))
            return jax.tree.map(lambda result: jnp.ravel(result)[0], use(distribution, *rows[len(columns) :]))

        own = [f"({','.join(f'n{size}' for size in shape)})" for _, shape in self._form.shapes]
        signature = f"{','.join(['()', *own, *['()'] * (len(columns) + len(more))])}->{','.join(['()'] * results)}"
        values = [_stacked(self.parameters[name], jnp) for name in names]
        return jnp.vectorize(one, signature=signature)(f, *values, *map(known.get, self._sources()), *more)

    def _in_numpy(self, function: Callable[..., Array], f: Floats, known: Known, *more: Floats) -> Floats:
        """Return `function(self, f, known, *more)` for NumPy arrays of any shapes, which is compiled only once."""
        shapes, known = dict(self._form.shapes), {name: known[name] for name in self._sources()}
        values = {name: _stacked(self.parameters[name], np) for name in shapes}
        leading = (value.shape[: value.ndim - len(shapes[name])] for name, value in values.items())
        shape = np.broadcast_shapes(*map(np.shape, [f, *known.values(), *more]), *leading)
        values = {name: np.broadcast_to(value, shape + shapes[name]) for name, value in values.items()}
        arrays = values, *jax.tree.map(lambda array: np.broadcast_to(array, shape), (f, known, *more))
        call, size = compiled(_with_values(function), self._with_usual_values()), int(np.prod(shape))
        places = (np.unravel_index(block, shape) for block in equal_blocks(size, _AT_ONCE))
        found = [call(*jax.tree.map(lambda array, at=at: array[at], arrays)) for at in places]
        return np.concatenate(found)[:size].reshape(shape)

    def _user_formulas(self, values: Array) -> PyTree:
        return self._log_prob(values, values, dict.fromkeys(self._sources(), values))

    def _allows(self, y: Floats, known: Known) -> AnyArray:
        return np.isfinite(self._with_usual_values()._in_numpy(_peak, y, known))

    def _check_support(self, y: Floats, known: Known) -> None:
        remedy = "No value of f gives it any probability."
        refuse_rows(~self._allows(y, known), "y is outside the support of the distribution", remedy)

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        # Where the likelihood only rises or falls with f, as for a count of zero, the row is put just beyond the rest.
        peaks = self._with_usual_values()._in_numpy(_peak, y, known)
        inner = peaks[np.abs(peaks) < 1e300]
        guess = np.clip(peaks, *((inner.min() - 1, inner.max() + 1) if inner.size else (-2.5, 2.5)))
        return guess, np.full(len(y), guess.var() or 1.0)

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        guess, variance = self._guess(y, known)
        spread = float(np.sqrt(variance[0]))
        return float(guess.mean()), max(spread, 0.5) if self._outcome.discrete else spread

    def _unit(self) -> AnyArray:
        return self._width

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        return jnp.asarray(self._each(log_prob, f, known, y))

    def _bends(self, y: Array, known: Known) -> Array:
        return jnp.array([[-6.0], [0.0], [6.0]])

    def _edges(self, y: Array, mean: Array, sd: Array, known: Known) -> Array:
        return general_edges(lambda f: self._log_prob(y, f, known), mean, sd)

    def _moments_given(self, f: Array, known: Known) -> tuple[Array, Array]:
        mean, variance = self._each(moments, f, known, results=2)
        return mean, variance

    def _response(self, f: Floats, known: Known) -> Floats:
        return self._in_numpy(_mean, f, known)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        return Conditional(
            lambda y: self._in_numpy(_cdf, f, known, y),
            lambda size, rng: self._in_numpy(_sample, f, known, rng.integers(2**52, size=size).astype(float)),
        )


def _stacked(value: Parameter, xp: PyTree) -> AnyArray:
    return xp.stack(xp.broadcast_arrays(*value), -1) if isinstance(value, tuple) else xp.asarray(value)


def _outcome_of(function: Callable[..., object], shapes: dict[str, tuple[int, ...]], columns: Sequence[str]) -> Outcome:
    """Return what y holds, from the support of the distribution. Nothing is computed."""
    found = []

    def look(f: Array, given: dict[str, Array]) -> None:
        distribution = function(f, **given)
        if not isinstance(distribution, dist.Distribution):
            raise InputError(f"Distribution's function must return a NumPyro distribution, not {type(distribution)}.")
        if distribution.shape() != f.shape or distribution.event_shape:
            raise InputError(
                f"Distribution's function must give a distribution of one number for each f. For {len(f)} values it "
                f"gave one of batch shape {distribution.batch_shape} and event shape {distribution.event_shape}."
            )
        support, lower = distribution.support, getattr(distribution.support, "lower_bound", -np.inf)
        is_positive = not isinstance(lower, jax.core.Tracer) and np.all(np.asarray(lower) >= 0)
        if support.is_discrete and support is not constraints.boolean and not is_positive:
            raise InputError("Distribution's whole numbers must start from 0 or above. Shift them.")
        discrete = BINARY if support is constraints.boolean else COUNT
        found.append(discrete if support.is_discrete else POSITIVE if is_positive else REAL)

    shapes = {"": (5,)} | shapes | dict.fromkeys(columns, (5,))
    given = {name: jax.ShapeDtypeStruct(shape, np.float64) for name, shape in shapes.items()}
    with jax.enable_x64(True):
        try:
            jax.eval_shape(look, given.pop(""), given)
        except TypeError as error:
            raise InputError(f"Distribution's function fails when given f and {list(given)}: {error}") from error
    return found[0]


@functools.cache
def _with_values(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda likelihood, values, *arguments: function(likelihood._evolve(parameters=values), *arguments)


def _mean(likelihood: Distribution, f: Array, known: Known) -> Array:
    return likelihood._moments_given(f, known)[0]


def _sample(likelihood: Distribution, f: Array, known: Known, seeds: Array) -> Array:
    return jnp.asarray(likelihood._each(sample, f, known, seeds))


def _cdf(likelihood: Distribution, f: Array, known: Known, y: Array) -> Array:
    try:
        return jnp.asarray(likelihood._each(cdf, f, known, y))
    except (NotImplementedError, ImportError):
        is_inside = likelihood._outcome.real | (y > 0)
        return jnp.where(is_inside, jnp.nan_to_num(jnp.exp(likelihood._log_tail(y, f, known, upper=False)), nan=1), 0)


def _peak(likelihood: Distribution, y: Array, known: Known) -> Array:
    """Return the f that makes each y likeliest: ±1e300 if that lies without limit, and NaN if y is impossible."""

    def height(f: Array) -> Array:
        return likelihood._log_prob(y, f, known)

    peak = summit(height, y, 30.0)
    step = 0.5 * jnp.abs(peak) + 1e3 * (jnp.abs(peak) < 1)
    sides = height(peak + step * np.array([[-1.0], [1.0]]))
    is_level = sides > height(peak) - 1e-6
    endless = jnp.where(is_level[0], -1e300, jnp.where(is_level[1], 1e300, peak))
    is_possible = (height(jnp.stack([peak, 0 * y, y])) > -jnp.inf).any(0)
    return jnp.where(is_possible, endless, jnp.nan)


def _probed(likelihood: Distribution, known: Known) -> tuple[Array, Array, Array]:
    """Simulate y at a few f. Say where it is valid, whether the log density is concave, and how wide it is in f."""
    f = jnp.asarray(_PROBED)
    y = _sample(likelihood, f, known, jnp.arange(float(len(f))))

    def height(f: Array) -> Array:
        return likelihood._log_prob(y, f, known)

    heights, bends = height(f + _AROUND), -derivative(derivative(height))(f + _AROUND)
    bends = jnp.where(heights > jnp.nanmax(heights, 0) - 25, jnp.nan_to_num(bends), 0.0)
    near_top = jnp.where(heights > jnp.nanmax(heights, 0) - 2, bends, 0.0).max(0)
    valid = likelihood._each(is_valid, f, known) & jnp.isfinite(height(f))
    width = 1 / jnp.sqrt(jnp.median(near_top))
    # A density with a corner, such as Laplace's, has no curvature for Laplace's approximation to go by.
    is_concave = (bends >= -1e-6 * near_top).all() & jnp.isfinite(width)
    return valid, is_concave, jnp.where(jnp.isfinite(width), width, y.std() if likelihood._outcome.real else 1.0)
