"""Reads delimited text. Every line of the table becomes a row, or the file is refused."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, pairwise

from bs4 import UnicodeDammit

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.tables.dates import formats_that_fit
from imputo.tables.gaps import is_blank
from imputo.tables.numbers import read_number
from imputo.tables.stray_rows import refuse_stray_rows
from imputo.tables.table import ReadOptions, Table, check_names, check_size

DELIMITERS = [";", "\t", "|", ","]  # on a tie the comma loses, since it also stands in numbers and text
ENCODINGS = ["utf-8", "windows-1252", "utf-16le", "utf-16be"]  # UTF-16 only by its byte order mark
SAMPLE_RECORDS = 200
MOST_TITLE_LINES = 10
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

csv.field_size_limit(2**31 - 1)


@dataclass
class CsvLayout:
    """What it takes to write a table back the way it came."""

    delimiter: str = ","
    encoding: str = "utf-8"
    byte_order_mark: bool = False
    newline: str = "\r\n"
    preamble: str = ""
    header: list[str] | None = None
    names: list[str] | None = None  # of all columns, also the unnamed empty ones that the table leaves out


def _decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    wanted = [encoding.lower(), *ENCODINGS[2:]] if encoding else ENCODINGS
    decoded = UnicodeDammit(content, user_encodings=wanted[:-2])
    text, used = decoded.unicode_markup, decoded.original_encoding
    if not text or used not in wanted or decoded.contains_replacement_characters or "\0" in text:
        raise InvalidInputError(
            f"The file is not text in {' or '.join(wanted[:-2])}. Save it as UTF-8, or set encoding."
        )
    return text.removeprefix("\ufeff"), used


def _sample(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """The first records that hold anything, each with the index of its first line."""
    reader, records, line = csv.reader(lines, delimiter=delimiter), [], 0
    for record in reader:
        if any(cell.strip() for cell in record):
            records.append((line, record))
        if len(records) == SAMPLE_RECORDS:
            break
        line = reader.line_num
    return records


def _usual_width(records: list[tuple[int, list[str]]]) -> tuple[int, float]:
    """The commonest number of cells in a record, and the share of records that have it."""
    widths = Counter(len(record) for _, record in records if not record[0].startswith("#") or len(record) > 1)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(1, widths.total())


def _quotes_fit(lines: list[str], delimiter: str) -> bool:
    try:
        return bool(list(islice(csv.reader(lines, delimiter=delimiter, strict=True), SAMPLE_RECORDS)))
    except csv.Error:
        return False


def _find_delimiter(lines: list[str]) -> str:
    fits = {}
    for delimiter in DELIMITERS:
        width, share = _usual_width(_sample(lines, delimiter))
        if width > 1:
            fits[delimiter] = (_quotes_fit(lines, delimiter), share)
    best = max(fits, key=lambda delimiter: fits[delimiter], default=",")
    body = [line for line in lines[1:SAMPLE_RECORDS] if line.strip()]
    if best == "," and "," not in lines[0] and any("," in line for line in body) and all(map(read_number, body)):
        return ";"  # one column of numbers with decimal commas
    return best


def _is_value(text: str) -> bool:
    return bool(read_number(text)) or bool(formats_that_fit([text]))


def _find_start(records: list[tuple[int, list[str]]], known: Collection[str]) -> int:
    """Which record starts the table, below any titles and comments."""
    width, _ = _usual_width(records)
    titles = 0
    for index, (_, record) in enumerate(records):
        filled = [cell.strip() for cell in record if cell.strip()]
        if len(record) == width and any(cell in known for cell in filled) and len(filled) > (width > 2):
            return index
        if record[0].startswith("#") and (len(record) != width or len(filled) == 1) and len(record[0]) > 1:
            continue
        # A spreadsheet pads a title with empty cells, to the width of the table.
        is_short = len(filled) <= max(1, width // 3) and (len(record) < width or width > 2)
        is_title = is_short or (width == 2 and not record[-1].strip()) or (len(record) < width and len(filled) == 2)
        if width == 1 or not is_title or titles == MOST_TITLE_LINES or all(map(_is_value, filled)):
            return index
        titles += 1
    return 0


def _has_header(records: list[list[str]], known: Collection[str]) -> bool:
    first = [cell.strip() for cell in records[0]]
    if any(cell in known for cell in first):
        return True
    if known and all(re.fullmatch(r"column_\d+", name) for name in known):
        return False  # as in training
    body = [record for record in records[1:] if len(record) == len(first)]
    like_data = []
    for position, cell in enumerate(first):
        below = [record[position].strip() for record in body if not is_blank(record[position])]
        if all(map(_is_value, below)) and not is_blank(cell):
            like_data.append(_is_value(cell))
    if not like_data:
        return True
    # Years across the top, or pandas' 0, 1, 2, are names although they are numbers.
    numbers = [int(cell) for cell in first if re.fullmatch(r"[0-9]{1,4}", cell)]
    counts_up = len(numbers) == len(like_data) > 1 and all(after == before + 1 for before, after in pairwise(numbers))
    return not all(like_data) or (counts_up and (numbers[0] == 0 or numbers[0] > 1000))


def _read_records(lines: list[str], start: int, delimiter: str) -> list[list[str]]:
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, strict=True)
    records: list[list[str]] = []
    line, width, shortest = start + 1, 0, (0, 0)

    def ragged(cells: int, line: int) -> InvalidInputError:
        return InvalidInputError(
            f"Line {line} has {cells} cells, but line {start + 1} has {width}: {quoted(lines[line - 1])}. Give each "
            f"row all its cells, quote cells that hold {delimiter!r}, remove notes below the table, or set skip_lines."
        )

    try:
        for record in reader:
            if not records:
                width, shortest = len(record), (len(record), line)
            if len(record) == width:
                records.append(record)
            elif any(record[width:]):
                raise ragged(len(record), line)
            elif width == 1 or any(cell.strip() for cell in record):  # with one column, an empty line is a gap
                records.append((record + [""] * width)[:width])
                shortest = min(shortest, (max(1, len(record)), line))
            check_size(len(records) - 1, width)
            line = start + reader.line_num + 1
    except csv.Error as error:
        message = f"Line {line} has a stray or unclosed quote ({error}). Double each quote inside a cell."
        raise InvalidInputError(message) from error
    # A short row could lack any of its cells, unless the columns past its end are empty in every row.
    if shortest[0] < width and any(any(record[shortest[0] :]) for record in records[1:]):
        raise ragged(*shortest)
    return records


def _notices(layout: CsvLayout, options: ReadOptions, records: list[list[str]]) -> list[Notice]:
    notices = []
    if layout.encoding == "windows-1252" and not options.encoding:
        notices.append(
            Notice("encoding", None, "The file was read as Windows-1252. If letters look wrong, set encoding.")
        )
    if layout.preamble.strip() and options.skip_lines is None:
        message = f"Lines above the table were skipped: {quoted(layout.preamble)}. Set skip_lines to change that."
        notices.append(Notice("skipped_lines", None, message))
    if layout.header is None and options.header is None:
        message = "The first row looks like data, so columns are named column_1 and so on. Set header to change that."
        notices.append(Notice("no_header", None, message))
    empty = [row for row, record in enumerate(records, 1) if not any(record)]
    if empty and len(records[0]) > 1:
        message = f"{len(empty)} rows hold no value, the first being row {empty[0]}. They count as rows of gaps."
        notices.append(Notice("empty_rows", None, message))
    return notices


def read_csv(content: bytes, options: ReadOptions, known: Collection[str] = ()) -> tuple[Table, CsvLayout]:
    """`known` holds the names that a model expects, which tell where the header is."""
    text, encoding = _decode(content, options.encoding)
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter = options.skip_lines or 0, options.delimiter
    if lines and (declared := re.fullmatch(r'sep=([^"\r\n])\s*', lines[0])):
        start, delimiter = max(start, 1), delimiter or declared[1]
    head = lines[start : start + 50 * SAMPLE_RECORDS]
    delimiter = delimiter or _find_delimiter(head or [""])
    sample = _sample(head, delimiter)
    if not sample:
        raise InvalidInputError("The file holds no table. Send a header row and at least one row of data.")
    first = _find_start(sample, known) if options.skip_lines is None else 0
    start += sample[first][0]
    has_header = (
        _has_header([record for _, record in sample[first:]], known) if options.header is None else options.header
    )
    records = _read_records(lines, start, delimiter)
    header = records.pop(0) if has_header else None
    names = [name.strip() or f"column_{position}" for position, name in enumerate(header or [""] * len(records[0]), 1)]
    check_names(names)
    columns = {name: [record[position] for record in records] for position, name in enumerate(names)}
    for name, written in zip(names, header or (), strict=False):
        if not written.strip() and not any(columns[name]) and name not in known:
            del columns[name]  # a spreadsheet's margin
    refuse_stray_rows(columns)
    newline = lines[start][len(lines[start].rstrip("\r\n")) :] or "\n"
    layout = CsvLayout(
        delimiter, encoding, content.startswith(BYTE_ORDER_MARKS), newline, "".join(lines[:start]), header, names
    )
    read_as = {"format": "csv", "delimiter": delimiter, "encoding": encoding, "header": has_header, "skip_lines": start}
    if options.decimal:
        read_as["decimal"] = options.decimal
    return Table(columns, len(records), read_as, _notices(layout, options, records)), layout
