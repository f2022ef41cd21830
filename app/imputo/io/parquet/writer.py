"""Writes Parquet. A column keeps the type that it came in, unless its fills do not fit that."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Context, Decimal
from itertools import chain, islice
from types import NoneType
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputo.io.parquet.metadata import described_schema
from imputo.io.parquet.reader import is_binary, is_text, is_zoned, local_midnights, sent_schema, storage_type
from imputo.io.parquet.row_groups import RowGroups
from imputo.io.sheet import Block, Patch, Sheet
from imputo.parsing.category_column import BooleanColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.parsing.number_column import NumberColumn
from imputo.parsing.numbers import LARGEST_PLAIN
from imputo.tables.cells import TEXT, Cell, as_list, bytes_of_text, is_null, key_of
from imputo.tables.layouts import ParquetLayout
from imputo.tables.table import Table

_WIDE = Context(prec=200)  # Python's default of 28 digits is less than Spark's 38 and BigQuery's 76


def _array(cells: list[Cell]) -> pa.Array:
    """Cells of mixed types, and nested ones, become JSON text."""
    kinds = set(map(type, cells)) - {NoneType}
    try:
        if kinds <= {int, float} or kinds == {bool}:
            return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        pass  # integers too long for 64 bits, or for a float
    return pa.array([None if is_null(c) else c if isinstance(c, str) else json.dumps(c) for c in cells], TEXT)


def _decimals(cells: list[Cell], kind: pa.DataType) -> pa.Array:
    step = Decimal(10) ** -kind.scale
    try:
        rounded = [None if cell is None else _WIDE.quantize(Decimal(str(cell)), step) for cell in cells]
    except ArithmeticError as error:
        raise pa.ArrowInvalid("not numbers") from error
    return pa.array(rounded, kind)


def _fills_as(kind: pa.DataType, patch: Patch, column: Column) -> pa.Array:
    empty = np.isnan(patch.values)
    if kind == TEXT:
        return pc.replace_with_mask(pa.nulls(len(empty), TEXT), ~empty, column.texts(patch.values[~empty]))
    if isinstance(column, DateColumn) and pa.types.is_temporal(kind):
        seconds = pa.array(column.in_seconds(np.nan_to_num(patch.values)).astype(np.int64), mask=empty)
        if is_zoned(kind) and not re.search("%-?[HI]", column.spelling.pattern):
            return local_midnights(seconds.cast(pa.timestamp("s")).cast(pa.date32()), kind)
        return seconds.cast(pa.timestamp("s", getattr(kind, "tz", None))).cast(kind)
    if pa.types.is_boolean(kind) and not isinstance(column, BooleanColumn):
        raise pa.ArrowInvalid("not booleans")
    if pa.types.is_decimal(kind):
        return _decimals(patch.cells(column), kind)
    if is_binary(kind):
        return pa.array([None if cell is None else bytes_of_text(key_of(cell)) for cell in patch.cells(column)], kind)
    fills = pa.array(patch.values, mask=empty) if isinstance(column, NumberColumn) else _array(patch.cells(column))
    return fills.cast(kind)


def stored_cells(table: Table, column: Column, patch: Patch) -> list[Cell]:
    """The fills as the table's own column holds them, such as rounded to the scale of its decimals."""
    cells = table.columns.get(column.name)
    if isinstance(cells, pa.Array) and not table.is_text:
        with suppress(pa.ArrowException):
            return as_list(_fills_as(cells.type, patch, column))
    return patch.cells(column)


def _numbers_of_text(cells: pa.Array | None, row_count: int, patch: Patch | None, column: NumberColumn) -> pa.Array:
    values = np.full(row_count, np.nan) if cells is None else column.lenient_values(cells)
    if patch:
        values[patch.rows] = patch.values
    if (np.abs(values) >= LARGEST_PLAIN).any():
        raise pa.ArrowInvalid("a float may not hold all digits")
    numbers = pa.array(values, from_pandas=True)
    return numbers.cast(pa.int64()) if column.type == "integer" and not (values % 1 > 0).any() else numbers


