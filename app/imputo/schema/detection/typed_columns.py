"""Reads one column of a dataset as a given type, from all its cells."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from imputo.array_types import Floats
from imputo.errors import InvalidInputError, Notice, quoted
from imputo.parsing import dates
from imputo.parsing.booleans import truth
from imputo.parsing.category_column import BooleanColumn, CategoryColumn, spelling_of
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn, coarsest_unit, match_cell
from imputo.parsing.gaps import MARKERS, could_be_an_answer, is_gap_among_numbers, markers_among_words
from imputo.parsing.marks import only_mark
from imputo.parsing.number_column import (
    NumberColumn,
    decimal_mark,
    first_with_unit,
    has_the_only_commas,
    mark_notices,
    written_limit,
)
from imputo.parsing.numbers import is_censored, read_number, read_plain_numbers, without_limit
from imputo.schema.options import ColumnOptions
from imputo.schema.variables import MOST_CORE_LEVELS, Kind
from imputo.tables.cells import Cell, Cells, cell_at, distinct, folded, key_of, take
from imputo.tables.table import Table, bad_cell

MOST_LEVELS = 100_000
PROBED_CELLS = 2000  # different ones, where a look at all would cost much and show no more
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
# The case may be all that tells two of these apart: short codes such as mW and MW, and made ids such as 5000Gv7qJ.
_CASED_CODE = re.compile(r"..?|(?=.*[0-9])(?=.*[a-z][A-Z0-9]*[A-Z])[A-Za-z0-9_-]{6,}", re.DOTALL)
_PLACE_NAME = re.compile(r"country|nation|iso|alpha|continent|region|market|geo|land|pays|pa[ií]s", re.IGNORECASE)


@dataclass
class TypedColumn:
    column: Column
    values: Floats
    notices: list[Notice] = field(default_factory=list)  # a text column's last one says why it is left out
    limits: Floats | None = None  # as `NumberColumn.take_limits` gives them. Such a cell's value is its limit.

    @classmethod
    def read(cls, column: Column, cells: Cells, values: Floats | None = None) -> Self:
        """`values` are the column's lenient ones, where they are at hand."""
        values = column.lenient_values(cells) if values is None else values
        limits = column.take_limits(cells, values) if isinstance(column, NumberColumn) else None
        column.refuse_misfits(cells, values)
        if limits is not None:
            values = np.where(np.isnan(limits[0]), values, written_limit(limits))
        return cls(column, values, limits=limits)

    @property
    def missing_count(self) -> int:
        return int(np.isnan(self.values).sum())

    @property
    def usable_values(self) -> Floats:
        """These have NaN for typos, gap codes and censored cells too."""
        values = self.values if self.limits is None else np.where(np.isnan(self.limits[0]), self.values, np.nan)
        suspects = self.column.suspects
        return np.where(suspects.among(values), np.nan, values) if suspects else values


def is_number(cell: Cell) -> bool:
    return bool(read_number(cell)) if isinstance(cell, str) else type(cell) in (int, float)


