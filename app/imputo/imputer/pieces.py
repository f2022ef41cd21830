"""Fills the chunks of a table whose rows belong together.

A row's fill must see its group, wherever in the table that is. So on the first chunk the whole table is sorted into
pieces on disk, which are filled one at a time, and each chunk then collects its own fills.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.errors import Notice, quoted
from imputo.imputer.core import FilledColumn, FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.piece_files import Bins, PieceFills
from imputo.imputer.request import Reading, Request
from imputo.imputer.stages import fill_values
from imputo.numerics.layout import Layout
from imputo.structure.cutting import Piece, cut
from imputo.tables.cells import cell_at
from imputo.tables.table import Table

MOST_PIECE_ROWS, FEWEST_PIECE_ROWS = 50_000, 1000
PIECE_CELLS = 1_000_000
USUAL_DRAWS = 20  # More of them make the pieces smaller.
READ_SHARE, FILLED_SHARE = 0.1, 0.95  # of the progress, once the table is read and once its pieces are filled


class _Part(NamedTuple):
    """What one chunk gives to one piece."""

    values: Floats
    gaps: Mask
    limits: Floats | None
    keys: list[str]
    layout: Layout


def _joined_limits(parts: list[_Part]) -> Floats | None:
    if all(part.limits is None for part in parts):
        return None
    limits = [np.full((2, *part.values.shape), np.nan) if part.limits is None else part.limits for part in parts]
    return np.concatenate(limits, axis=1)


def piece_rows(model: FittedModel, options: FillOptions) -> int:
    cells = PIECE_CELLS * USUAL_DRAWS // max(USUAL_DRAWS, options.draws)
    return min(MOST_PIECE_ROWS, max(FEWEST_PIECE_ROWS, cells // len(model.columns)))


class RelatedPieces:
    def __init__(
        self,
        model: FittedModel,
        table: Table,
        options: FillOptions,
        report: Callable[[float], None] | None = None,
        folder: Path | None = None,
    ) -> None:
        assert model.structure
        self._model, self._structure, self._table, self._options = model, model.structure, table, options
        self._report, self._folder = report or (lambda _: None), folder
        self._fills: PieceFills | None = None
        self._notices: dict[str, Notice] = {}

    def fill(self, chunk: Table, reading: Reading, asked: FillRequest) -> dict[int, FilledColumn]:
        """As `fill_values`, for the next chunk of the table."""
        count = self._table.row_count
        if chunk.row_count == count <= piece_rows(self._model, self._options):
            layout = self._structure.layout(chunk, reading.columns)
            self._warn_of_lost_places(chunk, reading, layout)
            return fill_values(self._model, reading, asked._replace(layout=layout))
        self._fills = self._fills or self._fill_ahead(reading, asked)
        found = self._fills.take(chunk.first_row, reading.gaps)
        if chunk.first_row + chunk.row_count == count:
            self._fills.close()
        return found

    def share_done(self, share: float) -> float:
        """Of the work, once the chunks with this share of the rows have their fills."""
        return FILLED_SHARE + (1 - FILLED_SHARE) * share if self._fills else share

    def notices(self) -> list[Notice]:
        return list(self._notices.values())

    def _warn_of_lost_places(self, chunk: Table, reading: Reading, layout: Layout) -> None:
        for position in self._structure.positions:
            name, is_time = reading.columns[position].name, position == self._structure.time
            if name in self._notices or not chunk.row_count:
                continue
            if name not in chunk.columns:
                effect = "has neighbours in time" if is_time else "is of a known group"
                message = f"The request lacks this column, so no row {effect}, and the fills are less certain."
                self._notices[name] = Notice("rows_not_placed", name, message)
            elif is_time and not reading.variables[position].is_numeric and layout.times is not None:
                for row in np.flatnonzero(np.isnan(layout.times) & ~np.isnan(reading.values[:, position]))[:1].tolist():
                    cell = f"{quoted(cell_at(chunk.columns[name], row))} in row {chunk.first_row + row + 1}"
                    message = f"Cells such as {cell} are no time, so their rows have no neighbours in time."
                    self._notices[name] = Notice("rows_not_placed", name, message)

    def _sort_into_pieces(self, first: Reading, bins: Bins[_Part]) -> list[Piece]:
        layout = self._structure.whole_layout(self._table, first.columns, lambda: self._report(0))
        pieces = cut(layout, piece_rows(self._model, self._options), self._options.look_ahead)
        # The caller's request reads the same cells, and counts what is odd in them.
        request = Request(self._model, self._table, self._options)
        for chunk in self._table.chunks():
            start, stop = chunk.first_row, chunk.first_row + chunk.row_count
            reading, own_layout = request.read(chunk), layout.take(np.arange(start, stop))
            self._warn_of_lost_places(chunk, reading, own_layout)
            keys = request.keys(chunk) if self._options.draws else []
            for number, piece in enumerate(pieces):
                within = slice(*piece.rows.searchsorted([start, stop]))
                if len(rows := piece.rows[within] - start):
                    gaps = reading.gaps[rows] & piece.own[within, None]
                    limits = None if reading.limits is None else reading.limits[:, rows]
                    own_keys = [keys[row] for row in rows.tolist()] if keys else []
                    bins.add(number, _Part(reading.values[rows], gaps, limits, own_keys, own_layout.take(rows)))
            self._report(READ_SHARE * stop / self._table.row_count)
        return pieces

    def _fill_ahead(self, first: Reading, asked: FillRequest) -> PieceFills:
        bins, fills = Bins[_Part](self._folder), PieceFills(self._folder, self._table.row_count, len(first.columns))
        done = 0
        for number, piece in enumerate(self._sort_into_pieces(first, bins)):
            parts = bins.take(number)
            values, gaps = np.vstack([part.values for part in parts]), np.vstack([part.gaps for part in parts])
            reading = first._replace(values=values, gaps=gaps, limits=_joined_limits(parts))
            layout = self._structure.joined([part.layout for part in parts])
            request = asked._replace(layout=layout, keys=[key for part in parts for key in part.keys])
            fills.add(piece.rows[piece.own], gaps[piece.own], fill_values(self._model, reading, request))
            done += int(piece.own.sum())
            self._report(READ_SHARE + (FILLED_SHARE - READ_SHARE) * done / self._table.row_count)
        bins.close()
        return fills
