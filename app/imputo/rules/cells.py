"""What is known of some rows' cells while rules are applied: each one's value, or else the limits on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.rules.spans import UNBOUNDED, Span
from imputo.schema.variables import Variable

NO_RULE = -1


class Lattice(NamedTuple):
    """The values that a computed cell may have. A category's are its codes."""

    low: float
    high: float
    per_unit: float  # Dividing by 10 gives 0.3, where multiplying by 0.1 gives 0.30000000000000004.
    tolerance: float

    @classmethod
    def of(cls, variable: Variable) -> Self:
        if not variable.is_numeric:
            return cls(0, variable.levels - 1, 1, 0)
        step = (variable.step or 10.0**-variable.decimals) if variable.kind == "number" else 1
        low = max(variable.low, variable.least_positive) if variable.least_positive else variable.low
        per_unit = float(f"{1 / step:.12g}")
        return cls(max(low, -UNBOUNDED), min(variable.high, UNBOUNDED), per_unit, variable.tolerance)

    @property
    def step(self) -> float:
        return 1 / self.per_unit

    def nearest(self, values: Any) -> Floats:
        return np.rint(values * self.per_unit) / self.per_unit

    def within(self, span: Span) -> Span:
        """The first and the last value in the span, give or take the error of floats."""
        low, high = span[0] * self.per_unit, span[1] * self.per_unit
        low, high = np.ceil(low - 1e-8 - 2e-15 * abs(low)), np.floor(high + 1e-8 + 2e-15 * abs(high))
        return low / self.per_unit, high / self.per_unit


@dataclass
class Cells:
    """Each array is [columns, rows], and `places` says where a column of the model lies in them."""

    places: dict[int, int]
    lattices: list[Lattice]
    values: Floats  # NaN where unknown
    low: Floats
    high: Floats
    empty: Mask  # the cells that had no value to start with
    unknown: Mask
    void: Mask  # the cells that do not apply: empty ones, and those whose label says so
    trust: Floats  # the chance that a known value is right
    origin: Indices  # the rule that settled the cell
    may_stay_empty: bool = True
    may_round: bool = True  # whether a cell is settled while its equation's rounding still leaves it several values
    changed: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, places: dict[int, int], lattices: list[Lattice], values: Floats) -> Self:
        empty, bounds = np.isnan(values), np.array(lattices)
        low, high = np.where(empty, bounds[:, :1], values), np.where(empty, bounds[:, 1:2], values)
        notes = np.zeros(values.shape, bool), np.ones(values.shape), np.full(values.shape, NO_RULE)
        return cls(places, lattices, values, low, high, empty, empty.copy(), *notes)

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.values, self.low, self.high, self.empty, self.unknown, self.void, self.trust, self.origin

    def take(self, rows: Indices) -> "Cells":
        arrays: list[Any] = [array.take(rows, 1) for array in self._arrays]
        taken = Cells(self.places, self.lattices, *arrays)
        taken.may_stay_empty = self.may_stay_empty
        return taken

    def only(self, columns: list[int]) -> "Cells":
        """A copy of some columns."""
        at, places = self.at(columns), {column: place for place, column in enumerate(columns)}
        arrays: list[Any] = [array.take(at, 0) for array in self._arrays]
        return Cells(places, [self.lattices[place] for place in at], *arrays)

    def put(self, rows: Indices, others: "Cells") -> None:
        for own, other in zip(self._arrays, others._arrays, strict=True):
            own[:, rows] = other

    def at(self, columns: Iterable[int]) -> list[int]:
        return [self.places[column] for column in columns]

    def is_unknown(self, column: int) -> Mask:
        return self.unknown[self.places[column]]

    def value(self, column: int) -> Floats:
        return self.values[self.places[column]]

    def span(self, column: int) -> Span:
        at = self.places[column]
        return self.low[at], self.high[at]

    def settle(self, column: int, values: Any, rows: Mask) -> None:
        if np.count_nonzero(rows):
            at = self.places[column]
            for array in (self.values, self.low, self.high):
                np.copyto(array[at], values, where=rows)
            self.unknown[at] &= ~rows
            self.changed.add(column)

    def adopt(self, column: int, values: Any, trust: float) -> None:
        """Takes values from elsewhere for the unknown cells. NaN is none."""
        rows = self.is_unknown(column) & ~np.isnan(values)
        self.trust[self.places[column], rows] = trust
        self.settle(column, values, rows)

    def leave_empty(self, column: int, rows: Mask) -> None:
        at = self.places[column]
        if np.count_nonzero(rows := rows & self.empty[at] & ~self.void[at]):
            self.void[at] |= rows
            self.values[at, rows], self.unknown[at, rows] = math.nan, False
            self.changed.add(column)

    def narrow(self, column: int, span: Span, rows: Mask, centre: Floats | None = None) -> None:
        """Keeps a number's unknown cells within the span. Where only rounding leaves doubt, `centre` has the value.

        A cell that cannot lie within the span gets the nearest value that it can have, and no trust.
        """
        at = self.places[column]
        if not np.count_nonzero(rows := rows & self.unknown[at]):
            return
        lattice, old_low, old_high = self.lattices[at], self.low[at], self.high[at]
        low, high = lattice.within(span)
        low, high = np.maximum(low, old_low), np.minimum(high, old_high)
        value, is_settled = low, rows & (low >= high)
        if centre is not None:
            is_exact = rows & ~np.isnan(centre)
            value = np.where(is_exact, np.minimum(np.maximum(lattice.nearest(centre), low), high), value)
            is_settled |= is_exact
        if np.count_nonzero(is_impossible := rows & (low > high)):
            value = np.where(is_impossible, lattice.nearest((span[0] + span[1]) / 2).clip(old_low, old_high), value)
            self.trust[at, is_impossible] = 0
        if np.count_nonzero(is_narrower := rows & ((low > old_low) | (high < old_high))):
            np.copyto(old_low, low, where=is_narrower)
            np.copyto(old_high, high, where=is_narrower)
            self.changed.add(column)
        self.settle(column, value, is_settled)
