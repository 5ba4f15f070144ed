"""Work in blocks of one size, so that one compilation serves any amount of it."""

import numpy as np

from gpzoo._core.types import Indices


def equal_blocks(count: int, size: int) -> Indices:
    """Return the numbers below `count` as rows of this size. The last row is filled by starting again from 0."""
    return np.resize(np.arange(count), (-(-count // size), size))
