"""What the model says of one column's unknown cells before the rules have their say.

Copy 0 of a cell is its best fill, and the others are its draws. A guess offers a first value for each copy, and more
where the rules refuse that. The first that they accept is a draw from the distribution given the rules (rejection
sampling).
"""

from dataclasses import dataclass

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.rules.cells import Lattice
from imputo.rules.quantiles import LEVELS, Quantiles
from imputo.rules.spans import UNBOUNDED, Span
from imputo.schema.variables import Variable

NEARBY_STEPS = np.array([sign * steps for steps in range(1, 9) for sign in (1, -1)])
_SPREAD = np.arange(1, 31) * (5**0.5 - 1) / 2  # Multiples of the golden ratio cover the unit interval evenly.
REDRAWS = 8
SURE_CHANCE = 0.99


def allowed(values: Floats, variable: Variable, span: Span) -> Floats:
    """Gives the nearest value that the column can have within the span."""
    values = Lattice.of(variable).nearest(values)
    if variable.support:
        support = np.array(variable.support)
        values = support[((support[1:] + support[:-1]) / 2).searchsorted(values)]
    return np.minimum(np.maximum(values, span[0]), span[1])


def pick(chances: Floats, uniform: Floats) -> Indices:
    """[cells, any]: a draw of each cell's place for each of its uniform numbers. The chances need not add up to one."""
    cumulated, cells = chances.cumsum(1), np.arange(len(chances))[:, None]
    laid_out = (cumulated / cumulated[:, -1:].clip(min=1e-300) + cells).ravel()
    return (laid_out.searchsorted(uniform + cells) - cells * chances.shape[1]).clip(0, chances.shape[1] - 1)


@dataclass
class Guess:
    rows: Indices  # ascending, one for each cell
    values: Floats  # [cells, copies]
    luck: Floats  # [cells, copies]: a uniform number of each draw's own, and a half for the fill

    def are_sure(self) -> Mask:
        """A cell that related rows settle, say, must not give way to another."""
        raise NotImplementedError

    def first(self, cells: Indices, copies: Indices, span: Span) -> Floats:
        return self.values[cells, copies]

    def more(self, cells: Indices, copies: Indices, span: Span) -> Floats:
        """[cells, candidates], the better first."""
        raise NotImplementedError

    def points(self, cells: Indices) -> tuple[Floats, Floats]:
        """[cells, some]: values that stand for each cell's distribution, and their chances."""
        raise NotImplementedError

    def _levels(self, cells: Indices, copies: Indices) -> Floats:
        return (self.luck[cells, copies, None] + _SPREAD) % 1


@dataclass
class NumberGuess(Guess):
    variable: Variable
    quantiles: Quantiles

    def are_sure(self) -> Mask:
        return self.quantiles.table[:, 0] == self.quantiles.table[:, -1]

    def first(self, cells: Indices, copies: Indices, span: Span) -> Floats:
        values = self.values[cells, copies]
        if np.count_nonzero(outside := (values < span[0]) | (values > span[1])):
            cells, span = cells[outside], (span[0][outside], span[1][outside])
            drawn = self.quantiles.take(cells).between(*span, self.luck[cells, copies[outside], None])
            values[outside] = allowed(drawn[:, 0], self.variable, span)
        return values

    def more(self, cells: Indices, copies: Indices, span: Span) -> Floats:
        first, ends = self.first(cells, copies, span)[:, None], np.column_stack(span)
        nearby = first + NEARBY_STEPS * self.quantiles.step
        drawn = self.quantiles.take(cells).between(*span, self._levels(cells, copies))
        candidates = np.column_stack([nearby, drawn, np.where(abs(ends) < UNBOUNDED, ends, first)])
        return allowed(candidates, self.variable, (ends[:, :1], ends[:, 1:]))

    def points(self, cells: Indices) -> tuple[Floats, Floats]:
        table = self.quantiles.table[cells]
        return table, np.broadcast_to(np.diff((LEVELS[1:] + LEVELS[:-1]) / 2, prepend=0, append=1), table.shape)


@dataclass
class LevelGuess(Guess):
    levels: Floats  # [cells, some]: the likeliest values, the likeliest first
    chances: Floats
    is_complete: bool = True  # whether those are all the levels

    def are_sure(self) -> Mask:
        return self.chances[:, 0] > SURE_CHANCE

    def more(self, cells: Indices, copies: Indices, span: Span) -> Floats:
        levels = self.levels[cells]
        drawn = np.take_along_axis(levels, pick(self.chances[cells], self._levels(cells, copies)[:, :REDRAWS]), 1)
        return np.column_stack([np.where(copies[:, None] > 0, drawn, levels[:, :1]), levels])

    def chance_of(self, values: Floats) -> Floats:
        """Of one value for each cell."""
        return (self.chances * (self.levels == values[:, None])).sum(1)

    def chances_of(self, cells: Indices, values: Floats) -> Floats:
        """[cells, values]"""
        distinct, places = np.unique(values, return_inverse=True)
        at = distinct.searchsorted(self.levels[cells]).clip(max=len(distinct) - 1)
        chances = np.zeros((len(cells), len(distinct) + 1))
        np.put_along_axis(chances, np.where(distinct[at] == self.levels[cells], at, -1), self.chances[cells], 1)
        return chances[:, places]

    def points(self, cells: Indices) -> tuple[Floats, Floats]:
        return self.levels[cells], self.chances[cells]
