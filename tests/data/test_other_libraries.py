"""A table of polars or Arrow gives what the same table of pandas gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpzoo as gz
from gpzoo._data.frames import as_pandas
from gpzoo._forecast.panel import read_panel

pytestmark = pytest.mark.optimised

TABLE = pd.DataFrame(
    {
        "date": pd.date_range("2021-01-01", periods=40, freq="MS", unit="ns"),
        "dose": np.linspace(0, 3, 40),
        "site": ["a", "b"] * 20,
        "y": np.sin(np.arange(40.0)),
    }
)
LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "Arrow": pa.table,
    "Arrow's record batch": pa.record_batch,
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def test_table_keeps_its_names_and_types(convert):
    pd.testing.assert_frame_equal(as_pandas(convert(TABLE)), TABLE)


@pytest.mark.parametrize("unit", [pa.timestamp("ns"), pa.timestamp("s"), pa.date32()])
@pytest.mark.parametrize("as_index", [False, True])
def test_forecast_steps_by_months_from_dates_of_arrow(unit, as_index):
    table = TABLE[["date", "y"]].astype({"date": pd.ArrowDtype(unit)})
    panel = read_panel(table.set_index("date") if as_index else table, "y", None, None, 2, None, None)
    assert panel.ahead["date"].tolist() == [pd.Timestamp("2024-05-01"), pd.Timestamp("2024-06-01")]


def test_machines_match_columns_by_name(convert):
    x, kernel = TABLE[["dose", "site"]], gz.kernels.SquaredExponential(1.0, 1.0) * gz.kernels.Categorical()
    expected = gz.machines.KernelRidge(kernel).fit(x, TABLE["y"]).predict(x)
    machine = gz.machines.KernelRidge(kernel).fit(convert(x), convert(TABLE[["y"]]))
    np.testing.assert_allclose(machine.predict(convert(x[["site", "dose"]])), expected)


@pytest.mark.slow
def test_fit_and_estimator_match_columns_by_name(convert):
    kernel = gz.kernels.Matern(1.0, 1.0, columns="date") + gz.kernels.Matern(1.0, 1.0, columns="dose")
    model, x = gz.GP(kernel, gz.likelihoods.Gaussian(0.3), mean=0), TABLE[["date", "dose"]]
    expected = gz.fit(model, x, TABLE["y"]).predict(x).mean
    fit = gz.fit(model, convert(x), pl.from_pandas(TABLE["y"]))
    np.testing.assert_allclose(fit.predict(convert(x[["dose", "date"]])).mean, expected)
    estimator = gz.GPRegressor(model=model).fit(convert(x), pa.chunked_array([TABLE["y"]]))
    np.testing.assert_allclose(estimator.predict(convert(x)), expected)


def test_suggestion_keeps_the_names(convert):
    x = pd.DataFrame({"year": range(1980, 2020), "dose": np.cos(np.arange(40.0) ** 2)})
    assert str(gz.suggest(convert(x), pl.from_pandas(TABLE["y"]))) == str(gz.suggest(x, TABLE["y"]))
