"""Forecasts of panels of series with default settings, beside statsforecast's AutoETS and the pretrained Chronos-2.

Each contestant is told the seasons in steps, and nothing else. The point forecast is the median. MASE and the interval
score (MSIS, for 95%) are scaled by the training part's mean absolute change over a season, and averaged over series.
The weighted quantile loss (WQL) is the mean over q = 0.1, ..., 0.9 of 2 Σ pinball loss / Σ |y|, pooled over the series.
Series with no test values or no such change are left out, as in the published scores. gpzoo's CPU time includes its
compiling, and AutoETS's leaves out its first call.
"""

import time
import warnings

import numpy as np
import pandas as pd
import problems
from commits import RELEASED
from harness import ONE_THREAD, case

from cases.forecasts import resumable, scores

DECILES = [round(0.1 * tenths, 1) for tenths in range(1, 10)]
SETS = {
    "m3_monthly": ("m3_monthly.csv", [12]),
    "m1_monthly": ("series/m1_monthly.csv", [12]),
    "m3_yearly": ("series/m3_yearly.csv", []),
    "tourism_quarterly": ("series/tourism_quarterly.csv", [4]),
    "hospital": ("series/hospital.csv", [12]),
    "car_parts": ("series/car_parts.csv", [12]),
    "m4_hourly": ("series/m4_hourly.csv", [24, 168]),
}
CHANGES_FILE, MARKS_FILE = "series/changepoints.csv", "series/changepoint_marks.csv"
MARGIN = 5


def _read(name, every):
    """The training part and the test part of every so many series, and the lag of their scale."""
    file, periods = SETS[name]
    lag, pairs = min(periods, default=1), []
    for _, rows in problems.reference(file).groupby("series", sort=False):
        past, test = (rows["value"][rows["is_test"] == part].to_numpy(float) for part in (0, 1))
        if len(test) and np.isfinite(rows["value"]).all() and (past[lag:] != past[:-lag]).any():
            pairs.append((past, test))
    return pairs[::every], lag


def _spoilt(past, test, kind, rng):
    """With an outlier in the last two years, or a shift 3 to 24 months from the end, of 3 to 6 sds either way."""
    size, past = rng.choice([-1, 1]) * rng.uniform(3, 6) * past.std(), past.copy()
    if kind == "outlier":
        past[-rng.integers(2, 25)] += size
    elif kind == "shift":
        past[-rng.integers(3, 25) :] += size
    return past, test + size * (kind == "shift")


def _summary(pairs, lag, quantiles):
    """Score each series' quantiles, which are those of 2.5%, the deciles and 97.5%, as rows."""
    each = [scores(q[5], q[0], q[-1], past, test, lag) for q, (past, test) in zip(quantiles, pairs, strict=True)]
    errors, levels = np.hstack([test - q[1:-1] for q, (_, test) in zip(quantiles, pairs, strict=True)]), np.c_[DECILES]
    loss = 2 * np.maximum(levels * errors, (levels - 1) * errors).mean()
    return pd.DataFrame(each).mean().to_dict() | {"wql": loss / np.abs(np.hstack([test for _, test in pairs])).mean()}


def _long(histories):
    return pd.concat([pd.DataFrame({"series": n, "t": range(len(y)), "value": y}) for n, y in enumerate(histories)])


def ours(name, every, shock=None, pool=True):
    from gpzoo import forecast

    clean, lag = _read(name, every)
    pairs = [_spoilt(*pair, shock, np.random.default_rng(seed)) for seed, pair in enumerate(clean)]
    table, horizon = _long(past for past, _ in pairs), len(pairs[0][1])
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        found = forecast(
            table, "value", "t", "series", horizon=horizon, period=SETS[name][1], quantiles=DECILES, pool=pool
        )
    seconds = (time.process_time() - start) / len(pairs)
    quantiles = (
        found[["lower", *(f"q{level}" for level in DECILES), "upper"]].to_numpy().reshape(len(pairs), horizon, -1)
    )
    scored = [(past, test) for (past, _), (_, test) in zip(clean, pairs, strict=True)]
    return _summary(scored, lag, quantiles.swapaxes(1, 2)) | {
        "seconds": seconds,
        "trusted": 100 * found["trusted"].mean(),
    }


