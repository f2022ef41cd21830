"""What is asked of a database, done as any of them allows. PostgreSQL and SQLite each do some of it better."""

import json
import re
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple, Self

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from imputo.connectors.places import DatabaseTable, Footprint
from imputo.errors import InvalidInputError, quoted
from imputo.io.parquet.reader import is_binary
from imputo.tables.cells import as_list, plain_value

Row = Sequence[Any]  # as the driver gives and takes it
NAIVE, ZONED, TIME = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.time64("us")
ANY_DECIMAL = pa.decimal128(38, 9)  # for a column that declares no scale, and may get fills with more than it has
FETCHED_ROWS = 1000

_KINDS: dict[type, tuple[pa.DataType, ...]] = {
    int: (pa.int64(),),
    float: (pa.float64(),),
    str: (pa.string(),),
    bytes: (pa.binary(),),
    date: (pa.date32(),),
    datetime: (NAIVE, ZONED),
}


class TableName(NamedTuple):
    schema: str | None
    name: str

    def __str__(self) -> str:
        return quoted(f"{self.schema}.{self.name}" if self.schema else self.name)


class Selection(NamedTuple):
    """The rows to read."""

    sql: str
    table: TableName | None = None  # None for a query


class SourceColumn(NamedTuple):
    name: str
    declared: str | None = None  # the type in the database's own words
    kinds: Sequence[pa.DataType] = ()  # what that type stands for
    parse: Callable[[Any], Any] | None = None  # turns the driver's cell into a value of such a kind


def decimal_type(precision: int | None, scale: int | None) -> pa.DataType:
    if precision is None or not 0 <= (scale or 0) <= precision <= 76 or not precision:
        return ANY_DECIMAL
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale or 0)


def as_flag(cell: Any) -> bool:
    return {0: False, 1: True}[cell]


def reflected_column(name: str, declared: str | None, kind: sa.types.TypeEngine[Any]) -> SourceColumn:
    with suppress(NotImplementedError, KeyError):
        if kind.python_type is bool or getattr(kind, "display_width", None) == 1:  # MySQL's BOOLEAN is TINYINT(1).
            return SourceColumn(name, declared, [pa.bool_()], as_flag)
        if isinstance(kind, sa.Float):
            return SourceColumn(name, declared, [pa.float64()])
        if kind.python_type is Decimal and isinstance(kind, sa.Numeric):
            return SourceColumn(name, declared, [decimal_type(kind.precision, kind.scale)])
        return SourceColumn(name, declared, _KINDS[kind.python_type])
    return SourceColumn(name, declared)