def _column(sheet: Sheet, block: Block, name: str, sent: pa.DataType) -> pa.Array:
    table, column, patch = block.table, sheet.known.get(name), block.patches.get(name)
    cells = table.columns.get(name)
    try:
        if isinstance(column, NumberColumn) and (table.is_text or cells is None):
            return _numbers_of_text(cells, table.row_count, patch, column)
        if isinstance(cells, pa.Array) and not table.is_text:
            if is_zoned(sent) and pa.types.is_date(cells.type):
                cells = local_midnights(cells, sent)
            if not patch or not column:
                return cells
            return pc.replace_with_mask(cells, patch.mask(len(cells)), _fills_as(cells.type, patch, column))
    except pa.ArrowException:
        pass  # the fills do not fit the column's type, as with an all-null column, so the cells decide it
    array = _array(sheet.filled_cells(block, name))
    is_fraction = column and column.type == "number" and array.type == pa.int64()
    return array.cast(pa.float64()) if is_fraction and (pc.max(pc.abs(array)).as_py() or 0) < LARGEST_PLAIN else array


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = kinds - {pa.null()} or kinds
    if len(kinds) == 1:
        return next(iter(kinds))
    if all(map(pa.types.is_integer, kinds)):
        return pa.int64()
    is_numeric = all(pa.types.is_integer(k) or pa.types.is_floating(k) or pa.types.is_decimal(k) for k in kinds)
    return pa.float64() if is_numeric else TEXT


class _WiderTypeError(Exception):
    """A block does not fit the schema that the earlier ones gave."""


class _Writer:
    def __init__(self, sheet: Sheet, blocks: Iterable[Block]) -> None:
        """The blocks settle the schema."""
        layout = sheet.table.metadata.layout
        self.sheet, self.levels = sheet, layout.levels if isinstance(layout, ParquetLayout) else {}
        self.int96 = isinstance(layout, ParquetLayout) and layout.int96
        sent = sent_schema(layout) if isinstance(layout, ParquetLayout) else pa.schema([])
        self.sent = {name: pa.field(name, pa.string()) for name in sheet.names} | {field.name: field for field in sent}
        self.kinds = {name: {pa.null()} for name in sheet.names}
        for block in blocks:
            for name, found in self.kinds.items():
                found.add(self._column(block, name).type)
        self.own = {name: self._field(name, _common_type(found)) for name, found in self.kinds.items()}
        fields = [
            *(pa.field(name, pa.int64()) for name in sheet.before),
            *self.own.values(),
            *(pa.field(name, pa.float64()) for name in sheet.after),
        ]
        self.schema = described_schema(fields, sent, same_rows=not sheet.before)

    def _column(self, block: Block, name: str) -> pa.Array:
        return _column(self.sheet, block, name, self.sent[name].type)

    def _field(self, name: str, kind: pa.DataType) -> pa.Field:
        """The sent field where it holds the cells, since its metadata is what makes integers a pandas Period."""
        sent = self.sent[name]
        if name in self.levels and kind == TEXT:
            return pa.field(name, pa.dictionary(pa.int32(), pa.string(), sent.type.ordered))
        stored = storage_type(sent.type)
        if kind in (sent.type, stored) or (kind == TEXT and (is_text(stored) or is_binary(stored))):
            return sent.with_nullable(True)
        return pa.field(name, pa.string() if kind == TEXT else kind)

    def _as(self, name: str, cells: pa.Array) -> pa.Array:
        kind, found = self.own[name].type, self.kinds[name]
        if cells.type not in found and _common_type(found | {cells.type}) != _common_type(found):
            raise _WiderTypeError
        if not pa.types.is_dictionary(kind):
            return cells.cast(kind, safe=False)
        cells = cells.cast(pa.string())
        levels = pa.concat_arrays([pa.array(self.levels[name], pa.string()), cells.drop_null()]).unique()
        return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels, ordered=kind.ordered)

    def batch(self, block: Block) -> pa.RecordBatch:
        own = (self._as(name, self._column(block, name)) for name in self.sheet.names)
        after = (pa.array(cells, from_pandas=True) for cells in block.after.values())
        return pa.record_batch([*map(pa.array, block.before.values()), *own, *after], schema=self.schema)

    def write(self, blocks: Iterable[Block], sink: IO[bytes]) -> None:
        with RowGroups(sink, self.schema, self.int96) as file:
            for block in blocks:
                file.write(self.batch(block))


def write_parquet(sheet: Sheet, sink: IO[bytes]) -> None:
    """A file has one schema. The first block's nearly always suits the others, which then take only one pass."""
    start, blocks = sink.tell(), sheet.blocks()
    first = list(islice(blocks, 1))
    try:
        _Writer(sheet, first).write(chain(first, blocks), sink)
    except _WiderTypeError:
        sink.truncate(sink.seek(start))
        _Writer(sheet, sheet.blocks()).write(sheet.blocks(), sink)
