"""Pictures of a GP. Most functions draw on `ax`, or on a new figure if that is None, and return the axes.

Curves run along one column of x, which `column=` chooses if there are several. If `x` is left out they span that
column's training range, with any other column held at its median or its commonest level.
"""

from gpzoo._runtime.figures import COLORS
from gpzoo.plots._curves import components, covariance, effect, leave_one_out, noise, posterior, prior, slope
from gpzoo.plots._effects import effects
from gpzoo.plots._field import field
from gpzoo.plots._outputs import correlations, output
from gpzoo.plots._surface import Surface, evaluate_surface, surface

__all__ = [
    "COLORS",
    "Surface",
    "components",
    "correlations",
    "covariance",
    "effect",
    "effects",
    "evaluate_surface",
    "field",
    "leave_one_out",
    "noise",
    "output",
    "posterior",
    "prior",
    "slope",
    "surface",
]
