"""Where the fills of a table's chunks wait until they are written."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from imputo.array_types import Floats, Indices
from imputo.imputer.changes import ChangeLog
from imputo.imputer.result import ColumnResult
from imputo.io.array_files import ArrayFile, Place
from imputo.io.sheet import Patch
from imputo.tables.table import Table

CERTAINTY_DECIMALS = 6
_ROWS, _CERTAINTY, _FILLS = 0, 1, 2  # the first rows of a column's array; its draws follow
_AS_SENT = np.inf  # the fill of a censored cell that is too uncertain, and keeps its limit
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def _best_fills(result: ColumnResult) -> Floats:
    fills = result.read.variable.rounded(result.fill)
    if result.withheld is not None:
        fills[result.withheld] = np.nan
        fills[result.withheld & result.read.are_censored(result.rows)] = _AS_SENT
    return fills


def _certainty(result: ColumnResult) -> Floats:
    """It is rounded down, so that a cell that stays empty never shows the certainty that was asked for."""
    return np.floor(result.chances * 10**CERTAINTY_DECIMALS + 1e-6) / 10**CERTAINTY_DECIMALS


def _changes(log: ChangeLog, chunk: Table, result: ColumnResult) -> pa.RecordBatch:
    fills = _best_fills(result)
    changed = fills != _AS_SENT
    patch, intervals = Patch(result.rows[changed], fills[changed]), result.intervals[changed]
    return log.batch(chunk, result, patch, _certainty(result)[changed], result.read.variable.rounded(intervals))


class SpooledColumn:
    """One column's gaps in one chunk."""

    def __init__(self, arrays: ArrayFile, place: Place) -> None:
        self._arrays, self._place = arrays, place
        self.rows: Indices = arrays.get_row(place, _ROWS).astype(np.intp)

    def certainty(self) -> Floats:
        return self._arrays.get_row(self._place, _CERTAINTY)

    def patch(self, draw: int) -> Patch:
        """Draws count from 1, and 0 gives the best fills."""
        values = self._arrays.get_row(self._place, _FILLS + draw)
        changes = values != _AS_SENT
        return Patch(self.rows[changes], values[changes])


SpooledChunk = dict[str, SpooledColumn]


class Spool:
    """Holds consecutive chunks: for each column with gaps, its fills and its rows of the table of changes."""

    def __init__(self, arrays: ArrayFile) -> None:
        self._arrays = arrays
        self._chunks: list[dict[str, Place]] = arrays.index.setdefault("chunks", [])
        self._changes: list[Place] = arrays.index.setdefault("changes", [])

    def add(self, results: list[ColumnResult]) -> SpooledChunk:
        places = {}
        for result in results:
            draws = result.read.variable.rounded(result.draws.T)
            numbers = np.vstack([result.rows, _certainty(result), _best_fills(result), draws], dtype=float)
            places[result.name] = self._arrays.add(numbers)
        self._chunks.append(places)
        return self._chunk(places)

    def add_changes(self, log: ChangeLog, chunk: Table, results: list[ColumnResult]) -> None:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), log.schema, options=_COMPRESSED) as stream:
            for result in results:
                stream.write_batch(_changes(log, chunk, result))
        self._changes.append(self._arrays.add_bytes(sink.getvalue()))

    def _chunk(self, places: dict[str, Place]) -> SpooledChunk:
        return {name: SpooledColumn(self._arrays, place) for name, place in places.items()}

    def chunks(self) -> Iterator[SpooledChunk]:
        return map(self._chunk, self._chunks)

    def changes(self) -> Iterator[pa.RecordBatch]:
        for place in self._changes:
            yield from pa.ipc.open_stream(self._arrays.get_bytes(place), options=_ONE_THREAD)
