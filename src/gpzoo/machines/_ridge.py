"""Ridge regression in the dual."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import linalg

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._runtime.large_matrices import safe_blas
from gpzoo.kernels import Kernel
from gpzoo.machines._base import Examples, Supervised, numbers


@dataclass(eq=False)
class KernelRidge(Supervised):
    """The f that minimises Σ (y − f(x))² + penalty ‖f‖²: f(x) = Σ aᵢ k(x, xᵢ), with a = (K + penalty I)⁻¹ y.

    It is the posterior mean of a GP with `mean=0` and noise² = penalty. `dual_weights_` holds a.
    """

    kernel: Kernel
    penalty: float = 1.0

    def fit(self, x: Any, y: Any) -> Self:
        """Solve for the dual weights."""
        if not isinstance(self.penalty, Real) or not 0 <= self.penalty < np.inf:
            raise InputError(f"penalty must be a number of at least 0, not {self.penalty!r}.")
        examples = Examples(self.kernel, x)
        y = numbers(y, len(examples))
        system = examples.gram() + self.penalty * np.eye(len(y))
        try:
            with safe_blas(len(y)):
                weights = linalg.cho_solve(linalg.cho_factor(system), y)
            # Rounding can let a singular matrix factorise, and then the weights solve nothing.
            solved = np.linalg.norm(system @ weights - y) <= 1e-4 * np.linalg.norm(y)
        except linalg.LinAlgError:
            solved = False
        if not solved:
            raise InputError(
                f"With penalty={self.penalty:g} the Gram matrix is singular to working precision, or indefinite. "
                "Raise the penalty, or examine the kernel with kernels.check_mercer."
            )
        self._examples: Examples = examples
        self.dual_weights_: Floats = weights
        return self

    def predict(self, x: Any) -> Floats:
        """f at each row of x."""
        self._require_fit()
        return self._examples.against(x, lambda cross: cross @ self.dual_weights_)

    def _kind(self) -> str:
        return "regressor"
