"""Reads a sample of a table's rows, and says from each column's shape alone what it could be."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from imputo.array_types import Floats, Indices
from imputo.numerics.layout import NO_KEY, Keys
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.schema.variables import Variable
from imputo.structure.finding.names import hints_at_a_group, hints_at_a_time, hints_at_an_age
from imputo.structure.keys import case_matters, keys_of
from imputo.structure.times import is_calendar_label, label_form, times_of
from imputo.tables.cells import Cells, distinct
from imputo.tables.table import Table, sample_rows

MOST_SURVEYED_ROWS = 200_000
MOST_SURVEYED_CELLS = 4_000_000
MOST_MEASURES = 32  # columns that stand for the rest of a row
MOST_INDICATORS = 12  # of a category's most frequent levels
FEW_LEVELS = 30  # Up to here the models learn each level's effect well by themselves.
FEWEST_NAMED_GROUPS = 8
FEWEST_UNNAMED_GROUPS = 15
MOST_GAPS = 0.5
_NUMBERED_LABEL = re.compile(r"[^#]*#")


def numbered(values: Floats | Keys, known: np.ndarray) -> Indices:
    """Numbers the known values from zero in their order, and gives -1 for the others."""
    codes = np.full(len(values), -1)
    codes[known] = np.unique(values[known], return_inverse=True)[1]
    return codes


@dataclass(eq=False)
class Axis:
    """A column whose values may sort rows into groups or into times."""

    position: int
    codes: Indices  # -1 for a gap
    is_named: bool

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes[self.codes >= 0])

    @property
    def levels(self) -> int:
        return len(self.sizes)

    @property
    def gap_share(self) -> float:
        return 1 - int(self.sizes.sum()) / len(self.codes)


@dataclass(eq=False)
class Label(Axis):
    is_number: bool = False  # so that it may as well be a measurement
    is_calendar: bool = False  # such as a year, whose rows are its months
    stands_alone: bool = False  # It may be a group with no time.


@dataclass(eq=False)
class Clock(Axis):
    is_dated: bool = False
    is_age: bool = False
    is_regular: bool = False  # Most of its steps are equal.


def _as_label(position: int, variable: Variable, codes: Indices, are_numbered: bool, sampled: float) -> Label | None:
    is_number, is_named = variable.kind == "integer", hints_at_a_group(variable.name)
    label = Label(position, codes, is_named, is_number, hints_at_a_time(variable.name))
    if label.levels < 2 or label.gap_share > MOST_GAPS:
        return None
    shares = label.sizes / label.sizes.sum()
    # A sample parts some rows from their mates.
    if shares[label.sizes == 1].sum() ** (1 / sampled) > (0.2 if is_number and not is_named else 0.5):
        return None
    if is_named or (are_numbered and not is_number):
        label.stands_alone = label.levels >= FEWEST_NAMED_GROUPS and shares.max() <= 0.5
    elif is_number:
        # Measurements crowd in a part of their range, and ids do not.
        is_even = abs(shares.cumsum() - np.arange(1, label.levels + 1) / label.levels).max() <= 0.2
        label.stands_alone = label.levels >= FEWEST_UNNAMED_GROUPS and is_even and shares.max() <= 0.2
    else:
        label.stands_alone = label.levels > FEW_LEVELS and shares.max() <= 0.25
    label.stands_alone &= not label.is_calendar
    return label


def _as_clock(position: int, variable: Variable, times: Floats, is_dated: bool, is_named: bool) -> Clock | None:
    known = ~np.isnan(times)
    clock = Clock(position, numbered(times, known), is_named or is_dated, is_dated, hints_at_an_age(variable.name))
    if clock.levels < 2 or clock.gap_share > MOST_GAPS:
        return None
    steps = np.diff(np.unique(times[known]))
    clock.is_regular = bool(np.mean(abs(steps / np.median(steps) - 1) < 0.05) >= 0.6)
    return clock


def _standardised(values: Floats) -> Floats:
    observed = values[~np.isnan(values)]
    return (values - observed.mean()) / (observed.std() or 1) if len(observed) else values


@dataclass
class Measure:
    """A used column, as the regressions see it."""

    position: int
    features: Floats  # a number's normal scores or a category's indicators. The first is also a target.
    is_temporal: bool

    @classmethod
    def of(cls, position: int, variable: Variable, values: Floats) -> Self:
        known, is_temporal = ~np.isnan(values), variable.kind == "datetime" or hints_at_a_time(variable.name)
        if variable.is_numeric:
            codes = numbered(values, known)
            sizes = np.bincount(codes[known], minlength=1)
            scores = [ndtri((sizes.cumsum() - sizes / 2) / max(1, known.sum()))[codes]]
        else:
            scores = [(values == code) * 1.0 for code in range(min(variable.levels - 1, MOST_INDICATORS))]
        features = [_standardised(np.where(known, score, np.nan)) for score in scores]
        return cls(position, np.column_stack(features).astype(np.float32), is_temporal)


class Survey:
    def __init__(self, table: Table, variables: list[Variable], columns: list[Column], seed: int, search: bool) -> None:
        """Without a search, only the columns that have their role are read."""
        most = min(MOST_SURVEYED_ROWS, MOST_SURVEYED_CELLS // len(variables))
        self.seed, self._sampled = seed, min(1, most / max(1, table.row_count))
        self._table, self._rows = table, sample_rows(table.row_count, most, seed)
        self._variables, self._columns = variables, columns
        self.labels: list[Label] = []
        self.clocks: list[Clock] = []
        for position, variable in enumerate(variables):
            if variable.role in ("group", "time") or (search and self._is_open(variable)):
                self._add_axes(position, variable, columns[position])

    @property
    def is_whole(self) -> bool:
        return self._sampled == 1

    @staticmethod
    def _is_open(variable: Variable) -> bool:
        """Whether the user left it to Imputo what the column is for."""
        is_settled = "role" in variable.declared or variable.declared.get("type") == "text"
        return not is_settled and variable.kind != "boolean" and (variable.used or variable.kind == "text")

    def _cells(self, column: Column) -> Cells:
        table = self._table.select([column.name])
        return (table if self.is_whole else table.take(self._rows)).columns[column.name]

    def _add_axes(self, position: int, variable: Variable, column: Column) -> None:
        cells, name = self._cells(column), variable.name
        label, clock = None, None
        if variable.role == "group":
            keys = keys_of(column, cells, case_matters(cells))
            label = Label(position, numbered(keys, keys != NO_KEY), is_named=True, stands_alone=True)
        elif variable.role == "time":
            times = times_of(column, cells)
            clock = Clock(position, numbered(times, ~np.isnan(times)), is_named=True, is_dated=True)
        elif variable.is_numeric:
            values = times_of(column, cells)
            if not hints_at_a_group(name) or hints_at_a_time(name):
                clock = _as_clock(position, variable, values, variable.kind == "datetime", hints_at_a_time(name))
            is_measured = variable.declared.keys() & {"type", "min", "max", "tolerance"} and not hints_at_a_group(name)
            if variable.kind == "integer" and not is_measured:
                label = _as_label(position, variable, numbered(values, ~np.isnan(values)), True, self._sampled)
        else:
            found = distinct(cells)[0]
            examples = [cell for cell in found[:50] if not column.is_gap(cell)]
            forms = set(map(label_form, examples))
            is_dated = len(forms) == 1 and all(map(is_calendar_label, examples))
            is_ordered = isinstance(column, CategoryColumn) and bool(column.order)
            is_named = hints_at_a_time(name) or (len(forms) == 1 and hints_at_a_time(min(forms).replace("#", "")))
            if is_dated or (is_named and (is_ordered or len(forms) == 1)):
                clock = _as_clock(position, variable, times_of(column, cells), is_dated, True)
            elif len(found) < len(cells):
                keys = keys_of(column, cells, case_matters(cells))
                are_numbered = len(forms) == 1 and bool(_NUMBERED_LABEL.fullmatch(min(forms))) and not is_ordered
                label = _as_label(position, variable, numbered(keys, keys != NO_KEY), are_numbered, self._sampled)
        if label:
            self.labels.append(label)
        if clock:
            self.clocks.append(clock)

    @cached_property
    def measures(self) -> list[Measure]:
        """They are read only once a column's shape has made it a candidate."""
        used = [position for position, variable in enumerate(self._variables) if variable.used]
        measures = []
        for position in (used[at] for at in sample_rows(len(used), MOST_MEASURES, self.seed)):
            variable, column = self._variables[position], self._columns[position]
            cells = self._cells(column)
            values = times_of(column, cells) if variable.is_numeric else column.lenient_values(cells)
            measures.append(Measure.of(position, variable, values))
        return measures
