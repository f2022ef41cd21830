"""Finds a table's groups and time before it is sampled, so that no row is scored apart from those it belongs with."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from imputo.array_types import Indices
from imputo.imputer.limits import with_likely_values
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.request import Request
from imputo.imputer.structuring import plan_structure
from imputo.numerics.layout import Layout
from imputo.parsing.columns import Column
from imputo.schema.detection.planning import plan_variable
from imputo.schema.detection.types import each_typed
from imputo.schema.options import UNDECLARED, ColumnOptions
from imputo.schema.variables import Role
from imputo.structure.roles import Structure
from imputo.structure.sampling import sample_related_rows
from imputo.tables.table import Table


@dataclass(frozen=True)
class RelatedRows:
    groups: list[str]
    time: str | None
    layout: Layout

    @classmethod
    def of(cls, structure: Structure, table: Table, columns: list[Column]) -> Self:
        """It leaves out a model's group or time that the table lacks."""
        layout, names = structure.layout(table, columns), [column.name for column in columns]
        levels = [level for level, position in enumerate(structure.groups) if names[position] in table.columns]
        time = names[structure.time] if structure.time is not None and names[structure.time] in table.columns else None
        layout = replace(layout, keys=layout.keys[:, levels], times=None if time is None else layout.times)
        return cls([names[structure.groups[level]] for level in levels], time, layout)

    @property
    def roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = dict.fromkeys(self.groups, "group")
        return roles if self.time is None else roles | {self.time: "time"}

    def take(self, rows: Indices) -> Self:
        return replace(self, layout=self.layout.take(rows))

    def sample(self, rows: Indices, most_rows: int, seed: int) -> Indices:
        return rows[sample_related_rows(self.layout.take(rows), most_rows, seed)]

    def nearest(self, chosen: Indices, others: Indices, most_rows: int) -> Indices:
        """Gives those of the other rows that lie closest to the chosen ones, within the same series."""
        series, places = self.layout.series, self.layout.order.argsort()
        chosen = chosen[places[chosen].argsort()]
        following = np.searchsorted(places[chosen], places[others])
        beside = chosen[np.stack([following - 1, following]).clip(0, len(chosen) - 1)]
        distances = np.where(series[beside] == series[others], abs(places[beside] - places[others]), np.inf).min(0)
        closest = distances.argsort(kind="stable")[:most_rows]
        return others[closest[np.isfinite(distances[closest])]]


def find_related_rows(
    table: Table, declared: dict[str, ColumnOptions], model: FittedModel | None, find: bool, seed: int
) -> RelatedRows | None:
    """A model that is to be scored brings its own structure. Otherwise this is what training would take."""
    if model and model.structure:
        columns = Request(model, table, FillOptions(allow_absent_columns=True)).columns
        related = RelatedRows.of(model.structure, table, columns)
        return related if related.roles else None
    is_declared = any(options.role in ("group", "time") for options in declared.values())
    if not table.columns or not (find or is_declared):
        return None
    variables, columns = [], []
    for typed in each_typed(table, declared):
        options = declared.get(typed.column.name, UNDECLARED)
        variables.append(plan_variable(replace(typed, values=with_likely_values(typed)), options))
        columns.append(typed.column)
    structure = plan_structure(table, variables, columns, [], like=None, find=find, seed=seed)
    return RelatedRows.of(structure, table, columns) if structure else None
