import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gpzoo import InputError, InputNote, read_table
from gpzoo._tables import load_like, load_xy
from gpzoo._tables import sources as _sources
from gpzoo._tables import table as _table

CLEAN = """\
date,site,price,units
2021-03-04,Zürich,1234.5,850
2021-03-15,New York,987.25,12000
2021-04-01,Zürich,-3.5,1400
2021-12-31,New York,1000.0,7
"""
X = pd.DataFrame(
    {
        "date": pd.to_datetime(["2021-03-04", "2021-03-15", "2021-04-01", "2021-12-31"]).as_unit("us"),
        "site": ["Zürich", "New York", "Zürich", "New York"],
        "price": [1234.5, 987.25, -3.5, 1000.0],
    }
)
Y = pd.Series([850, 12000, 1400, 7], name="units")


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def edited(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def column(save, cells, name="v", **options):
    """One column, read from a file with semicolons, and the notes about it."""
    text = f"i;{name}\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    _, y, notes = load_xy(save(text), name, **options)
    return list(y), " ".join(notes)


def assert_clean(path, **options):
    x, y, notes = load_xy(path, "units", ["date", "site", "price"], **options)
    pd.testing.assert_frame_equal(x, X)
    pd.testing.assert_series_equal(y, Y)
    return " ".join(notes)


SEMICOLONS = edited(CLEAN, (",", ";"))
SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": edited(CLEAN, (",", "\t")),
    "bars": edited(CLEAN, (",", " | ")),
    "white space": edited(CLEAN, ("New York", '"New York"'), (",", "   ")),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "decimal commas": edited(SEMICOLONS, (".", ",")),
    "thousands points": edited(SEMICOLONS, (".", ","), ("1234", "1.234"), ("12000", "12.000"), ("1400", "1.400")),
    "thousands commas": edited(CLEAN, ("1234.5", '"1,234.5"'), ("12000", '"12,000"')),
    "thousands spaces": edited(SEMICOLONS, (".", ","), ("1234", "1\u00a0234"), ("12000", "12 000")),
    "typographic minus": edited(CLEAN, ("-3.5", "−3.5")),
    "accountant's minus": edited(CLEAN, ("-3.5", "(3.5)")),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-32": CLEAN.encode("utf-32"),
    "padded with NUL": edited(CLEAN, ("-15,New York", "-15,New York\0")),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": edited(CLEAN, ("\n", "\r\n")),
    "cr": edited(CLEAN, ("\n", "\r")),
    "empty rows": "\n" + edited(CLEAN, ("850\n", "850\n  \n,,,\n")) + ",,,\n\n",
    "comments": '# by "me, today\n' + edited(CLEAN, ("850\n", "850\n#checked\n% twice\n# so, far, so, good\n")),
    "header in a comment": "# " + CLEAN,
    "trailing separators": edited(CLEAN, ("\n", ",\n")),
    "case and spaces": edited(CLEAN, ("date,site", " Date , SITE"), ("-01,Zürich", "-01, zÜRICH ")),
    "full stop after a label": edited(CLEAN, ("-31,New York", "-31,New York.")),
    "title": "Sales, by site\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-01\nRows,4\n\n" + CLEAN,
    "groups above the header": "When,Where,What,\n" + CLEAN,
    "units below the header": edited(CLEAN, ("units\n", "units\n,,[EUR],[1]\n")),
    "units without brackets": edited(CLEAN, ("units\n", "units\nYYYY-MM-DD,Name of the town,EUR,10^3 t\n")),
    "flags": edited(CLEAN, ("987.25", "987.25*"), (",7\n", ",7 #\n")),
    "total": CLEAN + "Total,,3218.25,14257\n",
    "footnote": CLEAN + "\nSource: our own books\n",
    "header repeated": edited(CLEAN, ("12000\n", "12000\ndate,site,price,units\n")),
}


@pytest.mark.parametrize("form", SAME)
def test_file_gives_the_clean_result(save, form):
    assert_clean(save(SAME[form]))


@pytest.mark.parametrize("form", [form for form in SAME if form != "case and spaces"])
def test_file_gives_the_clean_table_with_no_column_named(save, form, recwarn):
    pd.testing.assert_frame_equal(read_table(save(SAME[form])), X.assign(units=Y))


