"""A number's distribution in each of some cells, as its quantiles at fixed levels, and straight lines between them.

Cutting it to the limits that a rule sets is conditioning, Q(F(low) + u (F(high) - F(low))), and heaps nothing on them.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from imputo.array_types import Floats, Indices, Mask

_TAIL = np.array([0.0005, 0.002, 0.006, 0.0125])
LEVELS = np.concatenate([_TAIL, np.linspace(0.025, 0.975, 39), 1 - _TAIL[::-1]]).round(6)
_POSITIONS = np.arange(len(LEVELS))
_EVEN_LEVELS = (np.arange(40) + 0.5) / 40
LEAST_CHANCE = 1e-4


class Quantiles(NamedTuple):
    table: Floats  # [cells, LEVELS]
    step: float  # between the column's values, each of which stands for the stretch that is nearest to it
    scale: float  # of the tail that stands in where the distribution has no chance within some limits

    def take(self, cells: Indices | Mask) -> Self:
        return self._replace(table=self.table[cells])

    def at(self, levels: Floats) -> Floats:
        """`levels` is [cells, any], or [1, any] for all cells."""
        position = np.interp(levels, LEVELS, _POSITIONS)
        below, cells = np.minimum(position.astype(np.intp), len(LEVELS) - 2), np.arange(len(self.table))[:, None]
        start = self.table[cells, below]
        return start + (position - below) * (self.table[cells, below + 1] - start)

    def below(self, values: Any) -> Floats:
        """The chance of not lying above each cell's value."""
        count = (self.table <= np.reshape(values, (-1, 1))).sum(1)
        above, cells = count.clip(1, len(LEVELS) - 1), np.arange(len(self.table))
        start, end = self.table[cells, above - 1], self.table[cells, above]
        share = ((values - start) / np.maximum(end - start, 1e-9 * self.step)).clip(0, 1)
        return np.where(
            count == 0, 0, np.where(count == len(LEVELS), 1, np.interp(above - 1 + share, _POSITIONS, LEVELS))
        )

    def chances_at(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return self.below(low - self.step / 2), self.below(high + self.step / 2)

    def between(self, low: Floats, high: Floats, levels: Floats) -> Floats:
        """The quantiles of the part between the limits. Where that has no chance, it falls off from the nearer one."""
        start, end = (chance[:, None] for chance in self.chances_at(low, high))
        low, high = low[:, None], high[:, None]
        values = self.at(start + levels * (end - start))
        if (is_outside := end - start < LEAST_CHANCE).any():
            from_low, share = start > 0.5, -np.expm1((low - high) / self.scale)
            away = -np.log1p(-np.where(from_low, levels, 1 - levels) * share) * self.scale
            values = np.where(is_outside, np.where(from_low, low + away, high - away), values)
        return values.clip(low, high)

    def mixed(self, value: float, chances: Floats) -> Floats:
        """The table of a mixture in which each cell has this value with its chance."""
        chances = chances.clip(max=1 - LEAST_CHANCE)[:, None]
        start = (1 - chances) * self.below(np.full(len(chances), value))[:, None]
        own = self.at(np.where(start > LEVELS, LEVELS, LEVELS - chances) / (1 - chances))
        return np.where((start <= LEVELS) & (start + chances >= LEVELS), value, own)

    def centres(self, median: bool) -> Floats:
        return self.table[:, len(LEVELS) // 2] if median else self.at(_EVEN_LEVELS[None]).mean(1)

    def widths(self) -> Floats:
        return np.diff(self.at(np.array([[0.1, 0.9]])))[:, 0]

    def chance_right(self, fills: Floats, tolerance: float) -> Floats:
        reach = np.floor(tolerance / self.step + 1e-9) * self.step
        start, end = self.chances_at(fills - reach, fills + reach)
        return np.minimum(end - start, LEVELS[-1] - LEVELS[0])
