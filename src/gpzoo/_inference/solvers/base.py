"""The interface that every solver offers to every inference method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.checks import Check
from gpzoo._core.nodes import Node
from gpzoo._core.parameters import Floats
from gpzoo._core.types import AnyArray, Indices
from gpzoo._data.inputs import Encoder
from gpzoo._native.calls import backend
from gpzoo.kernels import Kernel

if TYPE_CHECKING:
    from gpzoo._inference.solvers.experts import Regions

IGNORED = 1e60
"""The variance of a padding row: so large that the row says nothing."""
LEAST_PIVOT = 1e-14
"""A pivot this small beside the prior variance has no correct digits, so the factorisation counts as failed."""
LOG_2PI = float(np.log(2 * np.pi))

Predictor: TypeAlias = Callable[[Kernel, Array, bool], tuple[Array, Array]]
"""From a kernel, new rows and `joint` to the mean, and the variance or covariance.

The kernel may be a component of the fitted one, or a `Slope`, whose new rows have one more column than the training
rows. Every covariance that involves a new row must come from that kernel.
"""
Moments: TypeAlias = Callable[[], tuple[Array, Array]]
Ahead: TypeAlias = Callable[[Array], tuple[Array, Moments]]
"""From new rows to whether a way of forecasting serves them all, and a function that takes that way."""
Saved: TypeAlias = Mapping[str, AnyArray]
"""The arrays that rebuild a solver, by name."""

constant = jax.lax.stop_gradient


@jax.custom_jvp
def with_gradient(value: Array, surrogate: Array) -> Array:
    """`value`, with the first derivatives of `surrogate`, whose own value is never computed.

    This is how a hand-written reverse rule is stated: the surrogate is Σ (known cotangent) × (live input).
    """
    return value


@with_gradient.defjvp
def _with_gradient_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return primals[0], tangents[1]


class Density(NamedTuple):
    value: Array
    error: Array | float = 0.0
    """The solver's estimate of its own error, as a multiple of what it tolerates."""


def guarded(value: Array, error: Array) -> Density:
    """The density of a solver that estimates its error: NaN once that is a thousand times what is tolerated."""
    error = jnp.where(jnp.isfinite(value + error), error, jnp.inf)
    return Density(jnp.where(error <= 1e3, value, jnp.nan), error)


class Factor:
    """A factorisation of K + diag(d)."""

    log_det: Array

    def solve(self, v: Array) -> Array:
        """(K + D)⁻¹ v, for v of shape (n,) or (n, k)."""
        raise NotImplementedError

    def inverse_diagonal(self) -> Array:
        raise NotImplementedError


class Covariance:
    """The prior covariance at the training rows, for one value of the parameters. It lives inside one trace.

    Subclasses see the smooth part of the kernel. White noise and jitter, the nugget, are added to d here.
    """

    def __init__(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool = False) -> None:
        self.kernel, self.x = kernel, x
        self.differentiable = differentiable
        """Whether factors must support automatic differentiation. `log_density` always has a gradient."""
        self.diagonal = kernel._diagonal(x)
        self.nugget = kernel._nugget(x) + jitter * self.diagonal
        self.unexplained: Array | float = 0.0
        """Prior variance that an approximation leaves out, and pays for in its bound."""
        self.last_factor: Factor | None = None
        """The one that `log_density` made, if the solver offers it for reuse. It has no gradient."""
        self.root: Array | None = None
        """Φ with ΦΦᵀ the smooth part of K, if the solver has one at hand."""

    def times(self, v: Array) -> Array:
        return self._times(v) + self.nugget * v

    def between(self, u: Array, v: Array, d: Array) -> Array:
        """uᵀKv for constant u and v, as a surrogate: only its gradient is to be used. d is the noise beside K."""
        return u @ self.times(v)

    def factor(self, d: Array) -> Factor:
        return self._factor(d + self.nugget)

    def smooth(self, factor: Factor, r: Array) -> tuple[Array, Array]:
        """α = (K + D)⁻¹ r, and the posterior mean Kα."""
        alpha = factor.solve(r)
        return alpha, self.times(alpha)

    def smooth_with_precision(self, factor: Factor, r: Array) -> tuple[Array, Array, Array]:
        """The same two, and the diagonal of (K + D)⁻¹."""
        return *self.smooth(factor, r), factor.inverse_diagonal()

    def log_density(self, r: Array, d: Array) -> Density:
        """log N(r | 0, K + D), less the price of what is unexplained."""
        return self._less_unexplained(self._log_density(r, d + self.nugget), d)

    def log_value(self, r: Array, d: Array) -> Density:
        """`log_density` without its gradient, which is cheaper. It may be mapped over many parameters at once.

        A value that has lost accuracy is not computed again by another solver: its `error` is above 1.
        """
        return self._less_unexplained(self._log_value(r, d + self.nugget), d)

    def _less_unexplained(self, density: Density, d: Array) -> Density:
        if isinstance(self.unexplained, float):
            return density
        return density._replace(value=density.value - 0.5 * (self.unexplained / (d + self.nugget)).sum())

    def predictor(self, r: Array, d: Array) -> Predictor:
        """The function at new rows, given r = f + noise of variance d."""
        return self._predictor(r, d + self.nugget)

    def _times(self, v: Array) -> Array:
        raise NotImplementedError

    def _factor(self, d: Array) -> Factor:
        raise NotImplementedError

    def _log_density(self, r: Array, d: Array) -> Density:
        raise NotImplementedError

    def _log_value(self, r: Array, d: Array) -> Density:
        raise NotImplementedError

    def _predictor(self, r: Array, d: Array) -> Predictor:
        factor = self._factor(d)
        return self._through_cross_covariances(factor, factor.solve(r))

    def _through_cross_covariances(self, factor: Factor, alpha: Array) -> Predictor:
        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            cross = kernel._gram(self.x, new)
            return cross.T @ alpha, prior(kernel, new, joint) - inner(*self._halves(factor, cross), joint)

        return predict

    def _with_forecasts(self, anywhere: Predictor, ahead: Ahead, jointly: Ahead | None = None) -> Predictor:
        """A predictor that takes a quicker way to the whole function's means and variances beyond the last row.

        `jointly` is such a way to the means and the covariance, if there is one.
        """

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            way, spans = jointly if joint else ahead, all(p._features_span_new_rows for p in self.kernel._walk())
            if way is None or not spans or kernel._slope_columns() is not None:
                return anywhere(kernel, new, joint)
            serves, moments = way(new)
            is_whole = jnp.allclose(kernel._diagonal(new), self.kernel._diagonal(new), rtol=1e-15, atol=0)
            found: tuple[Array, Array] = jax.lax.cond(serves & is_whole, moments, lambda: anywhere(kernel, new, joint))
            return found

        return predict

    def _halves(self, factor: Any, cross: Array) -> tuple[Array, Array]:
        """A and B such that the symmetric part of AᵀB is crossᵀ (K + D)⁻¹ cross."""
        return cross, factor.solve(cross)