@pytest.mark.parametrize(
    ("form", "note"),
    [("title", "skipped 1 line above"), ("total", 'line 6 ("Total'), ("units below the header", "part of the header")],
)
def test_skipped_lines_are_reported(save, form, note):
    assert note in assert_clean(save(SAME[form]))
    with pytest.warns(UserWarning, match="1 line"):
        read_table(save(SAME[form]))


def test_clean_file_has_no_notes(save):
    assert assert_clean(save(CLEAN)) == ""


def test_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Sales")
    for row in [["Sales"], [], [None, *X.columns, "units"], *([None, *row] for row in X.assign(u=Y).to_numpy())]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert 'read the sheet "Sales"' in assert_clean(tmp_path / "book.xlsx")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"several sheets.*sheet="):
        read_table(tmp_path / "book.xlsx")
    assert_clean(tmp_path / "book.xlsx", sheet="sales")


def test_stored_numbers_are_never_ambiguous(tmp_path):
    frame = pd.DataFrame({"a": [850, 1.125, 2.375], "b": ["1,5", "2,5", "3,5"]})
    frame.to_excel(tmp_path / "book.xlsx", index=False)
    assert read_table(tmp_path / "book.xlsx").to_dict("list") == {"a": [850, 1.125, 2.375], "b": [1.5, 2.5, 3.5]}


def test_parquet_keeps_its_index_of_dates(tmp_path):
    X.assign(units=Y).set_index("date").to_parquet(tmp_path / "data.parquet")
    assert_clean(tmp_path / "data.parquet")


@pytest.mark.parametrize(
    "form",
    [
        *["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d-%b-%y", "%d %B %Y"],
        *["%b %d, %Y", "%A, %d %B %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p"],
    ],
)
def test_spellings_of_a_date(save, form):
    assert column(save, X["date"].dt.strftime(form), "date")[0] == list(X["date"])


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["1949-01", "1949-02"], ["1949-01-01", "1949-02-01"]),
        (["Dec-58", "Jan-01"], ["1958-12-01", "2001-01-01"]),
        (["03/2021", "April 2021"], ["2021-03-01", "2021-04-01"]),
        (["2021Q1", "Q3 2021"], ["2021-01-01", "2021-07-01"]),
        (["2020-W53", "2021-W01"], ["2020-12-28", "2021-01-04"]),
        (["202103", "202104"], ["2021-03-01", "2021-04-01"]),
        (["44259", "44259.5"], ["2021-03-04 00:00", "2021-03-04 12:00"]),
        (["2021-03-28 01:30+01:00", "2021-03-28 03:30+0200"], ["2021-03-28 00:30Z", "2021-03-28 01:30Z"]),
    ],
)
def test_months_quarters_weeks_and_zones(save, cells, dates):
    assert column(save, cells, "date")[0] == list(pd.to_datetime(dates))


def test_ambiguous_dates_name_the_option_that_settles_them(save):
    cells = ["03/04/2021", "05/04/2021"]
    with pytest.raises(
        InputError, match=r'line 2.*03 April 2021 \(`date_order="dmy"`\) or 04 March 2021 \(`date_order="m'
    ):
        column(save, cells)
    assert column(save, cells, date_order="dmy")[0] == list(pd.to_datetime(["2021-04-03", "2021-04-05"]))
    assert column(save, cells, date_order="mdy")[0] == list(pd.to_datetime(["2021-03-04", "2021-05-04"]))


def test_ambiguous_numbers_name_the_option_that_settles_them(save):
    with pytest.raises(InputError, match=r'1.200 \(`decimal="."`\) or 1200 \(`decimal=","`\)'):
        column(save, ["1.200", "3.450"])
    assert column(save, ["1.200", "3.450"], decimal=",")[0] == [1200, 3450]
    assert column(save, ["1.200", "3.450"], decimal=".")[0] == [1.2, 3.45]
    with pytest.raises(InputError, match="`decimal="):
        read_table(save("a,b\n1,7\n2,1.200\n"))
    values, notes = column(save, ["1,200", "3,450"])
    assert values == [1.2, 3.45]
    assert "`decimal=" in notes


def test_currency_is_read_and_reported(save):
    values, notes = column(save, ["$1,200.50", "-$3.00"])
    assert values == [1200.5, -3]
    assert 'without the unit "$"' in notes


