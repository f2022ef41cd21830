"""The long table of what a fill changed, with one row for each cell, from which fills can be audited or undone."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imputo.array_types import Floats, Indices
from imputo.errors import InvalidInputError, quoted
from imputo.imputer.result import ColumnResult
from imputo.io.parquet.row_groups import RowGroups
from imputo.io.parquet.writer import stored_cells
from imputo.io.sheet import Patch
from imputo.tables.cells import TEXT, Cell, Cells, as_list, take
from imputo.tables.table import Table, match_names

_ROW = "source_row"  # Plain "row" and "column" would need quotes in SQL.
_CELL = pa.schema(
    {
        "column_name": pa.string(),
        "was": pa.string(),
        "fill": pa.string(),
        "certainty": pa.float64(),
        "low": pa.string(),
        "high": pa.string(),
        "model": pa.string(),
    }
)


class Changes(NamedTuple):
    path: Path  # of the Parquet file to write
    key: list[str]
    model: str  # what the table calls the model


def _texts(cells: list[Cell]) -> pa.Array:
    """One column holds the cells of all types, so they are text."""
    return pa.array([cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells], TEXT)


def _key_cells(cells: Cells) -> pa.Array:
    return _texts(cells) if isinstance(cells, list) else cells


def key_columns(table: Table, key: list[str]) -> dict[str, str]:
    """Gives each key column under its name in the table of changes, which is its own unless that is taken."""
    found, named = match_names(key, table.columns), dict[str, str]()
    for wanted in dict.fromkeys(key):
        if wanted not in found:
            raise InvalidInputError(f"key names {quoted(wanted)}, but the table has no such column. Name one it has.")
        name = found[wanted]
        while name.lower() in (_ROW, *_CELL.names) or name in named:
            name = f"key_{name}"
        named[name] = found[wanted]
    return named


class ChangeLog:
    def __init__(self, changes: Changes, table: Table, row_offset: int) -> None:
        self._path, self._model, self._row_offset = changes.path, changes.model, row_offset
        self._keys = key_columns(table, changes.key)
        keys = [pa.field(name, _key_cells(table.head.columns[own][:0]).type) for name, own in self._keys.items()]
        self.schema = pa.schema([pa.field(_ROW, pa.int64()), *keys, *_CELL])

    def _sent(self, chunk: Table, name: str, rows: Indices) -> list[Cell]:
        if name not in chunk.columns:
            return [None] * len(rows)
        cells = as_list(take(chunk.columns[name], rows))
        return [cell or None for cell in cells] if chunk.is_text else cells

    def batch(
        self, chunk: Table, result: ColumnResult, patch: Patch, certainty: Floats, intervals: Floats
    ) -> pa.RecordBatch:
        """The arrays have an entry for each of the patch's rows. A cell that was empty and stays so is no change."""
        column, rows = result.read.column, patch.rows
        is_filled = ~np.isnan(patch.values)

        def written(values: Floats) -> pa.Array:
            return _texts(stored_cells(chunk, column, Patch(rows, np.where(is_filled, values, np.nan))))

        was = _texts(self._sent(chunk, column.name, rows))
        low, high = map(written, intervals.T) if intervals.size else [pa.nulls(len(rows))] * 2
        columns = [
            pa.array(rows + chunk.first_row + self._row_offset + 1),
            *(_key_cells(take(chunk.columns[name], rows)) for name in self._keys.values()),
            pa.repeat(column.name, len(rows)),
            was,
            written(patch.values),
            pa.array(certainty, mask=~is_filled),
            low,
            high,
            pa.repeat(self._model, len(rows)),
        ]
        is_changed = is_filled | was.is_valid().to_numpy(zero_copy_only=False)
        return pa.record_batch(columns, schema=self.schema).filter(is_changed)

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        with RowGroups(self._path, self.schema) as file:
            for batch in batches:
                file.write(batch)
