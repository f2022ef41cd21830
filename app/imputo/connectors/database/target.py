"""Writes a filled table, and its changes, into a database in one transaction.

Each is loaded under a name of its own first, so that readers of the old table wait only for the last step.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa

from imputo.array_types import Mask
from imputo.connectors.database.column_types import SeenColumn
from imputo.connectors.database.connecting import Address
from imputo.connectors.database.generic import Database, Row, TableName
from imputo.connectors.database.source import DatabaseSource
from imputo.connectors.places import DatabaseTable, Footprint
from imputo.errors import InvalidInputError, quoted
from imputo.io.parquet.reader import is_text
from imputo.io.parquet.row_groups import read_row_groups
from imputo.tables.cells import as_mask
from imputo.tables.limits import chunk_rows
from imputo.tables.table import match_names


def _value_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if is_text(kind) else kind


def _differ(sent: pa.Array, filled: pa.Array) -> Mask:
    if pa.types.is_null(sent.type):
        return np.zeros(len(sent), dtype=bool)
    same = as_mask(pc.equal(sent, filled)) | (as_mask(sent.is_null()) & as_mask(filled.is_null()))
    if pa.types.is_floating(sent.type):
        same |= as_mask(pc.is_nan(sent)) & as_mask(pc.is_nan(filled))
    return ~same


class _Load:
    """One Parquet file on its way into a table. From a source of the same kind it takes what Parquet cannot hold."""

    def __init__(self, database: Database, path: Path) -> None:
        self._database, self._path = database, path
        schema = pq.read_schema(path)
        self.names, self._kinds = list(schema.names), list(map(_value_type, schema.types))
        self._origins: dict[int, SeenColumn] = {}
        self._sent_rows: Iterator[Row] | None = None
        self._first_sent = 0

    def _take_type(self, position: int, source: DatabaseSource, column: SeenColumn) -> None:
        """The column is declared as it was in the source, unless its fills needed a wider type."""
        if source.backend == self._database.backend and self._kinds[position] == column.kind:
            self._origins[position] = column

    def take_cells(self, source: DatabaseSource) -> None:
        """The long form of draws has the source's rows several times, after two columns of its own."""
        copies = pq.read_metadata(self._path).num_rows // source.row_count
        self._first_sent = 2 if copies > 1 else 0
        for position, column in enumerate(source.columns, self._first_sent):
            self.names[position] = column.name  # Imputo has dropped its padding.
            self._take_type(position, source, column)
        if self._origins:
            self._sent_rows = chain.from_iterable(rows for _ in range(copies) for rows in source.batches())

    def take_key(self, source: DatabaseSource, key: Sequence[str]) -> None:
        """The table of changes has its key after the row's number, and must join with the source on it."""
        found = match_names(key, source.names)
        for position, name in enumerate(dict.fromkeys(key), 1):
            if name in found:
                self._take_type(position, source, source.columns[source.names.index(found[name])])

    def types(self) -> Iterator[str]:
        for position, kind in enumerate(self._kinds):
            declared = self._origins[position].declared if position in self._origins else None
            if declared is not None and self._database.knows_type(declared):
                yield declared
            else:
                yield self._database.column_type(kind)

    def _cells(self, position: int, filled: pa.Array, sent: list[Sequence[Any]]) -> list[Any]:
        origin = self._origins.get(position)
        if not origin or not sent:
            return self._database.cells(filled, origin.examples if origin else ())
        cells = list(sent[position - self._first_sent])
        rows = np.flatnonzero(_differ(origin.array(cells), filled))
        for row, cell in zip(rows.tolist(), self._database.cells(filled.take(rows), origin.examples), strict=True):
            cells[row] = cell
        return cells

    def batches(self) -> Iterator[Iterator[Row]]:
        for group in read_row_groups(self._path):
            for batch in group.to_batches(chunk_rows(len(self.names)) // 4):
                sent: list[Sequence[Any]] = list(zip(*islice(self._sent_rows or (), batch.num_rows), strict=True))
                filled = (values.cast(kind) for values, kind in zip(batch.columns, self._kinds, strict=True))
                yield zip(*(self._cells(position, values, sent) for position, values in enumerate(filled)), strict=True)


def _check_length(database: Database, name: str) -> None:
    """PostgreSQL would cut a long name short, and so might take it for another table's."""
    if len(name.encode()) > (most := database.connection.dialect.max_identifier_length):
        raise InvalidInputError(f"The name {quoted(name)} is longer than the target database's limit of {most} bytes.")


def _check_apart(names: list[TableName]) -> None:
    if len({(schema, name.lower()) for schema, name in names}) < len(names):
        raise InvalidInputError("The changes need a table of their own. Name another.")


def _stage(database: Database, staging: TableName, load: _Load) -> None:
    for name in load.names:
        _check_length(database, name)
    columns = (f"{database.quote(name)} {kind}" for name, kind in zip(load.names, load.types(), strict=True))
    database.run(f"CREATE TABLE {database.quote(*staging)} ({', '.join(columns)})")
    database.insert(staging, load.names, load.batches())


def _declarations(database: Database, table: TableName) -> list[tuple[str, str | None]]:
    return [(column.name, column.declared) for column in database.columns(database.whole(table))]


class DatabaseTarget:
    def __init__(self, table: DatabaseTable, changes: str | None, replaces: bool) -> None:
        """`changes` names a second table in the same database."""
        if not table.name:
            raise InvalidInputError("A target is a table, and cannot be a query. Give its name.")
        self._address, self._replaces = Address(table.url, "target"), replaces
        self._tables = [table, replace(table, name=changes)] if changes else [table]
        _check_apart([TableName(None, name) for name in (table.name, changes) if name])

    def _locate(self, database: Database) -> list[TableName]:
        names = [database.locate(table) for table in self._tables]
        default = sa.inspect(database.connection).default_schema_name
        _check_apart([TableName(name.schema or default, name.name) for name in names])
        for name in names:
            _check_length(database, name.name)
        return names

    @property
    def footprint(self) -> Footprint:
        found: Footprint = set()
        if not self._address.is_absent:
            with self._address.connected() as database:
                for name in filter(database.exists, self._locate(database)):
                    found |= database.footprint(database.whole(name))
        return found

    def _check(self, database: Database, name: TableName) -> None:
        if not database.exists(name):
            return
        if not self._replaces:
            raise InvalidInputError(f"The table {name} exists. Name another, or ask to replace it (--replace).")
        if name.name in sa.inspect(database.connection).get_view_names(name.schema):
            raise InvalidInputError(f"{name} is a view, which is not replaced. Name a table.")

    def check(self) -> None:
        if not self._address.is_absent:
            with self._address.connected() as database:
                for name in self._locate(database):
                    self._check(database, name)

    def _publish(self, database: Database, staging: TableName, name: TableName) -> None:
        """A table with the same columns only has its rows replaced, so it keeps its indexes, grants and views."""
        self._check(database, name)
        if not database.exists(name):
            database.rename(staging, name.name)
        elif _declarations(database, name) == _declarations(database, staging):
            database.empty(name)
            database.run(f"INSERT INTO {database.quote(*name)} SELECT * FROM {database.quote(*staging)}")
        else:
            database.run(f"DROP TABLE {database.quote(*name)}")
            database.rename(staging, name.name)

    def write(self, filled: Path, changes: Path | None, source: DatabaseSource | None, key: Sequence[str]) -> None:
        with self._address.connected(writes=True) as database:
            loads = [_Load(database, path) for path in (filled, changes) if path]
            if source:
                loads[0].take_cells(source)
                if changes:
                    loads[1].take_key(source, key)
            names = self._locate(database)
            stagings = [TableName(name.schema, f"imputo_partial_{secrets.token_hex(6)}") for name in names]
            try:
                for staging, load in zip(stagings, loads, strict=True):
                    _stage(database, staging, load)
                for staging, name in zip(stagings, names, strict=True):
                    self._publish(database, staging, name)
                for staging in stagings:
                    database.discard(staging)
                database.connection.commit()
            except BaseException:
                _clear_up(database, stagings)
                raise


def _clear_up(database: Database, stagings: list[TableName]) -> None:
    """Some databases, such as MySQL, do not take back a CREATE."""
    with suppress(sa.exc.SQLAlchemyError):
        database.connection.rollback()
        for staging in stagings:
            database.discard(staging)
        database.connection.commit()
