"""Folders of Parquet files, partitioned as Hive and Spark do it: visits/year=2024/site=Bonn/part-0.parquet."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from imputo.connectors.places import Footprint, footprint_of
from imputo.errors import InvalidInputError, quoted
from imputo.io.parquet.reader import MAGIC, ParquetSource
from imputo.io.parquet.row_groups import RowGroups, read_row_groups
from imputo.tables.limits import check_size, chunk_rows
from imputo.tables.table import match_names

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
BUFFERED_BYTES = 2**25
# Beside their files these keep a log of which still count, so reading them all would bring back deleted rows.
_TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def _is_bookkeeping(name: str) -> bool:
    """Such as _SUCCESS, _temporary and .part-0.crc, which all readers skip."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def _raise(error: OSError) -> None:
    raise error


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def _data_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not _is_bookkeeping(name)]
        found += [Path(parent, name) for name in names if not _is_bookkeeping(name)]
    return sorted(found, key=_natural_order)


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def holds_parquet(folder: Path) -> bool:
    return folder.is_dir() and any(map(_is_parquet, _data_files(folder)))


def _refuse_table_formats(folder: Path) -> None:
    for place in (folder, *folder.resolve().parents):
        for pattern, name in _TABLE_FORMATS.items():
            if any(place.glob(pattern)):
                raise InvalidInputError(
                    f"{place} is a table of {name}, whose log says which of its files count. Use plain Parquet."
                )


def _partition_values(file: Path, folder: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in file.relative_to(folder).parent.parts if "=" in part)
    return {unquote(name): None if value == NULL_PARTITION else unquote(value) for name, value in pairs}


def _partition_type(texts: set[str]) -> pa.DataType:
    """Only a type that spells each value as it stands, so that 007 stays 007."""
    with suppress(ValueError):
        if texts and all(str(int(text)) == text and abs(int(text)) < 2**63 for text in texts):
            return pa.int64()
    with suppress(ValueError):
        if texts and all(date.fromisoformat(text).isoformat() == text for text in texts):
            return pa.date32()
    return pa.string()


def _common_field(first: pa.Field, second: pa.Field) -> pa.Field:
    if first.type == second.type:
        return first
    first, second = (
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in (first, second)
    )
    common = pa.unify_schemas([pa.schema([first]), pa.schema([second])], promote_options="permissive").field(0)
    if pa.types.is_timestamp(first.type) and pa.types.is_timestamp(second.type):
        return common.with_type(pa.timestamp("us", common.type.tz))  # Nanoseconds would not reach the year 9999.
    return common


@contextmanager
def _opened(path: Path) -> Iterator[ParquetSource]:
    try:
        with path.open("rb") as file:
            yield ParquetSource(file)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the file's
            raise
        raise InvalidInputError(f"{path} cannot be read with the folder's other files ({error}).") from error


@dataclass(frozen=True)
class Partitioning:
    names: Sequence[str] = ()
    also_in_files: bool = False  # Polars and DuckDB write the columns there too, which keeps their types.


class FolderSource:
    def __init__(self, folder: Path) -> None:
        _refuse_table_formats(folder)
        self._folder, self._files = folder, {file: _partition_values(file, folder) for file in _data_files(folder)}
        if not self._files:
            raise InvalidInputError(f"The folder {folder} has no Parquet file.")
        first, self._partition_names = next((file, list(values)) for file, values in self._files.items())
        self._fields, self._pandas_metadata, self._int96 = dict[str, pa.Field](), None, False
        row_count = 0
        for file, values in self._files.items():
            if not _is_parquet(file):
                raise InvalidInputError(f"{file} is not a Parquet file. Move it, or begin its name with _ to skip it.")
            if list(values) != self._partition_names:
                raise InvalidInputError(f"{first} and {file} are partitioned by different columns. Keep one layout.")
            with _opened(file) as source:
                self._add_columns(file, source)
                check_size(row_count := row_count + source.metadata.num_rows, len(self._fields))
        in_files = all(name in self._fields for name in self._partition_names)
        self.partitioning = Partitioning(self._partition_names, in_files and bool(self._partition_names))
        for name in self._partition_names:
            texts = {text for values in self._files.values() if (text := values[name]) is not None}
            self._fields.setdefault(name, pa.field(name, _partition_type(texts)))

    def _add_columns(self, file: Path, source: ParquetSource) -> None:
        """A table gains columns over time, and a column that is all null in one file may have no type there."""
        if len(set(source.schema.names)) < len(source.schema):
            raise InvalidInputError(f"{file} has two columns of one name, which other files cannot be matched to.")
        for field in source.schema:
            earlier = self._fields.get(field.name, field)
            try:
                self._fields[field.name] = _common_field(earlier, field).with_nullable(True)
            except pa.ArrowException:
                raise InvalidInputError(
                    f"The column {quoted(field.name)} is {field.type} in {file}, but {earlier.type} in the files "
                    "before it. Give it one type."
                ) from None
        self._int96 = self._int96 or source.keeps_int96
        self._pandas_metadata = self._pandas_metadata or (source.schema.metadata or {}).get(b"pandas")

    @property
    def names(self) -> list[str]:
        return list(self._fields)

    @property
    def footprint(self) -> Footprint:
        folders = {parent for file in self._files for parent in file.relative_to(self._folder).parents}
        return footprint_of([*self._files, *(self._folder / folder for folder in folders)])

    def _column(self, batch: pa.RecordBatch, field: pa.Field, values: dict[str, str | None]) -> pa.Array:
        if field.name in batch.schema.names:
            return batch[field.name].cast(field.type)
        if (text := values.get(field.name)) is None:
            return pa.nulls(batch.num_rows, field.type)
        return pa.repeat(text, batch.num_rows).cast(field.type)

    def extract(self, target: Path) -> None:
        """Writes all rows into one file, with the partitions as columns."""
        schema = pa.schema(self._fields.values(), {b"pandas": self._pandas_metadata} if self._pandas_metadata else None)
        # INT96 has no zone and is read back in nanoseconds, so it is kept only where no timestamp needs more.
        int96 = self._int96 and all(kind == pa.timestamp("ns") for kind in schema.types if pa.types.is_timestamp(kind))
        with RowGroups(target, schema, int96) as sink:
            for file, values in self._files.items():
                with _opened(file) as source:
                    for batch in source.batches(None, chunk_rows(len(schema))):
                        columns = [self._column(batch, field, values) for field in schema]
                        sink.write(pa.record_batch(columns, schema=schema))


