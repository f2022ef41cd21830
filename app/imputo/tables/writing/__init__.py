"""Writes a table back with its fills."""

from typing import IO

from imputo.tables.read_options import Format
from imputo.tables.writing.csv_file import write_csv
from imputo.tables.writing.json_file import write_json
from imputo.tables.writing.parquet_file import write_parquet
from imputo.tables.writing.sheet import Sheet
from imputo.tables.writing.xlsx_file import write_xlsx

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": "application/x-ndjson",
}


def write_sheet(sheet: Sheet, form: Format, sink: IO[bytes]) -> str:
    """Gives the media type."""
    if form == "csv":
        return f"{MEDIA_TYPES[form]}; charset={write_csv(sheet, sink)}"
    if form == "parquet":
        write_parquet(sheet, sink)
    elif form == "xlsx":
        write_xlsx(sheet, sink)
    else:
        write_json(sheet, sink, lines=form == "jsonl")
    return MEDIA_TYPES[form]
