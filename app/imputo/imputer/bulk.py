"""Fills a table of any size into a file, in memory that does not grow with it.

The fills of all chunks go to a temporary file first. The long form needs them draw by draw, a Parquet file needs to
know its types before its first row, and a bad cell in the last row must leave no half of an answer.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Self

import numpy as np
from pydantic import Field, model_validator

from imputo.array_types import Floats
from imputo.errors import Notice
from imputo.imputer.changes import ChangeLog, Changes, logging_changes
from imputo.imputer.chunking import chunks_to_fill
from imputo.imputer.filling import Filling
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.result import ColumnResult
from imputo.imputer.review import Review
from imputo.io.sheet import Block, Patch, Sheet, check_added_names
from imputo.io.writing import result_format, write_sheet
from imputo.tables.limits import check_result_size
from imputo.tables.read_options import Format
from imputo.tables.table import Table

SPOOLED_BYTES = 2**22
CERTAINTY_DECIMALS = 6
FILLING_SHARE = 0.85  # of the progress; the rest is writing
_ROWS, _CERTAINTY, _FILLS = 0, 1, 2  # the first arrays of a column in the spool; its draws follow
_AS_SENT = np.inf  # the fill of a censored cell that is too uncertain, and keeps its limit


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


def _best_fills(result: ColumnResult) -> Floats:
    fills = result.read.variable.rounded(result.fill)
    if result.withheld is not None:
        fills[result.withheld] = np.nan
        fills[result.withheld & result.read.are_censored(result.rows)] = _AS_SENT
    return fills


def _certainty(result: ColumnResult) -> Floats:
    """It is rounded down, so that a cell that stays empty never shows the certainty that was asked for."""
    return np.floor(result.chances * 10**CERTAINTY_DECIMALS + 1e-6) / 10**CERTAINTY_DECIMALS


def _log_changes(log: ChangeLog, chunk: Table, results: list[ColumnResult]) -> None:
    for result in results:
        fills = _best_fills(result)
        changed = fills != _AS_SENT
        intervals = result.read.variable.rounded(result.intervals[changed])
        log.add(chunk, result, Patch(result.rows[changed], fills[changed]), _certainty(result)[changed], intervals)


class _Spool:
    """For each chunk and each of its columns with gaps, arrays with one number for each gap."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.places: list[dict[str, tuple[int, int]]] = []

    def add(self, results: list[ColumnResult]) -> None:
        self.places.append({})
        for result in results:
            fills, draws = _best_fills(result), result.read.variable.rounded(result.draws.T)
            self.places[-1][result.name] = (self._file.tell(), fills.nbytes)
            self._file.write(np.vstack([result.rows, _certainty(result), fills, draws], dtype=float).tobytes())

    def array(self, chunk: int, name: str, number: int) -> Floats:
        start, size = self.places[chunk][name]
        self._file.seek(start + number * size)
        return np.frombuffer(self._file.read(size))


def _block(spool: _Spool, number: int, chunk: Table, copy: int, certain: dict[str, str], options: BulkOptions) -> Block:
    """With draws, the long form that R's mice::as.mids reads: copy 0 is the table as sent, and then come the draws."""
    block = Block(chunk, {}, after={added: np.full(chunk.row_count, np.nan) for added in certain.values()})
    for name in spool.places[number]:
        rows = spool.array(number, name, _ROWS).astype(np.intp)
        as_sent = options.draws and not copy
        values = np.full(len(rows), np.nan) if as_sent else spool.array(number, name, _FILLS + copy)
        changes = values != _AS_SENT
        block.patches[name] = Patch(rows[changes], values[changes])
        if certain:
            block.after[certain[name]][rows] = spool.array(number, name, _CERTAINTY)
    if options.draws:
        block.before[".imp"] = np.full(chunk.row_count, copy)
        block.before[".id"] = np.arange(chunk.row_count) + options.row_offset + chunk.first_row + 1
    return block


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


def fill_stream(
    model: FittedModel,
    table: Table,
    sink: IO[bytes],
    options: BulkOptions,
    report: Callable[[float], None] = lambda _: None,
    folder: Path | None = None,
    log: ChangeLog | None = None,
    review: Review | None = None,
) -> Written:
    """`report` is called for each chunk, and may raise to stop the work. `folder` is where the temporary file goes."""
    filling = Filling(model, table, options, lambda share: report(FILLING_SHARE * share), folder)
    request, form, copies = filling.request, options.format_for(table), 1 + options.draws
    before, certain = added_columns(model, filling, table, options)
    with SpooledTemporaryFile(SPOOLED_BYTES, dir=str(folder) if folder else None) as file:
        spool = _Spool(file)
        for chunk in chunks_to_fill(model, table, options):
            results = filling.fill(chunk, intervals=log is not None)[1]
            spool.add(results)
            if log:
                _log_changes(log, chunk, results)
            if review:
                review.add(request, chunk, results)
            report(FILLING_SHARE * filling.share_done(chunk))
        notices = filling.notices()

        def blocks() -> Iterator[Block]:
            for copy in range(copies):
                for number, chunk in enumerate(chunks_to_fill(model, table, options)):
                    report(FILLING_SHARE)
                    yield _block(spool, number, chunk, copy, certain, options)

        known = {column.name: column for column in request.columns}
        sheet = Sheet(table, known, request.absent, before, list(certain.values()), table.row_count * copies, blocks)
        media_type = write_sheet(sheet, form, sink)
    options.check_strict(sheet.notices)
    report(1.0)
    return Written(filling.seed, table.row_count, media_type, form, notices + sheet.notices)


def fill_into(
    model: FittedModel,
    table: Table,
    target: Path,
    options: BulkOptions,
    report: Callable[[float], None] = lambda _: None,
    changes: Changes | None = None,
    review: Review | None = None,
) -> Written:
    with target.open("wb") as sink, ExitStack() as opened:
        log = opened.enter_context(logging_changes(changes, table, options.row_offset)) if changes else None
        return fill_stream(model, table, sink, options, report, target.parent, log, review)
