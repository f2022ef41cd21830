"""Cuts a long table into the requests that fill it.

A model with groups or time fills a row from the request's other rows. So its table is cut as the server would cut it:
into whole groups, and a long series into windows that overlap.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from imputo.io.parquet.reader import read_arrow
from imputo.numerics.layout import NO_KEY, Keys, Layout
from imputo.parsing.columns import Column
from imputo.schema.detection.types import type_column
from imputo.structure.cutting import Piece, cut
from imputo.structure.keys import case_matters, keys_of, keys_within
from imputo.structure.times import times_of
from imputo.tables.limits import MOST_REQUEST_CELLS
from imputo.tables.table import match_names

CELLS_A_REQUEST = 1_000_000
# Related rows gain from each other, so their pieces are larger. One may grow to twice this, to keep a group whole.
RELATED_CELLS_A_REQUEST, FEWEST_RELATED_ROWS = 4_000_000, 1000


def rows_a_request(table: pa.Table, draws: int, related: bool = False) -> int:
    row_cells = max(1, table.num_columns) * (1 + draws)
    if not related:
        return max(1, CELLS_A_REQUEST // row_cells)
    fewest = min(FEWEST_RELATED_ROWS, MOST_REQUEST_CELLS // 3 // row_cells)
    return max(2, fewest, RELATED_CELLS_A_REQUEST // row_cells)


def _within(outer: Keys, inner: Keys) -> Keys:
    """A label that stands under several outer ones, as class 1 does in each school, is a group only within each."""
    pairs = keys_within(outer, inner)
    known = pairs != NO_KEY
    return pairs if len(np.unique(pairs[known])) > len(np.unique(inner[known])) else inner


def _layout(table: pa.Table, groups: list[str], time: str | None) -> Layout:
    """The model's way of reading these columns is not known here, so it is detected anew."""
    own = read_arrow(table.select([*groups, time] if time else groups))
    keys = np.empty((table.num_rows, len(groups)), np.uint64)
    for level, name in enumerate(groups):
        labels = keys_of(Column(name, "text", []), own.columns[name], case_matters(own.columns[name]))
        keys[:, level] = _within(keys[:, level - 1], labels) if level else labels
    return Layout(keys, times_of(type_column(own, time).column, own.columns[time]) if time else None)


def plan_pieces(table: pa.Table, structure: dict[str, Any] | None, draws: int, look_ahead: bool) -> list[Piece]:
    """`structure` is as a model's record has it."""
    most_rows, rows = rows_a_request(table, draws, bool(structure)), np.arange(table.num_rows)
    if not structure:
        runs = (rows[start : start + most_rows] for start in range(0, max(1, len(rows)), most_rows))
        return [Piece(run, np.ones(len(run), dtype=bool)) for run in runs]
    sent = match_names([*structure["groups"], *filter(None, [structure["time"]])], table.column_names)
    groups = [sent[name] for name in structure["groups"] if name in sent]
    return cut(_layout(table, groups, sent.get(structure["time"])), most_rows, look_ahead)


def renumbered(message: str, piece: Piece) -> str:
    """The server has counted rows within the piece."""

    def in_table(number: re.Match[str]) -> str:
        at = int(number[0]) - 1
        return str(piece.rows[at] + 1) if 0 <= at < len(piece.rows) else number[0]

    return re.sub(r"(?<=^Row )\d+|(?<= in row )\d+", in_table, message)
