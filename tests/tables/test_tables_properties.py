"""The reader returns the table that was written, or raises InputError."""

import csv
import datetime
import io
import warnings

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpzoo import InputError, read_table

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)

# No number is a run of nines, and no label spells "missing": the reader is meant to reinterpret those.
INTEGERS = st.integers(-(10**7), 10**7).filter(lambda value: "99" not in str(value))
VALUES = {
    "count": INTEGERS,
    "price": INTEGERS.filter(lambda value: value % 10 != 9 and value % 10 != 1).map(lambda value: value / 1000),
    "when": st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)).map(pd.Timestamp),
    "place": st.sampled_from(["Zürich", "New York", "a, b", "c;d", 'the "Hub"', "x", "café", "no. 5 shed"]),
}


@st.composite
def saved_tables(draw):
    names = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, unique=True))
    size = draw(st.integers(1, 8))
    table = {name: draw(st.lists(VALUES[name], min_size=size, max_size=size)) for name in names}
    separator = draw(st.sampled_from(",;\t"))
    point, group = draw(st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]))
    # With nothing else to go by, 1.234 has a decimal point unless semicolons separate the cells, and 1,234 has a
    # decimal comma if they do. A file against both conventions needs `decimal`.
    assume(group != ("," if separator == ";" else "."))
    form, order = draw(
        st.sampled_from([("%Y-%m-%d", "ymd"), ("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy"), ("%d %b %Y", "dmy")])
    )

    def cell(name, value):
        if name in ("count", "price"):
            return f"{value:,.{4 if name == 'price' else 0}f}".translate({ord("."): point, ord(","): group})
        return value.strftime(form) if name == "when" else value

    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=separator,
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    if len(names) > 1:
        writer.writerows(draw(st.sampled_from([[], [["Our figures"], []], [["# a comment"]]])))
    writer.writerow(names)
    writer.writerows(zip(*([cell(name, value) for value in values] for name, values in table.items()), strict=True))
    data = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return table, data, {"separator": separator, "decimal": point, "date_order": order}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_bytes(data, **options):
        path.write_bytes(data)
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            return read_table(path, **options), " ".join(str(note.message) for note in notes)

    return read_bytes


@pytest.mark.slow
@seeded
@given(saved_tables())
def test_reader_returns_the_table_that_was_written_or_raises(read, saved):
    table, data, options = saved
    assert read(data, **options)[0].to_dict("list") == table
    try:
        found, _ = read(data)
    except InputError as error:
        assert error.remedies, "the message names no option"  # noqa: PT017
    else:
        assert found.to_dict("list") == table


@pytest.mark.slow
@seeded
@given(
    st.lists(
        st.sampled_from([*'\n\n\n,,;\t "#>-./:e1290aé\0', "year", "month", "NA", "2021", "Jan", "Total"]), max_size=40
    ),
    st.sampled_from([{}, {"header": 2}, {"names": ["a", "b"]}, {"separator": " "}, {"decimal": ","}]),
)
def test_any_text_gives_a_table_or_an_input_error(read, pieces, options):
    try:
        table, _ = read("".join(pieces).encode(), **options)
    except InputError:
        return
    assert len(table) > 0
    assert table.columns.is_unique
