"""The perceptron, on explicit features and in the dual.

Both keep a score for each class. On a mistake they move the true class towards the example and its best rival away
from numpy.typing import ArrayLike
from it. With two classes the two scores are opposites, and this is Rosenblatt's rule, w ← w + y φ(x).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpzoo._core.errors import FitWarning
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Inputs, Targets
from gpzoo.kernels import Kernel
from gpzoo.machines._base import Examples, Supervised, labels
from gpzoo.machines._features import FeatureMap

# Rows are scored this many at a time, up to the first mistake, which gives the row-by-row result more quickly.
_LOOKAHEAD = 64


class _MistakeDriven(Supervised):
    max_epochs: int

    def decision_function(self, x: Inputs) -> Floats:
        raise NotImplementedError

    def predict(self, x: Inputs) -> NDArray[np.generic]:
        """Return the class with the highest score at each row.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        scores = self.decision_function(x)
        return np.take(self.classes_, scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def _train(
        self,
        y: tuple[NDArray[np.generic], NDArray[np.intp]],
        scores: Callable[[slice], Floats],
        update: Callable[[int, int, int], None],
    ) -> None:
        """Pass over the rows in order until one pass makes no mistake. A tie is a mistake."""
        classes, codes = y
        is_true = codes[:, None] == np.arange(len(classes))
        mistakes: list[int] = []
        for epoch in range(1, whole_number(self.max_epochs, "max_epochs") + 1):
            start, before = 0, len(mistakes)
            while start < len(codes):
                block = slice(start, start + _LOOKAHEAD)
                current = scores(block)
                rivals = np.where(is_true[block], -np.inf, current)
                wrong = current[is_true[block]] <= rivals.max(axis=1)
                first = int(wrong.argmax())
                if wrong[first]:
                    mistakes.append(start + first)
                    update(start + first, codes[start + first], int(rivals[first].argmax()))
                start += first + 1 if wrong[first] else _LOOKAHEAD
            self.n_epochs_, self.converged_ = epoch, len(mistakes) == before
            if self.converged_:
                break
        self.classes_, self.mistakes_ = classes, np.array(mistakes)

    def _warn_unless_converged(self) -> None:
        if not self.converged_:
            warnings.warn(
                f"{type(self).__name__} did not separate the classes, and stopped after {self.n_epochs_} passes. "
                "They may not be separable with these features: try a richer kernel, or raise max_epochs.",
                FitWarning,
                stacklevel=3,
            )


@dataclass(eq=False)
class Perceptron(_MistakeDriven):
    """The perceptron, a linear classifier on explicit features: f(x) = wᵀφ(x) + b.

    It visits the rows in order, and on each mistake sets w ← w + y φ(x), where y is ±1.

    Args:
        features: The map φ: a function from rows of shape (n, d), or from a list of strings, to features of shape
            (n, M); or a kernel with finitely many features, such as `Polynomial`. By default φ(x) is x itself.
        max_epochs: The most passes over the rows, 1,000 by default.
        intercept: Whether to learn b. It is true by default; otherwise b is 0.

    Attributes:
        weights_: After `fit`, the weights w, with a column for each class if there are more than two.
        intercept_: The intercept b, or one for each class.
        classes_: The labels in sorted order.
        mistakes_: The positions of the rows at which it erred, in the order of the errors.
        n_epochs_: The number of passes that it made.
        converged_: Whether the last pass made no mistake.

    Example:
        >>> from gpzoo import machines
        >>> machines.Perceptron().fit([-1.0, 2.0], ["no", "yes"]).predict([-3.0, 3.0]).tolist()
        ['no', 'yes']
    """

    features: Callable[[Inputs], ArrayLike] | None = None
    max_epochs: int = 1000
    intercept: bool = True

    def fit(self, x: Inputs, y: Targets) -> Self:
        """Learn the weights, and return this machine. It warns if `max_epochs` passes do not separate the classes.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: The class label of each row. Any labels that can be sorted will do.
        """
        expand = FeatureMap(self.features, x)
        phi = expand(x)
        classes, codes = labels(y, len(phi))
        phi = np.column_stack([phi, np.full(len(phi), float(self.intercept))])
        weights = np.zeros((phi.shape[1], len(classes)))

        def update(row: int, true: int, rival: int) -> None:
            weights[:, true] += phi[row]
            weights[:, rival] -= phi[row]

        self._train((classes, codes), lambda block: phi[block] @ weights, update)
        kept = weights[:, 1] if len(classes) == 2 else weights
        self._expand, self.weights_, self.intercept_ = expand, kept[:-1], kept[-1]
        self._warn_unless_converged()
        return self

    def decision_function(self, x: Inputs) -> Floats:
        """Return f at each row, which is positive for `classes_[1]`. More than two classes get a column each.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        self._require_fit()
        return np.asarray(self._expand(x) @ self.weights_ + self.intercept_)


@dataclass(eq=False)
class KernelPerceptron(_MistakeDriven):
    """The perceptron in the dual: f(x) = Σ aᵢ k(x, xᵢ) + b, where aᵢ is ± the number of mistakes at row i.

    It makes the mistakes that `Perceptron` makes on any features φ with k(x, x') = φ(x)ᵀφ(x'), without forming them.

    Args:
        kernel: A kernel from `gpzoo.kernels`, with a number for each parameter. A left-out amplitude counts as 1.
        max_epochs: The most passes over the rows, 1,000 by default.
        intercept: Whether to learn b. It is true by default; otherwise b is 0.

    Attributes:
        dual_weights_: After `fit`, the weights a, with a column for each class if there are more than two.
        intercept_: The intercept b, or one for each class.
        classes_: The labels in sorted order.
        mistakes_: The positions of the rows at which it erred, in the order of the errors.
        n_epochs_: The number of passes that it made.
        converged_: Whether the last pass made no mistake.

    Example:
        >>> from gpzoo import kernels, machines
        >>> machine = machines.KernelPerceptron(kernels.Polynomial(offset=1.0, degree=2))
        >>> machine.fit([-2.0, 0.0, 2.0], ["out", "in", "out"]).predict([0.1, 3.0]).tolist()
        ['in', 'out']
    """

    kernel: Kernel
    max_epochs: int = 1000
    intercept: bool = True

    def fit(self, x: Inputs, y: Targets) -> Self:
        """Learn the weights, and return this machine. It warns if `max_epochs` passes do not separate the classes.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: The class label of each row. Any labels that can be sorted will do.
        """
        examples = Examples(self.kernel, x)
        classes, codes = labels(y, len(examples))
        gram = examples.gram() + float(self.intercept)
        weights, scores = np.zeros((2, len(classes), len(codes)))

        def update(row: int, true: int, rival: int) -> None:
            weights[true, row] += 1
            weights[rival, row] -= 1
            scores[true] += gram[row]
            scores[rival] -= gram[row]

        self._train((classes, codes), lambda block: scores[:, block].T, update)
        self._examples, self.dual_weights_ = examples, weights[1] if len(classes) == 2 else weights.T
        self.intercept_ = self.dual_weights_.sum(axis=0) * float(self.intercept)
        self._warn_unless_converged()
        return self

    def decision_function(self, x: Inputs) -> Floats:
        """Return f at each row, which is positive for `classes_[1]`. More than two classes get a column each.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        self._require_fit()
        return self._examples.against(x, lambda cross: cross @ self.dual_weights_ + self.intercept_)
