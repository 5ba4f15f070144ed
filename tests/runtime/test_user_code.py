"""A user's code is known by what it computes: a change to it is never missed, and no change compiles nothing."""

import dataclasses
import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from scipy.stats import multivariate_normal

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._model.training import training_set
from gpzoo._runtime import compiling
from gpzoo._study.fingerprint import fingerprint

X = np.linspace(0, 10, 24)
Y = np.sin(X)
SETTING = SimpleNamespace(w=1.0)
ARRAY = np.ones(1)


def set_w(w):
    SETTING.w = ARRAY[0] = WAVES.w = Cosine.w = w


def waves(x, w):
    return jnp.hstack([jnp.sin(w * x), jnp.cos(w * x)])


@dataclasses.dataclass
class Waves:
    w: float

    def __call__(self, x):
        return waves(x, self.w)


class Cosine(k.Kernel):
    w = 1.0

    def covariance(self, x1, x2):
        return jnp.cos(self.w * (x1 - x2.T))


class Bell(k.Radial):
    def profile(self, r2):
        return jnp.exp(-SETTING.w * r2)


class Raised(k.Sum):
    def covariance(self, x1, x2):
        return super().covariance(x1, x2) + SETTING.w


WAVES = Waves(1.0)
LAGS = X[:, None] - X
FROM_A_GLOBAL = k.Features(lambda x: waves(x, SETTING.w), 1.0)
KERNELS = {
    "a global": (FROM_A_GLOBAL, lambda w: np.cos(w * LAGS)),
    "an array changed in place": (k.Features(lambda x: waves(x, ARRAY), 1.0), lambda w: np.cos(w * LAGS)),
    "an object's attribute": (k.Features(WAVES, 1.0), lambda w: np.cos(w * LAGS)),
    "a class's attribute": (Cosine(), lambda w: np.cos(w * LAGS)),
    "a profile": (Bell(1.0, 1.0), lambda w: np.exp(-w * LAGS**2)),
    "a rule": (Raised([k.SquaredExponential(1.0, 1.0)]), lambda w: np.exp(-(LAGS**2) / 2) + w),
    "a modulation in a sum": (
        k.Modulated(Cosine(), lambda x: x[:, 0] ** ARRAY) + k.Constant(1.0),
        lambda w: np.outer(X, X) ** w * np.cos(w * LAGS) + 1,
    ),
}


def evidence(gram, mean=0.0):
    return multivariate_normal(mean + 0 * X, gram + 0.25 * np.eye(len(X))).logpdf(Y)


@pytest.mark.parametrize("case", KERNELS)
def test_a_gram_matrix_follows_what_the_function_reads(case):
    kernel, expected = KERNELS[case]
    for w in (0.5, 2.0, 0.5):
        set_w(w)
        np.testing.assert_allclose(kernel(X), expected(w), atol=1e-9)


@pytest.mark.slow
@pytest.mark.every_version
def test_each_fit_uses_the_function_as_it_is_then():
    model, found = gz.GP(FROM_A_GLOBAL, lk.Gaussian(0.5), mean=0), []
    for w in (0.5, 1.0, 2.0):
        set_w(w)
        found.append(gz.fit(model, X, Y).log_marginal_likelihood)
    assert found == pytest.approx([evidence(np.cos(w * LAGS)) for w in (0.5, 1.0, 2.0)])


@pytest.mark.slow
def test_an_earlier_fit_says_that_its_function_changed_and_spoils_no_later_one():
    model = gz.GP(k.Constant(1.0), lk.Gaussian(0.5), mean=gz.means.Function(lambda x: jnp.sin(ARRAY * x)))
    set_w(1.0)
    earlier = gz.fit(model, X, Y)
    set_w(2.0)
    for use in (lambda: earlier.predict([3.0]).mean, lambda: earlier.log_marginal_likelihood_at({})):
        with pytest.raises(gz.InputError, match="function in Function has changed"):
            use()
    assert gz.fit(model, X, Y).log_marginal_likelihood == pytest.approx(evidence(1 + 0 * LAGS, np.sin(2 * X)))
    set_w(1.0)
    assert earlier.predict([3.0]).mean == pytest.approx(np.sin(3.0))
    assert earlier.log_marginal_likelihood_at({}) == pytest.approx(evidence(1 + 0 * LAGS, Y))


def test_a_family_is_checked_and_evaluated_as_it_is_now():
    def log_partition(f):
        return SETTING.w * jnp.exp(f)

    def log_base(y):
        return -gammaln(y + 1)

    set_w(1.0)
    family = lk.ExponentialFamily(log_partition, log_base, "count")
    set_w(3.0)
    np.testing.assert_allclose(family._response(np.linspace(-20, 20, 801), {}), 3 * np.exp(np.linspace(-20, 20, 801)))
    set_w(-1.0)
    with pytest.raises(gz.InputError, match="not convex"):
        lk.ExponentialFamily(log_partition, log_base, "count")


@pytest.mark.parametrize("formula", ["features", "variance"])
def test_a_change_to_a_shortcut_alone_is_noticed(formula):
    own = type("Own", (Cosine,), {formula: lambda self, x: SETTING.w * (x if formula == "features" else x[:, 0])})
    set_w(1.0)
    training = training_set(gz.GP(own()), X, Y)
    training.require_unchanged()
    SETTING.w = 2.0
    with pytest.raises(gz.InputError, match="function in Own has changed"):
        training.require_unchanged()


