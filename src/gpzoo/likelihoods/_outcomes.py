"""The sorts of observation that a likelihood can be for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    """What y holds. Code outside the likelihoods asks these questions, and never compares a `kind`.

    Attributes:
        kind: The name that `Likelihood.kind` gives.
        real: Whether y may be any real number.
        positive: Whether y is a measurement above zero.
        counts: Whether y is a whole number from zero.
        binary: Whether y is one of two labels.
        multiclass: Whether y is one of several labels, each with a function of its own.
        ordered: Whether y is one of several labels in a known order, which share one function.
    """

    kind: str
    real: bool = False
    positive: bool = False
    counts: bool = False
    binary: bool = False
    multiclass: bool = False
    ordered: bool = False

    @property
    def labels(self) -> bool:
        """Whether y holds the labels of classes."""
        return self.binary or self.several

    @property
    def several(self) -> bool:
        """Whether a prediction has a probability for each of several classes, and no single mean."""
        return self.multiclass or self.ordered

    @property
    def discrete(self) -> bool:
        """Whether y has a probability. Otherwise it has a density, which has units."""
        return self.counts or self.labels

    @property
    def noun(self) -> str:
        """What a message calls such observations. Evidence can be compared only where this agrees."""
        return "classes" if self.labels else "counts" if self.counts else "measurements"


REAL = Outcome("real", real=True)
POSITIVE = Outcome("positive", positive=True)
COUNT = Outcome("count", counts=True)
BINARY = Outcome("binary", binary=True)
CLASSES = Outcome("classes", multiclass=True)
ORDERED = Outcome("ordered", ordered=True)
