"""A model bound to its inputs: the columns that each part reads, and the parameters that are to be learned."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.computed import Computed
from gpzoo._core.parameters import Floats, Learned, Registry, near
from gpzoo._core.types import Labels
from gpzoo._data.inputs import FILL, Encoder
from gpzoo._data.levels import LevelScales
from gpzoo._model.choices import TrainingChoices
from gpzoo._model.clock import follow_local_clocks
from gpzoo._model.coordinates import Layout
from gpzoo._model.declaration import Declaration
from gpzoo._model.filled_rows import with_filled_rows
from gpzoo._runtime.code_hashes import with_code_hashes
from gpzoo.kernels import Coregion, Kernel
from gpzoo.kernels._binding import bind_kernel
from gpzoo.kernels._evaluation import require_all_used
from gpzoo.likelihoods._base import Known, Likelihood
from gpzoo.means import _ByLevel, _Mean


@dataclass(frozen=True)
class BoundModel:
    """A model's parts with slots for their learned parameters, and the encoding of its inputs."""

    encoder: Encoder
    learned: list[Learned]
    layout: Layout
    kernel: Kernel
    mean: _Mean
    likelihood: Likelihood
    choices: dict[str, Any]
    """See `TrainingChoices.choices`."""

    def known(self, frame: pd.DataFrame, x: Floats | None = None) -> Known:
        """Return what the likelihood knows of these rows. x is their encoding, unless they are the training rows."""
        known = self.likelihood._known(frame)
        if self.likelihood._reads_inputs():
            known["x"] = self.encoder.matrix() if x is None else x
        return known


def bind_model(
    model: Declaration,
    frame: pd.DataFrame,
    centre: float,
    spread: float,
    classes: Labels = (),
    observed: bool = True,
    earlier: TrainingChoices | None = None,
    y: Floats | None = None,
    fills: bool = False,
) -> BoundModel:
    """Bind a model to the rows in `frame`.

    Args:
        model: The declaration.
        frame: The inputs, from `as_frame`.
        centre: The level that the function is expected to have, which sets the default mean.
        spread: The size that it is expected to have, which sets the default priors.
        classes: The labels of y, if it holds classes.
        observed: Whether y is observed. If not, the likelihood's parameters are left out.
        earlier: An earlier fit's priors and reading of time, which then take the place of the defaults.
        y: The targets as numbers, if there are any. They set the scales of several outputs.
        fills: Whether to fill missing inputs even if the model does not ask for it.
    """
    earlier = earlier or TrainingChoices()
    registry, program = Registry(earlier.choices), model._program()
    registry.learned = program.registered() if program else []
    reading = frame, model.time_unit, model.likelihood._columns(), earlier.readings, registry.choices.get("outputs")
    fills = fills or model.fill_missing or FILL in registry.choices
    encoder = Encoder(*reading, fills=fills, medians=registry.choices.get(FILL, {}).get("medians"))
    encoder.optional = model.likelihood._optional_columns()
    levels = _level_scales(model, encoder, registry, centre, spread, y)
    kernel = bind_kernel(model.kernel, encoder, registry, model.likelihood._amplitude_factor * spread, levels, y)
    if isinstance(model.mean, _Mean):
        doubt = model.likelihood._doubt_of_level(centre) if model.likelihood._needs_intercept else None
        mean = model.mean._bind(encoder, registry, centre, spread, doubt)
    elif model.mean is None and levels is not None:
        mean = _level_means(kernel, levels, encoder, registry)
    else:
        mean = model.likelihood._constant_mean(model.mean, registry, centre, spread, classes)
    likelihood = model.likelihood._with_classes(classes)
    likelihood = likelihood._bind(encoder, registry, spread, levels) if observed else likelihood
    require_all_used(model.kernel, encoder)
    _keep_priors(registry, earlier)  # A learned period's prior says whether it follows the local clock.

    def on_clocks(part: Kernel) -> Kernel:
        return follow_local_clocks(part, encoder, registry.learned)

    kernel = on_clocks(kernel)
    likelihood = likelihood._settle(encoder, registry, on_clocks) if observed else likelihood
    kernel = with_filled_rows(kernel, encoder, registry, spread, levels is not None)
    _keep_priors(registry, earlier)
    kernel, mean, likelihood = with_code_hashes((kernel, mean, likelihood))
    choices = registry.choices | ({"outputs": encoder.outputs} if encoder.outputs else {})
    layout = Layout.of(registry.learned, likelihood, program)
    return BoundModel(encoder, registry.learned, layout, kernel, mean, likelihood, choices)


def _keep_priors(registry: Registry, earlier: TrainingChoices) -> None:
    for learned in registry.learned:
        if not isinstance(learned.prior, Computed):
            learned.prior = earlier.priors.get(learned.name, learned.prior)
        learned.labels = learned.labels if learned.shape else None


def _level_means(kernel: Kernel, levels: LevelScales, encoder: Encoder, registry: Registry) -> _Mean:
    """Each level's training mean, or a constant learned about it if the correlations between the levels are learned.

    Outputs that were seen at different places have training means that do not belong together. To make up the
    difference, each would need a part of its own, and the correlations would come out too weak.
    """
    learned = any(
        isinstance(part, Coregion) and part._partial is not None and part._positions == (levels.position,)
        for part in kernel._walk()
    )
    prior, names = near(levels.centres, 1.5 * levels.spreads), encoder.levels[levels.position]
    value = registry.add("mean", None if learned else levels.centres, "real", prior, names)
    return _ByLevel()._evolve(value=value, _positions=(levels.position,))


def _level_scales(
    model: Declaration, encoder: Encoder, registry: Registry, centre: float, spread: float, y: Floats | None
) -> LevelScales | None:
    """The function's expected level and size in each of the likelihood's groups, if it has any."""
    column = model.likelihood._groups()
    if column is None:
        return None
    position = encoder.select_levels([column], f"{type(model.likelihood).__name__}'s by=")
    codes, count = encoder.matrix([position])[:, 0], len(encoder.levels[position])

    def choose() -> list[list[float]]:
        if y is None:
            return [[centre] * count, [spread] * count]
        centres, spreads = np.array([model.likelihood._scales(y[codes == i], {}) for i in range(count)]).T
        if model.mean is not None:  # All levels share it, so the kernel must reach from there to each.
            spreads = np.hypot(spreads, centres - (model.mean if isinstance(model.mean, float) else centre))
        return [centres.tolist(), spreads.tolist()]

    return LevelScales(position, *np.array(registry.decide("scales", choose)))
