"""The rows that the detectors look at, and what each column's values stand for."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.numerics.matrix import Matrix, observed
from imputo.parsing.booleans import truth
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.parsing.dates import SECONDS_IN_DAY
from imputo.schema.detection.supports import Tally
from imputo.schema.variables import Variable

MOST_ROWS, MOST_CELLS = 20_000, 4_000_000


def _amounts_of_labels(column: CategoryColumn) -> list[float] | None:
    if column.type == "boolean":
        truths = [truth(label) for label in column.labels]
        return None if None in truths else [float(bool(value)) for value in truths]
    if column.type == "ordinal" and all(type(label) in (int, float) for label in column.labels):
        return [float(label) for label in column.labels]
    return None


def _amounts(values: Floats, variable: Variable, column: Column) -> tuple[Floats, float] | None:
    """Gives a column's amounts and the step that they are rounded to, which is 0 if they are exact or unrounded."""
    gaps = np.isnan(values)
    if variable.circle:
        return None
    if isinstance(column, CategoryColumn):
        labels = _amounts_of_labels(column)
        if labels is None:
            return None
        return np.where(gaps, np.nan, np.take(labels, np.nan_to_num(values).astype(np.intp))), 0.0
    if isinstance(column, DateColumn):
        days = column.in_seconds(np.nan_to_num(values)) / SECONDS_IN_DAY
        return np.where(gaps, np.nan, days), 1 / column.units_in_day
    if not (step := variable.step):
        return values, 0.0
    steps = (values / step).round()  # This also takes off the noise of numbers that were once stored in 32 bits.
    whole = np.unique(steps[~gaps][:1000])
    while len(whole) > 20 and not (whole % 10).any():  # as in sums of money that are rounded to thousands
        whole, step = whole / 10, step * 10
    return steps * variable.step, step


class Sample:
    """Its arrays are [columns, rows], with the rows in the table's order."""

    def __init__(self, data: Matrix, columns: Sequence[Column], random: np.random.Generator) -> None:
        self.data, self.variables, self.columns, self.random = data, data.schema.variables, columns, random
        count = min(len(data.values), MOST_ROWS, MOST_CELLS // len(columns))
        rows = np.sort(random.choice(len(data.values), count, replace=False))
        self.values = np.ascontiguousarray(data.values[rows].T)
        self.seen = ~np.isnan(self.values)
        self.shuffled: Indices = random.permutation(count)
        self.tallies = [Tally.of(observed(cells)) for cells in self.values]
        self.amounts, self.steps = np.full_like(self.values, np.nan), np.zeros(len(columns))
        self.quantities: list[int] = []  # the columns that have amounts
        for position, (variable, column) in enumerate(zip(self.variables, columns, strict=True)):
            if self.distinct[position] > 1 and (found := _amounts(self.values[position], variable, column)):
                self.amounts[position], self.steps[position] = found
                self.quantities.append(position)

    @cached_property
    def distinct(self) -> list[int]:
        return [len(tally.values) for tally in self.tallies]

    def is_date(self, column: int) -> bool:
        return self.variables[column].kind == "datetime"

    def complete_rows(self, columns: Sequence[int]) -> Indices:
        """In random order."""
        complete = np.logical_and.reduce(self.seen[list(columns)])
        return self.shuffled[complete[self.shuffled]]

    def amounts_at(self, columns: Sequence[int], rows: Indices) -> Floats:
        return self.amounts[np.ix_(np.array(columns), rows)]


def independent_share(values: Floats | Mask) -> float:
    """Gives the share of these values, in the table's order, that are fresh evidence.

    A patient's sex, repeated at each visit, is one observation. It shows in fewer changes from row to row than the
    same values would have in random order.
    """
    if len(values) < 2:
        return 1.0
    shares = np.unique(values, return_counts=True)[1] / len(values)
    expected = len(values) * (1 - shares @ shares)
    return min(1.0, float((np.count_nonzero(np.diff(values)) + 1) / (expected + 1)))
