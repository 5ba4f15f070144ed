import ast
import errno
import io
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo._cli import main
from gpzoo._runtime.editable import write_editable
from gpzoo._runtime.files import atomic
from gpzoo._study.config import read_config

GPZOO = [sys.executable, "-m", "gpzoo"]
FIXED = """\
import gpzoo as gz
from gpzoo import kernels as k, likelihoods as lk
model = gz.GP(k.SquaredExponential(amplitude=2.0, lengthscale=1.5, columns=["t"]), lk.Gaussian(noise=0.5), mean=0.0)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPZOO_CACHE_DIR", os.environ.get("GPZOO_CACHE_DIR", "off"))


@pytest.fixture
def gpzoo(capsys):
    def run(command, status=0):
        code = main(command.split())
        out, err = capsys.readouterr()
        assert code == status, err
        return out, err

    return run


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.csv").write_text("t;note;y\n0;a;1,5\n1;b;0,5\n2;c;-99,99\n3;d;1,25\n4;e;2,5\n")
    (tmp_path / "fixed.py").write_text(FIXED)


@pytest.mark.parametrize("command", ["--help", "list", "fit --help"])
def test_help_and_list_do_not_import_jax(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *GPZOO[1:], *command.split()], capture_output=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "gpzoo._cli" in imported
    assert not imported & {"jax", "pandas"}
    assert (b"ionosphere" if command == "list" else b"usage: gpzoo") in done.stdout


def test_narrow_console_and_closed_pipe_are_quiet():
    narrow = subprocess.run([*GPZOO, "list"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (narrow.returncode, narrow.stderr) == (0, b"")
    read, write = os.pipe()
    os.close(read)
    closed = subprocess.run([*GPZOO, "list"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (closed.returncode, closed.stderr) == (141, b"")


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("fit small.csv --out f.nc", "required: --y"),
        ("fit absent.csv --y y --out f.nc", "Cannot read absent.csv"),
        ("fit small.csv --y why --out f.nc", 'Unknown column "why"'),
        ("fit small.csv --y y --out small.csv", "will not overwrite"),
        ("fit small.csv --y y --model regresion --out f.nc", 'Did you mean "regression"'),
        ("fit small.csv --y y --solver inducing --out f.nc", "inducing:M"),
        ("fit small.csv --y note --x t --latent exact --out f.nc", "does not suit"),
        ("predict small.csv", "either a FILE"),
        ("predict f.nc small.csv --freq D", "--freq is the step of --ahead"),
        ("fit small.csv --y y --time note --out f.nc", "holds text"),
        ("fit small.csv --y y --sampler gibbs --out f.nc", "invalid choice"),
        ("predict small.csv --ahead 0", "1 or more"),
        ("predict small.csv --ahead 3", "small.csv"),
        ("run co3", 'Did you mean "co2"'),
        ("report .", "manifest.json"),
        ("compare small.csv --y y --x t --split kfold --horizon 2 --out study", "needs a forward split"),
    ],
)
def test_bad_input_exits_with_status_2_and_one_message(gpzoo, command, message):
    out, err = gpzoo(command, status=2)
    assert out == ""
    assert message in err.splitlines()[-1]
    assert err.count("gpzoo: ") == 1
    assert not os.path.exists("f.nc")


@pytest.mark.slow
@pytest.mark.usefixtures("small")
def test_fit_and_predict_give_the_closed_form(gpzoo, tmp_path):
    _, err = gpzoo("fit small.csv --y y --model fixed.py --out fits/f.nc")
    assert "dropped 1 of 5 rows" in err
    (tmp_path / "new.csv").write_text("T\n6\n5\n")
    given = pd.read_csv(io.StringIO(gpzoo("predict fits/f.nc new.csv --prob 0.5")[0]))
    ahead = pd.read_csv(io.StringIO(gpzoo("predict fits/f.nc --ahead 2 --prob 0.5")[0]))

    def gram(a, b):
        return 4 * np.exp(-0.5 * np.subtract.outer(a, b) ** 2 / 1.5**2)

    t, y, new = [0, 1, 3, 4], [1.5, 0.5, 1.25, 2.5], [6, 5]
    weights = np.linalg.solve(gram(t, t) + 0.25 * np.eye(4), gram(t, new)).T
    mean, sd = weights @ y, np.sqrt(4.25 - (weights * gram(new, t)).sum(1))
    expected = pd.DataFrame(
        {"t": new, "mean": mean, "sd": sd, "lower": mean - 0.67449 * sd, "upper": mean + 0.67449 * sd}
    )
    pd.testing.assert_frame_equal(given, expected, atol=1e-5)
    pd.testing.assert_frame_equal(ahead, expected[::-1].reset_index(drop=True), atol=1e-5)


@pytest.mark.slow
def test_default_model_forecasts_the_airline_data_better_than_last_year_does(gpzoo):
    data = gz.zoo.dataset("airline")
    data.x.assign(passengers=data.y)[:-12].to_csv("air.csv", index=False, date_format="%b %Y")
    _, err = gpzoo("fit air.csv --y passengers --transform log --hyper ml2 --out air.nc")
    assert "yearly season" in err
    assert repr(gz.zoo.model("air_model.py")) == repr(gz.load("air.nc").model)
    forecast = pd.read_csv(io.StringIO(gpzoo("predict air.nc --ahead 12")[0]))
    assert list(forecast["date"]) == [f"1960-{month:02}-01" for month in range(1, 13)]
    truth, last_year = data.y.to_numpy()[-12:], data.y.to_numpy()[-24:-12]
    assert np.linalg.norm(forecast["mean"] - truth) < 0.5 * np.linalg.norm(last_year - truth)


@pytest.mark.slow
def test_warnings_of_a_fit_advise_flags_and_so_does_predict_when_it_repeats_them(gpzoo):
    x = np.linspace(0, 6, 60)
    pd.DataFrame({"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 60)}).to_csv("d.csv", index=False)
    printed = gpzoo("fit d.csv --y y --model regression --draws 20 --chains 2 --out f.nc")[0]
    repeated = gpzoo("predict f.nc --ahead 1")[1]
    for text in (printed, repeated):
        warned = "\n".join(line for line in text.splitlines() if line.startswith("Warning"))
        assert all(flag in warned for flag in ("--draws", "--chains 4", "--sampler nuts")), warned
        assert not re.search(r"\w=", warned), warned
    assert "`chains=4`" in " ".join(gz.load("f.nc").warnings)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["fit d.csv --out f.nc", "forecast d.csv --ahead 1"])
def test_a_model_that_does_not_suit_is_named_with_its_remedy(gpzoo, command):
    Path("fixed.py").write_text(FIXED)
    y = np.random.default_rng(0).normal(0, 0.5, 40) + 9 * (np.arange(40) == 7)
    pd.DataFrame({"t": np.arange(40), "y": y}).to_csv("d.csv", index=False)
    said = gpzoo(f"{command} --y y --model fixed.py")[1]
    assert re.search(r"may not suit the data \(heavy tails\).*rows 7,.*StudentT", said)


@pytest.mark.slow
def test_classes_are_predicted_with_the_name_of_the_class(gpzoo):
    x = np.linspace(-2, 2, 16)
    pd.DataFrame({"dose": x, "outcome": np.where(x + np.resize([0.5, -0.5], 16) > 0, "well", "ill")}).to_csv("d.csv")
    gpzoo("fit d.csv --y outcome --hyper map --latent laplace --out d.nc")
    predicted = pd.read_csv(io.StringIO(gpzoo("predict d.nc d.csv")[0]))
    assert set(predicted["probability_of"]) == {"well"}
    probability = predicted["mean"]
    assert probability.iloc[0] < 0.3
    assert probability.iloc[-1] > 0.7


@pytest.mark.slow
def test_fit_that_holds_a_function_needs_its_model_file(gpzoo, small, tmp_path):
    (tmp_path / "own.py").write_text(FIXED.replace("mean=0.0", "mean=gz.means.Function(lambda x: 10 * x[..., 0])"))
    gpzoo("fit small.csv --y y --x t --model own.py --out f.nc")
    assert "--model" in gpzoo("predict f.nc --ahead 30", status=2)[1]
    far = pd.read_csv(io.StringIO(gpzoo("predict f.nc --ahead 30 --model own.py")[0])).iloc[-1]
    assert far["mean"] == pytest.approx(340)


@pytest.mark.slow
def test_compare_writes_the_toml_that_repeats_it(gpzoo, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 24)
    pd.DataFrame({"x": x, "y": np.sin(x) + 0.2 * rng.normal(size=24)}).to_csv(
        "d.csv", sep=";", decimal=",", index=False
    )
    out, _ = gpzoo(
        "compare d.csv --y y --decimal , --folds 2 --draws 50 --warmup 50 --chains 2 --restarts 1 --out study"
        " --sampler nuts"
    )
    assert out.endswith(f"Report: {os.path.join('study', 'report.html')}\n")
    config = tomllib.loads((tmp_path / "study/compare.toml").read_text())
    assert config["datasets"] == [{"path": "../d.csv", "y": "y", "options": {"decimal": ","}}]
    assert config["models"] == [{"name": "auto"}]
    assert [method.get("sampler") for method in config["methods"]] == [None, "nuts"]
    assert "Sampler: nuts. Asked for." in (tmp_path / "study/report.html").read_text(encoding="utf-8")
    assert "the linear model" in out
    metrics = (tmp_path / "study/metrics.csv").read_text()
    assert set(pd.read_csv(io.StringIO(metrics))["hyper"]) == {"ml2", "bayes"}

    again = gz.run("study/compare.toml", out="study")
    assert (again.computed, (tmp_path / "study/metrics.csv").read_text()) == (0, metrics)
    (tmp_path / "study/report.html").unlink()
    gpzoo("report study")
    assert (tmp_path / "study/report.html").exists()


@pytest.mark.slow
def test_compare_says_when_it_uses_fewer_rows(gpzoo, tmp_path):
    data = gz.zoo.dataset("power_plant")
    data.x.assign(power=data.y).to_csv("plant.csv", index=False)
    # A file in the way of the report stops the study once its TOML is written.
    (tmp_path / "report.html").write_text("mine")
    _, err = gpzoo("compare plant.csv --y power --out .", status=2)
    rows = tomllib.loads((tmp_path / "compare.toml").read_text())["datasets"][0]["rows"]
    assert 200 <= rows < 2000
    assert f"a seeded sample of {rows:,}. Give --rows 9568" in err
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.usefixtures("small")
def test_run_exits_with_status_1_if_a_fit_failed(gpzoo, tmp_path):
    (tmp_path / "twice.csv").write_text("t,y\n" + "1,1\n1,2\n1,3\n1,4\n")
    (tmp_path / "exact.py").write_text(FIXED.replace("noise=0.5", "noise=0.0"))
    (tmp_path / "s.toml").write_text(
        'format = 1\ndatasets = [{ path = "twice.csv", y = "y" }]\nmodels = ["exact.py"]\n'
        'methods = [{ hyper = "ml2" }]\nsplit = { folds = 2 }\n'
    )
    out, err = gpzoo("run s.toml", status=1)
    assert "Failed:" in err
    assert os.path.join("gpzoo-results", "s", "report.html") in out


@pytest.mark.slow
def test_ctrl_c_stops_cleanly(tmp_path):
    data = gz.zoo.dataset("nile")
    data.x.assign(flow=data.y).to_csv("nile.csv", index=False)
    # A shell's background job inherits SIGINT as ignored.
    code = "import signal as s, gpzoo._cli as cli; s.signal(s.SIGINT, s.default_int_handler); exit(cli.main())"
    command = [sys.executable, "-c", code, "fit", "nile.csv", "--y", "flow", "--draws", "100000", "--out", "f.nc"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Fitting"))
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert (process.returncode, rest.strip()) == (130, "gpzoo: interrupted.")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f_model.py", "nile.csv"]


def test_file_is_replaced_only_while_it_is_unedited(tmp_path):
    path = tmp_path / "model.py"
    assert write_editable(path, "a = 1\n") == write_editable(path, "a = 2\n") == path
    edited = path.read_text().replace("a = 2", "a = 3")
    path.write_text(edited)
    assert write_editable(path, "a = 4\n") == tmp_path / "model_2.py"
    assert path.read_text() == edited


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("out", ["small.csv/below/out", "out"], ids=["no folder", "full disk"])
@pytest.mark.parametrize("command", ["fit small.csv --y y", "compare small.csv --y y --model fixed.py", "run s.toml"])
def test_a_failed_write_exits_with_status_1_and_names_the_place(gpzoo, monkeypatch, command, out):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full_disk)
    Path("s.toml").write_text('format = 1\ndatasets = [{ name = "nile", rows = 20 }]\nmodels = ["rough_series"]')
    err = gpzoo(f"{command} --out {out}", status=1)[1]
    assert Path(out).parts[0] in err.splitlines()[-1].partition("gpzoo: ")[2]
    assert ("No space left" in err) == (out == "out")


def test_error_in_writing_names_the_users_path(tmp_path):
    path = tmp_path / "absent" / "f.nc"
    with pytest.raises(FileNotFoundError) as error, atomic(path) as scratch:
        scratch.write_text("")
    assert error.value.filename == str(path)


@pytest.mark.slow
@pytest.mark.usefixtures("small")
def test_fit_replaces_a_truncated_fit_and_no_other_hdf5_file(gpzoo):
    command, out = "fit small.csv --y y --model fixed.py --out f.nc", Path("f.nc")
    gpzoo(command)
    whole = out.read_bytes()
    for length in (0, 5, 100, 300, len(whole) // 2):
        out.write_bytes(whole[:length])
        gpzoo(command)
        assert list(gz.load(out).y) == [1.5, 0.5, 1.25, 2.5]
    with h5py.File(out, "w") as file:
        file["mine"] = np.arange(1000)
    theirs = out.read_bytes()
    for content in (theirs, theirs[:3000]):
        out.write_bytes(content)
        assert "f.nc exists and is not a saved fit" in gpzoo(command, status=2)[1]
        assert out.read_bytes() == content


@pytest.mark.slow
@pytest.mark.usefixtures("small")
def test_predict_gives_a_row_for_each_row_of_the_file_with_its_other_columns(gpzoo):
    gpzoo("fit small.csv --y y --model fixed.py --out f.nc")
    Path("new.csv").write_text("id,t,mean,note\n007,6,-1.50,=1+1\n008,NA,2,a\n009,5,3,\n")
    out, err = gpzoo("predict f.nc new.csv")
    header, *rows = (line.split(",") for line in out.splitlines())
    assert header == ["id", "t", "input_mean", "note", "mean", "sd", "lower", "upper"]
    assert [row[:4] for row in rows] == [["007", "6", "-1.50", "'=1+1"], ["008", "", "2", "a"], ["009", "5", "3", ""]]
    assert rows[1][4:] == [""] * 4
    assert [float(rows[0][4]), float(rows[2][4])] == pytest.approx(gz.load("f.nc").predict([6, 5]).mean)
    assert "left empty the results of 1 of 3 rows" in err


@pytest.mark.slow
@pytest.mark.usefixtures("small")
def test_local_midnights_keep_their_dates_across_a_change_of_the_clocks(gpzoo):
    days = pd.date_range("2021-03-26", periods=4, tz="Europe/Berlin")
    pd.DataFrame({"t": days, "y": [1.5, 0.5, 1.25, 2.5]}).to_csv("d.csv", index=False)
    assert "Europe/Berlin" in gpzoo("fit d.csv --y y --model fixed.py --out f.nc")[1]
    ahead = gpzoo("predict f.nc --ahead 1")[0]
    assert ahead.splitlines()[1].startswith("2021-03-30 00:00:00+02:00,")
    Path("new.csv").write_text("t\n2021-03-30\n")
    out, err = gpzoo("predict f.nc new.csv")
    assert out == ahead
    assert "read in that of the training data, Europe/Berlin" in err
    assert gpzoo("predict f.nc --ahead 1 --freq QS")[0].splitlines()[1].startswith("2021-04-01 00:00:00+02:00,")


@pytest.mark.slow
def test_groups_with_whole_numbers_for_names_go_on_from_their_own_ends(gpzoo):
    Path("d.csv").write_text("id,t,y\n7,1,1.5\n7,2,0.5\n7,3,1.25\n12,1,2.5\n")
    Path("m.py").write_text(FIXED.replace('["t"])', '["t"]) * k.Categorical(amplitude=1.0, columns=["id"])'))
    gpzoo("fit d.csv --y y --model m.py --out f.nc")
    ahead = pd.read_csv(io.StringIO(gpzoo("predict f.nc --ahead 2")[0]))
    assert ahead[["id", "t"]].to_dict("list") == {"id": [7, 7, 12, 12], "t": [4, 5, 2, 3]}
    # One observation, of prior variance 4 and noise variance 0.25, one step back.
    assert ahead["mean"][2] == pytest.approx(2.5 * 4 * np.exp(-0.5 / 1.5**2) / 4.25)


@pytest.mark.filterwarnings("ignore::gpzoo.InputNote")
def test_compare_passes_on_the_season_and_can_leave_out_the_baselines(gpzoo, monkeypatch):
    pd.DataFrame({"t": np.arange(30), "y": np.sin(np.arange(30))}).to_csv("d.csv", index=False)
    monkeypatch.setattr("gpzoo._cli.study.run", lambda *_: 0)
    gpzoo("compare d.csv --y y --model rough_series --season 6 --no-baselines --out study")
    (entry,) = read_config("study/compare.toml").datasets
    assert (entry.split.season, entry.standard_baselines) == (6, False)


def test_choices_of_columns_reach_each_fold_of_a_comparison():
    rng = np.random.default_rng(0)
    table = {"subject": np.arange(24) % 3, "Time": rng.uniform(10, 90, 24), "y": rng.normal(size=24)}
    pd.DataFrame(table).to_csv("d.csv", index=False)
    options = {"time": "time", "number": ["subject"]}
    path = gz.plan_comparison("d.csv", "y", "study", folds=2, options=options, solver=gz.Inducing(5), draws=30)
    assert tomllib.loads(path.read_text())["methods"] == [
        {"hyper": "ml2", "solver": {"inducing": 5}},
        {"hyper": "bayes", "solver": {"inducing": 5}, "draws": 30},
    ]
    config = read_config(path)
    (data,) = config.datasets[0].load(config.seed)
    assert data.forecast
    train = data.folds[0].train
    source = gz.suggest(data.x.iloc[train], data.y.iloc[train]).source
    assert "trend = " in source
    assert "Categorical" not in source


def test_command_line_reaches_for_no_private_name():
    allowed = {"_exit", "_actions", "_outcome", "_is_additive"}  # Those of os and argparse, and a likelihood's.
    for path in Path(gz.__file__).with_name("_cli").glob("*.py"):
        names = {node.attr for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Attribute)}
        assert {name for name in names if name.startswith("_") and not name.endswith("__")} <= allowed, path.name
