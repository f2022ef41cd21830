"""A table that lies on disk in chunks, and is read a column or a chunk at a time."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from imputo.array_types import Indices
from imputo.tables.cells import Cell, Cells, concatenate, take
from imputo.tables.table import HEAD_ROWS, Table


@dataclass(frozen=True, eq=False)
class ChunkedColumns(Mapping[str, Cells]):
    """Reads a column whenever it is asked for, and keeps none."""

    names: Collection[str]
    starts: list[int]  # each chunk's first row, and then the number of rows
    read: Callable[[str, int], Cells | None]  # It gives None where a chunk lacks the column.
    read_json_rows: Callable[[int], list[dict[str, Cell]] | None] = lambda _: None

    def piece(self, name: str, chunk: int) -> Cells:
        cells = self.read(name, chunk)
        return [None] * (self.starts[chunk + 1] - self.starts[chunk]) if cells is None else cells

    def __getitem__(self, name: str) -> Cells:
        if name not in self.names:
            raise KeyError(name)
        return concatenate([self.piece(name, chunk) for chunk in range(len(self.starts) - 1)])

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass
class ChunkedTable(Table):
    columns: ChunkedColumns

    @cached_property
    def head(self) -> Table:
        """It stays in memory, so it has no more than the first chunk."""
        return self.slice(0, min(HEAD_ROWS, self.columns.starts[1]))

    @property
    def stored_chunk_count(self) -> int:
        return len(self.columns.starts) - 1

    def stored_chunk(self, number: int) -> Table:
        start, stop = self.columns.starts[number : number + 2]
        columns = {name: self.columns.piece(name, number) for name in self.columns}
        return Table(columns, stop - start, self.metadata, start, self.columns.read_json_rows(number))

    def top(self, most_rows: int) -> "ChunkedTable":
        """The first stored chunks, as many as have no more than these rows."""
        starts = self.columns.starts[: max(2, bisect_right(self.columns.starts, most_rows))]
        return ChunkedTable(replace(self.columns, starts=starts), starts[-1], self.metadata)

    def chunks(self, most_rows: int | None = None) -> Iterator[Table]:
        for number in range(self.stored_chunk_count):
            yield from self.stored_chunk(number).chunks(most_rows)

    def slice(self, start: int, stop: int) -> Table:
        return replace(self.take(np.arange(start, min(stop, self.row_count))), first_row=start)

    def take(self, rows: Sequence[int] | Indices) -> Table:
        places, starts = np.asarray(rows, dtype=np.intp), self.columns.starts
        order = np.argsort(places, kind="stable")
        groups = np.split(places[order], np.searchsorted(places[order], starts[1:-1]))
        within = {bisect_right(starts, group[0]) - 1: group for group in groups if len(group)} or {0: places}
        back = None if (np.diff(places) >= 0).all() else np.argsort(order)
        columns = {}
        for name in self.columns:
            cells = concatenate([take(self.columns.piece(name, at), rows - starts[at]) for at, rows in within.items()])
            columns[name] = cells if back is None else take(cells, back)
        return Table(columns, len(places), self.metadata)

    def select(self, names: Iterable[str]) -> Table:
        columns = ChunkedColumns(dict.fromkeys(names), self.columns.starts, self.columns.read)
        return ChunkedTable(columns, self.row_count, replace(self.metadata, names=list(columns), layout=None))
