"""How the cells of a study save each other work: by warm starts for the sampler, and by sharing compiled code.

One method's cells are sorted by their training rows, and cut into groups of about one size. The smallest cell of a
group gives a warm start to the rest of it and to the next group's smallest, whose posteriors are alike or narrower.
The links follow from the config alone, so the results do not depend on the jobs or on a resumed run. A warm start
shapes only proposals: each cell samples the posterior of its own rows under its own priors.
"""

import dataclasses
import math
from collections.abc import Sequence

from gpzoo._study.cells import Cell
from gpzoo._study.store import key_of

_ALIKE = 1.3
"""The most that a cell's rows may exceed those of its group's smallest by, as a ratio."""
_TOO_UNLIKE = 4.0
_MOST_ROOM = 4096
_MOST_PADDING = 3


def add_warm_started(cells: dict[str, Cell], keys: Sequence[str]) -> dict[str, str]:
    """Add a copy of each of these cells that knows its source, sources first, and return each old key's new one."""
    sources: dict[str, str | None] = {}
    smallest = None
    for key in sorted(dict.fromkeys(keys), key=lambda key: len(cells[key].y)):
        growth = len(cells[key].y) / len(cells[smallest].y) if smallest else math.inf
        sources[key] = smallest if growth <= _TOO_UNLIKE else None
        smallest = key if growth > _ALIKE else smallest
    renamed: dict[str, str] = {}
    for key, source in sources.items():
        links = {"warm_start_from": source and renamed[source], "gives_warm_start": key in sources.values()}
        renamed[key] = key_of(key, links)
        cells[renamed[key]] = dataclasses.replace(cells[key], **links)  # type: ignore[arg-type]
    return renamed


def room(rows: int, most: int) -> int:
    """The rows that a cell's compiled code should have room for, so that cells of up to `most` need only a few."""
    if rows > _MOST_ROOM:
        return 0
    while most // _MOST_PADDING >= max(rows, 64):
        most //= _MOST_PADDING
    return most
