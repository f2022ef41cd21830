"""Training like an earlier model: its column settings hold, and what has changed in the table is reported."""

from typing import Any

from imputo.errors import ImputoError, Notice, quoted
from imputo.imputer.fields import Field
from imputo.tables.category_column import UNSEEN, CategoryColumn
from imputo.tables.column_options import ColumnOptions
from imputo.tables.column_types import type_column
from imputo.tables.date_column import DateColumn
from imputo.tables.gaps import MARKERS
from imputo.tables.table import Table, match_names


def _settings(field: Field) -> dict[str, Any]:
    """What the user declared of a column, and what was detected. An empty column showed nothing."""
    column, settings = field.column, dict(field.declared)
    if not field.observed_count or field.role == "ignore":
        return settings
    settings |= {"type": column.type, "gap_markers": [m for m in column.gap_markers if m not in MARKERS or m == "NA"]}
    settings["gap_markers"] += field.declared.get("gap_markers", [])
    if isinstance(column, CategoryColumn):
        settings["not_gaps"] = sorted(MARKERS.intersection(column.spellings).union(settings.get("not_gaps", ())))
        settings |= {"order": column.order} if column.order else {}
    if isinstance(column, DateColumn):
        settings["day_first"] = column.day_first
    return settings


def _overridden(settings: dict[str, Any], earlier: Field, given: ColumnOptions) -> ColumnOptions:
    changes = given.model_dump(exclude_unset=True)
    kind = given.type or ("ordinal" if given.order else earlier.column.type)
    if kind != earlier.column.type:  # what belonged to the old type goes with it
        stale = ["type", "order"] if kind in ("number", "integer") else ["type", "order", "min", "max", "tolerance"]
        settings = {key: value for key, value in settings.items() if key not in stale}
    return ColumnOptions.model_construct(**(settings | changes))


class Likeness:
    def __init__(self, fields: list[Field], table: Table) -> None:
        names = match_names([field.column.name for field in fields], table.columns)
        self._table = table
        self._earlier = {names[field.column.name]: field for field in fields if field.column.name in names}
        message = "The earlier model had this column, and the dataset lacks it."
        self.notices = [Notice("column_removed", f.column.name, message) for f in fields if f.column.name not in names]

    def options(self, name: str, given: ColumnOptions) -> tuple[ColumnOptions, ColumnOptions]:
        """Those to read a column with, and those among them that a user declared, now or earlier."""
        if not (earlier := self._earlier.get(name)):
            return given, given
        declared = _overridden(earlier.declared, earlier, given)
        return _overridden(_settings(earlier), earlier, given), declared

    def _detected_type(self, field: Field) -> str | None:
        settings = {key: value for key, value in _settings(field).items() if key not in ("type", "not_gaps")}
        options = ColumnOptions.model_construct(**settings)
        try:
            return type_column(self._table, field.column.name, options).column.type if field.observed_count else None
        except ImputoError:
            return None

    def compare(self, field: Field) -> None:
        column = field.column

        def report(code: str, message: str) -> None:
            self.notices.append(Notice(code, column.name, message))

        if not (earlier := self._earlier.get(column.name)):
            return report("column_added", f"The earlier model lacked this column. It was read as {column.type!r}.")
        was = earlier.column
        if was.name != column.name:
            report("column_renamed", f"The earlier model called it {quoted(was.name)}.")
        if was.type != column.type:
            report("type_changed", f"Its type is {column.type!r}, and was {was.type!r} in the earlier model.")
        elif "type" not in field.declared and (detected := self._detected_type(field)) not in (None, column.type):
            report("type_kept", f"It now looks like the type {detected!r}, and stays {column.type!r}.")
        if earlier.used != field.used:
            report("use_changed", f"The earlier model used it. {field.reason}" if earlier.used else "It is now used.")
        if isinstance(was, CategoryColumn) and isinstance(column, CategoryColumn):
            new = [label for label in column.labels if was.value(label) == UNSEEN]
            lost = [label for label in was.labels if column.value(label) == UNSEEN]
            if new or lost:
                changes = [f"New: {quoted(new)}."] * bool(new) + [f"Gone: {quoted(lost)}."] * bool(lost)
                report("categories_changed", f"Its categories differ from the earlier model's. {' '.join(changes)}")
        return None
