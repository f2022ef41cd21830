"""What a model says of a table's gaps, as rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.errors import Notice
from imputo.imputer.request import ReadColumn, Reading
from imputo.io.sheet import typed_cells
from imputo.parsing.category_column import CategoryColumn, spelling_of
from imputo.parsing.number_column import NumberColumn
from imputo.tables.cells import Cell
from imputo.tables.table import Table

Row = dict[str, Cell]
CHANCE_DECIMALS = 8


@dataclass
class ColumnResult:
    """One column's gaps. Every array has them along its first axis.

    A fill or a draw is NaN where the fill of the cell's condition says that it does not apply.
    """

    read: ReadColumn
    fill: Floats
    certainty: Floats
    intervals: Floats
    probabilities: Floats
    draws: Floats
    raw: Floats
    withheld: Mask | None = None  # fills that are too uncertain to give
    may_be_empty: bool = False
    rows: Indices = field(init=False)  # those of the gaps

    def __post_init__(self) -> None:
        self.rows = self.read.gaps.nonzero()[0]

    @property
    def name(self) -> str:
        return self.read.column.name

    @property
    def chances(self) -> Floats:
        return self.certainty.round(CHANCE_DECIMALS)

    def only(self, cells: Mask) -> "ColumnResult":
        """For a column with a skip. Its other gaps do not apply, and come back as they were sent."""
        gaps = np.zeros_like(self.read.gaps)
        gaps[self.rows[cells]] = True
        fill, certainty, intervals, probabilities, draws, raw = (
            own[cells] for own in (self.fill, self.certainty, self.intervals, self.probabilities, self.draws, self.raw)
        )
        read = self.read._replace(gaps=gaps)
        return ColumnResult(read, fill, certainty, intervals, probabilities, draws, raw, may_be_empty=True)

    def likeliest(self) -> tuple[Indices, Floats]:
        """Gives a key's likeliest codes and their chances, [cells, some]. A code is -1 where there are no more."""
        codes, chances = np.split(self.probabilities, 2, axis=1)
        return np.where(chances.round(CHANCE_DECIMALS) > 0, codes, -1).astype(np.intp), chances.round(CHANCE_DECIMALS)

    def cells(self, values: Floats) -> list[Cell]:
        if values.ndim == 2:
            flat, width = self.cells(values.ravel()), values.shape[1]
            return [flat[start : start + width] for start in range(0, len(flat), width)]
        if self.may_be_empty and (empty := np.isnan(values)).any():
            cells = iter(self.cells(values[~empty]))
            return [None if is_empty else next(cells) for is_empty in empty.tolist()]
        return self.read.column.cells(self.read.variable.rounded(values))

    def raw_cells(self) -> list[Cell]:
        """Gives a score for each cell, or its dropout passes. Numbers stay as the network gave them, bounds or not."""
        if not self.raw.size:
            return []
        if self.raw.ndim == 1 or isinstance(self.read.column, NumberColumn):
            return self.raw.tolist()
        return self.cells(self.raw.clip(self.read.variable.low, self.read.variable.high))

    def interval_cells(self) -> list[Cell]:
        return self.cells(self.intervals) if self.intervals.size else []

    def probability_cells(self) -> list[Cell]:
        if not isinstance(column := self.read.column, CategoryColumn):
            return []
        if self.read.variable.is_key:
            codes, chances = (part.tolist() for part in self.likeliest())
            pairs = (zip(*own, strict=True) for own in zip(codes, chances, strict=True))
            return [{spelling_of(column.labels[code]): chance for code, chance in own if code >= 0} for own in pairs]
        keys = [spelling_of(column.labels[code]) for code in column.ranked]
        rows = self.probabilities[:, column.ranked].round(CHANCE_DECIMALS).tolist()
        return [dict(zip(keys, chances, strict=True)) for chances in rows]


@dataclass
class Result:
    table: Table
    reading: Reading
    columns: list[ColumnResult]  # those with a gap
    seed: int
    draw_count: int
    notices: list[Notice]

    @property
    def _sent(self) -> list[Row]:
        return self._typed_rows if self.table.json_rows is None else self.table.json_rows

    @cached_property
    def _typed_rows(self) -> list[Row]:
        table = self.table
        known = {column.name: column for column in self.reading.columns}
        columns = [typed_cells(table, name, known) for name in table.columns]
        rows = zip(*columns, strict=True) if columns else [()] * table.row_count
        return [dict(zip(table.columns, cells, strict=True)) for cells in rows]

    def _by_row(
        self,
        cells: Callable[[ColumnResult], list[Any]],
        start: list[Row] | None = None,
        withheld: bool | None = None,
    ) -> list[Row]:
        """`withheld` picks the gaps that are, or are not, too uncertain to fill.

        Without `start` or `withheld`, the cells describe a value, and a gap that stays empty has none.
        """
        found: list[Row] = [{} for _ in range(self.table.row_count)] if start is None else list(map(dict, start))
        for column in self.columns:
            if (withheld and column.withheld is None) or not (own := cells(column)):
                continue
            name = column.name
            pairs: Iterator[tuple[int, Any]] = zip(column.rows.tolist(), own, strict=False)
            if withheld is not None and column.withheld is not None:
                pairs = compress(pairs, column.withheld == withheld)
            elif column.may_be_empty and withheld is None and start is None:
                pairs = compress(pairs, ~np.isnan(column.fill))
            for row, cell in pairs:
                found[row][name] = cell
        return found

    def rows(self) -> list[Row]:
        """Gives the table completed with the best fills."""
        rows = self._by_row(lambda column: column.cells(column.fill), self._sent)
        for column in self.columns:
            if column.withheld is None:
                continue
            withheld = column.rows[column.withheld]
            for row, is_censored in zip(withheld.tolist(), column.read.are_censored(withheld), strict=True):
                rows[row][column.name] = self._sent[row][column.name] if is_censored else None
        return rows

    def draw(self, number: int) -> list[Row]:
        return self._by_row(lambda column: column.cells(column.draws[:, number]), self._sent)

    def draws(self) -> Iterator[list[Row]]:
        return map(self.draw, range(self.draw_count))

    def certainty(self) -> list[Row]:
        return self._by_row(lambda column: column.chances.tolist(), withheld=False)

    def withheld(self) -> list[Row]:
        """Gives the certainty of each cell that stays empty for having too little."""
        return self._by_row(lambda column: column.chances.tolist(), withheld=True)

    def intervals(self) -> list[Row]:
        return self._by_row(ColumnResult.interval_cells)

    def probabilities(self) -> list[Row]:
        return self._by_row(ColumnResult.probability_cells)

    def raw(self) -> list[Row]:
        return self._by_row(ColumnResult.raw_cells)
