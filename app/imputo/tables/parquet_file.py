"""Reads Parquet."""

import base64
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted
from imputo.tables.cells import TEXT, Cell, as_list
from imputo.tables.layouts import ParquetLayout
from imputo.tables.limits import LONGEST_CELL, TOO_LONG, check_size, check_unpacked, chunk_rows
from imputo.tables.table import Chunk, Heading, Keep, unique_names

MAGIC = b"PAR1"
MOST_LEVELS = 10_000
SMALL_COLUMN_BYTES = 2**25


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def sent_schema(layout: ParquetLayout) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(layout.schema)))


def _packed_texts(metadata: pq.FileMetaData) -> list[str]:
    """Columns that may repeat a long text many times. As dictionaries they show their size before they take it."""
    sizes = dict.fromkeys(range(metadata.num_columns), 0)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        sizes = {at: size + group.column(at).total_uncompressed_size for at, size in sizes.items()}
    check_unpacked(sum(sizes.values()))
    leaves = {at: metadata.schema.column(at) for at, size in sizes.items() if size < SMALL_COLUMN_BYTES}
    return [leaf.path for leaf in leaves.values() if leaf.logical_type.type == "STRING" and leaf.path == leaf.name]


def _text_size(name: str, cells: pa.Array) -> int:
    is_dictionary = pa.types.is_dictionary(cells.type)
    if not is_text((texts := cells.dictionary if is_dictionary else cells).type):
        return 0
    lengths = pc.utf8_length(texts.cast(TEXT))
    if (pc.max(lengths).as_py() or 0) > LONGEST_CELL:
        raise TooLargeError(f"A cell of column {quoted(name)} {TOO_LONG}")
    return pc.sum(lengths.take(cells.indices) if is_dictionary else lengths).as_py() or 0


def _plain(cells: pa.Array) -> pa.Array:
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    cells.validate(full=True)
    return cells.cast(TEXT) if is_text(cells.type) else cells


def read_parquet(file: IO[bytes], keep: Keep) -> Heading:
    try:
        described = pq.ParquetFile(file)
        metadata, schema, notices = described.metadata, described.schema_arrow, list[Notice]()
        check_size(metadata.num_rows, metadata.num_columns)
        names = unique_names(schema.names, notices)
        schema = pa.schema([sent.with_name(name) for sent, name in zip(schema, names, strict=True)], schema.metadata)
        levels: dict[str, dict[Cell, None]] = {sent.name: {} for sent in schema if pa.types.is_dictionary(sent.type)}
        packed = _packed_texts(metadata)
        source = pq.ParquetFile(file, metadata=metadata, read_dictionary=packed, buffer_size=2**16, pre_buffer=False)
        size = 0
        for batch in source.iter_batches(chunk_rows(len(names)), use_threads=False):
            columns = dict(zip(names, batch.columns, strict=True))
            check_unpacked(size := size + sum(_text_size(name, cells) for name, cells in columns.items()))
            for name, found in levels.items():
                found.update(dict.fromkeys(as_list(columns[name].dictionary[: max(0, MOST_LEVELS - len(found))])))
            keep(Chunk({name: _plain(cells) for name, cells in columns.items()}, batch.num_rows))
        if not metadata.num_rows:
            keep(Chunk({sent.name: _plain(pa.array([], sent.type)) for sent in schema}, 0))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise InvalidInputError(f"The Parquet file cannot be read ({str(error)[:200]}). Export it again.") from error
    layout = ParquetLayout(
        base64.b64encode(schema.serialize()).decode(), {n: list(found) for n, found in levels.items()}
    )
    orders = {name: found for name, found in layout.levels.items() if schema.field(name).type.ordered}
    return Heading(names, {"format": "parquet"}, notices, layout, orders=orders)
