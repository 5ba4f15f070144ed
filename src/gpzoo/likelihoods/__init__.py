"""How an observation y depends on the function's value f."""

from gpzoo.likelihoods._base import Likelihood
from gpzoo.likelihoods._beta import Beta
from gpzoo.likelihoods._classes import Bernoulli, Binomial
from gpzoo.likelihoods._custom import ExponentialFamily
from gpzoo.likelihoods._distribution import Distribution
from gpzoo.likelihoods._heteroscedastic import Heteroscedastic
from gpzoo.likelihoods._log_link import Exponential, Gamma, NegativeBinomial, Poisson
from gpzoo.likelihoods._ordinal import Ordinal
from gpzoo.likelihoods._real import Gaussian, StudentT
from gpzoo.likelihoods._softmax import Softmax
from gpzoo.likelihoods._transforms import BoxCox
from gpzoo.likelihoods._weibull import Weibull
from gpzoo.likelihoods._wrappers import Censored, ZeroInflated

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "BoxCox",
    "Censored",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Gaussian",
    "Heteroscedastic",
    "Likelihood",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Softmax",
    "StudentT",
    "Weibull",
    "ZeroInflated",
]
