"""`GP.to_source`. A model must come back from its file with the description that a saved fit would hold of it."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo import about, bases, means
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._fit.description import TAGS, describe, holds_code

TABLE = pd.DataFrame([[1.0, 0.3], [0.3, 1.0]], ["a", 'b"'], ["a", 'b"'])
KERNELS = [
    k.Categorical(columns="shop") * k.Constant(1 / 3),
    k.Coregion(2, amplitude={"a": about(2), "b": 1.5}, columns=0),
    k.Coregion(correlation=TABLE),
    k.Exp(k.Linear(matrix=np.eye(2))) + k.White(1e-7),
    k.Features(bases.polynomial(3)) + k.Features(bases.gaussian([0.0, 1.0], 0.5)),
    k.Features(bases.sigmoid(np.linspace(0, 1, 200), 0.1)),
    k.GammaExponential(gamma=1.5) * (k.RationalQuadratic(alpha=2.0) + k.Polynomial(degree=3)),
    k.Matern(lengthscale=[about(1), 2.0, None], nu=0.5, name="class") + k.Matern(sphere=True, name="2 k"),
    k.Periodic(period=[7.0, 365.25], ard=True, name="k") + k.SquaredExponential(name="K") + k.Linear(name="план"),
    k.PolynomialOf(k.Linear(), [1.0, 0.0, about(2)]),
    k.Precomputed(TABLE) * k.Spectrum(length=2, normalize=True) * k.Substring(decay=0.5),
    k.ChangePoint(k.Cosine(period=2.0), k.Oscillator(quality=about(3)), location=dist.Uniform(0.0, 1.0), width=0.1),
    2.0 * k.Linear() + 3.0,
    k.TableLinear(logs=["a"], reach=6.0) + k.TableMatern(relevance=[1.0, 2.0]) + k.Mondrian(labels=["b"]),
    k.Sum([k.Linear() + k.Constant(), k.Sum([k.White()])]),
    k.Product([k.Linear() * k.Linear(), k.Constant()], columns=["a", 1]),
    k.Constant() * sum(k.Linear(name=f"a_long_name_{i}") for i in range(30)),
]
LIKELIHOODS = [
    lk.Bernoulli("probit"),
    lk.Binomial("trials"),
    lk.Exponential(),
    lk.Gamma(about(3, 0.5)),
    lk.Gaussian({"a": 0.1, "b": about(1)}, known_sd="error", by="lab"),
    lk.Heteroscedastic(k.Matern() + k.Linear(), noise=0.5, points=20),
    lk.NegativeBinomial(2.0, exposure="years"),
    lk.Poisson(exposure=2.0),
    lk.Beta(about(10)),
    lk.Censored(lk.Weibull(2.0), "died", side="left"),
    lk.Ordinal("probit", [0.0, 1.0], order=["low", "middle", "high"]),
    lk.ZeroInflated(lk.Poisson(), 0.2),
    lk.Softmax(),
    lk.StudentT(df=4.0),
]
PRIORS = [
    about(1 / 3, 0.1),
    about([1.0, 2.0]),
    dist.Beta(2.0, 3.0),
    dist.Exponential(2.0),
    dist.Gamma(np.array([2.0, 3.0]), 3.0),
    dist.HalfCauchy(1.0),
    dist.HalfNormal(2.0),
    dist.ImproperUniform(dist.constraints.positive, (), ()),
    dist.InverseGamma(2.0, 3.0),
    dist.LogNormal(0.1, 1.0).expand([2]).to_event(1),
    dist.LogUniform(0.1, 10.0),
    dist.TransformedDistribution(dist.HalfNormal(1.0), dist.transforms.PowerTransform(0.5)),
    dist.TruncatedNormal(1.0, 2.0, low=0.0),
    dist.TruncatedNormal(1.0, 2.0, low=0.0, high=3.0),
    dist.Uniform(0.1, 2.0),
]
MEANS = [
    0.0,
    dist.StudentT(3.0, 0.0, 1.0),
    means.Linear(
        1.0, dist.MultivariateNormal(np.zeros(2), scale_tril=np.eye(2)), origin=[1.0, 2.0], columns=["a", "b"]
    ),
]
MODELS = [
    *(gz.GP(kernel) for kernel in KERNELS),
    *(gz.GP(k.Matern(), likelihood) for likelihood in LIKELIHOODS),
    *(gz.GP(k.Matern(lengthscale=prior)) for prior in PRIORS),
    *(gz.GP(k.Matern(), mean=mean) for mean in MEANS),
    gz.GP(k.Matern(), time_unit="day", transform="log", fill_missing=True, keep_copies=True),
    gz.GP(k.Matern(), transform=lk.BoxCox(0.5, 2.0)),
]


class Own(k.Matern):
    pass


class OwnPrior(dist.HalfNormal):
    pass


def laplace(f):
    return dist.Laplace(f)


OWN = {
    "Own": gz.GP(k.Linear() + Own()),
    "OwnPrior": gz.GP(k.Matern(OwnPrior(1.0))),
    "<lambda>": gz.GP(k.Modulated(k.Linear(), lambda x: x[:, 0])),
    "sin": gz.GP(k.Linear(), mean=means.Function(np.sin)),
    "exp": gz.GP(k.Linear(), lk.ExponentialFamily(jnp.exp, jnp.zeros_like)),
    "laplace": gz.GP(k.Linear(), lk.Distribution(laplace)),
}


PROGRAMS = ["births", "leukaemia", "sleep"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_has_no_file_but_its_own(name):
    with pytest.raises(gz.InputError, match="is a program"):
        gz.zoo.model(name).to_source()


@pytest.mark.parametrize("model", [*MODELS, *(name for name in gz.zoo.models() if name not in PROGRAMS)])
def test_a_model_comes_back_from_its_file(model, tmp_path):
    model = gz.zoo.model(model) if isinstance(model, str) else model
    (tmp_path / "model.py").write_text(model.to_source(), encoding="utf-8")
    assert not holds_code(describe(model))
    assert describe(gz.zoo.model(tmp_path / "model.py")) == describe(model)


def test_every_built_in_part_is_among_those_tested():
    described = str([describe(model) for model in [*MODELS, *OWN.values()]])
    untested = [tag for tag in TAGS if "." in tag and f"'{tag}'" not in described]
    assert set(untested) <= {"kernels.Kernel", "kernels.Radial", "likelihoods.Likelihood"}  # These are only bases.


@pytest.mark.parametrize("name", OWN)
def test_a_part_of_the_users_own_is_refused_by_name(name):
    with pytest.raises(gz.InputError, match=f'holds "{name}", which is not a built-in part'):
        OWN[name].to_source()
