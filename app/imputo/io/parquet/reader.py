"""Reads Parquet."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted
from imputo.parsing.dates import match_date
from imputo.parsing.numbers import read_number
from imputo.tables.cells import TEXT, Cell, as_list
from imputo.tables.layouts import ParquetLayout
from imputo.tables.limits import CHUNK_TEXT, LONGEST_CELL, TOO_LONG, check_size, check_unpacked, chunk_rows
from imputo.tables.table import Chunk, Keep, SourceMetadata, Table, unique_names

MAGIC = b"PAR1"
MOST_LEVELS = 10_000
MOST_CODES = 250
SMALL_COLUMN_BYTES = 2**25
_DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_NANOSECOND_RANGE = 2**63 // 1000  # in microseconds from 1970: the years 1677 to 2262


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_zoned(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.tz not in (None, "UTC", "+00:00")


def storage_type(kind: pa.DataType) -> pa.DataType:
    """Whether a Period is an extension type or an integer depends on what the process has imported."""
    return kind.storage_type if isinstance(kind, pa.ExtensionType) else kind


def local_midnights(days: pa.Array, kind: pa.DataType) -> pa.Array:
    """The first moment of each day in the zone of `kind`, also where a change of clocks skips or repeats 00:00."""
    wall_times = days.cast(pa.timestamp("s"))
    return pc.assume_timezone(wall_times, kind.tz, ambiguous="earliest", nonexistent="latest").cast(kind)


def _local_days(moments: pa.Array) -> pa.Array:
    return pc.local_timestamp(moments).cast(pa.date32())


def sent_schema(layout: ParquetLayout) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(layout.schema)))


def _text_size(name: str, cells: pa.Array) -> int:
    is_dictionary = pa.types.is_dictionary(cells.type)
    texts = cells.dictionary if is_dictionary else cells
    if is_text(texts.type):
        lengths = pc.utf8_length(texts.cast(TEXT))
    elif is_binary(texts.type):
        lengths = pc.binary_length(texts.cast(pa.large_binary()))
    else:
        return 0
    if (pc.max(lengths).as_py() or 0) > LONGEST_CELL:
        raise TooLargeError(f"A cell of column {quoted(name)} {TOO_LONG}")
    return pc.sum(lengths.take(cells.indices) if is_dictionary else lengths).as_py() or 0


class ParquetSource:
    """Reads a file's columns, and refuses texts that unpack past the limit before they take the memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.metadata = file, pq.read_metadata(file)
        check_size(self.metadata.num_rows, self.metadata.num_columns)
        leaves = [self.metadata.schema.column(at) for at in range(self.metadata.num_columns)]
        sizes, delta_encoded = {leaf.path: 0 for leaf in leaves}, set()
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups)):
            for at, leaf in enumerate(leaves):
                sizes[leaf.path] += group.column(at).total_uncompressed_size
                if _DELTA_ENCODINGS.intersection(group.column(at).encodings):
                    delta_encoded.add(leaf.path)
        check_unpacked(sum(sizes.values()))
        # A small column may repeat a long text many times. As a dictionary it shows its size before it takes it.
        small = [
            leaf.path
            for leaf in leaves
            if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type in ("STRING", "NONE")
            if leaf.path == leaf.name and sizes[leaf.path] < SMALL_COLUMN_BYTES
        ]
        self._as_dictionaries, self._int96_unit = [name for name in small if name not in delta_encoded], "us"
        # Arrow reads no delta encoding as a dictionary, so such a column is measured a few rows at a time.
        for name in delta_encoded.intersection(small):
            for _ in self.batches([name], max(64, 2**28 // max(1, sizes[name]))):
                pass
        # INT96 has nanoseconds and any year. Arrow has one or the other, and wraps a year that does not fit.
        int96 = [leaf.path for leaf in leaves if leaf.physical_type == "INT96"]
        if int96 and all(map(self._fits_nanoseconds, int96)):
            self._int96_unit = "ns"
        self.keeps_int96 = self._int96_unit == "ns" and all(leaf.logical_type.type != "TIMESTAMP" for leaf in leaves)
        self.schema = pq.ParquetFile(file, coerce_int96_timestamp_unit=self._int96_unit).schema_arrow

    def batches(self, names: list[str] | None, rows: int) -> Iterator[pa.RecordBatch]:
        reader = pq.ParquetFile(
            self._file,
            metadata=self.metadata,
            read_dictionary=self._as_dictionaries,
            buffer_size=2**16,
            pre_buffer=False,
            coerce_int96_timestamp_unit=self._int96_unit,
        )
        size = 0
        for batch in reader.iter_batches(rows, columns=names, use_threads=False):
            text = sum(map(_text_size, batch.schema.names, batch.columns))
            check_unpacked(size := size + text)
            step = max(1, batch.num_rows * CHUNK_TEXT // max(1, text))
            yield from (batch.slice(start, step) for start in range(0, batch.num_rows, step))

    def parts(self, name: str) -> Iterator[pa.Array]:
        return (cells for batch in self.batches([name], chunk_rows(1)) for cells in batch.columns)

    def _fits_nanoseconds(self, name: str) -> bool:
        for cells in self.parts(name):
            if not pa.types.is_timestamp(cells.type):  # they are nested
                return False
            if (pc.max(pc.abs(cells.cast(pa.int64()))).as_py() or 0) >= _NANOSECOND_RANGE:
                return False
        return True


def _holds_text(parts: Iterable[pa.Array]) -> bool:
    try:
        for cells in parts:
            (cells.dictionary if pa.types.is_dictionary(cells.type) else cells).cast(TEXT)
    except pa.ArrowInvalid:
        return False
    return True


def _holds_midnights(parts: Iterable[pa.Array]) -> bool:
    observed = 0
    for cells in parts:
        if not local_midnights(_local_days(cells), cells.type).equals(cells):
            return False
        observed += len(cells) - cells.null_count
    return observed > 0


def _meant_type(kind: pa.DataType, parts: Iterable[pa.Array]) -> pa.DataType | None:
    """Where it is not the file's. Hive saves text as plain binary, and many programs a date as a zoned midnight."""
    if is_binary(kind) and _holds_text(parts):
        return TEXT
    if is_zoned(kind) and _holds_midnights(parts):
        return pa.date32()
    return None


def _plain(cells: pa.Array, meant: pa.DataType | None) -> pa.Array:
    if isinstance(cells.type, pa.ExtensionType):
        cells = cells.storage
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    cells.validate(full=True)
    if meant == pa.date32():
        return _local_days(cells)
    return cells.cast(TEXT) if meant == TEXT or is_text(cells.type) else cells


def _are_codes(levels: list[Cell], row_count: int) -> bool:
    """Tells a categorical whose labels would pass for numbers or dates. One with a level for most rows holds ids."""
    is_few = 0 < len(levels) <= min(MOST_CODES, max(20, row_count / 2))
    return is_few and all(read_number(text) or match_date(text) for text in map(str, levels))


def _metadata(schema: pa.Schema, levels: dict[str, list[Cell]], row_count: int) -> SourceMetadata:
    orders = {name: found for name, found in levels.items() if schema.field(name).type.ordered}
    codes = [name for name, found in levels.items() if _are_codes(found, row_count)]
    return SourceMetadata(schema.names, {"format": "parquet"}, orders=orders, categories=codes)


def read_arrow(table: pa.Table) -> Table:
    """Gives what reading it from a Parquet file would."""
    columns = {name: cells.combine_chunks() for name, cells in zip(table.column_names, table.columns, strict=True)}
    levels = {
        name: as_list(own.dictionary[:MOST_LEVELS]) for name, own in columns.items() if pa.types.is_dictionary(own.type)
    }
    plain = {name: _plain(cells, _meant_type(cells.type, [cells])) for name, cells in columns.items()}
    return Table(plain, table.num_rows, _metadata(table.schema, levels, table.num_rows))


def read_parquet(file: IO[bytes], keep: Keep) -> SourceMetadata:
    try:
        source, notices = ParquetSource(file), list[Notice]()
        names = unique_names(source.schema.names, notices)
        fields = dict(zip(names, source.schema, strict=True))
        meant = {name: _meant_type(sent.type, source.parts(sent.name)) for name, sent in fields.items()}
        schema = pa.schema([sent.with_name(name) for name, sent in fields.items()], source.schema.metadata)
        levels: dict[str, dict[Cell, None]] = {sent.name: {} for sent in schema if pa.types.is_dictionary(sent.type)}
        for batch in source.batches(None, chunk_rows(len(names))):
            columns = dict(zip(names, batch.columns, strict=True))
            for name, found in levels.items():
                found.update(dict.fromkeys(as_list(columns[name].dictionary[: max(0, MOST_LEVELS - len(found))])))
            keep(Chunk({name: _plain(cells, meant[name]) for name, cells in columns.items()}, batch.num_rows))
        if not source.metadata.num_rows:
            keep(Chunk({sent.name: _plain(pa.nulls(0, sent.type), meant[sent.name]) for sent in schema}, 0))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise InvalidInputError(f"The Parquet file cannot be read ({str(error)[:200]}). Export it again.") from error
    listed = {name: list(found) for name, found in levels.items()}
    layout = ParquetLayout(base64.b64encode(schema.serialize()).decode(), listed, source.keeps_int96)
    return replace(_metadata(schema, listed, source.metadata.num_rows), notices=notices, layout=layout)
