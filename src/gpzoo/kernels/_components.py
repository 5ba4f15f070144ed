"""Names for the parts of a kernel, and the share of it that some of them stand for."""

from collections.abc import Sequence

import numpy as np

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import listing
from gpzoo.kernels._base import Additive, Kernel, Sum
from gpzoo.kernels._evaluation import with_names


def component_names(kernel: Kernel) -> tuple[str, ...]:
    """A name for each term of the sum: the first one given within the term, or else the first default one."""
    whole = with_names(kernel)
    pairs = [(kernel, whole)]
    if isinstance(kernel, Sum):
        pairs = list(zip(kernel.parts, whole._children(), strict=True))

    def first(term: Kernel) -> str | None:
        # A name inside a nested sum would select only a piece of the term.
        if term.name or isinstance(term, Additive) or not term._shortcut("_distributes"):
            return term.name
        return next(filter(None, map(first, term._children())), None)

    names = []
    for given, named in pairs:
        name = first(given) or first(named)
        names.extend([name] if name else [first(part) or "" for part in _terms(named)])
    return tuple(name for name in names if name and is_additive(whole, name))


def _terms(kernel: Kernel) -> tuple[Kernel, ...]:
    """The terms of the first sum within the kernel."""
    return next((part._children() for part in kernel._walk() if isinstance(part, Sum)), ())


def is_additive(kernel: Kernel, name: str) -> bool:
    """Whether the named part is reached through sums and products alone."""
    if kernel.name == name:
        return True
    return bool(kernel._shortcut("_distributes")) and any(is_additive(part, name) for part in kernel._children())


def _is_covered(kernel: Kernel, names: Sequence[str]) -> bool:
    """Whether every term of the kernel, once it is multiplied out, holds one of the named parts."""
    if kernel.name in names:
        return True
    inside = [_is_covered(part, names) for part in kernel._children()] if kernel._shortcut("_distributes") else []
    return all(inside) if isinstance(kernel, Additive) and inside else any(inside)


def select(kernel: Kernel, names: str | Sequence[str] | None) -> Kernel:
    """The terms that hold any of the named parts, once the kernel is multiplied out. None keeps them all."""
    wanted = [names] if isinstance(names, str) else list(names or ())
    for name in wanted:
        if not is_additive(kernel, name):
            choices = [part.name for part in kernel._walk() if part.name and is_additive(kernel, part.name)]
            raise unknown("component", name, choices)

    def masked(part: Kernel, wanted: list[str]) -> Kernel:
        wanted = [] if _is_covered(part, wanted) else [name for name in wanted if is_additive(part, name)]
        holds = np.array([any(is_additive(child, name) for name in wanted) for child in part._children()], float)
        if isinstance(part, Additive):
            part = part._evolve(_active=holds if holds.any() else np.ones(len(holds)))
        elif holds.sum() > 1:
            raise InputError(
                f"The components {listing(wanted)} lie in different factors of one product, so they overlap and cannot "
                "be added. Name terms of one factor."
            )
        return part._map(lambda child: masked(child, wanted))

    return masked(kernel, wanted)
