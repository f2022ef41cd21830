"""The parts of a stored table that the pages show."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imputo.io.datasets import open_dataset
from imputo.registry.records import Dataset
from imputo.registry.store import Store
from imputo.schema.detection.types import each_typed
from imputo.tables.cells import Cell
from imputo.tables.table import sample_rows

PREVIEW_BYTES = 64 * 2**20
FIRST_ROWS, MOST_COLUMNS = 6, 40
STRETCHES = 60
MOST_MAPPED_ROWS, MOST_MAPPED_CELLS = 20_000, 300_000


@dataclass(frozen=True)
class ColumnPreview:
    first_cells: list[tuple[Cell, bool]]  # each with whether it is a gap
    gap_shares: list[float]  # in each stretch of the rows


def preview_columns(store: Store, dataset: Dataset) -> dict[str, ColumnPreview]:
    """The map of a large table comes from a sample."""
    sampled = sample_rows(dataset.row_count, min(MOST_MAPPED_ROWS, MOST_MAPPED_CELLS // len(dataset.columns)), seed=0)
    with store.files.local_copy(dataset.file) as path:
        table = open_dataset(path).take(np.union1d(np.arange(min(FIRST_ROWS, dataset.row_count)), sampled))
    first, previews = table.slice(0, FIRST_ROWS), {}
    for typed in each_typed(table, {}):
        name, gaps = typed.column.name, np.isnan(typed.values)
        shares = [float(stretch.mean()) for stretch in np.array_split(gaps, min(STRETCHES, len(gaps)))]
        previews[name] = ColumnPreview(list(zip(first.cells(name), gaps.tolist(), strict=False)), shares)
    return previews


def rows_around(store: Store, dataset: Dataset | None, filled: list[dict[str, Any]]) -> dict[str, list[Cell]]:
    """The cells that were sent in these rows of a job's review, by column.

    The columns with the least certain fills come first, where a narrow screen shows them.
    """
    by_doubt = sorted((fill["certainty"], name) for row in filled for name, fill in row["fills"].items())
    sent = [column["name"] for column in dataset.columns] if dataset else []
    shown = list(dict.fromkeys([*(name for _, name in by_doubt), *sent]))[:MOST_COLUMNS]
    cells: dict[str, list[Cell]] = {name: [None] * len(filled) for name in shown}
    if dataset:
        with store.files.local_copy(dataset.file) as path:
            table = open_dataset(path).select(name for name in shown if name in sent)
            table = table.take([row["row"] for row in filled])
        cells |= {name: table.cells(name) for name in table.columns}
    return cells
