"""Distance in a kernel's feature space, and the machines that need nothing else."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Inputs, Targets
from gpzoo._data.frames import as_pandas, holds_dates
from gpzoo._data.inputs import as_frame
from gpzoo.kernels import Kernel
from gpzoo.machines._base import Examples, Machine, Supervised, checked_kernel, finite, labels, numbers

_Indices = NDArray[np.intp]


def squared_distance(kernel: Kernel, x1: Inputs, x2: Inputs = None) -> Floats:
    """Return the squared distance in a kernel's feature space between each row of x1 and each row of x2.

    ‖φ(x) − φ(x')‖² = k(x, x) + k(x', x') − 2 k(x, x'), so the features φ are never formed.

    Args:
        kernel: A kernel from `gpzoo.kernels`, with a number for each parameter. A left-out amplitude counts as 1.
        x1: The first inputs, which give the result's rows: an array, a list of strings, a Series or a DataFrame.
        x2: The second inputs, which give its columns. By default they are x1 again.

    Example:
        >>> from gpzoo import kernels, machines
        >>> machines.squared_distance(kernels.Linear(), [0.0, 3.0]).round(2).tolist()
        [[0.0, 9.0], [9.0, 0.0]]
    """
    gram = finite(checked_kernel(kernel)(x1, x2))
    if x2 is None or x2 is x1:
        return _from_gram(gram)
    first, second = as_frame(x1), as_frame(x2)
    if isinstance(as_pandas(x2), pd.DataFrame) and set(first.columns) <= set(second.columns):
        second = second[first.columns]
    elif second.shape[1] == first.shape[1] and set(first.columns) != set(second.columns):
        second.columns = first.columns
    if any(holds_dates(first[name]) for name in first):
        # The number that a date stands for depends on the dates read with it, so all are read together.
        second = second.astype({name: first[name].dtype for name in second if holds_dates(first[name])})
        return _from_gram(finite(kernel(pd.concat([first, second]))))[: len(first), len(first) :]
    return finite(np.maximum(kernel.diag(first)[:, None] + kernel.diag(second) - 2 * gram, 0.0))


def _from_gram(gram: Floats) -> Floats:
    return np.asarray(np.maximum(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram, 0.0))


def _remoteness(cross: Floats, norms: Floats) -> Floats:
    """Return the squared distances without each row's own k(x, x). Adding it would round small differences away."""
    return np.asarray((norms - norms.min()) - 2 * cross)


class _Centroids(NamedTuple):
    """The mean feature vector of each group, as weights on the examples, and its squared norm."""

    weights: Floats
    norms: Floats

    @classmethod
    def of(cls, gram: Floats, groups: _Indices) -> Self:
        members = groups[:, None] == np.arange(groups.max() + 1)
        weights = members / members.sum(axis=0)
        return cls(weights, np.sum(weights * (gram @ weights), axis=0))

    def nearest(self, cross: Floats) -> _Indices:
        return np.asarray(_remoteness(cross @ self.weights, self.norms).argmin(axis=1))


