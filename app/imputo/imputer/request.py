"""Checks a request's table against a model, and reads its cells the way that training did."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic import Field as Option

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.imputer.fields import Field
from imputo.tables.columns import UNSEEN, CategoryColumn, Column, Floats, Marks, key_of
from imputo.tables.table import Table, bad_cell

LARGEST_SEED = 2**53 - 1  # what any JSON reader keeps whole


class FillOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    draws: int = Option(0, ge=0, le=1000, description="How many completed tables to draw, for multiple imputation.")
    seed: int | None = Option(None, ge=0, le=LARGEST_SEED, description="Seeds the draws. A fresh one by default.")
    level: float = Option(0.9, gt=0, le=0.999, description="The chance that an interval holds the truth.")
    point: Literal["mean", "median"] = Option("mean", description="Which single value fills a number.")
    strict: bool = Option(False, description="Turns any warning into an error.")
    raw: bool = Option(False, description="Adds a paper method's own uncalibrated output.")
    id_column: str | None = Option(None, description="The column that keys each row's draws.")
    row_offset: int = Option(
        0, ge=0, le=LARGEST_SEED, description="The first row's position, in a table sent in pieces."
    )
    allow_absent_columns: bool = Option(False, description="Fill absent columns even if the request has unknown ones.")


@dataclass(frozen=True)
class ReadColumn:
    field: Field
    column: Column
    values: Floats  # NaN for a gap, and for a category that training did not have
    gaps: np.ndarray


def _check_absent(fields: list[Field], table: Table, options: FillOptions) -> list[Notice]:
    known = {field.column.name for field in fields}
    absent = [field.column.name for field in fields if field.fillable and field.column.name not in table.columns]
    unknown = [name for name in table.columns if name not in known and name != options.id_column]
    if absent and unknown and not options.allow_absent_columns:
        raise InvalidInputError(
            f"The request lacks the model's {', '.join(map(quoted, absent[:20]))} and has the unknown "
            f"{', '.join(map(quoted, unknown[:20]))}. If a column was renamed, give it its old name. If not, set "
            "allow_absent_columns."
        )
    message = "No row has this column, so it was filled in every row."
    return [Notice("absent_column", name, message) for name in absent if table.row_count]


def _read_column(field: Field, table: Table, marks: Marks, notices: list[Notice]) -> ReadColumn:
    name = field.column.name
    cells = table.columns.get(name, [None] * table.row_count)
    if not field.fillable:
        # Whatever such a column holds is carried along, also where training saw it empty and took it for numbers.
        column = Column(name, "text", field.column.gap_markers)
        if name in table.columns and (count := sum(map(column.is_gap, cells))):
            notices.append(Notice("not_filled", name, f"{count} gaps were left as they are. {field.reason}"))
        return ReadColumn(field, column, np.zeros(0), np.zeros(table.row_count, dtype=bool))
    column = field.column.for_request(table, marks)
    values = column.values(cells)
    gaps = np.isnan(values)
    if isinstance(column, CategoryColumn) and len(unseen := np.flatnonzero(values == UNSEEN)):
        message = (
            f"{len(unseen)} cells hold a category that training did not have, such as {quoted(cells[unseen[0]])} in "
            f"row {unseen[0] + 1}. They come back unchanged, and do not inform the other fills."
        )
        notices.append(Notice("unseen_category", name, message))
        values[unseen] = np.nan
    return ReadColumn(field, column, values, gaps)


def read_request(fields: list[Field], table: Table, options: FillOptions) -> tuple[list[ReadColumn], list[Notice]]:
    notices, marks = [*table.notices, *_check_absent(fields, table, options)], Marks(table)
    return [_read_column(field, table, marks, notices) for field in fields], notices


def row_keys(table: Table, options: FillOptions, notices: list[Notice]) -> list[str]:
    name = options.id_column
    if name is None or not table.row_count:
        return [str(options.row_offset + row) for row in range(table.row_count)]
    if name not in table.columns:
        raise InvalidInputError(f"id_column is {quoted(name)}, but the rows have no such column. Name one they have.")
    keys = list(map(key_of, table.columns[name]))
    if options.draws and "" in keys:
        row = keys.index("")
        raise bad_cell(name, row, table.columns[name][row], "is no id. Each row needs one for its draws.")
    if options.draws and len(set(keys)) < len(keys):
        notices.append(Notice("repeated_id", name, "Some ids repeat. Rows with equal ids and cells get equal draws."))
    return keys