@pytest.mark.parametrize("month", ["12", "Dec", "december"])
@pytest.mark.parametrize("x", [None, ["year", "month"], "date"])
def test_year_and_month_become_one_date(save, month, x):
    january = "1" if month == "12" else "Jan"
    inputs, _, _ = load_xy(save(f"Year,Month,y\n1999,{month},1.5\n2000,{january},2.5\n"), "y", x)
    assert inputs.to_dict("list") == {"date": list(pd.to_datetime(["1999-12-01", "2000-01-01"]))}


def test_year_and_month_of_a_trial_stay_numbers(save):
    assert list(read_table(save("year,month,y\n1,3,1.5\n2,18,2.5\n"))) == ["year", "month", "y"]


@pytest.mark.parametrize(
    "word", ["", "NA", "n/a", "NaN", "null", "None", "#N/A", "#DIV/0!", "?", "-", "-99.99", "-999"]
)
def test_missing_values_are_dropped_and_counted(save, word):
    values, notes = column(save, [word, "315.7", word, "317.4"])
    assert values == [315.7, 317.4]
    assert 'dropped 2 of 4 rows for a missing value (2 in "v"), on lines 2, 4' in notes


def test_missing_values_in_columns_that_are_not_used_drop_nothing(save):
    x, _, notes = load_xy(save("a,b,c,y\n1,,03/04/2021,5\n2,3,04/04/2021,6\n"), "y", ["a"])
    assert (len(x), notes) == (2, [])


def test_subtotals_are_pointed_out(save):
    assert 'missing="Total"' in column(save, ["north", "Total", "south", "Total", "west"])[1]


def test_peptide_na_is_a_sequence_and_the_label_na_is_missing(save):
    assert column(save, ["GLWSK", "NA", "NAN", "AKK", "NULL", "WW"])[0] == ["GLWSK", "NA", "NAN", "AKK", "NULL", "WW"]
    labels, notes = column(save, ["YES", "NO", "NA", "YES"])
    assert labels == ["YES", "NO", "YES"]
    assert '`keep="NA"`' in notes
    assert column(save, ["EU", "NA", "EU"], keep="NA")[0] == ["EU", "NA", "EU"]


def test_text_option_keeps_case_and_leading_zeros(save):
    assert '`text="v"`' in column(save, ["AA", "Aa", "aa"])[1]
    assert column(save, ["AA", "Aa", "aa"], text="v")[0] == ["AA", "Aa", "aa"]
    assert column(save, ["007", "7"], text="v")[0] == ["007", "7"]


def test_fasta_with_wrapped_lines(save):
    table = read_table(save(">p1 first one\nglw\nSK*\n\n>p2\nNA\n", "p.fa"))
    assert table[["id", "sequence"]].to_dict("list") == {"id": ["p1", "p2"], "sequence": ["GLWSK", "NA"]}
    assert table["description"][0] == "first one"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v\n1,5\n2,5\n", {"v": [1.5, 2.5]}),
        ("start date\n1 Jan 2021\n", {"start date": [pd.Timestamp("2021-01-01")]}),
        ("city\nNew York\nLos Angeles\n", {"city": ["New York", "Los Angeles"]}),
        ("a b\n1,5 2,5\n3,5 4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("a b\n1 200\n2 300\n", {"a": [1, 2], "b": [200, 300]}),
        ("word,kind\ncat,noun\nrun,verb\n", {"word": ["cat", "run"], "kind": ["noun", "verb"]}),
        ('a,b\n1,"two\n# lines"\n2,x\n', {"a": [1, 2], "b": ["two # lines", "x"]}),
        ("a,b\n#f00,1\n#0f0,2\n", {"a": ["#f00", "#0f0"], "b": [1, 2]}),
        (",a\n0,5\n1,6\n", {"a": [5, 6]}),
        ("a,b\nTRUE,1\nfalse,2\n", {"a": [True, False], "b": [1, 2]}),
    ],
)
def test_small_layouts(save, text, expected, recwarn):
    assert read_table(save(text)).to_dict("list") == expected


