"""The content of each of a report's files."""

import base64
import json
from pathlib import Path

import jinja2
import pandas as pd

from gpzoo._report import diagnostics, forecast_figures, overall_figure, score_figures, tables
from gpzoo._report.sections import Sections, design
from gpzoo._report.style import Picture
from gpzoo._report.tables import markdown_text, to_markdown
from gpzoo._runtime.figures import house_style
from gpzoo._study import overall, verdict
from gpzoo._study.comparison import Contrast, against_baselines, contrasts
from gpzoo._study.fold_table import fold_table
from gpzoo._study.results import Results

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"as_text": tables.Table.of, "base64": lambda content: base64.b64encode(content).decode()}


def render(results: Results) -> dict[str, str | bytes]:
    datasets = results.datasets
    pairs = [pair for data in datasets for pair in contrasts(data)]
    with_baselines = [pair for data in datasets for pair in against_baselines(data)]
    frames = (
        tables.scores({data: data.entrants for data in datasets}),
        tables.comparisons(pairs),
        tables.checks(results),
        tables.scores({data: data.baselines for data in datasets}),
        tables.comparisons(with_baselines),
    )
    exports = {
        f"tables/{name}.{extension}": export(frame)
        for name, frame in zip(tables.NAMES, frames, strict=True)
        for extension, export in tables.FORMATS.items()
    }
    finding = verdict.opening(results)
    folds = fold_table(results)
    with house_style():  # The sections draw their figures as the template reaches them.
        figures = _opening_figures(results, pairs, folds)
        page = _TEMPLATES.get_template("report.html.j2").render(
            results=results,
            manifest=results.manifest,
            finding=finding,
            figures=figures if pairs else [],
            design=design,
            sections=Sections(results, pairs + with_baselines),
            diagnostics=diagnostics,
            exports=exports,
            tables=[name for name in tables.NAMES if with_baselines or "baselines" not in name],
            config=json.dumps(results.manifest["config"], indent=1, ensure_ascii=False),
        )
    summary = [
        f"# {markdown_text(results.title)}",
        *map(markdown_text, finding),
        f"![{markdown_text(figures[0].description)}](headline.png)",
        "## Data",
        "\n".join("- " + markdown_text(f"{data.name}: {design(data)}") for data in datasets),
        "## Scores",
        to_markdown(tables.scores({data: data.entrants + data.baselines for data in datasets})).rstrip(),
        "## Paired differences",
        "The gain is that of the method over its rival, for each held-out row.",
        to_markdown(tables.comparisons(pairs + with_baselines)),
    ]
    texts = {tables.FOLDS: tables.to_csv(folds), "summary.md": "\n\n".join(summary), "report.html": page}
    return {**exports, **texts, "headline.png": figures[0].png}


def _opening_figures(results: Results, pairs: list[Contrast], folds: pd.DataFrame) -> list[Picture]:
    """Draw the figure that stands beside the finding, and any that follows it."""
    main = [pair for pair in pairs if pair.is_main]
    if len(main) == 1 and forecast_figures.has_many_origins(main[0]):
        return [forecast_figures.by_record_length(main[0])]
    differences = score_figures.differences(pairs, several=len(results.datasets) > 1)
    if overall.has_families_enough(main) or any(pair.data.series for pair in main):
        return [overall_figure.against_rows(folds), differences]
    return [differences]
