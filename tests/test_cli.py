import io
import os
import signal
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo._cli import main
from gpzoo._cli.output import write_editable
from gpzoo._cli.steps import rows_ahead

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
        ("fit small.csv --y y --out small.csv/f.nc", "Cannot make the folder"),
        ("fit small.csv --y y --model regresion --out f.nc", 'Did you mean "regression"'),
        ("fit small.csv --y y --solver inducing --out f.nc", "inducing:M"),
        ("fit small.csv --y note --x t --latent exact --out f.nc", "does not suit"),
        ("predict small.csv", "either a FILE"),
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
    assert repr(gz.zoo._load_model("air_model.py")) == repr(gz.load("air.nc").model)
    forecast = pd.read_csv(io.StringIO(gpzoo("predict air.nc --ahead 12")[0]))
    assert list(forecast["date"]) == [f"1960-{month:02}-01" for month in range(1, 13)]
    truth, last_year = data.y.to_numpy()[-12:], data.y.to_numpy()[-24:-12]
    assert np.linalg.norm(forecast["mean"] - truth) < 0.5 * np.linalg.norm(last_year - truth)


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
    )
    assert out.endswith(f"Report: {os.path.join('study', 'report.html')}\n")
    config = tomllib.loads((tmp_path / "study/compare.toml").read_text())
    assert config["datasets"] == [{"path": "../d.csv", "y": "y", "options": {"decimal": ","}}]
    assert config["models"] == [{"name": "auto"}]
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


@pytest.mark.parametrize(
    ("past", "future"),
    [
        (["2020-10-01", "2020-11-01", "2021-01-01"], ["2021-02-01", "2021-03-01"]),
        (["2020-10-31", "2020-11-30", "2020-12-31", "2021-01-31"], ["2021-02-28", "2021-03-31"]),
        (["2020-06-30", "2020-09-30"], ["2020-12-31", "2021-03-31"]),
        (["2020-12-30", "2021-01-30", "2021-02-28"], ["2021-03-30", "2021-04-30"]),
        (["2019-01-01", "2020-01-01"], ["2021-01-01", "2022-01-01"]),
        (["2021-01-04", "2021-02-01", "2021-03-01"], ["2021-03-29", "2021-04-26"]),
        (["2021-03-15", "2021-03-01", "2021-03-08", "2021-03-29"], ["2021-04-05", "2021-04-12"]),
        (pd.bdate_range("2021-03-01", "2021-03-19"), ["2021-03-22", "2021-03-23"]),
        (pd.date_range("2021-03-01", "2021-03-19"), ["2021-03-20", "2021-03-21"]),
        (["2021-03-01 22:30", "2021-03-01 23:00", "2021-03-01 23:30"], ["2021-03-02 00:00", "2021-03-02 00:30"]),
    ],
)
def test_steps_ahead_follow_the_calendar_of_the_data(past, future):
    assert list(rows_ahead(pd.DataFrame({"date": pd.to_datetime(past)}), 2)["date"]) == list(pd.to_datetime(future))


def test_steps_ahead_of_rounded_decimal_years_do_not_drift():
    years = (1990 + (np.arange(120) + 0.5) / 12).round(3)
    assert rows_ahead(pd.DataFrame({"t": years}), 120)["t"].iloc[-1] == pytest.approx(2009 + 11.5 / 12, abs=0.002)


def test_steps_ahead_are_for_each_group_and_need_no_other_numbers():
    x = pd.DataFrame({"year": [1.0, 2.0, 1.0], "shop": ["a", "a", "b"]})
    assert rows_ahead(x, 2).to_dict("list") == {"year": [3, 4, 3, 4], "shop": ["a", "a", "b", "b"]}
    with pytest.raises(gz.InputError, match="depends on year, price"):
        rows_ahead(x.assign(price=1.0), 2)
    with pytest.raises(gz.InputError, match="limit"):
        rows_ahead(x, 10**9)
