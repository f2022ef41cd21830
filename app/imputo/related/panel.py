"""Rows sorted by group and time, and for each the other rows that it may draw on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.layout import Layout


def running_totals(values: Floats) -> Floats:
    """The sum of any stretch of rows is a difference of two of these."""
    totals = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, 0, out=totals[1:])
    return totals


class Pool(NamedTuple):
    """The rows that share a group or a time. Row i may draw on `order[start[i] : stop[i]]`, which includes itself."""

    order: Indices
    start: Indices
    stop: Indices

    @classmethod
    def of(cls, codes: Indices, ranks: Indices, causal: Mask) -> Self:
        """`ranks` are those of the times. A `causal` row draws on no later time."""
        width = int(ranks.max(initial=0)) + 1
        places = codes * width + ranks
        order = places.argsort(kind="stable")
        ordered, last = places[order], np.where(causal, ranks, width - 1)
        return cls(order, ordered.searchsorted(codes * width), ordered.searchsorted(codes * width + last, "right"))

    def sums(self, values: Floats, rows: Indices) -> Floats:
        totals = running_totals(values[self.order])
        return totals[self.stop[rows]] - totals[self.start[rows]]


class Neighbours(NamedTuple):
    """Where some rows stand among those of their series that have a value. All but `known` are places in `known`."""

    known: Indices  # the rows with a value and a time
    first: Indices
    following: Indices
    stop: Indices

    def nearest(self, each_side: int) -> tuple[Indices, Mask]:
        """[rows, 2 * each_side] in the order of time, and which of them exist."""
        places = self.following[:, None] + np.arange(-each_side, each_side)
        exists = (self.first[:, None] <= places) & (places < self.stop[:, None])
        return np.append(self.known, 0)[np.where(exists, places, -1)], exists

    def window(self, values: Floats, each_side: int) -> tuple[Floats, Indices]:
        """Gives the sums of `values`, [rows, columns], over the nearest rows, and how many those are."""
        start = np.maximum(self.first, self.following - each_side)
        stop = np.minimum(self.stop, self.following + each_side)
        totals = running_totals(values[self.known])
        return totals[stop] - totals[start], stop - start


@dataclass(frozen=True)
class Panel:
    """Its rows are sorted by series and then by time, with those that have no time last."""

    groups: Indices  # [depth, rows]
    series: Indices
    times: Floats  # NaN where there is none
    moments: Indices  # The rows of one time share a number, and the next time has the next.
    causal: Mask
    has_time: bool
    has_groups: bool

    @classmethod
    def of(cls, layout: Layout, causal: Mask, worlds: Indices | None = None, has_groups: bool = True) -> Self:
        """The rows come in `layout.order`. Those of different `worlds` share no time."""
        order = layout.order
        times = np.full(len(order), np.nan) if layout.times is None else layout.times[order]
        ranks = np.unique(times, return_inverse=True)[1]
        if worlds is not None:
            ranks = np.unique(worlds[order] * len(order) + ranks, return_inverse=True)[1]
        moments = np.where(np.isnan(times), 2 * len(order) + np.arange(len(order)), ranks)
        groups = np.array([layout.groups(level)[order] for level in range(layout.depth)], np.intp)
        has_time = layout.times is not None
        return cls(
            groups,
            layout.series[order],
            times,
            moments,
            causal[order] & has_time,
            has_time,
            has_groups and layout.depth > 0,
        )

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def own(self) -> Pool:
        return Pool.of(self.series, self.moments, self.causal)

    @cached_property
    def pools(self) -> list[Pool]:
        """One for each level of groups, the outermost first, and then one for the time if groups share it."""
        if not self.has_groups:
            return []
        pools = [Pool.of(codes, self.moments, self.causal) for codes in self.groups[:-1]] + [self.own]
        if self.has_time:
            pools.append(Pool.of(self.moments, np.zeros(len(self), np.intp), self.causal))
        return pools

    @cached_property
    def wider(self) -> list[Pool]:
        """The pools that reach past a row's own series."""
        return [pool for pool in self.pools if pool is not self.own]

    @cached_property
    def continues(self) -> Mask:
        """Marks the rows that follow another of their series."""
        return np.diff(self.series, prepend=-1) == 0

    def neighbours(self, seen: Mask, rows: Indices) -> Neighbours:
        timed = ~np.isnan(self.times)
        known = np.flatnonzero(seen & timed)
        first, following, stop = (known.searchsorted(at) for at in (self.own.start[rows], rows, self.own.stop[rows]))
        return Neighbours(
            known, np.where(timed[rows], first, following), following, np.where(timed[rows], stop, following)
        )

    def common_course(self, values: Floats) -> Floats:
        """Gives a chained index of the other series: their mean steps from one time to the next, added up.

        Unlike their mean at each time, it does not jump when a series enters or leaves. Only its differences within a
        series mean anything.
        """
        steps = np.diff(values, prepend=0.0)
        is_step = self.continues & (np.diff(self.moments, prepend=-2) == 1)
        moments = self.moments.clip(max=len(self))
        is_step &= moments < len(self)
        sums, counts = (np.bincount(moments, own * is_step, len(self) + 1) for own in (steps, 1.0))
        index = np.cumsum(sums / counts.clip(min=1))
        of_others = (sums[moments] - steps) / (counts[moments] - 1).clip(min=1)
        increments = np.where(is_step, of_others, np.diff(index[moments], prepend=0.0)) * self.continues
        course = increments.cumsum()
        return course - course[self.own.start]
