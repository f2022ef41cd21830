"""Fills a table whose model has rules: they settle what they can, the core predicts the rest, and they then choose."""

from collections.abc import Collection

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.draws.noise import RowNoise
from imputo.imputer.censored_filling import fill_with_limits
from imputo.imputer.core import Core, FilledColumn, FillRequest
from imputo.imputer.related_core import RelatedCore
from imputo.imputer.request import Reading
from imputo.numerics.matrix import Matrix
from imputo.rules.cells import Cells
from imputo.rules.choosing import complete
from imputo.rules.guesses import Guess, LevelGuess, allowed
from imputo.rules.guessing import Guesser, Prediction
from imputo.rules.quantiles import LEVELS
from imputo.rules.rules import Deduction, Rules
from imputo.rules.uncertainty import Outcome, settled_intervals
from imputo.schema.variables import LIKELIEST_LEVELS, Variable

RULE_STAGE = 2000  # of the noise. No sampler sweeps so often.
_QUANTILES = tuple(LEVELS.tolist())


def _probabilities(variable: Variable, codes: Floats, chances: Floats) -> Floats:
    """From some codes with their chances, [cells, some]. The other levels of a category share what is left."""
    if variable.is_key:
        listed = np.tile(np.repeat([-1.0, 0.0], LIKELIEST_LEVELS), (len(codes), 1))
        count = min(LIKELIEST_LEVELS, codes.shape[1])
        listed[:, :count], listed[:, LIKELIEST_LEVELS:][:, :count] = codes[:, :count], chances[:, :count]
        return listed
    rest = (1 - chances.sum(1, keepdims=True)).clip(min=0) / max(1, variable.levels - codes.shape[1])
    probabilities = rest.repeat(variable.levels, 1)
    if variable.levels:
        np.put_along_axis(probabilities, np.fmax(codes, 0).astype(np.intp), chances, 1)
    return probabilities


def _raw(filled: FilledColumn, own: np.ndarray, at: Indices) -> np.ndarray:
    """A paper's method has no output of its own for a computed cell, so its certainty or its fill stands in."""
    raw = np.nan_to_num(filled.certainty if own.ndim == 1 else filled.fill[:, None].repeat(own.shape[1], 1))
    raw[at] = own
    return raw


def _shifted(filled: FilledColumn, shift: float, variable: Variable) -> FilledColumn:
    """A sensitivity analysis moves the predictions before the rules choose, so that what they compute follows."""
    fill, intervals, draws = (
        (own + shift).clip(variable.low, variable.high) for own in (filled.fill, filled.intervals, filled.draws)
    )
    return filled._replace(fill=fill, intervals=intervals, draws=draws)


