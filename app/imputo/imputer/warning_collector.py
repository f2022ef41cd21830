"""Counts what is odd in a request, chunk by chunk, and words the warnings once it has seen all."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from imputo.array_types import Mask
from imputo.errors import Notice, quoted
from imputo.io.array_files import ArrayFile
from imputo.parsing.columns import Column
from imputo.schema.variables import Variable
from imputo.tables.cells import Cell, cell_at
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
    "possible_gap_marker": (
        "{count} of {total} cells hold what training took for a gap's code, such as {cell} in row {row}. They come "
        "back unchanged, and do not inform the other fills. To have them filled, list the codes in gap_markers."
    ),
    "possible_typo": (
        "{count} of {total} values lie so far from the training range, {low} to {high}, that they seem to be typos, "
        "such as {cell} in row {row}. They come back unchanged, and do not inform the other fills."
    ),
    "censored_not_filled": (
        "{count} of {total} cells have a limit that no fill of the column can meet, such as {cell} in row {row}. They "
        "come back unchanged. Check the column's min and max."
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


class WarningCollector:
    def __init__(self, variables: list[Variable], columns: list[Column], table: Table) -> None:
        self._variables, self._columns, self._table = variables, columns, table
        self._found: dict[tuple[int, str], _Found] = {}
        self._ids: dict[str, list[np.ndarray]] = {}
        self.notices = list(table.notices)
        self.gap_counts = np.zeros(len(variables), dtype=np.int64)
        self.censored_counts: dict[int, int] = {}  # of those that are filled
        self._not_applicable: dict[int, tuple[int, list[str]]] = {}
        self._breaches: dict[str, _Found] = {}

    def add(self, code: str, chunk: Table, index: int, rows: np.ndarray) -> None:
        if len(rows):
            cells, row = chunk.columns.get(self._columns[index].name), int(rows[0])
            first = _Found(0, chunk.first_row + row + 1, None if cells is None else cell_at(cells, row))
            self._found.setdefault((index, code), first).count += len(rows)

    def count(self, code: str, chunk: Table, cells: Mask, indices: list[int] | None = None) -> None:
        """`indices` gives the variable of each column of `cells`, unless that has one for every variable."""
        if not np.count_nonzero(cells):
            return
        for at in np.flatnonzero(cells.any(0)).tolist():
            self.add(code, chunk, indices[at] if indices else at, np.flatnonzero(cells[:, at]))

    def add_not_applicable(self, index: int, count: int, found_conditions: list[str]) -> None:
        if count:
            self._not_applicable[index] = count + self._not_applicable.get(index, (0,))[0], found_conditions

    def add_breach(self, rule: str, chunk: Table, rows: np.ndarray) -> None:
        self._breaches.setdefault(rule, _Found(0, chunk.first_row + int(rows[0]) + 1, None)).count += len(rows)

    def add_ids(self, name: str, keys: list[str]) -> None:
        # Python's own hash differs between the processes that fill a table's parts.
        digests = b"".join([blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest() for key in keys])
        self._ids.setdefault(name, []).append(np.frombuffer(digests, np.int64))

    def save(self, arrays: ArrayFile) -> dict[str, Any]:
        return {
            "gaps": self.gap_counts.tolist(),
            "censored": list(self.censored_counts.items()),
            "not_applicable": list(self._not_applicable.items()),
            "found": [(key, astuple(found)) for key, found in self._found.items()],
            "breaches": {rule: astuple(found) for rule, found in self._breaches.items()},
            "ids": {name: arrays.add(np.concatenate(parts)) for name, parts in self._ids.items()},
        }

    def merge(self, arrays: ArrayFile, saved: dict[str, Any]) -> None:
        """Takes what the collector of the next part of the table saved."""
        self.gap_counts += saved["gaps"]
        for index, count in saved["censored"]:
            self.censored_counts[index] = self.censored_counts.get(index, 0) + count
        for index, (count, conditions) in saved["not_applicable"]:
            self.add_not_applicable(index, count, conditions)
        for (index, code), (count, row, cell) in saved["found"]:
            self._found.setdefault((index, code), _Found(0, row, cell)).count += count
        for rule, (count, row, cell) in saved["breaches"].items():
            self._breaches.setdefault(rule, _Found(0, row, cell)).count += count
        for name, place in saved["ids"].items():
            self._ids.setdefault(name, []).append(arrays.get(place))

    def _of_gaps(self, variable: Variable, name: str, gaps: int, not_applicable: int) -> Notice | None:
        rows = self._table.row_count
        if name not in self._table.columns:
            if not variable.used and not variable.fillable:
                return None
            effect = "it was filled in every row" if variable.fillable else "it does not inform the fills"
            return Notice("absent_column", name, f"No row has this column, so {effect}.")
        if not variable.fillable:
            reason = variable.reason or "It is only a predictor."
            left = "1 gap was left as it is" if gaps == 1 else f"{gaps:,} gaps were left as they are"
            return Notice("not_filled", name, f"{left}. {reason}")
        usual = variable.gap_share
        if not_applicable:
            rows, gaps, void_share = rows - not_applicable, gaps - not_applicable, variable.not_applicable_share
            usual = max(0, usual - void_share) / max(1 - void_share, 1e-9)
        if rows >= SIZEABLE_BATCH and gaps / rows > usual + MORE_GAPS + 1 / math.sqrt(rows):
            message = (
                f"{gaps:,} of {rows:,} cells are gaps ({gaps / rows:.0%}), against {usual:.0%} in "
                "training. Check the source: gaps with a new cause may not be like the old ones."
            )
            return Notice("more_gaps_than_training", name, message)
        return None

    def _of_cells(self, index: int, code: str, found: _Found) -> Notice:
        variable, gaps = self._variables[index], int(self.gap_counts[index])
        low, high = (self._columns[index].shown(end) for end in variable.observed_range or (0, 0))
        ends = {"low": low, "high": high}
        message = _MESSAGES[code].format(
            count=f"{found.count:,}",
            total=f"{self._table.row_count - gaps:,}",
            gaps=f"{gaps + self.censored_counts.get(index, 0):,}",
            cell=quoted(found.cell),
            row=found.row,
            **{key: f"{end:g}" if isinstance(end, float) else end for key, end in ends.items()},
        )
        return Notice(code, self._columns[index].name, message)

    def _of_rules(self) -> Iterator[Notice]:
        for index, (count, conditions) in sorted(self._not_applicable.items()):
            if conditions:
                stay = "1 gap stays" if count == 1 else f"{count:,} gaps stay"
                message = (
                    f"{stay} empty: the column seems to apply only where {' and '.join(conditions)}. "
                    "To fill it everywhere, set fill_not_applicable, or train with its applies_if set to 'True'."
                )
                yield Notice("not_applicable", self._columns[index].name, message)
        for rule, found in sorted(self._breaches.items()):
            message = (
                f"{found.count:,} of {self._table.row_count:,} rows break the rule {quoted(rule)}, or leave no fill "
                f"that obeys it. The first is row {found.row}. The cells that were sent come back unchanged."
            )
            yield Notice("rule_broken", None, message)

    def all_notices(self) -> list[Notice]:
        notices = list(self.notices)
        for index, gaps in enumerate(self.gap_counts.tolist()):
            if gaps:
                not_applicable = self._not_applicable[index][0] if index in self._not_applicable else 0
                if notice := self._of_gaps(self._variables[index], self._columns[index].name, gaps, not_applicable):
                    notices.append(notice)
        if self._not_applicable or self._breaches:
            notices += self._of_rules()
        notices += [self._of_cells(*key, self._found[key]) for key in sorted(self._found)]
        for name, parts in self._ids.items():
            if not np.diff(np.sort(np.concatenate(parts))).all():
                notices.append(
                    Notice("repeated_id", name, "Some ids repeat. Rows with equal ids and cells get equal draws.")
                )
        return notices