def _sql_type(kind: pa.DataType) -> sa.types.TypeEngine[Any]:
    if pa.types.is_integer(kind):
        bits = kind.bit_width + pa.types.is_unsigned_integer(kind)
        if bits > 64:
            return sa.Numeric(20, 0)
        return sa.SmallInteger() if bits <= 16 else sa.Integer() if bits <= 32 else sa.BigInteger()
    if pa.types.is_decimal(kind):
        return sa.Numeric(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return sa.DateTime(timezone=bool(kind.tz)).with_variant(mysql.DATETIME(fsp=6), "mysql", "mariadb")
    if is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")
    for is_of_kind, sql_type in (
        (pa.types.is_boolean, sa.Boolean()),
        (pa.types.is_float32, sa.REAL()),
        (pa.types.is_floating, sa.Double()),
        (pa.types.is_date, sa.Date()),
        (pa.types.is_time, sa.Time().with_variant(mysql.TIME(fsp=6), "mysql", "mariadb")),
    ):
        if is_of_kind(kind):
            return sql_type
    return sa.UnicodeText().with_variant(mysql.LONGTEXT(), "mysql", "mariadb")


def as_text(cell: Any) -> str | None:
    plain = plain_value(cell)
    return plain if plain is None or isinstance(plain, str) else json.dumps(plain)


class Database:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    @classmethod
    def prepared_url(cls, url: sa.URL) -> sa.URL:
        return url

    @classmethod
    def is_absent(cls, url: sa.URL) -> bool:
        """Whether connecting would create the database."""
        return False

    @property
    def backend(self) -> str:
        return self.connection.dialect.name

    def run(self, sql: str, **options: Any) -> sa.CursorResult[Any]:
        """The text goes to the database as it stands, so a % or a :word in it is no parameter."""
        return self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True, **options})

    def quote(self, *names: str | None) -> str:
        dialect = self.connection.dialect
        text = ".".join(dialect.identifier_preparer.quote_identifier(name) for name in names if name is not None)
        # SQLAlchemy has doubled each % for a driver that is given parameters, and `run` gives none.
        return text.replace("%%", "%") if dialect.paramstyle in ("format", "pyformat") else text

    def begin(self, writes: bool) -> Self:
        return self

    def exists(self, table: TableName) -> bool:
        return sa.inspect(self.connection).has_table(table.name, table.schema)

    def locate(self, table: DatabaseTable) -> TableName:
        """A dot in a name sets off the schema, unless a table has that very name or the schema is given apart."""
        assert table.name
        name = TableName(table.schema, table.name)
        if not table.schema and "." in table.name and not self.exists(name):
            name = TableName(*table.name.split(".", 1))
        if name.schema and not sa.inspect(self.connection).has_schema(name.schema):
            raise InvalidInputError(
                f"The database has no schema {quoted(name.schema)}. For a table with a dot in its name, give the "
                "schema apart."
            )
        return name

    def primary_key(self, table: TableName) -> list[str]:
        return sa.inspect(self.connection).get_pk_constraint(table.name, table.schema)["constrained_columns"]

    def whole(self, table: TableName) -> Selection:
        return Selection(f"SELECT * FROM {self.quote(*table)}", table)

    def columns(self, selection: Selection) -> list[SourceColumn]:
        if not selection.table:
            names = self.run(f"SELECT * FROM (\n{selection.sql}\n) selected WHERE 1 = 0").keys()
            return [SourceColumn(name) for name in names]
        found = []
        for column in sa.inspect(self.connection).get_columns(selection.table.name, selection.table.schema):
            kind = column["type"]
            declared = None if isinstance(kind, sa.types.NullType) else kind.compile(self.connection.dialect)
            found.append(reflected_column(column["name"], declared, kind))
        return found

    def rows(self, selection: Selection) -> Generator[Row]:
        with self.run(selection.sql, yield_per=FETCHED_ROWS) as result:
            yield from map(tuple, result)

    def footprint(self, selection: Selection) -> Footprint:
        """One server has many names, so the host is left out. Any word of a query may be a table."""
        words = [selection.table.name] if selection.table else re.findall(r"\w+", selection.sql)
        return {(self.backend.replace("mariadb", "mysql"), word.lower()) for word in words}

    def files(self) -> Footprint:
        """Those on this machine that hold the database."""
        return set()

    def knows_type(self, declared: str) -> bool:
        return True

    def column_type(self, kind: pa.DataType) -> str:
        return _sql_type(kind).compile(self.connection.dialect)

    def cells(self, values: pa.Array, examples: Sequence[Any]) -> list[Any]:
        """Gives values as the driver takes them. `examples` are cells that the column has in such a database."""
        kind = values.type
        if pa.types.is_timestamp(kind):
            return values.cast(ZONED if kind.tz else NAIVE, safe=False).to_pylist()
        if pa.types.is_time(kind):
            return values.cast(TIME, safe=False).to_pylist()
        if pa.types.is_floating(kind):
            return as_list(values)
        if pa.types.is_nested(kind) or pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
            return list(map(as_text, values.to_pylist()))
        return values.to_pylist()

    def insert(self, table: TableName, names: list[str], batches: Iterable[Iterable[Row]]) -> None:
        keys = [f"c{at}" for at in range(len(names))]
        columns = [sa.Column[Any](name, key=key, quote=True) for name, key in zip(names, keys, strict=True)]
        statement = sa.Table(table.name, sa.MetaData(), *columns, schema=table.schema, quote_schema=True).insert()
        for rows in batches:
            self.connection.execute(statement, [dict(zip(keys, row, strict=True)) for row in rows])

    def empty(self, table: TableName) -> None:
        for (_, other), keys in sa.inspect(self.connection).get_multi_foreign_keys(table.schema).items():
            if other != table.name and any(key["referred_table"] == table.name for key in keys):
                raise InvalidInputError(f"The table {table} is not replaced, since {quoted(other)} refers to its rows.")
        self.run(f"DELETE FROM {self.quote(*table)}")

    def rename(self, table: TableName, name: str) -> None:
        is_mysql = self.backend in ("mysql", "mariadb")  # which would move the table into the default schema
        new = self.quote(table.schema if is_mysql else None, name)
        self.run(f"ALTER TABLE {self.quote(*table)} RENAME TO {new}")

    def discard(self, table: TableName) -> None:
        if self.exists(table):
            self.run(f"DROP TABLE {self.quote(*table)}")
