"""Gives a parsed rule its meaning in a table: names become columns, and labels and dates become their values.

In arithmetic a datetime counts days, a boolean is 0 or 1, and a category whose labels are numbers is its label.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats
from imputo.errors import quoted
from imputo.parsing.booleans import truth
from imputo.parsing.category_column import UNSEEN, CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.rules import spans
from imputo.rules.amounts import (
    Absolute,
    Amount,
    Constant,
    Floor,
    Greatest,
    Level,
    Number,
    Product,
    Quotient,
    Rising,
    Scaled,
    Sum,
)
from imputo.rules.cells import Cells, Lattice
from imputo.rules.language import COMPARISONS, RuleError, Syntax
from imputo.rules.spans import BEYOND, NEARLY_ZERO, UNBOUNDED
from imputo.rules.statements import Between, Both, Either, Statement
from imputo.schema.variables import MOST_CORE_LEVELS, Variable
from imputo.tables.cells import Cell, key_of
from imputo.tables.table import match_names

_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
_LITERALS = ("number", "text", "truth")
_NO_CELLS = Cells.of({}, [Lattice(0, 0, 1, 0)], np.zeros((1, 0)))


class Rounding(NamedTuple):
    """How far a cell may lie from the value that makes an equation true, by the column's name."""

    margins: Mapping[str, float]
    relative_margins: Mapping[str, float]


EXACT = Rounding({}, {})


def find_names(syntax: Syntax, names: Sequence[str]) -> dict[str, str]:
    """Gives the column that each written name means."""
    written = {str(node.value): node.place for node in reversed(syntax.names)}
    found = {name: match_names([name], names).get(name) for name in sorted(written, key=written.__getitem__)}
    for name, column in found.items():
        if column is None:
            message = f"The dataset has no column {quoted(name)}. A category's label goes between quotes."
            raise RuleError(written[name], f"{message} The columns are {quoted(list(names))}.")
    return {name: str(column) for name, column in found.items()}


def _scaled(part: Amount, factor: float) -> Amount:
    if not factor:
        return Constant(0.0)
    return part if factor == 1 else Scaled(part, factor)


def _log(part: Amount) -> Amount:
    return Rising(part, lambda values: np.log(np.maximum(values, NEARLY_ZERO)), _exp)


def _exp(values: Floats) -> Floats:
    return np.exp(np.minimum(values, math.log(BEYOND)))


def _exponential(part: Amount) -> Amount:
    return Rising(part, _exp, lambda values: np.where(values > 0, np.log(np.maximum(values, NEARLY_ZERO)), -BEYOND))