def auto_ets(name, every):
    from statsforecast.models import AutoETS

    pairs, lag = _read(name, every)

    def quantiles(past, test):
        found = AutoETS(season_length=lag).forecast(past, len(test), level=[20, 40, 60, 80, 95])
        low, high = ([found[f"{side}-{level}"] for level in (20, 40, 60, 80, 95)] for side in ("lo", "hi"))
        return np.array([*low[::-1], found["mean"], *high])

    quantiles(*pairs[0])
    start = time.process_time()
    found = [quantiles(*pair) for pair in pairs]
    return _summary(pairs, lag, found) | {"seconds": (time.process_time() - start) / len(pairs)}


def chronos(name, every):
    from chronos import Chronos2Pipeline

    pairs, lag = _read(name, every)
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    start, histories = time.process_time(), [past.astype(np.float32) for past, _ in pairs]
    found, _ = pipeline.predict_quantiles(histories, len(pairs[0][1]), [0.025, *DECILES, 0.975])
    return _summary(pairs, lag, [one[0].numpy().T for one in found]) | {
        "seconds": (time.process_time() - start) / len(pairs)
    }


def _race(bench, name, target, every=1, score="mase", time_target=None, with_chronos=False):
    bench.needs(SETS[name][0])
    task, title = {"name": name, "every": bench.size(every, 200)}, score.upper()
    found = resumable(bench, "gpzoo", ours, **task)
    bench.at_most(title, found[score], target)
    bench.at_least("95% intervals hold, least", found["coverage"], 92, "%")
    if name != "car_parts":  # An interval of whole numbers holds more than it must.
        bench.at_most("95% intervals hold, most", found["coverage"], 97, "%")
    bench.record("interval score", found["msis"])
    bench.record("series whose fits passed every check", found["trusted"], "%")
    bench.record("CPU time for a series", found["seconds"], "s")
    bench.at_most("memory", found["peak_gb"], 2, "GB")
    peers = {"AutoETS": (auto_ets, "statsforecast")} if time_target else {}
    for label, (function, peer) in (peers | ({"Chronos-2": (chronos, "chronos")} if with_chronos else {})).items():
        theirs = resumable(bench, label, function, peer=peer, **task)
        bench.record(f"{label}: {title}", theirs[score])
        bench.record(f"{label}: 95% intervals hold", theirs["coverage"], "%")
        bench.record(f"{label}: CPU time for a series", theirs["seconds"], "s")
        if label == "AutoETS":
            bench.at_most("CPU time, over AutoETS's", found["seconds"] / theirs["seconds"], time_target, "×")


@case(seconds=350)
def m3(bench):
    """The 1,428 monthly series of the M3 competition, 18 steps ahead."""
    _race(bench, "m3_monthly", 0.79, time_target=1, with_chronos=True)


@case(seconds=120)
def m1_monthly(bench):
    """The 617 monthly series of the M1 competition, 18 steps ahead."""
    _race(bench, "m1_monthly", 0.99, time_target=1, with_chronos=True)


@case(seconds=50)
def m3_yearly(bench):
    """The 645 yearly series of the M3 competition, 6 steps ahead."""
    _race(bench, "m3_yearly", 2.60, time_target=1, with_chronos=True)


@case(seconds=70)
def tourism_quarterly(bench):
    """The 427 quarterly series of the tourism competition, 8 steps ahead."""
    _race(bench, "tourism_quarterly", 1.47, time_target=1, with_chronos=True)


@case(seconds=80)
def hospital(bench):
    """767 monthly counts of patients, 12 steps ahead."""
    _race(bench, "hospital", 0.73, time_target=5)


@case(seconds=150)
def car_parts(bench):
    """The monthly sales of 2,493 car parts, mostly zeros, 12 steps ahead. Always forecasting 0 wins by MASE."""
    _race(bench, "car_parts", 0.95, score="wql", time_target=5)


@case(seconds=1100)
def m4_hourly(bench):
    """A fixed quarter of the 414 hourly series of the M4 competition, every fourth, 48 steps ahead."""
    _race(bench, "m4_hourly", 0.85, every=4)


