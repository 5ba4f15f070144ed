import csv
import html
import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from studies import BOTH_METHODS, FIT_ALL, FIXED, MODEL, wave, write_study

import gpzoo as gz
from gpzoo._report import forecast_figures, report, sampler_figures, tables
from gpzoo._study.comparison import contrasts
from gpzoo._study.results import Results

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "results_v1"
MARKUP = r"=<b id=injected>50% & $\x_$</b>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A whole study, in which every name that a user can choose holds markup."""
    folder, quoted = tmp_path_factory.mktemp("report"), f"'{MARKUP}'"
    config = write_study(
        folder,
        BOTH_METHODS,
        ("draws = 300", 'draws = 300, sampler = "nuts", warmup = 100, mend = false'),
        FIT_ALL,
        ('"A small study"', f"{quoted}\ndescription = {quoted}"),
        ('y = "y"', f"y = {quoted}, name = {quoted}, units = {{ t = {quoted} }}"),
        ('"kfold"\nfolds = 3', '"forward"\nfolds = 2\nhorizon = 3'),
        table=wave(30).rename(columns={"y": MARKUP}),
        model=MODEL.replace('"f"', repr(MARKUP.replace("/", ""))),
    )
    return gz.run(config, out=folder / "out")


@pytest.mark.slow
@pytest.mark.every_version
def test_the_report_is_one_offline_file_with_the_finding_first(study):
    page = (study.out / "report.html").read_text(encoding="utf-8")
    assert study.failed == []
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert page.index(study.finding.partition("\n")[0]) < page.index("<img")
    pictures = " ".join(re.findall(r'alt="([^"]*)"', page))
    expected = ["Forecasts by full Bayes", "Forecasts by empirical Bayes", "by lead time", "The component"]
    expected += ["posterior of noise", "Trace", "Rank", "Pair", "Energy", "Pareto k", "leave-one-out", "from the prior"]
    assert [name for name in expected if name not in pictures] == []
    assert [name for name in ["R-hat", "ESS", "ivergences", "E-BFMI", "Prior sensitivity"] if name not in page] == []
    assert "Could not compute" not in page
    assert "±" not in page
    assert "Sampler: nuts. " in page
    assert "The black line is the prior" in page
    assert "<td>Heavy tails</td>" in page


