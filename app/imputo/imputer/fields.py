"""A dataset's column as a model holds it: how it is read, whether it is used, and what its fills must obey."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from imputo.errors import InvalidInputError, quoted
from imputo.stored import stored
from imputo.tables.column_types import ColumnOptions, TypedColumn
from imputo.tables.columns import (
    LARGEST_NUMBER,
    SECONDS_IN_DAY,
    CategoryColumn,
    Column,
    DateColumn,
    Floats,
    NumberColumn,
)
from imputo.tables.table import Cell
from imputo.uncertainty.domain import Limits
from imputo.uncertainty.training import Accuracy

FEWEST_VALUES = 3
SIGNIFICANT_DIGITS = 7  # counted from the first digit of the column's standard deviation
FIRST_AND_LAST_SECOND = (-62_135_596_800, 253_402_300_799)  # of the years 1 to 9999


@stored("field")
class Field:
    column: Column
    observed_count: int
    reason: str | None  # why the column is not used
    constant: float | None = None  # the fill of a column that had a single value
    limits: Limits | None = None
    decimals: int = 0
    accuracy: Accuracy | None = None
    weights: dict[str, float] | None = None

    @property
    def used(self) -> bool:
        return self.reason is None

    @property
    def fillable(self) -> bool:
        return self.used or self.constant is not None

    def cells(self, column: Column, values: Floats) -> list[Cell]:
        """Fills as JSON values. `column` is this field's, as a request spells it."""
        if isinstance(column, CategoryColumn):
            return [column.labels[code] for code in values.astype(int).tolist()]
        if isinstance(column, DateColumn):
            return [column.cell(value) for value in values.tolist()]
        if column.type == "integer":
            return [int(value) for value in values.tolist()]
        if self.limits is None or self.constant is not None:
            return values.tolist()
        return [
            min(self.limits.high, max(self.limits.low, round(value, self.decimals))) + 0.0 for value in values.tolist()
        ]

    def describe(self) -> dict[str, Any]:
        column = self.column
        described = {"name": column.name, "type": column.type, "used": self.used, "gap_markers": column.gap_markers}
        described["reason"] = self.reason or f"It has {self.observed_count:,} values to learn from."
        if self.limits:
            is_date = isinstance(column, DateColumn)
            for key, bound in (("min", self.limits.low), ("max", self.limits.high)):
                if math.isfinite(bound) and not (is_date and bound in _date_range(column)):
                    described[key] = column.cell(bound) if isinstance(column, DateColumn) else bound
            described["tolerance"] = self.limits.tolerance / _units_in_day(column)
        if isinstance(column, CategoryColumn):
            described["categories"] = column.order or column.labels
        if isinstance(column, DateColumn):
            described["date_format"] = column.write_format
        if self.accuracy:
            errors = {
                key: value / _units_in_day(column)
                for key, value in asdict(self.accuracy).items()
                if "rmse" in key and value
            }
            described |= {"accuracy": asdict(self.accuracy) | errors, "weights": self.weights}
        return described


def _units_in_day(column: Column) -> float:
    """Users give and read a datetime's lengths in days. Any other column's are left as they are."""
    return SECONDS_IN_DAY / column.seconds_in_unit if isinstance(column, DateColumn) else 1


def _date_range(column: Column) -> list[float]:
    return [second * _units_in_day(column) // SECONDS_IN_DAY for second in FIRST_AND_LAST_SECOND]


def _bound(column: Column, key: str, declared: float | str | None, default: float) -> float:
    try:
        return default if declared is None else column.value(declared)
    except ValueError as problem:
        raise InvalidInputError(f"The {key} of column {quoted(column.name)}, {quoted(declared)}, {problem}") from None


def _limits(column: Column, observed: Floats, options: ColumnOptions) -> Limits:
    low, high = -math.inf, math.inf
    if isinstance(column, DateColumn):
        low, high = _date_range(column)
    elif observed.min() >= 0:
        low = 0.0
    low, high = _bound(column, "min", options.min, low), _bound(column, "max", options.max, high)
    whole = column.type != "number"
    if whole:
        low, high = float(np.ceil(low)), float(np.floor(high))
    if low > high or low > observed.max() or high < observed.min():
        raise InvalidInputError(f"No value of column {quoted(column.name)} lies between its min and max. Correct them.")
    lower, upper = np.quantile(observed, [0.25, 0.75])
    default = float(upper - lower or observed.std(ddof=1)) / 4
    return Limits(low, high, whole, options.tolerance * _units_in_day(column) if options.tolerance else default)


def plan_field(typed: TypedColumn, options: ColumnOptions) -> Field:
    column, observed = typed.column, typed.values[~np.isnan(typed.values)]
    is_number = isinstance(column, NumberColumn | DateColumn)
    if not is_number and (options.min, options.max, options.tolerance) != (None, None, None):
        raise InvalidInputError(
            f"Column {quoted(column.name)} has the type {column.type!r}, which takes no min, max or tolerance. "
            "Remove them, or declare the type 'number'."
        )
    if column.type == "text":
        cause = typed.notices[0].message if typed.notices else "It holds text or identifiers."
        return Field(column, len(observed), cause)
    if len(observed) < FEWEST_VALUES:
        return Field(column, len(observed), f"It had {len(observed)} values in training, and needs {FEWEST_VALUES}.")
    limits = _limits(column, observed, options) if is_number else None
    if np.ptp(observed) < 1 / LARGEST_NUMBER:
        return Field(
            column, len(observed), "It had a single value in training, which fills it.", float(observed[0]), limits
        )
    decimals = SIGNIFICANT_DIGITS - math.ceil(math.log10(observed.std()))
    return Field(column, len(observed), None, None, limits, decimals)
