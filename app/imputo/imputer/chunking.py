"""Cuts a table into chunks by the memory that filling them takes."""

from collections.abc import Iterator

from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.io.footprint import TEXT_COPIES, text_bytes_of
from imputo.methods.autoencoder import MOST_DROPOUT_PASSES
from imputo.parsing.category_column import CategoryColumn
from imputo.schema.variables import MOST_CORE_LEVELS
from imputo.tables.table import Table

CHUNK_BYTES = 2**25
CELL_BYTES = 200  # as Python's objects, in a row, and as text
NUMBER_BYTES = 24  # in an array, and in the copies that are made of that


def row_bytes(model: FittedModel, table: Table, options: FillOptions, as_json: bool) -> int:
    """What filling a row of gaps takes. Only a JSON answer spells out the probability of each category."""
    cells = max(len(table.columns), len(model.columns))
    size = cells * CELL_BYTES + TEXT_COPIES * sum(map(len, table.columns))
    for column in model.columns:
        size += NUMBER_BYTES * options.draws
        if options.raw:
            size += 3 * NUMBER_BYTES * MOST_DROPOUT_PASSES
        if isinstance(column, CategoryColumn):
            spellings = column.spellings[:MOST_CORE_LEVELS]  # A row lists no more than these.
            size += (CELL_BYTES // 2 if as_json else NUMBER_BYTES) * len(spellings)
            size += sum(map(len, spellings)) if as_json else TEXT_COPIES * max(map(len, spellings), default=0)
    return size


def _halved(chunk: Table) -> Iterator[Table]:
    """Until its long cells fit, wherever in the table they are."""
    if chunk.row_count < 2 or TEXT_COPIES * text_bytes_of(chunk) <= CHUNK_BYTES:
        yield chunk
    else:
        yield from _halved(chunk.slice(0, chunk.row_count // 2))
        yield from _halved(chunk.slice(chunk.row_count // 2, chunk.row_count))


def chunks_to_fill(model: FittedModel, table: Table, options: FillOptions, as_json: bool = False) -> Iterator[Table]:
    """The same chunks each time."""
    if table.row_count == 1:
        yield table
        return
    for chunk in table.chunks(max(1, CHUNK_BYTES // row_bytes(model, table, options, as_json))):
        yield from _halved(chunk)
