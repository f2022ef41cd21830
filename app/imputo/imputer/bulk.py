"""Fills a table of any size into a file, in memory that does not grow with it.

Each chunk is written as soon as it is filled. Its fills also go to a temporary file, since the long form needs them
draw by draw, and a writer may need a second pass.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from imputo.errors import Notice
from imputo.imputer.changes import ChangeLog, Changes
from imputo.imputer.chunking import chunks_to_fill
from imputo.imputer.filling import Filling
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.piece_files import FilledPiece
from imputo.imputer.review import Review
from imputo.imputer.spool import Spool, SpooledChunk
from imputo.io.array_files import ArrayFile
from imputo.io.sheet import Block, Patch, Sheet, check_added_names
from imputo.io.writing import result_format, write_sheet
from imputo.numerics.threads import thread_count
from imputo.tables.limits import check_result_size
from imputo.tables.read_options import Format
from imputo.tables.table import Table

T = TypeVar("T")
SPOOLED_BYTES = 2**22
CHUNKS_AHEAD = 3
# The other writers edit the sent file, and would blame it for an error of the filling.
STREAMED = ("csv", "parquet", "json", "jsonl")
FILLING_SHARE = 0.85  # of the progress; the rest is writing

Filled = tuple[Table, SpooledChunk]


class BulkOptions(FillOptions):
    format: Format | None = Field(
        None, description="Of the result. By default JSON becomes Parquet, xls xlsx and SAS CSV; the rest stays."
    )
    certainty: bool = Field(False, description="Adds COLUMN_certainty columns.")

    @model_validator(mode="after")
    def _fit_a_file(self) -> Self:
        if self.raw:
            raise ValueError("a file has no place for raw output, which only a JSON answer of /impute has")
        if self.draws and self.min_certainty:
            raise ValueError("min_certainty applies to the best fill, and a file of draws has none; ask for them apart")
        return self

    def format_for(self, table: Table) -> Format:
        return self.format or result_format(table, 1 + self.draws)


class AuditedOptions(BulkOptions):
    changes: bool = Field(False, description="Also makes a table with a row for each cell that was changed.")
    key: list[str] = Field([], max_length=32, description="The columns that identify a row in that table.")

    @model_validator(mode="after")
    def _fit_the_changes(self) -> Self:
        if self.changes and self.draws:
            raise ValueError("changes lists the best fills, and a file of draws has none; ask for them apart")
        if self.key and not self.changes:
            raise ValueError("key applies only to the table of changes; ask for that too")
        return self


@dataclass(frozen=True)
class Written:
    seed: int
    row_count: int
    media_type: str
    suffix: str
    notices: list[Notice]


def _ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Makes the next items on another thread, while the caller works on this one."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, items, None) for _ in range(CHUNKS_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def added_columns(
    model: FittedModel, filling: Filling, table: Table, options: BulkOptions
) -> tuple[list[str], dict[str, str]]:
    """Those of the long form, and each filled column's certainty. Refuses a result that cannot be written."""
    check_result_size(table.row_count, max(len(table.columns), len(model.columns)), 1 + options.draws)
    # Also for columns without a gap, so that each piece of a table gets the same columns.
    pairs = zip(filling.request.variables, filling.request.columns, strict=True)
    filled = [column.name for variable, column in pairs if variable.fillable]
    certain = {name: f"{name}_certainty" for name in filled if options.certainty}
    before = [".imp", ".id"] if options.draws else []
    check_added_names(table, [*before, *certain.values()])
    return before, certain


