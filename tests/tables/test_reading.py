import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imputo.errors import ImputoError, InvalidInputError, TooLargeError
from imputo.tables.column_types import ColumnOptions, type_columns
from imputo.tables.json_rows import table_from_rows
from tests.samples import read

CLEAN = "town,price,day\nKöln,1250.5,2024-01-13\nLiège,,2024-02-01\nKöln,-3.25,\nLiège,7,2024-03-02\n"


def meaning(table):
    return [(t.column.name, t.column.type, np.nan_to_num(t.values, nan=-1).tolist()) for t in type_columns(table, {})]


def column(*cells, **options):
    return type_columns(table_from_rows([{"x": cell} for cell in cells]), {"x": ColumnOptions(**options)})[0]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1250.5", "\uff11\uff12\uff15\uff10.5"),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Prices, by town\n\n" + CLEAN,
        "Prices,,\n,,\n" + CLEAN,
        "# exported\n# by a tool\n" + CLEAN,
        CLEAN.replace("1250.5", '"$1,250.50"').replace("-3.25", "($3.25)"),
        CLEAN.replace(",,", ",N/A,").replace(",\n", ",-\n"),
        CLEAN.replace("2024-01-13", "13/01/2024").replace("2024-02-01", "1/2/2024").replace("2024-03-02", "02/03/2024"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert meaning(read(saved)) == meaning(read(CLEAN))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "Köln,1,2024-01-01,extra\n", "Line 6 has 4 cells"),
        (CLEAN + "Köln,2024-01-01\n", "Line 6 has 2 cells"),
        (CLEAN + 'Köln,"1\nLiège,2,\n', "Line 6 has a stray or unclosed quote"),
        (CLEAN + "Total,1254.25,\n", "row 5, holds totals"),
        ("mass,length\nkg,m\n" + "1,2\n" * 5, "holds units"),
        ("a;b\n1,234;x\n2,500;y\n", "could be 1234 or 1.234"),
        ("a\n1e999\n", "Row 1, column 'a'"),
        (b"PK\x03\x04", "workbook cannot be read"),
        (b"PAR1\x15\x00cut short", "Parquet file cannot be read"),
        (b"\x00\x01\x02\x81", "not text"),
        (" \n", "no table"),
    ],
)
def test_a_broken_or_ambiguous_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        meaning(read(content))


def test_options_settle_what_is_ambiguous():
    assert meaning(read("a;b\n1,234;x\n2,500;y\n", decimal=","))[0][2] == [1.234, 2.5]
    assert list(read("имя,вес\nя,1\n".encode("cp1251"), encoding="cp1251").columns) == ["имя", "вес"]
    assert list(read("10,30\n1,2\n", header=True).columns) == ["10", "30"]
    assert column("01/02/2024", "03/04/2024").notices[0].code == "ambiguous_date"
    assert np.diff(column("01/02/2024", "03/02/2024", day_first=True).values) == 2


def test_a_file_without_a_header_keeps_its_first_row():
    table = read("1,?,a\n2,3.5,b\n")
    assert table.row_count == 2 and [notice.code for notice in table.notices] == ["no_header"]
    assert list(read("country,2019,2020\nFR,1,2\n").columns) == ["country", "2019", "2020"]


def test_another_delimiter_in_every_row_stays_text():
    assert read("n,tags\n" + "1,a;b\n" * 9).cells("tags") == ["a;b"] * 9


def test_one_column_keeps_its_name_and_its_gaps():
    assert read("body mass\n1\n\n3\n").cells("body mass") == ["1", "", "3"]


@pytest.mark.parametrize(
    ("cells", "kind", "gaps"),
    [
        ([1, 2.0, None, "3"], "integer", 1),
        (["-.5", "***", "NA", "1e3"], "number", 2),
        (["007", "012", "007"], "category", 0),
        ([10**18, 10**18 + 1, 10**18], "category", 0),
        (["TRUE", False, "?"], "boolean", 1),
        (["DE", "NA", "FR", "DE"], "category", 0),
        (["mild", "None", "NA", "mild"], "category", 1),
        ([f"order-{number}" for number in range(50)], "text", 0),
        ([*range(50), "<5"], "text", 0),
        ([[1], {"a": 2}], "text", 0),
        (["2024-01-01T10:00:00+02:00", "2024-01-02 11:00"], "datetime", 0),
    ],
)
def test_types_and_gaps(cells, kind, gaps):
    typed = column(*cells)
    assert (typed.column.type, typed.missing_count) == (kind, gaps)


def test_a_sentinel_is_pointed_out_and_can_be_declared():
    assert column(1, 2, 3, -999).notices[0].code == "possible_gap_marker"
    assert column(1, 2, 3, -999, "-999.0", gap_markers=[-999]).missing_count == 2


def test_json_that_would_lose_a_value_is_refused():
    with pytest.raises(InvalidInputError, match="key 'a' twice"):
        read(b'{"rows": [{"a": 1, "a": 2}]}')


def test_too_many_columns_are_refused():
    with pytest.raises(TooLargeError, match="2,000 columns"):
        table_from_rows([{str(row): 1} for row in range(2001)])


@given(st.lists(st.lists(st.text('ab1,;\t"\n #é.'), min_size=3, max_size=3), max_size=8), st.sampled_from(",;\t"))
def test_no_row_vanishes(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([["x", "y", "z"], *rows])
    assert [list(row) for row in zip(*map(read(text.getvalue(), empty_rows="gaps").cells, "xyz"), strict=True)] == rows


@given(st.text('a1,;"\n\r#.-/ ', max_size=40) | st.binary(max_size=20))
def test_any_bytes_are_read_or_refused_in_words(content):
    try:
        table = read(content)
        assert all(len(typed.values) == table.row_count for typed in type_columns(table, {}))
    except ImputoError as error:
        assert str(error).endswith(".")