def folder_footprint(folder: Path) -> Footprint:
    """Replacing a folder changes all that lies in it, and each folder that it lies in."""
    return footprint_of([folder, *folder.resolve().parents, *folder.rglob("*")])


def check_folder(folder: Path, replace: bool) -> None:
    if not folder.parent.is_dir():
        raise InvalidInputError(f"There is no folder {folder.parent}. Create it first.")
    _refuse_table_formats(folder)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InvalidInputError(f"{folder} is a file, and the result is a folder. Name another.")
    if not replace and any(folder.iterdir()):
        raise InvalidInputError(f"The folder {folder} is not empty. Name another, or ask to replace it (--replace).")
    for path in folder.rglob("*"):
        is_marker = path.name.startswith("_") or path.name.endswith((".crc", "_$folder$", ".DS_Store"))
        if not (path.is_dir() or is_marker or _is_parquet(path)):
            raise InvalidInputError(f"{folder} is not replaced, since it holds {path.name}, which is no Parquet file.")


def partition_columns(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    found = match_names(wanted, names)
    for name in wanted:
        if name not in found:
            raise InvalidInputError(f"The table has no column {quoted(name)} to partition by. Name one it has.")
        if name.startswith("."):
            raise InvalidInputError(f"Readers skip a folder that begins with a dot, so {quoted(name)} is no partition.")
    if len(found) == len(names):
        raise InvalidInputError("The files need a column of their own. Partition by fewer.")
    return [found[name] for name in dict.fromkeys(wanted)]


def _without(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """pandas fails on a folder whose metadata gives a partition a nullable type."""
    table = table.drop_columns(list(names))
    if not (described := table.schema.pandas_metadata):
        return table
    described["columns"] = [column for column in described["columns"] if column["field_name"] not in names]
    described["index_columns"] = [index for index in described["index_columns"] if index not in names]
    return table.replace_schema_metadata({"pandas": json.dumps(described)})


def _partitions(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[Path, pa.Table]]:
    if not names:
        yield Path(), table
        return
    keys = [f"key {at}" for at in range(len(names))]
    try:
        texts = pa.table([*(table[name].cast(pa.string()) for name in names), np.arange(len(table))], [*keys, "row"])
    except pa.ArrowException:
        raise InvalidInputError(f"The values of {quoted(names)} cannot name folders. Partition by others.") from None
    for group in texts.group_by(keys, use_threads=False).aggregate([("row", "list")]).to_batches():
        for values, rows in zip(group.select(keys).to_pylist(), group["row_list"], strict=True):
            spelled = [NULL_PARTITION if value is None else quote(value, safe="") for value in values.values()]
            parts = (f"{quote(name, safe=' ')}={value}" for name, value in zip(names, spelled, strict=True))
            yield Path(*parts), table.take(rows.values)


def _buffered(filled: Path) -> Iterator[pa.Table]:
    """A partition gets a file from each of these that has rows of it."""
    groups, size = [], 0
    for group in read_row_groups(filled):
        groups.append(group)
        if (size := size + group.nbytes) >= BUFFERED_BYTES:
            yield pa.concat_tables(groups)
            groups, size = [], 0
    if groups:
        yield pa.concat_tables(groups)


@contextmanager
def _replacing_folder(folder: Path) -> Iterator[Path]:
    folder, token = folder.resolve(), secrets.token_hex(8)
    partial, old = folder.with_name(f".{token}.partial"), folder.with_name(f".{token}.replaced")
    try:
        partial.mkdir()
        if folder.exists():
            shutil.copymode(folder, partial)
        yield partial
        if folder.exists():
            folder.rename(old)
        partial.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for left in (partial, old):
            shutil.rmtree(left, ignore_errors=True)


def write_folder(filled: Path, folder: Path, partitioning: Partitioning, replace: bool) -> None:
    """A row goes where its values now say, so one whose partition was filled moves."""
    names = partition_columns(partitioning.names, pq.read_schema(filled).names)
    int96 = any(leaf.physical_type == "INT96" for leaf in pq.read_metadata(filled).schema)
    with _replacing_folder(folder) as partial:
        for number, table in enumerate(_buffered(filled)):
            for place, rows in _partitions(table, names):
                (partial / place).mkdir(parents=True, exist_ok=True)
                pq.write_table(
                    rows if partitioning.also_in_files else _without(rows, names),
                    partial / place / f"part-{number:05}.parquet",
                    use_deprecated_int96_timestamps=int96,
                )
        check_folder(folder, replace)  # once more, since filling may have taken hours
