"""A dataset's column as a model holds it: how it is read, whether it is used, and what its fills must obey."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from imputo.errors import InvalidInputError, quoted
from imputo.stored import stored
from imputo.tables.category_column import CategoryColumn
from imputo.tables.cells import Cell, Floats
from imputo.tables.column_options import ColumnOptions, Role
from imputo.tables.column_types import TypedColumn
from imputo.tables.columns import Column
from imputo.tables.date_column import DateColumn
from imputo.tables.dates import SECONDS_IN_DAY
from imputo.tables.number_column import LARGEST_NUMBER, NumberColumn
from imputo.uncertainty.domain import Limits
from imputo.uncertainty.evidence import Accuracy

FEWEST_VALUES = 3
SIGNIFICANT_DIGITS = 7  # counted from the first digit of the column's standard deviation


@stored("field")
class Field:
    column: Column
    declared: dict[str, Any]  # the column's options, as far as the user set them
    observed_count: int
    gap_share: float
    reason: str | None = None  # why the column is not used
    constant: float | None = None  # the fill of a column that had a single value
    limits: Limits | None = None
    observed_range: list[float] | None = None
    decimals: int = 0
    accuracy: Accuracy | None = None
    weights: dict[str, float] | None = None

    @property
    def used(self) -> bool:
        return self.reason is None

    @property
    def role(self) -> Role:
        return self.declared.get("role") or "fill"

    @property
    def fillable(self) -> bool:
        return (self.used or self.constant is not None) and self.role == "fill"

    def rounded(self, values: Floats) -> Floats:
        """Fills without the digits that mean nothing."""
        if self.limits is None or self.limits.whole or self.constant is not None:
            return values + 0.0  # which also turns -0 into 0
        return np.minimum(np.maximum(values.round(self.decimals), self.limits.low), self.limits.high) + 0.0

    def shown(self, value: float) -> Cell:
        """A bound, as users write it."""
        return self.column.cells(np.array([value]))[0] if isinstance(self.column, DateColumn) else value

    def describe(self) -> dict[str, Any]:
        column, per_day = self.column, units_in_day(self.column)
        described = {"name": column.name, "type": column.type, "used": self.used, "role": self.role}
        described["reason"] = self.reason or f"It has {self.observed_count:,} values to learn from."
        described["gap_markers"] = column.gap_markers
        if self.limits:
            unbounded = column.extent if isinstance(column, DateColumn) else [-math.inf, math.inf]
            bounds = {"min": self.limits.low, "max": self.limits.high}
            described |= {key: self.shown(bound) for key, bound in bounds.items() if bound not in unbounded}
            described["tolerance"] = self.limits.tolerance / per_day
        if isinstance(column, CategoryColumn):
            described["categories"] = column.order or column.labels
        if isinstance(column, NumberColumn):
            described["decimal"] = column.decimal
        if isinstance(column, DateColumn):
            described |= {"date_format": column.spelling.pattern, "day_first": column.day_first}
        if self.accuracy:
            figures = asdict(self.accuracy)
            errors = {key: value / per_day for key, value in figures.items() if "rmse" in key and value}
            described |= {"accuracy": figures | errors, "weights": self.weights}
        return described


def units_in_day(column: Column) -> float:
    """Users give and read a datetime's lengths in days. Any other column's are left as they are."""
    return SECONDS_IN_DAY / column.seconds_in_unit if isinstance(column, DateColumn) else 1


def _bound(column: Column, key: str, declared: float | str | None, default: float) -> float:
    try:
        return default if declared is None else column.value(declared)
    except ValueError as problem:
        raise InvalidInputError(f"The {key} of column {quoted(column.name)}, {quoted(declared)}, {problem}") from None


def _limits(column: Column, observed: Floats, options: ColumnOptions) -> Limits:
    low, high = -math.inf, math.inf
    if isinstance(column, DateColumn):
        low, high = column.extent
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
    return Limits(low, high, whole, options.tolerance * units_in_day(column) if options.tolerance else default)


def plan_field(typed: TypedColumn, options: ColumnOptions) -> Field:
    column, observed = typed.column, typed.values[~np.isnan(typed.values)]
    gap_share = 1 - len(observed) / max(1, len(typed.values))
    field = Field(column, options.model_dump(exclude_defaults=True), len(observed), gap_share)
    is_number = isinstance(column, NumberColumn | DateColumn)
    if not is_number and options.has_limits and options.role != "ignore":
        cause = f" {typed.notices[-1].message}" if column.type == "text" else ""
        raise InvalidInputError(
            f"Column {quoted(column.name)} has the type {column.type!r}, which takes no min, max or tolerance. "
            f"Remove them, or declare the type 'number'.{cause}"
        )
    if column.type == "text":
        field.reason = typed.notices[-1].message
    elif len(observed) < FEWEST_VALUES:
        field.reason = f"It had {len(observed)} values in training, and needs {FEWEST_VALUES}."
    else:
        low, high = field.observed_range = [float(observed.min()), float(observed.max())]
        field.limits = _limits(column, observed, options) if is_number else None
        if high - low < 1 / LARGEST_NUMBER:
            field.reason, field.constant = "It had a single value in training, which fills it.", float(observed[0])
        else:
            field.decimals = SIGNIFICANT_DIGITS - math.ceil(math.log10(observed.std()))
    return field
