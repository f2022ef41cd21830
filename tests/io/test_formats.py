"""xlsx, Parquet and JSON, the limits, and datasets on disk."""

import gzip
import io
import json
import zipfile
from datetime import date, datetime, time

import numpy as np
import pyarrow as pa
import pytest

from imputo.errors import InvalidInputError, SetupError, TooLargeError
from imputo.io.datasets import open_dataset, store_file
from imputo.io.json import reader as json_rows
from imputo.io.reading import read_file
from imputo.tables import limits
from tests.samples import as_parquet, as_xlsx, meaning, read, warning_codes

ROWS = [
    {"town": "Köln", "price": 1250.5, "day": "2024-01-13", "ok": True},
    {"town": "Liège", "price": None, "day": "2024-02-01", "ok": False},
    {"town": "Köln", "price": 7, "day": None, "ok": True},
]
GRID = [list(ROWS[0]), *([r["town"], r["price"], r["day"] and date.fromisoformat(r["day"]), r["ok"]] for r in ROWS)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "a list": json.dumps(ROWS),
    "a body": json.dumps({"name": "x", "rows": ROWS, "seed": 1}, indent=2),
    "absent keys": json.dumps([{name: cell for name, cell in row.items() if cell is not None} for row in ROWS]),
    "NaN": json.dumps(ROWS).replace("null", "NaN"),
    "numbers as text": json.dumps(ROWS).replace("1250.5", '"1.250,5"'),
    "PowerShell's": json.dumps(ROWS, ensure_ascii=False).encode("utf-16"),
    "lines": LINES,
    "lines with blanks": ("\ufeff" + LINES.replace("\n", "\r\n\r\n")),
    "lines through curl -d": LINES.replace("\n", ""),
    "parquet": as_parquet(pa.Table.from_pylist(ROWS)),
    "parquet in groups": as_parquet(pa.Table.from_pylist(ROWS), row_group_size=1),
    "xlsx": as_xlsx(data=GRID),
    "xlsx with a title and margins": as_xlsx(data=[["Prices"], [], *([None, *row] for row in GRID)]),
    "xlsx with blank rows": as_xlsx(data=[*GRID[:2], [], [" "], *GRID[2:]]),
    "xlsx behind notes": as_xlsx(notes=[["Read me"]], data=GRID),
    "xlsx with an error": as_xlsx(data=[[("#N/A" if cell is None else cell) for cell in row] for row in GRID]),
}


@pytest.mark.parametrize("how", SAVED)
def test_every_format_means_the_same(how):
    assert sorted(meaning(read(SAVED[how]))) == [
        ("day", "datetime", [19735, 19754, None]),
        ("ok", "boolean", [0, 1, 0]),
        ("price", "number", [1250.5, None, 7]),
        ("town", "category", [0, 1, 0]),
    ]


