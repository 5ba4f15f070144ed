"""How the cells of a study save each other work: by guiding the sampler, and by sharing compiled code.

One method's cells are sorted by their training rows, and cut into groups of about one size. The smallest cell of a
group is its anchor. Its draws guide the rest of the group and the next anchor, whose posteriors are alike or narrower.
Who guides whom follows from the config alone, so the results do not depend on the jobs or on a resumed run. A guide
shapes only proposals: each cell samples the posterior of its own rows under its own priors.
"""

import dataclasses
import math
from collections.abc import Sequence

from gpzoo._workflow.study.cells import Cell
from gpzoo._workflow.study.store import key_of

_ALIKE = 1.3
"""The most that a cell's rows may exceed its anchor's by, as a ratio."""
_TOO_UNLIKE = 4.0
_MOST_ROOM = 4096
_MOST_PADDING = 3


def add_guided(cells: dict[str, Cell], keys: Sequence[str]) -> dict[str, str]:
    """Add a copy of each of these cells that knows its guide, guides first, and return the new key for each old one."""
    ordered = sorted(dict.fromkeys(keys), key=lambda key: len(cells[key].y))
    guides: dict[str, str | None] = {}
    anchor = None
    for key in ordered:
        growth = len(cells[key].y) / len(cells[anchor].y) if anchor else math.inf
        guides[key] = anchor if growth <= _TOO_UNLIKE else None
        anchor = key if growth > _ALIKE else anchor
    renamed: dict[str, str] = {}
    for key, guide in guides.items():
        cell = dataclasses.replace(cells[key], guided_by=guide and renamed[guide], guides=key in guides.values())
        renamed[key] = key_of(key, cell.guided_by, cell.guides)
        cells[renamed[key]] = cell
    return renamed


def room(rows: int, most: int) -> int:
    """The rows that a cell's compiled code should have room for, so that cells of up to `most` need only a few."""
    if rows > _MOST_ROOM:
        return 0
    while most // _MOST_PADDING >= max(rows, 64):
        most //= _MOST_PADDING
    return most
