"""Tells what kind of file a table is in, and reads it."""

import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Callable, Collection
from functools import partial
from typing import IO

from imputo.errors import InvalidInputError, TooLargeError
from imputo.io.csv.reader import read_csv
from imputo.io.excel.xls_reader import OLE_MAGIC, read_xls
from imputo.io.excel.xlsx_reader import read_xlsx
from imputo.io.grids.stray_rows import refuse_stray_rows
from imputo.io.json.reader import decode_body, read_json, table_from_rows
from imputo.io.parquet.reader import MAGIC, read_parquet
from imputo.io.sources import is_needed
from imputo.io.statistical.reader import read_statistical, statistical_format
from imputo.io.text import open_text
from imputo.parsing.marks import add_evidence, only_mark
from imputo.tables.cells import concatenate
from imputo.tables.limits import (
    MOST_ROWS,
    MOST_SKIPPED_LINES,
    check_request_bytes,
    check_request_size,
    check_size,
    check_unpacked,
)
from imputo.tables.read_options import DETECT, ReadOptions
from imputo.tables.table import Chunk, Keep, MarkEvidence, SourceMetadata, Table

_JSON_START = re.compile(r'\s*(?://.*\s*|```.*\s*)?(?:\{\s*["}]|\[\s*[{\]\[])')
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_OTHER_FORMATS = {
    b"**COMPRESSED**": "a SAS CPORT file, which only SAS reads",
    b"%PDF-": "a PDF",
    b"ARROW1": "an Arrow or Feather file",
    b"SQLite format 3": "a database",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    _GZIP: "compressed twice",
}
_CELL_OPTIONS = ("decimal", "day_first", "gap_markers")  # which can also follow the rows of a JSON body
_SHOWN_OPTIONS = (*_CELL_OPTIONS, "skip_after_header", "skip_footer", "empty_rows")


def _unpack(file: IO[bytes], into: IO[bytes], check: Callable[[int], None]) -> None:
    try:
        with gzip.open(file) as packed:
            while block := packed.read(2**22):
                check(into.tell() + len(block))
                into.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInputError(f"The gzip file is damaged ({error}). Compress it again.") from error
    into.seek(0)


def _check_line_count(file: IO[bytes]) -> None:
    """Counting takes a hundredth of the time that reading up to the limit would."""
    file.seek(0)
    lines = 0
    while block := file.read(2**22):
        if (lines := lines + block.count(b"\n")) > MOST_ROWS + MOST_SKIPPED_LINES:
            raise TooLargeError(f"The file has over {MOST_ROWS:,} lines, which is the limit. Send it in parts.")


def _read_by_format(file: IO[bytes], options: ReadOptions, known: Collection[str], keep: Keep) -> SourceMetadata:
    start = file.read(1000)
    file.seek(0)
    form = options.format
    if len(start) < 1000 and not start.strip():
        raise InvalidInputError('There is no table. Send a file, or JSON such as {"rows": [{"a": 1}]}.')
    if form == "parquet" or (not form and start.startswith(MAGIC) and start[4:5] in b"\x15"):
        return read_parquet(file, keep)
    if form == "xlsx" or (not form and start.startswith(_ZIP)):
        return read_xlsx(file, options, known, keep)
    if form == "xls" or (not form and start.startswith(OLE_MAGIC)):
        return read_xls(file, options, known, keep)
    if (statistical := form or statistical_format(start)) in ("sav", "dta", "sas"):
        return read_statistical(file, statistical, options, keep)
    if not form and start.startswith(tuple(_OTHER_FORMATS)):
        kind = next(kind for magic, kind in _OTHER_FORMATS.items() if start.startswith(magic))
        raise InvalidInputError(f"The file is {kind}. Save the table as CSV, xlsx, Parquet or JSON.")
    with open_text(file, options.encoding) as text:
        if form in ("json", "jsonl") or (not form and _JSON_START.match(text.rewind().read(1000))):
            return read_json(text, form, keep)
        _check_line_count(file)
        return read_csv(text, options, known, keep)


def _settle_cell_options(metadata: SourceMetadata, options: ReadOptions) -> None:
    if in_body := {name: metadata.fields.pop(name) for name in _CELL_OPTIONS if name in metadata.fields}:
        options = ReadOptions.model_validate(options.model_dump(exclude_unset=True) | in_body)
    if metadata.marks and (mark := only_mark(metadata.marks.values())):
        metadata.read_as["decimal"] = mark
    if not options.model_fields_set.isdisjoint(_SHOWN_OPTIONS):
        for name in _SHOWN_OPTIONS:
            if (value := getattr(options, name)) not in (None, []):
                metadata.read_as[name] = value
    metadata.options = options


def read_chunks(
    file: IO[bytes], options: ReadOptions, known: Collection[str], keep: Keep, *, is_request: bool = False
) -> SourceMetadata:
    """Hands the rows to `keep`, a chunk at a time. `known` holds the names that a model expects.

    A request is refused as soon as it proves too large to answer.
    """
    marks, names, row_count, size = dict[str, MarkEvidence](), set[str](), 0, 0

    def count(chunk: Chunk) -> None:
        nonlocal row_count, size
        names.update(chunk.columns)
        check_size(row_count := row_count + chunk.row_count, len(names))
        if is_request:
            check_request_size(row_count, len(names))
            size += sum(cells.nbytes for cells in chunk.columns.values() if not isinstance(cells, list))
            check_request_bytes(size)
        keep(chunk)
        add_evidence(marks, chunk.columns)

    is_packed = file.read(2) == _GZIP
    file.seek(0)
    if is_packed:
        with tempfile.TemporaryFile() as unpacked:
            _unpack(file, unpacked, check_request_bytes if is_request else check_unpacked)
            metadata = _read_by_format(unpacked, options, known, count)
        metadata.read_as["compression"] = "gzip"
    else:
        metadata = _read_by_format(file, options, known, count)
    metadata.marks = marks
    _settle_cell_options(metadata, options)
    return metadata


def read_short_json(content: bytes, options: ReadOptions) -> Table | None:
    """Gives what `read_file` would in a fraction of its time, if this is a faultless object with rows, in UTF-8."""
    try:
        body = decode_body(content.decode())
    except UnicodeDecodeError:
        return None
    if body is None:
        return None
    table = table_from_rows(body.pop("rows"))
    table.metadata.fields = body
    _settle_cell_options(table.metadata, options)
    return table


def read_file(
    file: IO[bytes], options: ReadOptions = DETECT, known: Collection[str] = (), *, is_request: bool = False
) -> Table:
    """Into memory."""
    chunks: list[Chunk] = []
    metadata = read_chunks(file, options, known, chunks.append, is_request=is_request)
    columns = {
        name: concatenate([c.columns[name] if name in c.columns else [None] * c.row_count for c in chunks])
        for name in metadata.names
    }
    table = Table(columns, sum(chunk.row_count for chunk in chunks), metadata)
    if metadata.read_as["format"].startswith("json"):
        table.json_rows = [row for chunk in chunks for row in chunk.json_rows or ()]
    elif is_needed(metadata):
        file.seek(0)
        table.source = partial(io.BytesIO, file.read())
    refuse_stray_rows(table, unlabelled_too=not known and not is_request)
    return table
