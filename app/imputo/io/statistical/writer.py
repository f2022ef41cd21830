"""Writes sav and dta. A table that came in the same format keeps its saved values and its dictionary."""

import json
import re
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import numpy as np

from imputo.array_types import Floats
from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted
from imputo.io.isolation import ParserError, isolated
from imputo.io.sheet import Block, Patch, Sheet
from imputo.io.sources import sent_file
from imputo.io.statistical.dates import Kind, clock_of, usual_clock
from imputo.io.statistical.parser import Change, Variable, dictionary_and_rows, write
from imputo.io.statistical.reader import PROGRAMS, library_encoding, refusing_damage
from imputo.parsing.date_column import DateColumn
from imputo.parsing.dates import SECONDS_IN_DAY
from imputo.tables.cells import Cell, as_list, folded, is_null, key_of, take
from imputo.tables.limits import MOST_STATISTICAL_CELLS

MOST_SECONDS = 1200
LARGEST_EXACT = 2**53
# What SPSS's multiple imputation and Stata's `mi import ice` call the columns of the long form.
_LONG_FORM = {"sav": {".imp": "Imputation_", ".id": "Row_"}, "dta": {".imp": "_mj", ".id": "_mi"}}
_LONGEST_NAME = {"sav": 64, "dta": 32}  # in bytes
_RESERVED = {
    "sav": re.compile("(?i)ALL|AND|BY|EQ|GE|GT|LE|LT|NE|NOT|OR|TO|WITH"),
    "dta": re.compile(
        r"_(?:all|b|coef|cons|n|N|pi|pred|rc|skip)|byte|double|float|if|in|int|long|str[L\d]\d*|using|with"
    ),
}


def _legal_name(name: str, form: str, taken: set[str]) -> str:
    """The nearest that the program allows and that is free. `taken` is in lower case."""
    legal = re.sub(r"[^\w.@#$]" if form == "sav" else r"\W", "_", _LONG_FORM[form].get(name, name))
    if not (legal[0].isalpha() or (legal[0] == "_" and form == "dta")) or _RESERVED[form].fullmatch(legal):
        legal = f"v{legal}"
    stem = legal.removesuffix("_certainty")
    endings = (f"{number or ''}{legal[len(stem) :]}" for number in range(len(taken) + 1))
    names = (stem.encode()[: _LONGEST_NAME[form] - len(end)].decode(errors="ignore") + end for end in endings)
    return next(free for free in names if free.lower() not in taken)


def _seconds(column: DateColumn, patch: Patch) -> Floats:
    return np.where(np.isnan(patch.values), np.nan, column.in_seconds(np.nan_to_num(patch.values)))


def _is_number(cell: Cell) -> bool:
    return cell is None or isinstance(cell, float) or (isinstance(cell, int) and abs(cell) <= LARGEST_EXACT)


def _text(cell: Cell) -> str:
    return "" if is_null(cell) else cell if isinstance(cell, str) else json.dumps(cell)


