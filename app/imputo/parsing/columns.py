"""How one column's cells become numbers and back. A model keeps these, so that no request has to guess."""

import math
from collections.abc import Collection
from dataclasses import KW_ONLY, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputo.array_types import Floats
from imputo.parsing.suspects import Suspects
from imputo.schema.variables import Kind
from imputo.stored import stored
from imputo.tables.cells import (
    FEW_CELLS,
    TEXT,
    Cell,
    Cells,
    as_list,
    as_mask,
    as_texts,
    cell_at,
    distinct,
    is_null,
    key_of,
)
from imputo.tables.table import Table, bad_cell


def is_json(table: Table) -> bool:
    """JSON rows are batched by chance, so what one of their cells means must not depend on the others."""
    return table.read_as["format"] in ("json", "jsonl")


@stored("text-column")
class Column:
    """As it stands, a text column: carried along, and neither used nor filled."""

    name: str
    type: Kind
    gap_markers: list[str]
    _: KW_ONLY
    suspects: Suspects | None = None

    @cached_property
    def _gap_keys(self) -> set[str]:
        return {"", *self.gap_markers}

    def is_gap(self, cell: Cell) -> bool:
        return cell is None or key_of(cell) in self._gap_keys

    def value(self, cell: Cell) -> float:
        """Of a cell that is no gap. A ValueError finishes the sentence that starts with the cell."""
        return 0.0

    def lenient_value(self, cell: Cell) -> float:
        """NaN for a gap, and infinity for a cell that does not fit."""
        try:
            return math.nan if is_null(cell) or self.is_gap(cell) else self.value(cell)
        except ValueError:
            return math.inf

    def _read_distinct(self, cells: Cells) -> Floats:
        found, codes = distinct(cells)
        return np.array([self.lenient_value(cell) for cell in found], dtype=np.float64)[codes]

    def _read_many(self, cells: Cells) -> Floats:
        if type(self) is Column and (texts := as_texts(cells)) is not None:
            keys = pa.array([*self._gap_keys, *(f"{key}.0" for key in self.gap_markers if key[-1:].isdigit())], TEXT)
            return np.where(as_mask(pc.is_in(pc.utf8_trim_whitespace(texts.fill_null("")), keys)), np.nan, 0.0)
        return self._read_distinct(cells)

    def lenient_values(self, cells: Cells) -> Floats:
        if len(cells) > FEW_CELLS:
            return self._read_many(cells)
        return np.array([self.lenient_value(cell) for cell in as_list(cells)], dtype=np.float64)

    def values(self, cells: Cells, first_row: int = 0) -> Floats:
        """NaN for a gap."""
        values = self.lenient_values(cells)
        self.refuse_misfits(cells, values, first_row)
        return values

    def refuse_misfits(self, cells: Cells, values: Floats, first_row: int = 0) -> None:
        for row in np.flatnonzero(np.isinf(values))[:1].tolist():
            try:
                self.value(cell := cell_at(cells, row))
            except ValueError as problem:
                raise bad_cell(self.name, first_row + row, cell, problem) from None

    def typed(self, texts: pa.Array) -> list[Cell]:
        """A text file's cells, for a format that has types."""
        return [text or None for text in texts.to_pylist()]

    def changed(self, **fields: Any) -> Self:
        """Gives a copy for one request, such as under another name. It keeps what would be slow to work out again."""
        return replace(self, **fields)

    def for_request(self, table: Table, numeric: Collection[str]) -> Self:
        """This column, reading and writing the way that a request does. `numeric` names its columns of numbers."""
        return self

    @property
    def units_in_day(self) -> float:
        """Users give and read a datetime's lengths in days. Any other column's are left as they are."""
        return 1

    def shown(self, value: float) -> Cell:
        """Writes a bound as users do."""
        return value

    def cells(self, values: Floats) -> list[Cell]:
        """Fills, for a format that has types."""
        raise NotImplementedError("A text column is never filled")

    def texts(self, values: Floats) -> pa.Array:
        """Fills, for a text file."""
        return pa.array([str(cell) for cell in self.cells(values)], TEXT)
