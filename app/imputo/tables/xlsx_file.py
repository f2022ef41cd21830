"""Reads one sheet of an Excel workbook, by the values that were saved for its cells."""

import errno
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from typing import IO, Any

import openpyxl
from openpyxl.utils import range_boundaries

from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted
from imputo.tables import headers
from imputo.tables.cells import Cell, Cells, folded, key_of
from imputo.tables.grid import Grid, Numbered, is_empty, skipped_notices
from imputo.tables.layouts import XlsxLayout
from imputo.tables.limits import LONGEST_CELL, TOO_LONG, check_size, check_unpacked
from imputo.tables.read_options import ReadOptions
from imputo.tables.table import Heading, Keep

MOST_SHEET_ROWS = 1_048_576
MOST_LOADED_BYTES = 2**28  # of the parts beside the sheets, which are read whole
_UNSAVED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f(?:[^<>]*/>|[^<>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]{1,3}[0-9]{1,7}:[A-Z]{1,3}[0-9]{1,7})"')
# What openpyxl and its parsers raise for a damaged workbook.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    SyntaxError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
    AttributeError,
    OverflowError,
    OSError,
)

# They tell of extensions and styles that play no part here.
warnings.filterwarnings("ignore", module="openpyxl")


@dataclass
class _Markup:
    """What a sheet's values do not show."""

    formulas: bool = False
    merged: dict[int, list[tuple[int, int]]] = field(default_factory=dict)  # by top row: column, and last row


def _read_markup(archive: zipfile.ZipFile, path: str) -> _Markup:
    markup, tail = _Markup(), b""
    with archive.open(path) as part:
        while block := part.read(2**22):
            text, tail = tail + block, block[-10_000:]
            if b"</f>" in text:
                markup.formulas = True
                if unsaved := _UNSAVED.search(text):
                    raise InvalidInputError(
                        f"Cell {unsaved[1].decode()} has a formula without a saved value. Open the workbook in a "
                        "spreadsheet program and save it."
                    )
            for left, top, right, bottom in (range_boundaries(found.decode()) for found in _MERGED.findall(text)):
                if left == right:
                    markup.merged.setdefault(top, []).append((left - 1, bottom))
    return markup


def _plain(cell: Any) -> Cell:
    value = cell.value
    if type(value) is int and re.fullmatch("0{2,30}", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a code, shown with its leading zeros
    if isinstance(value, datetime):
        value = (value + timedelta(milliseconds=500)).replace(microsecond=0) if value.year < 9999 else value
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, str) and len(value) > LONGEST_CELL:
        raise TooLargeError(f"Cell {cell.coordinate} {TOO_LONG}")
    return str(value) if isinstance(value, date | time | timedelta) else value


def _records(sheet: Any, markup: _Markup) -> Iterator[Numbered]:
    """Without the empty cells at the end of a row. Cells merged down a column all have its value."""
    sheet.reset_dimensions()  # some programs save a wrong size, which would cut rows off
    spanning: dict[int, tuple[Cell, int]] = {}
    size = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if line > MOST_SHEET_ROWS:
            raise ValueError("a row lies beyond the end of a sheet")
        record = [None if cell.value is None else _plain(cell) for cell in cells]
        spanning = {at: span for at, span in spanning.items() if span[1] >= line}
        for at, (value, _) in spanning.items():
            record += [None] * (at + 1 - len(record))
            record[at] = value
        spanning |= {at: (record[at], last) for at, last in markup.merged.get(line, ()) if at < len(record)}
        while record and record[-1] is None:
            record.pop()
        check_size(0, len(record))
        check_unpacked(size := size + sum(len(cell) for cell in record if type(cell) is str))  # a text is saved once
        yield line, [] if is_empty(record) else record


def _texts(record: list[Cell], width: int = 0) -> list[str]:
    return [cell if isinstance(cell, str) else key_of(cell) for cell in record] + [""] * (width - len(record))


