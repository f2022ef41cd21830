from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imputo.errors import InvalidInputError
from imputo.io.json.reader import table_from_rows
from imputo.parsing.marks import mark_evidence
from imputo.parsing.number_column import NumberColumn
from imputo.schema.detection.types import each_typed, type_column
from imputo.schema.options import ColumnOptions
from imputo.tables.cells import TEXT
from tests.samples import read


def column(cells, name="x", **options):
    return type_column(table_from_rows([{name: cell} for cell in cells]), name, ColumnOptions(**options))


def codes(typed):
    return [notice.code for notice in typed.notices]


@pytest.mark.parametrize(
    ("cells", "kind", "gaps", "warnings"),
    [
        ([1, 2.0, None, "3"], "integer", 1, []),
        (["-.5", "***", "NA", "1e3", "#N/A", "null", "?", "NaN", "None", "-"], "number", 8, []),
        (["12%", "3.5 %"], "number", 0, []),
        (["007", "012", "007"], "category", 0, []),
        (["1.5", "05", "1.5"], "number", 0, []),
        ([10**18, 10**18 + 1, 10**18], "category", 0, []),
        (["TRUE", False, "?", "None"], "boolean", 2, []),
        (["Yes", "no", " YES", "N/A"], "boolean", 1, []),
        (["Y", "N"], "boolean", 0, []),
        (["t", "f"], "boolean", 0, []),
        ([0, 1, None], "boolean", 1, []),
        ([0, 0, 0], "integer", 0, []),
        (["M", "F"], "category", 0, []),
        (["F", "F"], "category", 0, []),
        (["yes", "no", "unknown"], "category", 0, []),
        (["DE", "NA", "FR", "DE"], "category", 0, []),
        (["A", "B", "AB", "O", "NA", "A"], "category", 1, []),
        (["D", "NA", "GB", "CH", "NL", "USA", "D"], "category", 0, []),
        (["EMEA", "NA", "APAC", "NA"], "category", 0, []),
        (["mild", "None", "NA", "mild", "***", "?", "-"], "category", 3, []),
        (["*", "***", "**", "*"], "category", 0, []),
        (["Male", "male ", "MALE", "Female"], "category", 0, ["merged_spellings"]),
        ([f"order-{number}" for number in range(50)], "text", 0, ["not_used"]),
        ([f"level {number % 400}" for number in range(800)], "category", 0, []),
        ([[1], {"a": 2}], "text", 0, ["not_used"]),
        ([*range(50), "few", "n/a"], "text", 1, ["mixed_column"]),
        ([*range(50), "<5", "n/a"], "integer", 1, ["censored_numbers"]),
        ([1.5, 2.5, 1.5, 2.5, "inf"], "text", 0, ["mixed_column"]),
        ([1, 2, 3] * 9 + ["three"], "category", 0, ["mixed_column"]),
        (["2024-01-01T10:00:00+02:00", "2024-01-02 11:00"], "datetime", 0, []),
        ([20240131, 20240229], "datetime", 0, []),
        ([20240131, 20240299], "integer", 0, []),
        ([45321, 45400], "integer", 0, ["possible_dates"]),
        (["01/02/2024", "03/04/2024"], "text", 0, ["ambiguous_date"]),
        (["24-01-15", "24-02-16"], "text", 0, ["ambiguous_date"]),
        ([f"2024-01-{day}" for day in range(10, 30)] + ["soon"], "text", 0, ["mixed_column"]),
        (["1.2.10", "1.3.11", "1.2.10"], "category", 0, []),
        (["None", 1, 2], "integer", 1, ["ambiguous_gap_marker"]),
        (["None", "Unknown", "None"], "category", 0, []),
        (["2024-02-10", "2024-02-30", *["2024-03-01"] * 9], "text", 0, ["mixed_column"]),
        ([1, 2, 3, -999], "integer", 0, ["possible_gap_marker"]),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("copies", [1, 20])  # long columns are read by other code
def test_types_and_gaps(cells, kind, gaps, warnings, copies):
    copies = 1 if warnings == ["not_used"] else copies
    typed = column(cells * copies)
    assert (typed.column.type, typed.missing_count, codes(typed)) == (kind, gaps * copies, warnings)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("id", range(100, 130), "text"),
        ("PassengerId", range(1, 9), "text"),
        ("RESPONDENTID", range(9000, 9900, 70), "text"),
        ("rowid", range(1, 9), "text"),
        ("Unnamed: 0", range(9), "text"),
        ("Invoice No.", range(1000, 1300, 7), "text"),
        ("respondent", range(1, 40), "text"),
        ("store_id", [3, 8, 21] * 9, "category"),
        ("Year", range(1880, 2019), "integer"),
        ("column_1", range(1990, 2020), "integer"),
        ("day", range(1, 40), "integer"),
        ("time_index", range(40), "integer"),
        ("t", range(40), "integer"),
        ("paid", range(100, 900, 9), "integer"),
        ("house number", [1, 5, 5, 9, 12, 40], "integer"),
    ],
)
def test_identifiers_are_told_from_time_indices_and_measures(name, cells, kind):
    assert column(cells, name).column.type == kind


