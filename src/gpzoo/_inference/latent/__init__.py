"""Inference for the function's values at fixed hyperparameters.

Each method replaces the likelihood by Gaussian sites, so all of them share the solvers and one prediction routine.
"""

from typing import NamedTuple

from gpzoo._core.errors import InputError
from gpzoo._core.wording import Option
from gpzoo._inference.latent.base import Method
from gpzoo._inference.latent.ep import ClippedEP, ExpectationPropagation
from gpzoo._inference.latent.exact import Exact
from gpzoo._inference.latent.laplace import Laplace
from gpzoo._inference.latent.softmax import SoftmaxEP, SoftmaxLaplace
from gpzoo.likelihoods import Likelihood


class Latent(NamedTuple):
    """What a value of `latent=` stands for."""

    methods: tuple[type[Method], ...]
    samples_function: bool = False
    """Whether MCMC draws the function's values. The method then only shapes that sampler's proposals."""

    def method(self, likelihood: Likelihood) -> type[Method]:
        for method in self.methods:
            if method.serves(likelihood):
                return method
        raise InputError(
            f"The log likelihood is not strictly concave in f, so {self.methods[-1].title} is unsound. Use "
            f"{Option('latent', 'ep')}."
        )


LATENT = {
    "exact": Latent((Exact,)),
    "laplace": Latent((SoftmaxLaplace, Laplace)),
    "ep": Latent((SoftmaxEP, ClippedEP, ExpectationPropagation)),
    "mcmc": Latent((SoftmaxEP, ClippedEP, ExpectationPropagation), samples_function=True),
}
