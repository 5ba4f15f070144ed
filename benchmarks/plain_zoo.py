"""The zoo's case studies as they would be written plainly in NumPyro, on the full Gram matrix.

Each function takes x and y, and returns the model. The sites have the names that gpzoo gives them.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

YEAR = 365.25


def _about(name, median, spread=1.0):
    return numpyro.sample(name, dist.LogNormal(np.log(median), spread))


def _lags(column):
    values = np.asarray(column, float)
    return np.abs(values[:, None] - values)


def _same(column):
    codes = column.factorize()[0]
    return codes[:, None] == codes


def _matern32(lags, lengthscale):
    r = np.sqrt(3) * lags / lengthscale
    return (1 + r) * jnp.exp(-r)


def _term(name, amplitude, lengthscale, shape, lags):
    return _about(f"{name}.amplitude", amplitude) ** 2 * shape(lags, _about(f"{name}.lengthscale", lengthscale))


def births(x, y):
    """The data pin the function down, so the centred form mixes far better than the other."""
    lags, same = _lags((x["date"] - x["date"].min()).dt.days), _same(x["special_day"])
    season, week = (np.exp(-2 * np.sin(np.pi * lags / p) ** 2 / width**2) for p, width in ((YEAR, 0.4), (7, 0.5)))
    y = y.to_numpy(float)

    def model():
        cycles = _about("season.amplitude", 400) ** 2 * season + _about("weekday.amplitude", 800) ** 2 * week
        gram = (
            _term("trend", 600, 5 * YEAR, _matern32, lags)
            + _term("short", 100, 10, lambda lags, lengthscale: jnp.exp(-lags / lengthscale), lags)
            + jnp.exp(-lags / _about("drift", 300 * YEAR)) * cycles
            + _about("special.amplitude", 1000) ** 2 * same
        )
        # The site is f's distance from y in hundreds of births, so that the chain starts near the data.
        f = y + 100 * numpyro.sample("f", dist.ImproperUniform(dist.constraints.real, (), y.shape))
        numpyro.factor("prior", dist.MultivariateNormal(9650.0, gram).log_prob(f))
        shift = dist.transforms.AffineTransform(2.0, 1.0, domain=dist.constraints.positive)
        df = numpyro.sample("df", dist.TransformedDistribution(dist.LogNormal(np.log(3.0)), shift))
        numpyro.sample("y", dist.StudentT(df, f, _about("noise", 150)), obs=y)

    return model


def leukaemia(x, y):
    """Each time says little of the function, so it is non-centred."""
    squares = [(_lags(x[name]) / span) ** 2 / 2 for name, span in (("age", 80), ("wbc", 500), ("tpi", 16))]
    distances, sex = np.hypot(_lags(x["xcoord"]), _lags(x["ycoord"])), np.outer(x["sex"], x["sex"])
    logs, died = np.log(y.to_numpy(float)), x["event"].to_numpy()

    def model():
        size, reach = _about("size", 1.0), _about("reach", 1.0, 0.7)
        place = _about("place.amplitude", 0.3) ** 2 * _matern32(distances, _about("place.lengthscale", 0.2, 0.7))
        gram = size**2 * sum(jnp.exp(-square / reach**2) for square in squares) + 0.25 * sex + place
        root = jnp.linalg.cholesky(gram + _about("frailty.amplitude", 1.0) ** 2 * jnp.eye(len(logs)))
        f = numpyro.sample("mean", dist.Normal(-3, 3)) + root @ numpyro.sample("z", dist.Normal().expand([len(logs)]))
        shape = _about("shape", 1.0, 0.5)
        numpyro.factor("y", died * (f + jnp.log(shape) + (shape - 1) * logs) - jnp.exp(f + shape * logs))

    return model


def sleep(x, y):
    lags, same, subject = _lags(x["day"]), _same(x["subject"]), x["subject"].factorize()[0]

    def model():
        curve = _matern32(lags, _about("lengthscale", 10))
        gram = curve * (_about("common.amplitude", 50) ** 2 + _about("own.amplitude", 40) ** 2 * same)
        usual, spread = _about("usual_noise", 20), numpyro.sample("noise_spread", dist.HalfNormal(0.5))
        noise = numpyro.sample("noise", dist.LogNormal(jnp.log(usual), spread).expand([18]))
        numpyro.sample("y", dist.MultivariateNormal(300.0, gram + jnp.diag(noise[subject] ** 2)), obs=y.to_numpy())

    return model


def solar_cycle(x, y):
    """Foreman-Mackey et al. (2017), equation 23. Complex numbers cover both kinds of damping."""
    lags, y = _lags(x["year"]), y.to_numpy(float)

    def model():
        rate, quality = 2 * np.pi / _about("cycle.period", 11, 0.3), _about("cycle.quality", 3)
        eta, t = jnp.sqrt(1 - 1 / (4 * quality**2) + 0j), rate * lags[0]
        wave = ((1 + 1 / (2j * eta * quality)) * jnp.exp((1j * eta - 1 / (2 * quality)) * t)) / 2
        wave += ((1 - 1 / (2j * eta * quality)) * jnp.exp((-1j * eta - 1 / (2 * quality)) * t)) / 2
        by_lag = _about("cycle.amplitude", 40) ** 2 * wave.real + _term("level", 20, 30, _matern32, lags[0])
        gram = by_lag[lags.astype(int)] + _about("noise", 5) ** 2 * jnp.eye(len(y))
        numpyro.sample("y", dist.MultivariateNormal(y.mean(), gram), obs=y)

    return model
