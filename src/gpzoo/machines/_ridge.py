"""Ridge regression in the dual."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from scipy import linalg

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs, Targets
from gpzoo._runtime.large_matrices import safe_blas
from gpzoo.kernels import Kernel
from gpzoo.machines._base import Examples, Supervised, numbers


@dataclass(eq=False)
class KernelRidge(Supervised):
    """Kernel ridge regression: the function f that minimises Σ (yᵢ − f(xᵢ))² + penalty ‖f‖².

    It is f(x) = Σ aᵢ k(x, xᵢ) with a = (K + penalty I)⁻¹ y, and has no intercept. That is the posterior mean of a
    Gaussian process with `mean=0` and noise² = penalty.

    Args:
        kernel: A kernel from `gpzoo.kernels`, with a number for each parameter. A left-out amplitude counts as 1.
        penalty: The weight of ‖f‖², zero or more, in the units of the kernel's values. It is 1 by default, and a
            larger one gives a smoother f.

    Attributes:
        dual_weights_: After `fit`, the weight aᵢ of each training row.

    Example:
        >>> from gpzoo import kernels, machines
        >>> ridge = machines.KernelRidge(kernels.Linear(), penalty=5.0).fit([1.0, 2.0], [2.0, 4.0])
        >>> ridge.predict([3.0]).round(2).tolist()
        [3.0]
    """

    kernel: Kernel
    penalty: float = 1.0

    def fit(self, x: Inputs, y: Targets) -> Self:
        """Solve for the dual weights, and return this machine.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: The target, a number for each row.
        """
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

    def predict(self, x: Inputs) -> Floats:
        """Return f at each row, in the units of y.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        self._require_fit()
        return self._examples.against(x, lambda cross: cross @ self.dual_weights_)

    def _is_regression(self) -> bool:
        return True
