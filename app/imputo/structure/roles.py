"""The columns that hold a model's groups and its time, and how their cells become a layout."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from imputo.numerics.layout import NO_KEY, Layout
from imputo.parsing.columns import Column
from imputo.schema.variables import Variable
from imputo.stored import stored
from imputo.structure.keys import keys_of, keys_within
from imputo.structure.times import times_of
from imputo.tables.table import Table

MOST_GROUP_COLUMNS = 4
MOST_CYCLES = 3


@stored("structure")
class Structure:
    groups: list[int]  # the positions of their variables, the outermost first
    time: int | None
    # The levels whose labels mean something only within the level before, as class 1 does within its school.
    relative: list[int] = field(default_factory=list)
    cased: list[int] = field(default_factory=list)  # the levels with labels that differ only in case
    cycles: list[float] = field(default_factory=list)

    @property
    def positions(self) -> list[int]:
        return self.groups if self.time is None else [*self.groups, self.time]

    def layout(self, table: Table, columns: list[Column]) -> Layout:
        """`columns` are the model's, named as in the table. A column that the table lacks is all gaps."""
        keys = np.full((table.row_count, len(self.groups)), NO_KEY, np.uint64)
        for level, position in enumerate(self.groups):
            column = columns[position]
            if column.name in table.columns:
                own = keys_of(column, table.columns[column.name], level in self.cased)
                keys[:, level] = keys_within(keys[:, level - 1], own) if level in self.relative else own
        if self.time is None:
            return Layout(keys)
        column = columns[self.time]
        if column.name not in table.columns:
            return Layout(keys, np.full(table.row_count, np.nan), tuple(self.cycles))
        return Layout(keys, times_of(column, table.columns[column.name]), tuple(self.cycles))

    def joined(self, parts: list[Layout]) -> Layout:
        times = [part.times for part in parts if part.times is not None]
        keys = np.concatenate([part.keys for part in parts])
        return Layout(keys, np.concatenate(times) if times else None, tuple(self.cycles))

    def whole_layout(self, table: Table, columns: list[Column], check: Callable[[], None] = lambda: None) -> Layout:
        """As `layout`, a chunk at a time, for a table of any length. `check` may raise to stop the work."""
        names, parts = [columns[position].name for position in self.positions], []
        for chunk in table.select(name for name in names if name in table.columns).chunks():
            check()
            parts.append(self.layout(chunk, columns))
        return self.joined(parts)

    def describe(self, names: list[str]) -> dict[str, Any]:
        return {"groups": [names[at] for at in self.groups], "time": None if self.time is None else names[self.time]}

    def check(self, variables: list[Variable]) -> None:
        """Raises a ValueError for a stranger's structure that does not fit the variables."""
        groups = [position for position, variable in enumerate(variables) if variable.role == "group"]
        times = [position for position, variable in enumerate(variables) if variable.role == "time"]
        if not self.positions or sorted(self.groups) != groups or self.positions[len(groups) :] != times:
            raise ValueError("its groups and its time are not the columns with those roles")
        levels = range(len(groups))
        is_listed = self.relative == [at for at in levels[1:] if at in self.relative] and len(self.cased) <= len(levels)
        if len(levels) > MOST_GROUP_COLUMNS or not is_listed:
            raise ValueError("its groups have impossible levels")
        if len(self.cycles) > MOST_CYCLES or not all(2 < cycle < 1e9 for cycle in self.cycles):
            raise ValueError("its time has impossible cycles")
