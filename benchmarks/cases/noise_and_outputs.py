"""The accuracy of changing noise and of several outputs. Nothing here is timed."""

import measure
import numpy as np
import problems
from harness import case

IMPACT = 14.0
"""The time, in milliseconds, before which the motorcyclist's head is at rest."""


def _fit(model, x, y, **settings):
    import gpzoo as gz

    return measure.timed_fit(gz.zoo.model(model) if isinstance(model, str) else model, x, y, **settings)[1]


def motorcycle_folds(model, folds):
    table = problems.reference("mcycle.csv")
    rows = []
    untrusted = 0
    for fold in range(folds):
        train, test = table[table["fold"] != fold], table[table["fold"] == fold]
        fit = _fit(model, train[["time_ms"]], train["accel_g"])
        prediction, y = fit.predict(test[["time_ms"]]), test["accel_g"].to_numpy()
        lower, upper = prediction.interval()
        rows.append([prediction.log_density(y), (lower <= y) & (y <= upper), upper - lower, test["time_ms"]])
        untrusted += not fit.trusted
    density, covered, width, time = np.hstack(rows)
    return {
        "log_density": density.mean(),
        "coverage": 100 * covered.mean(),
        "early_width": width[time < IMPACT].mean(),
        "untrusted": untrusted,
    }


@case(seconds=100)
def motorcycle(bench):
    """Changing against constant noise on the motorcycle data's ten folds, under full Bayes.

    The zoo's `heteroscedastic` and `matern` models, with every default. Their priors were chosen on simulated data.
    The mean log density is over the 130 held-out rows. "Before the impact" is before 14 ms.
    """
    bench.needs("mcycle.csv")
    changing, constant = (
        bench.run(model, motorcycle_folds, model=model, folds=bench.size(10, 1))
        for model in ("heteroscedastic", "matern")
    )
    bench.at_least("mean log density", changing["log_density"], -4.30, "nats")
    bench.record("mean log density, constant noise", constant["log_density"], "nats")
    bench.record("rows within their 95% interval", changing["coverage"], "%")
    bench.record("its width before the impact", changing["early_width"], "g")
    bench.record("its width before the impact, constant noise", constant["early_width"], "g")
    bench.at_most("fits not trusted", changing["untrusted"], 0)


def needless_noise(hyper, sets):
    losses = []
    for seed in range(sets):
        rng = np.random.default_rng([seed, 1])
        x = rng.uniform(0, 10, 2120)
        y = np.sin(x) + rng.normal(0, 0.3, len(x))
        constant, changing = (
            _fit(model, x[:120], y[:120], hyper=hyper).predict(x[120:], draws=200).log_density(y[120:]).mean()
            for model in ("matern", "heteroscedastic")
        )
        losses.append(constant - changing)
    return {"loss": np.mean(losses), "se": np.std(losses, ddof=1) / np.sqrt(sets)}


@case(seconds=120)
def constant_noise(bench):
    """What changing noise loses where the noise is constant.

    The same two models, on 12 simulated sets of 120 rows from sin x with noise of sd 0.3. The loss is the difference in
    mean log density on 2,000 new rows.
    """
    for hyper, name in (("bayes", "full Bayes"), ("ml2", "empirical Bayes")):
        found = bench.run(name, needless_noise, hyper=hyper, sets=bench.size(12, 2))
        bench.at_most(f"loss for each row, {name}", found["loss"], 0.01, "nats")
        bench.record(f"its standard error, {name}", found["se"], "nats")


def cadmium(metals, terms, transform, stride):
    import gpzoo as gz
    from gpzoo import kernels as k

    table = problems.reference("jura.csv")[::stride].melt(["x_km", "y_km", "is_test"], metals, "metal", "ppm")
    held_out, inputs = (table["metal"] == "Cd") & (table["is_test"] == 1), ["x_km", "y_km", "metal"]
    shapes = {
        1: [k.Matern(nu=0.5)],
        2: [k.Matern(nu=1.5), k.Matern(nu=0.5)],
        3: [k.Matern(lengthscale=gz.about(km), nu=nu) for km, nu in ((1, 1.5), (0.2, 1.5), (0.01, 0.5))],
    }
    kernel = k.Sum([k.Coregion() * shape for shape in shapes[terms]])
    model = gz.GP(kernel, gz.likelihoods.Gaussian(by="metal"), transform=transform)
    fit = _fit(model, table.loc[~held_out, inputs], table.loc[~held_out, "ppm"], hyper="ml2", restarts=1)
    prediction, y = fit.predict(table.loc[held_out, inputs]), table.loc[held_out, "ppm"].to_numpy()
    lower, upper = prediction.interval()
    return {
        "error": np.abs(prediction.quantile(0.5) - y).mean(),
        "coverage": 100 * ((lower <= y) & (y <= upper)).mean(),
    }


@case(seconds=150)
def jura(bench):
    """Cadmium at Jura's 100 held-out places, given nickel and zinc at all 359.

    The kernel is a Coregion times a Matérn 3/2, plus another times a Matérn 1/2, with a noise and a mean for each
    metal. Of three candidates it had the best marginal likelihood on the logs of the training rows. "One term" is its
    second term alone. Empirical Bayes from one start; the error is the mean absolute error of the predictive median.

    "Three terms" is a second design, made after the first had missed its target on the plain scale. It adds a term of
    very short range, which raised the marginal likelihood of the training rows there by 7 nats.
    """
    bench.needs("jura.csv")
    for transform, scale, target in ((None, "plain", 0.46), ("log", "on logs", 0.42)):
        shared = {"transform": transform, "stride": bench.size(1, 12)}
        found = bench.run(scale, cadmium, metals=["Cd", "Ni", "Zn"], terms=2, **shared)
        bench.at_most(f"error, {scale}", found["error"], target, "mg/kg")
        bench.record(f"rows within their 95% interval, {scale}", found["coverage"], "%")
        for name, metals, terms in (("one term", ["Cd", "Ni", "Zn"], 1), ("cadmium alone", ["Cd"], 2)):
            other = bench.run(f"{scale}, {name}", cadmium, metals=metals, terms=terms, **shared)
            bench.record(f"error, {scale}, {name}", other["error"], "mg/kg")
    second = bench.run(
        "three terms", cadmium, metals=["Cd", "Ni", "Zn"], terms=3, transform=None, stride=bench.size(1, 12)
    )
    bench.at_most("error, plain, three terms", second["error"], 0.46, "mg/kg")
