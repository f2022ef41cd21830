"""Where a number was never observed, such as an income for anyone under 30. Held-out cells say nothing there.

If a column is observed in a share p of the rows, the r rows at one end of another column all lack it by chance with
probability (1 - p)^r. Where that is too unlikely, a gap past the last observed row counts as out of range.
"""

import math

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.dependence import FEWEST_PAIRS
from imputo.numerics.matrix import Matrix
from imputo.stored import stored

BY_CHANCE = 1e-4
MOST_EXCESS = 1e6
SCREENED_ROWS = 32  # at each end. They rule out most pairs of columns.


def distance_outside(values: Floats, low: Floats, high: Floats) -> Floats:
    """A gap gets zero."""
    return np.fmax(np.maximum(low - values, values - high), 0)


@stored("seen-range")
class SeenRange:
    """The range of each related column, over the rows in which one number was observed."""

    column: int
    related: Indices
    low: Floats
    high: Floats
    weight: Floats  # the dependence, over the related column's standard deviation in those rows

    def excess(self, rows: Floats) -> Floats:
        outside = distance_outside(rows[:, self.related], self.low, self.high)
        return np.minimum((outside * self.weight).max(1), MOST_EXCESS)


def _cut_ends(values: Floats, is_seen: Mask, by_chance: Floats) -> tuple[Floats, Floats]:
    """Gives the ends of the sorted `values` in the rows that each column has, where chance cannot explain them."""
    low, high = values[is_seen.argmax(0)], values[::-1][is_seen[::-1].argmax(0)]
    below, above = values.searchsorted(low), len(values) - values.searchsorted(high, "right")
    return np.where(below > by_chance, low, -np.inf), np.where(above > by_chance, high, np.inf)


def _may_be_cut(first_rows: Mask, by_chance: Floats) -> Mask:
    return ~first_rows.any(0) | (first_rows.argmax(0) > by_chance)


def find_seen_ranges(data: Matrix, dependence: Floats) -> list[SeenRange]:
    is_seen, is_number = ~np.isnan(data.values), ~data.schema.has_levels
    pairs = (is_seen.T.astype(np.float32) @ is_seen.astype(np.float32)).astype(float)
    found: dict[int, list[tuple[int, float, float, float]]] = {}
    for other in np.flatnonzero(is_number & is_seen.any(0)).tolist():
        rows = data.values[:, other].argsort()[: int(pairs[other, other])]  # The gaps sort last.
        by_chance = math.log(BY_CHANCE) / np.log1p(-pairs[other].clip(min=1) / (len(rows) + 1))
        ends = [_may_be_cut(is_seen[end[:SCREENED_ROWS]], by_chance) for end in (rows, rows[::-1])]
        likely = np.flatnonzero(
            is_number & (dependence[:, other] > 0) & (pairs[other] >= FEWEST_PAIRS) & np.any(ends, 0)
        )
        values, together = data.values[rows, other], is_seen[rows[:, None], likely]
        lows, highs = _cut_ends(values, together, by_chance[likely])
        for place in np.flatnonzero(np.isfinite(lows) | np.isfinite(highs)).tolist():
            column, deviation = int(likely[place]), values[together[:, place]].std() or values.std()
            found.setdefault(column, []).append(
                (other, lows[place], highs[place], dependence[column, other] / deviation)
            )
    return [SeenRange(column, *map(np.array, zip(*ranges, strict=True))) for column, ranges in found.items()]
