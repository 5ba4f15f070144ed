"""A model with its training data, checked and encoded."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.errors import InputError, listing, unknown
from gpzoo._core.parameters import Floats, Slot, typical
from gpzoo._data.copies import originals
from gpzoo._data.inputs import as_frame, refuse_rows
from gpzoo._data.targets import as_codes, as_numbers, as_series, find_classes, require_same_order
from gpzoo._model.binding import bind_model
from gpzoo._model.declaration import Declaration
from gpzoo._model.precedent import Precedent
from gpzoo._runtime.stamps import require_unchanged
from gpzoo.kernels._algebra import has_white
from gpzoo.likelihoods import Gaussian


class Training:
    """The rows that a model is fitted to. It knows nothing of solvers or samplers.

    Args:
        model: The declaration.
        x: The inputs, in any form that `gpzoo.fit` takes.
        y: The targets.
        latent: The name of the latent method.
        hyper: The name of the hyperparameter method.
        classes: The labels of y, where they are known beforehand.
        precedent: What an earlier fit decided from its rows. With it, these rows get exactly that fit's model.
        as_given: Whether to keep every row, as those of a saved fit must be. Otherwise exact copies count once.
    """

    def __init__(
        self,
        model: Declaration,
        x: Any,
        y: Any,
        latent: str,
        hyper: str,
        classes: tuple[Any, ...] = (),
        *,
        precedent: Precedent | None = None,
        as_given: bool = False,
    ) -> None:
        self.model, self.latent, self.hyper = model, latent, hyper
        require_same_order(x, y)
        frame, precedent = as_frame(x), precedent or Precedent()
        series = as_series(y, len(frame)).set_axis(frame.index)
        self._take(frame, series, classes, precedent)
        self.copies = np.zeros(0, int)
        """The positions, among the rows that were given, of those that were left out as copies of others."""
        if self.learned and not (as_given or model.keep_copies) and (is_copy := self._find_copies()).any():
            self.copies = np.flatnonzero(is_copy)
            self._take(frame[~is_copy], series[~is_copy], classes, precedent)

    def _take(self, frame: pd.DataFrame, series: pd.Series, classes: tuple[Any, ...], precedent: Precedent) -> None:
        """Check and encode these rows, and bind the model to them."""
        self.frame, self.series, self.n = frame, series, len(frame)
        model, likelihood = self.model, self.model.likelihood
        self.classes = classes = classes or precedent.classes
        if likelihood.kind in ("binary", "classes") and not classes:
            self.classes = find_classes(self.series, likelihood.kind == "binary")
        self.functions = likelihood._functions(self.classes)
        self.extra = likelihood._extras(self.frame)
        self.observed = self.encode_y(self.series, self.extra)
        self.y, self.log_jacobian = self.observed, np.zeros(self.n)
        if model.transform:
            self.y = np.log(self.observed)
            self.log_jacobian = -self.y
        self.scales = precedent.scales or self._find_scales()
        self.bound = bind_model(model, self.frame, *self.scales, self.classes, precedent=precedent, y=self.y)
        self.extra = self.bound.extras(self.frame)
        self.learned, self.layout, self.encoder = self.bound.learned, self.bound.layout, self.bound.encoder
        if self.classes and not classes and np.ptp(self.y) == 0 and (self.learned or len(self.classes) < 2):
            raise InputError(
                f"y has only one class, {self.series.iloc[0]!r}, so there is nothing to tell apart. "
                "Use rows of at least two classes; stratified folds see to that."
            )
        self.noise_free = self._check_noise()

    def _find_copies(self) -> NDArray[np.bool_]:
        read = self.frame.drop(columns=self.encoder.unused())
        return np.asarray(originals(read, self.series, not self._noise_can_vanish()) != np.arange(self.n))

    def _noise_can_vanish(self) -> bool:
        """Whether y is a measurement whose scatter is learned, with no known error to keep that from zero."""
        likelihood = self.model.likelihood
        if likelihood.kind not in ("real", "positive") or (isinstance(likelihood, Gaussian) and likelihood._source()):
            return False
        leaves = jax.tree.leaves(self.bound.likelihood, is_leaf=lambda leaf: isinstance(leaf, Slot))
        return has_white(self.model.kernel) or any(isinstance(leaf, Slot) for leaf in leaves)

    def has_kept_copies(self) -> bool:
        """Whether some of these rows are exact copies of others, which the model or an earlier version asked for."""
        return bool(self._find_copies().any())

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
            "gz.GP(..., keep_copies=True)."
        ]

    def _find_scales(self) -> tuple[float, float]:
        """The level and the size of the function that y suggests, from which the default priors are set."""
        centre, spread = self.model.likelihood._scales(self.y, self.extra)
        if isinstance(self.model.mean, float) and self.model.likelihood.kind == "real":
            spread = float(np.hypot(spread, centre - self.model.mean))
        return centre, spread

    def precedent(self) -> Precedent:
        """What was decided from these rows, so that the same model can be bound to others."""
        priors = {parameter.name: parameter.prior for parameter in self.learned}
        return Precedent(priors, self.scales, self.classes, dict(self.encoder.readings), self.bound.choices)

    def require_unchanged(self) -> None:
        """Refuse to go on from a fit whose model holds a user's function that now computes something else."""
        require_unchanged((self.bound.kernel, self.bound.mean, self.bound.likelihood))

    def encode_y(self, y: pd.Series, extra: Floats) -> Floats:
        """Targets as floats, once the likelihood accepts them. A class becomes its position in `classes`."""
        if self.classes:
            return as_codes(y, self.classes)
        values = as_numbers(y)
        self.model.likelihood._check_support(values, extra)
        if self.model.transform:
            refuse_rows(values <= 0, "y is not above zero", 'transform="log" needs positive values.')
        return values

    def _check_noise(self) -> bool:
        """Whether some rows have no noise at all, which asks that equal inputs have equal y."""
        likelihood = self.model.likelihood
        if not isinstance(likelihood, Gaussian):
            return False
        given = likelihood.noise.values() if isinstance(likelihood.noise, dict) else [likelihood.noise]
        if not any(isinstance(noise, float) and noise == 0 for noise in given):
            return False
        values = [typical(parameter.prior)[None] for parameter in self.learned]
        exact = self.bound.likelihood._noise_variances(values, self.extra)[0] == 0
        if exact.any() and self.latent != "exact":
            raise InputError(
                f'With zero noise the likelihood has no density, so latent="{self.latent}" fails. Use "exact".'
            )
        if not exact.any() or has_white(self.model.kernel):
            return False
        group = np.unique(self.encoder.matrix(), axis=0, return_inverse=True)[1].ravel()
        distinct = pd.Series(np.where(exact, self.y, np.nan)).groupby(group).transform("nunique").to_numpy()
        refuse_rows(exact & (distinct > 1), "Equal x have different y, with zero noise,", "Let the noise be learned.")
        return True

    def named(self, theta: Floats) -> dict[str, Floats]:
        """The value of each learned parameter in θ, by name."""
        return {p.name: value for p, value in zip(self.learned, self.layout.values(theta), strict=True)}

    def theta(self, given: dict[str, Any], others: Floats) -> Floats:
        """θ with these named values, and `others` for the rest."""
        values = self.named(others)
        values = {name: np.array(value) for name, value in values.items()}
        places: dict[str, tuple[str, Any]] = {name: (name, ...) for name in values}
        for p in self.learned:
            places.update(zip(p.entries(), ((p.name, index) for index in np.ndindex(p.shape)), strict=True))
        for key, value in given.items():
            if key not in places:
                raise unknown("learned parameter", key, values)
            name, index = places[key]
            try:
                values[name][index] = value
            except (TypeError, ValueError):
                raise InputError(f"{name} takes a number or an array of shape {values[name].shape}.") from None
        return self.layout.flatten(list(values.values()))

    def entry_names(self) -> list[str]:
        """A name for each entry of θ."""
        pairs = zip(self.learned, self.layout.blocks, strict=True)
        return [n for p, b in pairs for n in ([p.name] * (b.stop - b.start) if b.structured else p.entries())]
