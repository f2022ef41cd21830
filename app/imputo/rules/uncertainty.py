"""How sure the fills are, once the rules have had their say.

A cell that the row settles is as sure as its rules' track records. Any other has the core's calibrated distribution,
cut to what the rules leave. Where it is computed from other fills, their central intervals are pushed through the
rules. That is exact for one source. For several it errs on the wide side, and counts only where it is the narrower.
"""

from functools import cached_property

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.rules.cells import NO_RULE, Cells
from imputo.rules.guesses import Guess, NumberGuess
from imputo.rules.network import Network
from imputo.rules.quantiles import LEVELS, Quantiles
from imputo.rules.spans import UNBOUNDED

NESTED = len(LEVELS) // 2 + 1  # central intervals, of which the last is the median alone
CLEARLY_NARROWER = 0.9
MOSTLY = 0.7  # A key's likeliest levels stand for all of them where they have this chance together.


def settled_intervals(network: Network, cells: Cells, column: int, rows: Indices, ends: Floats) -> Floats:
    """[rows, ends]: the values, widened by as much as their rule missed so often in training."""
    at, name = cells.places[column], network.variables[column].name
    lattice, intervals, origins = cells.lattices[at], cells.values[at, rows, None] + 0 * ends, cells.origin[at, rows]
    for number in set(origins.tolist()) - {NO_RULE}:
        if (errors := network.rules[number].record.errors.get(name)) is not None:
            low, high = np.interp(ends, LEVELS, errors).tolist()
            if low < 0 or high > 0:
                widened = intervals[origins == number] + [min(low, 0), max(high, 0)]
                intervals[origins == number] = lattice.nearest(widened).clip(lattice.low, lattice.high)
    variable = network.variables[column]
    if variable.kind == "number" and not (variable.step or variable.support):
        # Such a value has more digits than an answer shows, and its interval must hold it after rounding.
        intervals += np.sign(ends - 0.5) * 10.0**-variable.decimals
    return intervals


class Outcome:
    """The rows as the rules knew them, and completed: first with their best fills, and then with each draw."""

    def __init__(self, network: Network, known: Cells, completed: Cells, guesses: dict[int, Guess]) -> None:
        self._network, self._known, self._completed, self.guesses = network, known, completed, guesses

    def values(self, column: int) -> Floats:
        """[copies, rows]"""
        return self._completed.value(column).reshape(-1, len(self._known))

    @cached_property
    def _pushed(self) -> Cells:
        """Each row once for each of the nested intervals, within which its chosen numbers are held."""
        known, count = self._known, len(self._known)
        cells = known.take(np.tile(np.arange(count), NESTED))
        for column, guess in self.guesses.items():
            if isinstance(guess, NumberGuess):
                chosen = self._completed.origin[known.places[column], guess.rows] == NO_RULE
                low, high, rows = np.zeros((NESTED, count)), np.zeros((NESTED, count)), guess.rows[chosen]
                table, half_step = guess.quantiles.table[chosen].T, guess.quantiles.step / 2
                low[:, rows], high[:, rows] = table[:NESTED] - half_step, table[::-1][:NESTED] + half_step
                is_chosen = np.zeros((NESTED, count), bool)
                is_chosen[:, rows] = True
                cells.narrow(column, (low.ravel(), high.ravel()), is_chosen.ravel())
        self._network.propagate(cells)
        return cells

    def _with_sources(self, column: int, guess: NumberGuess) -> Quantiles:
        own, at = guess.quantiles, self._known.places[column]
        origins, sources = self._completed.origin[at, guess.rows], np.zeros(len(guess.rows), np.intp)
        for number in set(origins.tolist()) - {NO_RULE}:
            if (rule := self._network.rules[number]).equations:
                unknown = self._known.unknown[self._known.at(rule.columns)].sum(0)[guess.rows]
                sources = np.where(origins == number, unknown - 1, sources)
        if not len(cells := sources.nonzero()[0]):
            return own
        low, high = (end.reshape(NESTED, -1)[:, guess.rows[cells]] for end in self._pushed.span(column))
        table = np.sort(np.vstack([low[:-1], (low[-1] + high[-1]) / 2, high[-2::-1]]).T)
        is_better = sources[cells] == 1
        if not is_better.all():
            is_better |= own._replace(table=table).widths() < CLEARLY_NARROWER * own.take(cells).widths()
            # The core's own dates say nothing of a later month, however narrow they are.
            is_better |= guess.variable.kind == "datetime"
        # A source that is a category gives no intervals, and leaves the cell as open as it was.
        is_better &= table[:, NESTED] - table[:, NESTED - 2] < np.ptp(own.table[cells], 1) + guess.variable.tolerance
        is_better &= abs(table).max(1) < UNBOUNDED / 2
        tables = own.table.copy()
        tables[cells[is_better]] = table[is_better]
        return own._replace(table=tables)

    def _unknown_among(self, column: int, rows: Indices) -> tuple[Indices, Floats, Floats]:
        """Gives those of the rows in which the column is unknown, and values that stand for it there with chances."""
        if not (guess := self.guesses.get(column)):
            return rows[:0], np.zeros((0, 1)), np.zeros((0, 1))
        cells = np.flatnonzero(self._known.is_unknown(column)[rows])
        return cells, *guess.points(guess.rows.searchsorted(rows[cells]))

    def quantiles(self, column: int) -> Quantiles:
        """Of each unknown cell of a number."""
        guess = self.guesses[column]
        assert isinstance(guess, NumberGuess)
        quantiles = self._with_sources(column, guess)
        for switch in self._network.switches:
            if switch.target == column:
                cells, values, chances = self._unknown_among(switch.condition, guess.rows)
                fixed = (chances * np.isin(values, switch.levels)).sum(1)
                quantiles = quantiles._replace(table=quantiles.table.copy())
                quantiles.table[cells] = quantiles.take(cells).mixed(switch.value, fixed)
        return quantiles

    def by_keys(self, column: int) -> tuple[Indices, Floats, Floats] | None:
        """Gives the cells that a guessed key decides, with the values of its likeliest levels and their chances."""
        rows = self.guesses[column].rows
        for rule in self._network.lookups:
            if rule.target == column and rule.leads_from(rule.columns[0]):
                cells, levels, chances = self._unknown_among(rule.columns[0], rows)
                values = rule.by_level[levels.astype(np.intp)]
                chances = np.where(np.isnan(values), 0, chances * rule.record.reliability)
                if (is_covered := chances.sum(1) > MOSTLY).any():
                    return cells[is_covered], np.nan_to_num(values[is_covered]), chances[is_covered]
        return None

    def chance_of_applying(self, column: int, rows: Indices, path: tuple[int, ...] = ()) -> Floats:
        """It is below one where an empty cell's condition is a gap too."""
        found, asked_of = np.ones(len(rows)), set[int]()
        for gate in self._network.gates if self._known.may_stay_empty and column not in path else ():
            for condition in gate.condition.columns if gate.target == column else ():
                cells, values, chances = self._unknown_among(condition, rows)
                tried = self._completed.take(rows[cells]).only(gate.condition.columns)
                tried = tried.take(np.arange(len(cells)).repeat(values.shape[1]))
                tried.settle(condition, values.ravel(), np.ones(len(tried), bool))
                is_closed = ~gate.condition.statement.verdict(tried).possibly.reshape(values.shape)
                found[cells] *= 1 - (chances * is_closed).sum(1)
                if gate.skip.follows_skips and condition not in asked_of:
                    asked_of.add(condition)
                    found[cells] *= self.chance_of_applying(condition, rows[cells], (*path, column))
        return found.clip(0, 1)
