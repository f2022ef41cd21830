"""Counts what is odd in a request, chunk by chunk, and words the warnings once it has seen all."""

import math
from dataclasses import dataclass

import numpy as np

from imputo.errors import Notice, quoted
from imputo.imputer.fields import Field
from imputo.tables.cells import Cell, Mask, cell_at
from imputo.tables.columns import Column
from imputo.tables.table import Table

SIZEABLE_BATCH = 30
MORE_GAPS = 0.2  # the share of its rows, beyond chance, by which a column's gaps must exceed training's

_MESSAGES = {
    "unseen_category": (
        "{count} of {total} cells hold a category that training did not have, such as {cell} in row {row}. They come "
        "back unchanged, and do not inform the other fills."
    ),
    "outside_training_range": (
        "{count} of {total} values lie far outside the training range, {low} to {high}, such as {cell} in row {row}. "
        "Fills in those rows are less certain. Check the unit."
    ),
    "below_min_certainty": (
        "{count} of {gaps} gaps stay empty, being less certain than min_certainty. The first is in row {row}."
    ),
    "delta_clipped": (
        "In {count} of {gaps} gaps a shifted fill or draw stops at the column's min or max. The first is in row {row}."
    ),
}


@dataclass
class _Found:
    count: int
    row: int
    cell: Cell


class Tally:
    def __init__(self, fields: list[Field], columns: list[Column], table: Table) -> None:
        self._fields, self._columns, self._table = fields, columns, table
        self._found: dict[tuple[int, str], _Found] = {}
        self._ids: dict[str, list[np.ndarray]] = {}
        self.notices = list(table.notices)
        self.gap_counts = np.zeros(len(fields), dtype=np.int64)

    def add(self, code: str, chunk: Table, index: int, rows: np.ndarray) -> None:
        if len(rows):
            cells, row = chunk.columns.get(self._columns[index].name), int(rows[0])
            first = _Found(0, chunk.first_row + row + 1, None if cells is None else cell_at(cells, row))
            self._found.setdefault((index, code), first).count += len(rows)

    def count(self, code: str, chunk: Table, cells: Mask, indices: list[int] | None = None) -> bool:
        """`indices` gives the field of each column of `cells`, unless that has one for every field."""
        if not cells.any():
            return False
        for at in np.flatnonzero(cells.any(0)).tolist():
            self.add(code, chunk, indices[at] if indices else at, np.flatnonzero(cells[:, at]))
        return True

    def add_ids(self, name: str, keys: list[str]) -> None:
        self._ids.setdefault(name, []).append(np.fromiter(map(hash, keys), np.int64, len(keys)))

    def _of_gaps(self, field: Field, name: str, gaps: int) -> Notice | None:
        rows = self._table.row_count
        if name not in self._table.columns:
            effect = "it was filled in every row" if field.fillable else "it does not inform the fills"
            return (
                Notice("absent_column", name, f"No row has this column, so {effect}.")
                if field.used or field.fillable
                else None
            )
        if not field.fillable:
            return Notice(
                "not_filled", name, f"{gaps:,} gaps were left as they are. {field.reason or 'It is only a predictor.'}"
            )
        if rows >= SIZEABLE_BATCH and gaps / rows > field.gap_share + MORE_GAPS + 1 / math.sqrt(rows):
            message = (
                f"{gaps:,} of {rows:,} cells are gaps ({gaps / rows:.0%}), against {field.gap_share:.0%} in training. "
                "Check the source: gaps with a new cause may not be like the old ones."
            )
            return Notice("more_gaps_than_training", name, message)
        return None

    def _of_cells(self, index: int, code: str, found: _Found) -> Notice:
        field, gaps = self._fields[index], int(self.gap_counts[index])
        low, high = (field.shown(end) for end in field.observed_range or (0, 0))
        ends = {"low": low, "high": high}
        message = _MESSAGES[code].format(
            count=f"{found.count:,}",
            total=f"{self._table.row_count - gaps:,}",
            gaps=f"{gaps:,}",
            cell=quoted(found.cell),
            row=found.row,
            **{key: f"{end:g}" if isinstance(end, float) else end for key, end in ends.items()},
        )
        return Notice(code, self._columns[index].name, message)

    def all_notices(self) -> list[Notice]:
        notices = list(self.notices)
        for field, column, gaps in zip(self._fields, self._columns, self.gap_counts.tolist(), strict=True):
            if gaps and (notice := self._of_gaps(field, column.name, gaps)):
                notices.append(notice)
        notices += [self._of_cells(*key, self._found[key]) for key in sorted(self._found)]
        for name, parts in self._ids.items():
            if not np.diff(np.sort(np.concatenate(parts))).all():
                notices.append(
                    Notice("repeated_id", name, "Some ids repeat. Rows with equal ids and cells get equal draws.")
                )
        return notices
