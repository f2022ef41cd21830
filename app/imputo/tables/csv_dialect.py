"""Tells from the first lines of a CSV file what stands between its cells, and which cells it quotes."""

import csv
import re
from itertools import islice

from imputo.tables.gaps import is_blank
from imputo.tables.headers import SAMPLE_RECORDS, Record, usual_width
from imputo.tables.numbers import read_number

DELIMITERS = [";", "\t", "|", ","]  # on a tie the comma loses, since it also stands in numbers and text


def sample(lines: list[str], delimiter: str, spaced: bool = False) -> list[tuple[int, Record]]:
    """The first records that hold anything, each with the index of its first line."""
    reader, records, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced), [], 0
    try:
        for record in reader:
            if "".join(record).strip():
                records.append((line, record))
            if len(records) == SAMPLE_RECORDS:
                break
            line = reader.line_num
    except csv.Error:
        pass  # reading the table will name the line
    return records


def is_spaced(lines: list[str], delimiter: str) -> bool:
    """Whether quoted cells follow a space, which would else make their quotes part of the text."""
    if not any(f'{delimiter} "' in line for line in lines[:SAMPLE_RECORDS]):
        return False
    return any(cell.startswith(' "') for _, record in sample(lines, delimiter) for cell in record)


def _quotes_fit(lines: list[str], delimiter: str, spaced: bool) -> bool:
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        return bool(list(islice(reader, SAMPLE_RECORDS)))
    except csv.Error as error:
        return "unexpected end" in str(error)  # the lines may end within a cell


def _has_spaces_between_numbers(lines: list[str]) -> bool:
    records = [record for _, record in sample(lines, " ")]
    width, share = usual_width(records)
    columns = zip(*records[1:], strict=False)
    numeric = sum(all(is_blank(cell) or read_number(cell) for cell in cells) and any(cells) for cells in columns)
    return width > 1 and share == 1 and numeric > 1 and not all(map(read_number, lines[1:SAMPLE_RECORDS]))


def find_delimiter(lines: list[str]) -> str:
    fits, top = {}, "".join(lines[:SAMPLE_RECORDS])
    for delimiter in (delimiter for delimiter in DELIMITERS if delimiter in top):
        spaced = is_spaced(lines, delimiter)
        width, share = usual_width([record for _, record in sample(lines, delimiter, spaced)])
        if width > 1:
            fits[delimiter] = (_quotes_fit(lines, delimiter, spaced), share)
    if not fits:
        return " " if _has_spaces_between_numbers(lines) else ","
    best = max(fits, key=lambda delimiter: fits[delimiter])
    body = [line for line in lines[1:SAMPLE_RECORDS] if not is_blank(line)]
    if best == "," and "," not in lines[0] and any("," in line for line in body) and all(map(read_number, body)):
        return ";"  # one column of numbers with decimal commas
    return best


def find_quoting(lines: list[str], delimiter: str, names: list[str]) -> tuple[list[str], list[str]]:
    """The columns whose cells all have quotes, although not all need them, and the gaps that have none there."""
    lines = lines[:SAMPLE_RECORDS]
    if not any('"' in line for line in lines):
        return [], []
    cell = re.compile(rf' ?("(?:[^"]|"")*+"|[^"{re.escape(delimiter)}]*+){re.escape(delimiter)}')
    split = (cell.findall(line.rstrip("\r\n") + delimiter) for line in lines if len(line) < 100_000)
    columns = zip(*(cells for cells in split if len(cells) == len(names)), strict=True)
    quoted, bare, has_quoted_gap = [], set[str](), False
    for name, cells in zip(names, columns, strict=False):
        plain = {cell for cell in cells if not cell.startswith('"')}
        needless = any(cell.startswith('"') and not set(cell[1:-1]) & {delimiter, '"'} for cell in cells)
        if needless and all(map(is_blank, plain)):
            quoted.append(name)
            bare |= plain
            has_quoted_gap |= '""' in cells
    return quoted, sorted(bare if has_quoted_gap or len(quoted) == len(names) else bare | {""})
