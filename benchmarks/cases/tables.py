"""The default model on TabArena's tables (Erickson et al. 2025), against CatBoost's defaults."""

import time
import warnings

import numpy as np
import pandas as pd
import problems
from harness import case
from scipy import stats

FILES = ("tables/index.csv", "tables/published.csv")
FOLDS = (0, 1, 2)
LEVELS = (np.arange(50) + 0.5) / 50
"""The CRPS is twice the mean pinball loss at these levels."""


def _split(name, fold, rows):
    table = problems.reference(f"tables/{name}.csv", keep_default_na=False, na_values=[""])
    table = table.sample(rows, random_state=0) if rows else table
    x, y, test = table.iloc[:, 1:-1], table.iloc[:, -1], table["fold"] == fold
    return x[~test], y[~test], x[test], y[test].to_numpy()


def number_scores(y, mean, log_density, quantile):
    misses = y - np.array([quantile(level) for level in LEVELS])
    return {
        "error": float(np.sqrt(np.mean((mean - y) ** 2))),
        "log_score": float(np.mean(log_density)),
        "crps": float(2 * np.mean(misses * (LEVELS[:, None] - (misses < 0)))),
        "coverage": float(np.mean((quantile(0.025) <= y) & (y <= quantile(0.975)))),
    }


def class_scores(y, classes, probabilities):
    """The benchmark's error: 1 − AUC for two classes, and for more the log loss, with its floor of 10⁻¹⁵."""
    truth = np.array([y == label for label in classes]).T
    if len(classes) > 2:
        return {"error": float(-np.log(np.maximum((probabilities * truth).sum(1), 1e-15)).mean())}
    first, second = (probabilities[among, 1] for among in truth.T)
    return {"error": float(stats.mannwhitneyu(first, second).statistic / len(first) / len(second))}


def own_scores(x, y, new, truth):
    """Choose the default model, fit it by MAP and predict, all of which is timed, and then score it."""
    import gpzoo as gz

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):
        fit = gz.suggest(x, y).fit(x, y, hyper="map")
        prediction = fit.predict(new)
    found = {"seconds": (prediction.mean, time.perf_counter() - start)[1], "trusted": fit.trusted}
    if prediction.classes:
        return found | class_scores(truth, prediction.classes, prediction.probabilities)
    return found | number_scores(truth, prediction.mean, prediction.log_density(truth), prediction.quantile)


def own_table(name, task, rows):
    folds = []
    for fold in FOLDS:
        x, y, new, truth = _split(name, fold, rows)
        if task != "regression":
            y, truth = y.astype(str), truth.astype(str)
        folds.append(own_scores(x, y, new, truth))
    return {"folds": folds}


def catboost_scores(x, y, new, truth, task, uncertain=False):
    import catboost

    labels = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    x, new = (part.assign(**{name: part[name].fillna("").astype(object) for name in labels}) for part in (x, new))
    settings = {"cat_features": labels, "verbose": 0, "allow_writing_files": False}
    start = time.perf_counter()
    if task != "regression":
        model = catboost.CatBoostClassifier(**settings).fit(x, y.astype(str))
        found = class_scores(truth.astype(str), model.classes_, model.predict_proba(new))
    elif not uncertain:
        mean = catboost.CatBoostRegressor(**settings).fit(x, y).predict(new)
        found = {"error": float(np.sqrt(np.mean((mean - truth) ** 2)))}
    else:
        # Left to run all its rounds it is far too sure of itself, so it stops by a fifth of the training rows.
        kept = np.random.default_rng(0).random(len(y)) < 0.8
        model = catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **settings)
        model.fit(x[kept], y[kept], eval_set=(x[~kept], y[~kept]), early_stopping_rounds=100)
        mean, variance = model.predict(new).T
        normal = stats.norm(mean, np.sqrt(variance))
        found = number_scores(truth, mean, normal.logpdf(truth), normal.ppf)
    return found | {"seconds": time.perf_counter() - start}