@dataclass(eq=False)
class NearestNeighbors(Supervised):
    """Predicts from the training rows that are nearest in a kernel's feature space: their commonest class, or mean y.

    Of rows that are equally near, the earlier counts. A tied vote goes to the class that sorts first.

    Args:
        kernel: A kernel from `gpzoo.kernels`, with a number for each parameter. A left-out amplitude counts as 1.
        n_neighbors: The number of rows that take part, 5 by default.
        regression: If true, y holds numbers and the prediction is their mean. By default y holds class labels.

    Attributes:
        classes_: After `fit` on classes, the labels in sorted order.

    Example:
        >>> from gpzoo import kernels, machines
        >>> machine = machines.NearestNeighbors(kernels.Linear(), n_neighbors=2, regression=True)
        >>> machine.fit([0.0, 1.0, 5.0], [10.0, 20.0, 90.0]).predict([0.4]).tolist()
        [15.0]
    """

    kernel: Kernel
    n_neighbors: int = 5
    regression: bool = False

    def fit(self, x: Inputs, y: Targets) -> Self:
        """Remember the examples, and return this machine.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: The class label of each row, or with `regression=True` a number.
        """
        examples = Examples(self.kernel, x)
        if whole_number(self.n_neighbors, "n_neighbors") > len(examples):
            raise InputError(f"n_neighbors is {self.n_neighbors}, and x has only {len(examples)} rows. Lower it.")
        self._norms = finite(examples.kernel.diag(examples.x))
        if self.regression:
            self._targets = numbers(y, len(examples))
        else:
            self.classes_, codes = labels(y, len(examples))
            self._targets = np.eye(len(self.classes_))[codes]
        self._examples, self.n_neighbors_ = examples, self.n_neighbors
        return self

    def neighbors(self, x: Inputs) -> _Indices:
        """Return, for each row, the positions of its nearest training rows, the nearest first.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        self._require_fit()
        return self._examples.against(
            x, lambda cross: _remoteness(cross, self._norms).argsort(kind="stable")[:, : self.n_neighbors_].copy()
        )

    def predict_proba(self, x: Inputs) -> Floats:
        """Return each class's share of the vote at each row, with the columns in the order of `classes_`.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        if self.regression:
            raise InputError("With regression=True there are no classes. Use predict.")
        return self._average(x)

    def predict(self, x: Inputs) -> NDArray[np.generic]:
        """Return the class that wins the vote at each row, or with `regression=True` the neighbours' mean.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        average = self._average(x)
        return average if average.ndim == 1 else self.classes_[average.argmax(axis=1)]

    def _average(self, x: Inputs) -> Floats:
        nearest = self.neighbors(x)
        return np.asarray(self._targets[nearest].mean(axis=1))

    def _is_regression(self) -> bool:
        return self.regression


@dataclass(eq=False)
class NearestCentroid(Supervised):
    """Predicts the class whose mean in a kernel's feature space is nearest.

    For a class C of m rows, the squared distance is k(x, x) − (2/m) Σᵢ k(x, xᵢ) + (1/m²) Σᵢⱼ k(xᵢ, xⱼ), over i, j in C.

    Args:
        kernel: A kernel from `gpzoo.kernels`, with a number for each parameter. A left-out amplitude counts as 1.

    Attributes:
        classes_: After `fit`, the labels in sorted order.

    Example:
        >>> from gpzoo import kernels, machines
        >>> machine = machines.NearestCentroid(kernels.Linear()).fit([0.0, 2.0, 9.0], ["low", "low", "high"])
        >>> machine.predict([4.9, 5.1]).tolist()
        ['low', 'high']
    """

    kernel: Kernel

    def fit(self, x: Inputs, y: Targets) -> Self:
        """Find each class's mean, and return this machine.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: The class label of each row. Any labels that can be sorted will do.
        """
        examples = Examples(self.kernel, x)
        classes, codes = labels(y, len(examples))
        self._centroids, self._examples, self.classes_ = _Centroids.of(examples.gram(), codes), examples, classes
        return self

    def predict(self, x: Inputs) -> NDArray[np.generic]:
        """Return the class with the nearest mean at each row.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        self._require_fit()
        return np.take(self.classes_, self._examples.against(x, self._centroids.nearest))


class _Clustering(NamedTuple):
    inertia: float
    groups: _Indices
    converged: bool


