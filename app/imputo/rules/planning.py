"""Gathers the rules of a training table, declared and found, and tests each on its rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from imputo.array_types import Floats
from imputo.errors import InvalidInputError, Notice, quoted
from imputo.numerics.matrix import Matrix
from imputo.parsing.columns import Column
from imputo.rules.binding import Binder, Rounding, find_names
from imputo.rules.constraints import Gate, LookedUp
from imputo.rules.finding.findings import Findings, Product, Sum
from imputo.rules.finding.search import find_rules
from imputo.rules.language import RuleError, Syntax, parse_condition, parse_rule
from imputo.rules.rulebook import Formula, Lookup, Rulebook, Skip, TrackRecord
from imputo.rules.rules import Rules
from imputo.rules.testing import try_formula, try_gate, try_lookup
from imputo.rules.writing import Writer
from imputo.schema.variables import Schema

LEAST_HOLDING = 0.9  # A found rule that does worse once it is written down was not understood.


def whole_table(schema: Schema, values: Floats) -> Floats:
    """From the used variables' values to a column for each variable."""
    constants = [np.nan if variable.constant is None else variable.constant for variable in schema.variables]
    table = np.tile(constants, (len(values), 1))
    table[:, schema.used_positions] = values
    return table


class Planner:
    def __init__(
        self, schema: Schema, columns: list[Column], values: Floats, notices: list[Notice], has_structure: bool
    ) -> None:
        self._schema, self._variables, self._columns, self._notices = schema, schema.variables, columns, notices
        self._used, self._values, self._has_structure = schema.used_positions, values, has_structure
        self._writer = Writer([columns[position] for position in self._used])
        self.book = Rulebook()

    def _is_usable(self, text: str, syntax: Syntax, column: str | None) -> bool:
        """Warns of a rule that this table gives nothing to work with. It may be an earlier model's."""
        names = [variable.name for variable in self._variables]
        try:
            named = [self._variables[names.index(name)] for name in find_names(syntax, names).values()]
            unused = [own for own in named if not own.used and own.constant is None]
            cause = f"The model does not use {quoted(unused[0].name)}. {unused[0].reason}" if unused else None
        except RuleError as error:
            cause = str(error)
        if cause:
            self._notices.append(Notice("rule_not_used", column, f"{quoted(text)} is left out. {cause}"))
        return not cause

    def _warn_of(self, text: str, binder: Binder, record: TrackRecord, column: str | None, effect: str) -> None:
        for name, label in dict.fromkeys(binder.unknown_labels):
            message = f"{quoted(text)} names {quoted(label)}, which is none of the column's categories. Check it."
            self._notices.append(Notice("unknown_label", name, message))
        if broken := record.tested - record.obeyed:
            message = f"{broken:,} of {record.tested:,} training rows break {quoted(text)}. {effect}"
            self._notices.append(Notice("rule_broken", column, message))

    def _declare_skips(self) -> None:
        for target, variable in enumerate(self._variables):
            text = variable.declared.get("applies_if", "True")
            if not (syntax := parse_condition(text)).names or not self._is_usable(text, syntax, variable.name):
                continue
            if not variable.fillable and not variable.used:
                continue
            skip = Skip(target, text.strip(), "declared", TrackRecord())
            try:
                Gate(skip, self._variables, self._columns)
            except RuleError as error:
                raise InvalidInputError(error.explain(f"columns.{variable.name}.applies_if", skip.condition)) from None
            self.book.skips.append(skip)

    def _add_skips(self, findings: Findings) -> None:
        for found in findings.skips:
            if "applies_if" not in self._variables[target := self._used[found.target]].declared:
                skip = Skip(target, self._writer.unless(found.condition), "found", TrackRecord(), [*found.blank_codes])
                with suppress(RuleError):
                    Gate(skip, self._variables, self._columns)
                    self.book.skips.append(skip)

    def _test_skips(self, whole: Floats) -> Floats:
        """Gives the table without the labels that only say that a cell does not apply."""
        rules = Rules(self.book, self._schema, self._columns)
        table, void = rules.table(whole), rules.not_applicable(whole)
        for gate in rules.gates:
            if self._variables[gate.target].used:  # The rows of a constant column are not at hand.
                try_gate(gate, self._variables, table, void)
            if gate.skip.source == "declared":
                name, effect = self._variables[gate.target].name, "They keep their value where the condition fails."
                self._warn_of(gate.skip.condition, gate.condition.binder, gate.record, name, effect)
        # The tests have shown which skips follow others.
        void = rules.not_applicable(whole) & np.isnan(whole)
        for target, conditions in rules.conditions.items():
            self._variables[target].not_applicable_share = float(void[:, target].mean())
            if conditions:
                message = (
                    f"The column seems to apply only where {' and '.join(conditions)}, so its other gaps stay empty. "
                    "To fill them all, set its applies_if to 'True'."
                )
                self._notices.append(Notice("not_applicable", self._variables[target].name, message))
        return table

    def _declare_formulas(self, table: Floats) -> list[set[int]]:
        """Gives the columns of each."""
        named = []
        for number, text in enumerate(self.book.declared):
            if self._is_usable(text, parse_rule(text), None):
                formula = Formula(text, "declared", TrackRecord())
                try:
                    rule = try_formula(formula, self._variables, self._columns, table, None)
                except RuleError as error:
                    raise InvalidInputError(error.explain(f"rules.{number}", text)) from None
                effect = "Fills obey it all the same, and what it computes is less certain."
                self._warn_of(text, rule.binder, formula.record, None, effect)
                self.book.formulas.append(formula)
                named.append(set(rule.columns))
        return named

    def _blank_codes(self, target: int) -> list[float]:
        return [code for skip in self.book.skips if skip.target == self._used[target] for code in skip.blank_codes]

    def _rounding(self, found: Sum | Product) -> Rounding:
        column = self._columns[self._used[found.target]]
        relative = {column.name: found.relative_tolerance} if isinstance(found, Product) else {}
        return Rounding({column.name: found.tolerance * column.units_in_day}, relative)

    def _written(self, findings: Findings) -> Iterator[tuple[str, Rounding | None]]:
        writer = self._writer
        yield from ((writer.sum(found), self._rounding(found)) for found in findings.sums)
        yield from ((writer.product(found), self._rounding(found)) for found in findings.products)
        yield from ((writer.order(found), None) for found in findings.orders)
        for found in findings.ranges:
            if found.low not in self._blank_codes(found.target):
                yield writer.range(found), None

    def _add_formulas(self, findings: Findings, table: Floats, declared: list[set[int]]) -> None:
        for text, rounding in self._written(findings):
            formula = Formula(text, "found", TrackRecord())
            with suppress(RuleError):  # as for a circular column, which has no arithmetic
                rule = try_formula(formula, self._variables, self._columns, table, rounding)
                # Among related rows, an implication's exceptions are whole groups, which their own rows know better.
                least = 1 if self._has_structure and rule.syntax.kind == "if" else LEAST_HOLDING
                if set(rule.columns) not in declared and (formula.record.holds or 0) >= least:
                    self.book.formulas.append(formula)

    def _add_lookups(self, findings: Findings, table: Floats, declared: list[set[int]]) -> None:
        for found in findings.lookups:
            keys, target = [self._used[key] for key in found.keys], self._used[found.target]
            kept = ~np.isin(found.values, self._blank_codes(found.target))
            if kept.any() and {*keys, target} not in declared:
                record = TrackRecord(int(found.record.tested), int(found.record.obeyed))
                lookup = Lookup(
                    keys, target, found.entries[kept].astype(float), found.values[kept].astype(float), record
                )
                try_lookup(LookedUp(lookup, self._variables), self._variables, table)
                self.book.lookups.append(lookup)

    def plan(self, declared: Sequence[str], find: bool, random: np.random.Generator) -> Rulebook | None:
        """Gives none for a table with no rule and no key, which then goes to the core as it is."""
        searched = Matrix(self._values, self._schema.used), [self._columns[position] for position in self._used]
        findings = find_rules(*searched, random) if find else Findings()
        self.book.declared = list(declared)
        self._declare_skips()
        self._add_skips(findings)
        if declared or self.book.skips or findings != Findings():
            table = self._test_skips(whole_table(self._schema, self._values))
            named = self._declare_formulas(table)
            self._add_formulas(findings, table, named)
            self._add_lookups(findings, table, named)
        has_rules = declared or self.book.formulas or self.book.lookups or self.book.skips
        return self.book if has_rules or any(variable.is_key for variable in self._schema.used.variables) else None
