"""What the reader makes of cells that could mean two things: codes for missing, labels, and dates in numbers."""

import datetime
import decimal
import warnings

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo._forecast.panel import read_panel
from gpzoo._study import toml
from gpzoo._tables import load_like


@pytest.fixture
def read(tmp_path):
    """Write columns or text to a file, and return what is read from it with the notes."""

    def write_and_read(content, suffix="csv", **options):
        path = tmp_path / f"table.{suffix}"
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            getattr(pd.DataFrame(content), f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            return gz.read_table(path, **options), " ".join(str(note.message) for note in notes)

    return write_and_read


RANDOM = np.random.default_rng(0)
TEMPERATURES = (15 + 5 * np.sin(np.arange(100) / 8) + RANDOM.normal(0, 0.5, 100)).round(2)
RAIN = (RANDOM.gamma(0.7, 12, 100) * (RANDOM.random(100) < 0.5)).round(1)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("values", "code"),
    [
        *[(TEMPERATURES, code) for code in (9999, 999.9, 99.99, 9.96921e36, 1e20, -3.4028235e38, 32767, -99.9)],
        *[(RAIN, code) for code in (-999, -99.9, 9999)],
        (TEMPERATURES - 15, -99),
        (TEMPERATURES.astype("float32"), -99.99),
        (TEMPERATURES.astype("float32"), 9.96921e36),
        (np.arange(100) % 5 + 1, 99),
        (np.arange(100) % 5 + 1, -9),
    ],
    ids=lambda value: str(value) if np.isscalar(value) else "",
)
def test_code_far_from_the_rest_is_missing_and_counted(read, values, code, suffix):
    values = values.copy()
    values[[10, 40, 70]] = code
    table, notes = read({"i": range(100), "v": values}, suffix)
    assert np.flatnonzero(table["v"].isna()).tolist() == [10, 40, 70]
    assert 'for "missing" in 3 rows of column "v"' in notes
    advised = dict(gz.InputError(notes).remedies)["keep"]
    assert read({"i": range(100), "v": values}, suffix, keep=advised)[0]["v"].notna().all()


@pytest.mark.parametrize(
    "values",
    [
        [-99, *range(20, 1000, 20)],
        [-9, -9, *range(5, 250, 5)],
        [-999, *range(100, 5000, 100)],
        [-99, *range(20, 420, 20)],
        [9999, 9999, *range(8000, 9500, 50)],
        [999.9, 1008.5, 1010.2, 1011.0, 1012.4],
        [-120, -99, -80, 950, 999],
        [9.99, 19.99, 29.99, 99.99] * 5,
        [100, 250, 500, 999] * 5,
        [-1, -1, 0, 1, 2],
        [1.9e30, 2e30, 1e30, 3.3e30],
    ],
    ids=lambda values: str(values[:3]),
)
def test_nines_within_the_spread_of_their_column_are_numbers(read, values):
    table, notes = read({"i": range(len(values)), "v": values})
    assert table["v"].tolist() == values
    assert "took" not in notes


def test_code_that_is_neither_near_nor_far_is_refused_until_an_option_settles_it(read):
    ages = {"i": range(22), "v": [99, 99, *range(10, 50, 2)]}
    with pytest.raises(gz.InputError, match=r"line 2.*99 in 2 rows.*missing=99.*keep=99"):
        read(ages)
    assert read(ages, missing=99)[0]["v"].count() == 20
    assert read(ages, keep=99)[0]["v"].tolist() == ages["v"]


def test_several_codes_in_one_column(read):
    table, _ = read({"i": range(8), "v": [12, -99.99, 13, -9999, 14, -32768, 9.96921e36, 12]})
    assert table["v"].dropna().tolist() == [12, 13, 14, 12]


@pytest.mark.parametrize("values", [[-150.5, -99.99, -99.99, -99.99, 80.5], [-1, -1, *range(20)]])
def test_value_that_may_be_a_code_is_pointed_out(read, values):
    assert f"missing={values[1]}" in read({"i": range(len(values)), "v": values})[1]


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"] * 20, ["mW", "MW"] * 30, ["AA"] * 80 + ["Aa"] * 18 + ["aa"] * 2])
def test_spellings_that_are_all_common_are_not_slips(read, labels):
    columns = {"v": labels, "i": range(len(labels))}
    with pytest.raises(gz.InputError, match=r'text="v".*ignore_case=True'):
        read(columns)
    assert read(columns, text="v")[0]["v"].tolist() == labels
    assert set(read(columns, ignore_case=True)[0]["v"]) == {labels[0]}


