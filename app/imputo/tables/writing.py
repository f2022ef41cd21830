"""Writes a table back with its fills, as CSV or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.tables.columns import Column, DateColumn, NumberColumn, key_of
from imputo.tables.csv_file import CsvLayout
from imputo.tables.files import Source
from imputo.tables.table import Cell, Mark, Table

_FORMULA = re.compile(r"\s*(?:[=@].|[-+].*[(!|])", re.DOTALL)


@dataclass(frozen=True)
class Patch:
    """New cells for some rows of one column."""

    rows: list[int]
    cells: list[Cell]


@dataclass
class Sheet:
    """One copy of the table for each block of patches, one below the other."""

    source: Source
    known: dict[str, Column]
    blocks: list[dict[str, Patch]]
    before: dict[str, list[Cell]] = field(default_factory=dict)  # added columns, with cells for all blocks
    after: dict[str, list[Cell]] = field(default_factory=dict)
    gap: str = ""
    notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in self.source.table.columns.keys() & {*self.before, *self.after}:
            raise InvalidInputError(f"The answer would add a column {quoted(name)}, which the table has. Rename that.")

    def names(self, sent: list[str] | None = None) -> list[str]:
        return list(dict.fromkeys([*(sent or self.source.table.columns), *self.blocks[-1]]))

    def stacked(self, name: str, cells: list[Cell], fills: Iterator[Cell] | None = None) -> list[Cell]:
        stacked = []
        for block in self.blocks:
            copy = list(cells)
            if patch := block.get(name):
                for row, cell in zip(patch.rows, fills or patch.cells, strict=False):
                    copy[row] = cell
            stacked += copy
        return stacked

    def fills(self, name: str) -> list[Cell]:
        return [cell for block in self.blocks if name in block for cell in block[name].cells]


def typed_cells(table: Table, name: str, column: Column | None) -> list[Cell]:
    """A column's cells for a format that has types. Numbers and known categories of a text file lose their quotes."""
    cells = table.columns.get(name, [None] * table.row_count)
    if not table.is_text:
        return cells
    return [column.typed(cell) if column and cell else cell or None for cell in cells]


class _CsvColumns:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.table = sheet, sheet.source.table
        self.guarded = False
        marks = [column.decimal for column in sheet.known.values() if isinstance(column, NumberColumn)]
        self.mark: Mark = "," if self.table.is_text and "," in marks else "."

    def guard(self, text: str) -> str:
        """Keeps a spreadsheet from running text as a formula."""
        if _FORMULA.match(text):
            self.guarded = True
            return f"'{text}"
        return text

    def _spell(self, cell: Cell) -> str:
        return self.guard(cell) if isinstance(cell, str) else "" if cell is None else json.dumps(cell)

    def added(self, cells: list[Cell]) -> list[str]:
        return ["" if cell is None else str(cell).replace(".", self.mark) for cell in cells]

    def column(self, name: str) -> list[str]:
        cells, column = self.table.columns.get(name, [""] * self.table.row_count), self.sheet.known.get(name)
        if not self.table.is_text:
            cells = [self._spell(cell) for cell in cells]
        if self.sheet.gap:
            cells = [self.sheet.gap if not cell or (column and column.is_gap(cell)) else cell for cell in cells]
        if not (fills := self.sheet.fills(name)) or column is None:
            return cells * len(self.sheet.blocks)
        if isinstance(column, NumberColumn) and not self.table.is_text:
            column = replace(column, decimal=".")
        write = column.writer(cells)
        # What the sender's own file holds goes back unchanged, so that a category keeps one spelling.
        sent = {cell.strip() for cell in cells}
        texts = (self.sheet.gap if fill is None else write(fill) for fill in fills)
        return self.sheet.stacked(name, cells, (text if text in sent else self.guard(text) for text in texts))


