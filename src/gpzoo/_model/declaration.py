"""The declarative model."""

import html
from dataclasses import dataclass, field

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.nodes import arguments, show
from gpzoo._core.parameters import Parameter, checked
from gpzoo._data.inputs import SECONDS
from gpzoo._model.program import Program
from gpzoo.kernels import Kernel
from gpzoo.likelihoods import BoxCox, Gaussian, Likelihood
from gpzoo.likelihoods._transforms import Log, Transform
from gpzoo.means import _Mean


@dataclass(frozen=True, eq=False, repr=False)
class Declaration:
    """The parts of a model, checked. `gz.GP` adds the methods that need inference, and describes each part."""

    kernel: Kernel
    likelihood: Likelihood = field(default_factory=Gaussian)
    mean: Parameter | _Mean = None
    time_unit: str = "year"
    transform: str | BoxCox | None = None
    fill_missing: bool = False
    keep_copies: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise InputError(f"A GP needs a kernel, such as kernels.SquaredExponential(), not {self.kernel!r}.")
        if not isinstance(self.likelihood, Likelihood):
            raise InputError(f"A GP needs a likelihood, such as likelihoods.Gaussian(), not {self.likelihood!r}.")
        if self.time_unit not in SECONDS:
            raise unknown("time_unit", self.time_unit, SECONDS)
        if self.transform not in (None, "log") and not isinstance(self.transform, BoxCox):
            raise unknown("transform", self.transform, ["log", "lk.BoxCox(power, floor)"])
        if self.transform and not self.likelihood._is_gaussian:
            raise InputError("A transform needs a Gaussian likelihood. Gamma and Poisson have a log link already.")
        for name in ("fill_missing", "keep_copies"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.mean, _Mean):
            object.__setattr__(self, "mean", checked(self.mean, "real", "The GP's mean", vector=False))
        self.likelihood._check_mean(self.mean)

    @property
    def _transform(self) -> Transform | None:
        """The map from y to what the likelihood sees, unless that is y itself."""
        return Log() if isinstance(self.transform, str) else self.transform

    def _program(self) -> Program | None:
        """Return the NumPyro program that built this model, if one did."""
        return None

    def __repr__(self) -> str:
        lines = [f"{name}={show(value)}," for name, value in arguments(self).items()]
        lines[0] = lines[0].replace(") + ", ")\n    + ")
        return "GP(\n    " + "\n    ".join(lines) + "\n)"

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{html.escape(repr(self))}</pre>"
