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
from imputo.structure.sampling import latest_of_missed_groups, sample_related_rows
from imputo.tables.table import Table, sample_rows

MOST_TRAINING_ROWS = 200_000
MOST_TRAINING_CELLS = 10_000_000
FEWEST_SAMPLED_VALUES = 300


class TrainingRows:
    """All rows, or a random sample together with what it missed: each category, each column's lowest and highest
    value, and enough values of a sparse column. Where rows belong together, the sample keeps them together."""

    def __init__(self, table: Table, seed: int) -> None:
        most = min(MOST_TRAINING_ROWS, MOST_TRAINING_CELLS // max(1, len(table.columns)))
        self._table, self._seed, self._columns = table, seed, list[Column]()
        self._random = sample_rows(table.row_count, most, seed) if table.row_count > most else None
        self._whole: list[TypedColumn] = []
        self._missed: list[Indices] = []

    def add(self, typed: TypedColumn) -> None:
        self._columns.append(typed.column)
        if self._random is None:
            self._whole.append(typed)
        else:
            self._missed.append(self._missed_by(self._random, typed))

    def _missed_by(self, sample: Indices, typed: TypedColumn) -> Indices:
        values = typed.usable_values
        observed, sampled = np.flatnonzero(~np.isnan(values)), values[sample]
        if isinstance(typed.column, CategoryColumn):
            firsts = observed[np.unique(values[observed], return_index=True)[1]]
        else:
            firsts = np.array([np.nanargmin(values), np.nanargmax(values)])
        missed = firsts[~np.isin(values[firsts], sampled)]
        if np.count_nonzero(~np.isnan(sampled)) < FEWEST_SAMPLED_VALUES:
            return np.append(missed, observed[sample_rows(len(observed), FEWEST_SAMPLED_VALUES, self._seed)])
        return missed

    def _sample(self, used: set[str], layout: Layout | None, notices: list[Notice]) -> Indices:
        assert self._random is not None
        drawn, how, latest, missed = self._random, "at random", self._random[:0], self._missed
        if layout:
            drawn, how = sample_related_rows(layout, len(drawn), self._seed), "as whole groups or stretches of time"
            # The model's history of a group comes from its training rows.
            latest = latest_of_missed_groups(layout, drawn, len(self._random) // 2)
            read = (TypedColumn.read(own, self._table.columns[own.name]) for own in self._columns if own.name in used)
            missed = [self._missed_by(drawn, typed) for typed in read]
        rows = np.unique(np.concatenate([drawn, latest, *missed]))
        others = f"the latest of {len(latest):,} other groups, " if len(latest) else ""
        message = (
            f"The model learned from {len(rows):,} of {self._table.row_count:,} rows: {len(drawn):,} drawn {how} with "
            f"seed {self._seed}, {others}and those with a category or an extreme value that these missed."
        )
        notices.append(Notice("sampled", None, message))
        return rows

    def values(
        self, whole_schema: Schema, read_as: list[Column], structure: Structure | None, notices: list[Notice]
    ) -> tuple[Floats, Layout | None]:
        """Gives the used variables' values. It leaves out the rows that are all gaps, and values each censored cell."""
        schema, layout = whole_schema.used, structure.whole_layout(self._table, read_as) if structure else None
        columns, names = self._whole, {variable.name for variable in schema.variables}
        if self._random is not None:
            rows = self._sample(names, layout, notices)
            table, layout = self._table, layout.take(rows) if layout else None
            columns = [
                TypedColumn.read(own, table.select([own.name]).take(rows).columns[own.name]) for own in self._columns
            ]
        columns = [typed for typed in columns if typed.column.name in names]
        values = np.column_stack([typed.usable_values for typed in columns])
        if limits := {index: typed.limits for index, typed in enumerate(columns) if typed.limits is not None}:
            draw_training_values(values, limits, schema, self._seed)
        for index, circle in schema.circles.items():
            values[:, index] = circle.centred(values[:, index])
        kept = np.flatnonzero(~np.isnan(values).all(1))
        return values[kept], layout.take(kept) if layout else None
