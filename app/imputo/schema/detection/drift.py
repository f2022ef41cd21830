"""Training like an earlier model: its column settings hold, and what has changed in the table is reported."""

from typing import Any

from imputo.errors import ImputoError, Notice, quoted
from imputo.parsing.category_column import UNSEEN, CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.parsing.gaps import MARKERS
from imputo.schema.detection.types import type_column
from imputo.schema.options import ColumnOptions
from imputo.schema.variables import Schema, Variable
from imputo.tables.cells import Cell
from imputo.tables.table import Table, match_names

MOST_NAMED = 5


def _settings(variable: Variable, column: Column) -> dict[str, Any]:
    """Gives what the user declared of a column, and what was detected. An empty column showed nothing."""
    settings = dict(variable.declared)
    if not variable.observed_count or variable.role == "ignore":
        return settings
    settings |= {"type": column.type, "gap_markers": [m for m in column.gap_markers if m not in MARKERS or m == "NA"]}
    settings["gap_markers"] += variable.declared.get("gap_markers", [])
    if isinstance(column, CategoryColumn):
        settings["not_gaps"] = sorted(MARKERS.intersection(column.spellings).union(settings.get("not_gaps", ())))
        settings |= {"order": column.order} if column.order else {}
    if isinstance(column, DateColumn):
        settings["day_first"] = column.day_first
    return settings


def _overridden(settings: dict[str, Any], earlier: Variable, given: ColumnOptions) -> ColumnOptions:
    changes = given.model_dump(exclude_unset=True)
    kind = given.type or ("ordinal" if given.order else earlier.kind)
    if kind != earlier.kind:  # what belonged to the old type goes with it
        stale = ["type", "order"] if kind in ("number", "integer") else ["type", "order", "min", "max", "tolerance"]
        settings = {key: value for key, value in settings.items() if key not in stale}
    return ColumnOptions.model_construct(**(settings | changes))


def _some(labels: list[Cell]) -> str:
    rest = f" and {len(labels) - MOST_NAMED:,} more" if len(labels) > MOST_NAMED else ""
    return quoted(labels[:MOST_NAMED]) + rest


class SchemaDrift:
    def __init__(self, schema: Schema, columns: list[Column], table: Table) -> None:
        names, self._table = match_names([column.name for column in columns], table.columns), table
        pairs = zip(schema.variables, columns, strict=True)
        self._earlier = {names[column.name]: (variable, column) for variable, column in pairs if column.name in names}
        message = "The earlier model had this column, and the dataset lacks it."
        self.notices = [
            Notice("column_removed", column.name, message) for column in columns if column.name not in names
        ]

    def options(self, name: str, given: ColumnOptions) -> tuple[ColumnOptions, ColumnOptions]:
        """Gives the options to read a column with, and those among them that a user declared, now or earlier."""
        if name not in self._earlier:
            return given, given
        earlier, column = self._earlier[name]
        declared = _overridden(earlier.declared, earlier, given)
        return _overridden(_settings(earlier, column), earlier, given), declared

    def _detected_type(self, variable: Variable, column: Column) -> str | None:
        settings = {key: value for key, value in _settings(variable, column).items() if key not in ("type", "not_gaps")}
        options = ColumnOptions.model_construct(**settings)
        try:
            return type_column(self._table, variable.name, options).column.type if variable.observed_count else None
        except ImputoError:
            return None

    def compare(self, variable: Variable, column: Column) -> None:
        def report(code: str, message: str) -> None:
            self.notices.append(Notice(code, column.name, message))

        if column.name not in self._earlier:
            return report("column_added", f"The earlier model lacked this column. It was read as {column.type!r}.")
        earlier, was = self._earlier[column.name]
        if was.name != column.name:
            report("column_renamed", f"The earlier model called it {quoted(was.name)}.")
        if was.type != column.type:
            report("type_changed", f"Its type is {column.type!r}, and was {was.type!r} in the earlier model.")
        elif "type" not in variable.declared and (detected := self._detected_type(variable, column)) not in (
            None,
            column.type,
        ):
            report("type_kept", f"It now looks like the type {detected!r}, and stays {column.type!r}.")
        if earlier.used != variable.used:
            report(
                "use_changed", f"The earlier model used it. {variable.reason}" if earlier.used else "It is now used."
            )
        if isinstance(was, CategoryColumn) and isinstance(column, CategoryColumn):
            new = [label for label in column.labels if was.value(label) == UNSEEN]
            lost = [label for label in was.labels if column.value(label) == UNSEEN]
            if new or lost:
                changes = [f"{word}: {_some(labels)}." for word, labels in (("New", new), ("Gone", lost)) if labels]
                report("categories_changed", f"Its categories differ from the earlier model's. {' '.join(changes)}")
        return None
