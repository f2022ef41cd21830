"""What a model says of a table's gaps, and the shapes in which that goes back to the user."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from imputo.errors import InvalidInputError, Notice
from imputo.imputer.request import ReadColumn
from imputo.tables.columns import CategoryColumn, Floats, NumberColumn, key_of
from imputo.tables.files import Source
from imputo.tables.table import Cell, Table
from imputo.tables.writing import Patch, Sheet, typed_cells

Row = dict[str, Cell]


@dataclass(frozen=True)
class ColumnResult:
    """One column's filled cells. Every array has the gaps along its first axis."""

    read: ReadColumn
    fill: Floats
    certainty: Floats
    spread: Floats  # a number's interval, or a category's probabilities
    draws: Floats
    raw: Floats | None = None

    @property
    def name(self) -> str:
        return self.read.column.name

    @property
    def rows(self) -> list[int]:
        return np.flatnonzero(self.read.gaps).tolist()

    def cells(self, values: Floats) -> list[Cell]:
        if values.ndim == 2:
            flat, width = self.cells(values.ravel()), values.shape[1]
            return [flat[start : start + width] for start in range(0, len(flat), width)]
        return self.read.field.cells(self.read.column, values)

    def raw_cells(self) -> list[Cell]:
        """A score for each cell, or its dropout passes. Numbers stay as the network gave them, bounds or not."""
        if self.raw is None:
            return []
        if self.raw.ndim == 1 or isinstance(self.read.column, NumberColumn):
            return self.raw.tolist()
        limits = self.read.field.limits
        return self.cells(self.raw.clip(limits.low, limits.high) if limits else self.raw)

    def chances(self) -> list[float]:
        return _rounded(self.certainty).tolist()

    def probabilities(self, column: CategoryColumn) -> list[dict[str, float]]:
        keys = [label if isinstance(label, str) else key_of(label) for label in column.labels]
        return [dict(zip(keys, chances.tolist(), strict=True)) for chances in _rounded(self.spread)]


def _rounded(chances: Floats) -> Floats:
    return chances.round(8)


@dataclass(frozen=True)
class Result:
    table: Table
    read: list[ReadColumn]
    columns: list[ColumnResult]  # those with a gap
    seed: int
    draw_count: int
    notices: list[Notice]

    def _by_row(self, cells: dict[str, list[Any]]) -> list[Row]:
        found: list[Row] = [{} for _ in range(self.table.row_count)]
        for column in self.columns:
            for row, cell in zip(column.rows, cells.get(column.name, ()), strict=False):
                found[row][column.name] = cell
        return found

    def sent_rows(self, as_sent: list[Row] | None = None) -> list[Row]:
        """`as_sent` gives the keys of each JSON row, so that a row comes back with no other row's keys."""
        known = {read.column.name: read.column for read in self.read}
        columns = {name: typed_cells(self.table, name, known.get(name)) for name in self.table.columns}
        keys = as_sent or [columns] * self.table.row_count
        return [{name: columns[name][row] for name in names} for row, names in enumerate(keys)]

    def rows(self, sent: list[Row] | None = None, draw: int | None = None) -> list[Row]:
        """The table completed with the best fills, or with one draw."""
        fills = {c.name: c.cells(c.fill if draw is None else c.draws[:, draw]) for c in self.columns}
        return [row | new for row, new in zip(sent or self.sent_rows(), self._by_row(fills), strict=True)]

    def draws(self, sent: list[Row] | None = None) -> Iterator[list[Row]]:
        sent = sent or self.sent_rows()
        return (self.rows(sent, draw) for draw in range(self.draw_count))

    def certainty(self) -> list[Row]:
        return self._by_row({column.name: column.chances() for column in self.columns})

    def intervals(self) -> list[Row]:
        return self._by_row({c.name: c.cells(c.spread) for c in self.columns if c.read.field.limits})

    def probabilities(self) -> list[Row]:
        categories = ((column, column.read.column) for column in self.columns)
        return self._by_row(
            {c.name: c.probabilities(kind) for c, kind in categories if isinstance(kind, CategoryColumn)}
        )

    def raw(self) -> list[Row]:
        return self._by_row({column.name: column.raw_cells() for column in self.columns})

    def sheet(self, source: Source, certainty: bool = False, first_id: int = 1) -> Sheet:
        """With draws, the long form that R's mice::as.mids reads: the table as sent, and then each draw."""
        known, count = {read.column.name: read.column for read in self.read}, self.table.row_count
        if not self.draw_count:
            after: dict[str, list[Cell]] = {}
            for read in self.read if certainty else ():
                if read.field.fillable:  # also without a gap, so that each piece of a table gets the same columns
                    after[f"{read.column.name}_certainty"] = [None] * count
            for column in self.columns if certainty else ():
                for row, chance in zip(column.rows, column.chances(), strict=True):
                    after[f"{column.name}_certainty"][row] = round(chance, 4)
            return Sheet(source, known, [{c.name: Patch(c.rows, c.cells(c.fill)) for c in self.columns}], after=after)
        if certainty:
            raise InvalidInputError(
                "Certainty belongs to the best fill, and a file of draws has none. Ask for them apart."
            )
        blocks = [{c.name: Patch(c.rows, [None] * len(c.fill)) for c in self.columns}]
        blocks += [
            {c.name: Patch(c.rows, c.cells(c.draws[:, k])) for c in self.columns} for k in range(self.draw_count)
        ]
        before = {
            ".imp": [block for block in range(len(blocks)) for _ in range(count)],
            ".id": list(range(first_id, first_id + count)) * len(blocks),
        }
        return Sheet(source, known, blocks, before=before, gap="NA")
