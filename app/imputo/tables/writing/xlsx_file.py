"""Writes xlsx: the workbook that was sent, with its gaps filled, or else a new one. Text never becomes a formula."""

import io
import json
import zipfile
from datetime import datetime, timedelta
from itertools import count
from typing import IO, Any

import numpy as np
import openpyxl
from openpyxl.cell import MergedCell, WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted
from imputo.tables.cells import Cell, is_null
from imputo.tables.date_column import DateColumn
from imputo.tables.layouts import XlsxLayout
from imputo.tables.writing.sheet import Block, Patch, Sheet
from imputo.tables.xlsx_file import MOST_SHEET_ROWS, refusing_damage

LONGEST_TEXT = 32_767
MOST_KEPT_BYTES = 2**26  # of a workbook's XML; loading it to change it takes about ten times that in memory


def _put(cell: Any, value: Cell) -> Any:
    if isinstance(value, list | dict) or (type(value) is int and abs(value) >= 10**15):
        value = json.dumps(value)  # Excel would round a long integer
    if isinstance(value, str) and (len(value) > LONGEST_TEXT or ILLEGAL_CHARACTERS_RE.search(value)):
        raise InvalidInputError(f"xlsx cannot hold {quoted(value)}: it is too long, or has control codes. Ask for CSV.")
    if isinstance(value, float) and np.isfinite(value):
        cell.value, cell.data_type = repr(value), "n"  # openpyxl would write 16 digits, and a float can need 17
    else:
        cell.value = None if is_null(value) else repr(value) if isinstance(value, float) else value
        cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
    return cell


def _write_new(sheet: Sheet, sink: IO[bytes]) -> None:
    if sheet.row_count >= MOST_SHEET_ROWS:
        raise TooLargeError(f"A sheet holds {MOST_SHEET_ROWS:,} rows, and the answer has more. Ask for CSV or Parquet.")
    workbook = openpyxl.Workbook(write_only=True)
    page = workbook.create_sheet("filled")
    try:
        page.append([_put(WriteOnlyCell(page), name) for name in (*sheet.before, *sheet.names, *sheet.after)])
        for block in sheet.blocks():
            for row in zip(*sheet.all_cells(block).values(), strict=True):
                page.append([_put(WriteOnlyCell(page), value) for value in row])
    finally:
        workbook.save(sink)  # which also removes the sheet's temporary file


class _Patcher:
    def __init__(self, sheet: Sheet, layout: XlsxLayout, page: Any) -> None:
        self.sheet, self.page = sheet, page
        skipped = set(layout.skipped_rows)
        lines = (line for line in count(layout.first_row) if line not in skipped)
        self.lines = np.fromiter(lines, np.intp, sheet.table.row_count)
        added = [*sheet.absent, *sheet.after]
        self.positions = {name: position for position, name in enumerate([*layout.names, *added], 1)}
        if layout.header_row:
            for name in added:
                self._put(layout.header_row, name, name)
        self.examples = {name: self._example(name) for name in sheet.known if name in self.positions}

    def _put(self, line: int, name: str, value: Cell) -> Any:
        if isinstance(self.page.cell(line, self.positions[name]), MergedCell):
            place = self.page.cell(line, self.positions[name]).coordinate
            self.page.unmerge_cells(str(next(cells for cells in self.page.merged_cells.ranges if place in cells)))
        return _put(self.page.cell(line, self.positions[name]), value)

    def _example(self, name: str) -> Any:
        """The column's first observed cell."""
        cells = self.sheet.table.head.columns.get(name, [])
        row = next((row for row, cell in enumerate(cells) if not self.sheet.known[name].is_gap(cell)), None)
        return None if row is None else self.page.cell(int(self.lines[row]), self.positions[name])

    def _fills(self, name: str, patch: Patch) -> list[Any]:
        column, example = self.sheet.known[name], self.examples[name]
        if not isinstance(column, DateColumn) or (example is not None and not example.is_date):
            return patch.cells(column)
        seconds = column.in_seconds(np.nan_to_num(patch.values)).tolist()
        moments = (datetime(1970, 1, 1) + timedelta(seconds=second) for second in seconds)
        shown = (moment.time() if column.spelling.is_time_of_day else moment for moment in moments)
        return [None if is_null(value) else moment for value, moment in zip(patch.values, shown, strict=True)]

    def patch(self, block: Block) -> None:
        lines = self.lines[block.table.first_row :]
        for name, patch in block.patches.items():
            for line, fill in zip(lines[patch.rows].tolist(), self._fills(name, patch), strict=True):
                cell = self._put(line, name, fill)
                if self.examples[name] is not None:
                    cell.number_format = self.examples[name].number_format
        for name, values in block.after.items():
            for row in np.flatnonzero(~np.isnan(values)).tolist():
                self._put(int(lines[row]), name, float(values[row]))


def _write_patched(sheet: Sheet, layout: XlsxLayout, sent: bytes, sink: IO[bytes]) -> None:
    # With formulas kept, their values would be lost, and any program but a spreadsheet would see new gaps.
    with refusing_damage():
        workbook = openpyxl.load_workbook(io.BytesIO(sent), data_only=True, keep_links=False)
    for page in workbook.worksheets:
        for cell in page._cells.values():
            if cell.data_type == "n" and cell.value is not None:
                cell.value, cell.data_type = repr(cell.value), "n"
    patcher = _Patcher(sheet, layout, workbook[layout.sheet])
    for block in sheet.blocks():
        patcher.patch(block)
    workbook.save(sink)
    if layout.formulas:
        sheet.notices.append(Notice("formulas_replaced", None, "The answer has the values of formulas in their place."))


def write_xlsx(sheet: Sheet, sink: IO[bytes]) -> None:
    layout, sent = sheet.table.heading.layout, sheet.table.workbook
    if sent and isinstance(layout, XlsxLayout) and not sheet.before:
        if sum(p.file_size for p in zipfile.ZipFile(io.BytesIO(sent)).infolist()) <= MOST_KEPT_BYTES:
            return _write_patched(sheet, layout, sent, sink)
        sheet.notices.append(
            Notice("new_workbook", None, "The workbook is too large to keep. This has the table alone.")
        )
    return _write_new(sheet, sink)