class _Writer:
    def __init__(self, sheet: Sheet, form: str, sent: list[Variable]) -> None:
        self.sheet, self.form = sheet, form
        self.sent = dict(zip(sheet.table.columns, sent, strict=True)) if sent else {}

    def _code(self, variable: Variable, fill: Cell) -> float:
        """A model that learned from another format may fill with a label."""
        codes = (code for code, label in variable.value_labels.items() if folded(label) == folded(fill))
        try:
            return float(next(codes, fill))
        except ValueError:
            raise InvalidInputError(
                f"The fill {quoted(fill)} is no number and no value label of the numeric variable "
                f"{quoted(variable.name)}. Train the model on a file with these codes, or ask for CSV."
            ) from None

    def _fills(self, name: str, patch: Patch) -> list[Any]:
        variable, column = self.sent[name], self.sheet.known[name]
        if variable.is_text:
            return [fill if isinstance(fill, str) else key_of(fill) for fill in patch.cells(column)]
        if isinstance(column, DateColumn) and (clock := clock_of(self.form, variable.display_format)):
            return clock.ticks(_seconds(column, patch)).tolist()
        return [self._code(variable, fill) if isinstance(fill, str) else fill for fill in patch.cells(column)]

    def _patched(self, block: Block, name: str) -> tuple[Any, Any]:
        """The rows and values that change in a variable that was sent."""
        patch = block.patches.get(name, Patch(np.empty(0, np.intp), np.empty(0)))
        if not len(patch.rows):
            return patch.rows, patch.values
        if not self.sheet.before:  # a gap that stays keeps its reason, such as .a
            was_null = np.array(list(map(is_null, as_list(take(block.table.columns[name], patch.rows)))))
            changes = ~(was_null & np.isnan(patch.values))
            patch = Patch(patch.rows[changes], patch.values[changes])
        return patch.rows, np.array(self._fills(name, patch), dtype=object if self.sent[name].is_text else float)

    def _new_format(self, name: str) -> str:
        if not isinstance(column := self.sheet.known.get(name), DateColumn):
            return ""
        kind: Kind = "datetime" if re.search("%-?[HI]", column.spelling.pattern) else "date"
        kind = "datetime" if column.seconds_in_unit < SECONDS_IN_DAY else kind
        return usual_clock(self.form, "time" if column.spelling.is_time_of_day else kind).usual_format

    def _new_values(self, block: Block, name: str) -> Any:
        if name in block.before or name in block.after:
            return {**block.before, **block.after}[name].astype(float)
        column, clock = self.sheet.known.get(name), clock_of(self.form, self._new_format(name))
        if not isinstance(column, DateColumn) or not clock:
            return np.fromiter(self.sheet.filled_cells(block, name), object, block.table.row_count)
        cells = block.table.columns.get(name, [None] * block.table.row_count)
        seconds = replace(column, seconds_in_unit=1).lenient_values(cells)
        if patch := block.patches.get(name):
            seconds[patch.rows] = _seconds(column, patch)
        return clock.ticks(seconds)

    def _new_variable(self, name: str, cells: Any) -> Change:
        if cells.dtype == object and not all(map(_is_number, cells)):
            return Change(Variable(name, "string"), slice(None), list(map(_text, cells)))
        numbers, shown = cells.astype(float), self._new_format(name)
        is_whole = not shown and name not in self.sheet.after and not (numbers % 1 > 0).any()
        return Change(Variable(name, "int32" if is_whole else "double", shown), slice(None), numbers)

    def changes(self) -> dict[str, Change]:
        names = [*self.sheet.before, *self.sheet.names, *self.sheet.after]
        rows, values = ({name: [np.empty(0, kind)] for name in names} for kind in (np.intp, float))
        start = 0
        for block in self.sheet.blocks():
            for name in names:
                if name in self.sent:
                    changed_rows, fills = self._patched(block, name)
                    rows[name].append(start + changed_rows)
                    values[name].append(fills)
                else:
                    values[name].append(self._new_values(block, name))
            start += block.table.row_count
        return {
            name: Change(self.sent[name], np.concatenate(rows[name]), np.concatenate(values.pop(name)))
            if name in self.sent
            else self._new_variable(name, np.concatenate(values.pop(name)))
            for name in names
        }


def _with_legal_names(sheet: Sheet, changes: dict[str, Change], form: str) -> dict[str, Change]:
    """A variable that must change its name has the old one as its label, if it has no other."""
    legal = {name: name for name in changes if _legal_name(name, form, set()) == name}
    if form == "sav":  # which does not tell capitals from small letters
        legal = {name: name for name in {name.lower(): name for name in reversed(legal)}.values()}
    taken, renamed = {name.lower() for name in legal}, []
    for name in [name for name in changes if name not in legal]:
        legal[name] = _legal_name(name, form, taken)
        taken.add(legal[name].lower())
        if name not in sheet.before:
            changes[name].variable.label = changes[name].variable.label or name[:80]
            renamed.append(name)
    if renamed:
        message = (
            f"{PROGRAMS[form]} does not allow every column's name, so these were changed: "
            f"{quoted(renamed[0])} is {quoted(legal[renamed[0]])}."
        )
        sheet.notices.append(Notice("renamed_columns", None, message))
    return {legal[name]: change for name, change in changes.items()}


def _warn_of_hidden_fills(sheet: Sheet, changes: dict[str, Change]) -> None:
    for name, change in changes.items():
        if change.variable.missing_ranges and (hidden := sum(map(change.variable.is_missing, change.values.tolist()))):
            message = f"{hidden:,} fills equal a value that the file declares as missing, so SPSS shows them as gaps."
            sheet.notices.append(Notice("fill_is_missing_code", name, message))


def write_statistical(sheet: Sheet, form: str, sink: IO[bytes]) -> None:
    if sheet.row_count * (len(sheet.before) + len(sheet.names) + len(sheet.after)) > MOST_STATISTICAL_CELLS:
        raise TooLargeError(
            f"A {form} file of over {MOST_STATISTICAL_CELLS:,} cells is not written. Ask for Parquet or CSV."
        )
    with sent_file(sheet.table, form) as source, NamedTemporaryFile() as target:
        sent, encoding = [], library_encoding(sheet.table.metadata.options) if source else None
        if source:
            with refusing_damage(form), closing(isolated(dictionary_and_rows, source, form, encoding)) as pieces:
                sent = next(pieces).variables
        changes = _Writer(sheet, form, sent).changes()
        _warn_of_hidden_fills(sheet, changes)
        arguments = (
            Path(target.name),
            form,
            source,
            encoding,
            sheet.row_count,
            _with_legal_names(sheet, changes, form),
        )
        try:
            list(isolated(write, *arguments, seconds=MOST_SECONDS))
        except ParserError as error:
            raise InvalidInputError(f"The table cannot be written as {form} ({error}). Ask for CSV.") from error
        shutil.copyfileobj(target, sink)
