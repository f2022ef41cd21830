"""Seeded tables whose rows belong together, shuffled and with gaps, and a shorthand for what is found in them."""

import numpy as np

from imputo.imputer.structuring import plan_structure
from imputo.io.json.reader import table_from_rows
from imputo.schema.detection.planning import plan_variable
from imputo.schema.detection.types import type_column
from imputo.schema.options import ColumnOptions


def as_rows(keys, measures, seed=0, gaps=0.2):
    random = np.random.default_rng(seed)
    columns = {name: np.asarray(cells).tolist() for name, cells in (keys | measures).items()}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    for name in measures:
        for row in np.flatnonzero(random.random(len(rows)) < gaps):
            rows[row][name] = None
    return [rows[row] for row in random.permutation(len(rows))]


def walks(count, length, seed=0):
    """Each row's series and step, and two columns that wander from the series' own level."""
    random = np.random.default_rng(seed)
    paths = 2 * random.normal(size=(2, count, 1)) + random.normal(size=(2, count, length)).cumsum(2)
    return (
        np.arange(count).repeat(length),
        np.tile(np.arange(length), count),
        {"x": paths[0].ravel(), "y": paths[1].ravel()},
    )


def levels(groups, seed=0):
    """Two columns that scatter around their group's level."""
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, groups.max() + 1))[:, groups] + random.normal(size=(2, len(groups)))
    return {"x": x, "y": y + x}


def visits(count=40, length=6, seed=0):
    series, steps, measures = walks(count, length, seed)
    return as_rows({"patient": series + 1, "visit": steps}, measures, seed)


class Planned:
    def __init__(self, rows, find=True, **declared):
        self.table, self.notices = table_from_rows(rows), []
        options = {name: ColumnOptions(**declared.get(name, {})) for name in self.table.columns}
        typed = [type_column(self.table, name, own) for name, own in options.items()]
        self.columns, variables = [own.column for own in typed], list(map(plan_variable, typed, options.values()))
        self.notices = [notice for own in typed for notice in own.notices]
        self.structure = plan_structure(self.table, variables, self.columns, self.notices, like=None, find=find, seed=0)
        self.variables = {variable.name: variable for variable in variables}

    def layout(self, rows=None):
        return self.structure.layout(self.table if rows is None else table_from_rows(rows), self.columns)


def found(rows, **declared):
    planned = Planned(rows, **declared)
    return planned.structure and tuple(planned.structure.describe(list(planned.variables)).values())
