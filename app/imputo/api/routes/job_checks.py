"""Refuses a job that would fail whatever its dataset's cells are, so that it does not wait in the queue first."""

import math

from imputo.errors import InvalidInputError, TooLargeError, quoted
from imputo.evaluation import EvaluateOptions
from imputo.imputer.bulk import BulkOptions, added_columns
from imputo.imputer.filling import Filling
from imputo.imputer.model import FittedModel
from imputo.io.excel.xlsx_reader import MOST_SHEET_ROWS
from imputo.parsing.date_column import match_cell
from imputo.parsing.dates import DayOrMonthError, read_date
from imputo.parsing.number_column import LARGEST_NUMBER
from imputo.parsing.numbers import read_number
from imputo.registry.records import Dataset
from imputo.rules.declared import check_declared_rules
from imputo.schema.options import UNDECLARED, ColumnOptions, DeclaredRule, check_declared_names
from imputo.schema.variables import Kind
from imputo.tables.limits import MOST_STATISTICAL_CELLS
from imputo.tables.table import SourceMetadata, Table

Declared = dict[str, ColumnOptions]
_BOUNDED: dict[Kind | None, str] = {
    None: "neither a number nor a date",
    "number": "no number",
    "integer": "no number",
    "datetime": "no date",
}


def outline_of(dataset: Dataset) -> Table:
    """The dataset's names and size, without its cells."""
    names = [column["name"] for column in dataset.columns]
    return Table({name: [] for name in names}, dataset.row_count, SourceMetadata(names, dataset.read_as))


def _as_number(bound: float | str) -> list[float]:
    if not isinstance(bound, str):
        return [bound] if abs(bound) <= LARGEST_NUMBER else []
    if not (number := read_number(bound)):
        return []
    try:
        return [number.value(None)]
    except ValueError:  # the column's decimal mark decides
        return [-math.inf, math.inf]


def _as_seconds(bound: float | str, day_first: bool | None) -> list[float]:
    try:
        return [read_date(found, day_first)] if (found := match_cell(bound)) else []
    except DayOrMonthError:  # the column's order of day and month decides
        return [-math.inf, math.inf]
    except ValueError:
        return []


def _check_bounds(name: str, options: ColumnOptions) -> None:
    """A bound is read as the column's cells are, so it passes if any reading of it does."""
    kind = options.type or ("ordinal" if options.order else None)
    if kind not in _BOUNDED:
        raise InvalidInputError(
            f"Column {quoted(name)} has the type {kind!r}, which takes no min, max, tolerance or period. Remove "
            "them, or declare the type 'number'."
        )
    readings = {"min": ([-math.inf], [-math.inf]), "max": ([math.inf], [math.inf])}
    for key, bound in (("min", options.min), ("max", options.max)):
        if bound is not None:
            numbers = [] if kind == "datetime" else _as_number(bound)
            seconds = [] if kind in ("number", "integer") else _as_seconds(bound, options.day_first)
            if not numbers and not seconds:
                raise InvalidInputError(
                    f"The {key} of column {quoted(name)}, {quoted(bound)}, is {_BOUNDED[kind]} that Imputo reads. "
                    "Correct it."
                )
            readings[key] = (numbers, seconds)
    ranges = [(min(lows), max(highs)) for lows, highs in zip(*readings.values(), strict=True) if lows and highs]
    if kind == "integer":
        ranges = [(low, high // 1 if math.isfinite(high) else high) for low, high in ranges]
    if not any(low <= high for low, high in ranges):
        raise InvalidInputError(f"No value of column {quoted(name)} can lie between its min and max. Correct them.")


def _is_left_out(options: ColumnOptions) -> bool:
    return options.role == "ignore" or options.type == "text"


def check_columns(table: Table, declared: Declared) -> None:
    check_declared_names(list(table.columns), declared)
    for name, options in declared.items():
        if options.has_limits and options.role != "ignore":
            _check_bounds(name, options)
    if all(_is_left_out(declared.get(name, UNDECLARED)) for name in table.columns):
        raise InvalidInputError("No column can be learned from, since each is ignored or declared as text. Keep one.")


def check_rules(table: Table, declared: Declared, rules: list[DeclaredRule]) -> None:
    """Refuses a rule or a condition that does not parse, or names no column."""
    check_declared_rules(list(table.columns), declared, rules)


def check_evaluation(table: Table, declared: Declared, options: EvaluateOptions, model: FittedModel | None) -> None:
    target = options.target
    if target is not None and target not in table.columns:
        raise InvalidInputError(f"options.target: the dataset has no column {quoted(target)}. Name one it has.")
    if target is not None and _is_left_out(declared.get(target, UNDECLARED)):
        raise InvalidInputError(f"options.target: {quoted(target)} is ignored or declared as text. Name another.")
    others = [UNDECLARED if model else declared.get(name, UNDECLARED) for name in table.columns if name != target]
    filled = sum(not _is_left_out(column) and column.role != "predictor" for column in others)
    if filled < (needed := 2 if options.mechanism == "mar" else 1):
        raise InvalidInputError(
            f"The mechanism {options.mechanism!r} needs {needed} or more columns to fill, and the target and the "
            f"columns' options leave {filled}. Give more columns the role 'fill'."
        )
    if model:
        Filling(model, table, BulkOptions())  # refuses a table whose columns were renamed


def check_filling(table: Table, options: BulkOptions, model: FittedModel) -> None:
    """The job's own first steps, which read no cell."""
    filling = Filling(model, table, options)
    added_columns(model, filling, table, options)
    filling.notices()
    form, rows = options.format_for(table), table.row_count * (1 + options.draws)
    if form == "xlsx" and rows >= MOST_SHEET_ROWS:
        raise TooLargeError(f"A sheet holds {MOST_SHEET_ROWS:,} rows, and the result has more. Ask for CSV or Parquet.")
    if form in ("sav", "dta") and rows * len(table.columns) > MOST_STATISTICAL_CELLS:
        raise TooLargeError(
            f"The result is past the {MOST_STATISTICAL_CELLS:,} cells of a {form} file. Ask for Parquet."
        )
