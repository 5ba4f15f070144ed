"""The one figure of a study of many data sets or series: gain and coverage against rows for each hyperparameter."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpzoo._report import style
from gpzoo._report.style import Picture, panels, picture
from gpzoo._runtime.figures import BLUE, GREEN, INK, ORANGE, short
from gpzoo._study.metrics import BRIER, CRPS
from gpzoo._study.overall import LOSS, gains, paired
from gpzoo._study.results import HYPER, capital

_COLOURS = {"bayes": BLUE, "map": GREEN, "ml2": ORANGE}
_BANDS = 5


def against_rows(folds: pd.DataFrame, width: float = style.WIDTH) -> Picture:
    """Draw the gain over empirical Bayes of full Bayes and of MAP, and each one's coverage, from a table of folds."""
    points = _points(folds)
    marks = dict(zip(points["source"].unique(), style.MARKERS, strict=False))

    def draw(axes: Axes, column: str, hyper: str) -> None:
        for (source, *_), curve in points.sort_values("rows").groupby(["source", "model", "latent"], sort=False):
            marker = marks.get(source, ".")
            axes.plot(curve["rows"], curve[column], color=_COLOURS[hyper], marker=marker, markersize=4, lw=0.7)

    challengers = [hyper for hyper in ("bayes", "map") if points[f"gain_{hyper}"].notna().any()]
    covers = bool(points["covered_ml2"].notna().any())
    count = len(challengers) + covers
    column = panels(count, 0.9 + 1.75 * count, width, sharex=True)
    scores = " or ".join(score.heading for score in (CRPS, BRIER) if score.metric in folds)
    for axes, hyper in zip(column, challengers, strict=False):
        style.for_gains(axes, title=f"Gain of {HYPER[hyper]} over empirical Bayes", ylabel=f"Fall in {scores} (%)")
        draw(axes, f"gain_{hyper}", hyper)
        axes.sharey(column[0])
    column[0].autoscale(axis="y")
    last = column[-1]
    if covers:
        style.for_coverage(last)
        shown = [*challengers, "ml2"]
        for hyper in reversed(shown):
            draw(last, f"covered_{hyper}", hyper)
        last.legend([Line2D([], [], color=_COLOURS[h]) for h in shown], [capital(HYPER[h]) for h in shown])
    limits = points["rows"].min() / 1.3, points["rows"].max() * 1.3
    style.log_axis(last, *limits)
    last.set(xlabel="Training rows for each hyperparameter", xlim=limits)
    keys = [Line2D([], [], marker=mark, color=INK, linestyle="", markersize=4) for mark in marks.values()]
    last.figure.legend(keys, [short(name, 16) for name in marks], loc="outside lower center", ncols=int(width / 1.15))
    return picture(
        last,
        f"The gain over empirical Bayes{', and the coverage of each method,' if covers else ''} against the training "
        "rows for each hyperparameter. A mark is a data set, or a fifth of a table's series. Lines join those of one "
        "source.",
    )


def _points(folds: pd.DataFrame) -> pd.DataFrame:
    """A line for each mark: its source, its rows for each hyperparameter, and each method's gain and coverage."""
    folds = folds.reindex(columns=list(dict.fromkeys([*folds, "coverage_95"])))
    folds["rows"] = folds["train_rows"] / folds["hyperparameters"].clip(lower=1)

    def mean(hyper: str, column: str) -> pd.Series:
        side = paired(folds, "ml2", hyper)[1]
        return side.groupby(side.index.names[:-1], sort=False)[column].mean()

    columns = {"rows": mean("ml2", "rows")}
    for hyper in _COLOURS:
        columns[f"gain_{hyper}"] = gains(folds, LOSS, "ml2", hyper)
        columns[f"covered_{hyper}"] = 100 * mean(hyper, "coverage_95")
    points = pd.DataFrame(columns).dropna(subset="gain_bayes").reset_index()
    return pd.concat(_in_bands(points), ignore_index=True)


def _in_bands(points: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The marks with their sources. The many series of one table are averaged in bands of like length."""
    for (name, *_), part in points.groupby(["dataset", "model", "latent"], sort=False):
        if len(part) == 1:
            yield part.assign(source=part["family"])
            continue
        bands = (part["rows"].rank(method="first") - 1) * _BANDS // len(part)
        means = part.groupby(bands).mean(numeric_only=True)
        yield means.assign(source=name, model=part["model"].iloc[0], latent=part["latent"].iloc[0])
