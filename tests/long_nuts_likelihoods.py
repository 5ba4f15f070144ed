"""Print the references in fixtures/likelihoods_long_nuts.json: each model in plain NumPyro, by 20,000 draws of NUTS.

The function is sampled with the hyperparameters, and nothing here comes from gpzoo.
"""

import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr
from numpyro.infer import MCMC, NUTS
from scipy import special

X = np.linspace(0, 6, 60)
AMPLITUDE = dist.LogNormal(0.0, 0.5)
CUTPOINTS = dist.TransformedDistribution(dist.Normal(np.array([-1.0, 0.0]), 0.7), dist.transforms.OrderedTransform())
PRIORS = {
    "weibull": {"shape": dist.LogNormal(0.5, 0.5)},
    "censored": {"noise": dist.LogNormal(-1.0, 0.5)},
    "beta": {"concentration": dist.LogNormal(2.5, 0.7)},
    "ordinal": {"cutpoints": CUTPOINTS},
    "extra zeros": {"probability": dist.Beta(2.0, 4.0)},
    "own": {"width": dist.LogNormal(-1.0, 0.5)},
    "student": {"noise": dist.LogNormal(-1.0, 0.5), "df": dist.LogNormal(1.2, 0.5)},
}


def data(name):
    """y, and whether each value is exact."""
    rng, f = np.random.default_rng(0), 1.2 * np.sin(X)
    y = {
        "weibull": lambda: np.minimum(rng.weibull(1.5, 60) * np.exp(-f / 1.5), 1.5),
        "censored": lambda: np.minimum(rng.normal(f, 0.4), 0.8),
        "beta": lambda: rng.beta(12 * special.expit(f), 12 * special.expit(-f)),
        "ordinal": lambda: np.digitize(rng.logistic(f), [-0.8, 0.6]),
        "extra zeros": lambda: rng.poisson(np.exp(f + 0.5)) * (rng.random(60) > 0.3),
        "own": lambda: rng.gumbel(f, 0.4),
        "student": lambda: f + 0.3 * rng.standard_t(2.5, 60),
    }[name]()
    return y, y < {"weibull": 1.5, "censored": 0.8}.get(name, np.inf)


def log_likelihood(name, y, exact, f, p):
    if name == "weibull":
        given = dist.Weibull(jnp.exp(-f / p["shape"]), p["shape"])
        return jnp.where(exact, given.log_prob(y), -((y / given.scale) ** p["shape"]))
    if name == "censored":
        return jnp.where(exact, dist.Normal(f, p["noise"]).log_prob(y), log_ndtr((f - y) / p["noise"]))
    return {
        "beta": lambda: dist.BetaProportion(jax.nn.sigmoid(f), p["concentration"]),
        "ordinal": lambda: dist.OrderedLogistic(f, p["cutpoints"]),
        "extra zeros": lambda: dist.ZeroInflatedPoisson(p["probability"], jnp.exp(f)),
        "own": lambda: dist.Gumbel(f, p["width"]),
        "student": lambda: dist.StudentT(p["df"], f, p["noise"]),
    }[name]().log_prob(y)


def reference(name):
    root = np.linalg.cholesky(np.exp(-((X[:, None] - X) ** 2) / 2) + 1e-10 * np.eye(60))

    def model():
        f = numpyro.sample("k.amplitude", AMPLITUDE) * root @ numpyro.sample("z", dist.Normal().expand([60]))
        own = {key: numpyro.sample(key, prior) for key, prior in PRIORS[name].items()}
        numpyro.factor("y", log_likelihood(name, *data(name), f, own).sum())
        numpyro.deterministic("f", f[::10])

    mcmc = MCMC(NUTS(model, target_accept_prob=0.95), num_warmup=1000, num_samples=20_000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws = {key: np.asarray(values) for key, values in mcmc.get_samples().items() if key != "z"}
    return {key: [values.mean(0).round(4).tolist(), values.std(0).round(4).tolist()] for key, values in draws.items()}


if __name__ == "__main__":
    numpyro.enable_x64()
    print(json.dumps({name: reference(name) for name in PRIORS}))
