"""Maps with many rows, by Vecchia's approximation: the satellite data of Heaton et al. (2019), and simulated fields."""

import measure
import numpy as np
import problems
from harness import case

FILES = "heaton_satellite_train.csv", "heaton_satellite_test.csv"
NEIGHBOURS = 20
CANDIDATES = {
    "one scale": [(0.5, 30, False)],
    "two scales": [(1.5, 3, False), (0.5, 50, False)],
    "two scales, tilted": [(1.5, 3, True), (0.5, 50, True)],
    "two scales, the finer tilted": [(1.5, 3, True), (0.5, 50, False)],
    "three scales, tilted": [(1.5, 3, True), (0.5, 15, True), (1.5, 150, True)],
    "three scales, the finest tilted": [(1.5, 3, True), (0.5, 15, False), (1.5, 150, False)],
}
"""Each Matérn term's smoothness, its prior's median lengthscale in km, and whether it has one for each direction."""
PATCHES = {
    "north to south": lambda clear: clear[:, ::-1],
    "east to west": lambda clear: clear[::-1],
    "moved south-west": lambda clear: np.roll(clear, (-170, -100), (0, 1)),
}
"""Ways to mirror or move the clouds, so that they hide training rows."""
CHOSEN = "two scales, tilted"
"""The best by CRPS in `heaton_choice`, which never reads the test rows."""


def _with_km(rows):
    """The rows with km east and north of the centre, and km along and across the streaks in the training rows."""
    east, north = 111.2 * np.cos(np.radians(35.7)) * (rows["lon"] + 93.6), 111.2 * (rows["lat"] - 35.7)
    cos, sin = np.cos(np.radians(30)), np.sin(np.radians(30))
    return rows.assign(east=east, north=north, along=cos * east + sin * north, across=cos * north - sin * east)


def _split(patches, every):
    """The rows to fit and to score. With `patches`, the latter are a quarter of the training rows that they hide."""
    train = _with_km(problems.reference(FILES[0]))
    if not patches and every == 1:  # A smoke run leaves the test rows alone.
        return train, _with_km(problems.reference(FILES[1]))
    i, j = (np.rint((v - v.min()) / np.ptp(v) * last).astype(int) for v, last in ((train.lon, 499), (train.lat, 299)))
    clear = np.zeros((500, 300), bool)
    clear[i, j] = True
    seen = PATCHES[patches or "north to south"](clear)[i, j]
    return train[seen][::every], train[~seen][:: 4 * every]


def _scores(mean, sd, y):
    """The competition's scores, which take each prediction as a normal."""
    from scipy.stats import norm

    z = (y.to_numpy() - mean) / sd
    return {
        "rmse": np.sqrt(np.mean((z * sd) ** 2)),
        "crps": np.mean(sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)),
        "coverage": 100 * np.mean(np.abs(z) < norm.ppf(0.975)),
    }


def _by_depth(train, test, mean, sd):
    """The scores and the mean error, apart for the rows within 10 km of a training row and for those beyond."""
    from scipy.spatial import KDTree

    deep = KDTree(train[["east", "north"]]).query(test[["east", "north"]])[0] > 10
    return {
        name: {"bias": np.mean(mean[rows] - test.temp[rows])} | _scores(mean[rows], sd[rows], test.temp[rows])
        for name, rows in (("within 10 km", ~deep), ("beyond 10 km", deep))
        if rows.any()
    }


def _model(name):
    """A plane, Matérn terms and noise, and the columns that they read."""
    import gpzoo as gz

    terms = CANDIDATES[name]
    flat = any(tilted for *_, tilted in terms)
    kernel = sum(gz.kernels.Matern(None, gz.about(km), nu, ard=tilted, sphere=not flat) for nu, km, tilted in terms)
    return gz.GP(kernel, mean=gz.means.Linear()), ["along", "across"] if flat else ["lon", "lat"]