class _NetworkFills:
    """The fills of one network's columns, in the rows that lack any of its cells."""

    def __init__(self, rules: Rules, deduction: Deduction, gaps: Mask, asked: FillRequest) -> None:
        self._rules, self._asked, (self._network, self._rows, self._cells) = rules, asked, deduction
        self._gaps = gaps[self._rows[:, None], self._network.columns].T
        self._open = (self._cells.unknown & self._gaps).sum(0).nonzero()[0]
        self._ends = np.array([1 - asked.level, 1 + asked.level] if asked.level else []) / 2

    def mark_wanted(self, wanted: Mask) -> bool:
        """A gap that is still open needs all the unknown cells that it is tied to. It says whether any is a number."""
        own = np.zeros_like(self._gaps)
        own[:, self._open] = self._cells.unknown[:, self._open]
        wanted[self._rows[:, None], self._network.columns] = own.T
        needed = (column for column, rows in zip(self._network.columns, own.sum(1).tolist(), strict=True) if rows)
        return any(self._network.variables[column].is_numeric for column in needed)

    def _settled(self, column: int, rows: Indices) -> FilledColumn:
        """As if the rules had settled all these cells. The others are NaN."""
        cells, variable = self._cells, self._network.variables[column]
        values, trust = cells.value(column)[rows], cells.trust[cells.places[column], rows]
        nothing: Floats = np.empty((len(rows), 0))
        intervals, probabilities = nothing, nothing
        if not variable.is_numeric:
            probabilities = _probabilities(variable, values[:, None], trust[:, None])
        elif self._asked.level:
            intervals = settled_intervals(self._network, cells, column, rows, self._ends)
        draws = values[:, None].repeat(self._asked.draws, 1)
        return FilledColumn(values, np.where(np.isnan(values), np.nan, trust), intervals, probabilities, draws, nothing)

    def _guess(self, known: Cells, table: Floats, predicted: dict[int, FilledColumn]) -> dict[int, Guess]:
        asked, rows, variables = self._asked, self._rows[self._open], self._network.variables
        guesser, noise = Guesser(self._rules.book, self._network, known, table[rows], asked.median), None
        if asked.draws:
            noise = RowNoise.of(asked.seed, (asked.keys[row] for row in rows.tolist()), table[rows])
        last_first = self._network.order[::-1]
        for column in sorted(last_first, key=lambda own: variables[own].is_key):
            if len(unknown := known.is_unknown(column).nonzero()[0]):
                luck, prediction = np.full((len(unknown), 1 + asked.draws), 0.5), None
                if noise:
                    luck[:, 1:] = noise.uniform(unknown, asked.draws, column, RULE_STAGE).T
                if own := predicted.get(column):
                    values = np.column_stack([own.fill, own.draws])
                    prediction = Prediction(values, own.probabilities, own.intervals[:, 2:])
                guesser.add(column, unknown, prediction, luck)
        return guesser.guesses

    def _modelled(self, outcome: Outcome, column: int, fill: Floats, core: FilledColumn | None) -> FilledColumn:
        """Says how sure the fills of a column's unknown cells are. What the rules did not change stays the core's."""
        variable, guess, nothing = self._network.variables[column], outcome.guesses[column], np.empty((len(fill), 0))
        if not variable.is_numeric:
            assert isinstance(guess, LevelGuess)
            probabilities = _probabilities(variable, guess.levels, guess.chances)
            certainty = guess.chance_of(fill)
            if not variable.is_key and (keyed := outcome.by_keys(column)):
                cells, codes, chances = keyed
                probabilities[cells] *= 1 - chances.sum(1, keepdims=True)
                np.add.at(probabilities, (cells[:, None], codes.astype(np.intp)), chances)
                certainty[cells] = probabilities[cells, np.fmax(fill[cells], 0).astype(np.intp)]
            return FilledColumn(fill, certainty, nothing, probabilities, nothing, nothing)
        assert core
        certainty, intervals = core.certainty.copy(), core.intervals[:, : len(self._ends)].copy()
        has_changed = abs(fill - core.fill) > 0
        if isinstance(guess, LevelGuess):
            certainty = guess.chance_of(fill)
        else:
            quantiles = outcome.quantiles(column)
            if np.count_nonzero(is_new := (quantiles.table != core.intervals[:, 2:]).any(1)):
                ends = quantiles.take(is_new).at(self._ends[None])
                intervals[is_new] = allowed(ends, variable, (variable.low, variable.high))
            if np.count_nonzero(has_changed := has_changed | is_new):
                certainty[has_changed] = quantiles.take(has_changed).chance_right(fill[has_changed], variable.tolerance)
        if keyed := outcome.by_keys(column):
            cells, values, chances = keyed
            is_right = abs(values - fill[cells, None]) <= variable.tolerance
            certainty[cells] = (chances * is_right).sum(1) + (1 - chances.sum(1)) * certainty[cells]
        if intervals.size:
            np.fmin(intervals[:, 0], fill, out=intervals[:, 0], where=has_changed)
            np.fmax(intervals[:, 1], fill, out=intervals[:, 1], where=has_changed)
        return FilledColumn(fill, certainty, intervals, nothing, nothing, nothing)

    def _with_choices(
        self, filled: FilledColumn, outcome: Outcome, column: int, core: FilledColumn | None
    ) -> FilledColumn:
        """Puts in what was chosen in the open rows."""
        gaps, values = self._gaps[self._cells.places[column]], outcome.values(column)
        places, is_gap = (gaps.cumsum() - 1)[self._open], gaps[self._open]
        filled.fill[places[is_gap]], filled.draws[places[is_gap]] = values[0, is_gap], values[1:, is_gap].T
        if guess := outcome.guesses.get(column):
            modelled, kept = self._modelled(outcome, column, values[0, guess.rows], core), is_gap[guess.rows]
            at = places[guess.rows[kept]]
            filled.certainty[at], filled.intervals[at] = modelled.certainty[kept], modelled.intervals[kept]
            filled.probabilities[at] = modelled.probabilities[kept]
            if core and core.raw.size:
                filled = filled._replace(raw=_raw(filled, core.raw[kept], at))
        if column in self._rules.conditions:
            rows = np.flatnonzero(is_gap & ~self._cells.void[self._cells.places[column], self._open])
            applies, at = outcome.chance_of_applying(column, rows), places[rows]
            filled.certainty[at] = np.where(np.isnan(filled.fill[at]), 1 - applies, applies * filled.certainty[at])
        return filled

    def fill(
        self, table: Floats, predicted: dict[int, FilledColumn], shifted: Collection[int]
    ) -> dict[int, FilledColumn]:
        found = {}
        for column, gaps in zip(self._network.columns, self._gaps, strict=True):
            if len(rows := gaps.nonzero()[0]):
                found[column] = self._settled(column, rows)
        if not len(self._open):
            return found
        known = self._cells.take(self._open)
        guesses = self._guess(known, table, predicted)
        completed = complete(self._network, known, guesses, 1 + self._asked.draws, first=shifted)
        outcome = Outcome(self._network, known, completed, guesses)
        return {
            column: self._with_choices(own, outcome, column, predicted.get(column)) for column, own in found.items()
        }


