"""Hides cells of a table with groups or time in stretches: runs, starts and ends of series, and whole groups.

A stretch is placed so that it is as hard to fill as its example. A run keeps a known cell on either side, and an end
has nothing known after it. Positions count the rows by series and then by time.
"""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Indices, Mask
from imputo.calibration.gap_patterns import JointGaps
from imputo.evaluation.masks import FEWEST_LEFT, pick
from imputo.evaluation.options import Mechanism
from imputo.numerics.layout import Layout

TRIES = 20
MADE_UP_EXAMPLES = 1000
LONGEST_RUN = 50
LIKE_SIZES = 1.5  # A whole group stands for one that is at most this many times larger or smaller.
_GAP, _FREE, _KEPT, _HIDDEN = range(4)


class Shape(IntEnum):
    RUN = 0
    START = 1
    END = 2
    WHOLE = 3


class Stretches(NamedTuple):
    starts: Indices
    lengths: Indices
    shapes: Indices

    def take(self, chosen: Indices | Mask) -> Self:
        return type(self)(self.starts[chosen], self.lengths[chosen], self.shapes[chosen])

    def drawn(self, cells: int, random: np.random.Generator) -> Self:
        """Gives about that many cells. Each stretch has its turn before any has another, so a rare outage is there."""
        rounds = -(-cells // self.lengths.sum())
        turns = np.concatenate([random.permutation(len(self.lengths)) for _ in range(rounds)])
        drawn = self.take(turns[: np.searchsorted(self.lengths[turns].cumsum(), cells) + 1])
        if drawn.shapes[-1] != Shape.WHOLE:
            drawn.lengths[-1] -= drawn.lengths.sum() - cells
        return drawn


class _Placer:
    """Finds places for stretches in one column."""

    def __init__(self, series: Indices, states: np.ndarray, random: np.random.Generator) -> None:
        self._series, self._states, self._random = series.tolist(), bytearray(states.astype(np.uint8)), random
        known = np.flatnonzero((states == _FREE) | (states == _KEPT))
        self._room = len(known) - FEWEST_LEFT
        # As far as this column goes, a series reaches from its first known cell to its last.
        firsts = known[np.diff(series[known], prepend=-1) > 0]
        spans = known[np.diff(series[known], append=len(series)) > 0] + 1 - firsts
        by_span = spans.argsort(kind="stable")
        self._firsts, self._spans = firsts[by_span], spans[by_span]

    def _proposals(self, length: int, shape: int) -> list[tuple[int, int]]:
        if shape == Shape.RUN:
            last = len(self._series) - length - 1
            starts = self._random.integers(1, last + 1, TRIES).tolist() if last > 0 else []
            return [(at, at + length) for at in starts if self._series[at - 1] == self._series[at + length]]
        spans = (length / LIKE_SIZES, length * LIKE_SIZES + 0.5) if shape == Shape.WHOLE else (length + 1, np.inf)
        low, high = np.searchsorted(self._spans, spans)
        chosen = self._random.integers(low, high, TRIES) if high > low else np.zeros(0, int)
        first, stop = self._firsts[chosen], self._firsts[chosen] + self._spans[chosen]
        starts, stops = stop - length if shape == Shape.END else first, first + length if shape == Shape.START else stop
        return list(zip(starts.tolist(), stops.tolist(), strict=True))

    def place(self, length: int, shape: int) -> slice | None:
        for start, stop in self._proposals(length, shape):
            before = [start - 1] if shape in (Shape.RUN, Shape.END) else []
            beside = [*before, stop] if shape in (Shape.RUN, Shape.START) else before
            inside = self._states[start:stop]
            fits = 0 < inside.count(_FREE) <= self._room and max(inside) == _FREE
            if fits and all(self._states[at] in (_FREE, _KEPT) for at in beside):
                self._room -= inside.count(_FREE)
                self._states[start:stop] = bytes([_HIDDEN]) * (stop - start)
                for at in beside:
                    self._states[at] = _KEPT
                return slice(start, stop)
        return None


class StretchHider:
    def __init__(self, layout: Layout, known: Mask, gaps: Mask) -> None:
        """A cell that does not apply is neither `known` nor among the `gaps`."""
        self._order = layout.order
        self._series, self._known, self._gaps = layout.series[self._order], known[self._order], gaps[self._order]
        self._is_first = np.diff(self._series, prepend=-1) > 0
        self._is_last = np.roll(self._is_first, -1)

    def _own_stretches(self, column: int) -> Stretches:
        gaps = self._gaps[:, column]
        starts = np.flatnonzero(gaps & (self._is_first | ~np.roll(gaps, 1)))
        lasts = np.flatnonzero(gaps & (self._is_last | ~np.roll(gaps, -1)))
        return Stretches(
            starts, lasts + 1 - starts, Shape.START * self._is_first[starts] + Shape.END * self._is_last[lasts]
        )

    def _made_up_stretches(self, mechanism: Mechanism, random: np.random.Generator) -> Stretches:
        sizes = random.choice(np.bincount(self._series), MADE_UP_EXAMPLES)
        if mechanism == "runs":
            longest = np.minimum((sizes // 3).clip(2, LONGEST_RUN), sizes - 2).clip(min=1)
            shape, lengths = Shape.RUN, random.integers(np.minimum(2, longest), longest + 1)
        elif mechanism == "ends":
            shape, lengths = Shape.END, random.integers(1, (sizes // 2).clip(min=1) + 1)
        else:
            shape, lengths = Shape.WHOLE, sizes
        return Stretches(np.zeros_like(sizes), lengths, np.full(len(sizes), shape))

    def _place(self, stretches: Stretches, states: np.ndarray, random: np.random.Generator) -> Indices:
        """Gives for each position the stretch that hides it, or -1. The longest go first, while there is room."""
        placer, owners = _Placer(self._series, states, random), np.full(len(states), -1)
        for index in np.argsort(-stretches.lengths, kind="stable").tolist():
            if place := placer.place(int(stretches.lengths[index]), int(stretches.shapes[index])):
                owners[place] = index
        return owners

    def _companions(self, stretches: Stretches, chances: np.ndarray, random: np.random.Generator) -> Mask:
        """[stretches, columns]: the columns that lack most of each real stretch, and not by chance."""
        linked, companions = np.flatnonzero(chances), np.zeros((len(stretches.starts), len(chances)), bool)
        before = np.pad(self._gaps[:, linked].cumsum(0), ((1, 0), (0, 0)))
        lacking = before[stretches.starts + stretches.lengths] - before[stretches.starts]
        is_kept = random.random((len(lacking), 1)) < chances[linked]
        companions[:, linked] = is_kept & (2 * lacking > stretches.lengths[:, None])
        return companions

    def _in_table_order(self, cells: Mask) -> Mask:
        return (cells & self._known)[self._order.argsort()]

    def hide(self, mechanism: Mechanism, scorable: Mask, share: float, random: np.random.Generator) -> Mask:
        """Hides `runs`, `ends` or `groups`, in each column on its own."""
        hidden = np.zeros_like(self._known)
        for column in np.flatnonzero(scorable):
            stretches = self._made_up_stretches(mechanism, random).drawn(self._cells(share), random)
            hidden[:, column] = self._place(stretches, np.where(self._known[:, column], _FREE, _GAP), random) >= 0
        return self._in_table_order(hidden)

    def _cells(self, share: float) -> int:
        return int(np.ceil(share * len(self._series)))

    def hide_like_own(self, scorable: Mask, share: float, random: np.random.Generator) -> tuple[Mask, Mask]:
        """Gives the cells to hide, and those among them to score. The others only keep them company."""
        known, counts = self._known, self._gaps.sum(0)
        hidden, scored, done = np.zeros_like(known), np.zeros_like(known), np.zeros(len(counts), bool)
        chances = JointGaps.of(np.where(self._gaps, np.nan, 0.0)).chance
        gapped = np.flatnonzero(scorable & (counts > 0))
        own = {column: self._own_stretches(column) for column in gapped[counts[gapped].argsort(kind="stable")]}
        for column, examples in own.items():
            stretches = examples.drawn(int(np.ceil(share * known[:, column].sum())), random)
            companions = self._companions(stretches, chances[column], random)
            # What it shares with a column of fewer gaps was hidden along with that one, and need only be scored.
            is_shared = companions[:, done].sum(1) > 0
            along = np.flatnonzero(hidden[:, column] & known[:, column])
            scored[random.permutation(along)[: stretches.lengths[is_shared].sum()], column] = True
            states = np.select([hidden[:, column], known[:, column]], [_HIDDEN, _FREE], _GAP)
            owners = self._place(stretches.take(~is_shared), states, random)
            placed = np.flatnonzero(owners >= 0)
            hidden[placed] |= companions[~is_shared][owners[placed]]
            hidden[placed, column] = scored[placed, column] = done[column] = True
        # Columns without gaps are tested in other rows, so that the real patterns stay as they are.
        pooled, is_taken = Stretches(*map(np.concatenate, zip(*own.values(), strict=True))), scored.any(1)
        for column in np.flatnonzero(scorable & (counts == 0)):
            states = np.where(known[:, column], np.where(is_taken, _KEPT, _FREE), _GAP)
            stretches = pooled.drawn(max(1, self._cells(share * (1 - is_taken.mean()))), random)
            hidden[:, column] = scored[:, column] = self._place(stretches, states, random) >= 0
        # Scattered cells test a column in which no stretch found room, or of which too little would be left.
        is_failed = ~(scored & known).any(0) | ((known & ~hidden).sum(0) < FEWEST_LEFT)
        hidden[:, is_failed] = scored[:, is_failed] = False
        for column in np.flatnonzero(scorable & is_failed):
            rows = np.flatnonzero(known[:, column])
            rows = rows[pick(np.zeros(len(rows)), share, random)]
            hidden[rows, column] = scored[rows, column] = True
        return self._in_table_order(hidden), self._in_table_order(scored)
