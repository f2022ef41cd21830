"""The rows below the header of a CSV file or a sheet. Each becomes a row of the table, or the user is told."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice

import pyarrow as pa

from imputo.errors import InvalidInputError, Notice, counted, quoted
from imputo.io.grids.headers import SAMPLE_RECORDS
from imputo.io.grids.label_rows import count_label_rows
from imputo.tables.cells import Cell, Cells, key_of, text_bytes
from imputo.tables.limits import check_size, chunk_rows
from imputo.tables.read_options import ReadOptions
from imputo.tables.table import Chunk, Keep, unique_names

Numbered = tuple[int, list[Cell]]  # a record and its line, counted from 1


def is_empty(cells: Iterable[Cell]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def _holds_a_value(cells: Cells) -> bool:
    return bool(text_bytes(cells).strip()) if isinstance(cells, pa.Array) else not is_empty(cells)


class Grid:
    """`unit` is what the file calls a record's place, and `gap` what its empty cells hold."""

    def __init__(self, header: list[str] | None, width: int, options: ReadOptions, unit: str, gap: Cell) -> None:
        check_size(0, width)
        self._header, self._width, self._options, self._unit, self._gap = header, width, options, unit, gap
        self.notices: list[Notice] = []
        self.names = unique_names(header or [""] * width, self.notices)
        self.below_header: list[Numbered] = []
        self.footer: list[Numbered] = []
        self.skipped_lines: list[int] = []
        self._empty_lines: list[int] = []
        self._with_values: set[int] = set()
        self._shortest: Numbered = (0, [gap] * width)
        self.row_count = 0

    def _misfit(self, line: int, record: list[Cell]) -> InvalidInputError:
        return InvalidInputError(
            f"{self._unit} {line} has {len(record)} cells, but the table has {self._width}: {quoted(record)}. Give "
            "each row all its cells, and quote those that hold the delimiter. For lines above or below the table, set "
            "skip_lines or skip_footer."
        )

    def _fitted(self, line: int, record: list[Cell]) -> list[Cell]:
        if not is_empty(record[self._width :]):
            raise self._misfit(line, record)
        if len(record) < len(self._shortest[1]) and not is_empty(record):
            self._shortest = (line, record)
        return (record + [self._gap] * self._width)[: self._width]

    def _without_footer(self, records: Iterator[Numbered], count: int) -> Iterator[Numbered]:
        held, filled = deque[Numbered](), 0
        for numbered in records:
            held.append(numbered)
            filled += not is_empty(numbered[1])
            while filled > count:
                filled -= not is_empty(held[0][1])
                yield held.popleft()
        self.footer = list(held)

    def _rows(self, records: Iterator[Numbered]) -> Iterator[list[Cell]]:
        width, choice, pending, seen = self._width, self._options.empty_rows, list[Numbered](), False
        empty_row = [self._gap] * width
        for line, record in records:
            # Most rows show by their first or last cell that they are not empty.
            if len(record) != width or not (end := record[0] or record[-1]) or (type(end) is str and end.isspace()):
                if is_empty(record):
                    # A line without even a delimiter is no row, but for a table of one column.
                    is_row = len(record) > 1 or width == 1 or (choice == "gaps" and self._gap is None)
                    if is_row and choice != "skip":
                        pending.append((line, self._fitted(line, record) if any(record) else empty_row))
                    else:
                        self.skipped_lines.append(line)
                    check_size(len(pending) + len(self.skipped_lines), 1)
                    continue
                record = record if len(record) == width else self._fitted(line, record)
            if record == self._header and width > 1 and not record[-1].isdigit():
                raise InvalidInputError(f"{self._unit} {line} repeats the header. Remove it.")
            if pending:
                yield from self._as_rows_of_gaps(pending)
            seen = True
            yield record
        # A spreadsheet saves the rows that were once in use. One such row may as well be data.
        if len(pending) > 1 and seen and not self._empty_lines and not choice:
            self.footer[:0] = pending
            message = (
                f"{len(pending)} empty rows at the end are left as they are. To fill them, set empty_rows to 'gaps'."
            )
            self.notices.append(Notice("empty_rows", None, message))
        else:
            yield from self._as_rows_of_gaps(pending)

    def _as_rows_of_gaps(self, empty: list[Numbered]) -> Iterator[list[Cell]]:
        self._empty_lines += (line for line, _ in empty)
        yield from (record for _, record in empty)
        empty.clear()

    def _count_labels(self, header: list[str], top: list[Numbered]) -> int:
        """With the blank lines among them."""
        filled = [at for at, (_, record) in enumerate(top) if not is_empty(record)]
        texts = [[cell if isinstance(cell, str) else key_of(cell) for cell in top[at][1]] for at in filled]
        if not (count := count_label_rows(header, texts)):
            return 0
        rows = "One row below the header holds" if count == 1 else f"{count} rows below the header hold"
        message = (
            f"{rows} labels or units, and no data: {quoted([cell for cell in texts[0] if cell.strip()])}. Set "
            "skip_after_header to change that."
        )
        self.notices.append(Notice("label_rows", None, message))
        return filled[count - 1] + 1

    def _without_labels(self, records: Iterator[Numbered]) -> Iterator[Numbered]:
        top, count = list(islice(records, SAMPLE_RECORDS)), self._options.skip_after_header
        if count is None:
            count = self._count_labels(self._header, top) if self._header else 0
        self.below_header = top[:count]
        return chain(top[count:], records)

    def read(self, records: Iterator[Numbered], split: Callable[[list[Cell], int], list[Cells]], keep: Keep) -> None:
        """`split` makes columns of the cells of some rows, which come run together."""
        records = self._without_labels(records)
        rows = self._rows(self._without_footer(records, count) if (count := self._options.skip_footer) else records)
        while True:
            cells: list[Cell] = []
            for record in islice(rows, chunk_rows(self._width)):
                cells += record
            if not cells and self.row_count:
                break
            columns = split(cells, self._width)
            unknown = set(range(self._width)) - self._with_values
            self._with_values.update(at for at in unknown if _holds_a_value(columns[at]))
            # A short row could lack any of its cells, unless the columns past its end are empty in every row.
            if max(self._with_values, default=0) >= len(self._shortest[1]):
                raise self._misfit(*self._shortest)
            self.row_count += len(cells) // self._width
            keep(Chunk(dict(zip(self.names, columns, strict=True)), len(cells) // self._width))
            if not cells:
                break
        self._add_notices()

    def _add_notices(self) -> None:
        if self._header is None and self._options.header is None:
            message = (
                "The first row looks like data, so columns are named column_1 and so on. Set header to change that."
            )
            self.notices.append(Notice("no_header", None, message))
        if self._empty_lines and self._width > 1 and not self._options.empty_rows:
            message = (
                f"The table has {counted(len(self._empty_lines), 'row')} with no value, from {self._unit.lower()} "
                f"{self._empty_lines[0]} on. Those count as rows of gaps. To leave them out, set empty_rows to 'skip'."
            )
            self.notices.append(Notice("empty_rows", None, message))

    def table_names(self, known: Collection[str]) -> list[str]:
        """Without a spreadsheet's margins: the columns that have neither a name nor a value."""
        return [
            name
            for at, name in enumerate(self.names)
            if at in self._with_values or name in known or (self._header and self._header[at].strip())
        ]


def skipped_notices(above: str, options: ReadOptions) -> list[Notice]:
    message = f"Lines above the table were skipped: {quoted(above)}. Set skip_lines to change that."
    return [Notice("skipped_lines", None, message)] if above.strip() and options.skip_lines is None else []
