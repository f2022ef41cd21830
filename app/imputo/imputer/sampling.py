"""The rows that a model learns from, when a table has too many."""

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.errors import Notice
from imputo.imputer.limits import draw_training_values
from imputo.numerics.layout import Layout
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.schema.detection.types import TypedColumn
from imputo.schema.variables import Schema
from imputo.structure.roles import Structure
from imputo.tables.table import Table, sample_rows

MOST_TRAINING_ROWS = 200_000
MOST_TRAINING_CELLS = 10_000_000
FEWEST_SAMPLED_VALUES = 300


class TrainingRows:
    """All rows, or a random sample together with what it missed: each category, each column's lowest and highest
    value, and enough values of a sparse column."""

    def __init__(self, table: Table, seed: int) -> None:
        most = min(MOST_TRAINING_ROWS, MOST_TRAINING_CELLS // max(1, len(table.columns)))
        self._table, self._seed, self._columns = table, seed, list[Column]()
        self._random = sample_rows(table.row_count, most, seed) if table.row_count > most else None
        self._whole: list[TypedColumn] = []
        self._missed: list[Indices] = []

    def add(self, typed: TypedColumn) -> None:
        column, values = typed.column, typed.usable_values
        self._columns.append(column)
        if self._random is None:
            self._whole.append(typed)
            return
        observed, sampled = np.flatnonzero(~np.isnan(values)), values[self._random]
        if np.count_nonzero(~np.isnan(sampled)) < FEWEST_SAMPLED_VALUES:
            self._missed.append(observed[sample_rows(len(observed), FEWEST_SAMPLED_VALUES, self._seed)])
        if isinstance(column, CategoryColumn):
            firsts = observed[np.unique(values[observed], return_index=True)[1]]
        else:
            firsts = np.array([np.nanargmin(values), np.nanargmax(values)])
        self._missed.append(firsts[~np.isin(values[firsts], sampled)])

    def values(
        self, whole_schema: Schema, read_as: list[Column], structure: Structure | None, notices: list[Notice]
    ) -> tuple[Floats, Layout | None]:
        """Gives the used variables' values. It leaves out the rows that are all gaps, and values each censored cell."""
        schema, layout = whole_schema.used, structure.layout(self._table, read_as) if structure else None
        columns, names = self._whole, {variable.name for variable in schema.variables}
        if self._random is not None:
            rows = np.unique(np.concatenate([self._random, *self._missed]))
            table, layout = self._table, layout.take(rows) if layout else None
            columns = [
                TypedColumn.read(own, table.select([own.name]).take(rows).columns[own.name]) for own in self._columns
            ]
            message = (
                f"The model learned from {len(rows):,} of {table.row_count:,} rows: {len(self._random):,} drawn at "
                f"random with seed {self._seed}, and those with a category or an extreme value that these missed."
            )
            notices.append(Notice("sampled", None, message))
        columns = [typed for typed in columns if typed.column.name in names]
        values = np.column_stack([typed.usable_values for typed in columns])
        if limits := {index: typed.limits for index, typed in enumerate(columns) if typed.limits is not None}:
            draw_training_values(values, limits, schema, self._seed)
        for index, circle in schema.circles.items():
            values[:, index] = circle.centred(values[:, index])
        kept = np.flatnonzero(~np.isnan(values).all(1))
        return values[kept], layout.take(kept) if layout else None
