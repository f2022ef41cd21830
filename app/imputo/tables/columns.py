"""How one column's cells become numbers and back. A model keeps these, so that no request has to guess."""

import json
import math
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from imputo.stored import stored
from imputo.tables.dates import ISO, format_to_write, formats_that_fit, read_date, timestamp
from imputo.tables.gaps import is_blank
from imputo.tables.numbers import is_code, marks_shown, read_number
from imputo.tables.table import Cell, Mark, Table, bad_cell

ColumnType = Literal["number", "integer", "category", "ordinal", "boolean", "datetime", "text"]
Floats = NDArray[np.float64]

UNSEEN = -1.0  # the code of a category that training did not have
LARGEST_NUMBER = 1e100
SECONDS_IN_DAY = 86_400


def key_of(cell: Cell) -> str:
    """One spelling for a value, so that 1, 1.0 and "1" are the same category whatever format they came in."""
    if isinstance(cell, str):
        text = cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell.strip())
        if text.lower() in ("true", "false"):
            return text.lower()
        return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdigit() else text
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else json.dumps(cell)


class Marks:
    """The decimal mark of each column of a table, for cells such as 1,234 that do not show it themselves."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @cached_property
    def _shown(self) -> dict[str, set[Mark]]:
        return {name: marks_shown(cells) for name, cells in self.table.columns.items()}

    def certain(self, name: str) -> Mark | None:
        if "decimal" in self.table.read_as:
            return self.table.read_as["decimal"]
        shown = self._shown.get(name) or set().union(*self._shown.values())
        return next(iter(shown)) if len(shown) == 1 else None

    def likely(self, name: str) -> Mark | None:
        """Where nothing shows it, only a semicolon file or a comma in the cells leaves real doubt."""
        if mark := self.certain(name):
            return mark
        delimiter, cells = self.table.read_as.get("delimiter", ","), self.table.columns.get(name, [])
        in_doubt = delimiter == ";" or (delimiter != "," and any("," in cell for cell in cells))
        return None if in_doubt or len(self._shown.get(name, ())) > 1 else "."


@stored("text-column")
class Column:
    """As it stands, a text column: carried along, and neither used nor filled."""

    name: str
    type: ColumnType
    gap_markers: list[str]

    @cached_property
    def _gap_keys(self) -> set[str]:
        return {"", *self.gap_markers}

    def is_gap(self, cell: Cell) -> bool:
        if isinstance(cell, str):
            return key_of(cell) in self._gap_keys
        return cell is None or (self._has_numeric_marker and key_of(cell) in self._gap_keys)

    @cached_property
    def _has_numeric_marker(self) -> bool:
        return any(map(read_number, self.gap_markers))

    def value(self, cell: Cell) -> float:
        """Of a cell that is no gap. A ValueError finishes the sentence that starts with the cell."""
        return 0.0

    def values(self, cells: list[Cell]) -> Floats:
        """NaN for a gap."""
        known: dict[str, float] = {}
        values: list[float] = []
        try:
            for cell in cells:
                if not isinstance(cell, str):
                    values.append(math.nan if self.is_gap(cell) else self.value(cell))
                    continue
                if cell not in known:
                    known[cell] = math.nan if self.is_gap(cell) else self.value(cell)
                values.append(known[cell])
        except ValueError as problem:
            raise bad_cell(self.name, len(values), cells[len(values)], problem) from None
        return np.array(values, dtype=np.float64)

    def typed(self, cell: str) -> Cell:
        """A text file's cell, for a format that has types."""
        return cell or None

    def for_request(self, table: Table, marks: Marks) -> Self:
        """This column, reading and writing the way that a request's file does."""
        return self

    def writer(self, cells: list[Cell]) -> Callable[[Cell], str]:
        """Spells a fill for a text file whose column has these cells."""
        return str


