"""Decides whether a typed column is used, and what its fills must obey."""

import math

import numpy as np

from imputo.array_types import Floats
from imputo.errors import InvalidInputError, counted, quoted
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.parsing.number_column import LARGEST_NUMBER
from imputo.schema.detection.circles import find_circle
from imputo.schema.detection.supports import (
    Tally,
    find_ceiling,
    find_floor,
    find_levels,
    find_step,
    least_positive,
    meaningful_decimals,
)
from imputo.schema.detection.types import TypedColumn
from imputo.schema.options import ColumnOptions
from imputo.schema.variables import Variable

FEWEST_VALUES = 3


def _bound(column: Column, key: str, declared: float | str | None, default: float) -> float:
    try:
        return default if declared is None else column.value(declared)
    except ValueError as problem:
        raise InvalidInputError(f"The {key} of column {quoted(column.name)}, {quoted(declared)}, {problem}") from None


def _bounds(column: Column, observed: Floats, options: ColumnOptions, low: float, high: float) -> tuple[float, float]:
    """What the user declared overrides the `low` and `high` that were found."""
    low, high = _bound(column, "min", options.min, low), _bound(column, "max", options.max, high)
    if column.type != "number":
        low, high = float(np.ceil(low)), float(np.floor(high))
    if low > high or low > observed.max() or high < observed.min():
        raise InvalidInputError(f"No value of column {quoted(column.name)} lies between its min and max. Correct them.")
    return low, high


def _keep_to_levels(variable: Variable, tally: Tally, options: ColumnOptions) -> None:
    levels = find_levels(tally)
    if levels is None:
        return
    # A bound beyond the whole numbers that were seen says that there are more of them.
    has_lower = options.min is not None and variable.low < levels[0]
    has_higher = options.max is not None and variable.high > levels[-1]
    allowed = levels[(variable.low <= levels) & (levels <= variable.high)].tolist()
    if len(allowed) > 1 and not (tally.is_count and (has_lower or has_higher)):
        variable.support, variable.low, variable.high = allowed, allowed[0], allowed[-1]


def _plan_values(variable: Variable, column: Column, observed: Floats, options: ColumnOptions) -> None:
    """Sets the values that the fills of a number or a date may take."""
    if isinstance(column, DateColumn):
        variable.low, variable.high = _bounds(column, observed, options, *column.extent)
        return
    if variable.constant is not None:
        low = 0.0 if variable.constant >= 0 else -math.inf
        variable.low, variable.high = _bounds(column, observed, options, low, math.inf)
        return
    tally, keeps_fractions = Tally.of(observed), options.type == "number"
    step = 1.0 if column.type == "integer" else 0.0 if keeps_fractions else find_step(tally)
    found = find_floor(tally), find_ceiling(tally, column.name + getattr(column, "unit", ""))
    variable.low, variable.high = _bounds(column, observed, options, *found)
    variable.decimals = meaningful_decimals(tally)
    if tally.values[0] > 0 and variable.low == 0:
        variable.least_positive = min(least_positive(tally, step), float(tally.values[0]))
    if not keeps_fractions and ((variable.low <= tally.values) & (tally.values <= variable.high)).any():
        variable.step = step
        _keep_to_levels(variable, tally, options)


def _plan_circle(variable: Variable, column: Column, observed: Floats, options: ColumnOptions) -> None:
    """A column is not circular if its declared bounds cut a part out of the turn."""
    if not (circle := find_circle(column, observed, options.period)):
        return
    low, high = _bounds(column, observed, options, -math.inf, math.inf)
    if low > circle.start + circle.holds_end or high < circle.start + 0.95 * circle.period:
        if options.period:
            raise InvalidInputError(f"A circular column has no min or max. Remove them from {quoted(column.name)}.")
        return
    tally = Tally.of(observed)
    variable.circle, variable.decimals = circle, max(0, meaningful_decimals(tally))
    variable.step = 1.0 if column.type != "number" else 0.0 if options.type == "number" else find_step(tally)


def _tolerance(column: Column, observed: Floats, options: ColumnOptions) -> float:
    if options.tolerance:
        return options.tolerance * column.units_in_day
    lower, upper = np.quantile(observed, [0.25, 0.75])
    return float(upper - lower or observed.std(ddof=1)) / 4


def plan_variable(typed: TypedColumn, options: ColumnOptions) -> Variable:
    column, observed = typed.column, typed.values[~np.isnan(typed.values)]
    variable = Variable(column.name, column.type, options.role or "fill")
    variable.declared = options.model_dump(exclude_defaults=True)
    variable.observed_count, variable.gap_share = len(observed), 1 - len(observed) / max(1, len(typed.values))
    if isinstance(column, CategoryColumn):
        variable.levels, variable.order = len(column.labels), column.ranked if column.order else None
    if not variable.is_numeric and options.has_limits and options.role != "ignore":
        cause = f" {typed.notices[-1].message}" if column.type == "text" else ""
        raise InvalidInputError(
            f"Column {quoted(column.name)} has the type {column.type!r}, which takes no min, max, tolerance or "
            f"period. Remove them, or declare the type 'number'.{cause}"
        )
    if column.type == "text":
        variable.reason = typed.notices[-1].message
    elif len(observed) < FEWEST_VALUES:
        variable.reason = f"It had {counted(len(observed), 'value')} in training, and needs {FEWEST_VALUES}."
    else:
        low, high = variable.observed_range = [float(observed.min()), float(observed.max())]
        if high - low < 1 / LARGEST_NUMBER:
            variable.reason = "It had a single value in training, which fills it."
            variable.constant = float(observed[0])
        if variable.is_numeric and variable.used and (typed.limits is None or options.period):
            _plan_circle(variable, column, observed, options)
        if variable.circle:
            variable.tolerance = _tolerance(column, variable.circle.centred(observed), options)
        elif variable.is_numeric:
            _plan_values(variable, column, observed, options)
            variable.tolerance = _tolerance(column, observed, options)
    return variable
