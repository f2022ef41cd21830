"""Tells what kind of file some bytes are, and reads it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from imputo.errors import InvalidInputError
from imputo.tables.csv_file import CsvLayout, read_csv
from imputo.tables.parquet_file import MAGIC, read_parquet
from imputo.tables.table import ReadOptions, Table

_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[{\]])')
_OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF",
}


@dataclass(frozen=True)
class Source:
    """A table, and what its file's own format needs to write it back."""

    table: Table
    layout: CsvLayout | None = None
    arrow: pa.Table | None = None


def looks_like_json(content: bytes) -> bool:
    return bool(_JSON_START.match(content))


def read_file(content: bytes, options: ReadOptions, known: Collection[str] = ()) -> Source:
    if not content.strip():
        raise InvalidInputError('There is no table. Send a CSV or Parquet file, or JSON such as {"rows": [{"a": 1}]}.')
    if content.startswith(MAGIC) and (content.endswith(MAGIC) or content[4:5] == b"\x15"):
        table, arrow = read_parquet(content)
        return Source(table, arrow=arrow)
    for magic, kind in _OTHER_FORMATS.items():
        if content.startswith(magic):
            raise InvalidInputError(f"The file is {kind}. Save the table as CSV or Parquet.")
    table, layout = read_csv(content, options, known)
    return Source(table, layout=layout)


def read_path(path: Path, options: ReadOptions | None = None, known: Collection[str] = ()) -> Table:
    return read_file(path.read_bytes(), options or ReadOptions(), known).table