@pytest.mark.parametrize(
    ("cells", "moment"),
    [
        (["2024-02-29", "2023-12-01"], (2024, 2, 29)),
        (["29/02/2024", "01/12/2023"], (2024, 2, 29)),
        (["2/29/2024", "12/1/2023"], (2024, 2, 29)),
        (["2/29/24", "12/1/87"], (2024, 2, 29)),
        (["01.02.2024", "03.04.2024"], (2024, 2, 1)),
        (["2024/02/29", "2023/12/01"], (2024, 2, 29)),
        (["29 Feb 2024", "1 May 2023"], (2024, 2, 29)),
        (["29FEB2024", "01MAY2023"], (2024, 2, 29)),
        (["May 3, 2024", "December 1, 2023"], (2024, 5, 3)),
        ([20240229, 20231201], (2024, 2, 29)),
        (["2024-02", "2023-12"], (2024, 2, 1)),
        (["Feb 2024", "Dec 2023"], (2024, 2, 1)),
        (["2024-02-29 13:45", "2023-12-01 00:07"], (2024, 2, 29, 13, 45)),
        (["2024-02-29T13:45:10.000Z", "2023-12-01T00:00:00.000Z"], (2024, 2, 29, 13, 45, 10)),
        (["2024-02-29T13:45:00+05:30", "2023-12-01T00:00:00+05:30"], (2024, 2, 29, 8, 15)),
        (["2/29/2024 1:45 PM", "12/1/2023 12:05 AM"], (2024, 2, 29, 13, 45)),
        (["13:45:10", "00:07:00"], (1970, 1, 1, 13, 45, 10)),
    ],
    ids=str,
)
def test_dates_are_read_right_and_written_as_they_came(cells, moment):
    typed = column(cells)
    assert typed.column.in_seconds(typed.values)[0] == datetime(*moment, tzinfo=UTC).timestamp()
    assert typed.column.cells(typed.values) == cells


def test_day_numbers_with_a_time_of_day_are_pointed_out_under_the_name_of_a_time():
    assert [codes(column([45352.41, 45353.52], name)) for name in ("StartDate", "price")] == [["possible_dates"], []]


def test_declarations_settle_what_is_ambiguous():
    assert np.diff(column(["01/02/2024", "03/02/2024"], day_first=True).values) == 2
    assert column([1, 2, 0, -999, "-999.0"], gap_markers=[-999, 0]).missing_count == 3
    assert column([*range(50), "refused"], gap_markers=["refused"]).column.type == "integer"
    assert column(["mild", "NA"], not_gaps=["NA"]).missing_count == 0
    assert column(["DE", "NA"], gap_markers=["NA"]).missing_count == 1
    assert column(["007", "012"], type="integer").values.tolist() == [7, 12]
    assert column([0, 1], max=1).column.type == column(range(30), "id", type="integer").column.type == "integer"
    with pytest.raises(InvalidInputError, match=r"Row 1.*Set day_first"):
        column(["01/02/2024"], type="datetime")


@pytest.mark.parametrize(("name", "gaps"), [("state", 1), ("country", 0)])
def test_na_among_codes_is_pointed_out_where_the_file_uses_it_for_gaps(name, gaps):
    [_, typed] = each_typed(read(f"mass,{name}\n1.5,CA\nNA,DE\n2.5,NA\n3.5,CA\n"), {})
    assert (typed.missing_count, codes(typed)) == (gaps, ["ambiguous_gap_marker"])


WRITTEN = st.from_regex(r" ?[-+(]?[$ ]?[0-9]{0,4}([.,' ][0-9]{1,4}){0,2}(e-?[0-9]{1,3})?[)%$ ]?", fullmatch=True)


@given(st.lists(WRITTEN, min_size=1, max_size=20), st.sampled_from([".", ",", None]), st.sampled_from(["", "$", "%"]))
def test_reading_many_numbers_at_once_equals_reading_each(texts, mark, unit):
    numbers = NumberColumn("x", "number", ["0"], mark, None, unit)
    at_once = numbers.lenient_values(pa.array(texts * 40, TEXT))[: len(texts)]
    np.testing.assert_array_equal(at_once, numbers.lenient_values(texts))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("1,5", ","),
        ("0,123", ","),
        ("1.234,5", ","),
        ("1.234.567", ","),
        ("$1,234.50", "."),
        ("1234.567", "."),
        ("1,234", ""),
    ],
)
def test_one_cell_far_down_shows_the_decimal_mark(text, shown):
    assert mark_evidence(pa.array(["7"] * 100 + [text], TEXT)).shown == mark_evidence([text]).shown == shown
