"""A direct way to the answer for a few JSON rows that call for no error, no warning about a cell and no respelling.

Any other request goes through `Filling`. The tests hold both ways to one answer.
"""

import math
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from imputo.errors import ImputoError, Notice
from imputo.imputer.fields import Field
from imputo.imputer.options import FillOptions
from imputo.imputer.request import Request
from imputo.imputer.result import CHANCE_DECIMALS, Row, probabilities_by_label
from imputo.tables.category_column import UNSEEN, CategoryColumn
from imputo.tables.columns import Column
from imputo.tables.json_rows import table_from_rows
from imputo.uncertainty.context import FAR_OUTSIDE

if TYPE_CHECKING:
    from imputo.rowwise.model import RowModel

LAYOUTS_REMEMBERED = 16


@dataclass
class PlainAnswer:
    """The parts of a JSON answer, in their order. It never has draws."""

    rows: list[Row] = field(default_factory=list)
    certainty: list[Row] = field(default_factory=list)
    intervals: list[Row] = field(default_factory=list)
    probabilities: list[Row] = field(default_factory=list)
    draws: list[list[Row]] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class _Layout:
    """What follows from a request's keys alone."""

    columns: list[tuple[bool, Column, bool]]  # whether the model uses it, the column, and whether a gap in it is plain
    used: list[tuple[Field, Column]]
    warnings: list[Notice]

    def read(self, row: Row) -> list[float] | None:
        """The values of the used columns."""
        values = []
        for is_used, column, takes_gaps in self.columns:
            value = column.lenient_value(cell := row.get(column.name))
            if value == math.inf or not column.is_spelled_as_trained(cell):
                return None
            if (value != value and not takes_gaps) or (value == UNSEEN and isinstance(column, CategoryColumn)):
                return None
            if is_used:
                values.append(value)
        return values


class PlainRows:
    def __init__(self, fields: list[Field], model: "RowModel") -> None:
        self._fields, self._model = fields, model
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def _new_layout(self, keys: tuple[str, ...]) -> _Layout:
        request = Request(self._fields, empty := table_from_rows([dict.fromkeys(keys)]), FillOptions())
        request.read(empty)
        pairs = list(zip(self._fields, request.columns, strict=True))
        if len(self._layouts) >= LAYOUTS_REMEMBERED:
            self._layouts.clear()
        self._layouts[keys] = layout = _Layout(
            [(own.used, column, own.used if own.fillable else column.name not in keys) for own, column in pairs],
            [pair for pair in pairs if pair[0].used],
            [notice for notice in request.tally.all_notices() if notice.code == "absent_column"],
        )
        return layout

    def fill(self, rows: list[Row], level: float) -> PlainAnswer | None:
        """None unless the rows are few and plain."""
        keys, model = tuple(dict.fromkeys(chain.from_iterable(rows))), self._model
        if not model.is_quicker(len(rows), gaps=0):
            return None
        try:
            layout = self._layouts.get(keys) or self._new_layout(keys)
        except ImputoError:
            return None
        read = [values for values in map(layout.read, rows) if values and model.excess(values) <= FAR_OUTSIDE]
        gaps = [[at for at, value in enumerate(values) if value != value] for values in read]
        if len(read) < len(rows) or not model.is_quicker(len(rows), sum(map(len, gaps))):
            return None
        answer = PlainAnswer(warnings=layout.warnings)
        for row, values, unknown in zip(rows, read, gaps, strict=True):
            self._add_row(answer, layout, row, values, [at for at in unknown if layout.used[at][0].fillable], level)
        return answer

    def _add_row(
        self, answer: PlainAnswer, layout: _Layout, sent: Row, values: list[float], wanted: list[int], level: float
    ) -> None:
        row, certainty, intervals, probabilities = dict(sent), Row(), Row(), Row()
        filled = self._model.fill_row(values, wanted, level, median=False)
        for at, (fill, chance, spread) in zip(wanted, filled, strict=True):
            model_field, column = layout.used[at]
            name = column.name
            certainty[name] = round(chance, CHANCE_DECIMALS)
            if isinstance(column, CategoryColumn):
                row[name] = column.labels[int(fill)]
                [probabilities[name]] = probabilities_by_label(column, np.array([spread]))
            else:
                row[name], *intervals[name] = column.cells(model_field.rounded(np.array([fill, *spread])))
        answer.rows.append(row)
        answer.certainty.append(certainty)
        answer.intervals.append(intervals)
        answer.probabilities.append(probabilities)
