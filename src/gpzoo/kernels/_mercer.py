"""Whether a kernel's Gram matrix is a valid covariance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpzoo._core.errors import InputError
from gpzoo._core.types import Inputs


@dataclass(frozen=True)
class MercerCheck:
    """True if the Gram matrix is symmetric and positive semidefinite, to within rounding."""

    symmetric: bool
    least_eigenvalue: float
    greatest_eigenvalue: float
    valid: bool

    def __bool__(self) -> bool:
        return self.valid


def check_mercer(kernel: Callable[[Inputs, Inputs], ArrayLike], x: Inputs) -> MercerCheck:
    """Check whether a kernel's Gram matrix is symmetric and positive semidefinite, as Mercer's condition demands.

    A failure proves that it is no kernel. A pass speaks for these inputs only. The result is true or false, and also
    has the fields `symmetric`, `least_eigenvalue`, `greatest_eigenvalue` and `valid`.

    Args:
        kernel: A kernel whose parameters are numbers, or any function of two sets of inputs that returns their Gram
            matrix.
        x: The inputs to check it on.

    Example:
        >>> from gpzoo import kernels as k
        >>> bool(k.check_mercer(k.Matern(1.0, 1.0), [0.0, 1.0, 2.0]))
        True
        >>> k.check_mercer(lambda a, b: [[1, 2], [2, 1]], [0.0, 1.0]).least_eigenvalue
        -1.0
    """
    gram = np.asarray(kernel(x, x), float)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or not np.isfinite(gram).all():
        raise InputError(f"The kernel must give a square matrix of finite numbers; it gave shape {gram.shape}.")
    eigenvalues = np.linalg.eigvalsh((gram + gram.T) / 2)
    rounding = 100 * len(gram) * np.finfo(float).eps * np.abs(eigenvalues).max()
    symmetric = bool(np.abs(gram - gram.T).max() <= rounding)
    least, greatest = float(eigenvalues[0]), float(eigenvalues[-1])
    return MercerCheck(symmetric, least, greatest, symmetric and bool(least >= -rounding))
