"""Fills a table of any size into a file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from imputo.errors import Notice
from imputo.imputer.model import Imputer
from imputo.imputer.request import FillOptions
from imputo.tables.csv_file import CsvLayout
from imputo.tables.files import Source
from imputo.tables.table import Table
from imputo.tables.writing import write_csv, write_parquet


class BulkOptions(FillOptions):
    format: Literal["csv", "parquet"] | None = Field(None, description="Of the result.")
    certainty: bool = Field(False, description="Adds COLUMN_certainty columns.")


@dataclass(frozen=True)
class Written:
    seed: int
    row_count: int
    media_type: str
    suffix: str
    notices: list[Notice]


def fill_into(
    imputer: Imputer, table: Table, target: Path, options: BulkOptions, report: Callable[[float], None] = lambda _: None
) -> Written:
    result = imputer.impute(table, options)
    layout = CsvLayout(table.read_as["delimiter"]) if table.is_text else None
    sheet = result.sheet(Source(table, layout), options.certainty, options.row_offset + 1)
    suffix = options.format or ("csv" if table.is_text else "parquet")
    target.write_bytes(write_csv(sheet)[0] if suffix == "csv" else write_parquet(sheet))
    report(1.0)
    media_type = "text/csv; charset=utf-8" if suffix == "csv" else "application/vnd.apache.parquet"
    return Written(result.seed, table.row_count, media_type, suffix, result.notices + sheet.notices)
