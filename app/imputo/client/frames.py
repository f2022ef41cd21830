"""DataFrames to Parquet, and the JSON answers of /impute to a DataFrame's fills."""

import io
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from imputo.client.errors import ClientError
from imputo.frames.columns import as_arrow, to_arrow
from imputo.frames.filled import Fills, SparseTable
from imputo.structure.cutting import Piece
from imputo.tables.table import unique_names


def to_table(frame: pd.DataFrame) -> pa.Table:
    """Its columns have the names that the server would give them."""
    names = pd.Index([str(label) for label in frame.columns])
    if names.has_duplicates:
        raise ClientError(f"The column name {names[names.duplicated()][0]!r} is used twice. Rename one.")
    return to_arrow(frame, unique_names(list(names), []))


def to_parquet(table: pa.Table) -> bytes:
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def _add_rows(table: SparseTable, rows: Iterable[dict[str, Any]], positions: list[int]) -> None:
    """A cell that does not apply to its row has no fill."""
    columns = defaultdict[str, dict[int, Any]](dict)
    for position, row in zip(positions, rows, strict=True):
        for name, value in row.items():
            if value is not None:
                columns[name][position] = value
    for name, cells in columns.items():
        table[name].add(np.array(list(cells)), as_arrow(list(cells.values())))


def _drawn_cells(draw: dict[str, Any], best: dict[str, Any], certainty: dict[str, float]) -> dict[str, Any]:
    """A draw also fills cells whose best fill is withheld, or which apply only as that draw has the row."""
    return {name: cell for name, cell in draw.items() if name in certainty or cell != best.get(name)}


def add_answer(fills: Fills, answer: dict[str, Any], piece: Piece) -> None:
    """Leaves out the rows that were sent only to inform the others."""
    positions = piece.rows[piece.own].tolist()
    rows, certainty, intervals, probabilities = (
        list(compress(answer[part], piece.own)) for part in ("rows", "certainty", "intervals", "probabilities")
    )
    best = ({name: row[name] for name in names} for row, names in zip(rows, certainty, strict=True))
    _add_rows(fills.best, best, positions)
    for table, draw in zip(fills.draws, answer["draws"], strict=True):
        _add_rows(table, map(_drawn_cells, compress(draw, piece.own), rows, certainty), positions)
    _add_rows(fills.certainty, certainty, positions)
    for end, table in enumerate([fills.low, fills.high]):
        _add_rows(table, ({name: pair[end] for name, pair in row.items()} for row in intervals), positions)
    for name in dict.fromkeys(name for row in probabilities for name in row):
        _add_rows(fills.probabilities[name], (row.get(name, {}) for row in probabilities), positions)
