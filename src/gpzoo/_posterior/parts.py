"""What is predicted when it is not the observations: some terms of the kernel, a slope, or the slope of some terms."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, bind
from gpzoo._core.wording import Option, listing
from gpzoo._inference.setup import Setup
from gpzoo.kernels import Kernel
from gpzoo.kernels._components import component_names, is_additive, select
from gpzoo.kernels._slope import Differentiation, formulas
from gpzoo.kernels._smoothness import safe_gap

Components: TypeAlias = str | Sequence[str] | None
Levels: TypeAlias = dict[int, list[str]]
"""For each position in x that holds codes, the labels of the training rows and then of the new ones."""

_MEAN = "mean"
_PROBED_DRAWS = 3


class RoughError(InputError):
    """The function has no slope. `smooth` names the components that have one."""

    smooth: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Part:
    """A linear function of f.

    Attributes:
        names: The components that are added up, or None for the whole function.
        column: The column along which the slope is taken, or None for the values themselves.
        differentiation: How the kernel gives that slope.
    """

    names: tuple[str, ...] | None = None
    column: str | None = None
    differentiation: Differentiation | None = None

    def terms(self, kernel: Kernel) -> tuple[str, ...] | None:
        """The names that belong to the kernel. "mean" is the mean function, unless a kernel has that name."""
        return self.names and tuple(name for name in self.names if name != _MEAN or is_additive(kernel, name))

    def __str__(self) -> str:
        terms = " + ".join(self.names or ())
        return f"the slope{f' of {terms}' * bool(terms)} along {self.column}" if self.column else terms


def as_names(component: Any) -> tuple[str, ...] | None:
    """The argument `component=` as a tuple of distinct names."""
    if component is None:
        return None
    names = list(component) if np.ndim(component) == 1 or isinstance(component, set | frozenset) else [component]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"component= takes the name of a term of the kernel, or a list of names, not {component!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def column_name(setup: Setup, derivative: object) -> str:
    """The training column that `derivative=` names."""
    names = list(setup.frame.columns)
    if isinstance(derivative, bool) or not isinstance(derivative, str | int | np.integer):
        raise InputError(f"derivative= takes the name or the position of one column, not {derivative!r}.")
    if isinstance(derivative, str):
        if derivative not in names:
            raise unknown("column (for derivative=)", derivative, names)
        return derivative
    if not -len(names) <= derivative < len(names):
        raise InputError(
            f"derivative={derivative} is the position of a column, counted from 0, and not the order of the "
            f"derivative. The columns are: {listing(names)}."
        )
    return str(names[derivative])


def reads(setup: Setup, column: str) -> bool:
    """Whether the function depends on this column."""
    return any(feature.name == column for feature in setup.encoder.features)


def choose_part(
    setup: Setup, theta: Floats, x: Floats, levels: Levels, component: Components, column: str | None
) -> Part | None:
    """The part that was asked for, once it is known to exist at the rows x. It is None for the observations."""
    part = Part(as_names(component), column)
    select(setup.bound.kernel, part.terms(setup.bound.kernel) or None)
    if column is None:
        return part if part.names else None
    setup.require_unchanged()
    return dataclasses.replace(part, differentiation=_Prober(setup, theta, x, levels, column).differentiation(part))


class _Prober:
    """Tests each formula of the kernel along one column, at most once."""

    def __init__(self, setup: Setup, theta: Floats, x: Floats, levels: Levels, column: str) -> None:
        self.setup, self.x, self.column = setup, x, column
        self.kernel = setup.bound.kernel._tabulate(levels)
        # A kernel's roughness may itself be learned, so the draws with the most extreme parameters are tested too.
        order = np.argsort((np.abs(theta - np.median(theta, axis=0)) / (theta.std(0) + 1e-300)).sum(1))
        draws = np.unique(order[np.linspace(0, len(order) - 1, _PROBED_DRAWS).astype(int)])
        self.values = [setup.layout.values(theta[draw]) for draw in draws]
        features = {position: f for position, f in enumerate(setup.encoder.features) if f.name == column}
        places = {feature.coded: position for position, feature in features.items()}
        self.position, self.as_levels = places.get(False), places.get(True)
        if (places and self.position is None) or any(feature.closed for feature in features.values()):
            raise InputError(f'The model takes column "{column}" for levels, which have no slope between them.')
        self.gaps: dict[int, float | None] = {}

    def _gap(self, index: int, formula: Kernel) -> float | None:
        if index not in self.gaps:
            assert self.position is not None
            trained = self.setup.encoder.values[self.position]
            try:
                self.gaps[index] = safe_gap([bind(formula, v) for v in self.values], self.x, self.position, trained)
            except (TypeError, ValueError, NotImplementedError) as error:
                raise InputError(
                    f"JAX cannot differentiate the kernel {_title(formula)} in x, so it gives no slope: {error}"
                ) from error
        return self.gaps[index]

    def _sort(self, names: tuple[str, ...] | None) -> tuple[list[float | None], list[Kernel]]:
        """The gap of each formula within these terms, and the formulas that are rough."""
        gaps: list[float | None] = []
        rough = []
        for index, (formula, active) in enumerate(formulas(select(self.kernel, names or None), names != ())):
            columns = {position for part in formula._walk() for position in part._positions or ()} if active else ()
            gaps.append(self._gap(index, formula) if self.position in columns else None)
            if self.as_levels in columns or (self.position in columns and gaps[-1] is None):
                rough.append(formula)
        return gaps, rough

    def _smooth_components(self) -> tuple[str, ...]:
        """The terms that have a slope, and within a rough sum those of its own terms that do."""

        def within(name: str) -> list[str]:
            gaps, rough = self._sort((name,))
            if not rough:
                return [name] if any(gap is not None for gap in gaps) else []
            term = next(part for part in self.kernel._walk() if part.name == name)
            inner = [other for other in component_names(term) if other != name]
            return [found for other in inner for found in within(other)]

        return tuple(found for name in component_names(self.setup.model.kernel) for found in within(name))

    def differentiation(self, part: Part) -> Differentiation:
        gaps, rough = self._sort(part.terms(self.kernel))
        if not rough:
            return Differentiation(self.position, gaps)
        smooth = self._smooth_components()
        remedy = "Use a smoother kernel, such as Matern(nu=1.5)."
        if smooth:
            remedy = (
                f"The components that do have a slope are: {listing(smooth, 30)}. Ask for one or several, as in "
                f"{Option('component', smooth[0])}."
            )
        verb = "are" if len(rough) > 1 else "is"
        error = RoughError(
            f'There is no slope along "{self.column}", because the kernel{"s" * (len(rough) > 1)} '
            f"{listing(list(map(_title, rough)))} {verb} too rough to have one. {remedy}"
        )
        error.smooth = smooth
        raise error


def _title(formula: Kernel) -> str:
    nu = getattr(formula, "nu", None)
    return f'"{formula.name}" ({type(formula).__name__}{f", nu={nu}" if isinstance(nu, float) else ""})'