def _choose_sheet(sheets: list[Any], wanted: str | None, known: Collection[str], notices: list[Notice]) -> Any:
    """The one with most of the model's columns, or else the first that looks like a table and not like notes."""
    if wanted is not None:
        if found := [sheet for sheet in sheets if folded(sheet.title) == folded(wanted)]:
            return found[0]
        titles = [sheet.title for sheet in sheets]
        raise InvalidInputError(f"The workbook has no sheet {quoted(wanted)}. Its sheets are {quoted(titles)}.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(visible) == 1:
        return visible[0]
    tops = [[_texts(cells) for _, cells in islice(_records(sheet, _Markup()), 50) if cells] for sheet in visible]
    sizes, names = [sum(map(len, top)) for top in tops], set(map(folded, known))
    scores = [
        (len(names.intersection(map(folded, chain(*top)))), size >= max(sizes) / 4)
        for top, size in zip(tops, sizes, strict=True)
    ]
    chosen = visible[scores.index(max(scores))]
    if others := [sheet.title for sheet, size in zip(visible, sizes, strict=True) if size and sheet is not chosen]:
        message = f"The sheet {quoted(chosen.title)} was read, and not {quoted(others)}. Set sheet to choose."
        notices.append(Notice("other_sheets", None, message))
    return chosen


def _split(cells: list[Cell], width: int) -> list[Cells]:
    return [cells[position::width] for position in range(width)]


def _read_sheet(sheet: Any, markup: _Markup, options: ReadOptions, known: Collection[str], keep: Keep) -> Heading:
    records = islice(_records(sheet, markup), options.skip_lines or 0, None)
    head, filled = list[Numbered](), list[Numbered]()
    for numbered in records:
        head.append(numbered)
        filled += [numbered] if numbered[1] else []
        if len(filled) == headers.SAMPLE_RECORDS:
            break
    if not filled:
        raise InvalidInputError(f"The sheet {quoted(sheet.title)} holds no table. Set sheet to choose another.")
    width = max(len(record) for _, record in filled)
    top = [_texts(record, width) for _, record in filled]
    first = headers.find_start(top, known) if options.skip_lines is None else 0
    has_header = headers.has_header(top[first:], known) if options.header is None else options.header
    start = filled[first][0]
    below = chain((numbered for numbered in head if numbered[0] >= start + has_header), records)
    grid = Grid(top[first] if has_header else None, width, options, "Row", None)
    grid.read(((line, cells and cells + [None] * (width - len(cells))) for line, cells in below), _split, keep)

    first_row = start + has_header + len(grid.below_header)
    last_row = first_row + grid.row_count
    skipped = [line for count, line in enumerate(grid.skipped_lines) if line < last_row + count]
    notices = [*skipped_notices(" ".join(" ".join(chain(*top[:first])).split()), options), *grid.notices]
    if skipped and not options.empty_rows:
        message = f"{len(skipped)} empty rows, the first being row {skipped[0]}, are left as they are."
        notices.append(Notice("empty_rows", None, f"{message} To fill them, set empty_rows to 'gaps'."))
    layout = XlsxLayout(sheet.title, grid.names, start if has_header else None, first_row, skipped, markup.formulas)
    read_as = {"format": "xlsx", "sheet": sheet.title, "header": has_header, "skip_lines": start - 1}
    return Heading(grid.table_names(known), read_as, notices, layout)


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # the disk's fault, and not the file's
            raise
        raise InvalidInputError(f"The workbook cannot be read ({quoted(error)}). Save it again as xlsx.") from error


def read_xlsx(file: IO[bytes], options: ReadOptions, known: Collection[str], keep: Keep) -> Heading:
    with refusing_damage():
        archive = zipfile.ZipFile(file)
        if not any(name.endswith("workbook.xml") for name in archive.namelist()):
            raise InvalidInputError("The file is a zip archive and no xlsx workbook. Send the table as CSV or xlsx.")
        check_unpacked(sum(part.file_size for part in archive.infolist()))
        if (
            sum(part.file_size for part in archive.infolist() if "/worksheets/" not in part.filename)
            > MOST_LOADED_BYTES
        ):
            raise TooLargeError("The workbook's texts unpack to over 256 MiB, which is the limit. Save it as CSV.")
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        notices: list[Notice] = []
        sheet = _choose_sheet(workbook.worksheets, options.sheet, known, notices)
        heading = _read_sheet(sheet, _read_markup(archive, sheet._worksheet_path), options, known, keep)
    heading.notices[:0] = notices
    return heading
