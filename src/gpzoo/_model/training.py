"""A model with its training data, checked and encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import EllipsisType

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gpzoo._core.computed import Computed
from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, Learned, Slot, typical
from gpzoo._core.types import Indices, Inputs, Labels, Targets
from gpzoo._core.wording import Option, listing
from gpzoo._data.copies import originals
from gpzoo._data.filling import asks_for_filling
from gpzoo._data.inputs import Encoder, as_frame, refuse_rows
from gpzoo._data.targets import as_codes, as_numbers, as_series, require_same_order
from gpzoo._model.binding import BoundModel, bind_model
from gpzoo._model.choices import TrainingChoices
from gpzoo._model.coordinates import Layout
from gpzoo._model.declaration import Declaration
from gpzoo._runtime.code_hashes import require_unchanged
from gpzoo.kernels._base import has_white
from gpzoo.likelihoods._base import Known


def training_set(
    model: Declaration, x: Inputs, y: Targets, earlier: TrainingChoices | None = None, as_given: bool = False
) -> "Training":
    """Check and encode the rows, and bind the model to them.

    Args:
        model: The declaration.
        x: The inputs, in any form that `gpzoo.fit` takes.
        y: The targets.
        earlier: What an earlier fit decided from its rows. With it, these rows get exactly that fit's model.
        as_given: Whether to keep every row, as those of a saved fit must be. Otherwise exact copies count once.
    """
    require_same_order(x, y)
    frame, earlier = as_frame(x), earlier or TrainingChoices()
    series = as_series(y, len(frame)).set_axis(frame.index)
    fills = asks_for_filling(x)
    classes = earlier.classes or (model.likelihood._classes(y, series) if model.likelihood._outcome.labels else ())
    training = _bound_to(model, frame, series, classes, earlier, fills)
    if as_given or model.keep_copies or not training.learned:
        return training
    is_copy = training.find_copies()
    if not is_copy.any():
        return training
    distinct = _bound_to(model, frame[~is_copy], series[~is_copy], classes, earlier, fills)
    return replace(distinct, copies=np.flatnonzero(is_copy))


def _bound_to(
    model: Declaration, frame: pd.DataFrame, series: pd.Series, classes: Labels, earlier: TrainingChoices, fills: bool
) -> "Training":
    for name in model.likelihood._optional_columns():
        if name not in frame:
            raise unknown(f"column (for {type(model.likelihood).__name__})", name, list(frame))
    known = model.likelihood._known(frame)
    observed = _encoded(model, classes, series, known)
    y = model._transform._forward(observed) if model._transform else observed
    scales = earlier.scales or _scales(model, y, known)
    bound = bind_model(model, frame, *scales, classes, earlier=earlier, y=y, fills=fills)
    if classes and not earlier.classes and np.ptp(y) == 0 and (bound.learned or len(classes) < 2):
        raise InputError(
            f"y has only one class, {series.iloc[0]!r}, so there is nothing to tell apart. "
            "Use rows of at least two classes; stratified folds see to that."
        )
    return Training(model, bound, series, classes, bound.known(frame), observed, y, scales)


def _encoded(model: Declaration, classes: Labels, y: pd.Series, known: Known) -> Floats:
    if classes:
        return as_codes(y, classes)
    values = as_numbers(y)
    model.likelihood._check_support(values, known)
    if model.transform:
        refuse_rows(values <= 0, "y is not above zero", "The model's transform needs positive values.")
    return values


def _scales(model: Declaration, y: Floats, known: Known) -> tuple[float, float]:
    """Return the level and the size of the function that y suggests, from which the default priors are set."""
    centre, spread = model.likelihood._scales(y, known)
    if isinstance(model.mean, float) and model.likelihood._is_additive:
        spread = float(np.hypot(spread, centre - model.mean))
    return centre, spread


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a model is fitted to. It knows nothing of solvers or samplers.

    Attributes:
        model: The declaration.
        bound: The same, bound to these rows.
        series: y as it was given.
        classes: Its labels in order, if it holds classes.
        known: What the likelihood knows of each row.
        observed: y as numbers. A class is its position in `classes`.
        y: Those after any transform, which is what the likelihood sees.
        scales: The function's expected level and size.
        copies: The positions, among the rows that were given, of those that were left out as copies of others.
    """

    model: Declaration
    bound: BoundModel
    series: pd.Series
    classes: Labels
    known: Known
    observed: Floats
    y: Floats
    scales: tuple[float, float]
    copies: Indices = field(default_factory=lambda: np.zeros(0, int), kw_only=True)

    @property
    def encoder(self) -> Encoder:
        return self.bound.encoder

    @property
    def learned(self) -> list[Learned]:
        return self.bound.learned

    @property
    def layout(self) -> Layout:
        return self.bound.layout

    @property
    def frame(self) -> pd.DataFrame:
        return self.encoder.frame

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def functions(self) -> int:
        """How many functions an observation depends on."""
        return self.model.likelihood._functions(self.classes)

    @property
    def pools_columns(self) -> bool:
        """Whether it is a model of a table, with many parameters that their priors hold together."""
        return any(parameter.is_pooled for parameter in self.learned)

    @property
    def log_jacobian(self) -> Floats:
        """What each row's log density gains in going from the transformed y to the observed one."""
        transform = self.model._transform
        return transform._log_slope(self.observed) if transform else np.zeros(self.n)

    @cached_property
    def noiseless_rows(self) -> NDArray[np.bool_]:
        """Which rows the likelihood gives no noise at all."""
        if not self.model.likelihood._has_zero_noise():
            return np.zeros(self.n, bool)
        values = [typical(parameter.prior)[None] for parameter in self.learned]
        return np.asarray(self.bound.likelihood._noise_variances(values, self.known)[0] == 0)

    @property
    def noise_free(self) -> bool:
        """Whether the function must pass exactly through some rows."""
        return bool(self.noiseless_rows.any()) and not has_white(self.model.kernel)

    def require_consistent(self) -> None:
        """Refuse rows that no function can pass through."""
        if not self.noise_free:
            return
        exact, group = self.noiseless_rows, np.unique(self.encoder.matrix(), axis=0, return_inverse=True)[1].ravel()
        distinct = pd.Series(np.where(exact, self.y, np.nan)).groupby(group).transform("nunique").to_numpy()
        refuse_rows(exact & (distinct > 1), "Equal x have different y, with zero noise,", "Let the noise be learned.")

    def find_copies(self) -> NDArray[np.bool_]:
        """Say of each row whether it is an exact copy of an earlier one, beyond what chance explains."""
        read = self.frame.drop(columns=self.encoder.unused())
        return np.asarray(originals(read, self.series, not self._noise_can_vanish()) != np.arange(self.n))

    def _noise_can_vanish(self) -> bool:
        leaves = jax.tree.leaves(self.bound.likelihood, is_leaf=lambda leaf: isinstance(leaf, Slot))
        is_learned = has_white(self.model.kernel) or any(isinstance(leaf, Slot) for leaf in leaves)
        return self.model.likelihood._noise_can_vanish(is_learned)

    def has_kept_copies(self) -> bool:
        """Whether some of these rows are exact copies of others, which the model or an earlier version asked for."""
        return bool(self.find_copies().any())

    def copies_warning(self) -> list[str]:
        """What became of the exact copies among the rows, if there were any."""
        if self.model.keep_copies and self._noise_can_vanish() and self.has_kept_copies():
            return [
                "Exact copies of rows were kept. Unless other rows with equal inputs differ in y, the marginal "
                "likelihood grows without bound as the noise vanishes, so the fit has almost no noise or has missed "
                "that mode. If y is rounded, give the rounding error as Gaussian(known_sd=...)."
            ]
        if not len(self.copies):
            return []
        return [
            f"Exact copies of rows, in x and in y, were counted once: the fit has {self.n:,} of the "
            f"{self.n + len(self.copies):,} rows, and leaves out {listing(self.copies.tolist())} (counted from 0). A "
            "model would take such agreement for a lack of noise. If they are separate observations, say so with "
            f"the model's {Option('keep_copies', True)}."
        ]

    def choices(self) -> TrainingChoices:
        """What was decided from these rows, so that the same model can be bound to others."""
        priors = {p.name: p.prior for p in self.learned if not isinstance(p.prior, Computed)}
        return TrainingChoices(priors, self.scales, self.classes, dict(self.encoder.readings), self.bound.choices)

    def require_unchanged(self) -> None:
        """Refuse to go on from a fit whose model holds a user's function that now computes something else."""
        require_unchanged((self.bound.kernel, self.bound.mean, self.bound.likelihood))

    def encode_y(self, y: pd.Series, known: Known) -> Floats:
        """Return other targets as numbers, once the likelihood accepts them."""
        return _encoded(self.model, self.classes, y, known)

    @property
    def free(self) -> list[Learned]:
        """The parameters that have a place in θ, and so are not derived from others."""
        return [parameter for parameter in self.learned if not parameter.is_derived]

    def named(self, theta: Floats) -> dict[str, Floats]:
        """The value at θ of each parameter that has a name, by that name."""
        return {p.name: value for p, value in zip(self.learned, self.layout.values(theta), strict=True) if p.name}

    def entries(self, theta: Floats) -> dict[str, Floats]:
        """The same for each single number in those, with the leading axes of θ."""
        names = [entry for parameter in self.learned for entry in parameter.entries()]
        values = [value.reshape(*theta.shape[:-1], -1) for value in self.named(theta).values()]
        return dict(zip(names, np.moveaxis(np.concatenate([theta[..., :0], *values], -1), -1, 0), strict=True))

    def from_named(self, values: Mapping[str, Floats], batch: tuple[int, ...] = ()) -> Floats:
        """θ from the values of the free parameters: the inverse of `named`."""
        return self.layout.flatten([None if p.is_derived else values[p.name] for p in self.learned], batch)

    def theta(self, given: Mapping[str, ArrayLike], others: Floats) -> Floats:
        """θ with these named values, and `others` for the rest."""
        named = self.named(others)
        values = {p.name: np.array(named[p.name]) for p in self.free}
        places: dict[str, tuple[str, tuple[int, ...] | EllipsisType]] = {name: (name, ...) for name in values}
        for p in self.free:
            places.update(zip(p.entries(), ((p.name, index) for index in np.ndindex(p.shape)), strict=True))
        for key, value in given.items():
            if key not in places:
                raise unknown("learned parameter", key, values)
            name, index = places[key]
            try:
                values[name][index] = value
            except (TypeError, ValueError):
                raise InputError(f"{name} takes a number or an array of shape {values[name].shape}.") from None
        return self.from_named(values)

    def entry_names(self) -> list[str]:
        """A name for each entry of θ."""
        pairs = [(p, block) for p, block in zip(self.learned, self.layout.blocks, strict=True) if not p.is_derived]
        return [n for p, b in pairs for n in ([p.name] * (b.stop - b.start) if b.structured else p.entries())]
