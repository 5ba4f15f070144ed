"""Names for the types that many layers share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Inputs: TypeAlias = Any
"""A user's x: an array, a list, or a table or series of pandas, polars or Arrow. No narrower type holds them all."""
Targets: TypeAlias = Any
"""A user's y: an array, a list or a series, of numbers or labels."""
PyTree: TypeAlias = Any
"""Arrays in any nesting of tuples, lists, dicts and nodes, as JAX takes them."""
AnyArray: TypeAlias = Any
"""An array in code that serves both sides of compilation: NumPy's outside it, and JAX's within."""
Indices: TypeAlias = NDArray[np.integer]
Labels: TypeAlias = tuple[Any, ...]
"""The classes of y in order. They are the user's own values: text, numbers or booleans."""