def _copies(rules: Rules, core: Core, table: Floats, asked: FillRequest) -> dict[int, tuple[Floats, float]]:
    """The ruled columns that are constant within a group, with their gaps copied from it, and a copy's certainty."""
    if not isinstance(core, RelatedCore):
        return {}
    constants = {rules.in_core[own.column]: own for own in core.related.constants}
    if not (ruled := [column for column in constants if column in rules.ruled and np.isnan(table[:, column]).any()]):
        return {}
    values = core.copies(Matrix(rules.for_the_core(table), rules.core_schema), asked)
    return {column: (values[:, constants[column].column], constants[column].certainty) for column in ruled}


def fill_by_rules(rules: Rules, core: Core, reading: Reading, asked: FillRequest) -> dict[int, FilledColumn]:
    """A cell that does not apply is NaN. So is its certainty, unless its condition is a gap too."""
    table, limits = rules.table(reading.values, reading.gaps), reading.limits
    if limits is not None:
        limits = np.pad(limits, [(0, 0), (0, 0), (0, len(rules.book.extras))], constant_values=np.nan)
    gaps = np.zeros(table.shape, bool)
    gaps[:, : rules.width] = reading.gaps
    blanks, copies = rules.blanks(reading.values), _copies(rules, core, table, asked)
    deductions = rules.deduce(table, blanks, limits, copies, may_stay_empty=not asked.fill_not_applicable)
    networks, wanted = [_NetworkFills(rules, deduction, gaps, asked) for deduction in deductions], gaps.copy()
    needs_quantiles = [network.mark_wanted(wanted) for network in networks]
    predicted, wanted = dict[int, FilledColumn](), wanted.take(rules.in_core, 1)
    if np.count_nonzero(wanted):
        request = asked
        if any(needs_quantiles):
            is_ruled = np.array([position in rules.ruled for position in rules.in_core])
            request = asked._replace(level=asked.level or 0.5, quantiles=_QUANTILES, quantile_columns=is_ruled)
        data = Matrix(rules.for_the_core(table), rules.core_schema)
        if limits is None:
            by_place = core.fill(data, wanted, request)
        else:
            unsettled = np.where(np.isnan(table), limits, np.nan).take(rules.in_core, 2)
            by_place = fill_with_limits(core, data, wanted, unsettled, request)
        predicted = {rules.in_core[at]: own for at, own in by_place.items()}
    found = {position: own for position, own in predicted.items() if position not in rules.ruled}
    if any(needs_quantiles):
        ends = 2 if asked.level else 0
        found = {position: own._replace(intervals=own.intervals[:, :ends]) for position, own in found.items()}
    for position in reading.shifts.keys() & predicted.keys() & rules.ruled:
        predicted[position] = _shifted(predicted[position], reading.shifts[position], rules.variables[position])
    for network in networks:
        found |= network.fill(table, predicted, reading.shifts)
    return found
