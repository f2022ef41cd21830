"""Cuts a long table into pieces that can be filled one at a time: whole groups, and long series in windows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imputo.array_types import Indices, Mask
from imputo.numerics.layout import Layout
from imputo.structure.sampling import units_of
from imputo.tables.table import sample_rows

# These are shares of a piece's rows.
LONG_SERIES = 0.1
WINDOW, OVERLAP, SPREAD = 0.6, 0.15, 0.1
# A piece has so many series that each has at least this many rows in it.
ROWS_OF_A_LONG_SERIES = 1000
ROWS_OF_A_GROWING_SERIES = 50


class Piece(NamedTuple):
    rows: Indices  # in the table's order
    own: Mask  # Each row is one piece's own, and is context in any other.

    @classmethod
    def of(cls, own: Indices, *context: Indices) -> "Piece":
        rows = np.unique(np.concatenate([own, *context]))
        return cls(rows, np.isin(rows, own))


def _parted(rows: Indices, parts: Indices) -> list[Indices]:
    """The rows that have each part's number. They keep their order."""
    order = parts.argsort(kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(parts[order])) + 1) if len(rows) else []


def _of_whole_groups(layout: Layout, rows: Indices, most_rows: int) -> Iterator[Piece]:
    units = units_of(layout, most_rows // 2)[rows]
    sizes, count = np.bincount(units), -(-len(rows) // most_rows)
    parts = (sizes.cumsum() - sizes) * count // max(1, len(rows))
    return map(Piece.of, _parted(rows, parts[units]))


def _of_long_series(layout: Layout, rows: Indices, most_rows: int) -> Iterator[Piece]:
    """Beside its overlap, a window has rows from all times, which show each series' level and its constants."""
    if layout.times is not None:
        rows = rows[layout.times[rows].argsort(kind="stable")]
    series = np.unique(layout.series[rows], return_inverse=True)[1]
    count, overlap = series.max(initial=0) + 1, int(OVERLAP * most_rows)
    cohorts = -(-count // max(1, most_rows // ROWS_OF_A_LONG_SERIES))
    for cohort in _parted(rows, series * cohorts // count):
        spread = cohort[sample_rows(len(cohort), int(SPREAD * most_rows), 0)]
        windows = 1 if len(cohort) <= most_rows else -(-len(cohort) // int(WINDOW * most_rows))
        for window in range(windows):
            start, stop = window * len(cohort) // windows, (window + 1) * len(cohort) // windows
            yield Piece.of(cohort[start:stop], cohort[max(0, start - overlap) : stop + overlap], spread)


def _latest(layout: Layout, rows: Indices, most_rows: int) -> Indices:
    """Of rows in the order of time, equally many from the end of each series."""
    _, series, sizes = np.unique(layout.series[rows], return_inverse=True, return_counts=True)
    from_the_end = sizes.cumsum().repeat(sizes) - np.arange(len(rows))
    return rows[series.argsort(kind="stable")][from_the_end <= most_rows // max(1, len(sizes))]


def _without_looking_ahead(layout: Layout, most_rows: int) -> Iterator[Piece]:
    """Which rows share a piece with a row depends on no later time, not even on how long the table is.

    The first piece is what a table that ended there would be. Then series are taken in the order in which they begin.
    """
    assert layout.times is not None
    by_time = layout.times.argsort(kind="stable")
    in_first = np.zeros(len(layout), bool)
    in_first[by_time[:most_rows]] = True
    yield Piece.of(by_time[:most_rows])
    firsts = np.unique(layout.series[by_time], return_index=True)[1]
    ranks, window = firsts.argsort().argsort(), most_rows // 2
    for cohort in _parted(by_time, ranks[layout.series[by_time]] // max(1, most_rows // ROWS_OF_A_GROWING_SERIES)):
        earlier, later = _latest(layout, cohort[in_first[cohort]], window), cohort[~in_first[cohort]]
        for start in range(0, len(later), window):
            yield Piece.of(own := later[start : start + window], earlier)
            earlier = _latest(layout, np.concatenate([earlier, own]), window)


def cut(layout: Layout, most_rows: int, look_ahead: bool) -> list[Piece]:
    """A piece has about so many rows, and at most twice as many, which keeps a large group whole."""
    if len(layout) <= most_rows:
        return [Piece.of(np.arange(len(layout)))]
    if layout.times is not None and not look_ahead:
        return list(_without_looking_ahead(layout, most_rows))
    longest = most_rows if layout.times is None else LONG_SERIES * most_rows
    is_long = (np.bincount(layout.series) > longest)[layout.series]
    return [
        *_of_whole_groups(layout, np.flatnonzero(~is_long), most_rows),
        *_of_long_series(layout, np.flatnonzero(is_long), most_rows),
    ]
