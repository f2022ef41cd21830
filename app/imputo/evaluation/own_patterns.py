"""Hides cells the way that the table's own gaps lie: together, in runs, and for whole units of near copies."""

from typing import NamedTuple, Self

import numpy as np

from imputo.array_types import Indices, Mask
from imputo.calibration.folds import alone_among_copies
from imputo.calibration.gap_patterns import Runs, find_runs
from imputo.calibration.near_copies import NearCopies, find_near_copies
from imputo.evaluation.masks import FEWEST_LEFT, pick
from imputo.numerics.matrix import Matrix

ROUNDS = 30
LEAST_ROOM = 0.25  # A column without gaps loses at least this part of the asked share.


class OwnPatterns(NamedTuple):
    known: Mask
    gaps: Mask  # A cell that does not apply is neither known nor a gap.
    runs: Runs | None
    copies: NearCopies | None

    @classmethod
    def of(cls, data: Matrix, gaps: Mask) -> Self:
        return cls(~np.isnan(data.values), gaps, find_runs(data), find_near_copies(data))

    def _takers(self, random: np.random.Generator) -> Indices:
        """The rows that may take a pattern, in turn.

        A complete row then has exactly a real row's gaps. Half of them are spared, for the methods to learn from.
        """
        if self.runs:
            return np.roll(self.runs.order, random.integers(len(self.gaps)))
        complete = random.permutation(np.flatnonzero(~self.gaps.any(1)))
        return complete[::2] if 2 * len(complete) >= len(self.gaps) else random.permutation(len(self.gaps))

    def _copy_patterns(self, wanted: Indices, random: np.random.Generator) -> tuple[Mask, Mask]:
        """Lays real rows' gaps over other rows, until each column has the `wanted` cells to score or no row is left."""
        hidden, scored, takers = np.zeros_like(self.gaps), np.zeros_like(self.gaps), self._takers(random)
        for _ in range(ROUNDS):
            lacking = wanted - scored.sum(0)
            donors = np.flatnonzero(self.gaps[:, lacking > 0].any(1))
            if not len(donors) or not len(takers):
                break
            if self.runs:
                patterns = self.gaps[np.roll(self.runs.order, random.integers(len(takers)))]
            else:
                patterns = self.gaps[random.choice(donors, len(takers))]
            fresh = patterns & self.known[takers] & ~scored[takers]
            fresh &= fresh.cumsum(0) <= lacking
            taken = fresh.any(1)
            hidden[takers[taken]] |= patterns[taken]
            scored[takers] |= fresh
            # A row takes one pattern only, unless passing it over would leave a known cell in the middle of a run.
            takers = takers if self.runs else takers[~taken]
        return hidden, scored

    def _leaders(self, copies: NearCopies, random: np.random.Generator) -> Indices:
        """[rows, columns]: the row whose lot a cell shares, which is its unit's first where whole units lack it."""
        first = np.unique(copies.group, return_index=True)[1][copies.group]
        is_whole = random.random(len(first))[first, None] >= np.nan_to_num(alone_among_copies(self.gaps, copies))
        return np.where(is_whole, first[:, None], np.arange(len(first))[:, None])

    def hide(self, scorable: Mask, share: float, random: np.random.Generator) -> tuple[Mask, Mask]:
        """Gives the cells to hide, and those among them to score. The others only keep them company."""
        known = self.known
        hidden, scored = self._copy_patterns(scorable * np.ceil(share * known.sum(0)).astype(int), random)
        # Columns without gaps are tested in other rows, so that the real patterns stay as they are.
        untouched = hidden.sum(1) == 0
        for column in np.flatnonzero(scorable & ~scored.any(0)):
            rows = np.flatnonzero(known[:, column])
            rows = rows[pick(10.0 * untouched[rows], share * max(LEAST_ROOM, untouched.mean()), random)]
            hidden[rows, column] = scored[rows, column] = True
        if self.copies:
            leaders = self._leaders(self.copies, random)
            led = [np.take_along_axis(mask, leaders, 0) for mask in (hidden, scored)]
            any_left = (led[1] & known).any(0)
            hidden, scored = np.where(any_left, led[0], hidden), np.where(any_left, led[1], scored)
        hidden &= known
        for column in np.flatnonzero((known & ~hidden).sum(0) < FEWEST_LEFT):
            rows = random.permutation(np.flatnonzero(hidden[:, column]))
            hidden[rows[scored[rows, column].argsort(kind="stable")[:FEWEST_LEFT]], column] = False
        return hidden, scored & hidden
