"""Whether a kernel's Gram matrix is a valid covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpzoo._core.errors import InputError


@dataclass(frozen=True)
class MercerCheck:
    """True if the Gram matrix is symmetric and positive semidefinite, to within rounding."""

    symmetric: bool
    least_eigenvalue: float
    greatest_eigenvalue: float
    valid: bool

    def __bool__(self) -> bool:
        return self.valid


def check_mercer(kernel: Callable[[Any, Any], Any], x: Any) -> MercerCheck:
    """Check `kernel(x, x)`, for a kernel or any function that returns a Gram matrix.

    A failure proves that it is no kernel. A pass speaks for these inputs only.
    """
    gram = np.asarray(kernel(x, x), float)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or not np.isfinite(gram).all():
        raise InputError(f"The kernel must give a square matrix of finite numbers; it gave shape {gram.shape}.")
    eigenvalues = np.linalg.eigvalsh((gram + gram.T) / 2)
    rounding = 100 * len(gram) * np.finfo(float).eps * np.abs(eigenvalues).max()
    symmetric = bool(np.abs(gram - gram.T).max() <= rounding)
    least, greatest = float(eigenvalues[0]), float(eigenvalues[-1])
    return MercerCheck(symmetric, least, greatest, symmetric and bool(least >= -rounding))