def test_columns_named_by_numbers(save):
    path = save("400,410,kind\n0.1,0.2,a\n0.3,0.4,b\n")
    assert list(load_xy(path, "kind")[0]) == ["400", "410"]
    assert list(read_table(path, header=1)) == ["400", "410", "kind"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows of data"),
        ("a,y\n", {}, "no rows of data"),
        ("1,2\n3,4\n", {}, "line 1.*no header.*names="),
        ("1,2\n3,4\n", {"names": ["a", "b", "y"]}, "2 cells for 3 names"),
        ("a,y\n1,2\n2,n.a.\n3,4\n", {}, 'line 3: column "y" holds "n.a.", which is not a number.*missing="n.a."'),
        ("a,y\n1,about 2\n2,3\n3,4\n", {}, 'line 2: column "y" holds "about 2"'),
        ("a,y\nabout 1,2\n2,3\n3,4\n", {}, 'line 2: column "a" holds "about 1"'),
        ("a,y\nnorth,n.d.\nsouth,3\nwest,4\n", {}, 'line 2: column "y" holds "n.d."'),
        ("a,y\n1,2\n2,3\n3,4\nabout 4,5\n", {}, 'line 5: column "a" holds "about 4"'),
        ("a,y\n1,2\n2,1,200\n3,4\n", {}, "line 3: 3 cells for 2 names"),
        ("a,b,y\n1,2,3\n2,3,4\n3,4", {}, "line 4: 2 cells for 3 names"),
        ('a,y\n1,"x\n2,z\n', {}, "line 2: a quotation mark"),
        ("a;y\n1;1.5\n2;2,5\n", {}, "one decimal mark"),
        ("a;y\n1;1.5\n", {"decimal": ","}, "not a number under `decimal="),
        ("a,y\n1,2\n2,inf\n", {}, "line 3.*cannot be fitted"),
        ("a,y\n2021-02-01,1\n2021-02-30,2\n2021-03-01,3\n", {}, "line 3.*not a date"),
        ("a,y\n13/01/2021,1\n01/13/2021,2\n", {}, "not a date like the others"),
        ("a,y\n2021-02-01 10:00Z,1\n2021-02-01 11:00,2\n", {}, "line 3.*no time zone"),
        ("year,month,y\n2020,1,1\n2020,2,1\n2020,13,1\n", {}, 'line 4: year "2020", month "13" is not a date'),
        ("a,y\n1,\n,2\n", {}, "every row has a missing value"),
        ("a,yy\n1,2\n", {}, 'Unknown column "y". Did you mean "yy"'),
        ("y\n1\n2\n", {}, 'no column besides "y"'),
        ("a,y\n1,2\n", {"x": ["a", "Y"]}, "cannot also be an input"),
        ("a,y\n1,2\n", {"seperator": ";"}, 'Did you mean "separator"'),
        ("a,y\n1,2\n", {"separator": ";;"}, "one character"),
        ("a,y\n1,2\n", {"encoding": "klingon"}, "Unknown encoding"),
        ("a,y\n1,2\n", {"timezone": "Europe/Pari"}, 'Did you mean "Europe/Paris"'),
        ("a,y\n1,2\n", {"time": "y"}, "Unknown input column for the time"),
        ("a,y\n1,2\n", {"number": "b"}, 'Unknown column "b"'),
        ("a,y\n1,2\n", {"header": 9}, "past the end"),
        ("a,y\n1," + "A" * 100_001, {}, "limit of 100,000 characters"),
        ("a,y\n1," + "A" * 200_000, {}, "limit of 100,000 characters"),
        (b"PK\x03\x04 cut short", {}, "not a readable .xlsx"),
        (b"PAR1\0 cut short", {}, "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0", {}, "old .xls"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "Cannot read"),  # The bytes are in the test's name.
        (np.random.default_rng(0).bytes(3000), {}, "not text"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_file_gets_an_error_with_the_place_and_the_cause(save, content, options, message):
    with pytest.raises(InputError, match=message):
        load_xy(save(content), "y", **options)


def test_absent_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*No such file"):
        read_table(tmp_path / "absent.csv")


def test_limits_apply_after_decompression(save, monkeypatch):
    path = save(gzip.compress(b"a,y\n" + b"1,2\n" * 1000))
    monkeypatch.setattr(_table, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 cells"):
        read_table(path)
    monkeypatch.setattr(_sources, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=r"limit of 0\.001 MB"):
        read_table(path)


def test_new_inputs_take_the_names_and_labels_of_the_training_data(save):
    x, whole, notes = load_like(
        save("PRICE,Site,other,Year,Month\n5,new  york,?,2022,2\n6,NA,?,2022,3\n,Bern,?,2022,4\n"), X
    )
    assert x.to_dict("list") == {
        "date": list(pd.to_datetime(["2022-02-01", "2022-03-01"])),
        "site": ["New York", "NA"],
        "price": [5, 6],
    }
    assert 'has not seen: "Bern", "NA"' in notes[1]
    assert "left empty the results of 1 of 3 rows" in notes[2]
    assert list(whole) == ["date", "price", "site", "other", "Year", "Month"]
    assert list(whole["Month"]) == ["2", "3", "4"]
    with pytest.raises(InputError, match='"date" holds numbers, but the fit had dates'):
        load_like(save("date,site,price\n2022.5,Bern,1\n"), X)


def test_new_durations_are_read_as_the_training_data_had_them(save):
    like = pd.DataFrame({"lap": pd.to_timedelta([50, 90], unit="s")})
    assert load_like(save("lap\n0:01:05\n"), like).x["lap"].tolist() == [pd.Timedelta(seconds=65)]
    with pytest.raises(InputError, match="holds numbers, but the fit had durations"):
        load_like(save("lap\n65\n"), like)


def test_new_inputs_keep_their_empty_rows_in_place(save):
    x, whole, _ = load_like(save("Prices\n\nprice,b\n,\n1,a\n\n,\n3,c\n,\n"), X[["price"]])
    assert whole["price"].fillna(0).tolist() == [0, 1, 0, 3]
    assert list(whole.loc[x.index, "b"]) == ["a", "c"]


STATION = """\
Hill Farm
Location: 450900E 207200N, Lat 51.761 Lon -1.262, 63 metres amsl
Values that were estimated carry a star.
Where more than 2 days of a month are missing, the value is ---.
Sunshine from the automatic sensor carries a #, and the rest is from a glass sphere.
   yyyy  mm   tmax    tmin      af    rain     sun
              degC    degC    days      mm   hours
   2020  10   14.1     7.9       0   185.3     ---
   2020  11   12.0*    5.8       3    49.7     ---
   2020  12    8.1    -2.7*      ---  90.1    48.2#
   2021   1    6.4     1.0      13   101.5    50.3#  Provisional
   2021   2    9.0     2.6       8    60.0    77.0#  Provisional
"""


@pytest.mark.parametrize("text", [STATION, STATION + "Site closed\n", STATION.replace("48.2#", "48.2#  Not checked")])
def test_station_file_with_prose_units_flags_and_remarks(save, text):
    with pytest.warns(InputNote) as notes:
        table = read_table(save(text))
    assert table.fillna(-1).to_dict("list") == {
        "date": list(pd.date_range("2020-10", periods=5, freq="MS")),
        "tmax": [14.1, 12, 8.1, 6.4, 9],
        "tmin": [7.9, 5.8, -2.7, 1, 2.6],
        "af": [0, 3, -1, 13, 8],
        "rain": [185.3, 49.7, 90.1, 101.5, 60],
        "sun": [-1, -1, 48.2, 50.3, 77],
    }
    said = " ".join(str(note.message) for note in notes)
    assert '"tmax" has 1 value flagged "*"' in said
    assert '"sun" has 3 values flagged "#"' in said
    assert "words after the values" in said
    assert list(load_xy(save(text), "tmax", "date")[1]) == list(table["tmax"])


def test_row_of_units_with_the_pattern_of_the_date(save):
    text = (
        "Year, Month, Day,     Extent, Source Data\n"
        "YYYY,    MM,  DD, 10^6 sq km, The files that each value came from\n"
        "1978,    10,  26,     10.231, a.bin\n"
        "1978,    10,  28,     10.420, b.bin\n"
    )
    x, y, _ = load_xy(save(text), "Extent", "date")
    assert (list(x["date"].astype(str)), list(y)) == (["1978-10-26", "1978-10-28"], [10.231, 10.42])


def test_number_option_reads_durations_as_seconds_and_no_number_as_a_date(save):
    assert column(save, ["1:05:30", "26:00:00.5", "1 days 00:00:01"], number="v")[0] == [3930, 93600.5, 86401]
    assert column(save, ["202103", "202104"], "time", number="time")[0] == [202103, 202104]


def test_stars_of_a_rating_are_not_flags(save):
    assert column(save, ["3*", "5*", "3*"]) == (["3*", "5*", "3*"], "")


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Denver", "America/Santiago", "Asia/Kolkata", "UTC"])
def test_times_with_offsets_keep_their_instant_and_their_local_clock(save, zone):
    times = pd.date_range("2021-01-01", "2021-12-31", freq="17h", tz=zone)
    found = pd.DatetimeIndex(column(save, times)[0])
    assert (found == times).all()
    assert (found.tz_localize(None) == times.tz_localize(None)).all()
    assert (found[-1] + pd.Timedelta(days=200)).utcoffset() == (times[-1] + pd.Timedelta(days=200)).utcoffset()


def test_offsets_of_no_one_zone_become_utc(save):
    times, notes = column(save, ["2021-03-01 12:00+09:00", "2021-03-01 12:00-05:00"])
    assert list(map(str, times)) == ["2021-03-01 03:00:00+00:00", "2021-03-01 17:00:00+00:00"]
    assert "`timezone=`" in notes


def test_timezone_option_and_parquet_name_the_zone(save, tmp_path):
    noon = pd.Timestamp("2021-07-01 12:00", tz="Europe/Paris")
    for cell in ("2021-07-01 12:00", "2021-07-01 10:00Z"):
        (found,), _ = column(save, [cell], timezone="Europe/Paris")
        assert (found, str(found.tz)) == (noon, "Europe/Paris")
    assert "skip or repeat the time in 1 row" in column(save, ["2021-10-31 02:30"], timezone="Europe/Paris")[1]
    pd.DataFrame({"at": [noon]}).to_parquet(tmp_path / "t.parquet")
    assert str(read_table(tmp_path / "t.parquet")["at"].dt.tz) == "Europe/Paris"


def test_new_times_are_put_on_the_clock_of_the_fit(save):
    zoned = pd.DataFrame({"at": pd.date_range("2021-01-01", periods=2, tz="Asia/Tokyo")})
    x, _, notes = load_like(save("at\n2021-03-04\n"), zoned)
    assert str(x["at"].iloc[0]) == "2021-03-04 00:00:00+09:00"
    assert "read in that of the training data, Asia/Tokyo" in notes[0]
    path = save("at\n2021-03-04 09:00+09:00\n")
    assert (str(load_like(path, zoned).x["at"].dt.tz), load_like(path, zoned).notes) == ("Asia/Tokyo", [])
    x, whole, notes = load_like(path, X[["date"]].set_axis(["at"], axis=1))
    assert (str(x["at"].iloc[0]), str(whole["at"].iloc[0])) == ("2021-03-04 09:00:00", "2021-03-04 09:00:00+09:00")
    assert "as the clock shows them" in notes[-1]


def test_reading_does_not_import_jax(save):
    code = "import sys, gpzoo; gpzoo.read_table(sys.argv[1]); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, save(CLEAN)], check=False).returncode == 0


@pytest.mark.parametrize(
    ("file", "names", "y", "rows", "first"),
    [
        ("co2_mm_mlo.csv", None, "average", 787, ("1958-03-01", 315.70)),
        ("monthly_in_situ_co2_mlo.csv", None, "CO2", None, ("1958-03-01", 315.71)),
        ("co2_mm_mlo_2015.txt", "year month t ppm filled trend days", "ppm", 682 - 7, ("1958-03-01", 315.71)),
        ("co2_mm_mlo_2026.txt", "year month t ppm trend days sd unc", "ppm", 821, ("1958-03-01", 315.71)),
        ("co2_weekly_mlo.txt", "year month day t ppm days a b c", "ppm", 2727 - 20, ("1974-05-19", 333.37)),
        ("co2_daily_mlo.csv", "year month day t ppm", "ppm", 15835, ("1974-05-19", 333.46)),
    ],
)
def test_files_of_noaa_and_scripps(reference_data, file, names, y, rows, first):
    path = reference_data / "raw" / file
    if rows is None:
        data = [line.split(",") for line in path.read_text(encoding="utf-8").splitlines() if line[:4].isdigit()]
        rows = sum(float(cells[4]) > 0 for cells in data)
    x, ppm, _ = load_xy(path, y, "date", names=names and names.split())
    assert (len(ppm), x["date"][0], ppm[0]) == (rows, pd.Timestamp(first[0]), first[1])
    assert ppm.between(310, 440).all()
    assert x["date"].is_monotonic_increasing


def test_table_with_one_row_a_year_is_refused_with_the_reason(reference_data):
    with pytest.raises(InputError, match="a column for each month"):
        read_table(reference_data / "raw" / "maunaloa.co2")


def test_fasta_files_of_modlamp_and_scop(reference_data):
    assert len(read_table(reference_data / "raw" / "modlamp_test.fasta")) == 51
    x, y, _ = load_xy(reference_data / "raw" / "scop_1.1.test.fasta", "id")
    assert (list(x), len(y), y.sum()) == (["sequence"], 1235, 8)