@case(seconds=150)
def m3_shocks(bench):
    """Every fourth monthly series of M3: as it is, with an outlier, with a shift, and without the panel's prior.

    The errors are all scaled by the clean series. The clean run also shows the CPU time of a panel of 357 series.
    """
    bench.needs(SETS["m3_monthly"][0])
    task = {"name": "m3_monthly", "every": bench.size(4, 200)}
    clean = resumable(bench, "clean", ours, **task)
    theirs = resumable(bench, "AutoETS", auto_ets, peer="statsforecast", **task)
    bench.at_most("CPU time, over AutoETS's", clean["seconds"] / theirs["seconds"], 1, "×")
    for shock in ("outlier", "shift"):
        found = resumable(bench, shock, ours, shock=shock, **task)
        bench.at_most(f"MASE with one {shock}, over the clean series'", found["mase"] / clean["mase"], 1.05, "×")
        bench.record(f"95% intervals hold with one {shock}", found["coverage"], "%")
    alone = resumable(bench, "alone", ours, pool=False, **task)
    bench.record("MASE with the panel's prior, over that without", clean["mase"] / alone["mase"], "×")


def listed_shifts(every):
    from gpzoo import shocks

    table, found = problems.reference(CHANGES_FILE), {}
    for name, rows in list(table.groupby("series"))[::every]:
        with warnings.catch_warnings(action="ignore"):
            found[name] = shocks(rows[["t", "value"]], "value").query("kind == 'shift'")["t"].tolist()
    return {"shifts": found}


def _f1(found, annotations):
    """As van den Burg and Williams (2020) define it: the first row counts as a change for everyone."""

    def hits(marks):
        left = {1, *found}
        for mark in sorted(marks):
            left -= set(sorted((at for at in left if abs(at - mark) <= MARGIN), key=lambda at: abs(at - mark))[:1])
        return len({1, *found}) - len(left)

    each = [{1, *marks.dropna()} for _, marks in annotations.groupby("annotator")["t"]]
    precision, recall = hits(set().union(*each)) / len({1, *found}), np.mean([hits(one) / len(one) for one in each])
    return 2 * precision * recall / (precision + recall)


@case(seconds=60)
def change_points(bench):
    """`gz.shocks` on 12 series of the Turing Change Point Dataset, against its five annotators' marks, within 5 steps.

    The annotators also marked changes of slope and of variance. The best method with default settings has a published
    F1 of 0.698, on the whole data set and so not on these series alone.
    """
    bench.needs(CHANGES_FILE, MARKS_FILE)
    found, marks = bench.run("gpzoo", listed_shifts, every=bench.size(1, 6))["shifts"], problems.reference(MARKS_FILE)
    marks = dict(list(marks.groupby("series")))
    bench.record("F1", np.mean([_f1(shifts, marks[name]) for name, shifts in found.items()]))
    bench.record("F1 of finding nothing", np.mean([_f1([], marks[name]) for name in found]))


def lone(count):
    import gpzoo as gz

    airline, times = gz.zoo.dataset("airline"), []
    for _ in range(count):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            gz.forecast(airline.x.assign(passengers=airline.y), "passengers", horizon=24)
        times.append(time.process_time() - start)
    return {"cold": times[0], "warm": times[-1]}


@case(seconds=40)
def lone_series(bench):
    """The airline passengers, two years ahead, against the last release."""
    now, then = (
        bench.run(name, lone, commit=commit, variables=ONE_THREAD, count=2)
        for name, commit in (("gpzoo", None), ("released", RELEASED))
    )
    for state in ("cold", "warm"):
        bench.at_most(f"CPU time, {state}, over that of {RELEASED}", now[state] / then[state], 1, "×")
        bench.record(f"CPU time, {state}", now[state], "s")


def many(count):
    from gpzoo import forecast

    values = np.random.default_rng(0).normal(100, 10, (count, 12))
    table = pd.DataFrame(
        {"series": np.arange(count).repeat(12), "t": np.tile(range(12), count), "value": values.ravel()}
    )
    with warnings.catch_warnings(action="ignore"):
        return {"rows": len(forecast(table, "value", "t", "series", horizon=12, period=[], hyper="map"))}


@case(seconds=250)
def many_series(bench):
    """The peak memory of forecasting 2,000 and 20,000 simulated series of 12 values, extended along that line."""
    few, more = (
        bench.run(f"{count:,} series", many, count=bench.size(count, count // 200))["peak_gb"]
        for count in (2000, 20_000)
    )
    bench.record("memory for 20,000 series", more, "GB")
    bench.at_most("memory for 100,000 series", more + (more - few) * 80 / 18, 2, "GB", "extrapolated")
