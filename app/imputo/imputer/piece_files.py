"""A long table's pieces and their fills, and the files in which they wait for their turn."""

import json
import math
import pickle
import weakref
from collections import defaultdict
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.imputer.core import FilledColumn
from imputo.io.array_files import ArrayFile
from imputo.numerics.layout import Layout

T = TypeVar("T")
MOST_BYTES_IN_MEMORY = 2**22


class PieceRows(NamedTuple):
    """What filling a piece takes, or what one chunk gives to it."""

    rows: Indices  # in the table
    own: Mask
    values: Floats
    gaps: Mask
    limits: Floats | None
    keys: list[str]
    layout: Layout

    def save(self, arrays: ArrayFile) -> dict[str, Any]:
        return {
            "arrays": list(map(arrays.add, (self.rows, self.own, self.values, self.gaps, self.layout.keys))),
            "limits": arrays.add_optional(self.limits),
            "keys": arrays.add_bytes(json.dumps(self.keys).encode()),
            "times": arrays.add_optional(self.layout.times),
            "cycles": self.layout.cycles,
        }

    @classmethod
    def load(cls, arrays: ArrayFile, saved: dict[str, Any]) -> Self:
        rows, own, values, gaps, groups = map(arrays.get, saved["arrays"])
        limits, keys = arrays.get_optional(saved["limits"]), json.loads(arrays.get_bytes(saved["keys"]))
        layout = Layout(groups, arrays.get_optional(saved["times"]), tuple(saved["cycles"]))
        return cls(rows, own, values, gaps, limits, keys, layout)


class FilledPiece(NamedTuple):
    """The fills of a piece's own rows."""

    rows: Indices
    gaps: Mask
    found: dict[int, FilledColumn]

    def save(self, arrays: ArrayFile) -> dict[str, Any]:
        found = [(column, list(map(arrays.add, filled))) for column, filled in self.found.items()]
        return {"rows": arrays.add(self.rows), "gaps": arrays.add(self.gaps), "found": found}

    @classmethod
    def load(cls, arrays: ArrayFile, saved: dict[str, Any]) -> Self:
        found = {column: FilledColumn(*map(arrays.get, places)) for column, places in saved["found"]}
        return cls(arrays.get(saved["rows"]), arrays.get(saved["gaps"]), found)


class _File:
    def __init__(self, folder: Path | None) -> None:
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY, dir=str(folder) if folder else None)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)


class Bins(_File, Generic[T]):
    """Takes parts for any bin in any order, and gives them back a bin at a time."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__(folder)
        self._starts: dict[int, list[int]] = defaultdict(list)

    def add(self, number: int, part: T) -> None:
        self._starts[number].append(self._file.seek(0, 2))
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)  # The file has no name, so nobody else writes to it.

    def take(self, number: int) -> list[T]:
        parts = []
        for start in self._starts.pop(number, []):
            self._file.seek(start)
            parts.append(pickle.load(self._file))
        return parts


def _width(field: np.ndarray) -> int:
    return math.prod(field.shape[1:])


class PieceFills(_File):
    """Each piece's fills lie row by row. So a chunk takes one read from each piece, from where the last one ended."""

    def __init__(self, folder: Path | None, row_count: int, column_count: int) -> None:
        super().__init__(folder)
        self._piece_of_row = np.zeros(row_count, np.int32)
        self._next: list[int] = []  # for each piece, where its unread fills begin
        self._blanks: dict[int, FilledColumn] = {}  # without cells, for the shapes and types of each column's fields
        self._widths = np.zeros(column_count, np.intp)

    def _starts(self, gaps: Mask) -> Indices:
        """Where each cell's numbers begin, among those of these rows."""
        sizes = gaps * self._widths
        return sizes.cumsum().reshape(sizes.shape) - sizes

    def add(self, piece: FilledPiece) -> None:
        rows, gaps, found = piece
        for column, filled in found.items():
            self._blanks[column] = FilledColumn(*(field[:0].copy() for field in filled))
            self._widths[column] = sum(map(_width, filled))
        starts, numbers = self._starts(gaps), np.empty(gaps.sum(0) @ self._widths)
        for column, filled in found.items():
            cells = np.hstack([field.reshape(len(field), _width(field)) for field in filled])
            numbers[starts[gaps[:, column], column, None] + np.arange(self._widths[column])] = cells
        self._piece_of_row[rows] = len(self._next)
        self._next.append(self._file.seek(0, 2))
        self._file.write(numbers.data)

    def _read(self, pieces: Indices, sizes: Indices) -> Floats:
        parts, lengths = [], 8 * np.bincount(pieces, sizes).astype(np.intp)
        for piece in np.flatnonzero(lengths).tolist():
            self._file.seek(self._next[piece])
            parts.append(self._file.read(lengths[piece]))
            self._next[piece] += len(parts[-1])
        return np.frombuffer(b"".join(parts))

    def take(self, first_row: int, gaps: Mask) -> dict[int, FilledColumn]:
        """Gives the fills of the table's next rows."""
        pieces = self._piece_of_row[first_row : first_row + len(gaps)].astype(np.intp)
        numbers, by_piece = self._read(pieces, gaps @ self._widths), pieces.argsort(kind="stable")
        starts, found = self._starts(gaps[by_piece])[by_piece.argsort()], {}
        for column, blank in self._blanks.items():
            if gaps[:, column].any():
                cells = numbers[starts[gaps[:, column], column, None] + np.arange(self._widths[column])]
                parts = np.split(cells, np.cumsum(list(map(_width, blank)))[:-1], axis=1)
                pairs = zip(parts, blank, strict=True)
                found[column] = FilledColumn(
                    *(part.reshape(len(cells), *field.shape[1:]).astype(field.dtype) for part, field in pairs)
                )
        return found
