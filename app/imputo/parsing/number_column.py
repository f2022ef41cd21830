"""A column of numbers or integers."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputo.array_types import Floats
from imputo.errors import Notice, quoted
from imputo.parsing.columns import Column, is_json
from imputo.parsing.gaps import is_blank
from imputo.parsing.marks import NO_EVIDENCE, only_mark
from imputo.parsing.numbers import (
    FLAGS_LIKE_UNITS,
    LARGEST_PLAIN,
    WrittenNumber,
    is_code,
    read_number,
    read_plain_numbers,
    without_limit,
)
from imputo.stored import stored
from imputo.tables.cells import EMPTY, TEXT, Cell, Cells, Mark, as_list, as_mask, distinct, take, text_bytes
from imputo.tables.table import Table

LARGEST_NUMBER = 1e100
STRICT_MARGIN = 1e-9  # the share by which <5 ends below 5


def decimal_mark(table: Table, name: str, among: Collection[str], trained: Mark | None = None) -> Mark | None:
    """By the user's word, the column's cells, the columns `among` which it stands, or training. None if in doubt."""
    marks, delimiter = table.metadata.marks, table.read_as.get("delimiter", ",")
    own = marks.get(name, NO_EVIDENCE)
    if table.metadata.options.decimal or own.shown:
        return table.metadata.options.decimal or only_mark([own])
    if mark := only_mark(evidence for other, evidence in marks.items() if other in among) or trained:
        return mark
    in_doubt = own.doubtful and (delimiter == ";" or (delimiter != "," and "," in own.doubtful))
    return None if in_doubt else "."


def _read_as_notices(column: "NumberColumn", cell: str) -> list[Notice]:
    if not np.isfinite(value := column.lenient_value(cell)):
        return []  # a gap, or a cell that reading the column will refuse
    message = f"{quoted(cell)} was read as {value:g}. If that is wrong, set decimal."
    return [Notice("ambiguous_number", column.name, message)]


def mark_notices(table: Table, column: "NumberColumn", among: Collection[str]) -> list[Notice]:
    """Says so where 1,234 or 1.234 was read on weak evidence."""
    marks = table.metadata.marks
    own = marks.get(column.name, NO_EVIDENCE)
    if not own.doubtful or own.shown or table.metadata.options.decimal or not column.decimal:
        return []
    borrowed = only_mark(evidence for other, evidence in marks.items() if other in among)
    if borrowed == "," and table.read_as.get("delimiter") == ";":
        return []
    if column.decimal == "." and (borrowed or "," not in own.doubtful):
        return []
    return _read_as_notices(column, own.doubtful)


def request_mark_notices(table: Table, column: "NumberColumn", among: Collection[str]) -> list[Notice]:
    """In JSON the model decides, which is pointed out where it takes the mark to part thousands."""
    if not is_json(table):
        return mark_notices(table, column, among)
    doubtful = table.metadata.marks.get(column.name, NO_EVIDENCE).doubtful
    if not doubtful or table.metadata.options.decimal or not column.decimal or column.decimal in doubtful:
        return []
    return _read_as_notices(column, doubtful)


def has_the_only_commas(table: Table, name: str) -> bool:
    with_commas = [other for other, evidence in table.metadata.marks.items() if "," in evidence.shown]
    return with_commas == [name] and not table.metadata.options.decimal


def first_with_unit(cells: Cells) -> WrittenNumber | None:
    texts = (cell for cell in as_list(cells[:20]) if isinstance(cell, str))
    return next((number for text in texts if (number := read_number(text)) and number.unit), None)


def spell_numbers(values: Floats, mark: Mark | None) -> pa.Array:
    """In their shortest digits and without an exponent. NaN becomes null."""
    texts = pa.array(values, from_pandas=True).cast(TEXT)
    if b"e" in text_bytes(texts):
        scientific = as_mask(pc.match_substring(texts, "e"))
        spelled = [np.format_float_positional(value, trim="-") for value in values[scientific]]
        texts = pc.replace_with_mask(texts, pa.array(scientific), pa.array(spelled, TEXT))
    return pc.replace_substring(texts, ".", ",") if mark == "," else texts


def written_limit(limits: Floats) -> Floats:
    """Gives the finite end of each censored cell's limits."""
    return np.where(np.isinf(limits[0]), limits[1], limits[0])


