"""Full Bayes for the zoo's case studies, against the same models in plain NumPyro, and the oscillator's gradient."""

import functools
import time

import machine
import measure
import numpy as np
import peers
import problems
from harness import case

LEUKAEMIA_FILE = "leukaemia.csv"
AMPLITUDES = ["trend", "short", "season", "weekday", "special"]
NAMES = {
    "births": [*(f"{name}.amplitude" for name in AMPLITUDES), "trend.lengthscale", "short.lengthscale", "drift"],
    "leukaemia": ["size", "reach", "place.amplitude", "place.lengthscale", "frailty.amplitude", "shape"],
    "sleep": ["lengthscale", "usual_noise", "noise_spread", "noise", "common.amplitude", "own.amplitude"],
    "solar_cycle": [
        "cycle.amplitude",
        "cycle.period",
        "cycle.quality",
        "level.amplitude",
        "level.lengthscale",
        "noise",
    ],
    "wine_bitterness": ["judge.amplitude"],
    "biochemists": ["linear.amplitude", "mentor.amplitude", "mentor.lengthscale", "probability"],
    "nile": ["level.location", "departures.amplitude", "departures.lengthscale", "noise"],
}
NAMES["births"] += ["noise", "df"]


def _data(name, rows):
    import gpzoo as gz

    if name == "leukaemia":  # The file is in order of survival.
        table = problems.reference(LEUKAEMIA_FILE)
        table = table.sample(rows, random_state=0) if rows else table
        return table.drop(columns=["time", "district"]), table["time"]
    data = gz.zoo.dataset("sunspots" if name == "solar_cycle" else name)
    return data.x[:rows], data.y[:rows]


def own_case(name, rows=None, **settings):
    import gpzoo as gz

    return measure.sampled(gz.zoo.model(name), *_data(name, rows), NAMES[name], **settings)


def plain_chain(name, rows, warmup, draws):
    import jax
    import plain_zoo
    from numpyro.infer import MCMC, NUTS

    measure.enable_x64()
    sampler = NUTS(getattr(plain_zoo, name)(*_data(name, rows)), init_strategy=_start)
    mcmc = MCMC(sampler, num_warmup=warmup, num_samples=draws, progress_bar=False)
    start = time.perf_counter()
    mcmc.run(jax.random.key(0), extra_fields=["num_steps"])
    found = np.column_stack([mcmc.get_samples()[site] for site in NAMES[name]])
    seconds = time.perf_counter() - start
    halves = np.log(found).reshape(2, draws // 2, -1)
    return {**measure.mixing(halves), "seconds": seconds, "gradients": int(mcmc.get_extra_fields()["num_steps"].sum())}


def plain_reweighted(name, rows, logs, count):
    """Weigh draws from a smoothed copy of gpzoo's posterior by the plain model's density. `logs` has its draws."""
    import jax
    import plain_zoo
    from numpyro.infer.util import log_density
    from scipy import special, stats

    measure.enable_x64()
    model, proposal = getattr(plain_zoo, name)(*_data(name, rows)), stats.gaussian_kde(np.transpose(logs))
    density = jax.jit(lambda values: log_density(model, (), {}, dict(zip(NAMES[name], values, strict=True)))[0])
    points = proposal.resample(count, seed=0).T
    heights = np.array([density(np.exp(point)) for point in points]) + points.sum(1)
    weights = special.softmax(np.nan_to_num(heights, nan=-np.inf) - proposal.logpdf(points.T))
    means = weights @ points
    return {"means": means, "errors": np.sqrt(weights**2 @ (points - means) ** 2)}


def _start(site=None):
    """Start each site at its prior's median, and the births' function at the data."""
    from numpyro.infer import init_to_median

    if site is None:
        return functools.partial(_start)
    return np.zeros(site["fn"].shape()) if site["name"] == "f" else init_to_median(site)


def plain_gradient(name, rows):
    import jax
    import plain_zoo
    from numpyro.infer.util import initialize_model

    measure.enable_x64()
    model = getattr(plain_zoo, name)(*_data(name, rows))
    point = initialize_model(jax.random.key(0), model, init_strategy=_start, validate_grad=False).param_info.z
    call = measure.potential(model).lower(point).compile()
    return {"seconds": measure.typical_seconds(lambda: jax.block_until_ready(call(point)), least=3)}


def _timed(bench, name):
    own = bench.run(name, own_case, name=name, **bench.size({}, {"rows": None if name == "sleep" else 60, "draws": 20}))
    bench.record(f"{name}, full Bayes, cold", own["seconds"], "s")
    bench.record(f"{name}, least bulk ESS", own["ess"])
    bench.record(f"{name}, peak memory", own["peak_gb"], "GB")
    return own


def _checked(bench, name, rows, own=None):
    """Run the plain chain on so many rows, and compare its posterior with gpzoo's."""
    steps = bench.size(200 if name == "births" else 400, 6)
    length = {"warmup": steps, "draws": 3 * steps}
    plain = bench.run("plain", plain_chain, core=0, name=name, rows=rows, **length)
    own = own or bench.run(name, own_case, name=name, rows=rows)
    bench.consistent(f"{name}, Monte Carlo errors between the posterior means", measure.errors_apart(own, plain), 4)
    return plain


def _against_plain(bench, name, few=None, most=None):
    own = _timed(bench, name)
    plain = _checked(bench, name, few, None if few else own)
    gradient = bench.run("plain gradient", plain_gradient, core=0, name=name, rows=bench.size(most, few))["seconds"]
    bench.record("plain NumPyro, gradients for an effective draw", plain["gradients"] / plain["ess"])
    bench.record("plain NumPyro, one gradient", gradient, "s", "bound" if most else "measured")
    theirs = machine.cores() * plain["ess"] / plain["gradients"] / gradient
    rate, quantity = own["ess"] / own["seconds"], "effective draws a second, over plain NumPyro's"
    if few:
        bench.at_least(f"{quantity} draws alone", rate / theirs, 10, "×", "extrapolated")
    else:
        bench.at_least(f"{quantity}, both cold", rate / (machine.cores() * plain["ess"] / plain["seconds"]), 10, "×")
        bench.record(f"{quantity} draws alone", rate / theirs, "×")


@case(seconds=800)
def zoo_births(bench):
    """The daily births under Student-t noise, against plain NumPyro.

    gpzoo's time is cold, with its search for modes. Plain NumPyro is spared its compiling and its warm-up, and is
    credited with a chain on each core. Its gradients for each effective draw are counted on the first 150 days, where
    the two posteriors are also compared. Its gradient is timed on 2,000 days, which understates its cost many times.
    """
    _against_plain(bench, "births", few=150, most=2000)


@case(seconds=1000)
def zoo_leukaemia(bench):
    """Leukaemia survival, against plain NumPyro, whose gradients are counted on 150 rows and timed on all 1,043."""
    bench.needs(LEUKAEMIA_FILE)
    _against_plain(bench, "leukaemia", few=150)


@case(seconds=90)
def zoo_sleep(bench):
    """The sleep study, against plain NumPyro on all the rows, which is credited with a chain on each core."""
    _against_plain(bench, "sleep")


@case(seconds=100)
def zoo_others(bench):
    """The time of full Bayes for the other case studies, and the sunspots' posterior against plain NumPyro's density.

    That posterior has two modes, and a chain of NUTS stays in one. So it is checked by importance sampling.
    """
    for name in ("wine_bitterness", "biochemists", "nile"):
        _timed(bench, name)
    own, sizes = _timed(bench, "solar_cycle"), {"rows": bench.size(None, 60), "count": bench.size(8000, 200)}
    plain = bench.run("plain", plain_reweighted, name="solar_cycle", logs=own["some_draws"], **sizes)
    bench.consistent("solar_cycle, Monte Carlo errors between the posterior means", measure.errors_apart(own, plain), 4)


MEDIANS = {"wave.amplitude": 1.0, "wave.period": 6.0, "wave.quality": 3.0, "noise": 0.3}


def _series(rows):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, rows / 10, rows))
    return x, np.sin(x) + 0.3 * rng.normal(size=rows)