def test_unchanged_code_is_not_compiled_again_and_built_in_parts_are_not_traced(monkeypatch):
    set_w(1.0)
    FROM_A_GLOBAL(X)
    programs = set(compiling._programs._seen)
    FROM_A_GLOBAL(X + 1)
    assert compiling._programs._seen == programs
    monkeypatch.setattr(jax, "make_jaxpr", lambda *_: pytest.fail("A built-in part was traced for a hash."))
    model = gz.GP(k.Matern(1.0) + k.Features(gz.bases.polynomial(2), 1.0), mean=gz.means.Linear())
    training_set(model, X, Y).require_unchanged()


def test_two_kernels_of_one_class_may_hold_different_arrays():
    class Weighted(k.Kernel):
        weights: np.ndarray

        def covariance(self, x1, x2):
            return (x1 * self.weights) @ x2.T

    assert [Weighted(np.array([w, 1.0]))([[1.0, 2.0]])[0, 0] for w in (1.0, 3.0)] == [5, 7]


MODEL_FILE = """
import jax, jax.numpy as jnp, numpy as np, numpyro.distributions as dist
import gpzoo as gz
from gpzoo import kernels as k

class Own(k.Radial):
    powers = (1, 2)

    @staticmethod
    def shape(r2):
        return jnp.exp(-r2 / 2)

    @property
    def floor(self):
        return 0.25

    def profile(self, r2):
        return self.floor + sum(self.shape(r2) ** power for power in self.powers)

class Scale:
    def __init__(self, by):
        self.by = by

    def __call__(self, x):
        return jax.nn.relu(self.by * x[:, 3]) + jnp.where(x[:, 0] > 0, jax.random.normal(jax.random.key(5)), 0)

class Prior(dist.HalfNormal):
    def log_prob(self, value):
        return -value / 7

mean = gz.means.Function(lambda x, b: b * x @ np.arange(5.0), parameters={"b": dist.Normal()})
model = gz.GP(k.Modulated(Own(lengthscale=Prior()), Scale(1.5)), mean=mean)
"""
EDITS = {
    "a static method": ("r2 / 2", "r2 / 3"),
    "a property": ("0.25", "0.25000000000001"),
    "a tuple attribute": ("(1, 2)", "(1, 3)"),
    "a callable object's state": ("1.5", "2.5"),
    "a callable object's column": ("x[:, 3]", "x[:, 4]"),
    "a random key": ("key(5)", "key(6)"),
    "a prior's density": ("/ 7", "/ 8"),
    "a mean that needs five columns": ("arange(5.0)", "ones(5)"),
}


def fingerprint_of(text, x=None):
    return fingerprint(gz.zoo._evaluate(text, "model.py"), x)


@pytest.mark.slow
@pytest.mark.parametrize("x", [None, pd.DataFrame(np.zeros((2, 5)))], ids=["alone", "with the inputs"])
def test_a_fingerprint_follows_every_edit_that_changes_the_model_and_no_other(x):
    before = fingerprint_of(MODEL_FILE, x)
    assert [name for name, edit in EDITS.items() if fingerprint_of(MODEL_FILE.replace(*edit), x) == before] == []
    reworded = MODEL_FILE.replace("class Own", "# A comment.\n\nclass Own").replace("power", "exponent")
    assert fingerprint_of(reworded, x) == before


def test_code_that_cannot_be_traced_is_never_taken_to_be_the_same():
    def outside(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    model = gz.GP(k.Features(outside, columns=0))
    assert fingerprint(model) != fingerprint(model)


@pytest.mark.parametrize(
    "machine",
    [
        gz.machines.KernelRidge(FROM_A_GLOBAL),
        gz.machines.NearestNeighbors(Cosine() + k.Constant(1.0), 1),
        gz.machines.Perceptron(FROM_A_GLOBAL),
        gz.machines.Perceptron(lambda x: np.sin(SETTING.w * np.asarray(x))),
    ],
    ids=["a function", "a class", "a kernel's features", "features in NumPy"],
)
def test_a_fitted_machine_says_that_its_function_changed(machine):
    set_w(1.0)
    x, y = X[1:], np.sign(Y[1:])
    machine.fit(x, y)
    set_w(2.0)
    with pytest.raises(gz.InputError, match="has changed since the model was fitted"):
        machine.predict(x)
    set_w(1.0)
    assert np.sign(machine.predict(x)).tolist() == y.tolist()


def test_a_machines_fingerprint_follows_its_kernel():
    machine, found = gz.machines.KernelRidge(FROM_A_GLOBAL), []
    for w in (1.0, 2.0, 1.0):
        set_w(w)
        found.append(fingerprint(machine))
    assert found[0] == found[2] != found[1]


@pytest.mark.slow
def test_a_users_code_has_one_fingerprint_in_every_process():
    code = (
        "import sys, gpzoo.zoo, gpzoo._study.fingerprint as f;"
        "print(f.fingerprint(gpzoo.zoo._evaluate(sys.stdin.read(), 'other.py')))"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], input=MODEL_FILE, text=True, env=environment)
    assert printed.strip() == str(fingerprint_of(MODEL_FILE))
