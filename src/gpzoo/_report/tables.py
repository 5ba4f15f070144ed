"""The report's tables, and their export. Whatever a name holds, it stays text in every format."""

import re
from dataclasses import dataclass
from numbers import Integral, Real

import pandas as pd

from gpzoo._core.wording import counted
from gpzoo._study.comparison import Contrast, Verdict
from gpzoo._study.metrics import SCORES
from gpzoo._study.results import KEYS, DatasetResults, Entrant, Results, every_check

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, a bracket or a star would be read as an argument of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "“": "``",
    "”": "''",
    "₂": r"\textsubscript{2}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}


@dataclass(frozen=True, eq=False)
class Table:
    """A frame as text: its headings, its rows, and which of its columns hold numbers."""

    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        rows = [[cell_text(value) for value in row] for row in frame.itertuples(index=False)]
        if {"value", "threshold"} <= set(frame):
            value, threshold = frame.columns.get_indexer(["value", "threshold"])
            for row, numbers in zip(rows, frame[["value", "threshold"]].to_numpy(), strict=True):
                row[value], row[threshold] = told_apart(*numbers)
        return cls([str(c) for c in frame], rows, [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes])


def cell_text(value: object, digits: int = 3) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return " ".join(str(value).split())
    number = float(value)
    is_whole = isinstance(value, Integral) or 10 ** (digits - 1) <= abs(number) < 1e7
    return f"{number:.0f}" if is_whole else f"{number:.{digits}g}"


def told_apart(*numbers: float) -> list[str]:
    """A check's values and, last, its threshold, with digits enough that only an equal value looks like it."""
    for digits in range(3, 18):
        texts = [cell_text(number, digits) for number in numbers]
        if all(text != texts[-1] or number == numbers[-1] for text, number in zip(texts, numbers, strict=True)):
            break
    return texts


def to_csv(frame: pd.DataFrame) -> str:
    """Numbers in full. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    safe = frame.astype(object).map(inert).rename(columns=inert)
    return str(safe.to_csv(index=False, lineterminator="\n"))


def markdown_text(text: str) -> str:
    # An underscore within a word marks nothing up.
    return re.sub(r"[\\`*\[\]<>|#&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def to_markdown(frame: pd.DataFrame) -> str:
    table = Table.of(frame)
    lines = [[markdown_text(cell) for cell in row] for row in [table.headings, *table.rows]]
    lines.insert(1, ["---:" if numeric else "---" for numeric in table.numeric])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def to_latex(frame: pd.DataFrame) -> str:
    """A tabular in the style of the booktabs package."""
    table = Table.of(frame)

    def line(cells: list[str], numeric: list[bool]) -> str:
        texts = [
            f"${cell}$" if number and cell.startswith("-") else cell.translate(str.maketrans(_LATEX))
            for cell, number in zip(cells, numeric, strict=True)
        ]
        return " & ".join(texts) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    head = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.headings, [False] * len(columns)), r"\midrule"]
    body = [line(row, table.numeric) for row in table.rows]
    return "\n".join([*head, *body, r"\bottomrule", r"\end{tabular}", ""])


def scores(entrants: dict[DatasetResults, list[Entrant]]) -> pd.DataFrame:
    """Tabulate the metrics of these entrants over all their held-out rows."""
    rows = [
        {
            "Data set": data.name,
            "Method": entrant.title,
            **entrant.pooled(),
            "Seconds a fit": entrant.seconds,
            "Trusted folds": f"{len(entrant.folds) - entrant.untrusted} of {len(entrant.folds)}",
        }
        for data, found in entrants.items()
        for entrant in found
    ]
    headings = {score.metric: score.heading for score in SCORES if any(score.metric in row for row in rows)}
    columns = ["Data set", "Method", *headings, "Seconds a fit", "Trusted folds"]
    return pd.DataFrame(rows, columns=columns).rename(columns=headings)


def _verdict(pair: Contrast) -> str:
    if pair.winner:
        return f"{pair.winner.label} is better" + (f" by {pair.score.noun}" if pair.set_aside else "")
    return f"none: {pair.ahead.label} is not trusted" if pair.verdict is Verdict.UNTRUSTED else pair.verdict.value


def comparisons(pairs: list[Contrast]) -> pd.DataFrame:
    """Tabulate the gain of each method over its rival, for each held-out row. It is positive if the method is better.

    A log density that is too heavy-tailed to average has a line, followed by that of the score judged in its place.
    """
    rows = []
    for pair in (shown for judged in pairs for shown in judged.in_each_score):
        names = pair.data.name, pair.second.title, pair.first.title, pair.score.noun
        ahead = f"{(pair.by_fold > 0).sum()} of {counted(len(pair.by_fold), 'fold')}"
        rows.append((*names, pair.gain, pair.error, pair.margin, ahead, pair.rows, _verdict(pair)))
    columns = ["Data set", "Method", "Rival", "Score", "Gain", "Standard error", "95% margin", "Ahead in", "Rows"]
    return pd.DataFrame(rows, columns=[*columns, "Verdict"])


def checks(results: Results) -> pd.DataFrame:
    """Tabulate every check of every fit."""
    fields = ["value", "threshold", "required", "passed"]
    rows = [
        (*keys, check["name"], *(check[field] for field in fields))
        for keys, record in results.cells()
        for check in every_check(record)
    ]
    return pd.DataFrame(rows, columns=[*KEYS, "check", *fields])


NAMES = ("scores", "comparisons", "checks", "baselines", "against_baselines")
FOLDS = "tables/folds.csv"
FORMATS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
