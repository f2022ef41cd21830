"""PostgreSQL, read and written by COPY.

Most cells stay in the server's own text, which holds what Python's types do not: an interval of one month, the date
`infinity`, JSON's null, and any type of an extension.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from datetime import date, datetime, time
from typing import Any, Self

import psycopg
import pyarrow as pa
import sqlalchemy as sa

from imputo.connectors.database.generic import (
    NAIVE,
    TIME,
    ZONED,
    Database,
    Row,
    Selection,
    SourceColumn,
    TableName,
    decimal_type,
)
from imputo.connectors.places import Footprint

_DEFAULTS = {"connect_timeout": "10", "client_encoding": "utf8", "application_name": "imputo"}
# In these styles a value's text means the same to every server.
_STYLES = {"DateStyle": "ISO", "IntervalStyle": "postgres", "extra_float_digits": "3"}
# The driver reads these, and numeric, without loss.
_LOADED = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "bytea": pa.binary(),
}
_PARSED: dict[str, tuple[pa.DataType, Callable[[str], Any]]] = {
    "date": (pa.date32(), date.fromisoformat),
    "time without time zone": (TIME, time.fromisoformat),
    "timestamp without time zone": (NAIVE, datetime.fromisoformat),
    "timestamp with time zone": (ZONED, datetime.fromisoformat),
}
# A statement locks each table that it reads, also behind a view or as a partition. The identifier is the same on a
# replica, and the tables below 16384 are the catalogue's.
_LOCKED = """
    SELECT system_identifier, database, relation FROM pg_locks, pg_control_system()
    WHERE pid = pg_backend_pid() AND relation >= 16384
"""


class PostgreSQL(Database):
    @classmethod
    def prepared_url(cls, url: sa.URL) -> sa.URL:
        return url.update_query_dict({name: value for name, value in _DEFAULTS.items() if name not in url.query})

    def _cursor(self) -> psycopg.Cursor[Any]:
        driver = self.connection.connection.driver_connection
        assert isinstance(driver, psycopg.Connection)
        return driver.cursor()

    def begin(self, writes: bool) -> Self:
        if not writes:
            self.run("SET TRANSACTION READ ONLY")
        for name, value in _STYLES.items():
            self.run(f"SET LOCAL {name} = {value}")
        return self

    def _types(self, selection: Selection) -> list[tuple[psycopg.Column, str, str]]:
        """Gives each column with its type's name, bare and with its length or scale."""
        with self._cursor() as cursor:
            result = cursor.execute(f"SELECT * FROM (\n{selection.sql}\n) AS selected LIMIT 0").pgresult
            assert result
            columns = cursor.description or []
            names = cursor.execute(
                "SELECT format_type(type, NULL), format_type(type, modifier) "
                "FROM unnest(%s::oid[], %s::integer[]) WITH ORDINALITY AS each(type, modifier, at) ORDER BY at",
                [[column.type_code for column in columns], list(map(result.fmod, range(len(columns))))],
            )
            return [(column, bare, declared) for column, (bare, declared) in zip(columns, names, strict=True)]

    def columns(self, selection: Selection) -> list[SourceColumn]:
        found = []
        for column, bare, declared in self._types(selection):
            kind, parse = _PARSED.get(bare, (_LOADED.get(bare, pa.string()), None))
            if bare == "numeric":
                kind = decimal_type(column.precision, column.scale)
            found.append(SourceColumn(column.name, declared, [kind], parse))
        return found

    def rows(self, selection: Selection) -> Generator[Row]:
        types = [bare if bare in (*_LOADED, "numeric") else "text" for _, bare, _ in self._types(selection)]
        with self._cursor() as cursor, cursor.copy(f"COPY (\n{selection.sql}\n) TO STDOUT") as copy:
            copy.set_types(types)
            yield from copy.rows()

    def footprint(self, selection: Selection) -> Footprint:
        """Of all that this transaction has read."""
        self._types(selection)
        return set(map(tuple, self.run(_LOCKED)))

    def knows_type(self, declared: str) -> bool:
        """An enum of another database does not exist here."""
        return self.connection.scalar(sa.select(sa.func.to_regtype(declared))) is not None

    def column_type(self, kind: pa.DataType) -> str:
        if kind == pa.uuid():
            return "uuid"
        if pa.types.is_duration(kind):
            return "interval"
        return "json" if pa.types.is_nested(kind) else super().column_type(kind)

    def cells(self, values: pa.Array, examples: Sequence[Any]) -> list[Any]:
        if pa.types.is_duration(values.type):
            return values.cast(pa.duration("us"), safe=False).to_pylist()
        return super().cells(values, examples)

    def insert(self, table: TableName, names: list[str], batches: Iterable[Iterable[Row]]) -> None:
        with self._cursor() as cursor, cursor.copy(f"COPY {self.quote(*table)} FROM STDIN") as copy:
            for rows in batches:
                for row in rows:
                    copy.write_row(row)

    def empty(self, table: TableName) -> None:
        """It leaves no dead rows, and is refused where a foreign key would carry a deletion into other tables."""
        self.run(f"TRUNCATE {self.quote(*table)}")
