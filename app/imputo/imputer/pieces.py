"""Fills the chunks of a table whose rows belong together.

A row's fill must see its group, wherever in the table that is. So on the first chunk the whole table is sorted into
pieces on disk, which are filled one at a time, and each chunk then collects its own fills.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from imputo.array_types import Floats
from imputo.errors import Notice, quoted
from imputo.imputer.core import FilledColumn, FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.piece_files import Bins, FilledPiece, PieceFills, PieceRows
from imputo.imputer.request import Reading, Request
from imputo.imputer.stages import fill_values
from imputo.parsing.columns import Column
from imputo.structure.cutting import cut
from imputo.structure.times import times_of
from imputo.tables.cells import cell_at
from imputo.tables.table import Table

MOST_PIECE_ROWS, FEWEST_PIECE_ROWS = 50_000, 1000
PIECE_CELLS = 1_000_000
USUAL_DRAWS = 20  # More of them make the pieces smaller.
READ_SHARE, FILLED_SHARE = 0.1, 0.95  # of the progress, once the table is read and once its pieces are filled


def _joined_limits(parts: list[PieceRows]) -> Floats | None:
    if all(part.limits is None for part in parts):
        return None
    limits = [np.full((2, *part.values.shape), np.nan) if part.limits is None else part.limits for part in parts]
    return np.concatenate(limits, axis=1).copy("C")


def piece_rows(model: FittedModel, options: FillOptions) -> int:
    cells = PIECE_CELLS * USUAL_DRAWS // max(USUAL_DRAWS, options.draws)
    return min(MOST_PIECE_ROWS, max(FEWEST_PIECE_ROWS, cells // len(model.columns)))


def fill_piece(model: FittedModel, request: Request, piece: PieceRows, asked: FillRequest) -> FilledPiece:
    reading = Reading(request.variables, request.columns, piece.values, piece.gaps, piece.limits, request.shifts)
    found = fill_values(model, reading, asked._replace(layout=piece.layout, keys=piece.keys))
    return FilledPiece(piece.rows[piece.own], piece.gaps[piece.own], found)


class RelatedPieces:
    def __init__(
        self,
        model: FittedModel,
        table: Table,
        options: FillOptions,
        report: Callable[[float], None] | None = None,
        folder: Path | None = None,
        filled: Iterable[FilledPiece] | None = None,
    ) -> None:
        """`filled` gives all pieces, where other processes have filled them."""
        assert model.structure
        self._model, self._structure, self._table, self._options = model, model.structure, table, options
        self._report, self._folder, self._filled = report or (lambda _: None), folder, filled
        self._fills: PieceFills | None = None
        self._notices: dict[str, Notice] = {}

    def fill(self, request: Request, chunk: Table, reading: Reading, asked: FillRequest) -> dict[int, FilledColumn]:
        """As `fill_values`, for the next chunk of the table."""
        count = self._table.row_count
        self._warn_of_lost_places(chunk, reading)
        if chunk.row_count == count <= piece_rows(self._model, self._options):
            layout = self._structure.layout(chunk, reading.columns)
            return fill_values(self._model, reading, asked._replace(layout=layout))
        self._fills = self._fills or self._fill_ahead(request, asked)
        found = self._fills.take(chunk.first_row, reading.gaps)
        if chunk.first_row + chunk.row_count == count:
            self._fills.close()
        return found

    def share_done(self, share: float) -> float:
        """Of the work, once the chunks with this share of the rows have their fills."""
        return FILLED_SHARE + (1 - FILLED_SHARE) * share if self._fills else share

    def notices(self) -> list[Notice]:
        return list(self._notices.values())

    def _warn_of_lost_places(self, chunk: Table, reading: Reading) -> None:
        for position in self._structure.positions:
            name, is_time = reading.columns[position].name, position == self._structure.time
            if name in self._notices or not chunk.row_count:
                continue
            if name not in chunk.columns:
                effect = "has neighbours in time" if is_time else "is of a known group"
                message = f"The request lacks this column, so no row {effect}, and the fills are less certain."
                self._notices[name] = Notice("rows_not_placed", name, message)
            elif is_time and not reading.variables[position].is_numeric:
                times = times_of(reading.columns[position], chunk.columns[name])
                for row in np.flatnonzero(np.isnan(times) & ~np.isnan(reading.values[:, position]))[:1].tolist():
                    cell = f"{quoted(cell_at(chunk.columns[name], row))} in row {chunk.first_row + row + 1}"
                    message = f"Cells such as {cell} are no time, so their rows have no neighbours in time."
                    self._notices[name] = Notice("rows_not_placed", name, message)

    def sort(self, columns: list[Column]) -> tuple[int, Iterator[PieceRows]]:
        """Reads the whole table. Gives the number of its pieces, and the pieces one at a time."""
        layout = self._structure.whole_layout(self._table, columns, lambda: self._report(0))
        pieces = cut(layout, piece_rows(self._model, self._options), self._options.look_ahead)
        # The caller's request reads the same cells, and counts what is odd in them.
        request, bins = Request(self._model, self._table, self._options), Bins[PieceRows](self._folder)
        firsts, lasts = np.array([piece.rows[[0, -1]] for piece in pieces]).T
        for chunk in self._table.chunks():
            start, stop = chunk.first_row, chunk.first_row + chunk.row_count
            reading, keys = request.read(chunk), request.keys(chunk) if self._options.draws else []
            for number in np.flatnonzero((firsts < stop) & (lasts >= start)).tolist():
                within = slice(*pieces[number].rows.searchsorted([start, stop]))
                places, own = pieces[number].rows[within], pieces[number].own[within]
                if len(rows := places - start):
                    values, gaps = reading.values[rows], reading.gaps[rows] & own[:, None]
                    limits = None if reading.limits is None else reading.limits[:, rows]
                    own_keys = [keys[row] for row in rows.tolist()] if keys else []
                    bins.add(number, PieceRows(places, own, values, gaps, limits, own_keys, layout.take(places)))
            self._report(READ_SHARE * stop / self._table.row_count)
        return len(pieces), (self._joined(bins.take(number)) for number in range(len(pieces)))

    def _joined(self, parts: list[PieceRows]) -> PieceRows:
        rows, own, values, gaps = map(np.concatenate, zip(*(part[:4] for part in parts), strict=True))
        keys, layout = [key for part in parts for key in part.keys], self._structure.joined([p.layout for p in parts])
        # In the order that they have when read from a file, since the order of a sum can decide its last bit.
        return PieceRows(rows, own, values.copy("C"), gaps.copy("C"), _joined_limits(parts), keys, layout)

    def _fill_ahead(self, request: Request, asked: FillRequest) -> PieceFills:
        fills, done = PieceFills(self._folder, self._table.row_count, len(request.columns)), 0
        filled = self._filled or (fill_piece(self._model, request, own, asked) for own in self.sort(request.columns)[1])
        for piece in filled:
            fills.add(piece)
            done += len(piece.rows)
            self._report(READ_SHARE + (FILLED_SHARE - READ_SHARE) * done / self._table.row_count)
        return fills
