"""Puts fills into a copy of a DataFrame, whose other cells stay as they are."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from imputo.array_types import Indices
from imputo.frames.columns import as_arrow, in_dtype_of

MOST_DENSE_LEVELS = 300


@dataclass(frozen=True)
class Filled:
    """Each frame has the index that was sent. Those about fills are empty wherever a cell was not filled."""

    table: pd.DataFrame
    certainty: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    probabilities: dict[Hashable, pd.DataFrame]
    draws: list[pd.DataFrame]
    model: str
    seed: int
    warnings: list[dict[str, Any]]


class SparseColumn:
    """Values for some rows of one column, gathered a piece at a time."""

    def __init__(self) -> None:
        self._rows, self._values = list[Indices](), list[pa.Array]()

    def add(self, rows: Indices, values: pa.Array) -> None:
        self._rows.append(rows)
        self._values.append(values)

    @property
    def rows(self) -> Indices:
        return np.concatenate(self._rows)

    @property
    def values(self) -> pa.Array:
        if len({piece.type for piece in self._values}) == 1:
            return pa.concat_arrays(self._values)
        return as_arrow([cell for piece in self._values for cell in piece.to_pylist()])


SparseTable = defaultdict[str, SparseColumn]


def _sparse_table() -> SparseTable:
    return defaultdict(SparseColumn)


def _sparse_array(cells: SparseColumn, length: int) -> pd.arrays.SparseArray:
    """Through SciPy's matrix, no array of the whole length is made."""
    from scipy.sparse import csc_matrix

    matrix = csc_matrix((cells.values.to_numpy(), cells.rows, [0, len(cells.rows)]), (length, 1), float)
    listed = pd.arrays.SparseArray.from_spmatrix(matrix)  # type: ignore[attr-defined]
    listed.fill_value = np.nan
    return listed


class Fills:
    """All that is said of a frame's gaps. `schema` has each column's Arrow type, under the name that answers use."""

    def __init__(self, frame: pd.DataFrame, schema: pa.Schema, draws: int) -> None:
        self._frame, self._schema, self._rows = frame, schema, pd.RangeIndex(len(frame))
        self._positions = {name: position for position, name in enumerate(schema.names)}
        self.best, self.certainty, self.low, self.high = (_sparse_table() for _ in range(4))
        self.draws = [_sparse_table() for _ in range(draws)]
        self.probabilities = defaultdict[str, SparseTable](_sparse_table)

    def _label(self, name: str) -> Hashable:
        return self._frame.columns[self._positions[name]] if name in self._positions else name

    def _typed(self, name: str, cells: SparseColumn) -> pd.Series:
        if (position := self._positions.get(name)) is None:  # The model has this column, and the frame did not.
            return cells.values.to_pandas()
        return in_dtype_of(cells.values, self._frame.iloc[:, position], self._schema.field(position).type)

    def _spread(self, values: pd.Series, rows: Indices) -> pd.Series:
        return values.set_axis(rows).reindex(self._rows)

    def _completed(self, name: str, cells: SparseColumn) -> pd.Series:
        fills, rows = self._typed(name, cells), cells.rows
        if len(rows) == len(self._rows) or name not in self._positions:
            return self._spread(fills, rows)
        column = self._frame.iloc[:, self._positions[name]]
        if isinstance(fills.dtype, pd.CategoricalDtype):  # The fills may have brought a category.
            column = column.astype(fills.dtype)
        sources = np.arange(len(column))
        sources[rows] = len(column) + np.arange(len(rows))
        return pd.concat([column, fills], ignore_index=True).take(sources).set_axis(self._rows)

    def table(self, fills: SparseTable) -> pd.DataFrame:
        table = self._frame.reset_index(drop=True)
        for name, cells in fills.items():
            if name in self._positions:
                table.isetitem(self._positions[name], self._completed(name, cells))  # type: ignore[arg-type]
            else:
                table[name] = self._completed(name, cells)
        return table.set_axis(self._frame.index)

    def _indexed(self, columns: dict[Hashable, pd.Series]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=self._rows).set_axis(self._frame.index)

    def _interval_ends(self, ends: SparseTable) -> pd.DataFrame:
        names = [name for name in dict.fromkeys([*self._positions, *ends]) if name in ends]
        return self._indexed({self._label(n): self._spread(self._typed(n, ends[n]), ends[n].rows) for n in names})

    def _chances(self, chances: SparseTable, names: list[str]) -> pd.DataFrame:
        values = np.full((len(self._rows), len(names)), np.nan, order="F")
        for position, name in enumerate(names):
            if name in chances:
                values[chances[name].rows, position] = chances[name].values.to_numpy()
        return pd.DataFrame(values, self._frame.index, names, copy=False)

    def _probabilities(self, levels: SparseTable) -> pd.DataFrame:
        """A row lists only the likeliest few of a column's many levels, so such a frame is sparse."""
        if len(levels) <= MOST_DENSE_LEVELS:
            return self._chances(levels, list(levels))
        columns = {name: _sparse_array(cells, len(self._rows)) for name, cells in levels.items()}
        return pd.DataFrame(columns).set_axis(self._frame.index)

    def filled(self, model: str, seed: int, warnings: list[dict[str, Any]]) -> Filled:
        table, names = self.table(self.best), list(dict.fromkeys([*self._positions, *self.best]))
        certainty = self._chances(self.certainty, names).set_axis(table.columns, axis=1)
        low, high = self._interval_ends(self.low), self._interval_ends(self.high)
        probabilities = {self._label(name): self._probabilities(own) for name, own in self.probabilities.items()}
        draws = list(map(self.table, self.draws))
        return Filled(table, certainty, low, high, probabilities, draws, model, seed, warnings)
