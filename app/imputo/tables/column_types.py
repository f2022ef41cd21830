"""Decides what each column of a dataset is, from its cells and from what the user declared."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictFloat, model_validator

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.tables.columns import (
    SECONDS_IN_DAY,
    CategoryColumn,
    Column,
    ColumnType,
    DateColumn,
    Floats,
    Marks,
    NumberColumn,
    key_of,
)
from imputo.tables.dates import format_to_write, formats_that_fit
from imputo.tables.gaps import MARKERS, is_gap_among_numbers, markers_among_words
from imputo.tables.numbers import is_code, read_number
from imputo.tables.table import Cell, Table, bad_cell

MOST_CATEGORIES = 300
_IDENTIFIER_NAME = re.compile(r"(?i:(?:.*[ _.-]|row)?id|index|column_1|unnamed: 0)|.*[a-z](?:Id|ID)")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_SENTINELS = [-99, -999, -9999, -99999, 999, 9999, 99999, 999999]


class ColumnOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    type: ColumnType | None = Field(None, description="Overrides the detected type; 'text' leaves the column out.")
    min: StrictFloat | str | None = Field(None, description="No fill is lower. For a datetime, an ISO 8601 date.")
    max: StrictFloat | str | None = Field(None, description="No fill is higher.")
    tolerance: float | None = Field(
        None, gt=0, description="A fill this close to the truth is right. Days for a datetime."
    )
    gap_markers: list[str | int | float] = Field([], max_length=100, description="More values that mean a gap.")
    order: list[str | int | float] | None = Field(None, description="An ordinal column's categories, lowest first.")
    day_first: bool | None = Field(None, description="Whether 01/02/2024 is the first of February.")

    @model_validator(mode="after")
    def _order_means_ordinal(self) -> Self:
        if self.order is not None and self.type not in (None, "ordinal"):
            raise ValueError("order applies only to the type 'ordinal'")
        return self


@dataclass
class TypedColumn:
    column: Column
    values: Floats
    notices: list[Notice] = field(default_factory=list)

    @property
    def missing_count(self) -> int:
        return int(np.isnan(self.values).sum())


class _Reader:
    def __init__(self, table: Table, name: str, options: ColumnOptions, marks: Marks) -> None:
        self.table, self.name, self.options, self.marks = table, name, options, marks
        self.cells = table.columns[name]
        self.declared_markers = {key_of(marker) for marker in options.gap_markers}
        self.notices: list[Notice] = []
        blank = Column(name, "text", sorted(self.declared_markers))
        self.nested = any(isinstance(cell, list | dict) for cell in self.cells)
        distinct = [] if self.nested else dict.fromkeys((cell.__class__, cell) for cell in self.cells)
        present = [cell for _, cell in distinct if not blank.is_gap(cell)]
        self.texts = [cell.strip() for cell in present if isinstance(cell, str)]
        self.signs = {text for text in self.texts if is_gap_among_numbers(text)}
        self.candidates = [cell for cell in present if not isinstance(cell, str) or cell.strip() not in self.signs]

    def _typed(self, column: Column) -> TypedColumn:
        return TypedColumn(column, column.values(self.cells), self.notices)

    def _warn(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, self.name, message))

    def _markers(self, found: set[str]) -> list[str]:
        return sorted(found | self.declared_markers)

    def text(self) -> TypedColumn:
        return self._typed(Column(self.name, "text", self._markers(markers_among_words(self.texts))))

    def number(self, declared: ColumnType | None) -> TypedColumn:
        written = [number for text in self.texts if (number := read_number(text))]
        unit = next((number.unit for number in written if number.unit), "")
        mark = self.marks.likely(self.name) if written else None
        column = NumberColumn(
            self.name, "number", self._markers(self.signs), mark, self.table.read_as.get("delimiter"), unit
        )
        typed = self._typed(column)
        fractional = np.flatnonzero(typed.values % 1 > 0)
        if declared == "integer" and len(fractional):
            raise bad_cell(
                self.name, fractional[0], self.cells[fractional[0]], "is not whole. Declare the type 'number'."
            )
        if declared != "number" and not len(fractional) and self.candidates:
            column.type = "integer"
        if written and not self.marks.certain(self.name) and (comma := next((t for t in self.texts if "," in t), None)):
            self._warn("ambiguous_number", f"The comma in {quoted(comma)} was read as thousands. If not, set decimal.")
        self._warn_of_sentinels(typed.values[~np.isnan(typed.values)])
        return typed

    def _warn_of_sentinels(self, observed: Floats) -> None:
        rest = observed[~np.isin(observed, _SENTINELS)]
        for sentinel in np.intersect1d(observed, _SENTINELS) if len(rest) else ():
            if abs(sentinel - np.clip(sentinel, rest.min(), rest.max())) > np.ptp(rest):
                self._warn(
                    "possible_gap_marker",
                    f"{sentinel:g} stands apart. If it means a gap, list it in gap_markers.",
                )

    def _date_formats(self) -> list[str]:
        all_text = all(isinstance(cell, str) for cell in self.candidates)
        return formats_that_fit(self.candidates, self.options.day_first) if all_text else []

    def date(self, forms: list[str]) -> TypedColumn:
        written = format_to_write(forms[0], self.candidates)
        unit = 1 if "%M" in written else SECONDS_IN_DAY
        return self._typed(DateColumn(self.name, "datetime", self._markers(self.signs), forms[0], written, unit))

    def _day_or_month(self) -> str:
        return f"Dates such as {quoted(self.candidates[0])} could be day or month first. Set the column's day_first."

    def _category_counts(self, markers: list[str]) -> Counter[str]:
        counts = Counter(map(key_of, self.cells))
        for gap in ("", *markers):
            del counts[gap]
        return counts

    def category(self, kind: ColumnType, order: list[Cell] | None = None) -> TypedColumn:
        markers = self._markers((self.signs | MARKERS) if kind == "boolean" else markers_among_words(self.texts))
        markers = [marker for marker in markers if marker not in map(key_of, order or ())]
        counts = self._category_counts(markers)
        if len(counts) > (2 if kind == "boolean" else MOST_CATEGORIES):
            raise InvalidInputError(
                f"Column {quoted(self.name)} has {len(counts):,} different values, and a {kind} can have "
                f"{2 if kind == 'boolean' else MOST_CATEGORIES}. Merge the rare ones, or declare another type."
            )
        if order is not None and (unlisted := counts.keys() - map(key_of, order)):
            raise InvalidInputError(
                f"Column {quoted(self.name)} has {quoted(min(unlisted))}, which its order lacks. Add it."
            )
        keys = sorted(counts, key=lambda key: (-counts[key], key))
        first = {key_of(cell): cell for cell in reversed(self.cells)}
        labels = [first[key].strip() if isinstance(first[key], str) else first[key] for key in keys]
        spellings = [label if isinstance(label, str) else key for label, key in zip(labels, keys, strict=True)]
        if set(keys) <= {"true", "false"}:
            labels = [key == "true" for key in keys]
        elif self.table.is_text and all(map(_PLAIN_INTEGER.fullmatch, keys)):
            labels = [int(key) for key in keys]
        return self._typed(CategoryColumn(self.name, kind, markers, labels, spellings, order))

    def declared(self, kind: ColumnType) -> TypedColumn:
        if kind == "text":
            return self.text()
        if kind in ("number", "integer"):
            return self.number(kind)
        if kind != "datetime":
            return self.category(
                kind, self.options.order or self.table.orders.get(self.name) if kind == "ordinal" else None
            )
        forms = self._date_formats()
        if len(forms) == 1:
            return self.date(forms)
        problem = self._day_or_month() if forms else "Its cells are not dates in one format. Write them as 2024-02-29."
        raise InvalidInputError(f"Column {quoted(self.name)}: {problem}")

    def _not_numbers(self) -> list[Cell]:
        return [
            cell
            for cell in self.candidates
            if isinstance(cell, bool) or (isinstance(cell, str) and not read_number(cell))
        ]

    def _is_identifier(self, typed: TypedColumn) -> bool:
        present = len(self.cells) - typed.missing_count
        unique = typed.column.type == "integer" and len(self.candidates) == present > 4
        return unique and bool(_IDENTIFIER_NAME.fullmatch(self.name))

    def _words(self, strays: list[Cell]) -> TypedColumn:
        counts = self._category_counts(self._markers(markers_among_words(self.texts)))
        distinct, total = len(counts), counts.total()
        mostly_numbers = strays and distinct > 10 and sum(counts[key_of(cell)] for cell in strays) <= 0.2 * total
        if mostly_numbers:
            self._warn(
                "mixed_column",
                f"Row {self.cells.index(strays[0]) + 1} has {quoted(strays[0])} among numbers, so the column is not "
                "used. Correct the cell, or list it in gap_markers, or declare the type 'category'.",
            )
        if mostly_numbers or distinct > MOST_CATEGORIES or distinct == total > 4 or distinct > max(20, total / 2):
            return self.text()
        return self.category("category")

    def detected(self) -> TypedColumn:
        if self.nested:
            return self.text()
        if self.candidates and all(key_of(cell) in ("true", "false") for cell in self.candidates):
            return self.category("boolean")
        strays = self._not_numbers()
        units = {number.unit for text in self.texts if (number := read_number(text)) and number.unit}
        if not strays and len(units) <= 1 and not any(map(is_code, self.candidates)):
            typed = self.number(None)
            return self.text() if self._is_identifier(typed) else typed
        forms = self._date_formats()
        if len(forms) > 1:
            self._warn("ambiguous_date", f"{self._day_or_month()} Until then it is not used.")
            return self.text()
        return self.date(forms) if forms else self._words(strays)


def type_columns(table: Table, declared: dict[str, ColumnOptions]) -> list[TypedColumn]:
    check_declared_names(list(table.columns), declared)
    marks, typed = Marks(table), []
    for name in table.columns:
        options = declared.get(name, ColumnOptions())
        kind = options.type or ("ordinal" if options.order or name in table.orders else None)
        reader = _Reader(table, name, options, marks)
        typed.append(reader.declared(kind) if kind else reader.detected())
    return typed


def check_declared_names(names: list[str], declared: dict[str, ColumnOptions]) -> None:
    if unknown := [name for name in declared if name not in names]:
        raise InvalidInputError(f"The dataset has no column {quoted(unknown[0])}. Its columns are {quoted(names)}.")