def test_rare_spelling_is_a_slip(read):
    table, notes = read({"v": ["north", "south"] * 30 + ["North", "NORTH", "North"], "i": range(63)})
    assert set(table["v"]) == {"north", "south"}
    assert '"North" as "north"' in notes


@pytest.mark.parametrize(
    "labels",
    [["NA", "EU", "APAC"], ["NA", "EMEA", "LATAM"], ["US", "DE", "NA", "ZA"], ["NA", "EU", "Other"], ["Na", "K", "Ca"]],
)
def test_na_among_codes_is_a_label(read, labels):
    assert read({"v": labels * 20, "i": range(20 * len(labels))})[0]["v"].tolist() == labels * 20


@pytest.mark.parametrize("labels", [["NA", "Europe", "Asia"] * 20, ["CA", "NY", "TX"] * 20 + ["NA"] * 2])
def test_na_that_may_be_either_is_refused(read, labels):
    columns = {"v": labels, "y": ["NA", *range(len(labels) - 1)]}
    with pytest.raises(gz.InputError, match=r'keep="NA".*missing="NA"'):
        read(columns)
    kept = read(columns, keep="NA")[0]
    assert (kept["v"].tolist(), kept["y"].count()) == (labels, len(labels) - 1)
    assert read(columns, missing="NA")[0]["v"].isna().sum() == labels.count("NA")


def iso_weeks(first, last):
    mondays = pd.date_range(first, last, freq="W-MON")
    return mondays, [day.isocalendar()[:2] for day in mondays]


MONTHS = pd.date_range("2015-01", "2018-12", freq="MS")
QUARTERS = MONTHS[::3]
DAYS = pd.bdate_range("2021-01-04", periods=50)
MONDAYS, WEEKS = iso_weeks("2016-01-04", "2018-12-24")
LONG_MONDAYS, LONG_WEEKS = iso_weeks("2019-06-01", "2021-06-01")
# The CDC's year 2014 has 53 weeks, and its first starts on Sunday 29 December 2013.
CDC_WEEKS = [(year, week) for year, last in [(2014, 53), (2015, 52), (2016, 10)] for week in range(1, last + 1)]
SUNDAYS = pd.date_range("2013-12-29", periods=len(CDC_WEEKS), freq="7D")
CODED = {
    "months": (MONTHS.year * 100 + MONTHS.month, MONTHS),
    "months with a point": ((MONTHS.year + MONTHS.month / 100).round(2), MONTHS),
    "every third month": (QUARTERS.year * 100 + QUARTERS.month, QUARTERS),
    "quarters": (QUARTERS.year * 10 + QUARTERS.quarter, QUARTERS),
    "days": (DAYS.strftime("%Y%m%d").astype(int), DAYS),
    "ISO weeks": ([100 * year + week for year, week in WEEKS], MONDAYS),
    "ISO weeks with a 53rd": ([100 * year + week for year, week in LONG_WEEKS], LONG_MONDAYS),
    "the CDC's weeks": ([100 * year + week for year, week in CDC_WEEKS], SUNDAYS),
}


def next_times(table, time=None):
    with warnings.catch_warnings(action="ignore", category=gz.InputNote):
        panel = read_panel(table, "y", time, None, 3, None, None)
    return panel.ahead[panel.time].astype(str).tolist()


@pytest.mark.parametrize("name", ["yearmonth", "week", "k"])
@pytest.mark.parametrize("form", CODED)
def test_steps_tell_what_dates_whole_numbers_stand_for_whatever_their_name(read, form, name):
    codes, dates = CODED[form]
    assert read({name: codes, "y": 1.5})[0][name].tolist() == list(dates)


