"""Reads a table or a query once, into a Parquet file to fill.

The rows also wait on disk as the driver gave them. A column's type is known only after its last cell, and a target
in the same kind of database gets every cell that was not filled from there, with no conversion on the way.
"""

import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa

from imputo.connectors.database.column_types import SeenColumn
from imputo.connectors.database.connecting import Address
from imputo.connectors.database.generic import Database, Row, Selection
from imputo.connectors.places import DatabaseTable
from imputo.errors import InvalidInputError, quoted
from imputo.io.parquet.row_groups import RowGroups
from imputo.tables.limits import check_size, chunk_rows

BATCH_BYTES, FIRST_BATCH_ROWS = 2**21, 16


class DatabaseSource:
    def __init__(self, table: DatabaseTable, spool: Path) -> None:
        """`spool` is a new file in a folder that nobody else can write to."""
        self._address, self._spool = Address(table.url, "source"), spool
        self.row_count, self.key = 0, list[str]()
        if self._address.is_absent:
            raise InvalidInputError("The source's URL names no file that exists. An absolute path has four slashes.")
        with self._address.connected() as database:
            self._selection, self.backend = self._select(database, table), database.backend
            self.columns = self._columns(database)
            self.footprint = database.footprint(self._selection) | database.files()

    def _select(self, database: Database, table: DatabaseTable) -> Selection:
        if table.query:
            return Selection(table.query.rstrip("; \t\r\n"))
        name = database.locate(table)
        if not database.exists(name):
            raise InvalidInputError(f"The source database has no table {name}. Names are taken with their case.")
        whole, self.key = database.whole(name), database.primary_key(name)
        # Training and draws depend on the order of the rows, which a database otherwise changes at will.
        order = f" ORDER BY {', '.join(map(database.quote, self.key))}" if self.key else ""
        return whole._replace(sql=whole.sql + order)

    def _columns(self, database: Database) -> list[SeenColumn]:
        columns = database.columns(self._selection)
        if not columns:
            raise InvalidInputError("The source has no column.")
        check_size(0, len(columns))
        [(name, count)] = Counter(column.name for column in columns).most_common(1)
        if count > 1:
            raise InvalidInputError(f"The query has {count} columns named {quoted(name)}. Rename them with AS.")
        return list(map(SeenColumn, columns))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def _keep(self, rows: Iterator[Row], spool: IO[bytes]) -> None:
        step = FIRST_BATCH_ROWS
        while batch := list(islice(rows, step)):
            self.row_count += len(batch)
            check_size(self.row_count, len(self.columns))
            for column, cells in zip(self.columns, zip(*batch, strict=True), strict=True):
                column.see(cells)
            size = spool.write(pickle.dumps(batch))
            step = max(1, min(4 * step, step * BATCH_BYTES // size, chunk_rows(len(self.columns)) // 4))

    def batches(self) -> Iterator[list[Row]]:
        with self._spool.open("rb") as spool:
            while spool.peek(1):
                yield pickle.load(spool)

    def extract(self, target: Path) -> None:
        with self._address.connected() as database:
            with closing(database.rows(self._selection)) as rows, self._spool.open("wb") as spool:
                self._keep(rows, spool)
            self.footprint |= database.footprint(self._selection)  # Only now does it show what a function has read.
        if not self.row_count:
            raise InvalidInputError("The source has no rows.")
        schema = pa.schema([(column.name, column.kind) for column in self.columns])
        with RowGroups(target, schema) as sink:
            for batch in self.batches():
                cells = zip(self.columns, zip(*batch, strict=True), strict=True)
                sink.write(pa.record_batch([column.array(own) for column, own in cells], schema=schema))