def own_oscillator(rows):
    from gpzoo import kernels as k

    measure.enable_x64()
    model = problems.regression(k.Oscillator(**problems.priors(MEDIANS, "wave")), MEDIANS)
    return measure.gradient(model.as_numpyro(*_series(rows)), MEDIANS)


def peer_oscillator(rows, peer_name):
    import numpyro

    measure.enable_x64()
    x, y = _series(rows)

    def tinygp(amplitude, period, quality, noise):
        from tinygp import GaussianProcess
        from tinygp.kernels import quasisep

        kernel = quasisep.SHO(2 * np.pi / period, quality, amplitude)
        return GaussianProcess(kernel, x, diag=noise**2, assume_sorted=True).log_probability(y)

    def celerite2(amplitude, period, quality, noise):
        from celerite2.jax import GaussianProcess, terms

        process = GaussianProcess(terms.UnderdampedSHOTerm(sigma=amplitude, rho=period, Q=quality))
        process.compute(x, diag=noise**2, check_sorted=False)
        return process.log_likelihood(y)

    density = {"tinygp": tinygp, "celerite2": celerite2}[peer_name]
    return measure.gradient(
        lambda: numpyro.factor("y", density(*peers.sample_priors(MEDIANS).values())), MEDIANS, measure.best_seconds
    )


@case(seconds=40)
def oscillator(bench):
    """The oscillator's value and gradient on 100,000 uneven rows, against tinygp and celerite2, as warm medians.

    celerite2 gets its term for underdamped oscillators alone, which is its quickest.
    """
    rows = bench.size(100_000, 500)
    own = bench.run("gpzoo", own_oscillator, rows=rows)
    bench.record("gpzoo value and gradient", 1e3 * own["seconds"], "ms")
    for name in ("tinygp", "celerite2"):
        peer = bench.run(name, peer_oscillator, peer=name, rows=rows, peer_name=name)
        bench.agree(f"{name}'s value", own["value"], peer["value"], 1e-7)
        bench.agree(f"{name}'s gradient", own["gradient"], peer["gradient"], 1e-6)
        if name == "tinygp":
            bench.at_least("speed-up over tinygp", peer["seconds"] / own["seconds"], 1, "×")
        else:
            bench.record("speed-up over celerite2", peer["seconds"] / own["seconds"], "×")