def catboost_table(name, task, rows):
    uncertain = [catboost_scores(*_split(name, fold, rows), task, True) for fold in FOLDS if task == "regression"]
    return {"seconds": catboost_scores(*_split(name, FOLDS[-1], rows), task)["seconds"], "folds": uncertain}


def _table(bench, name, task, published):
    """Record one table, and return its ratios of error and of time."""
    rows = bench.size(None, 90)
    own = bench.run(name, own_table, name=name, task=task, rows=rows)
    peer = bench.run("CatBoost", catboost_table, peer="catboost", name=name, task=task, rows=rows)
    folds = pd.DataFrame(own["folds"])
    error, seconds = folds["error"].mean() / published, folds["seconds"].iloc[-1]
    bench.record(f"{name}, error over CatBoost's", error, "×")
    bench.record(f"{name}, trusted folds", folds["trusted"].sum())
    bench.record(f"{name}, time, warm", seconds, "s")
    bench.record(f"{name}, time over CatBoost's", seconds / peer["seconds"], "×")
    bench.at_most(f"{name}, peak memory", own["peak_gb"], 4, "GB")
    if task == "regression":
        ours, theirs = folds.mean(), pd.DataFrame(peer["folds"]).mean()
        bench.at_most(f"{name}, distance of the coverage from 95%", 100 * abs(ours["coverage"] - 0.95), 2, "points")
        bench.at_least(f"{name}, log score less CatBoost's", ours["log_score"] - theirs["log_score"], 0, "nats")
        bench.at_most(f"{name}, CRPS over CatBoost's", ours["crps"] / theirs["crps"], 1, "×")
    return error, seconds / peer["seconds"]


def _group(bench, group):
    bench.needs(*FILES)
    index, published = map(problems.reference, FILES)
    errors = published.query("method == 'CatBoost (default)' and source == 'paper'").groupby("dataset")["error"].mean()
    tables = index[index["group"] == group][: bench.size(None, 1)]
    return np.array([_table(bench, one.dataset, one.task, errors[one.dataset]) for one in tables.itertuples()]).T


@case(seconds=700)
def tables_small(bench):
    """Twelve tables of 750 to 1,500 rows, over the benchmark's first three folds.

    An error is the benchmark's own measure, over the published one of CatBoost's defaults. A time is that of the last
    fold, with the choice of the model and the predictions, over that of one default CatBoost here. The log score and
    the CRPS are beside those of its RMSEWithUncertainty.
    """
    errors, times = _group(bench, "small")
    bench.at_most("geometric mean of the errors", stats.gmean(errors), 0.95, "×")
    bench.at_most("greatest error", errors.max(), 1.1, "×")
    bench.at_most("geometric mean of the times", stats.gmean(times), 5, "×")


@case(seconds=1500)
def tables_large(bench):
    """Six tables of 4,400 to 54,000 rows, likewise."""
    errors, times = _group(bench, "large")
    bench.at_most("geometric mean of the errors", stats.gmean(errors), 1.03, "×")
    bench.at_most("geometric mean of the times", stats.gmean(times), 10, "×")


@case(seconds=700)
def tables_other(bench):
    """Two tables with five and eight classes and many missing inputs, likewise. They count in no mean."""
    _group(bench, "other")


def own_simulated(rows):
    """Friedman's (1991) first function of ten columns, with as many new rows as a tenth of the training ones."""
    rng = np.random.default_rng(0)
    x = rng.random((rows + rows // 10, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4] - 15
    y += rng.normal(size=len(x))
    return own_scores(x[:rows], y[:rows], x[rows:], y[rows:])


@case(seconds=120)
def tables_growth(bench):
    """The time and the memory of the default model on 20,000 and 200,000 simulated rows, cold."""
    rows = bench.size(20_000, 30)
    few, many = (bench.run(f"{count} rows", own_simulated, rows=count) for count in (rows, 10 * rows))
    bench.record("time on the larger", many["seconds"], "s")
    bench.record("RMSE on the larger, over the noise", many["error"], "×")
    bench.at_most("time at ten times the rows", many["seconds"] / few["seconds"], 15, "×")
    bench.at_most("peak memory", many["peak_gb"], 4, "GB")