@dataclass(eq=False)
class KernelKMeans(Machine):
    """Clusters rows by k-means in a kernel's feature space, minimising Σ ‖φ(xᵢ) − the mean of its cluster‖².

    It runs Lloyd's algorithm from starts chosen by k-means++ (Arthur and Vassilvitskii 2007), and keeps the best.

    Args:
        kernel: A kernel from `gpzoo.kernels`, with a number for each parameter. A left-out amplitude counts as 1.
        n_clusters: The number of clusters, 2 by default.
        restarts: The number of starts, 10 by default.
        max_iterations: The most iterations from each start, 300 by default.
        seed: The seed that chooses the starts, 0 by default.

    Attributes:
        labels_: After `fit`, the number of each training row's cluster, from 0.
        inertia_: The sum of the squared distances from the rows to their clusters' means.
        converged_: Whether the best run had stopped moving.

    Example:
        >>> from gpzoo import kernels, machines
        >>> round(machines.KernelKMeans(kernels.Linear()).fit([0.0, 2.0, 10.0, 12.0]).inertia_, 2)
        4.0
    """

    kernel: Kernel
    n_clusters: int = 2
    restarts: int = 10
    max_iterations: int = 300
    seed: int = 0

    def fit(self, x: Inputs, y: Targets = None) -> Self:
        """Cluster the rows, and return this machine.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: Ignored. scikit-learn's pipelines pass it.
        """
        for name in ("n_clusters", "restarts", "max_iterations"):
            whole_number(getattr(self, name), name, most=1_000_000 if name == "restarts" else None)
        rng = np.random.default_rng(whole_number(self.seed, "seed", least=0))
        examples = Examples(self.kernel, x)
        gram = examples.gram()
        runs = (self._lloyd(gram, self._start(gram, rng)) for _ in range(self.restarts))
        self.inertia_, self.labels_, self.converged_ = min(runs, key=lambda run: run.inertia)
        self._examples, self._centroids = examples, _Centroids.of(gram, self.labels_)
        if not self.converged_:
            message = f"KernelKMeans was still moving after {self.max_iterations} iterations. Raise max_iterations."
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def predict(self, x: Inputs) -> _Indices:
        """Return the number of the nearest cluster at each row.

        Args:
            x: New inputs, with the columns that `fit` was given.
        """
        self._require_fit()
        return self._examples.against(x, self._centroids.nearest)

    def fit_predict(self, x: Inputs, y: Targets = None) -> _Indices:
        """Cluster the rows, and return the number of each row's cluster.

        Args:
            x: The training inputs, with a row for each example: an array, a list of strings, a Series or a DataFrame.
            y: Ignored. scikit-learn's pipelines pass it.
        """
        return self.fit(x).labels_

    def _start(self, gram: Floats, rng: np.random.Generator) -> _Indices:
        """Choose centres by k-means++, and return the position of each row's nearest centre."""
        norms = gram.diagonal()
        groups, least, chance = np.zeros(len(gram), np.intp), np.full(len(gram), np.inf), np.ones(len(gram))
        for cluster in range(self.n_clusters):
            if not chance.any():
                raise InputError(
                    f"n_clusters is {self.n_clusters}, and the kernel tells only {cluster} rows of x apart. Lower it."
                )
            centre = rng.choice(len(gram), p=chance / chance.sum())
            distance = norms + norms[centre] - 2 * gram[centre]
            groups[distance < least] = cluster
            least = np.minimum(least, distance)
            chance = np.where(least > 1e-14 * norms, least, 0.0)
        return groups

    def _lloyd(self, gram: Floats, groups: _Indices) -> _Clustering:
        """Move rows to their nearest cluster until none moves. An empty cluster takes the worst-placed row."""
        for _ in range(self.max_iterations):
            centroids = _Centroids.of(gram, groups)
            distances = gram.diagonal()[:, None] + centroids.norms - 2 * gram @ centroids.weights
            moved, least = distances.argmin(axis=1), distances.min(axis=1)
            for empty in np.setdiff1d(np.arange(self.n_clusters), moved):
                can_leave = np.bincount(moved)[moved] > 1
                moved[np.where(can_leave, least, -np.inf).argmax()] = empty
            converged, groups = np.array_equal(moved, groups), moved
            if converged:
                break
        inertia = gram.trace() - np.bincount(groups) @ _Centroids.of(gram, groups).norms
        return _Clustering(max(float(inertia), 0.0), groups, converged)

    def __sklearn_tags__(self) -> object:
        from sklearn import utils  # Only scikit-learn calls this.

        return utils.Tags("clusterer", utils.TargetTags(required=False))
