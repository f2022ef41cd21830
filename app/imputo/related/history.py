"""A bounded number of each group's training rows, which stand beside a request's rows of that group."""

from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.layout import NO_KEY, Keys, Layout
from imputo.stored import stored

MOST_CELLS = 1_000_000
MOST_ROWS_IN_TIME, MOST_ROWS_WITHOUT = 120, 60  # of one group
LEAST_AGREEMENT = 0.75  # of a row's cells, for it to be a stored one


def _kept_rows(layout: Layout, most: int) -> Indices:
    """Two thirds are a series' latest rows, and the others are spread evenly over the time before."""
    order = layout.order
    if layout.times is not None:
        # Rows without a time come first, so that they do not pass for the latest.
        order = np.lexsort((np.nan_to_num(layout.times, nan=-np.inf), layout.series))
    series, lengths = layout.series[order], np.bincount(layout.series)
    place, latest = np.arange(len(order)) - (lengths.cumsum() - lengths)[series], most - most // 3
    earlier = (lengths - latest).clip(min=1)[series]
    is_spread = place * (most // 3) % earlier < most // 3
    is_known = layout.keys[order, -1] != NO_KEY if layout.depth else True
    return np.sort(order[((place >= lengths[series] - latest) | is_spread) & is_known])


def _pairs(stored_places: Indices, sent_places: Indices) -> tuple[Indices, Indices]:
    """Gives every stored row and sent row that have the same place."""
    order = stored_places.argsort(kind="stable")
    starts, stops = (stored_places[order].searchsorted(sent_places, side) for side in ("left", "right"))
    counts = stops - starts
    sent = np.arange(len(sent_places)).repeat(counts)
    return order[np.arange(len(sent)) + (starts - counts.cumsum() + counts)[sent]], sent


def _places(layout: Layout) -> Indices:
    """Rows of one series and one time share a number."""
    if layout.times is None:
        return layout.series
    return np.unique(
        layout.series * len(layout) + np.unique(layout.times, return_inverse=True)[1], return_inverse=True
    )[1]


@stored("history")
class History:
    values: Floats
    keys: Keys
    times: Floats | None
    has_unique_times: bool  # A group and a time then name one row, whatever its cells.

    @classmethod
    def of(cls, values: Floats, layout: Layout) -> Self:
        most = MOST_ROWS_WITHOUT if layout.times is None else MOST_ROWS_IN_TIME
        # Short groups leave their share to the long ones.
        lengths = np.bincount(layout.series)
        while most > 1 and lengths.clip(max=most).sum() * values.shape[1] > MOST_CELLS:
            most -= 1
        rows, unique = _kept_rows(layout, most), False
        if layout.times is not None:
            places = _places(layout)[~np.isnan(layout.times)]
            unique = len(np.unique(places)) >= 0.99 * len(places)
        kept = layout.take(rows)
        return cls(values[rows], kept.keys, kept.times, unique)

    def _of_groups(self, keys: Keys) -> Indices:
        """A new group in a known outer one gets a row of each of the others there."""
        if not keys.shape[1]:
            return np.arange(len(self.values))
        is_wanted = np.isin(self.keys[:, -1], keys[:, -1])
        if keys.shape[1] > 1 and len(new := keys[~np.isin(keys[:, -1], self.keys[is_wanted, -1]), 0]):
            siblings = np.flatnonzero(np.isin(self.keys[:, 0], new[new != NO_KEY]))[::-1]
            is_wanted[siblings[np.unique(self.keys[siblings, -1], return_index=True)[1]]] = True
        return np.flatnonzero(is_wanted)

    def _repeated(self, rows: Indices, values: Floats, both: Layout) -> Mask:
        """Marks the stored rows that the request has again, so that none counts twice."""
        places, is_repeated = _places(both), np.zeros(len(rows), bool)
        sent_places, stored_places = places[: len(values)], places[len(values) :]
        # A request with so many rows of one place has no need of the stored ones.
        crowded = np.bincount(sent_places, minlength=len(places)) >= MOST_ROWS_WITHOUT
        is_repeated[crowded[stored_places]] = True
        stored, sent = _pairs(stored_places, np.where(crowded[sent_places], -1, sent_places))
        if self.has_unique_times and self.times is not None:
            is_repeated[stored[~np.isnan(self.times[rows[stored]])]] = True
        agreeing = np.zeros(len(sent))
        for column, cells in enumerate(values.T):
            agreeing += self.values[rows[stored], column] == cells[sent]
        cell_counts = (~np.isnan(values)).sum(1)[sent]
        is_alike = (agreeing >= LEAST_AGREEMENT * cell_counts) & (2 * cell_counts >= values.shape[1])
        best_first = np.flatnonzero(is_alike)[(-agreeing[is_alike]).argsort(kind="stable")]
        is_repeated[stored[best_first[np.unique(sent[best_first], return_index=True)[1]]]] = True
        return is_repeated

    def added_to(self, values: Floats, layout: Layout) -> tuple[Floats, Layout]:
        """The request's rows come first."""
        rows = self._of_groups(layout.keys)
        times = None if self.times is None or layout.times is None else np.append(layout.times, self.times[rows])
        both = Layout(np.concatenate([layout.keys, self.keys[rows]]), times, layout.cycles)
        kept = np.flatnonzero(~self._repeated(rows, values, both))
        all_rows = np.append(np.arange(len(values)), len(values) + kept)
        return np.concatenate([values, self.values[rows[kept]]]), both.take(all_rows)