@stored("number-column")
class NumberColumn(Column):
    decimal: Mark | None
    delimiter: str | None
    unit: str

    def is_gap(self, cell: Cell) -> bool:
        if self._has_numeric_marker and isinstance(cell, str) and (number := read_number(cell)):
            cell = number.value(self.decimal)  # -999,00 is the marker -999
        return super().is_gap(cell) or (isinstance(cell, str) and is_blank(cell))

    def value(self, cell: Cell) -> float:
        if isinstance(cell, str) and (number := read_number(cell)):
            if number.unit not in ("", self.unit):
                raise ValueError(f"has the unit {number.unit!r}, unlike the training values. Convert it.")
            cell = number.value(self.decimal)
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            raise ValueError("is not a number. Correct it, leave it empty, or train with it among the gap_markers.")
        if not abs(cell) <= LARGEST_NUMBER:
            raise ValueError(f"is beyond {LARGEST_NUMBER:g}, which is the limit. Correct it, or leave it empty.")
        return float(cell)

    def typed(self, cell: str) -> Cell:
        if self.is_gap(cell):
            return None
        if is_code(cell):
            return int(cell)
        value = self.value(cell)
        return int(value) if self.type == "integer" and value.is_integer() else value

    def for_request(self, table: Table, marks: Marks) -> Self:
        if not table.is_text:
            return replace(self, decimal=self.decimal or ".")
        as_trained = self.decimal if table.read_as["delimiter"] == self.delimiter else None
        return replace(self, decimal=marks.certain(self.name) or as_trained or marks.likely(self.name))

    def writer(self, cells: list[Cell]) -> Callable[[Cell], str]:
        example = next((number for cell in cells if isinstance(cell, str) and (number := read_number(cell))), None)
        prefix, suffix = (example.prefix, example.suffix) if example else ("", "")

        def write(fill: Cell) -> str:
            digits = np.format_float_positional(abs(fill), trim="-").replace(".", self.decimal or ".")
            return f"{'-' * (fill < 0)}{prefix}{digits}{suffix}"

        return write


@stored("date-column")
class DateColumn(Column):
    """Its values count days from 1970, or seconds where the training cells have a time."""

    read_format: str
    write_format: str
    seconds_in_unit: int

    def is_gap(self, cell: Cell) -> bool:
        return super().is_gap(cell) or (isinstance(cell, str) and is_blank(cell))

    def value(self, cell: Cell) -> float:
        moment = None
        if isinstance(cell, str):
            moment = read_date(cell, self.read_format) or read_date(cell, ISO)
            if not moment and len(forms := formats_that_fit([cell], self.day_first)) == 1:
                moment = read_date(cell, forms[0])
        if not moment:
            raise ValueError(f"is not a date like {self.cell(1_709_164_800 / self.seconds_in_unit)!r} or '2024-02-29'.")
        return timestamp(moment) / self.seconds_in_unit

    @property
    def day_first(self) -> bool | None:
        return {"%d": True, "%m": False}.get(self.read_format[:2]) if "%m" in self.read_format else None

    def cell(self, value: float) -> str:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=round(value) * self.seconds_in_unit)
        return moment.strftime(self.write_format.replace("%Y", f"{moment.year:04}"))

    def for_request(self, table: Table, marks: Marks) -> Self:
        if table.read_as["format"] == "json":
            return self
        texts = {cell for cell in table.columns.get(self.name, ()) if isinstance(cell, str) and not self.is_gap(cell)}
        if len(forms := formats_that_fit(texts, self.day_first)) == 1:
            return replace(self, read_format=forms[0], write_format=format_to_write(forms[0], texts))
        return self


@stored("category-column")
class CategoryColumn(Column):
    labels: list[Cell]  # the most frequent first
    spellings: list[str]  # of each label, as the training file had it
    order: list[Cell] | None = None

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {key_of(label): float(code) for code, label in enumerate(self.labels)}

    def value(self, cell: Cell) -> float:
        if isinstance(cell, list | dict):
            raise ValueError("is not a single value. Send a string, a number or a boolean.")
        return self._codes.get(key_of(cell), UNSEEN)

    def typed(self, cell: str) -> Cell:
        code = self.value(cell)
        return cell or None if code == UNSEEN or isinstance(self.labels[int(code)], str) else self.labels[int(code)]

    def writer(self, cells: list[Cell]) -> Callable[[Cell], str]:
        spellings = {key_of(label): text for label, text in zip(self.labels, self.spellings, strict=True)}
        spellings.update(
            {key_of(cell): cell.strip() for cell in dict.fromkeys(reversed(cells)) if isinstance(cell, str)}
        )
        return lambda fill: spellings[key_of(fill)]