def prior(kernel: Kernel, new: Array, joint: bool) -> Array:
    return kernel._gram(new, new) if joint else kernel._diagonal(new)


def inner(a: Array, b: Array, joint: bool) -> Array:
    """The symmetric part of AᵀB, or its diagonal."""
    if not joint:
        return (a * b).sum(0)
    product = a.T @ b
    return product if a is b else (product + product.T) / 2


def gaussian(quadratic: Array, log_det: Array, n: int) -> Array:
    return -0.5 * (quadratic + log_det + n * LOG_2PI)


def by_row(values: Array, like: Array) -> Array:
    """One value for each row, shaped to multiply a vector or a matrix."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


class Conditioning(NamedTuple):
    """One draw of a fit within compiled code: the prior at the training rows, and their Gaussian sites."""

    solver: "Solver"
    covariance: Covariance
    mean: Array
    """The prior mean."""
    residual: Array
    """The sites' means less that."""
    variance: Array
    real: Array
    """False for padding."""


class Draw(Protocol):
    """A central draw of a fit, at which an approximation checks itself."""

    encoder: Encoder
    kernel: Kernel
    """With the draw's values for its parameters."""

    def evaluate(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Compile and call `function(conditioning, *arguments)`."""

    def in_row_order(self, values: Floats) -> Floats: ...


class Solver(Node):
    """What a solver knows of the training rows before it sees any parameter."""

    runs_on: str = field(default_factory=backend, kw_only=True)
    """Part of the compiled structure, so that code compiled for one backend is never reused under the other."""

    name: ClassVar[str]
    is_wide: ClassVar[bool] = False
    """Whether a prediction holds a column of n numbers for each new point."""
    estimates_error: ClassVar[bool] = False
    """Whether it can lose accuracy where the dense solver would not, and reports that as `Density.error`."""
    uses_blas: ClassVar[bool] = True
    has_weights: ClassVar[bool] = False
    """Whether it works on the weights of the kernel's own features, exactly."""
    is_local: ClassVar[bool] = False
    """Whether it works on a few rows at a time, so that its memory says little of its time."""

    def saved(self) -> Saved:
        """Return the arrays that a saved fit must keep to rebuild this solver."""
        return {}

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        raise NotImplementedError

    def located(self, x: Floats) -> Floats:
        """New rows as its predictor takes them: with further columns for whatever it looks up outside compiled code."""
        return x

    def for_moving_rows(self) -> "Solver | None":
        """Return a solver that takes any x and has a gradient in it, or None if it rests on these very rows."""
        return None

    def moved_to(self, kernel: Kernel, x: Array) -> Kernel:
        """Return the kernel with whatever an approximation took from the training rows taken from these."""
        return kernel

    def in_parts(self) -> "Regions | None":
        """Return the division of the rows, if they are never solved all together."""
        return None

    def sketched(self) -> Self:
        """Return a solver that estimates the marginal likelihood from a sample of the rows, or else this very one."""
        return self

    def adapted(self, kernel: Kernel, x: Floats) -> Saved | None:
        """Return arrays that would suit this fitted kernel better than the present ones, if there are any."""
        return None

    def movable_points(self) -> Floats | None:
        """Return its `points`, if they are to be optimised together with the hyperparameters."""
        return None

    def checks(self, draw: Draw) -> list[Check]:
        """Return an approximation's checks on itself. They warn, and do not decide whether the fit is trusted."""
        return []

    def doubts(self, draw: Draw, x: Floats, slope: Kernel | None) -> list[str]:
        """Return what an approximation gets wrong when it predicts the function, or this slope of it, at x."""
        return []

    def leave_one_out(self, draw: Draw, rows: slice) -> tuple[Floats, Floats] | None:
        """Return f's mean and variance at these rows, each given the others, if the cavities are too rough for that."""
        return None

    @classmethod
    def offer(cls, request: "Request") -> "Plan | Refusal":
        """How an exact solver would serve this request and at what cost, or why it cannot."""
        raise NotImplementedError


@dataclass(frozen=True)
class Needs:
    """What the likelihood and the inference ask of a solver. Each field is a reason, or empty."""

    dense_only: str = ""
    not_grid: str = ""
    noise_free: bool = False
    matrices: float = 2
    """The n × n arrays that the dense solver would hold at once."""
    cross_validates: bool = False
    """Whether the objective is cross-validation, whose gradient passes through the factorisation."""
    samples: bool = False
    """Whether the hyperparameters or the function are sampled."""
    functions: int = 1
    """How many functions an observation depends on."""


def padded_length(n: int) -> int:
    """A length shared by data of nearly the same size, so that folds share compiled code. It adds at most an eighth."""
    step = 1 << max(4, n.bit_length() - 4)
    return step * -(-n // step)


@dataclass(frozen=True)
class Request:
    """A problem that wants a solver. The kernel has numbers for its parameters."""

    kernel: Kernel
    x: Floats
    needs: Needs
    pad: bool
    room: int = 0
    """A solver in which padding costs little pads to this many rows, to share compiled code with longer data."""

    @property
    def length(self) -> int:
        return padded_length(len(self.x)) if self.pad else len(self.x)

    @property
    def positions(self) -> list[int]:
        """The columns that the kernel reads."""
        return sorted({position for part in self.kernel._walk() for position in part._positions or ()})

    @property
    def terms(self) -> int:
        """The number of formulas that one entry of the Gram matrix evaluates."""
        return sum(bool(part._reads) for part in self.kernel._walk())

    def rows(self, length: int, order: Indices | None = None) -> Indices:
        """The rows in this order, or in their own, then copies of the last up to `length`."""
        order = np.arange(len(self.x)) if order is None else order
        return np.concatenate([order, np.repeat(order[-1], length - len(order))])

    def overrides(self, shortcut: str) -> bool:
        """Whether some part inherits this shortcut, but has a formula of its own that it was not written for."""
        return any(
            getattr(type(part), shortcut) is not getattr(Kernel, shortcut) and part._shortcut(shortcut) is None
            for part in self.kernel._walk()
        )


@dataclass(frozen=True)
class Plan:
    """A solver for one problem, and what it will cost. Times are reckoned from sizes, never from a clock."""

    solver: Solver
    rows: Indices
    """The training rows in the solver's order, then copies of the last as padding."""
    reason: str
    memory: float
    """The peak, in bytes."""
    seconds: float
    """The time of one value and gradient on one core, to within a factor of two or so."""
    value_seconds: float
    """The same for one value without its gradient, among many in one call."""
    operations: float | None = 0.0
    """A rough count of floating-point operations, by which "auto" ranks the exact solvers.

    It is None where the work depends on the parameters. "auto" takes such a plan only if its times are clearly less.
    """
    warning: str = ""


class Refusal(NamedTuple):
    reason: str
    gives_way: bool = False
    """Whether the dense solver steps in with a warning, even when this solver was asked for by name."""


@dataclass(frozen=True)
class Approximation:
    """An approximate solver of size m, as a user asks for one."""

    m: int

    _latent_methods: ClassVar[tuple[str, ...]] = ("exact", "laplace", "ep")
    _alternatives: ClassVar[str] = "Use an exact solver."
    """What to do where the latent method is not among those."""
    _needs_noise: ClassVar[bool] = True
    _is_dense_in_parts: ClassVar[bool] = False
    """Whether it serves what otherwise needs the dense solver."""

    def _rewritten(self, kernel: Kernel, x: Floats) -> Kernel:
        """Return the kernel that it works on, given the bound one."""
        return kernel

    def _plan(self, request: Request, saved: Saved) -> Plan:
        raise NotImplementedError
