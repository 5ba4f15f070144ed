"""Inference for the function's values at fixed hyperparameters.

Each method replaces the likelihood by Gaussian sites, so all of them share the solvers and one prediction routine.
"""

from gpzoo._inference.latent.base import Method
from gpzoo._inference.latent.ep import ExpectationPropagation
from gpzoo._inference.latent.exact import Exact
from gpzoo._inference.latent.laplace import Laplace
from gpzoo._inference.latent.softmax import SoftmaxEP, SoftmaxLaplace
from gpzoo._inference.latent.variational import ScaleMixture

METHODS: tuple[type[Method], ...] = (SoftmaxLaplace, SoftmaxEP, ScaleMixture, Exact, Laplace, ExpectationPropagation)
"""A fit uses the first that serves its `latent=` and its likelihood."""