@pytest.mark.parametrize("suffix", [None, "csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"month": CODED["months"][0]}, ["2019-01-01", "2019-02-01", "2019-03-01"]),
        ({"k": CODED["months"][0], "price": 2.5}, ["2019-01-01", "2019-02-01", "2019-03-01"]),
        ({"week": CODED["ISO weeks"][0]}, ["2018-12-31", "2019-01-07", "2019-01-14"]),
        (dict(zip(["YEAR", "WEEK"], np.transpose(WEEKS), strict=True)), ["2018-12-31", "2019-01-07", "2019-01-14"]),
        (
            {"Year": QUARTERS.year, "Qtr": QUARTERS.strftime("Q") + QUARTERS.quarter.astype(str)},
            ["2019-01-01", "2019-04-01", "2019-07-01"],
        ),
    ],
    ids=["months", "unnamed months", "weeks", "year and week", "year and quarter"],
)
def test_forecast_goes_on_into_the_next_year(read, columns, expected, suffix):
    table = pd.DataFrame(columns).assign(y=1.5)
    assert next_times(read(table, suffix)[0] if suffix else table) == expected


@pytest.mark.parametrize(
    ("names", "weeks", "first", "said"),
    [
        (["YEAR", "WEEK"], WEEKS, "2016-01-04", "ISO weeks, which start on Monday"),
        (["MMWR year", "MMWR week"], WEEKS, "2016-01-03", "the CDC's weeks"),
        (["YEAR", "WEEK"], CDC_WEEKS, "2013-12-29", "the CDC's weeks"),
        (["YEAR", "WEEK"], CDC_WEEKS[53:], "2015-01-04", "the CDC's weeks"),  # ISO's 2015 has a week 53.
    ],
)
def test_year_and_week_make_one_weekly_time_and_say_which(read, names, weeks, first, said):
    table, notes = read(pd.DataFrame(weeks, columns=names).assign(y=1.5))
    assert table["date"].tolist() == list(pd.date_range(first, periods=len(weeks), freq="7D"))
    assert f"as {said}" in notes


@pytest.mark.parametrize(
    "columns",
    [
        {"pin": [201001, 201002, 201301, 201303, 202001, 208001]},
        {"price": [179950, 189950, 199950, 209950, 219950]},
        {"id": range(201501, 201511)},
        {"time": RANDOM.integers(170000, 220000, 50)},
        {"year": np.repeat([2020, 2021], 52), "week": range(1, 105)},
        {"sales to date": range(20000, 50000, 1500)},
        {"year": RANDOM.integers(2015, 2019, 60), "week": RANDOM.integers(30, 43, 60)},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_numbers_that_only_resemble_dates_stay_numbers(read, columns):
    written = pd.DataFrame(columns).assign(y=1.5)
    pd.testing.assert_frame_equal(read(written)[0], written)


def test_code_that_is_no_date_among_dates_is_refused(read):
    columns = {"k": [*CODED["months"][0], 201813], "y": 1.5}
    with pytest.raises(gz.InputError, match=r'line 50: k "201813" is not a date.*number="k"'):
        read(columns)
    assert read(columns, number="k")[0]["k"].tolist() == columns["k"]


def wide(times):
    names = ",".join(["Country Name", "Country Code", "Indicator Name", "Indicator Code", *map(str, times)])
    rows = [
        f"{name},{name[:3].upper()},GDP,NY.GDP," + ",".join(str(i + j / 4) for j in range(len(times)))
        for i, name in enumerate(["Aruba", "Chad", "Peru"])
    ]
    return "\n".join([names, *rows]) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        wide(range(1990, 2021)),
        '"Data Source","World Development Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        + wide(range(1990, 2021)).replace("\n", ",\n"),
        wide(["1990 [YR1990]", "2000 [YR2000]"]),
        wide(["1/22/20", "1/23/20", "1/24/20"]),
        wide(["2020Q1", "2020Q2"]),
        "Country,Year,,\n,2019,2020,2021\nChad,1.5,2.5,3.5\nPeru,4,5,6\n",
        "Country,GDP,GDP\nName,2019,2020\nChad,1.5,2.5\nPeru,4,5\n",
    ],
    ids=range(7),
)
def test_table_with_a_column_for_each_time_is_refused_with_the_advice_to_melt_it(read, text):
    with pytest.raises(gz.InputError, match=r"a column for each time.*melt.*header=") as refusal:
        read(text)
    line = dict(refusal.value.remedies)["header"]
    assert len(read(text, header=line)[0]) == text.count("Aruba") + 2


@pytest.mark.parametrize(
    "text", ["a,b,c\nx,2019,2020\ny,1.5,2.5\nz,3,4\n", "name,from,to\nx,2019,2020\ny,2001,2002\nz,1,2\n"]
)
def test_years_below_names_are_data(read, text):
    assert len(read(text)[0]) == 3


