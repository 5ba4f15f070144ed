"""Solvers own the linear algebra: products and solves with K + diag(d), and its determinant."""

from gpzoo._inference.solvers.approximate import HilbertSpace, Inducing

__all__ = ["HilbertSpace", "Inducing"]