def fit_heaton(name, every, patches=None, hyper="map", draws=None):
    from gpzoo import Vecchia

    (train, test), (model, columns) = _split(patches, every), _model(name)
    seconds, fit = measure.timed_fit(model, train[columns], train.temp, hyper=hyper, solver=Vecchia(NEIGHBOURS))
    found = fit.predict(test[columns], draws=draws)
    predicting, (mean, sd) = measure.timed(lambda: (found.mean, found.sd))
    return {
        "seconds": seconds + predicting,
        "fit_seconds": seconds,
        "log_likelihood": fit.log_marginal_likelihood,
        "trusted": fit.trusted,
        "bulk_ess": next((check.value for check in fit.checks if check.name == "bulk ESS"), None),
        **_scores(mean, sd, test.temp),
        "by_depth": _by_depth(train, test, mean, sd),
    }


def fit_gpboost(every):
    import gpboost
    import machine

    train, test = _split(None, every)
    columns = ["east", "north"]
    (x, design), (new, new_design) = (
        (rows[columns].to_numpy(), np.column_stack([np.ones(len(rows)), rows[columns] / 100])) for rows in (train, test)
    )

    def fit():
        model = gpboost.GPModel(
            gp_coords=x,
            cov_function="matern",
            cov_fct_shape=0.5,
            gp_approx="vecchia",
            num_neighbors=NEIGHBOURS,
            num_parallel_threads=machine.cores(),
        )
        model.fit(train.temp.to_numpy(), design)  # Its other optimisers were slower, or stopped short.
        model.set_prediction_data(num_neighbors_pred=4 * NEIGHBOURS)
        return model

    seconds, model = measure.timed(fit)
    predicting, found = measure.timed(lambda: model.predict(gp_coords_pred=new, X_pred=new_design, predict_var=True))
    return {
        "seconds": seconds + predicting,
        "log_likelihood": -model.get_current_neg_log_likelihood(),
        **_scores(found["mu"], np.sqrt(found["var"]), test.temp),
    }


