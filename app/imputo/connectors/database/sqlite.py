"""SQLite, where a column's type is only a hint, and each cell is an integer, a float, a text or bytes."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from imputo.connectors.database.generic import (
    NAIVE,
    TIME,
    ZONED,
    Database,
    Selection,
    SourceColumn,
    TableName,
    as_flag,
    decimal_type,
)
from imputo.connectors.places import DatabaseTable, Footprint, footprint_of
from imputo.errors import InvalidInputError
from imputo.io.parquet.reader import is_text

WAIT_MILLISECONDS = 60_000
FLOAT_DIGITS = 15
_PLAIN_TYPE = re.compile(r"[\w ]*(?:\( *(\d+) *(?:, *(\d+) *)?\))?")
_WALL_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d[T ]?)?[\d:.]*")


def _decimal(cell: Any) -> Decimal:
    if not isinstance(cell, int | float):
        raise TypeError("The cell is no number.")
    return Decimal(repr(cell))


# The first pattern that a declared type holds decides. The last four are SQLite's own rules of affinity.
_MEANINGS: list[tuple[str, list[pa.DataType], Callable[[Any], Any] | None]] = [
    ("BOOL", [pa.bool_()], as_flag),
    ("DATETIME|TIMESTAMP", [NAIVE, ZONED], datetime.fromisoformat),
    ("DATE", [pa.date32()], date.fromisoformat),
    ("TIME", [TIME], time.fromisoformat),
    ("INT", [pa.int64(), pa.float64()], None),
    ("CHAR|CLOB|TEXT", [pa.string()], None),
    ("BLOB", [pa.binary()], None),
    ("REAL|FLOA|DOUB|NUM|DEC", [pa.float64()], None),
]


def _unless_blank(parse: Callable[[Any], Any] | None, cell: Any) -> Any:
    """Importing a CSV leaves '' in the gaps of every column."""
    if cell == "":
        return None
    return parse(cell) if parse else cell


def _column(name: str, declared: str) -> SourceColumn:
    plain = _PLAIN_TYPE.fullmatch(declared)
    # Outside a strict table, ANY would turn the text '1' into a number.
    if not plain or declared.upper() == "ANY":
        return SourceColumn(name, "")
    if plain[1] and re.match("DEC|NUM", declared, re.IGNORECASE):
        kinds = [decimal_type(int(plain[1]), int(plain[2] or 0))]
        return SourceColumn(name, declared, kinds, partial(_unless_blank, _decimal))
    for pattern, kinds, parse in _MEANINGS:
        if re.search(pattern, declared, re.IGNORECASE):
            return SourceColumn(name, declared, kinds, None if pa.string() in kinds else partial(_unless_blank, parse))
    return SourceColumn(name, declared)


def _number(value: Decimal | int) -> int | float | str:
    """A number that neither an integer nor a float holds keeps its digits as text."""
    if value == int(value) and -(2**63) <= value < 2**63:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else format(Decimal(value), "f")


def _number_of_text(as_float: bool, text: str) -> int | float | str:
    with suppress(ArithmeticError, ValueError):
        return float(text) if as_float else _number(Decimal(text))
    return text


def _moment(example: str, value: datetime | time) -> str:
    """SQLite compares dates as text, so a fill is spelled as its column is."""
    wall_time = value.replace(tzinfo=None).isoformat(timespec="microseconds")
    found = _WALL_TIME.match(example)
    width = found.end() if found else 0
    if wall_time[width:].strip("T:.0"):
        width = len(wall_time.removesuffix(".000000"))
    wall_time = wall_time[:width] if example[10:11] == "T" else wall_time[:width].replace("T", " ")
    if not value.tzinfo:
        return wall_time
    return wall_time + ("Z" if example.endswith("Z") else "+00:00")


def _conversion(kind: pa.DataType, examples: Sequence[Any]) -> Callable[[Any], Any] | None:
    texts = [example for example in examples if isinstance(example, str)]
    if pa.types.is_timestamp(kind):
        return partial(_moment, texts[0] if texts else "2000-01-01 00:00:00")
    if pa.types.is_time(kind):
        return partial(_moment, texts[0] if texts else "00:00:00")
    if pa.types.is_date(kind):
        return date.isoformat
    if pa.types.is_decimal(kind) or pa.types.is_uint64(kind):
        return _number
    if is_text(kind) and (numbers := set(map(type, examples)) & {int, float}):
        return partial(_number_of_text, numbers == {float})  # Beside a marker such as 'NA' they were read as text.
    return None


class SQLite(Database):
    @classmethod
    def prepared_url(cls, url: sa.URL) -> sa.URL:
        if url.database in (None, "", ":memory:", "file::memory:") or url.query.get("mode") == "memory":
            raise InvalidInputError("A SQLite database in memory is empty, and is lost. Give sqlite:///FILE.")
        return url

    @classmethod
    def is_absent(cls, url: sa.URL) -> bool:
        return "uri" not in url.query and not Path(url.database or "").exists()

    def begin(self, writes: bool) -> Self:
        self.run(f"PRAGMA busy_timeout = {WAIT_MILLISECONDS}")
        if writes:
            self.run("PRAGMA legacy_alter_table = ON")  # A view of the table that is replaced must not stop the rename.
            self.run("BEGIN IMMEDIATE")  # The driver would leave CREATE and DROP outside the transaction.
        return self

    def locate(self, table: DatabaseTable) -> TableName:
        """There are no schemas, so a dot is part of the name."""
        assert table.name
        if table.schema not in (None, "main"):
            raise InvalidInputError("SQLite has no schemas. Leave it out.")
        return TableName(None, table.name)

    def columns(self, selection: Selection) -> list[SourceColumn]:
        """A view knows the declared types of a query's columns, and can be made of nothing but a SELECT."""
        self.run(f"CREATE TEMP VIEW imputo_selected AS {selection.sql}")
        described = self.run("PRAGMA temp.table_info(imputo_selected)").all()
        self.run("DROP VIEW temp.imputo_selected")
        names = {column.name for column in described}
        # A view calls a second column a by the name a:1.
        stems = (re.sub(r":\d+$", "", column.name) for column in described)
        return [
            _column(stem if stem in names and not selection.table else column.name, column.type)
            for stem, column in zip(stems, described, strict=True)
        ]

    def footprint(self, selection: Selection) -> Footprint:
        """SQLite asks leave to read each table, also behind a view, while it plans a statement."""
        tables, driver = set[str](), self.connection.connection.driver_connection
        assert driver

        def note(action: int, table: str | None, *_: str | None) -> int:
            if action == sqlite3.SQLITE_READ and table:
                tables.add(table.lower())
            return sqlite3.SQLITE_OK

        driver.set_authorizer(note)
        self.run(f"EXPLAIN {selection.sql}").close()
        driver.set_authorizer(None)
        return {(file, table) for file in self.files() for table in tables}

    def files(self) -> Footprint:
        return footprint_of(Path(found.file) for found in self.run("PRAGMA database_list") if found.name == "main")

    def column_type(self, kind: pa.DataType) -> str:
        if pa.types.is_uint64(kind) or (pa.types.is_decimal(kind) and kind.precision > FLOAT_DIGITS):
            return ""  # Any numeric type would round the text of a long number to a float.
        return super().column_type(kind)

    def cells(self, values: pa.Array, examples: Sequence[Any]) -> list[Any]:
        cells, convert = super().cells(values, examples), _conversion(values.type, examples)
        return [None if cell is None else convert(cell) for cell in cells] if convert else cells
