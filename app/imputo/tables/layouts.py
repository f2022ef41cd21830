"""What it takes to write a table back the way that its file was."""

from dataclasses import dataclass, field
from typing import Literal

from imputo.tables.cells import Cell


@dataclass
class CsvLayout:
    kind: Literal["csv"] = "csv"
    delimiter: str = ","
    spaced: bool = False  # a space stands between the delimiter and a quote
    encoding: str = "utf-8"
    byte_order_mark: bool = False
    newline: str = "\r\n"
    names: list[str] = field(default_factory=list)  # also of the unnamed empty columns that the table leaves out
    quoted: list[str] = field(default_factory=list)  # columns whose cells are quoted, needed or not
    never_quoted: list[str] = field(default_factory=list)  # gaps that stand bare in those columns, as R's NA does
    row_end: str = ""  # delimiters that the rows have and the header lacks
    # These are the file's own text.
    above: str = ""
    header: str | None = None
    below_header: str = ""
    footer: str = ""


@dataclass
class XlsxLayout:
    """Rows and columns count from 1."""

    sheet: str
    names: list[str]
    header_row: int | None
    first_row: int
    skipped_rows: list[int]
    formulas: bool
    kind: Literal["xlsx"] = "xlsx"


@dataclass
class ParquetLayout:
    schema: str  # Arrow's serialisation, in base64
    levels: dict[str, list[Cell]]  # of dictionary columns
    kind: Literal["parquet"] = "parquet"


Layout = CsvLayout | XlsxLayout | ParquetLayout
