"""The columns that hold a model's groups and its time, and how their cells become a layout."""

import hashlib
from typing import Any

import numpy as np

from imputo.numerics.layout import NO_KEY, Keys, Layout
from imputo.parsing.columns import Column
from imputo.stored import stored
from imputo.tables.cells import distinct, key_of
from imputo.tables.table import Table


def _keys(column: Column, table: Table) -> Keys:
    if column.name not in table.columns:
        return np.full(table.row_count, NO_KEY, np.uint64)
    cells, codes = distinct(table.columns[column.name])
    digests = (
        bytes(8) if column.is_gap(cell) else hashlib.blake2b(ascii(key_of(cell)).encode(), digest_size=8).digest()
        for cell in cells
    )
    return np.frombuffer(b"".join(digests), "<u8")[codes]


@stored("structure")
class Structure:
    groups: list[int]  # the positions of their variables, the outermost first
    time: int | None

    def layout(self, table: Table, columns: list[Column]) -> Layout:
        """`columns` are the model's, named as in the table."""
        keys = np.empty((table.row_count, len(self.groups)), np.uint64)
        for level, position in enumerate(self.groups):
            keys[:, level] = _keys(columns[position], table)
        if self.time is None:
            return Layout(keys)
        column = columns[self.time]
        if column.name not in table.columns:
            return Layout(keys, np.full(table.row_count, np.nan))
        times = column.lenient_values(table.columns[column.name])
        return Layout(keys, np.where(np.isinf(times), np.nan, times))

    def describe(self, names: list[str]) -> dict[str, Any]:
        return {"groups": [names[at] for at in self.groups], "time": None if self.time is None else names[self.time]}
