"""Solvers own the linear algebra: products and solves with K + diag(d), and its determinant."""

from gpzoo._inference.solvers.choice import APPROXIMATIONS
from gpzoo._inference.solvers.experts import LocalExperts
from gpzoo._inference.solvers.hilbert import HilbertSpace
from gpzoo._inference.solvers.inducing import Inducing
from gpzoo._inference.solvers.vecchia import Vecchia

__all__ = ["APPROXIMATIONS", "HilbertSpace", "Inducing", "LocalExperts", "Vecchia"]
