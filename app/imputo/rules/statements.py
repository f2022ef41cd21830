"""What a rule states. In a row with unknown cells a statement may be true, false or open (Kleene's three values).

Each negation was pushed down to the comparisons when the rule was bound, so there is none here.
"""

from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import NamedTuple, Protocol

import numpy as np

from imputo.array_types import Mask
from imputo.rules.amounts import Amount, Demand
from imputo.rules.cells import Cells


class Verdict(NamedTuple):
    surely: Mask
    possibly: Mask


class Statement(Protocol):
    def verdict(self, cells: Cells) -> Verdict: ...

    def require(self, cells: Cells, rows: Mask) -> None:
        """Narrows the unknown numbers of these rows to what can make it true."""


@dataclass(frozen=True)
class Between:
    amount: Amount
    low: float
    high: float
    mentions: tuple[int, ...]  # its columns, each as often as it is written
    is_equation: bool = False

    def verdict(self, cells: Cells) -> Verdict:
        low, high = self.amount.span(cells)
        if not np.ndim(low):
            low, high = np.full(len(cells), low), np.full(len(cells), high)
        return Verdict((low >= self.low) & (high <= self.high), (high >= self.low) & (low <= self.high))

    def require(self, cells: Cells, rows: Mask) -> None:
        unknown = cells.unknown[cells.at(self.mentions)].sum(0)
        if np.count_nonzero(rows := rows & (unknown > 0)):
            solves = unknown == 1 if self.is_equation and cells.may_round else None
            self.amount.narrow((self.low, self.high), Demand(cells, rows, solves))


@dataclass(frozen=True)
class Both:
    parts: tuple[Statement, ...]

    def verdict(self, cells: Cells) -> Verdict:
        surely, possibly = zip(*(part.verdict(cells) for part in self.parts), strict=True)
        return Verdict(reduce(and_, surely), reduce(and_, possibly))

    def require(self, cells: Cells, rows: Mask) -> None:
        for part in self.parts:
            part.require(cells, rows)


@dataclass(frozen=True)
class Either:
    parts: tuple[Statement, ...]

    def verdict(self, cells: Cells) -> Verdict:
        surely, possibly = zip(*(part.verdict(cells) for part in self.parts), strict=True)
        return Verdict(reduce(or_, surely), reduce(or_, possibly))

    def require(self, cells: Cells, rows: Mask) -> None:
        possible = np.array([part.verdict(cells).possibly for part in self.parts])
        has_one_way = rows & (possible.sum(0) == 1)
        for part, own in zip(self.parts, possible, strict=True):
            part.require(cells, has_one_way & own)
