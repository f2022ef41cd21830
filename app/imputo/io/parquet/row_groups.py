"""Gathers batches into row groups, which are large enough to read quickly and small enough to hold in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

import pyarrow as pa
import pyarrow.parquet as pq

GROUP_BYTES = 2**24


def read_row_groups(path: Path) -> Iterator[pa.Table]:
    """For a file that Imputo wrote."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, use_threads=False)


class RowGroups:
    def __init__(self, sink: Path | IO[bytes], schema: pa.Schema, int96: bool = False) -> None:
        self.schema = schema
        self._file = pq.ParquetWriter(sink, schema, use_deprecated_int96_timestamps=int96)
        self._batches, self._size = list[pa.RecordBatch](), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._file:
            if self._batches and not failure:
                self._flush()

    def _flush(self) -> None:
        self._file.write_table(pa.Table.from_batches(self._batches))
        self._batches, self._size = [], 0

    def write(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._size += batch.nbytes
        if self._size >= GROUP_BYTES:
            self._flush()
