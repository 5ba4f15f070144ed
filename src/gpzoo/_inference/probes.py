"""Points at which to look for the optima that a descent from the priors is known to miss.

Seen from a long lengthscale fine detail is noise, and nothing in the gradient leads to it. With many rows to a column
it can lie far beyond any draw of the prior. And two terms of a sum may each have settled on the other's scale.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Floats, Slot, typical
from gpzoo._data.inputs import column_spread
from gpzoo._inference.setup import Setup
from gpzoo.kernels import Kernel, Sum

_RUNG = 4.0
_MOST_RUNGS = 12
_SAMPLED_ROWS = 24


def _terms(setup: Setup) -> tuple[Kernel, ...]:
    kernel = setup.bound.kernel
    return kernel._children() if isinstance(kernel, Sum) else (kernel,)


def own_slots(part: Kernel) -> Iterator[tuple[str, Slot]]:
    """The learned parameters of this part alone, each with the name of its argument."""
    for field in fields(part):
        value = getattr(part, field.name)
        yield from ((field.name, s) for s in (value if isinstance(value, tuple) else (value,)) if isinstance(s, Slot))


def _of_kind(part: Kernel, setup: Setup, kind: str) -> list[int]:
    return [slot.index for name, slot in own_slots(part) if setup.learned[slot.index].kind == kind and name != "period"]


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


def fine_probes(setup: Setup, theta: Floats) -> Iterator[Floats]:
    """θ with one kernel's lengthscale made short, and its term large enough to matter."""
    found, noise = setup.layout.values(theta), setup.named(theta).get("noise", np.inf)

    def usual(index: int) -> Floats:
        scales, shape = typical(setup.learned[index].default), setup.learned[index].shape
        return scales if scales.shape in ((), shape) else np.asarray(scales.mean())

    def modest(index: int) -> Floats:
        return np.minimum(usual(index), noise if np.shape(noise) == usual(index).shape else np.min(noise))

    for term in _terms(setup):
        amplitudes = [index for part in term._walk() for index in _of_kind(part, setup, "amplitude")]
        for part in term._walk():
            lengthscales = _of_kind(part, setup, "lengthscale")
            for share, least in (
                _ladder(setup.encoder.matrix(part._positions)) if part._positions and lengthscales else ()
            ):
                changed = {i: np.clip(found[i], least * modest(i), usual(i)) for i in amplitudes}
                changed |= {i: share * usual(i) for i in lengthscales}
                yield setup.layout.flatten([changed.get(i, value) for i, value in enumerate(found)])


def swaps(setup: Setup, theta: Floats) -> Iterator[Floats]:
    """θ with the values of two terms exchanged, for each two that have like parameters on the same columns."""
    found, alike = setup.layout.values(theta), dict[object, list[list[int]]]()
    for term in _terms(setup):
        slots = [(name, part._positions, slot) for part in term._walk() for name, slot in own_slots(part)]
        slots = [one for one in slots if setup.learned[one[2].index].kind in ("amplitude", "lengthscale")]
        form = tuple((name, positions, slot.shape) for name, positions, slot in slots)
        if len(slots) > 1:
            alike.setdefault(form, []).append([slot.index for *_, slot in slots])
    for first, second in (pair for group in alike.values() for pair in itertools.combinations(group, 2)):
        partner = dict(zip(first + second, second + first, strict=True))
        yield setup.layout.flatten([found[partner.get(i, i)] for i in range(len(found))])
