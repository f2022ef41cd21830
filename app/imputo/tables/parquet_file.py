"""Reads Parquet."""

import io
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from imputo.errors import InvalidInputError, TooLargeError
from imputo.tables.json_rows import plain_cells
from imputo.tables.table import Cell, Table, check_names, check_size

MAGIC = b"PAR1"
MOST_UNPACKED_BYTES = 2**30
PANDAS_INDEX = "__index_level_"


def _as_cell(value: object) -> Cell:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def _cells(column: pa.ChunkedArray) -> list[Cell]:
    if pa.types.is_float32(column.type):  # by way of text, 0.1 stays 0.1
        column = column.cast(pa.string()).cast(pa.float64())
    # Short slices let other threads run.
    slices = (column.slice(start, 20_000).to_pylist() for start in range(0, len(column), 20_000))
    return [_as_cell(value) for values in slices for value in values]


def read_parquet(content: bytes) -> tuple[Table, pa.Table]:
    try:
        file = pq.ParquetFile(io.BytesIO(content))
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MOST_UNPACKED_BYTES:
            raise TooLargeError("The Parquet file unpacks to over 1 GiB, which is the limit. Send it in parts.")
        source = file.read()
        check_names(source.column_names)
        names = [name for name in source.column_names if not name.startswith(PANDAS_INDEX)]
        columns = {name: plain_cells(name, _cells(source[name])) for name in names}
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InvalidInputError(f"The Parquet file cannot be read ({error}). Export it again.") from error
    orders = {
        name: [_as_cell(value) for value in source[name].unify_dictionaries().chunk(0).dictionary.to_pylist()]
        for name in names
        if pa.types.is_dictionary(source[name].type) and source[name].type.ordered and source.num_rows
    }
    return Table(columns, source.num_rows, {"format": "parquet"}, orders=orders), source
