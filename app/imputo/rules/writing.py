"""Writes what the search found in the rule language, so that found and declared rules are one kind of thing."""

from collections.abc import Iterable, Sequence

import numpy as np

from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.rules.finding.findings import Condition, Order, Product, Range, Sum
from imputo.rules.language import written_name, written_number, written_text
from imputo.tables.cells import key_of


class Writer:
    """`columns` are those of the matrix that was searched."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns

    def _name(self, column: int) -> str:
        return written_name(self._columns[column].name)

    def _value(self, position: int, value: float) -> str:
        column = self._columns[position]
        if isinstance(column, DateColumn):
            return written_text(str(column.shown(value)))
        if not isinstance(column, CategoryColumn):
            return written_number(value)
        label = column.cells(np.array([value]))[0]
        if isinstance(label, bool) or (isinstance(label, int) and abs(label) < 2**53):
            return str(label)
        return written_text(key_of(label))

    def _among(self, column: int, values: Iterable[float], is_negated: bool) -> str:
        written = [self._value(column, value) for value in values]
        if len(written) == 1:
            return f"{self._name(column)} {'!=' if is_negated else '=='} {written[0]}"
        return f"{self._name(column)} {'not in' if is_negated else 'in'} [{', '.join(written)}]"

    def unless(self, condition: Condition) -> str:
        return self._among(condition.column, condition.values, is_negated=True)

    def sum(self, found: Sum) -> str:
        terms = [
            (size, self._name(column) if abs(size) == 1 else f"{written_number(abs(size))} * {self._name(column)}")
            for column, size in found.coefficients.items()
        ]
        if found.constant:
            terms.append((found.constant, written_number(abs(found.constant))))
        terms.sort(key=lambda term: term[0] < 0)
        written = " ".join(f"{'-' if size < 0 else '+'} {term}" for size, term in terms)
        return f"{self._name(found.target)} == {written[2:] if written[0] == '+' else '-' + written[2:]}"

    def product(self, found: Product) -> str:
        def factor(column: int, power: float) -> str:
            name = self._name(column)
            return {1: name, 0.5: f"sqrt({name})"}.get(power, f"{name} ** {written_number(power)}")

        above = [factor(column, power) for column, power in found.powers.items() if power > 0]
        below = [factor(column, -power) for column, power in found.powers.items() if power < 0]
        if found.factor != 1 or not above:
            above.insert(0, written_number(found.factor))
        return f"{self._name(found.target)} == {' / '.join([' * '.join(above), *below])}"

    def order(self, found: Order) -> str:
        return f"{self._name(found.lower)} {'<' if found.strict else '<='} {self._name(found.upper)}"

    def range(self, found: Range) -> str:
        target, equal = found.target, "" if found.strict else "="
        if found.low == found.high:
            consequence = self._among(target, [found.low], is_negated=False)
        elif np.isinf(found.high):
            consequence = f"{self._name(target)} >{equal} {self._value(target, found.low)}"
        else:
            consequence = f"{self._name(target)} <{equal} {self._value(target, found.high)}"
            if np.isfinite(found.low):
                consequence = f"{self._value(target, found.low)} <{equal} {consequence}"
        return f"if {self._among(found.condition.column, found.condition.values, is_negated=False)} then {consequence}"