@stored("number-column")
class NumberColumn(Column):
    decimal: Mark | None
    delimiter: str | None  # of the training file
    unit: str
    prefix: str = ""  # how a request's file writes the unit
    suffix: str = ""
    has_flags: bool = False  # in training, so that the d of "5 d" is no unit
    decimal_is_assumed: bool = False  # no text in training showed it, so it cannot say what a JSON row's 1,234 is

    @cached_property
    def marker_values(self) -> list[float]:
        numbers = filter(None, map(read_number, self.gap_markers))
        return [number.value(".") for number in numbers]

    def is_gap(self, cell: Cell) -> bool:
        if isinstance(cell, str):
            if is_blank(cell) or super().is_gap(cell):
                return True
            if not self.marker_values or not (number := read_number(cell)):
                return False
            cell = number.value(self.decimal or ".")  # -999,00 is the marker -999
        return cell is None or (cell in self.marker_values and not isinstance(cell, bool))

    def value(self, cell: Cell) -> float:
        if isinstance(cell, str) and (number := read_number(cell)):
            if number.unit not in ("", self.unit):
                raise ValueError(f"has the unit {number.unit!r}, unlike the training values. Convert it.")
            if number.flag in FLAGS_LIKE_UNITS and not self.has_flags:
                raise ValueError(f"has the unit or flag {number.flag!r}, unlike the training values. Remove it.")
            cell = number.value(None if self.decimal_is_assumed and "," in cell else self.decimal)
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            raise ValueError("is not a number. Correct it, leave it empty, or list it in gap_markers.")
        if not abs(cell) <= LARGEST_NUMBER:
            raise ValueError(f"is beyond {LARGEST_NUMBER:g}, which is the limit. Correct it, or leave it empty.")
        return float(cell)

    def lenient_value(self, cell: Cell) -> float:
        if type(cell) is float and abs(cell) <= LARGEST_NUMBER and cell not in self.marker_values:
            return cell  # This is the usual cell of a JSON row.
        return super().lenient_value(cell)

    def _limits_of(self, cell: Cell) -> tuple[float, float]:
        sign, rest = without_limit(cell) if isinstance(cell, str) else ("", "")
        if not sign:
            return math.nan, math.nan
        try:
            limit = self.value(rest)
        except ValueError:
            return math.nan, math.nan
        margin = 0 if "=" in sign else max(STRICT_MARGIN * abs(limit), 1 / LARGEST_NUMBER)
        return (-math.inf, limit - margin) if "<" in sign else (limit + margin, math.inf)

    def take_limits(self, cells: Cells, values: Floats) -> Floats | None:
        """Finds the censored cells among the misfits of `values`, and puts NaN there.

        Gives [2, rows]: the lowest and highest value that each stands for, and NaN for other cells.
        """
        rows = np.flatnonzero(np.isinf(values))
        found, codes = distinct(take(cells, rows))
        ends = np.array(list(map(self._limits_of, found))).reshape(-1, 2)[codes].T
        if np.isnan(ends).all():
            return None
        limits = np.full((2, len(values)), np.nan)
        limits[:, rows], values[rows[~np.isnan(ends[0])]] = ends, np.nan
        return limits

    def _read_many(self, cells: Cells) -> Floats:
        plain, rest = read_plain_numbers(cells, self.decimal, self.unit, grouped=not self.decimal_is_assumed)
        return self.complete(cells, plain, rest)

    def complete(self, cells: Cells, plain: Floats, rest: np.ndarray) -> Floats:
        """From what `read_plain_numbers` gave."""
        values = np.where(np.isin(plain, self.marker_values), np.nan, plain) if self.marker_values else plain
        if len(rest):
            values[rest] = self._read_distinct(take(cells, rest))
        return values

    def typed(self, texts: pa.Array) -> list[Cell]:
        values = self.lenient_values(texts)
        cells: list[Cell] = [
            None if value != value else int(value) if self.type == "integer" and value.is_integer() else value
            for value in values.tolist()
        ]
        for row in np.flatnonzero(np.abs(values) >= LARGEST_PLAIN).tolist():
            if is_code(text := texts[row].as_py()):
                cells[row] = int(text)
            elif math.isinf(values[row]):  # a censored cell
                cells[row] = text
        return cells

    def for_request(self, table: Table, numeric: Collection[str]) -> Self:
        if is_json(table):
            option = table.metadata.options.decimal
            return replace(self, decimal=option, decimal_is_assumed=False) if option else self
        if not table.is_text and self.name not in table.metadata.marks:
            return self if self.decimal != "," else replace(self, decimal=".")
        as_trained = self.decimal if table.read_as.get("delimiter") in (self.delimiter, None) else None
        column = replace(self, decimal=decimal_mark(table, self.name, numeric, as_trained), decimal_is_assumed=False)
        if self.unit and table.is_text and (example := first_with_unit(table.examples(self.name))):
            return replace(column, prefix=example.prefix, suffix=example.suffix)
        return column

    def cells(self, values: Floats) -> list[Cell]:
        return [int(value) for value in values.tolist()] if self.type == "integer" else values.tolist()

    def texts(self, values: Floats) -> pa.Array:
        if not self.prefix and not self.suffix:
            return spell_numbers(values, self.decimal)
        start = pa.array(np.where(values < 0, f"-{self.prefix}", self.prefix), TEXT)
        digits = spell_numbers(np.abs(values), self.decimal)
        return pc.binary_join_element_wise(start, digits, pa.scalar(self.suffix, TEXT), EMPTY)