TYPED = pd.DataFrame(
    {
        "zip": ["01234", "007", "7", "7"],
        "version": ["1.1", "1.10", "1.1", "1.10"],
        "x": [0.1 + 0.2, 1.234, 850.0, 1e-300],
        "n": [1, 2, 3, 4],
        "flag": [True, False, True, True],
        "when": pd.to_datetime(["2021-03-04 10:00", "2021-04-03 00:00", None, "2021-06-01 00:00"]).as_unit("us"),
    }
)


def test_workbook_keeps_its_types(read):
    table, notes = read(TYPED, "xlsx")
    pd.testing.assert_frame_equal(table, TYPED)
    assert 'number="zip"' in notes
    assert read(TYPED, "xlsx", number="zip")[0]["zip"].tolist() == [1234, 7, 7, 7]


def test_parquet_keeps_its_types(read):
    written = TYPED.assign(
        region=["NA", "mW", "MW", None],
        day=["03/04/2021", "05/04/2021", "06/04/2021", "07/04/2021"],
        level=pd.Categorical(["1", "2", "1", "2"]),
        took=pd.to_timedelta([1, 2, 3, 4], "min"),
        small=np.float32([0.1, 0.2, 0.3, 0.4]),
        fine=pd.date_range("2021-01-01", periods=4, freq="ns", tz="Asia/Tokyo"),
    )
    table, notes = read(written, "parquet")
    pd.testing.assert_frame_equal(table, written, check_exact=True)
    assert "`date_order=`" in notes
    assert read(written, "parquet", date_order="dmy")[0]["day"][0] == pd.Timestamp("2021-04-03")


def test_days_decimals_and_gaps_of_parquet_get_the_types_of_numpy(read):
    columns = {"day": [datetime.date(2021, 3, 4), None], "cost": [decimal.Decimal("1.25"), None]}
    table, _ = read(columns | {"n": pd.array([3, None], "Int64")}, "parquet")
    assert [dtype.kind for dtype in table.dtypes] == ["M", "f", "f"]
    assert table.iloc[0].tolist() == [pd.Timestamp("2021-03-04"), 1.25, 3]


def test_week_that_is_named_as_the_time_stays_apart_from_its_year(read):
    written = pd.DataFrame(WEEKS, columns=["year", "week"])
    pd.testing.assert_frame_equal(read(written, time="week")[0], written)


@pytest.mark.parametrize(
    ("trained", "text", "expected"),
    [
        (MONTHS, "k\n201902\n", "2019-02-01"),
        (MONDAYS, "k\n201902\n", "2019-01-07"),
        (SUNDAYS, "k\n201902\n", "2019-01-06"),
        (QUARTERS, "k\n20192\n", "2019-04-01"),
        (SUNDAYS, "YEAR,WEEK\n2019,2\n", "2019-01-06"),
    ],
    ids=["month", "ISO week", "the CDC's week", "quarter", "year and week"],
)
def test_one_new_row_is_read_in_the_unit_of_the_training_dates(tmp_path, trained, text, expected):
    (tmp_path / "new.csv").write_text(text)
    like = pd.DataFrame({"k" if text[0] == "k" else "date": trained})
    assert load_like(tmp_path / "new.csv", like).x.iloc[0, 0] == pd.Timestamp(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_config_has_the_encodings_that_a_table_has(tmp_path, encoding):
    (tmp_path / "study.toml").write_bytes('title = "Zürich, in €"\n'.encode(encoding))
    assert toml.read(tmp_path / "study.toml").value == {"title": "Zürich, in €"}


def test_workbook_with_several_types_in_a_column(read):
    day = datetime.datetime(2021, 3, 4)
    table, _ = read({"n": [1.125, "2,5", "n/a"], "day": [day, "2021-03-05", day], "any": [day, "x", True]}, "xlsx")
    assert table.iloc[:2].to_dict("list") == {
        "n": [1.125, 2.5],
        "day": [day, datetime.datetime(2021, 3, 5)],
        "any": ["2021-03-04 00:00:00", "x"],
    }
    assert read({"any": [day, day, 3, "a", "b", "c"], "i": 1}, "xlsx")[0]["any"][2] == "3"
