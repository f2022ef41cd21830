"""Reads a sample of a table's rows, and says from each column's shape alone what it could be."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.layout import NO_KEY
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.schema.variables import Variable
from imputo.structure.finding.names import hints_at_a_group, hints_at_a_time, hints_at_an_age
from imputo.structure.keys import case_matters, keys_of
from imputo.structure.times import cycles_of, is_calendar_label, label_form, times_of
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
MOST_UNEVENNESS = 0.2  # the Kolmogorov distance of the levels' sizes from equal ones
MOST_PHASES = 28
_NUMBERED_LABEL = re.compile(r"[^#]*#")


def numbered(values: np.ndarray, known: Mask) -> Indices:
    """Numbers the known values from zero in their order, and gives -1 for the others."""
    codes = np.full(len(values), -1)
    codes[known] = np.unique(values[known], return_inverse=True)[1]
    return codes


def _label_codes(column: Column, cells: Cells) -> Indices:
    """These are in the order of the labels' keys, which no order of the rows changes."""
    keys = keys_of(column, cells, case_matters(cells))
    return numbered(keys, keys != NO_KEY)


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
    is_numbering: bool = False  # It has most whole numbers in its range, or labels such as u017.
    stands_alone: bool = False  # It may be a group with no time.

    @property
    def is_even(self) -> bool:
        """Measurements and ordinary categories crowd in a part of their range, and ids do not."""
        shares = self.sizes.cumsum() / self.sizes.sum()
        return bool(abs(shares - np.arange(1, self.levels + 1) / self.levels).max() <= MOST_UNEVENNESS)


@dataclass(eq=False)
class Clock(Axis):
    is_dated: bool = False
    is_age: bool = False
    is_regular: bool = False  # Most of its steps are equal.
    phases: tuple[Indices, ...] = ()  # each row's place in the calendar's cycles


def _stands_alone(label: Label) -> bool:
    levels, largest = label.levels, label.sizes.max() / label.sizes.sum()
    if not label.is_number:
        is_hinted = label.is_named or (label.is_numbering and label.is_even)
        return bool(
            (is_hinted and levels >= FEWEST_NAMED_GROUPS and largest <= 0.5)
            or (levels > FEW_LEVELS and largest <= 0.25)
        )
    if label.is_calendar or largest > 0.25:
        return False
    if label.is_named:
        return levels > FEW_LEVELS or (levels >= FEWEST_NAMED_GROUPS and label.is_even)
    return label.is_even and levels >= (FEWEST_UNNAMED_GROUPS if label.is_numbering else FEW_LEVELS)


def _as_label(position: int, variable: Variable, codes: Indices, is_numbering: bool, sampled: float) -> Label | None:
    is_number, is_named = variable.kind == "integer", hints_at_a_group(variable.name)
    label = Label(position, codes, is_named, is_number, hints_at_a_time(variable.name), is_numbering)
    if label.levels < 2 or label.gap_share > MOST_GAPS:
        return None
    # A sample parts some rows from their mates, for which the power makes up.
    lone_share = (np.count_nonzero(label.sizes == 1) / label.sizes.sum()) ** (1 / sampled)
    if lone_share > (0.5 if is_named or (is_numbering and not is_number) else 0.25):
        return None
    label.stands_alone = _stands_alone(label)
    return label


def _as_clock(position: int, name: str, times: Floats, cycles: list[float] | None, is_named: bool) -> Clock | None:
    """Only dates have cycles, and they may have none."""
    known, is_dated = ~np.isnan(times), cycles is not None
    clock = Clock(position, numbered(times, known), is_named or is_dated, is_dated, hints_at_an_age(name))
    if clock.levels < 2 or clock.gap_share > MOST_GAPS:
        return None
    steps = np.diff(np.unique(times[known]))
    clock.is_regular = bool(np.mean(abs(steps / np.median(steps) - 1) < 0.05) >= 0.6)
    clock.phases = tuple(
        (np.nan_to_num(times) % cycle * min(cycle, MOST_PHASES) / cycle + 1e-6).astype(np.intp)
        for cycle in cycles or ()
        if np.ptp(times[known]) >= 2 * cycle
    )
    return clock


def _standardised(values: Floats) -> Floats:
    observed = values[~np.isnan(values)]
    return (values - observed.mean()) / (observed.std() or 1) if len(observed) else values


