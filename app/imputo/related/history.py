"""Training rows, up to a limit, which stand beside a request's rows of that group."""

from bisect import bisect
from functools import cached_property
from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.layout import NO_KEY, Keys, Layout
from imputo.stored import stored

MOST_CELLS = 1_000_000
MOST_ROWS_WITHOUT_TIME = 60  # of one group
EACH_SIDE, SPREAD_ROWS = 60, 60  # A request gets so many rows before and after each of its own, and from all times.
FEW_GROUPS = 12  # Up to so many, a request gets the rows of all groups at its times.
LEAST_AGREEMENT = 0.75  # of a row's cells, for it to be a stored one


def _evenly(places: Indices, lengths: Indices, count: int) -> Mask:
    """Marks so many of each series' places, evenly spread."""
    return places * count % lengths < count


def _kept_rows(layout: Layout, most: int) -> Indices:
    """Two thirds are a series' latest rows, and the others are spread evenly over the time before."""
    order = layout.order
    if layout.times is not None:
        # Rows without a time come first, so that they do not pass for the latest.
        order = np.lexsort((np.nan_to_num(layout.times, nan=-np.inf), layout.series))
    series, lengths = layout.series[order], np.bincount(layout.series)
    place, latest = np.arange(len(order)) - (lengths.cumsum() - lengths)[series], most - most // 3
    earlier = (lengths - latest).clip(min=1)[series]
    is_spread = _evenly(place, earlier, most // 3)
    is_known = layout.keys[order, -1] != NO_KEY if layout.depth else True
    return order[((place >= lengths[series] - latest) | is_spread) & is_known]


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


def _innermost(keys: Keys) -> Keys:
    """A table without groups is one series."""
    return keys[:, -1] if keys.shape[1] else np.ones(len(keys), np.uint64)


class _Index:
    """Finds stored rows by their group and their time, by which they are sorted."""

    def __init__(self, keys: Keys, times: Floats | None) -> None:
        self._keys, self._starts, lengths = np.unique(_innermost(keys), return_index=True, return_counts=True)
        self.stops, self._group = self._starts + lengths, np.arange(len(lengths)).repeat(lengths)
        times = np.zeros(len(keys)) if times is None else np.nan_to_num(times, nan=-np.inf)
        self._times, ranks = np.unique(times, return_inverse=True)
        self._places = self._group * (len(self._times) + 1) + ranks
        self._is_spread = _evenly(np.arange(len(keys)) - self._starts[self._group], lengths[self._group], SPREAD_ROWS)

    def groups_of(self, keys: Keys) -> tuple[Indices, Mask]:
        """Also says which of them are known."""
        own = _innermost(keys)
        return self._keys.searchsorted(own), np.isin(own, self._keys)

    def around(self, groups: Indices, times: Floats) -> Indices:
        """Gives each group's rows near that time, and some from all its times, which show its level."""
        at = self._places.searchsorted(groups * (len(self._times) + 1) + self._times.searchsorted(times))
        starts, stops = np.maximum(at - EACH_SIDE, self._starts[groups]), np.minimum(at + EACH_SIDE, self.stops[groups])
        size = len(self._places) + 1
        is_near = (np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size)).cumsum()[:-1] > 0
        is_wanted = np.bincount(groups, minlength=len(self.stops))[self._group] > 0
        return np.flatnonzero(is_near | (is_wanted & self._is_spread))


@stored("history")
class History:
    values: Floats  # sorted by group and time
    keys: Keys
    times: Floats | None
    has_unique_times: bool  # A group and a time then name one row, whatever its cells.

    @classmethod
    def of(cls, values: Floats, layout: Layout) -> Self:
        lengths = np.bincount(layout.series)
        # Short groups leave their share to the long ones.
        limits = range(1, 1 + (MOST_ROWS_WITHOUT_TIME if layout.times is None else int(lengths.max())))
        most = max(1, bisect(limits, MOST_CELLS, key=lambda most: lengths.clip(max=most).sum() * values.shape[1]))
        rows, unique = _kept_rows(layout, most), False
        if layout.times is not None:
            places = _places(layout)[~np.isnan(layout.times)]
            unique = len(np.unique(places)) >= 0.99 * len(places)
        kept = layout.take(rows)
        return cls(values[rows], kept.keys, kept.times, unique)

    @cached_property
    def _index(self) -> _Index:
        return _Index(self.keys, self.times)

    def _siblings(self, keys: Keys) -> Indices:
        """A new group in a known outer one gets the latest row of each of the others there."""
        latest, outer = self._index.stops - 1, keys[keys[:, 0] != NO_KEY, 0]
        return latest[np.isin(self.keys[latest, 0], outer)]

    def _rows_for(self, layout: Layout) -> Indices:
        index = self._index
        groups, is_known = index.groups_of(layout.keys)
        times = np.full(len(layout), np.nan) if layout.times is None else layout.times
        if layout.times is not None and len(index.stops) <= FEW_GROUPS:
            times = np.unique(times)
            rows = index.around(np.arange(len(index.stops)).repeat(len(times)), np.tile(times, len(index.stops)))
        else:
            rows = index.around(groups[is_known], times[is_known])
        return np.union1d(rows, self._siblings(layout.keys[~is_known])) if layout.depth > 1 else rows

    def _repeated(self, rows: Indices, values: Floats, both: Layout) -> Mask:
        """Marks the stored rows that the request has again, so that none counts twice."""
        places, is_repeated = _places(both), np.zeros(len(rows), bool)
        sent_places, stored_places = places[: len(values)], places[len(values) :]
        # A request with so many rows of one place has no need of the stored ones.
        crowded = np.bincount(sent_places, minlength=len(places)) >= MOST_ROWS_WITHOUT_TIME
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
        rows = self._rows_for(layout)
        times = None if self.times is None or layout.times is None else np.append(layout.times, self.times[rows])
        both = Layout(np.concatenate([layout.keys, self.keys[rows]]), times, layout.cycles)
        kept = np.flatnonzero(~self._repeated(rows, values, both))
        all_rows = np.append(np.arange(len(values)), len(values) + kept)
        return np.concatenate([values, self.values[rows[kept]]]), both.take(all_rows)
