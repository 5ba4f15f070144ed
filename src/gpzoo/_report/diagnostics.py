"""Whether one method's fits can be trusted: their checks, messages, choices and estimates, ready for the page."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd

from gpzoo._report.style import Block
from gpzoo._report.tables import cell_text, told_apart
from gpzoo._study.results import Entrant, capital, every_check


def checks(entrant: Entrant) -> Iterator[dict[str, str]]:
    """Sum up each check over all the fits: the range of its values, and the advice of the last that failed."""
    by_name = defaultdict(list)
    for record in entrant.records.values():
        for check in every_check(record):
            by_name[check["name"]].append(check)
    for name, found in by_name.items():
        failed = [check for check in found if not check["passed"]]
        values = [check["value"] for check in found]
        *ends, threshold = told_apart(min(values), max(values), (failed or found)[-1]["threshold"])
        yield {
            "name": capital(name),
            "range": " to ".join(dict.fromkeys(ends)),
            "threshold": threshold,
            "status": "pass" if not failed else "fail" if found[0]["required"] else "warn",
            "fits": f"{len(failed or found)} of {len(found)}",
            "advice": failed[-1]["advice"] if failed else "",
        }


def messages(entrant: Entrant) -> Iterator[str]:
    """Yield the distinct warnings, mendings and notes, without those that only repeat a failed check.

    Messages that differ only in their numbers count as one, so that a study of many folds stays readable.
    """
    records = entrant.records.values()
    texts = []
    for key, prefix in (("warnings", "Warning: "), ("mended", "Mended: "), ("notes", "")):
        for record in records:
            advice = tuple(check["advice"] for check in record.get("checks", []) if not check["passed"])
            texts += [prefix + message for message in record.get(key, []) if not message.endswith(advice)]
    texts += [f"Could not compute {reason}" for reason in entrant.whole.get("diagnostics", {}).get("missing", [])]
    alike = defaultdict(list)
    for text in texts:
        alike[re.sub(r"(?<![\w\[])\d[\d.,e+-]*", "#", text)].append(text)
    for same in alike.values():
        various = ", with various numbers" if len(set(same)) > 1 else ""
        yield f"{same[-1]} (In {len(same)} fits{various}.)" if len(same) > 1 else same[0]


def choices(entrant: Entrant) -> Iterator[str]:
    """Name each solver and each sampler that the fits used, with the reason of the last fit that did."""
    for part in ("solver", "sampler"):
        made = [record for record in entrant.records.values() if record.get(part)]
        reasons = {record[part]: record[f"{part}_reason"] for record in made}
        for name, times in Counter(record[part] for record in made).items():
            share = f", in {times} of {len(made)} fits" if times < len(made) else ""
            yield f"{capital(part)}: {name}{share}. {capital(reasons[name]).rstrip('.')}."


def definition(entrant: Entrant) -> str:
    """Return the model as text, with its long numbers rounded."""
    return re.sub(r"(?<=[=\[ -])\d+\.\d{6,}", lambda number: f"{float(number[0]):.6g}", entrant.definition)


def estimates(entrant: Entrant) -> Iterator[Block]:
    """Yield the tables of the fit to all the rows: its posterior, its sensitivity to the priors and its optima."""
    found = entrant.whole.get("diagnostics", {})
    stored = [name for name in ("summary", "sensitivity", "optima") if name in found]
    frames = {name: pd.DataFrame(**found[name]["table"]).infer_objects() for name in stored}
    # A point estimate is the first column of the table of optima.
    if "summary" in frames and entrant.is_full_bayes:
        table = frames["summary"]
        if "r_hat" in table:
            table["r_hat"] = table["r_hat"].astype(float).map("{:.3f}".format)
        yield Block("The hyperparameters, from all the rows.", table=table)
    if "sensitivity" in frames:
        table = frames["sensitivity"].round(3)
        priors = entrant.whole["priors"]
        table["prior distribution"] = [priors.get(name.partition("[")[0], "") for name in table["parameter"]]
        yield Block("Sensitivity to power-scaling the prior and the likelihood.", table=table)
    if count := len(frames.get("optima", ())):
        table = frames["optima"].head(6)
        table = table.assign(objective=table["objective"].map("{:.2f}".format)).map(cell_text).T
        caption = f"The search found {count} distinct {'optimum' if count == 1 else 'optima'}."
        if not entrant.is_full_bayes:
            caption += f" Directions that the data leave flat: {'; '.join(found['optima']['flat']) or 'none'}."
        yield Block(caption, table=table.rename(columns=lambda i: f"Optimum {i + 1}").reset_index(names=""))
