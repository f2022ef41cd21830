"""Each kind of rule as it acts on cells: it settles and limits unknown ones, and tells in which rows it is broken."""

from collections.abc import Sequence
from functools import cached_property
from itertools import permutations

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.parsing.columns import Column
from imputo.rules.amounts import Level, Number, Scaled, Sum
from imputo.rules.binding import Binder, Rounding
from imputo.rules.cells import Cells, Lattice
from imputo.rules.language import Syntax, parse_condition, parse_rule
from imputo.rules.rulebook import Duration, Formula, Lookup, Skip, TrackRecord
from imputo.rules.statements import Between, Both, Statement, Verdict
from imputo.schema.variables import Variable


class Constraint:
    columns: list[int]
    record: TrackRecord
    equations: Sequence[Between] = ()  # those that hold in every row
    weight = 1  # Where a row cannot obey all rules, it breaks the lightest.
    is_rounded = False

    def computes(self, column: int) -> bool:
        return bool(self.equations)

    def apply(self, cells: Cells) -> None:
        raise NotImplementedError

    def broken(self, cells: Cells) -> Mask:
        raise NotImplementedError


def _equations(statement: Statement) -> list[Between]:
    if isinstance(statement, Both):
        return [equation for part in statement.parts for equation in _equations(part)]
    return [statement] if isinstance(statement, Between) and statement.is_equation else []


class Stated(Constraint):
    """A statement that must be true. Rows in which one of its cells does not apply are exempt."""

    weight = 4

    def __init__(self, statement: Statement, columns: list[int], levels: list[Level], record: TrackRecord) -> None:
        self.statement, self.columns, self.record = statement, columns, record
        self.equations = _equations(statement)
        # Levels that the statement cannot tell apart are tried as one.
        self._alike: dict[int, tuple[Indices, Indices, Indices]] = {}
        for column in {level.column for level in levels}:
            tables = np.column_stack([level.table[0, :-2] for level in levels if level.column == column])
            _, firsts, kinds, sizes = np.unique(tables, True, True, True, axis=0)
            self._alike[column] = firsts, kinds.ravel(), sizes

    def _verdicts(self, cells: Cells, column: int, values: Floats | Indices) -> Verdict:
        """[values, rows]: what it would be if the column had each of these values."""
        tried, verdicts = cells.only(self.columns), []
        for value in values.tolist():
            tried.settle(column, value, np.ones(len(cells), bool))
            verdicts.append(self.statement.verdict(tried))
        return Verdict(*map(np.array, zip(*verdicts, strict=True)))

    def by_level(self, cells: Cells, column: int, levels: Floats) -> Verdict:
        """[rows, levels]"""
        firsts, kinds, _ = self._alike.get(column, (levels, slice(None), None))
        return Verdict(*(part[kinds].T for part in self._verdicts(cells, column, firsts)))

    def require(self, cells: Cells, rows: Mask) -> None:
        self.statement.require(cells, rows)
        for column, (firsts, _, sizes) in self._alike.items():
            if np.count_nonzero(unknown := rows & cells.is_unknown(column)):
                possible = self._verdicts(cells, column, firsts).possibly
                cells.settle(column, firsts[possible.argmax(0)], unknown & (sizes @ possible == 1))

    def applies(self, cells: Cells) -> Mask:
        return cells.void[cells.at(self.columns)].sum(0) == 0

    def apply(self, cells: Cells) -> None:
        self.require(cells, self.applies(cells))

    def broken(self, cells: Cells) -> Mask:
        return ~self.statement.verdict(cells).possibly & self.applies(cells)


class Worded(Stated):
    """A statement from a rule's text."""

    def __init__(self, syntax: Syntax, binder: Binder, record: TrackRecord, rounding: Rounding) -> None:
        self.syntax, self.binder, self.is_rounded = syntax, binder, any(rounding)
        statement = binder.statement(syntax, rounding=rounding)
        super().__init__(statement, list(dict.fromkeys(binder.positions.values())), binder.levels, record)

    @property
    def result(self) -> int | None:
        """The column that stands alone on one side of an equation. Of several dates it is the latest."""
        dates = [column for column in self.columns if self.binder.variables[column].kind == "datetime"]
        if len(dates) > 1:
            return max(dates, key=lambda column: sum(self.binder.variables[column].observed_range or ()))
        node = self.syntax.parts[1] if self.syntax.kind == "if" else self.syntax
        alone = [side for side in node.parts if side.kind == "name"] if node.kind == "==" else []
        return self.binder.positions[str(alone[0].value)] if alone else None


def bind_formula(formula: Formula, variables: Sequence[Variable], columns: Sequence[Column]) -> Worded:
    syntax, rounding = parse_rule(formula.text), Rounding(formula.margins, formula.relative_margins)
    return Worded(syntax, Binder(syntax, variables, columns), formula.record, rounding)


class Distance(Stated):
    """duration = end - start, where the duration counts the finer of their two steps."""

    weight = 2

    def __init__(self, duration: Duration, column: int, variables: Sequence[Variable], units: Sequence[float]) -> None:
        self.start, self.end, self.column, self.result = duration.start, duration.end, column, duration.end
        self.factors = [max(units[self.start], units[self.end]) / units[own] for own in (self.start, self.end)]
        steps = [Lattice.of(variables[own]).step for own in (self.start, self.end)]
        margin = max(np.multiply(steps, self.factors)) / 2
        terms = Scaled(Number(self.start), self.factors[0]), Scaled(Number(self.end), -self.factors[1])
        columns = [column, self.start, self.end]
        equation = Between(Sum((Number(column), *terms)), -margin, margin, tuple(columns), is_equation=True)
        super().__init__(equation, columns, [], TrackRecord(10**9, 10**9))

    def measure(self, table: Floats) -> Floats:
        return np.maximum(table[:, self.end] * self.factors[1] - table[:, self.start] * self.factors[0], 0)