def _signed_power(values: Floats, power: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.sign(values) * np.abs(values) ** power


def _power(base: Amount, power: float) -> Amount:
    if power <= 0:
        return Quotient(Constant(1.0), _power(base, -power)) if power else Constant(1.0)
    part = Absolute(base) if power % 2 == 0 else base
    return Rising(part, lambda values: _signed_power(values, power), lambda values: _signed_power(values, 1 / power))


def _as_number(label: Cell, is_boolean: bool) -> float:
    try:
        number = float(truth(label) if is_boolean else key_of(label))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return math.nan
    return number if abs(number) < UNBOUNDED else math.nan


class Binder:
    """Binds the statements of one rule, and notes what they mention."""

    def __init__(self, syntax: Syntax, variables: Sequence[Variable], columns: Sequence[Column]) -> None:
        names = [column.name for column in columns]
        self.variables, self._columns, self._rounding = variables, columns, EXACT
        self.positions = {written: names.index(name) for written, name in find_names(syntax, names).items()}
        self.levels: list[Level] = []
        self.unknown_labels: list[tuple[str, Cell]] = []
        for node in syntax.names:
            if (variable := variables[self._position(node)]).circle:
                raise RuleError(node.place, f"{quoted(variable.name)} is circular. Remove its period, or the rule.")

    def _position(self, node: Syntax) -> int:
        return self.positions[str(node.value)]

    def _category(self, node: Syntax) -> CategoryColumn | None:
        column = self._columns[self._position(node)] if node.kind == "name" else None
        return column if isinstance(column, CategoryColumn) else None

    def _level(self, node: Syntax, numbers: Floats, unseen: spans.Span) -> Level:
        ends = [np.append(numbers, [pick(numbers), end]) for pick, end in zip((min, max), unseen, strict=True)]
        self.levels.append(Level(self._position(node), np.array(ends, float)))
        return self.levels[-1]

    def _column(self, node: Syntax) -> Amount:
        position = self._position(node)
        column = self._columns[position]
        if not isinstance(column, CategoryColumn):
            margins = (own.get(column.name, 0.0) for own in self._rounding)
            return _scaled(Number(position, *margins), 1 / column.units_in_day)
        numbers = np.array([_as_number(label, column.type == "boolean") for label in column.labels])
        if np.isnan(numbers).any() or len(numbers) > MOST_CORE_LEVELS:
            message = f"{quoted(column.name)} holds categories. Compare it with a label, or declare the type 'number'."
            raise RuleError(node.place, message)
        return self._level(node, numbers, (-UNBOUNDED, UNBOUNDED))

    def _date(self, node: Syntax, dates: list[DateColumn]) -> Amount:
        if not dates:
            raise RuleError(node.place, "Only a category or a datetime can be compared with a text.")
        try:
            return Constant(dates[0].value(node.value) / dates[0].units_in_day)
        except ValueError as problem:
            raise RuleError(node.place, f"{quoted(node.value)} {problem}") from None

    def _amount(self, node: Syntax, dates: list[DateColumn]) -> Amount:
        if node.kind in _LITERALS:
            return self._date(node, dates) if node.kind == "text" else Constant(float(node.value))
        if node.kind == "name":
            return self._column(node)
        parts = [self._amount(part, dates) for part in node.parts]
        amount = self._operation(node, parts)
        if all(isinstance(part, Constant) for part in parts):
            low, high = amount.span(_NO_CELLS)
            if low != high or abs(low) >= UNBOUNDED:
                raise RuleError(node.place, "This has no finite value.")
            return Constant(float(low))
        return amount

    def _operation(self, node: Syntax, parts: list[Amount]) -> Amount:
        first, last = parts[0], parts[-1]
        constant = last.value if len(parts) == 2 and isinstance(last, Constant) else None
        match node.kind:
            case "+":
                return Sum(tuple(parts))
            case "negative":
                return Scaled(first, -1)
            case "*" if isinstance(first, Constant):
                return _scaled(last, first.value)
            case "*":
                return Product(first, last) if constant is None else _scaled(first, constant)
            case "/" if constant == 0:
                raise RuleError(node.parts[1].place, "This divides by zero.")
            case "/":
                return Quotient(first, last) if constant is None else _scaled(first, 1 / constant)
            case "**":
                return _exponential(Product(last, _log(first))) if constant is None else _power(first, constant)
            case "sqrt":
                return _power(first, 0.5)
            case "abs":
                return Absolute(first)
            case "exp":
                return _exponential(first)
            case "log" | "log10":
                return _scaled(_log(first), 1 if node.kind == "log" else 1 / math.log(10))
            case "floor":
                return Floor(first)
            case "max":
                return Greatest(tuple(parts))
            case "min":
                return Scaled(Greatest(tuple(Scaled(part, -1) for part in parts)), -1)
        if len(parts) == 2 and (constant is None or constant not in range(-20, 21)):
            raise RuleError(node.parts[1].place, "The decimals to round to must be a whole number from -20 to 20.")
        per_unit = 10.0 ** (constant or 0)
        return _scaled(Floor(Sum((_scaled(first, per_unit), Constant(0.5)))), 1 / per_unit)

    def _among(self, name: Syntax, holds: np.ndarray, is_negated: bool) -> Statement:
        level = self._level(name, (holds != is_negated).astype(float), (float(is_negated),) * 2)
        return Between(level, 0.5, BEYOND, (level.column,))

    def _code(self, column: CategoryColumn, node: Syntax) -> float:
        if node.kind not in _LITERALS:
            raise RuleError(node.place, f"{quoted(column.name)} holds categories, so only a label can stand here.")
        label = bool(node.value) if node.kind == "truth" else node.value
        if (code := column.value(label)) == UNSEEN:
            self.unknown_labels.append((column.name, label))
        return code

    def _membership(self, name: Syntax, labels: Sequence[Syntax], is_negated: bool) -> Statement:
        column = self._category(name)
        assert column
        codes = [self._code(column, label) for label in labels]
        return self._among(name, np.isin(np.arange(len(column.labels)), codes), is_negated)

    def _ranks(self, node: Syntax, scale: CategoryColumn, is_ordered: bool) -> Amount:
        """Puts a label, or a column's labels, on the scale of a category. Those that it lacks equal none of its own."""
        order = [key_of(label) for label in scale.order or scale.labels]
        if is_ordered and not scale.order:
            raise RuleError(node.place, f"The categories of {quoted(scale.name)} have no order. Declare one.")
        column = self._category(node)
        if (not column and node.kind != "text") or len(order) > MOST_CORE_LEVELS:
            raise RuleError(node.place, f"This cannot be compared with the categories of {quoted(scale.name)}.")
        ranks = []
        for label in column.labels if column else [node.value]:
            code = scale.value(label)
            key = key_of(label if code == UNSEEN else scale.labels[int(code)])
            if is_ordered and key not in order:
                raise RuleError(node.place, f"{quoted(label)} has no place in the order of {quoted(scale.name)}.")
            ranks.append(float(order.index(key)) if key in order else -1.0)
        return self._level(node, np.array(ranks), (-UNBOUNDED, UNBOUNDED)) if column else Constant(ranks[0])

    def _sides(self, operator: str, left: Syntax, right: Syntax) -> tuple[Amount, Amount]:
        category = self._category(left)
        if category and (right.kind == "text" or (self._category(right) and category.type != "boolean")):
            is_ordered = operator not in ("==", "!=")
            return self._ranks(left, category, is_ordered), self._ranks(right, category, is_ordered)
        mentioned = (self._columns[self._position(name)] for name in (*left.names, *right.names))
        dates = [column for column in mentioned if isinstance(column, DateColumn)]
        return self._amount(left, dates), self._amount(right, dates)

    def _slack(self, mentions: Sequence[int]) -> float:
        """It covers the error of floats, and is far less than any step of these columns."""
        steps, sizes = [1.0], [0.0]
        for position in mentions:
            variable, unit = self.variables[position], 1 / self._columns[position].units_in_day
            steps.append(unit * Lattice.of(variable).step)
            sizes += [unit * abs(end) for end in variable.observed_range or ()]
        return max(1e-6 * min(steps), 1e-14 * max(sizes))

    def _comparison(self, operator: str, left: Syntax, right: Syntax, rounding: Rounding) -> Statement:
        if self._category(right) and not self._category(left):
            operator, left, right = _MIRRORED[operator], right, left
        if self._category(left) and right.kind in _LITERALS and operator in ("==", "!="):
            return self._membership(left, [right], operator == "!=")
        if operator == "!=":
            return Either(tuple(self._comparison(strict, left, right, rounding) for strict in "<>"))
        self._rounding = rounding if operator == "==" else EXACT
        first, second = self._sides(operator, left, right)
        mentions = tuple(self._position(name) for name in (*left.names, *right.names))
        difference, slack = Sum((first, Scaled(second, -1))), self._slack(mentions)
        low = {"==": -slack, ">=": -slack, ">": slack}.get(operator, -BEYOND)
        high = {"==": slack, "<=": slack, "<": -slack}.get(operator, BEYOND)
        return Between(difference, low, high, mentions, is_equation=operator == "==")

    def statement(self, node: Syntax, is_negated: bool = False, rounding: Rounding = EXACT) -> Statement:
        match node.kind:
            case "not":
                return self.statement(node.parts[0], not is_negated, rounding)
            case "if":
                return Either((self.statement(node.parts[0], True), self.statement(node.parts[1], False, rounding)))
            case "and" | "or":
                join = Both if (node.kind == "and") != is_negated else Either
                return join(tuple(self.statement(part, is_negated, rounding) for part in node.parts))
            case "in" if self._category(node.parts[0]):
                return self._membership(node.parts[0], node.parts[1:], is_negated)
            case "in":
                options = (Syntax("==", node.place, (node.parts[0], option)) for option in node.parts[1:])
                return self.statement(Syntax("or", node.place, tuple(options)), is_negated)
            case "truth":
                return Between(Constant(float(bool(node.value) != is_negated)), 0.5, BEYOND, ())
            case operator if operator in COMPARISONS:
                left, right = node.parts
                return self._comparison(_OPPOSITE[operator] if is_negated else operator, left, right, rounding)
        variable = self.variables[self._position(node)]
        if variable.kind != "boolean" and not (variable.is_numeric and variable.observed_range == [0, 1]):
            raise RuleError(node.place, f"{quoted(variable.name)} is no boolean. Compare it with something.")
        true = Syntax("truth" if variable.kind == "boolean" else "number", node.place, value=1.0)
        return self.statement(Syntax("==", node.place, (node, true)), is_negated)
