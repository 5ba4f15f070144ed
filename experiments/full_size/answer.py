"""Gather the pieces in results/full_size: python experiments/full_size/answer.py

It writes answer.md and answer.png beside them. It fits nothing, and needs only the committed tables.
With GPZOO_REFERENCE_DATA set, M3's entrants are added.
"""

import os
from pathlib import Path

import advice
import numpy as np
import pandas as pd

from gpzoo._report.overall_figure import against_rows
from gpzoo._report.tables import to_markdown
from gpzoo._runtime.figures import house_style
from gpzoo._study.overall import LOG_DENSITY, LOSS, gains, overall, paired

RESULTS = Path(__file__).resolve().parents[2] / "results" / "full_size"
PAIRS = (("ml2", "bayes"), ("ml2", "map"), ("map", "bayes"))
PRIMARY = {"uci": LOG_DENSITY, "classes": LOG_DENSITY, "curves": LOSS, "m3": "mase_of_median"}
BANDS = (0, 3, 10, 30, np.inf)
"""The edges of the bands of training rows for each hyperparameter."""
SCORES = (LOG_DENSITY, "rmse", "coverage_95", "error", "information", "mase_of_median", "smape_of_median")


def read_folds() -> pd.DataFrame:
    """Every finished piece's folds, with the `study` and the `piece` that each came from."""
    files = sorted(RESULTS.glob("*/*/folds.csv"))
    return pd.concat([pd.read_csv(f).assign(study=f.parts[-3], piece=f.parts[-2]) for f in files], ignore_index=True)


def primary(folds: pd.DataFrame) -> pd.DataFrame:
    """The folds of the primary comparisons: classes under EP, and no lone forecast."""
    is_secondary = (folds["study"] == "classes") & (folds["latent"] != "ep")
    return folds[~is_secondary & folds["study"].isin(list(PRIMARY))]


def verdicts(folds: pd.DataFrame) -> pd.DataFrame:
    """Each study's overall gains, by its primary score and by the others that have no units."""
    rows = []
    for study, score in PRIMARY.items():
        part = folds[folds["study"] == study]
        others = [LOSS, LOG_DENSITY, "smape_of_median", "scaled_interval_score"] if study == "m3" else [LOSS]
        if part.empty:
            continue
        for name in dict.fromkeys([score, *others]):
            label = f"{name} (primary)" if name == score else name
            for first, second in PAIRS:
                found = overall(part, name, first, second)
                numbers = found.gain, found.error, found.margin, (found.by_unit > 0).sum(), len(found.by_unit)
                rows.append((study, label, f"{second} over {first}", *numbers))
    return pd.DataFrame(rows, columns=["study", "score", "pair", "gain", "error", "95% margin", "ahead on", "of"])


def by_band(folds: pd.DataFrame) -> pd.DataFrame:
    """For numbers and for classes, the means over data sets within each band of rows for each hyperparameter."""
    tables = folds[folds["study"] != "m3"]
    kinds = np.where(tables["latent"] == "exact", "numbers", "classes")
    bands = pd.cut(tables["train_rows"] / tables["hyperparameters"], BANDS, right=False)
    rows = []
    for (kind, band), part in tables.groupby([kinds, bands], observed=True):
        full, point = (overall(part, LOSS, second=hyper) for hyper in ("bayes", "map"))
        row = {"y": kind, "rows for each": str(band), "data sets": len(full.by_unit)}
        row |= {"bayes, %": full.gain, "error": full.error, "map, %": point.gain, "its error": point.error}
        for hyper in ("bayes", "map"):
            one, other = paired(part, "ml2", hyper)
            row[f"{hyper}, median nats"] = (other[LOG_DENSITY] - one[LOG_DENSITY]).groupby("family").median().mean()
        for hyper, lines in part.groupby("hyper"):
            row[f"{hyper} covers"] = lines.groupby("family")["coverage_95"].mean().mean()
            row[f"{hyper} CPU s"] = lines["cpu_seconds"].median()
        rows.append(row)
    return pd.DataFrame(rows)


def by_dataset(folds: pd.DataFrame) -> pd.DataFrame:
    """Each method's means over the folds, as the literature gives them, with its gain over empirical Bayes in %."""
    keys = ["dataset", "model", "latent", "hyper"]
    groups = folds.groupby(keys, sort=False)
    table = groups[[score for score in (*SCORES, "scaled_interval_score") if score in folds]].mean()
    falls = {hyper: gains(folds, LOSS, second=hyper).groupby(keys[:3]).mean() for hyper in ("map", "bayes")}
    table["fall in loss, %"] = pd.concat(falls, names=["hyper"]).reorder_levels(keys)
    table["CPU s"] = groups["cpu_seconds"].median()
    table["untrusted"] = groups["trusted"].agg(lambda ok: (~ok).sum())
    return table.dropna(axis=1, how="all").reset_index()


def against_entrants(folds: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """The entrants' mean scores on M3, and full Bayes's gain in MASE over each, with series as the units."""
    ours = folds[(folds["study"] == "m3") & (folds["hyper"] == "bayes")].set_index("family")["mase_of_median"]
    entrants = pd.read_csv(folder / "m3_entrants_per_series.csv").query("period == 'monthly'")
    groups = entrants.assign(gain=entrants["mase"] - entrants["series"].map(ours)).groupby("method")
    return groups[["smape", "mase", "gain"]].mean().assign(error=groups["gain"].sem()).reset_index()


def main() -> None:
    folds = read_folds()
    chosen = primary(folds)
    tables = {"Overall, with data sets or series as the units": verdicts(chosen), "By rows": by_band(chosen)}
    tables |= {f"The study {study}": by_dataset(part) for study, part in folds.groupby("study")}
    folder = os.environ.get("GPZOO_REFERENCE_DATA")
    if folder and "The study m3" in tables:
        tables["M3's entrants"] = against_entrants(folds, Path(folder))
    tables |= advice.tables(chosen)
    sections = [f"## {title}\n\n{to_markdown(table)}" for title, table in tables.items()]
    heading = "# The full-size studies\n\nWritten by experiments/full_size/answer.py. A positive gain is better.\n"
    (RESULTS / "answer.md").write_text("\n".join([heading, *sections]), encoding="utf-8")
    with house_style():
        (RESULTS / "answer.png").write_bytes(against_rows(chosen, width=6.4).png)


if __name__ == "__main__":
    main()