@pytest.mark.slow
def test_a_program_of_several_inputs_gets_components_priors_evidence_and_its_misfit(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": rng.uniform(0, 6, 60), "site": rng.choice(["north", MARKUP], 60)})
    table["y"] = rng.normal(np.sin(table["t"]), 0.1) + 2 * (table.index == 3)
    program = """
import numpyro, gpzoo as gz

def model():
    size = numpyro.sample("size", gz.about(2.0, 0.5))
    return gz.GP(gz.kernels.Matern(size, 2.0, name="curve") + gz.kernels.Categorical(size / 10, name="sites"))
"""
    study = gz.run(write_study(tmp_path, BOTH_METHODS, FIT_ALL, table=table, model=program), out=tmp_path / "out")
    page = (study.out / "report.html").read_text(encoding="utf-8")
    pictures = " ".join(re.findall(r'alt="([^"]*)"', page))
    expected = ["importance", "curve along t", "sites along site", "posterior of size", "evidence"]
    assert [name for name in expected if name not in pictures] == []
    assert re.search(r"may not suit .*heavy tails.*rows 3,.*StudentT", study.finding)
    priors = Results(study.out).datasets[0].entrants[1].whole["prior_quantiles"]
    levels = stats.lognorm.cdf(priors["values"]["size"], 0.5, scale=2.0)
    np.testing.assert_allclose(levels, priors["levels"], atol=0.015)


@pytest.mark.slow
def test_the_effective_parameters_are_arvizs_for_draws_of_the_function_too(study):
    (fit,) = (fit for fit in study.fits.values() if fit.hyper == "bayes")
    posterior, t, y = fit.to_arviz()["posterior"], fit.x["t"].to_numpy(), fit.y.to_numpy()
    mean = posterior["mean"].to_numpy()[..., None] if "mean" in posterior else y.mean()
    amplitude, lengthscale, noise = (
        next(posterior[name].to_numpy() for name in posterior.data_vars if name.endswith(end))[..., None, None]
        for end in ("amplitude", "lengthscale", "noise")
    )
    prior = amplitude**2 * np.exp(-0.5 * np.subtract.outer(t, t) ** 2 / lengthscale**2)
    hat = np.linalg.solve(prior + noise**2 * np.eye(len(t)), prior)
    centre = mean + (hat @ (y - mean)[..., None])[..., 0]
    f = np.random.default_rng(0).normal(centre, noise[..., 0] * np.sqrt(hat.diagonal(axis1=-2, axis2=-1)))
    groups = {"posterior": f, "log_likelihood": stats.norm.logpdf(y, f, noise[..., 0])}
    tree = xr.DataTree.from_dict({key: xr.Dataset({"y": (("chain", "draw", "row"), v)}) for key, v in groups.items()})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A few rows have a high Pareto k once the function is drawn.
        expected = arviz_stats.loo(tree).p
    found = Results(study.out).datasets[0].entrants[1].whole["diagnostics"]["loo"]["p_loo"]
    assert found == pytest.approx(expected, rel=0.15)


@pytest.mark.slow
def test_a_study_of_many_overlapping_forecasts_opens_with_the_length_of_the_record(tmp_path):
    methods = ("restarts = 2 }", 'restarts = 2 }, { hyper = "bayes" }')
    split = ('"kfold"\nfolds = 3', '"forward"\nfolds = 12\nhorizon = 3\nstep = 1')
    study = gz.run(write_study(tmp_path, methods, split, table=wave(20), model=FIXED), out=tmp_path / "out")
    page = (study.out / "report.html").read_text(encoding="utf-8")
    assert "as the record grows" in re.search(r'alt="([^"]*)"', page)[1]
    assert "over 14 held-out rows in 12 overlapping forecasts" in study.finding
    assert "Forecasts from 4 of the 12 origins" in page
    (pair,) = contrasts(Results(study.out).datasets[0])
    lengths, unit = forecast_figures._record_lengths(pair.data, pair.folds)
    assert (lengths, unit) == (pytest.approx(wave(20)["t"][6:18].to_numpy() - wave(20)["t"][0]), "units of t")


@pytest.mark.slow
def test_no_figure_rests_on_a_statistic_that_does_not_apply():
    unused = {"energy": np.full((4, 50), np.nan), "diverging": np.ones((4, 50), bool)}
    statistics = xr.Dataset(
        {name: (("chain", "draw"), values, {"applies": "no"}) for name, values in unused.items()},
        {"chain": range(4), "draw": range(50)},
    )
    draws = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 4, 50)), strict=True))
    pictures = sampler_figures.chains(xr.DataTree.from_dict({"sample_stats": statistics}), draws)
    assert [picture.description.partition(":")[0] for picture in pictures] == ["Trace plot", "Rank plot", "Pair plot"]


def test_a_value_near_its_threshold_gets_digits_enough_to_differ():
    checks = pd.DataFrame({"value": [1.01004, 399.7, 0.0, 0.123456], "threshold": [1.01, 400, 0, 0.7]})
    assert tables.Table.of(checks).rows == [["1.01004", "1.01"], ["399.7", "400"], ["0", "0"], ["0.123", "0.7"]]


@pytest.mark.slow
def test_names_stay_text_in_the_page_and_the_metrics(study):
    page = (study.out / "report.html").read_text(encoding="utf-8")
    assert "<b id" not in page
    assert f"<h1>{html.escape(MARKUP)}</h1>" in page
    assert set(pd.read_csv(study.out / "metrics.csv")["dataset"]) == {f"'{MARKUP}"}
    assert set(study.metrics["dataset"]) == {MARKUP}


FRAME = pd.DataFrame({"name": ["=1+1", "[a]|b_c\n*d*", r"\input{x} 5% $ & ~^#"], "gain": [-0.5, 1234.5678, None]})


def test_csv_keeps_numbers_and_defuses_formulas():
    rows = list(csv.reader(tables.to_csv(FRAME).splitlines(keepends=True)))
    assert rows[1:3] == [["'=1+1", "-0.5"], ["[a]|b_c\n*d*", "1234.5678"]]


def test_markdown_keeps_a_name_in_its_cell():
    assert tables.to_markdown(FRAME).splitlines()[1:4] == [
        "| --- | ---: |",
        "| =1+1 | -0.5 |",
        r"| \[a\]\|b_c \*d\* | 1235 |",
    ]


def test_latex_runs_nothing_from_a_name():
    assert tables.to_latex(FRAME).splitlines()[4:7] == [
        r"=1+1 & $-0.5$ \\",
        r"{[}a{]}\textbar{}b\_c {*}d{*} & 1235 \\",
        r"\textbackslash{}input\{x\} 5\% \$ \& \textasciitilde{}\textasciicircum{}\# &  \\",
    ]


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copytree(VERSION_1, tmp_path / "results"))