@dataclass
class BulkFill:
    """The two halves of the work, which a job in parts does in different processes."""

    model: FittedModel
    table: Table
    options: BulkOptions
    filling: Filling
    log: ChangeLog | None = None
    review: Review | None = None

    def __post_init__(self) -> None:
        self._before, self._certain = added_columns(self.model, self.filling, self.table, self.options)

    def fill(self, chunks: Iterator[Table], spool: Spool, overlap: bool = False) -> Generator[Filled, None, None]:
        """With `overlap`, the next chunks are filled meanwhile, so the table must bear two readers."""
        filled = ((chunk, self.filling.fill(chunk, intervals=self.log is not None)[1]) for chunk in chunks)
        with closing(_ahead(filled) if overlap else filled) as in_turn:
            for chunk, results in in_turn:
                if self.log:
                    spool.add_changes(self.log, chunk, results)
                if self.review:
                    self.review.add(self.filling.request, chunk, results)
                yield chunk, spool.add(results)

    def _block(self, chunk: Table, spooled: SpooledChunk, copy: int) -> Block:
        """With draws, the long form that R's mice::as.mids reads: copy 0 is the table as sent, and the draws follow."""
        options, certain = self.options, self._certain
        block = Block(chunk, {}, after={added: np.full(chunk.row_count, np.nan) for added in certain.values()})
        for name, column in spooled.items():
            as_sent = options.draws and not copy
            block.patches[name] = (
                Patch(column.rows, np.full(len(column.rows), np.nan)) if as_sent else column.patch(copy)
            )
            if certain:
                block.after[certain[name]][column.rows] = column.certainty()
        if options.draws:
            block.before[".imp"] = np.full(chunk.row_count, copy)
            block.before[".id"] = np.arange(chunk.row_count) + options.row_offset + chunk.first_row + 1
        return block

    def write(
        self, filled: Callable[[], Iterator[Filled]], sink: IO[bytes], report: Callable[[float], None]
    ) -> Written:
        """Each call of `filled` gives all chunks. `report` hears the share of the rows that are written."""
        table, options, request = self.table, self.options, self.filling.request
        form, copies = options.format_for(table), 1 + options.draws

        def blocks() -> Iterator[Block]:
            for copy in range(copies):
                for chunk, spooled in filled():
                    report((copy + (chunk.first_row + chunk.row_count) / max(1, table.row_count)) / copies)
                    yield self._block(chunk, spooled, copy)

        known, after = {column.name: column for column in request.columns}, list(self._certain.values())
        sheet = Sheet(table, known, request.absent, self._before, after, table.row_count * copies, blocks)
        media_type = write_sheet(sheet, form, sink)
        notices = self.filling.notices()
        options.check_strict(sheet.notices)
        return Written(self.filling.seed, table.row_count, media_type, form, notices + sheet.notices)


def fill_stream(
    model: FittedModel,
    table: Table,
    sink: IO[bytes],
    options: BulkOptions,
    report: Callable[[float], None] = lambda _: None,
    folder: Path | None = None,
    changes: Changes | None = None,
    review: Review | None = None,
    pieces: Iterable[FilledPiece] | None = None,
    overlap: bool = False,
) -> Written:
    """`report` is called for each chunk, and may raise to stop the work. `folder` is where temporary files go.

    An error can leave half of an answer in the sink.
    """
    filling = Filling(model, table, options, lambda share: report(FILLING_SHARE * share), folder, pieces)
    log = changes and ChangeLog(changes, table, options.row_offset)
    bulk, share_filled, share_written, is_begun = BulkFill(model, table, options, filling, log, review), 0.0, 0.0, False

    def report_writing(share: float) -> None:
        nonlocal share_written
        share_written = max(share_written, share)
        report(FILLING_SHARE * share_filled + (1 - FILLING_SHARE) * share_written)

    def first_pass() -> Generator[Filled, None, None]:
        nonlocal share_filled
        with closing(bulk.fill(chunks_to_fill(model, table, options), spool, overlap)) as chunks:
            for chunk, spooled in chunks:
                share_filled = filling.share_done(chunk)
                yield chunk, spooled

    def finish_filling() -> None:
        nonlocal is_begun
        is_begun = True
        for _ in fresh:
            report_writing(0)

    def filled() -> Iterator[Filled]:
        nonlocal is_begun
        if not is_begun:
            is_begun = True
            return fresh
        finish_filling()  # A writer may have broken off its first pass.
        return zip(chunks_to_fill(model, table, options), spool.chunks(), strict=True)

    with SpooledTemporaryFile(SPOOLED_BYTES, dir=str(folder) if folder else None) as file:
        spool = Spool(ArrayFile(file))
        with closing(first_pass()) as fresh:
            if options.format_for(table) not in STREAMED:
                finish_filling()
            written = bulk.write(filled, sink, report_writing)
        if log:
            log.write(spool.changes())
    report(1.0)
    return written


def fill_into(
    model: FittedModel,
    table: Table,
    target: Path,
    options: BulkOptions,
    report: Callable[[float], None] = lambda _: None,
    changes: Changes | None = None,
    review: Review | None = None,
    pieces: Iterable[FilledPiece] | None = None,
) -> Written:
    """For a table in memory or a dataset. With threads to spare, it writes a chunk while it fills the next."""
    # A table of related rows is filled whole at its first chunk, which on another thread could not be interrupted.
    overlap = thread_count() > 1 and not model.structure
    with target.open("wb") as sink:
        return fill_stream(model, table, sink, options, report, target.parent, changes, review, pieces, overlap)