@dataclass
class Measure:
    """A used column, as the regressions see it."""

    position: int
    features: Floats  # a number's normal scores or a category's indicators. The first is also a target.
    codes: Indices  # -1 for a gap
    is_temporal: bool
    is_serial: bool  # whole numbers that hardly repeat, as a running number's

    @classmethod
    def of(cls, position: int, variable: Variable, values: Floats) -> Self:
        known, is_temporal = ~np.isnan(values), variable.kind == "datetime" or hints_at_a_time(variable.name)
        codes = numbered(values, known)
        is_serial = variable.kind == "integer" and bool(codes.max() >= 0.9 * known.sum())
        if variable.is_numeric:
            sizes = np.bincount(codes[known], minlength=1)
            scores = [ndtri((sizes.cumsum() - sizes / 2) / max(1, known.sum()))[codes]]
        else:
            scores = [(values == code) * 1.0 for code in range(min(variable.levels - 1, MOST_INDICATORS))]
        features = [_standardised(np.where(known, score, np.nan)) for score in scores]
        return cls(position, np.column_stack(features).astype(np.float32), codes, is_temporal, is_serial)


class Survey:
    def __init__(self, table: Table, variables: list[Variable], columns: list[Column], seed: int, search: bool) -> None:
        """Without a search, only the columns that have their role are read."""
        most = min(MOST_SURVEYED_ROWS, MOST_SURVEYED_CELLS // len(variables))
        self.seed = seed
        self.sampled = min(1, most / max(1, table.row_count))  # the share of the rows
        self._table, self._rows = table, sample_rows(table.row_count, most, seed)
        self._variables, self._columns = variables, columns
        self.labels: list[Label] = []
        self.clocks: list[Clock] = []
        for position, variable in enumerate(variables):
            if variable.role in ("group", "time") or (search and self._is_open(variable)):
                self._add_axes(position, variable, columns[position])

    @property
    def is_whole(self) -> bool:
        return self.sampled == 1

    @staticmethod
    def _is_open(variable: Variable) -> bool:
        """Whether the user left it to Imputo what the column is for."""
        is_settled = "role" in variable.declared or variable.declared.get("type") == "text"
        return not is_settled and variable.kind != "boolean" and (variable.used or variable.kind == "text")

    def _cells(self, column: Column) -> Cells:
        table = self._table.select([column.name])
        return (table if self.is_whole else table.take(self._rows)).columns[column.name]

    def _add(self, axis: Label | Clock | None) -> None:
        if isinstance(axis, Label):
            self.labels.append(axis)
        elif axis:
            self.clocks.append(axis)

    def _add_number(self, position: int, variable: Variable, column: Column, values: Floats) -> None:
        name, known = variable.name, ~np.isnan(values)
        if isinstance(column, DateColumn) and not column.spelling.is_time_of_day:
            self._add(_as_clock(position, name, values, cycles_of(column, None), True))
        elif hints_at_a_time(name) or not hints_at_a_group(name):
            self._add(_as_clock(position, name, values, None, hints_at_a_time(name)))
        is_measured = variable.declared.keys() & {"type", "min", "max", "tolerance"} and not hints_at_a_group(name)
        if variable.kind == "integer" and known.any() and not is_measured:
            codes = numbered(values, known)
            is_numbering = bool(codes.max() >= self.sampled * np.ptp(values[known]) / 2)
            self._add(_as_label(position, variable, codes, is_numbering, self.sampled))

    def _add_text(self, position: int, variable: Variable, column: Column, cells: Cells) -> None:
        found = distinct(cells)[0]
        examples = [cell for cell in found[:50] if not column.is_gap(cell)]
        forms = set(map(label_form, examples))
        form = forms.pop() if len(forms) == 1 else ""
        is_dated, is_named = bool(form) and all(map(is_calendar_label, examples)), hints_at_a_time(variable.name)
        if is_dated or (is_named and (form or variable.order)) or hints_at_a_time(form.replace("#", "")):
            cycles = cycles_of(column, examples[0]) if is_dated else None
            # T1 and T2 are more often times, and T001 to T500 trees or teachers.
            is_named |= len(found) <= FEW_LEVELS or len(form) > 3
            self._add(_as_clock(position, variable.name, times_of(column, cells), cycles, is_named))
        if len(found) < len(cells) and not (is_dated or variable.order or (form and hints_at_a_time(variable.name))):
            is_numbering = bool(_NUMBERED_LABEL.fullmatch(form))
            self._add(_as_label(position, variable, _label_codes(column, cells), is_numbering, self.sampled))

    def _add_axes(self, position: int, variable: Variable, column: Column) -> None:
        cells = self._cells(column)
        if variable.role == "group":
            self._add(Label(position, _label_codes(column, cells), is_named=True, stands_alone=True))
        elif variable.role == "time":
            times = times_of(column, cells)
            self._add(Clock(position, numbered(times, ~np.isnan(times)), is_named=True, is_dated=True))
        elif variable.is_numeric:
            self._add_number(position, variable, column, times_of(column, cells))
        else:
            self._add_text(position, variable, column, cells)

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
