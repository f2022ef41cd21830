"""A table whose cells are exactly as they were sent."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted

MOST_COLUMNS = 2000
MOST_CELLS = 20_000_000

Cell = Any  # whatever JSON can hold
Mark = Literal[".", ","]


class ReadOptions(BaseModel):
    """Settles what a CSV file leaves open."""

    model_config = ConfigDict(extra="forbid")

    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$', description="CSV: the character between cells.")
    decimal: Mark | None = Field(None, description="CSV: the decimal mark.")
    encoding: str | None = Field(
        None, pattern=r"^[A-Za-z0-9_-]{1,40}$", description="CSV: needed unless UTF-8, UTF-16 or Windows-1252."
    )
    header: bool | None = Field(None, description="CSV: whether the first row holds the column names.")
    skip_lines: int | None = Field(None, ge=0, description="CSV: lines of titles or comments above the table.")


@dataclass
class Table:
    columns: dict[str, list[Cell]]
    row_count: int
    read_as: dict[str, Any]
    notices: list[Notice] = field(default_factory=list)
    # Categories in order, for the columns whose file declared them so.
    orders: dict[str, list[Cell]] = field(default_factory=dict)

    @property
    def is_text(self) -> bool:
        """Whether every cell is a string because the format knows no types."""
        return self.read_as["format"] == "csv"

    def cells(self, name: str) -> list[Cell]:
        return self.columns[name]

    def take(self, rows: Sequence[int] | NDArray[np.intp]) -> "Table":
        taken = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=taken, row_count=len(rows))

    def sample(self, most_rows: int, seed: int) -> "Table":
        rows = np.random.default_rng(seed).choice(self.row_count, min(most_rows, self.row_count), replace=False)
        return self.take(np.sort(rows))

    def select(self, names: Iterable[str]) -> "Table":
        return replace(self, columns={name: self.columns[name] for name in names})

    def hide(self, masks: Mapping[str, NDArray[np.bool_]]) -> "Table":
        """A copy with a gap wherever a column's mask is true."""
        gap = "" if self.is_text else None
        hidden = {
            name: [gap if hide else cell for cell, hide in zip(self.columns[name], mask, strict=True)]
            for name, mask in masks.items()
        }
        return replace(self, columns=self.columns | hidden)


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLargeError(f"The table has over {MOST_COLUMNS:,} columns, which is the limit. Leave some out.")
    if rows * columns > MOST_CELLS:
        raise TooLargeError(f"The table has over {MOST_CELLS:,} cells, which is the limit. Send it in parts.")


def check_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInputError(f"{count} columns are named {quoted(name)}. Give each a name of its own.")


def is_null(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def bad_cell(column: str, row: int, cell: Cell, problem: object) -> InvalidInputError:
    """Messages count rows from 1, without the header."""
    return InvalidInputError(f"Row {row + 1}, column {quoted(column)}: {quoted(cell)} {problem}")
