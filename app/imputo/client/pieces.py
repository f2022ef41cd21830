"""Cuts a long table into the requests that fill it.

A model with groups or time fills a row from the request's other rows. So its pieces hold whole groups, and a series
that is longer than a piece goes in windows, each with a margin of neighbours that are sent only to inform it.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imputo.array_types import Floats, Indices
from imputo.io.parquet.reader import read_arrow
from imputo.schema.detection.types import type_column
from imputo.tables.cells import distinct, key_of
from imputo.tables.table import match_names

MARGIN_SHARE = 0.2  # of a window, at each of its ends


class Piece(NamedTuple):
    rows: Indices  # their positions in the table
    own: slice = slice(None)  # those of them whose fills are taken

    def renumbered(self, message: str) -> str:
        """The server has counted rows within the piece."""

        def in_table(number: re.Match[str]) -> str:
            at = int(number[0]) - 1
            return str(self.rows[at] + 1) if 0 <= at < len(self.rows) else number[0]

        return re.sub(r"(?<=^Row )\d+|(?<= in row )\d+", in_table, message)


def _group_codes(table: pa.Table, name: str) -> Indices:
    """Cells such as 7 and "7 " are one group to the server."""
    cells, codes = distinct(read_arrow(table.select([name])).columns[name])
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(key_of(cell), len(numbers)) for cell in cells])[codes]


def _times(table: pa.Table, name: str) -> Floats | None:
    """Gives None where only the model knows how to read them."""
    if pa.types.is_integer(table[name].type):  # which detection might take for row numbers
        return table[name].to_numpy()
    typed = type_column(read_arrow(table.select([name])), name)
    return typed.values if typed.column.type in ("number", "integer", "datetime") else None


def _windows(series: Indices, most_rows: int) -> Iterator[Piece]:
    margin = int(MARGIN_SHARE * most_rows)
    step = most_rows - 2 * margin
    for start in range(0, len(series), step):
        first = max(0, start - margin)
        yield Piece(series[first : start + step + margin], slice(start - first, start - first + step))


def _whole_groups(rows: Indices, groups: list[Indices], times: Floats | None, most_rows: int) -> Iterator[Piece]:
    if not groups:
        # With no times to cut it by, the server gets the group whole and makes the windows itself.
        if times is None:
            yield Piece(np.sort(rows))
        else:
            yield from _windows(rows[np.argsort(times[rows], kind="stable")], most_rows)
        return
    rows = rows[np.argsort(groups[0][rows], kind="stable")]
    ends = np.append(np.flatnonzero(np.diff(groups[0][rows])) + 1, len(rows))
    start = 0
    while start < len(rows):
        fitting = ends[(ends > start) & (ends <= start + most_rows)]
        end = fitting[-1] if len(fitting) else ends[ends > start][0]
        if len(fitting):
            yield Piece(np.sort(rows[start:end]))
        else:
            yield from _whole_groups(rows[start:end], groups[1:], times, most_rows)
        start = end


def plan_pieces(table: pa.Table, structure: dict[str, Any] | None, most_rows: int) -> list[Piece]:
    """Each row is one piece's own. `structure` is as a model's record has it."""
    rows, structure = np.arange(table.num_rows), structure or {"groups": [], "time": None}
    names = match_names([*structure["groups"], *filter(None, [structure["time"]])], table.column_names)
    if not names:
        return [Piece(rows[start : start + most_rows]) for start in range(0, max(1, len(rows)), most_rows)]
    groups = [_group_codes(table, names[name]) for name in structure["groups"] if name in names]
    # Where a group's rows have no time, any order of them serves.
    times = _times(table, names[structure["time"]]) if structure["time"] in names else rows.astype(float)
    return list(_whole_groups(rows, groups, times, most_rows))
