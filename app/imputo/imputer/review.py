"""What a person checks after a table is filled: how many gaps got a fill, and the rows with the least certain ones.

It is gathered a chunk at a time, so it covers a table of any size in memory that does not grow with it.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from imputo.array_types import Indices, Mask
from imputo.imputer.request import Request
from imputo.imputer.result import ColumnResult
from imputo.tables.cells import Cell, key_of
from imputo.tables.table import Table

BAND_EDGES = (0.5, 0.8)  # of certainty, between the doubtful, the fair and the sure fills
MOST_ROWS, MOST_FILLS = 200, 3000
LONGEST_FILL = 200  # characters


@dataclass
class ColumnGaps:
    name: str
    gaps: int = 0  # A censored cell counts where the model was asked to fill it.
    is_fillable: bool = False
    estimated: int = 0  # Some of these may be too uncertain to be filled.
    filled: int = 0
    bands: list[int] = field(default_factory=lambda: [0] * (len(BAND_EDGES) + 1))  # of the fills, the doubtful first

    def describe(self) -> dict[str, Any]:
        # A column that the model fills gets an estimate wherever it applies.
        not_applicable = self.gaps - self.estimated if self.is_fillable else 0
        counts = {"gaps": self.gaps, "filled": self.filled, "not_applicable": not_applicable}
        return {"name": self.name, **counts, "left": self.gaps - self.filled - not_applicable, "bands": self.bands}


@dataclass
class Fill:
    cell: Cell
    certainty: float


@dataclass
class FilledRow:
    row: int  # counted from 0
    fills: dict[str, Fill]

    @property
    def certainty(self) -> float:
        return min(fill.certainty for fill in self.fills.values())


def _given(result: ColumnResult) -> Mask:
    """Which of the column's gaps have a value in the filled table."""
    given = ~np.isnan(result.fill)
    return given if result.withheld is None else given & ~result.withheld


def _filled_rows(chunk: Table, results: list[ColumnResult], rows: Indices) -> list[FilledRow]:
    found = {row: FilledRow(chunk.first_row + row, {}) for row in rows.tolist()}
    for result in results:
        chosen = _given(result) & np.isin(result.rows, rows)
        if not chosen.any():
            continue
        cells, chances = result.cells(result.fill[chosen]), result.chances[chosen].tolist()
        for row, cell, chance in zip(result.rows[chosen].tolist(), cells, chances, strict=True):
            found[row].fills[result.name] = Fill(cell[:LONGEST_FILL] if isinstance(cell, str) else cell, chance)
    return list(found.values())


class Review:
    def __init__(self) -> None:
        self._columns: dict[str, ColumnGaps] = {}
        self._rows: list[FilledRow] = []

    def add(self, request: Request, chunk: Table, results: list[ColumnResult]) -> None:
        """Takes each chunk once, after it is filled."""
        self._count_gaps(request, chunk)
        least = np.full(chunk.row_count, np.inf)
        for result in results:
            given, column = _given(result), self._columns[result.name]
            rows, chances = result.rows[given], result.chances[given]
            column.estimated += int((~np.isnan(result.fill)).sum())
            column.filled += len(rows)
            bands = np.bincount(np.digitize(chances, BAND_EDGES), minlength=len(column.bands))
            column.bands = (bands + column.bands).tolist()
            least[rows] = np.minimum(least[rows], chances)
        rows = np.argsort(least, kind="stable")[:MOST_ROWS]
        self._keep(_filled_rows(chunk, results, rows[np.isfinite(least[rows])]))

    def _count_gaps(self, request: Request, chunk: Table) -> None:
        """The request has counted those of the model's columns so far. In any other column, a gap is an empty cell."""
        known = {column.name: index for index, column in enumerate(request.columns)}
        for name in (*chunk.columns, *request.absent):
            column = self._columns.setdefault(name, ColumnGaps(name))
            if (index := known.get(name)) is None:
                column.gaps += sum(key_of(cell) == "" for cell in chunk.cells(name))
            else:
                column.is_fillable = request.variables[index].fillable
                column.gaps = int(request.warnings.gap_counts[index]) + request.warnings.censored_counts.get(index, 0)

    def _keep(self, rows: list[FilledRow]) -> None:
        ranked = sorted(self._rows + rows, key=lambda row: (row.certainty, row.row))[:MOST_ROWS]
        fills = np.cumsum([len(row.fills) for row in ranked])
        self._rows = ranked[: int((fills <= MOST_FILLS).sum())]

    def summary(self) -> dict[str, Any]:
        """As a job's record keeps it: the columns that have gaps, and the rows with the least certain first."""
        counts = [column.describe() for column in self._columns.values() if column.gaps]
        return {"gaps": counts, "least_certain": list(map(asdict, self._rows))}
