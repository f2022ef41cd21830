"""The arithmetic of a rule, worked forwards and backwards over spans.

`span` gives what an amount can be, from what its cells can be. `narrow` goes the other way: given a span that the
amount must lie in, it tells each part what that leaves for it. This is HC4 (Benhamou, Goualard, Granvilliers and Puget
1999). So one rule computes any of its cells, limits several unknown ones, and allows for rounding and for zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from imputo.array_types import Floats, Mask
from imputo.rules import spans
from imputo.rules.cells import Cells
from imputo.rules.spans import BEYOND, Span

UNKNOWN_CODE = -2  # beside the -1 of a category that training did not have


class Demand(NamedTuple):
    """In which rows a span is demanded, and in which of them it is that of an equation with one unknown cell."""

    cells: Cells
    rows: Mask
    solves: Mask | None = None


class Amount(Protocol):
    def span(self, cells: Cells) -> Span: ...

    def narrow(self, span: Span, demand: Demand) -> None: ...


@dataclass(frozen=True)
class Constant:
    value: float

    def span(self, cells: Cells) -> Span:
        return self.value, self.value

    def narrow(self, span: Span, demand: Demand) -> None:
        pass


@dataclass(frozen=True)
class Number:
    """A cell of a number or a datetime. Rounding may have moved it by margin + relative_margin * its size."""

    column: int
    margin: float = 0.0
    relative_margin: float = 0.0

    def _widened(self, span: Span) -> Span:
        low, high = span
        if self.relative_margin:
            low, high = low - self.relative_margin * abs(low), high + self.relative_margin * abs(high)
        return (low - self.margin, high + self.margin) if self.margin else (low, high)

    def span(self, cells: Cells) -> Span:
        return self._widened(cells.span(self.column))

    def narrow(self, span: Span, demand: Demand) -> None:
        cells, centre = demand.cells, None
        if not np.count_nonzero(cells.is_unknown(self.column)):
            return
        if demand.solves is not None:
            # Dividing by a small rounded number can leave so much doubt that the other columns know better.
            is_sharp = span[1] - span[0] <= 2 * cells.lattices[cells.places[self.column]].tolerance
            centre = np.where(demand.solves & is_sharp, (span[0] + span[1]) / 2, np.nan)
        cells.narrow(self.column, self._widened(span), demand.rows, centre)


@dataclass(frozen=True, eq=False)
class Level:
    """A number for each level of a category. Categories are narrowed by trying their levels, and not here."""

    column: int
    table: Floats  # [2, levels + 2]: the span of each code, of an unknown cell, and of an unseen category

    def span(self, cells: Cells) -> Span:
        codes = np.fmax(cells.value(self.column), UNKNOWN_CODE).astype(np.intp)
        return self.table[0].take(codes), self.table[1].take(codes)

    def narrow(self, span: Span, demand: Demand) -> None:
        pass


def _added(left: Span, right: Span) -> Span:
    return left[0] + right[0], left[1] + right[1]


@dataclass(frozen=True)
class Scaled:
    part: Amount
    factor: float  # never zero

    def span(self, cells: Cells) -> Span:
        return spans.scaled(self.part.span(cells), self.factor)

    def narrow(self, span: Span, demand: Demand) -> None:
        self.part.narrow(spans.scaled(span, 1 / self.factor), demand)


@dataclass(frozen=True)
class Sum:
    terms: tuple[Amount, ...]

    def span(self, cells: Cells) -> Span:
        total = self.terms[0].span(cells)
        for term in self.terms[1:]:
            total = _added(total, term.span(cells))
        return total

    def narrow(self, span: Span, demand: Demand) -> None:
        # Taking a term off the total would lose the others' digits beside an unbounded one.
        own = [term.span(demand.cells) for term in self.terms]
        before = accumulate(own[:-1], _added, initial=(0.0, 0.0))
        after = list(accumulate(own[:0:-1], _added, initial=(0.0, 0.0)))[::-1]
        for term, earlier, later in zip(self.terms, before, after, strict=True):
            low, high = _added(earlier, later)
            term.narrow((span[0] - high, span[1] - low), demand)


@dataclass(frozen=True)
class Product:
    left: Amount
    right: Amount

    def span(self, cells: Cells) -> Span:
        return spans.product(self.left.span(cells), self.right.span(cells))

    def narrow(self, span: Span, demand: Demand) -> None:
        for part, other in ((self.left, self.right), (self.right, self.left)):
            if not isinstance(part, Number) or np.count_nonzero(demand.cells.is_unknown(part.column)):
                part.narrow(spans.quotient(span, other.span(demand.cells)), demand)


@dataclass(frozen=True)
class Quotient:
    top: Amount
    bottom: Amount

    def span(self, cells: Cells) -> Span:
        return spans.quotient(self.top.span(cells), self.bottom.span(cells))

    def narrow(self, span: Span, demand: Demand) -> None:
        bottom = self.bottom.span(demand.cells)
        # A division by zero has no value, so the rule says nothing of that row.
        demand = demand._replace(rows=demand.rows & ((bottom[0] != 0) | (bottom[1] != 0)))
        self.top.narrow(spans.product(span, bottom), demand)
        self.bottom.narrow(spans.quotient(self.top.span(demand.cells), span), demand)


@dataclass(frozen=True)
class Absolute:
    part: Amount

    def span(self, cells: Cells) -> Span:
        low, high = self.part.span(cells)
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)

    def narrow(self, span: Span, demand: Demand) -> None:
        (low, high), least, most = self.part.span(demand.cells), np.maximum(span[0], 0), span[1]
        may_be_negative = low <= -least
        may_be_positive = (high >= least) | ~may_be_negative
        if demand.solves is not None:
            # The middle of two roots is none, unless both are zero.
            demand = demand._replace(solves=demand.solves & ~(may_be_negative & may_be_positive & (least > 0)))
        self.part.narrow((np.where(may_be_negative, -most, least), np.where(may_be_positive, most, -least)), demand)


@dataclass(frozen=True)
class Rising:
    """A function that rises with its argument."""

    part: Amount
    function: Callable[[Any], Any]
    inverse: Callable[[Any], Any]

    def span(self, cells: Cells) -> Span:
        low, high = self.part.span(cells)
        return spans.finite(self.function(low)), spans.finite(self.function(high))

    def narrow(self, span: Span, demand: Demand) -> None:
        self.part.narrow((spans.finite(self.inverse(span[0])), spans.finite(self.inverse(span[1]))), demand)


@dataclass(frozen=True)
class Floor:
    part: Amount

    def span(self, cells: Cells) -> Span:
        low, high = self.part.span(cells)
        return np.floor(low + 1e-7), np.floor(high + 1e-7)

    def narrow(self, span: Span, demand: Demand) -> None:
        # A whole stretch of values has each floor, so none of them is the solution.
        self.part.narrow((np.ceil(span[0]), np.floor(span[1]) + 1 - 2e-7), demand._replace(solves=None))


@dataclass(frozen=True)
class Greatest:
    parts: tuple[Amount, ...]

    def span(self, cells: Cells) -> Span:
        low, high = -BEYOND, -BEYOND
        for part in self.parts:
            own = part.span(cells)
            low, high = np.maximum(low, own[0]), np.maximum(high, own[1])
        return low, high

    def narrow(self, span: Span, demand: Demand) -> None:
        reach = [part.span(demand.cells)[1] >= span[0] for part in self.parts]
        reaching = sum(own * 1 for own in reach)
        for part, own in zip(self.parts, reach, strict=True):
            part.narrow((np.where(reaching - own == 0, span[0], -BEYOND), span[1]), demand)
