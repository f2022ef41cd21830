"""Decides what each column of a dataset is, from all its cells and from what the user declared."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from imputo.array_types import Floats
from imputo.errors import quoted
from imputo.parsing.date_column import DateColumn, match_cell
from imputo.parsing.gaps import could_be_an_answer
from imputo.parsing.numbers import FLAGS_LIKE_UNITS, is_censored, is_code, read_number, without_limit
from imputo.schema.detection.codes import are_codes
from imputo.schema.detection.identifiers import could_be_day_numbers, is_key, names_a_time, numbers_the_rows
from imputo.schema.detection.screening import screened
from imputo.schema.detection.typed_columns import MOST_LEVELS, PROBED_CELLS, ColumnReader, TypedColumn, is_number
from imputo.schema.options import UNDECLARED, ColumnOptions, check_declared_names
from imputo.schema.variables import MOST_CORE_LEVELS
from imputo.tables.cells import cell_at, key_of
from imputo.tables.table import PANDAS_INDEX, Table

__all__ = ["TypedColumn", "each_typed", "type_column"]

# These tell a key with very many levels from ids and free text.
MOST_LEVELS_IN_A_ROW = 0.75
STOCK_ANSWERS = 20
LONGEST_KEY = 80  # characters, on average


class _Detector(ColumnReader):
    def _is_boolean(self) -> bool:
        truths, words = self._truths(), {key_of(cell).lower() for cell in self.candidates}
        if not truths or None in truths or self.options.has_limits:
            return False
        # Beside yes and no, "unknown" is an answer. A lone F, N or 0 could be anything.
        has_third_answer = any(map(could_be_an_answer, self.signs)) and not words <= {"true", "false"}
        return not has_third_answer and (len(truths) == 2 or bool(words & {"true", "false", "yes"}))

    def _flags_have_meaning(self) -> bool:
        """As in the grades 1 and 1*, which are two categories, and in 5 d and 30 s, which are two units."""
        if not self.flagged:
            return False
        if set(self.flagged) <= FLAGS_LIKE_UNITS and np.isnan(self.plain).all():
            return True
        column = replace(self._number_column(), decimal=self.mark or ".", has_flags=True)
        values = column.lenient_values(self.cells)
        numbers = np.unique(values[np.isfinite(values)])
        return len(numbers) <= 10 and bool(np.isin(numbers, np.arange(21)).all())

    def _has_one_unit(self) -> bool:
        written = (read_number(without_limit(cell)[1]) for cell in self.candidates if isinstance(cell, str))
        return len({self.unit, *(number.unit for number in written if number)} - {""}) <= 1

    def _detected_number(self) -> TypedColumn:
        typed = self.number(None)
        if typed.column.type != "integer" or self.options.has_limits:
            if names_a_time(self.name) and not self.options.has_limits:
                self._warn_of_day_numbers(typed)
            return typed
        if numbers_the_rows(self.name, typed.values):
            self.notices.clear()
            return self.text("It numbers the rows, so it is not used. To use it, declare the type 'integer'.")
        if is_key(self.name):
            self.notices.clear()
            return self._words("Its numbers are identifiers")
        compact = np.nanmin(typed.values) >= 19_000_101 and np.nanmax(typed.values) <= 20_991_231
        if (
            compact
            and (column := self._date_column())
            and not np.isinf(seconds := column.lenient_values(self.cells)).any()
        ):
            return self._dated(column, seconds)
        if are_codes(self.name, typed.values):
            return self._codes()
        zeros = [sign for sign in sorted(self.signs - self.declared_markers) if sign.lower() in ("none", "nil")]
        if zeros and np.nanmin(typed.values) == 1:
            message = f"{quoted(zeros[0])} was read as a gap. If it means 0, write that, or list it in not_gaps."
            self._warn("ambiguous_gap_marker", message)
        self._warn_of_day_numbers(typed)
        return typed

    def _codes(self) -> TypedColumn:
        self.notices.clear()
        typed = self._words("Its numbers are codes")
        if typed.column.type == "category":
            message = (
                "Its numbers seem to be codes, so it is a category. If they are amounts, declare the type 'integer'."
            )
            self._warn("integer_codes", message)
        return typed

    def _warn_of_day_numbers(self, typed: TypedColumn) -> None:
        if typed.missing_count < len(typed.values) and could_be_day_numbers(self.name, typed.values):
            message = f"These may be a spreadsheet's day numbers. They are read and filled as {typed.column.type}s."
            self._warn("possible_dates", message)

    def _misfits(self, values: Floats, kind: str) -> tuple[float, str]:
        """The share of the observed cells that do not fit, and a sentence that names the first."""
        rows = np.flatnonzero(np.isinf(values))
        example = f"{quoted(cell_at(self.cells, rows[0]))} in row {rows[0] + 1}"
        message = f"Among its {kind}, {len(rows):,} cells are something else, such as {example}."
        return len(rows) / (~np.isnan(values)).sum(), message

    def _mixed(self, sentence: str) -> TypedColumn:
        remedy = "Correct them, or list them in gap_markers, or declare the type 'category'."
        return self.text(f"{sentence} So it is not used. {remedy}", "mixed_column", self._markers(self.signs))

    def _detected_date(self, column: DateColumn) -> TypedColumn | None:
        seconds = column.lenient_values(self.cells)
        if not np.isinf(seconds).any():
            return self._dated(column, seconds)
        first = cell_at(self.cells, int(np.isinf(seconds).argmax()))
        if column.day_first is None and np.isfinite(replace(column, day_first=True).lenient_values([first])[0]):
            message = (
                f"Dates such as {quoted(first)} could be day or month first. Until you set day_first, it is not used."
            )
            return self.text(message, "ambiguous_date")
        share, sentence = self._misfits(seconds, "dates")
        return self._mixed(sentence) if share <= 0.2 else None

    def _numbers_with_words(self) -> TypedColumn | None:
        column = replace(self._number_column(), decimal=self.mark or ".")
        values = column.complete(self.cells, self.plain.copy(), self.rest)
        numbers = np.unique(values[np.isfinite(values)])
        # A few whole numbers and a last class, such as 1, 2, 3 and >3, are categories.
        are_measured = len(numbers) > 10 or bool((numbers % 1).any())
        if (are_measured and len(numbers) > 2) or self.options.fill_censored or self.options.has_limits:
            others = [cell for cell in self.candidates if not is_number(cell)]
            if others and all(map(is_censored, others)) and self._has_one_unit():
                return self.number(None)
            column.take_limits(self.cells, values)  # The warning should name a cell that is at fault.
        if not np.isinf(values).any() or (found := self._misfits(values, "numbers"))[0] > 0.5:
            return None
        if are_measured:
            return self._mixed(found[1])
        typed = self._words()
        if typed.column.type == "category":
            self._warn("mixed_column", f"{found[1]} So it is read as a category. If they are gaps, set gap_markers.")
        return typed

    def _level_sizes(self) -> list[int]:
        """Gives the rows of each category, the largest first. Past a few thousand, spellings are not merged."""
        found, counts = self._distinct
        if len(found) <= 10 * MOST_CORE_LEVELS:
            return [group.total() for group in self._groups(self._word_markers)]
        gaps = {"", *self._word_markers}
        return sorted(
            (count for cell, count in zip(found, counts, strict=True) if key_of(cell) not in gaps), reverse=True
        )

    def _is_key(self, sizes: list[int]) -> bool:
        """Free text repeats only a few stock answers, and the rest of it is unique."""
        others = sizes[STOCK_ANSWERS:]
        lengths = [len(cell) for cell in self.candidates[:PROBED_CELLS] if isinstance(cell, str)]
        return len(others) <= MOST_LEVELS_IN_A_ROW * sum(others) and sum(lengths) <= LONGEST_KEY * len(lengths)

    def _words(self, kind: str = "It holds identifiers or free text") -> TypedColumn:
        if len(self.others) > 2 * MOST_LEVELS:  # too many to be worth counting
            levels, total, repeats = len(self.candidates), len(self.rest), False
        else:
            sizes = self._level_sizes()
            levels, total = len(sizes), sum(sizes)
            are_distinct = levels == total > 4 or levels > max(20, total / 2)
            repeats = self._is_key(sizes) if levels > MOST_CORE_LEVELS else not are_distinct
        if levels > MOST_LEVELS and (repeats or levels <= total / 2):
            return self.text(
                f"It has {levels:,} different values, and a category can have {MOST_LEVELS:,}, so it is not used. "
                "To use it, merge the rare ones."
            )
        if not repeats:
            return self.text(f"{kind}, with {levels:,} different values in {total:,} cells, so it is not used.")
        return self.category("category")

    def detected(self) -> TypedColumn:
        if self.name.startswith(PANDAS_INDEX):
            return self.text("It is the index that pandas saved, so it is not used.")
        if any(isinstance(cell, list | dict) for cell in self.candidates):
            return self.text("It holds lists or objects, so it is not used.")
        if not self.candidates and np.isnan(self.plain).all() and any(map(could_be_an_answer, self.signs)):
            return self._words()
        if self._is_boolean():
            return self.category("boolean", by_truth=True)
        probe = self.candidates[:PROBED_CELLS]
        # Beside fractions, 05 is only a padded number.
        has_codes = any(map(is_code, self.candidates)) and not (self.plain % 1 > 0).any()
        all_numbers = not has_codes and all(map(is_number, self.candidates))
        if all_numbers and not self._flags_have_meaning() and self._has_one_unit():
            return self._detected_number()
        if any(map(match_cell, probe)) and (column := self._date_column()) and (typed := self._detected_date(column)):
            return typed
        has_numbers = not np.isnan(self.plain).all() or any(map(is_number, probe))
        mixed = self._numbers_with_words() if has_numbers and not has_codes else None
        return mixed or self._words()


def type_column(table: Table, name: str, options: ColumnOptions = UNDECLARED) -> TypedColumn:
    reader = _Detector(table, name, options)
    if options.role == "ignore":
        return reader.text("Its role is 'ignore', so it is carried along and neither used nor filled.")
    kind = options.type or ("ordinal" if options.order or name in table.metadata.orders else None)
    if not kind and name in table.metadata.categories and not options.has_limits:
        kind = "category"
    return screened(reader.declared(kind) if kind else reader.detected(), reader.cells, options)


def each_typed(table: Table, declared: dict[str, ColumnOptions]) -> Iterator[TypedColumn]:
    """One at a time, so that a large table is never in memory whole."""
    check_declared_names(list(table.columns), declared)
    return (type_column(table, name, declared.get(name, UNDECLARED)) for name in table.columns)
