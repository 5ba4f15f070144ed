"""Names for the parts of a kernel, and the share of it that one part stands for."""

import re

import numpy as np

from gpzoo._core.errors import InputError, unknown
from gpzoo.kernels._algebra import Exp, PolynomialOf, Product, Sum
from gpzoo.kernels._base import Kernel


def with_names(kernel: Kernel) -> Kernel:
    """The kernel with unnamed parts called after their class, numbered from the second of a class on."""
    given = [part.name for part in kernel._walk() if part.name]
    if repeated := sorted({name for name in given if given.count(name) > 1}):
        raise InputError(f'Two kernels are called "{repeated[0]}". Give each its own name=.')
    taken = set(given)

    def named(part: Kernel) -> Kernel:
        if part.name is None and not isinstance(part, Sum | Product):
            stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(part).__name__).lower()
            name = next(n for i in range(1, 10**6) if (n := stem if i == 1 else f"{stem}_{i}") not in taken)
            taken.add(name)
            part = part._evolve(name=name)
        return part._map(named)

    return named(kernel)


def component_names(kernel: Kernel) -> tuple[str, ...]:
    """A name for each term of the sum: the first one given within the term, or else the first default one."""
    pairs = [(kernel, with_names(kernel))]
    if isinstance(kernel, Sum):
        pairs = list(zip(kernel.parts, pairs[0][1]._children(), strict=True))

    def first(term: Kernel) -> str | None:
        # A name inside a nested sum would select only a piece of the term.
        if term.name or isinstance(term, Sum | Exp | PolynomialOf):
            return term.name
        return next(filter(None, map(first, term._children())), None)

    names = []
    for given, named in pairs:
        name = first(given) or first(named)
        names.extend([name] if name else [first(part) or "" for part in _innermost_sum(named).parts])
    return tuple(filter(None, names))


def _innermost_sum(term: Kernel) -> Sum:
    return next(part for part in term._walk() if isinstance(part, Sum))


def is_additive(kernel: Kernel, name: str) -> bool:
    """Whether the named part is reached through sums and products alone."""
    if kernel.name == name:
        return True
    return not isinstance(kernel, Exp | PolynomialOf) and any(is_additive(part, name) for part in kernel._children())


def select(kernel: Kernel, name: str | None) -> Kernel:
    """The terms that hold the named part, once the kernel is multiplied out. None keeps them all."""
    if name is not None and not is_additive(kernel, name):
        choices = [part.name for part in kernel._walk() if part.name and is_additive(kernel, part.name)]
        raise unknown("component", name, choices)

    def masked(part: Kernel) -> Kernel:
        if isinstance(part, Sum):
            holds = np.array([name is not None and is_additive(term, name) for term in part.parts], float)
            part = part._evolve(_active=holds if holds.any() else np.ones(len(holds)))
        return part._map(masked)

    return masked(kernel)
