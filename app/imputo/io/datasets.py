"""A registered table on disk: a zip archive with a member for each column of each chunk, and its metadata.

So it can be read a column at a time to learn what the columns are, and a chunk at a time to fill it. A workbook,
sav or dta is also kept as it was sent, since its filled file is made from that.
"""

import json
import shutil
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from imputo.errors import InvalidInputError, Notice, SetupError
from imputo.io.chunked import ChunkedColumns, ChunkedTable
from imputo.io.csv.reader import LOST_LINE_ENDS
from imputo.io.grids.stray_rows import refuse_stray_rows
from imputo.io.reading import read_chunks
from imputo.io.sources import is_needed
from imputo.schema.detection.types import each_typed
from imputo.tables.cells import Cells
from imputo.tables.read_options import DETECT, ReadOptions
from imputo.tables.table import Chunk, SourceMetadata

FORMAT_VERSION = 1
# Finding a type takes the whole column in memory, up to 400 bytes a row, and an upload does so in the API's process.
MOST_TYPED_ROWS = 10_000_000
_METADATA = TypeAdapter(SourceMetadata)
_DAMAGED = "The dataset's file is missing or damaged. Upload the table again."
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class Summary:
    row_count: int
    columns: list[dict[str, Any]]
    read_as: dict[str, Any]
    warnings: list[dict[str, Any]]


def _encode(cells: Cells) -> bytes:
    """A JSON list, or an Arrow stream."""
    if isinstance(cells, list):
        return to_json(cells, inf_nan_mode="null")
    sink, batch = pa.BufferOutputStream(), pa.record_batch([cells], ["cells"])
    with pa.ipc.new_stream(sink, batch.schema, options=_COMPRESSED) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _decode(content: bytes) -> Cells:
    if content.startswith(b"["):
        return from_json(content)
    return pa.ipc.open_stream(content, options=_ONE_THREAD).read_next_batch().column(0)


def _read_piece(archive: zipfile.ZipFile, numbers: dict[str, int], name: str, chunk: int) -> Cells | None:
    if (member := f"{chunk}/{numbers[name]}") not in archive.NameToInfo:
        return None
    try:
        return _decode(archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise SetupError(_DAMAGED) from error


def write_dataset(file: IO[bytes], target: Path, options: ReadOptions) -> dict[str, Any]:
    """Gives what a JSON body has beside its rows."""
    numbers, starts = dict[str, int](), [0]
    with zipfile.ZipFile(target, "w") as archive:

        def keep(chunk: Chunk) -> None:
            for name, cells in chunk.columns.items():
                archive.writestr(f"{len(starts) - 1}/{numbers.setdefault(name, len(numbers))}", _encode(cells))
            starts.append(starts[-1] + chunk.row_count)

        metadata = read_chunks(file, options, (), keep)
        if not starts[-1] or not metadata.names:
            hint = f" {LOST_LINE_ENDS}" if metadata.read_as["format"] == "csv" else " Send at least one."
            raise InvalidInputError(f"The table has no row of data.{hint}")
        named = {name: numbers[name] for name in metadata.names}
        archive.writestr("index.json", json.dumps({"format": FORMAT_VERSION, "numbers": named, "starts": starts}))
        archive.writestr("heading.json", _METADATA.dump_json(replace(metadata, fields={})))
        if is_needed(metadata):
            file.seek(0)
            with archive.open("source", "w", force_zip64=True) as member:
                shutil.copyfileobj(file, member)
    return metadata.fields


def open_dataset(path: Path) -> ChunkedTable:
    """Reads cells only when they are asked for."""
    try:
        archive = zipfile.ZipFile(path)
        index = json.loads(archive.read("index.json"))
        if index["format"] > FORMAT_VERSION:
            raise SetupError(f"The dataset has format {index['format']}, which a newer Imputo wrote. Upgrade Imputo.")
        metadata = _METADATA.validate_json(archive.read("heading.json"))
    except (OSError, zipfile.BadZipFile, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise SetupError(_DAMAGED) from error
    columns = ChunkedColumns(index["numbers"], index["starts"], partial(_read_piece, archive, index["numbers"]))
    source = partial(archive.open, "source") if "source" in archive.NameToInfo else None
    return ChunkedTable(columns, index["starts"][-1], metadata, source=source)


def summarise(path: Path) -> Summary:
    """Looks at every cell, and refuses a table that training would refuse. Of a very long one, it types the top."""
    table = open_dataset(path)
    refuse_stray_rows(table, unlabelled_too=True)
    top, columns, notices = table.top(MOST_TYPED_ROWS), [], list(table.notices)
    for typed in each_typed(top, {}):
        column = typed.column
        rest = (table.columns.piece(column.name, at) for at in range(top.stored_chunk_count, table.stored_chunk_count))
        missing = typed.missing_count + sum(int(np.isnan(column.lenient_values(cells)).sum()) for cells in rest)
        columns.append({"name": column.name, "type": column.type, "missing_count": missing})
        notices += typed.notices
    if top.row_count < table.row_count:
        message = (
            f"The types, the gap markers and these warnings come from the first {top.row_count:,} of "
            f"{table.row_count:,} rows. A job reads them all."
        )
        notices.append(Notice("sampled", None, message))
    return Summary(table.row_count, columns, table.read_as, list(map(asdict, notices)))


def store_file(source: Path, target: Path, options: ReadOptions | None = None) -> Summary:
    with source.open("rb") as file:
        write_dataset(file, target, options or DETECT)
    return summarise(target)
