"""A registered table on disk."""

import gzip
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from imputo.errors import InvalidInputError, SetupError
from imputo.tables.column_types import type_columns
from imputo.tables.csv_file import CsvLayout
from imputo.tables.files import looks_like_json, read_file
from imputo.tables.json_rows import parse_json_request, table_from_rows
from imputo.tables.table import ReadOptions, Table


@dataclass(frozen=True)
class Summary:
    row_count: int
    columns: list[dict[str, Any]]
    read_as: dict[str, Any]
    warnings: list[dict[str, Any]]


def store_table(table: Table, target: Path, layout: CsvLayout | None = None) -> Summary:
    if not table.row_count or not table.columns:
        raise InvalidInputError(
            "The table has no row of data. With curl, send a file by -F file=@NAME or --data-binary, since -d drops "
            "its line breaks."
        )
    typed = type_columns(table, {})
    columns = [{"name": t.column.name, "type": t.column.type, "missing_count": t.missing_count} for t in typed]
    warnings = [asdict(notice) for notice in (*table.notices, *(notice for t in typed for notice in t.notices))]
    parts = [table.columns, table.row_count, table.read_as, [], table.orders]
    target.write_bytes(gzip.compress(json.dumps(parts).encode(), compresslevel=1))
    return Summary(table.row_count, columns, table.read_as, warnings)


def store_file(source: Path, target: Path, options: ReadOptions | None = None) -> Summary:
    content = source.read_bytes()
    if looks_like_json(content):
        return store_table(table_from_rows(parse_json_request(content)["rows"]), target)
    return store_table(read_file(content, options or ReadOptions()).table, target)


def open_dataset(path: Path) -> Table:
    try:
        return Table(*json.loads(gzip.decompress(path.read_bytes())))
    except (OSError, EOFError, ValueError) as error:
        raise SetupError("The dataset's file is missing or damaged. Upload the table again.") from error
