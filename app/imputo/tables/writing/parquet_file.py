"""Writes Parquet. A column keeps the type that it came in, unless its fills do not fit that."""

import json
from decimal import Decimal
from types import NoneType
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from imputo.tables.category_column import BooleanColumn
from imputo.tables.cells import TEXT, Cell, is_null
from imputo.tables.columns import Column
from imputo.tables.date_column import DateColumn
from imputo.tables.layouts import ParquetLayout
from imputo.tables.number_column import NumberColumn
from imputo.tables.numbers import LARGEST_PLAIN
from imputo.tables.parquet_file import sent_schema
from imputo.tables.writing.sheet import Block, Patch, Sheet

GROUP_CELLS = 1_000_000


def _array(cells: list[Cell]) -> pa.Array:
    """Cells of mixed types, and nested ones, become JSON text."""
    kinds = set(map(type, cells)) - {NoneType}
    try:
        if kinds <= {int, float} or kinds == {bool}:
            return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        pass  # integers too long for 64 bits, or for a float
    return pa.array([None if is_null(c) else c if isinstance(c, str) else json.dumps(c) for c in cells], TEXT)


def _fills_as(kind: pa.DataType, patch: Patch, column: Column) -> pa.Array:
    empty = np.isnan(patch.values)
    if kind == TEXT:
        return pc.replace_with_mask(pa.nulls(len(empty), TEXT), ~empty, column.texts(patch.values[~empty]))
    if isinstance(column, DateColumn) and pa.types.is_temporal(kind):
        seconds = pa.array(column.in_seconds(np.nan_to_num(patch.values)).astype(np.int64), mask=empty)
        return seconds.cast(pa.timestamp("s", getattr(kind, "tz", None))).cast(kind)
    if pa.types.is_boolean(kind) and not isinstance(column, BooleanColumn):
        raise pa.ArrowInvalid("not booleans")
    if isinstance(column, NumberColumn) and pa.types.is_decimal(kind):
        return pa.array([c and round(Decimal(str(c)), kind.scale) for c in patch.cells(column)]).cast(kind)
    fills = pa.array(patch.values, mask=empty) if isinstance(column, NumberColumn) else _array(patch.cells(column))
    return fills.cast(kind)


def _numbers_of_text(cells: pa.Array | None, row_count: int, patch: Patch | None, column: NumberColumn) -> pa.Array:
    values = np.full(row_count, np.nan) if cells is None else column.lenient_values(cells)
    if patch:
        values[patch.rows] = patch.values
    if (np.abs(values) >= LARGEST_PLAIN).any():
        raise pa.ArrowInvalid("a float may not hold all digits")
    numbers = pa.array(values, from_pandas=True)
    return numbers.cast(pa.int64()) if column.type == "integer" and not (values % 1 > 0).any() else numbers


def _column(sheet: Sheet, block: Block, name: str) -> pa.Array:
    table, column, patch = block.table, sheet.known.get(name), block.patches.get(name)
    cells = table.columns.get(name)
    try:
        if isinstance(column, NumberColumn) and (table.is_text or cells is None):
            return _numbers_of_text(cells, table.row_count, patch, column)
        if isinstance(cells, pa.Array) and not table.is_text:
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
        return kinds.pop()
    if all(map(pa.types.is_integer, kinds)):
        return pa.int64()
    is_numeric = all(pa.types.is_integer(k) or pa.types.is_floating(k) or pa.types.is_decimal(k) for k in kinds)
    return pa.float64() if is_numeric else TEXT


class _Writer:
    def __init__(self, sheet: Sheet) -> None:
        layout = sheet.table.heading.layout
        self.sheet, self.levels = sheet, layout.levels if isinstance(layout, ParquetLayout) else {}
        sent = sent_schema(layout) if isinstance(layout, ParquetLayout) else pa.schema([])
        # A file has one schema, so all blocks are looked at before the first is written.
        kinds = {name: set[pa.DataType]() for name in sheet.names}
        for block in sheet.blocks():
            for name, found in kinds.items():
                found.add(_column(sheet, block, name).type)
        own = {name: self._type(name, _common_type(found or {pa.null()}), sent) for name, found in kinds.items()}
        fields = [*((n, pa.int64()) for n in sheet.before), *own.items(), *((n, pa.float64()) for n in sheet.after)]
        # pandas keeps its index and dtypes in the metadata, which holds only while rows and types are the same.
        same = not sheet.before and all(own.get(f.name) == f.type or f.name in self.levels for f in sent)
        self.schema = pa.schema(fields, sent.metadata if same else None)

    def _type(self, name: str, kind: pa.DataType, sent: pa.Schema) -> pa.DataType:
        was = sent.field(name).type if name in sent.names else pa.string()
        if name in self.levels and kind == TEXT:
            return pa.dictionary(pa.int32(), pa.string(), was.ordered)
        return pa.string() if kind == TEXT and was != TEXT else kind

    def _as(self, name: str, cells: pa.Array) -> pa.Array:
        kind = self.schema.field(name).type
        if not pa.types.is_dictionary(kind):
            return cells.cast(kind, safe=False)
        cells = cells.cast(pa.string())
        levels = pa.concat_arrays([pa.array(self.levels[name], pa.string()), cells.drop_null()]).unique()
        return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels, ordered=kind.ordered)

    def batch(self, block: Block) -> pa.RecordBatch:
        own = (self._as(name, _column(self.sheet, block, name)) for name in self.sheet.names)
        after = (pa.array(cells, from_pandas=True) for cells in block.after.values())
        return pa.record_batch([*map(pa.array, block.before.values()), *own, *after], schema=self.schema)


def write_parquet(sheet: Sheet, sink: IO[bytes]) -> None:
    writer, group = _Writer(sheet), list[pa.RecordBatch]()
    with pq.ParquetWriter(sink, writer.schema) as file:
        row_count = 0
        for batch in map(writer.batch, sheet.blocks()):
            group.append(batch)
            if (row_count := row_count + batch.num_rows) * batch.num_columns >= GROUP_CELLS:
                file.write_table(pa.Table.from_batches(group))
                group, row_count = [], 0
        if group:
            file.write_table(pa.Table.from_batches(group))