def write_csv(sheet: Sheet) -> tuple[bytes, str]:
    """Also gives the encoding."""
    layout, writer = sheet.source.layout or CsvLayout(), _CsvColumns(sheet)
    names = sheet.names(layout.names)
    columns = [
        *map(writer.added, sheet.before.values()),
        *map(writer.column, names),
        *map(writer.added, sheet.after.values()),
    ]
    as_sent = layout.header or []
    header = [*sheet.before, *as_sent, *map(writer.guard, [*names[len(as_sent) :], *sheet.after])]
    text = io.StringIO(newline="")
    text.write("\ufeff" * layout.byte_order_mark)
    if not sheet.before:
        text.write(layout.preamble)
    # Python quotes only the line ending in use, so a cell that holds the other one needs all cells quoted.
    other_ending = {"\n": "\r", "\r": "\n"}.get(layout.newline)
    risky = other_ending and any(other_ending in "".join(column) for column in [header, *columns])
    output = csv.writer(
        text, delimiter=layout.delimiter, lineterminator=layout.newline, quoting=csv.QUOTE_ALL if risky else 0
    )
    if layout.header or not layout.names or len(header) > len(layout.names):
        output.writerow(header)
    for row in zip(*columns, strict=True):
        output.writerow(row)
    if writer.guarded:
        sheet.notices.append(
            Notice("formula_guarded", None, "Text that a spreadsheet would run was given a leading '.")
        )
    try:
        return text.getvalue().encode(layout.encoding), layout.encoding
    except UnicodeEncodeError as error:
        letter = error.object[error.start]
        raise InvalidInputError(
            f"A fill holds {letter!r}, which {layout.encoding} lacks. Send the file as UTF-8."
        ) from error


def _array(cells: list[Cell]) -> pa.Array:
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):  # a column of mixed types
        return pa.array([cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells])


def _fills_as(kind: pa.DataType, fills: list[Cell], column: Column) -> pa.Array:
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pa.array([fill if fill is None or isinstance(fill, str) else key_of(fill) for fill in fills], kind)
    if isinstance(column, DateColumn):
        seconds = [None if fill is None else round(column.value(fill) * column.seconds_in_unit) for fill in fills]
        return pa.array(seconds, pa.timestamp("s", getattr(kind, "tz", None))).cast(kind)
    if pa.types.is_decimal(kind):
        return pa.array([None if fill is None else round(Decimal(str(fill)), kind.scale) for fill in fills], kind)
    if pa.types.is_boolean(kind) and not all(fill is None or isinstance(fill, bool) for fill in fills):
        raise pa.ArrowInvalid("not booleans")
    return _array(fills).cast(kind)


def _arrow_column(sheet: Sheet, name: str) -> pa.Array | pa.ChunkedArray:
    table, arrow, column = sheet.source.table, sheet.source.arrow, sheet.known.get(name)
    fills = sheet.fills(name)
    if arrow is not None and name in arrow.column_names:
        sent = pa.chunked_array(arrow[name].chunks * len(sheet.blocks), arrow[name].type)
        if not fills or column is None:
            return sent
        is_dictionary = pa.types.is_dictionary(sent.type)
        plain = sent.cast(sent.type.value_type) if is_dictionary else sent
        replaced = sheet.stacked(name, [False] * table.row_count, iter(lambda: True, False))
        try:
            filled = pc.replace_with_mask(
                plain.combine_chunks(), pa.array(replaced), _fills_as(plain.type, fills, column)
            )
            if is_dictionary:
                levels = pa.concat_arrays([*(chunk.dictionary for chunk in sent.chunks), filled.drop_null()]).unique()
                return pa.DictionaryArray.from_arrays(pc.index_in(filled, levels), levels, ordered=sent.type.ordered)
            return filled
        except pa.ArrowException:
            pass  # the fills do not fit the column's type, as with an all-null column, so the cells decide it
    return _array(sheet.stacked(name, typed_cells(table, name, column)))


def write_parquet(sheet: Sheet) -> bytes:
    arrow = sheet.source.arrow
    columns = {name: _arrow_column(sheet, name) for name in sheet.names(None if arrow is None else arrow.column_names)}
    before, after = ({name: pa.array(cells) for name, cells in added.items()} for added in (sheet.before, sheet.after))
    table = pa.table({**before, **columns, **{name: cells.cast(pa.float64()) for name, cells in after.items()}})
    # pandas keeps its index and dtypes in the metadata, which holds only while rows and types are the same.
    if arrow is not None and len(sheet.blocks) == 1 and all(_same_kind(table, field) for field in arrow.schema):
        table = table.replace_schema_metadata(arrow.schema.metadata)
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def _same_kind(table: pa.Table, sent: pa.Field) -> bool:
    return table[sent.name].type == sent.type or pa.types.is_dictionary(sent.type)
