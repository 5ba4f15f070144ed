"""Points at which to look for the optima that a descent from the priors is known to miss.

Seen from a long lengthscale fine detail is noise, and nothing in the gradient leads to it. With many rows to a column
it can lie far beyond any draw of the prior. Two terms of a sum may each have settled on the other's scale. And a
change point's likelihood has a peak at every step in the data.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

import numpy as np
import scipy.ndimage

from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Domain, Floats, Slot, draw, typical
from gpzoo._data.inputs import column_spread
from gpzoo._inference.optimise import SAME_VALUE, Optimiser, Optimum
from gpzoo._inference.setup import Setup
from gpzoo.kernels import Kernel, Sum

_RUNG = 4.0
_MOST_RUNGS = 12
_SAMPLED_ROWS = 24
_PLACES = 128
_PEAKS = 4
_QUIETER = 3.0
"""The logarithm of the factor by which a probe lowers the noise."""
_WORTH_A_SWAP = 8.0
"""In nats below the best optimum. Each term has yet to adapt to its new scale, and a sampler needs lesser modes too."""


def _terms(setup: Setup) -> tuple[Kernel, ...]:
    kernel = setup.bound.kernel
    return kernel._children() if isinstance(kernel, Sum) else (kernel,)


def own_slots(part: Kernel) -> Iterator[tuple[str, Slot]]:
    """The learned parameters of this part alone, each with the name of its argument."""
    for field in fields(part):
        value = getattr(part, field.name)
        yield from ((field.name, s) for s in (value if isinstance(value, tuple) else (value,)) if isinstance(s, Slot))


def _slots_with(part: Kernel, setup: Setup, test: Callable[[Domain], bool]) -> list[int]:
    slots = (slot for name, slot in own_slots(part) if name != "period")
    return [slot.index for slot in slots if test(setup.learned[slot.index].domain)]


def _is_scale(domain: Domain) -> bool:
    return domain.is_amplitude or domain.is_lengthscale


def _ladder(x: Floats) -> Iterator[tuple[float, float]]:
    """Shares of the default lengthscale, each with the least amplitude to try there, as a share of the noise.

    They run down to the distance between neighbouring rows. A probe gains only if its variance is under twice the
    detail's, so it is made as small as the rows can still detect, at some 25 nats.
    """
    shares, neighbours = _RUNG ** -np.arange(1.0, _MOST_RUNGS), np.zeros(_MOST_RUNGS - 1)
    x = x / column_spread(x) / (0.5 if x.shape[1] == 1 else np.sqrt(x.shape[1]))
    for row in x[np.random.default_rng(0).integers(len(x), size=_SAMPLED_ROWS)]:
        squares = np.einsum("ij,ij->i", *[x - row] * 2)
        squares = squares[(squares > 0) & (squares < shares[0] ** 2)]
        neighbours += [np.count_nonzero(squares < share**2) / _SAMPLED_ROWS for share in shares]
    for share, count in zip(shares[neighbours >= 1], neighbours, strict=False):
        yield share, min(0.3, (200 / (len(x) * count)) ** 0.25)


def _fine_probes(setup: Setup, theta: Floats) -> Iterator[Floats]:
    """θ with one kernel's lengthscale made short, and its term large enough to matter."""
    found, noise = setup.layout.values(theta), setup.named(theta).get("noise", np.inf)

    def usual(index: int) -> Floats:
        scales, shape = typical(setup.learned[index].default), setup.learned[index].shape
        return scales if scales.shape in ((), shape) else np.asarray(scales.mean())

    def modest(index: int) -> Floats:
        return np.minimum(usual(index), noise if np.shape(noise) == usual(index).shape else np.min(noise))

    for term in _terms(setup):
        amplitudes = [i for part in term._walk() for i in _slots_with(part, setup, attrgetter("is_amplitude"))]
        for part in term._walk():
            lengthscales = _slots_with(part, setup, attrgetter("is_lengthscale"))
            for share, least in (
                _ladder(setup.encoder.matrix(part._positions)) if part._positions and lengthscales else ()
            ):
                changed = {i: np.clip(found[i], least * modest(i), usual(i)) for i in amplitudes}
                changed |= {i: share * usual(i) for i in lengthscales}
                yield setup.layout.flatten([changed.get(i, value) for i, value in enumerate(found)])