def test_json_is_the_same_wherever_its_blocks_end(monkeypatch):
    rows = [{"a": n / 7, "b": 'x"}, {' * (n % 40), "c": [n]} for n in range(200)]
    monkeypatch.setattr(json_rows, "BLOCK", 64)
    for content in (json.dumps({"rows": rows, "seed": 123456789}), "\n".join(map(json.dumps, rows))):
        assert read(content).json_rows == rows
    assert read(json.dumps({"rows": rows, "seed": 123456789})).metadata.fields == {"seed": 123456789}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"rows": [{"a": 1, "a": 2}]}', "key 'a' twice"),
        ('{"rows": [{"a": 1}], "rows": []}', "key 'rows' twice"),
        (LINES + '{"a": }\n', "line 4"),
        (json.dumps(ROWS)[:-1], "not valid JSON"),
        (json.dumps(ROWS) + "[]", "Extra data"),
        (LINES + "5\n", "Row 4 .* no object"),
        ('{"a": [1, 2], "b": [3, 4]}', "no list under rows"),
        ('[{"a": 1}, {"a": Infinity}]', "Row 2, column 'a'"),
        ('[{"a": "\\ud800"}]', "surrogate"),
        ('[{"a": ' + "[" * 40 + "]" * 40 + "}]", "nested more than 32"),
        ('[{"a": ' + "[" * 100_000, "nested more than 32"),
        ('[{"a": ' + "9" * 5000 + "}]", "too many digits"),
        (b"PAR1\x15\x00cut short", "Parquet file cannot be read"),
        (as_xlsx(data=GRID)[:-200], "workbook cannot be read"),
        (as_xlsx(data=[]), "holds no table"),
        (as_xlsx(data=[["a", "b"], [1, "=A2*2"]]), "B2 has a formula without a saved value"),
        (as_xlsx(data=[["a"], *[[1]] * 300, [1, "stray"]]), "Row 302 has 2 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_broken_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(content)


def test_a_sheet_is_chosen_by_name_or_by_the_models_columns():
    content = as_xlsx(first=[["x", "y"], [1, 2], [3, 4]], second=GRID)
    assert read(content).read_as["sheet"] == "first" and warning_codes(read(content)) == {("other_sheets", None)}
    assert read(content, sheet="Second").read_as["sheet"] == read(content, known=["town"]).read_as["sheet"] == "second"
    with pytest.raises(InvalidInputError, match="'first', 'second'"):
        read(content, sheet="third")


def test_xlsx_cells_are_read_as_they_show():
    def dress(workbook):
        workbook["data"].merge_cells("A2:A3")
        workbook["data"]["B2"].number_format = "00000"

    rows = [["group", "zip", "at", "clock"], ["a", 501, datetime(2024, 1, 2, 3, 4), time(9, 30)], [None, 20095]]
    table = read(as_xlsx(dress, data=rows))
    assert (table.cells("group"), table.cells("zip")) == (["a", "a"], ["00501", 20095])
    assert (table.cells("at")[0], table.cells("clock")[0]) == ("2024-01-02 03:04:00", "09:30:00")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "x," * 2000 + "x\n" + "1," * 2000 + "1\n", "2,000 columns"),
        (lambda: json.dumps([{str(row): 1} for row in range(2001)]), "2,000 columns"),
        (lambda: "a,b\n1," + "x" * 1_000_001 + "\n", "Line 2.*1,000,000 characters"),
        (lambda: json.dumps([{"a": "x" * 1_000_001}]), "Row 1, column 'a'.*1,000,000 characters"),
        (lambda: "a,b\n1,2,3\n" + "\n" * 101_000_000, "100,000,000 lines"),
        (lambda: as_parquet(pa.table({"a": ["x" * 1_000_001]})), "1,000,000 characters"),
        (lambda: as_parquet(pa.table({"a": pa.nulls(100_000_001)})), "100,000,000 rows"),
        (
            lambda: as_parquet(
                pa.table({"a": pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 10**6])}), store_schema=False
            ),
            "unpacks",
        ),
    ],
)
def test_a_table_past_a_limit_is_refused(make, cause):
    with pytest.raises(TooLargeError, match=cause):
        read(make())


def test_unpacking_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 5000)
    for content in (gzip.compress(b"a\n" * 5000), as_xlsx(data=GRID)):
        with pytest.raises(TooLargeError, match="unpacks"):
            read(content)


def test_a_request_is_refused_before_it_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr(limits, "MOST_REQUEST_CELLS", 100)
    with pytest.raises(TooLargeError, match="bulk job"):
        read_file(io.BytesIO(b"a,b\n" + b"1,2\n" * 30_000 + b"never,read,at,all\n"), is_request=True)


@pytest.fixture
def stored(tmp_path):
    def store(content):
        (tmp_path / "sent").write_bytes(content.encode() if isinstance(content, str) else content)
        return store_file(tmp_path / "sent", tmp_path / "stored"), open_dataset(tmp_path / "stored")

    return store


@pytest.mark.parametrize("how", ["a body", "parquet", "xlsx"])
def test_a_stored_table_has_the_cells_that_were_sent(stored, how):
    (summary, table), sent = stored(SAVED[how]), read(SAVED[how])
    assert {name: table.cells(name) for name in table.columns} == {name: sent.cells(name) for name in sent.columns}
    assert summary.columns[1] == {"name": "price", "type": "number", "missing_count": 1}
    assert table.metadata.layout == sent.metadata.layout


def test_a_stored_table_is_judged_by_all_its_chunks(stored):
    rows = [{"n": n % 50, "code": str(n % 7)} for n in range(3000)] + [{"n": 0.5, "code": "007", "late": 1}]
    summary, table = stored(json.dumps(rows))
    assert [tuple(column.values()) for column in summary.columns] == [
        ("n", "number", 0),
        ("code", "category", 0),
        ("late", "integer", 3000),
    ]
    assert table.take([3000, 1, 2999]).cells("n") == [0.5, 1, 49]
    assert [chunk.first_row for chunk in table.chunks(1500)] == [0, 1000, 2500]
    assert table.hide({"n": np.arange(3001) > 0}).cells("n")[:2] == [0, None]


def test_a_damaged_or_newer_dataset_is_refused(stored, tmp_path):
    stored(SAVED["a list"])
    path = tmp_path / "stored"
    path.write_bytes(path.read_bytes().replace(b"1250.5", b"1250.6"))
    with pytest.raises(SetupError, match="damaged"):
        open_dataset(path).cells("price")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.json", '{"format": 99}')
    with pytest.raises(SetupError, match="newer Imputo"):
        open_dataset(path)