class ColumnReader:
    def __init__(self, table: Table, name: str, options: ColumnOptions) -> None:
        self.table, self.name, self.options, self.cells = table, name, options, table.columns[name]
        self.declared_markers = {
            key_of(marker) for marker in (*options.gap_markers, *table.metadata.options.gap_markers)
        }
        self.notices: list[Notice] = []
        self.mark = decimal_mark(table, name, table.columns)
        example = first_with_unit(self.cells)
        self.unit = example.unit if example else ""
        self.plain, self.rest = read_plain_numbers(self.cells, self.mark, self.unit)
        typed_as_dates = isinstance(self.cells, pa.Array) and pa.types.is_temporal(self.cells.type)
        self.others = distinct(take(self.cells, self.rest[:PROBED_CELLS] if typed_as_dates else self.rest))[0]
        texts = (cell.strip() for cell in self.others if isinstance(cell, str))
        self.signs = {text for text in texts if is_gap_among_numbers(text)} - set(options.not_gaps)
        gaps = {"", *self.signs, *self.declared_markers}
        # The different cells that are neither plain numbers nor would be gaps among numbers.
        self.candidates = [cell for cell in self.others if key_of(cell) not in gaps]

    def _warn(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, self.name, message))

    def _markers(self, found: set[str]) -> list[str]:
        return sorted((found | self.declared_markers) - {"", *self.options.not_gaps})

    def _typed(self, column: Column) -> TypedColumn:
        return TypedColumn(column, column.values(self.cells), self.notices)

    @cached_property
    def _word_markers(self) -> list[str]:
        texts = [cell.strip() for cell in self.others[:PROBED_CELLS] if isinstance(cell, str)]
        markers = markers_among_words(texts)
        if not self.candidates and not np.isnan(self.plain).all():  # numbers that stand for categories
            markers |= {sign for sign in self.signs if not could_be_an_answer(sign)}
        settled = "NA" in self.declared_markers or "NA" in self.options.not_gaps
        if "NA" in self.signs - markers and not settled and self._numbers_have_na():
            is_place = _PLACE_NAME.search(self.name)
            reading, remedy = ("a value", "gap_markers") if is_place else ("a gap", "not_gaps")
            self._warn(
                "ambiguous_gap_marker",
                f"NA marks gaps in other columns, but here it stands among codes. It was read as {reading}. If that is "
                f"wrong, list it in the column's {remedy}.",
            )
            markers |= set() if is_place else {"NA"}
        return self._markers(markers)

    def _numbers_have_na(self) -> bool:
        columns = (self.table.examples(name) for name in self.table.columns if name != self.name)
        return any("NA" in cells and sum(map(is_number, cells)) >= len(cells) / 2 for cells in columns)

    def text(self, reason: str, code: str = "not_used", markers: list[str] | None = None) -> TypedColumn:
        column = Column(self.name, "text", self._word_markers if markers is None else markers)
        self._warn(code, reason)
        return self._typed(column)

    @cached_property
    def flagged(self) -> dict[str, str]:
        """For each flag that its numbers have, a cell with it."""
        texts = (cell for cell in reversed(self.candidates) if isinstance(cell, str))
        written = ((read_number(without_limit(cell)[1]), cell) for cell in texts)
        return {number.flag: cell for number, cell in written if number and number.flag}

    def _number_column(self) -> NumberColumn:
        texts = (without_limit(cell)[1] for cell in self.candidates[:PROBED_CELLS] if isinstance(cell, str))
        written = map(read_number, texts)
        unit = self.unit or next((number.unit for number in written if number and number.unit), "")
        delimiter = self.table.read_as.get("delimiter")
        column = NumberColumn(self.name, "number", self._markers(self.signs), self.mark, delimiter, unit)
        marks = self.table.metadata.marks
        is_shown = self.table.metadata.options.decimal or self.name in marks or only_mark(marks.values())
        return replace(column, decimal_is_assumed=not is_shown)

    def number(self, declared: Kind | None) -> TypedColumn:
        column = replace(self._number_column(), has_flags=bool(self.flagged))
        typed = TypedColumn.read(column, self.cells, column.complete(self.cells, self.plain, self.rest))
        values = typed.usable_values
        fractional = np.abs(values - np.rint(values)) > 0
        if declared == "integer" and fractional[row := int(fractional.argmax())]:
            raise bad_cell(self.name, row, cell_at(self.cells, row), "is not whole. Declare the type 'number'.")
        observed = values[~np.isnan(values)]
        limits = typed.values[np.isnan(values) & ~np.isnan(typed.values)]
        # Between 0 and a limit of 1 or less there is no whole number.
        has_whole_limits = (
            np.allclose(limits, limits.round(), rtol=1e-8, atol=1e-8) and not (abs(limits - 0.5) <= 0.5).any()
        )
        if declared == "integer" or (declared is None and len(observed) and not fractional.any() and has_whole_limits):
            column.type = "integer"
        self.notices += mark_notices(self.table, column, self.table.columns)
        if self.table.read_as.get("delimiter") == "," and not declared and has_the_only_commas(self.table, self.name):
            message = "Its commas were read as decimal marks. If they part a list's items, declare the type 'category'."
            self._warn("ambiguous_number", message)
        if self.flagged:
            message = (
                f"Cells such as {quoted(next(iter(self.flagged.values())))} were read as a number with a flag, which "
                "plays no part. If that is wrong, declare the type 'category'."
            )
            self._warn("flagged_numbers", message)
        if len(limits):
            self._warn_of_censored_cells(len(limits))
        return replace(typed, notices=self.notices)

    def _warn_of_censored_cells(self, count: int) -> None:
        if not self.options.fill_censored:
            example = quoted(next(filter(is_censored, self.candidates)))
            message = (
                f"{count:,} of {len(self.cells):,} cells give only a limit, such as {example}. "
                "They are used as such, and come back as sent. To have them filled, set fill_censored."
            )
            self._warn("censored_numbers", message)

    def _date_column(self) -> DateColumn | None:
        """A column in seconds that fits some of the cells, if they have dates."""
        plain = take(self.cells, np.flatnonzero(~np.isnan(self.plain))[:PROBED_CELLS])
        examples = [*self.candidates[:PROBED_CELLS], *distinct(plain)[0]]
        if not (found := [date for date in map(match_cell, examples) if date]):
            return None
        orders = (self.options.day_first, self.table.metadata.options.day_first)
        day_first = next((order for order in orders if order is not None), None)
        if day_first is None and any("first" in date.re.groupindex for date in found):
            day_first = dates.day_first_shown(filter(None, map(match_cell, self.candidates)))
        as_integer = not self.table.is_text and not isinstance(examples[0], str)
        spelling = dates.spelling_of(found, day_first)
        return DateColumn(self.name, "datetime", self._markers(self.signs), spelling, day_first, 1, as_integer)

    def _dated(self, column: DateColumn, seconds: Floats) -> TypedColumn:
        column = replace(column, seconds_in_unit=coarsest_unit(seconds[~np.isnan(seconds)], column.spelling))
        return TypedColumn(column, column.in_units(seconds), self.notices)

    def date(self) -> TypedColumn:
        blank = DateColumn(self.name, "datetime", self._markers(self.signs), dates.DateSpelling("%Y-%m-%d"), None)
        column = self._date_column() or blank
        return self._dated(column, column.values(self.cells))

    @cached_property
    def _distinct(self) -> tuple[list[Cell], list[int]]:
        """All different cells, and how often each occurs."""
        found, codes = distinct(self.cells)
        return found, np.bincount(codes, minlength=len(found)).tolist()

    def _groups(self, markers: list[str], by_truth: bool = False) -> list[Counter[int]]:
        """The spellings of each category, by their place among the different cells. The most frequent comes first."""
        gaps, groups = {"", *markers}, dict[str, Counter[int]]()
        for place, (cell, count) in enumerate(zip(*self._distinct, strict=True)):
            if (key := key_of(cell)) not in gaps:
                key = str(truth(cell)) if by_truth else key if _CASED_CODE.fullmatch(key) else folded(key)
                groups.setdefault(key, Counter())[place] = count
        return [groups[key] for key in sorted(groups, key=lambda key: (-groups[key].total(), key))]

    def category(self, kind: Kind, order: list[Cell] | None = None, by_truth: bool = False) -> TypedColumn:
        markers = self._markers(self.signs | MARKERS) if kind == "boolean" else self._word_markers
        markers = [marker for marker in markers if marker not in map(key_of, order or ())]
        groups = self._groups(markers, by_truth)
        most = {"boolean": 2, "ordinal": MOST_CORE_LEVELS}.get(kind, MOST_LEVELS)
        if len(groups) > most:
            raise InvalidInputError(
                f"Column {quoted(self.name)} has {len(groups):,} different values, and the type {kind!r} can have "
                f"{most:,}. Merge the rare ones, or declare another type."
            )
        found = self._distinct[0]
        firsts = [found[group.most_common(1)[0][0]] for group in groups]
        spellings = list(map(spelling_of, firsts))
        labels = [cell.strip() if isinstance(cell, str) else cell for cell in firsts]
        keys = list(map(key_of, labels))
        if self.table.is_text and set(keys) <= {"true", "false"}:
            labels = [key == "true" for key in keys]
        elif self.table.is_text and all(map(_PLAIN_INTEGER.fullmatch, keys)):
            labels = [int(key) for key in keys]
        column = (BooleanColumn if by_truth else CategoryColumn)(self.name, kind, markers, labels, spellings, order)
        if order is not None and (unlisted := set(range(len(labels))) - set(column.ranked)):
            lacking = quoted(labels[min(unlisted)])
            raise InvalidInputError(f"Column {quoted(self.name)} has {lacking}, which its order lacks. Add it.")
        for group in () if by_truth else groups:
            if len(group) > 1 and len(variants := sorted({key_of(found[place]) for place in group})) > 1:
                self._warn("merged_spellings", f"Values such as {quoted(variants)} count as one category.")
                break
        return self._typed(column)

    def _truths(self) -> set[bool | None]:
        numbers = self.plain[~np.isnan(self.plain)]
        numbers = numbers[~np.isin(numbers, self._number_column().marker_values)]
        if len(self.candidates) > 50 or ((numbers != 0) & (numbers != 1)).any():
            return {None}
        return {*map(truth, self.candidates), *map(bool, np.unique(numbers))}

    def declared(self, kind: Kind) -> TypedColumn:
        if kind == "text":
            return self.text("It is declared as text, so it is carried along and neither used nor filled.")
        if kind in ("number", "integer"):
            return self.number(kind)
        if kind == "datetime":
            return self.date()
        order = self.options.order or self.table.metadata.orders.get(self.name) if kind == "ordinal" else None
        return self.category(kind, order, by_truth=kind == "boolean" and None not in self._truths())