def _swaps(setup: Setup, theta: Floats) -> Iterator[Floats]:
    """θ with the values of two terms exchanged, for each two that have like parameters on the same columns."""
    found, alike = setup.layout.values(theta), dict[object, list[list[int]]]()
    for term in _terms(setup):
        slots = [(name, part._positions, slot) for part in term._walk() for name, slot in own_slots(part)]
        slots = [one for one in slots if _is_scale(setup.learned[one[2].index].domain)]
        form = tuple((name, positions, slot.shape) for name, positions, slot in slots)
        if len(slots) > 1:
            alike.setdefault(form, []).append([slot.index for *_, slot in slots])
    for first, second in (pair for group in alike.values() for pair in itertools.combinations(group, 2)):
        partner = dict(zip(first + second, second + first, strict=True))
        yield setup.layout.flatten([found[partner.get(i, i)] for i in range(len(found))])


def _starts(optimiser: Optimiser, thetas: Iterable[Floats]) -> list[Floats]:
    return [v for v in map(optimiser.space.unconstrain, thetas) if np.isfinite(v).all()]


def search_short_scales(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """Return these optima, and a better one with a short lengthscale if a probe shows that there is one."""
    setup, best, bar = optimiser.setup, optima[0], optima[0].value - SAME_VALUE
    is_noise = np.array(setup.entry_names()) == "noise"

    def promise(v: Floats) -> float:
        """Its value once the noise has given up what it explains. The information on log noise is at most 2n."""
        probe = optimiser.evaluate(v, setup.start)
        return np.inf if probe.failures else probe.value - max(probe.gradient[is_noise].sum(), 0) ** 2 / 4 / setup.n

    promises = [(promise(v), v) for v in _starts(optimiser, _fine_probes(setup, optimiser.space.constrain(best.v)[0]))]
    value, v = min(promises, key=lambda pair: pair[0], default=(np.inf, best.v))
    return [*optima, found] if value < bar and (found := optimiser.descend(v[None])).value < bar else optima


def search_swaps(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """Return these optima, and those near the best in which two terms have changed places."""
    setup, space, best, further = optimiser.setup, optimiser.space, optima[0], []
    for v in _starts(optimiser, _swaps(setup, space.constrain(best.v)[0])):
        start = optimiser.evaluate(v, setup.start)
        if not space.jacobian_weight and abs(start.value - best.value) < 1e-6:
            # The terms are interchangeable, so an estimate gives each the scale that is nearer its prior's median.
            best = optimiser.descend(v[None]) if v @ v < best.v @ best.v - 1e-6 else best
        elif start.value < best.value + _WORTH_A_SWAP:
            further.append(optimiser.descend(v[None]))
    return [best, *optima[1:], *further]


def search_locations(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """Return these optima, and those below the highest peaks along each learned location."""
    setup, space, ends = optimiser.setup, optimiser.space, list(optima)
    for parameter, block in zip(setup.learned, setup.layout.blocks, strict=True):
        if not parameter.domain.is_location or block.stop != block.start + 1:
            continue
        drawn = draw(parameter.prior, np.random.default_rng(0), 100 * _PLACES)
        places = np.quantile(drawn, (np.arange(_PLACES) + 0.5) / _PLACES)[:, None]
        # At a wrong location the other parameters make the change vanish, so they also start afresh.
        for others in (space.constrain(min(ends, key=lambda end: end.value).v)[0], space.inside):
            starts = _starts(optimiser, np.where(np.arange(others.size) == block.start, places, others))
            heights = -np.array([optimiser.evaluate(v, setup.start).value for v in starts])
            peaks = np.flatnonzero(heights == scipy.ndimage.maximum_filter1d(heights, 3))
            peaks = peaks[heights[peaks] > heights.max() - _WORTH_A_SWAP]
            short_steps = np.diag(np.where(np.arange(others.size) == block.start, 4 / _PLACES, 1.0))
            ends += [
                optimiser.descend(starts[i][None], short_steps) for i in peaks[np.argsort(-heights[peaks])][:_PEAKS]
            ]
    return ends


def search_low_noise(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """Return these optima, and for a table's posterior any mode in which the kernel explains most of the noise.

    Rows that are nearly copies of each other make such a mode. It needs one column's relevance far out in the tail of
    its prior, and the descent goes there only while the noise is held down.
    """
    setup = optimiser.setup
    is_noise = np.array(setup.entry_names()) == "noise"
    if not (setup.pools_columns and optimiser.space.jacobian_weight and is_noise.any()):
        return optima
    start, held = optima[0].v - _QUIETER * is_noise, Optimiser(setup, optimiser.space)
    held.high = np.where(is_noise, start, held.high)
    point = held.evaluate(start, setup.start)
    return optima if point.failures else [*optima, optimiser.descend(held.quasi_newton(point).v[None])]
