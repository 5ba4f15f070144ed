"""Vecchia's approximation, in which each row is conditioned on a few neighbours.

`metric` decides what is near, `ordering` and `neighbours` find the rows, `blocks` gives the kernel within each small
set of them, and `likelihood` and `kriging` do the algebra. `checks` asks whether the neighbours are enough, and
`solver` puts these together.
"""

from gpzoo._inference.solvers.vecchia.solver import Neighbours, Vecchia

__all__ = ["Neighbours", "Vecchia"]