def fit_simulated(rows):
    """A field of 300 waves with the spectrum of a Matérn 3/2, on a square that grows with the rows."""
    import gpzoo as gz

    rng = np.random.default_rng(0)
    x = rng.uniform(0, np.sqrt(rows), (rows + rows // 10, 2))
    y = 0.3 * rng.standard_normal(len(x))
    for _ in range(300):
        frequency = rng.standard_normal(2) / np.sqrt(rng.chisquare(3) / 3) / 8
        y += np.sqrt(2 / 300) * np.cos(x @ frequency + rng.uniform(0, 2 * np.pi))
    model = gz.GP(gz.kernels.Matern(nu=1.5, name="f"))
    seconds, fit = measure.timed_fit(model, x[:rows], y[:rows], hyper="map", solver=gz.Vecchia(NEIGHBOURS))
    found = fit.predict(x[rows:])
    predicting, (mean, sd) = measure.timed(lambda: (found.mean, found.sd))
    return {"seconds": seconds + predicting, "coverage": 100 * np.mean(np.abs(y[rows:] - mean) < 1.96 * sd)}


def _record_scores(bench, label, found):
    for quantity, key, unit in (("RMSE", "rmse", ""), ("CRPS", "crps", ""), ("95% coverage", "coverage", "%")):
        bench.record(f"{label}: {quantity}", found[key], unit)


@case(seconds=330)
def heaton_choice(bench):
    """Choosing the model for the satellite data, from the 105,569 training rows alone.

    The pattern of the clouds is mirrored or moved in three ways, each of which hides training rows in gaps of the same
    shapes. Each candidate is a plane, Matérn terms and noise, fitted by MAP with 20 neighbours. A tilted term has
    lengthscales along and across the streaks that the training rows show, at 30° from east. Scores are means over the
    three.
    """
    bench.needs(FILES[0])
    for name in CANDIDATES:
        options = {"name": name, "every": bench.size(1, 40)}
        ways = list(PATCHES)[: bench.size(None, 1)]
        runs = [bench.run(f"{name}; {way}", fit_heaton, patches=way, **options) for way in ways]
        _record_scores(bench, name, {key: np.mean([run[key] for run in runs]) for key in ("rmse", "crps", "coverage")})


@case(seconds=220)
def heaton(bench):
    """The satellite data of Heaton et al. (2019), against the competition's best entry and GPBoost's quickest model.

    105,569 rows to fit and 42,740 to predict. Times are cold, on all cores, and include the prediction. Both libraries
    have 20 neighbours in the fit and 80 in a prediction. GPBoost fits a plane and an exponential kernel, as "one scale"
    does. Their orderings differ, so their log likelihoods agree only roughly.
    """
    bench.needs(*FILES)
    every = bench.size(1, 40)
    own, plain = (bench.run(name, fit_heaton, name=name, every=every) for name in (CHOSEN, "one scale"))
    peer = bench.run("GPBoost", fit_gpboost, peer="gpboost", every=every)
    bench.at_most("RMSE", own["rmse"], 1.53)
    bench.at_most("CRPS", own["crps"], 0.83)
    bench.record("95% coverage", own["coverage"], "%")
    bench.at_most("its distance from 95%", abs(own["coverage"] - 95), 2, "points")
    for depth, found in own["by_depth"].items():
        bench.record(f"{depth} of a training row: mean error", found["bias"])
        bench.record(f"{depth} of a training row: 95% coverage", found["coverage"], "%")
    bench.at_most("peak memory", own["peak_gb"], 4, "GB")
    bench.record("cold", own["seconds"], "s")
    bench.at_least("times as fast as GPBoost", peer["seconds"] / own["seconds"], 1, "×")
    bench.record("times as fast, on GPBoost's model", peer["seconds"] / plain["seconds"], "×")
    bench.agree("log likelihood of that model", plain["log_likelihood"], peer["log_likelihood"], 2e-3)
    _record_scores(bench, "gpzoo on that model", plain)
    _record_scores(bench, "GPBoost", peer)
    bench.record("GPBoost: peak memory", peer["peak_gb"], "GB")


@case(seconds=420)
def heaton_bayes(bench):
    """Default full Bayes for the chosen model of the satellite data, against GPBoost's point estimate.

    Predictions average five of the draws. Times are cold, on all cores, and include the prediction.
    """
    bench.needs(*FILES)
    every = bench.size(1, 40)
    full = bench.run("gpzoo", fit_heaton, name=CHOSEN, every=every, hyper="bayes", draws=5)
    peer = bench.run("GPBoost", fit_gpboost, peer="gpboost", every=every)
    bench.at_least("least bulk ESS of a trusted fit", full["bulk_ess"] * full["trusted"], 400)
    bench.record("cold", full["seconds"], "s")
    bench.at_most("over GPBoost's time", full["seconds"] / peer["seconds"], 1, "×")
    bench.record("peak memory", full["peak_gb"], "GB")
    bench.at_most("RMSE", full["rmse"], 1.5)
    bench.record("CRPS", full["crps"])
    bench.record("95% coverage", full["coverage"], "%")


@case(seconds=75)
def million(bench):
    """Time and memory of Vecchia's approximation up to a million simulated rows.

    A Matérn 3/2 field with a lengthscale of 8 and noise of 0.3, at one row to a unit of area. Each run is a cold fit by
    MAP with 20 neighbours, and a prediction of a tenth as many rows. The memory is the whole process's peak.
    """
    sizes = bench.size((10_000, 100_000, 1_000_000), (200, 400, 800))
    runs = [bench.run(f"{rows:,} rows", fit_simulated, rows=rows) for rows in sizes]
    for rows, run in zip(sizes, runs, strict=True):
        bench.record(f"{rows:,} rows: cold", run["seconds"], "s")
        bench.record(f"{rows:,} rows: peak memory", run["peak_gb"], "GB")
    bench.at_most("time, for ten times the rows", runs[2]["seconds"] / runs[1]["seconds"], 12, "×")
    bench.at_most("memory, for ten times the rows", runs[2]["peak_gb"] / runs[1]["peak_gb"], 10, "×")
    bench.record("95% coverage at the largest size", runs[2]["coverage"], "%")
