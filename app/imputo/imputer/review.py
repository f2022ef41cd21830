"""What a person checks after a table is filled: how many gaps got a fill, and the rows with the least certain ones.

It is gathered a chunk at a time, so it covers a table of any size in memory that does not grow with it.
"""

from dataclasses import asdict, dataclass, field
from functools import cached_property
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

    def merge(self, later: "ColumnGaps") -> None:
        self.gaps += later.gaps
        self.estimated += later.estimated
        self.filled += later.filled
        self.is_fillable = later.is_fillable
        self.bands = np.add(self.bands, later.bands).tolist()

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

    @cached_property
    def certainty(self) -> float:
        return min(fill.certainty for fill in self.fills.values())

    def describe(self) -> dict[str, Any]:
        return {"row": self.row, "fills": {name: vars(fill) for name, fill in self.fills.items()}}


def _given(result: ColumnResult) -> Mask:
    """Which of the column's gaps have a value in the filled table."""
    given = ~np.isnan(result.fill)
    return given if result.withheld is None else given & ~result.withheld


def _filled_rows(chunk: Table, results: list[ColumnResult], rows: Indices) -> list[FilledRow]:
    found = {row: FilledRow(chunk.first_row + row, {}) for row in rows.tolist()}
    is_shown = np.zeros(chunk.row_count, bool)
    is_shown[rows] = True
    for result in results:
        chosen = _given(result) & is_shown[result.rows]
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
        to_beat = self._rows[-1].certainty if len(self._rows) == MOST_ROWS else np.inf
        rows = np.flatnonzero(least < to_beat)
        self._keep(_filled_rows(chunk, results, rows[least[rows].argsort(kind="stable")[:MOST_ROWS]]))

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
        self._rows = sorted(self._rows + rows, key=lambda row: (row.certainty, row.row))[:MOST_ROWS]

    def save(self) -> dict[str, Any]:
        return {"columns": list(map(asdict, self._columns.values())), "rows": [row.describe() for row in self._rows]}

    def merge(self, saved: dict[str, Any]) -> None:
        """Takes what the review of the next part of the table saved."""
        for column in saved["columns"]:
            self._columns.setdefault(column["name"], ColumnGaps(column["name"])).merge(ColumnGaps(**column))
        rows = saved["rows"]
        self._keep([FilledRow(row["row"], {name: Fill(**fill) for name, fill in row["fills"].items()}) for row in rows])

    def summary(self) -> dict[str, Any]:
        """As a job's record keeps it: the columns that have gaps, and the rows with the least certain first."""
        counts = [column.describe() for column in self._columns.values() if column.gaps]
        fills = np.cumsum([len(row.fills) for row in self._rows])
        shown = self._rows[: int((fills <= MOST_FILLS).sum())]
        return {"gaps": counts, "least_certain": [row.describe() for row in shown]}