class LookedUp(Constraint):
    def __init__(self, lookup: Lookup, variables: Sequence[Variable]) -> None:
        self.lookup, self.record, self.columns = lookup, lookup.record, [*lookup.keys, lookup.target]
        self.target, self._levels = lookup.target, variables[lookup.keys[0]].levels
        self._reach = Lattice.of(variables[lookup.target]).step / 2
        # NumPy orders complex numbers by their real part, and then by the other.
        self._entries = self._joined(list(lookup.entries.T))

    @staticmethod
    def _joined(keys: list[Floats]) -> np.ndarray:
        return keys[0] if len(keys) == 1 else keys[0] + 1j * keys[1]

    def _find(self, keys: list[Floats]) -> Floats:
        """NaN where the lookup has no entry."""
        joined = self._joined(keys)
        at = np.minimum(self._entries.searchsorted(joined), len(self._entries) - 1)
        return np.where(self._entries[at] == joined, self.lookup.values[at], np.nan)

    def computes(self, column: int) -> bool:
        return column == self.target

    def expected(self, cells: Cells) -> Floats:
        return self._find([cells.value(key) for key in self.lookup.keys])

    def apply(self, cells: Cells) -> None:
        if np.count_nonzero(unknown := cells.is_unknown(self.target)):
            values, (low, high) = self.expected(cells), cells.span(self.target)
            # An equation reads the row itself, so it knows better than a list that may be out of date.
            fits = (
                ~np.isnan(values) if cells.may_round else (low - self._reach <= values) & (values <= high + self._reach)
            )
            cells.settle(self.target, values, unknown & fits)

    def broken(self, cells: Cells) -> Mask:
        values = cells.value(self.target)
        broken = abs(self.expected(cells) - values) > self._reach
        for side, (key, other) in enumerate(permutations(self.lookup.keys, 2)):
            # One of two keys can already rule the value out, while the other is still to be chosen.
            waiting = cells.is_unknown(other) & ~cells.void[cells.places[other]] & ~np.isnan(values)
            if len(rows := waiting.nonzero()[0]):
                keys, listed = cells.value(key)[rows], self.lookup.entries[:, side]
                broken[rows] = np.isin(keys, listed) & ~np.isin(
                    keys + 1j * values[rows], listed + 1j * self.lookup.values
                )
        return broken

    @cached_property
    def _by_value(self) -> np.ndarray:
        return np.sort(self.lookup.values + 1j * self.lookup.entries[:, 0])

    def nearest_keys(self, cells: Cells, guesses: Floats) -> Floats:
        """Moves guesses of a numeric key to the nearest entry with the row's value, unless they lie beyond all."""
        values, entries = cells.value(self.target), self._by_value
        after = entries.searchsorted(values + 1j * guesses)
        around = entries[np.array([after - 1, after]).clip(0, len(entries) - 1)]
        distances = np.where(abs(around.real - values) <= self._reach, abs(around.imag - guesses), np.inf)
        moves = np.isfinite(distances.min(0)) & (self._entries[0] <= guesses) & (guesses <= self._entries[-1])
        return np.where(moves, np.where(distances[0] <= distances[1], *around.imag), guesses)

    def leads_from(self, column: int) -> bool:
        """Whether that is its only key, and a category."""
        return self.lookup.keys == [column] and self._levels > 0

    @cached_property
    def by_level(self) -> Floats:
        return self._find([np.arange(self._levels, dtype=float)])

    def likelihood(self, cells: Cells) -> Floats:
        """[rows, levels of the key]: how much likelier each makes what is known of the target than any level does."""
        low, high = (end[:, None] for end in cells.span(self.target))
        fits = (self.by_level >= low - self._reach) & (self.by_level <= high + self._reach)
        gain = len(self._entries) / fits.sum(1, keepdims=True).clip(min=1)
        ratios = np.where(fits, gain, 1 - self.record.reliability)
        ratios[:, np.isnan(self.by_level)] = 1
        return ratios


class Gate(Constraint):
    """A cell stays empty where its condition fails, and so a cell with a value shows that the condition holds."""

    weight = 4

    def __init__(self, skip: Skip, variables: Sequence[Variable], columns: Sequence[Column]) -> None:
        syntax = parse_condition(skip.condition)
        self.skip, self.target, self.record = skip, skip.target, skip.record
        self.condition = Worded(syntax, Binder(syntax, variables, columns), skip.record, Rounding({}, {}))
        self.columns = [*self.condition.columns, skip.target]

    def is_closed(self, cells: Cells) -> Mask:
        verdict, at = self.condition.statement.verdict(cells), cells.at(self.condition.columns)
        if not self.skip.follows_skips:
            return ~verdict.possibly
        return ~verdict.possibly | (~verdict.surely & cells.void[at].any(0) & ~cells.unknown[at].any(0))

    def is_answered(self, cells: Cells) -> Mask:
        return ~cells.empty[cells.places[self.target]] & ~cells.void[cells.places[self.target]]

    def apply(self, cells: Cells) -> None:
        self.condition.require(cells, self.is_answered(cells))
        if cells.may_stay_empty:
            cells.leave_empty(self.target, self.is_closed(cells))

    def broken(self, cells: Cells) -> Mask:
        is_blank = np.isin(cells.value(self.target), self.skip.blank_codes) if self.skip.blank_codes else False
        return (self.is_answered(cells) & ~self.condition.statement.verdict(cells).possibly) | is_blank
