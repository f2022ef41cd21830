"""A rulebook bound to its model's columns: the stage between a table's arrays and the core.

Its table has a column for each of the model's variables, and then the extras. The core gets the used variables but for
the keys, and the extras, with whatever the rules settle already in place.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.parsing.category_column import UNSEEN
from imputo.parsing.columns import Column
from imputo.rules.cells import Cells
from imputo.rules.constraints import Constraint, Distance, Gate, LookedUp, Worded, bind_formula
from imputo.rules.network import Network, connected
from imputo.rules.rulebook import Rulebook
from imputo.schema.variables import Schema


class Deduction(NamedTuple):
    """What one network's rules make of the rows that lack any of its cells."""

    network: Network
    rows: Indices
    cells: Cells


class Rules:
    def __init__(self, book: Rulebook, schema: Schema, columns: list[Column]) -> None:
        self.book, self.width = book, len(columns)
        self.variables = variables = [*schema.variables, *book.extras]
        units = [column.units_in_day for column in columns]
        self.gates = [Gate(skip, schema.variables, columns) for skip in book.skips]
        self.formulas = [bind_formula(formula, schema.variables, columns) for formula in book.formulas]
        self.lookups = [LookedUp(lookup, variables) for lookup in book.lookups]
        self.distances = [Distance(own, at, variables, units) for at, own in enumerate(book.durations, self.width)]
        self.networks = connected(self._ranked(), [key.column for key in book.keys], variables, book.switches)
        self.ruled = {column for network in self.networks for column in network.columns}
        # For each column with a skip, these are the conditions that were found, and so need telling.
        self.conditions: dict[int, list[str]] = {skip.target: [] for skip in book.skips}
        for skip in book.skips:
            if skip.source == "found":
                self.conditions[skip.target].append(skip.condition)
        self.in_core = [at for at, variable in enumerate(variables) if variable.used and not variable.is_key]
        self.core_schema = Schema([variables[position] for position in self.in_core])
        self._skips_with_blanks = [skip for skip in book.skips if skip.blank_codes]
        self._fillable_categories = schema.has_levels & schema.is_fillable

    def _ranked(self) -> list[Constraint]:
        """Where two rules disagree on a cell, the earlier settles it."""
        declared, equations, others = list[Worded](), list[Worded](), list[Worded]()
        for rule, formula in zip(self.formulas, self.book.formulas, strict=True):
            if formula.source == "declared":
                rule.weight *= 4
            (declared if formula.source == "declared" else equations if rule.equations else others).append(rule)
        declared.sort(key=lambda rule: not rule.equations)
        return [*self.gates, *declared, *equations, *self.lookups, *self.distances, *others]

    def blanks(self, values: Floats) -> Mask | None:
        """Marks the cells whose label, such as "Not applicable", says that they do not apply."""
        if not self._skips_with_blanks:
            return None
        blanks = np.zeros((len(values), len(self.variables)), bool)
        for skip in self._skips_with_blanks:
            blanks[:, skip.target] |= np.isin(values[:, skip.target], skip.blank_codes)
        return blanks

    def _as_sent(self, values: Floats) -> Floats:
        table = np.full((len(values), len(self.variables)), np.nan)
        table[:, : self.width] = values
        if (blanks := self.blanks(values)) is not None:
            table[blanks] = np.nan
        return table

    def table(self, values: Floats, gaps: Mask | None = None) -> Floats:
        """`gaps` tells a gap from a category that training did not have, which is known to be none of the others."""
        table = self._as_sent(values)
        if gaps is not None and np.count_nonzero(unseen := np.isnan(values) & ~gaps & self._fillable_categories):
            # A row that is only there for its group has no gaps marked.
            table[:, : self.width][unseen & gaps.any(1, keepdims=True)] = UNSEEN
        for distance in self.distances:
            table[:, distance.column] = distance.measure(table)
        return table

    def deduce(
        self,
        table: Floats,
        blanks: Mask | None = None,
        limits: Floats | None = None,
        copies: Mapping[int, tuple[Floats, float]] = {},
        may_stay_empty: bool = True,
    ) -> list[Deduction]:
        """It puts what the rules settle in the table too.

        `copies` has each column that related rows settle, with its certainty. Those cells come before any rule.
        """
        deductions, unknown = [], np.isnan(table)
        for network in self.networks:
            if len(rows := unknown.take(network.columns, 1).sum(1).nonzero()[0]):
                cells = network.read(table.take(rows, 0), None if limits is None else limits[:, rows])
                cells.may_stay_empty = may_stay_empty
                if blanks is not None:
                    own = blanks[rows[:, None], network.columns].T
                    cells.void[own], cells.empty[own], cells.unknown[own] = True, False, False
                for column in copies.keys() & network.columns:
                    cells.adopt(column, copies[column][0][rows], copies[column][1])
                network.propagate(cells)
                table[rows[:, None], network.columns] = cells.values.T
                deductions.append(Deduction(network, rows, cells))
        return deductions

    def for_the_core(self, table: Floats) -> Floats:
        """Gives the core's columns, with each key's encodings as all training rows have made them."""
        table = table.copy()
        for position, encoding in enumerate(self.book.encodings, self.width + len(self.distances)):
            table[:, position] = encoding.encode(table[:, encoding.key])
        self.hide_fixed_values(table)
        values = table.take(self.in_core, 1)
        values[(values == UNSEEN) & self.core_schema.has_levels] = np.nan
        return values

    def ranges_of(self, values: Floats) -> Floats:
        """The core's columns as far as they were sent, to compare with the ranges that it learned."""
        table = self._as_sent(values)
        self.hide_fixed_values(table)
        return table.take(self.in_core, 1)

    def hide_fixed_values(self, table: Floats) -> None:
        for switch in self.book.switches:
            condition, target = table[:, switch.condition], table[:, switch.target]
            target[np.isin(condition, switch.levels) | (np.isnan(condition) & (target == switch.value))] = np.nan

    def not_applicable(self, values: Floats, gaps: Mask | None = None) -> Mask:
        """Marks the empty cells that do not apply, as far as their rows tell."""
        void = np.zeros((len(values), len(self.variables)), bool)
        for network, rows, cells in self.deduce(self.table(values, gaps), self.blanks(values)) if self.gates else ():
            void[rows[:, None], network.columns] = cells.void.T
        return void[:, : self.width]

    def breaches(self, values: Floats, filled: Floats) -> Iterator[tuple[Worded | LookedUp | Gate, Indices]]:
        """Gives each rule that the filled rows break, with those rows. `values` are the cells as they were sent."""
        table, empty = self._as_sent(filled), np.isnan(self._as_sent(values))
        for network in self.networks:
            if network.rules:
                cells = network.read(table)
                # A cell that is still empty is no part of any rule, and a fill had to be rounded to its column's step.
                cells.empty, cells.void = empty.T[network.columns], cells.unknown
                margins = cells.empty * network.half_steps
                cells.low -= margins
                cells.high += margins
                for rule in network.rules:
                    if isinstance(rule, Worded | LookedUp | Gate) and len(rows := rule.broken(cells).nonzero()[0]):
                        yield rule, rows