def test_results_of_version_1_give_the_metrics_that_were_saved_with_them():
    pd.testing.assert_frame_equal(
        Results(VERSION_1).metrics(), pd.read_csv(VERSION_1 / "metrics.csv"), check_dtype=False, rtol=1e-12
    )


@pytest.mark.slow
def test_results_of_version_1_are_reported_without_jax(saved):
    code = "import sys; from gpzoo._report import report as w; w(sys.argv[1]); sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, saved], check=True)
    page = (saved / "report.html").read_text(encoding="utf-8")
    assert "Trace plot" in page
    assert "Effective parameters" not in page  # What these records hold is not p_loo.


@pytest.mark.slow
def test_an_unfinished_folder_is_reported_as_such(saved):
    shutil.rmtree(saved / "fits")
    point, full = json.loads((saved / "manifest.json").read_text())["datasets"][0]["entrants"]
    for key in (*full["folds"], point["folds"][0]):
        (saved / f"cells/{key}.json").unlink()
    assert "Fits that did not finish: 4" in report(saved).read_text(encoding="utf-8")


@pytest.mark.slow
def test_each_sampler_is_named_with_its_reason_and_like_messages_are_merged(saved):
    shutil.rmtree(saved / "fits")
    full = json.loads((saved / "manifest.json").read_text())["datasets"][0]["entrants"][1]
    for i, (key, sampler) in enumerate(zip(full["folds"], ["population", "population", "emulator"], strict=True)):
        path = saved / f"cells/{key}.json"
        added = {"sampler": sampler, "sampler_reason": "it suits", "notes": [f"It took {i}.5 rounds."]}
        path.write_text(json.dumps(json.loads(path.read_text()) | added))
    page = report(saved).read_text(encoding="utf-8")
    assert "Sampler: population, in 2 of 3 fits. It suits. Sampler: emulator, in 1 of 3 fits. It suits." in page
    assert re.findall("It took [^<]*", page) == ["It took 2.5 rounds. (In 3 fits, with various numbers.)"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [('"format": 1', '"format": 2', "Upgrade gpzoo"), ("{", "", "damaged"), ('"entrants"', '"other"', "damaged")],
)
def test_a_newer_or_damaged_manifest_gets_a_clear_error(saved, old, new, words):
    path = saved / "manifest.json"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(gz.InputError, match=words):
        report(saved)


def test_a_folder_without_results_gets_a_clear_error(tmp_path):
    with pytest.raises(gz.InputError, match="holds no results"):
        report(tmp_path)


@pytest.fixture
def chromium(tmp_path):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("GPZOO_NO_SKIPS") else pytest.skip)("Chromium is not on the PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def run(*arguments):
        return subprocess.run([program, *flags, *arguments], capture_output=True, check=True, timeout=120).stdout

    return run


# A frame can be as narrow as a phone, which a headless window cannot.
MEASURE = """<script>
function measure(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  const answerEnds = page.querySelector("#finding").getBoundingClientRect().bottom;
  frame.contentWindow.dispatchEvent(new Event("beforeprint"));
  document.querySelector("pre").textContent += JSON.stringify({
    answerEnds, overflow: root.scrollWidth - root.clientWidth, title: page.querySelector("h1").textContent,
    injected: !!page.getElementById("injected"), closedInPrint: page.querySelectorAll("details:not([open])").length,
    images: [...page.images].map((image) => image.naturalWidth),
  }) + "\\n";
}
</script><pre></pre>"""


@pytest.mark.slow
def test_the_report_fits_a_laptop_a_phone_and_paper(study, chromium, tmp_path):
    report = study.out / "report.html"
    source = html.escape(report.read_text(encoding="utf-8"))
    frames = "".join(
        f'<iframe width={w} height=700 onload="measure(this)" srcdoc="{source}"></iframe>' for w in (1280, 360)
    )
    (tmp_path / "frames.html").write_text(f"<meta charset=utf-8>{MEASURE}{frames}", encoding="utf-8")
    dom = chromium("--dump-dom", (tmp_path / "frames.html").as_uri()).decode()
    laptop, phone = map(json.loads, html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]).splitlines())
    for seen in (laptop, phone):
        assert (seen["overflow"], seen["title"], seen["injected"], seen["closedInPrint"]) == (0, MARKUP, False, 0)
        assert seen["answerEnds"] < 700
        assert min(seen["images"]) > 0
    chromium(f"--print-to-pdf={tmp_path / 'report.pdf'}", report.as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 10
