"""Tables as JSON objects: in a list, under "rows" beside other fields, or one on each line."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from types import NoneType
from typing import IO, Any

from imputo.errors import InvalidInputError, TooLargeError, quoted
from imputo.io.text import Text
from imputo.parsing.marks import add_evidence
from imputo.tables.cells import Cell, Cells
from imputo.tables.limits import CHUNK_TEXT, DEEPEST_CELL, LONGEST_CELL, LONGEST_ROW, TOO_LONG, check_size, chunk_rows
from imputo.tables.table import Chunk, Keep, SourceMetadata, Table, bad_cell

Row = dict[str, Cell]
BLOCK = 2**18
SHAPE = 'Send {"rows": [{"a": 1}, {"a": 2}]}, or only that list, or one object on each line.'
_SPACE = re.compile(r"[ \t\r\n]*")
_BEFORE_OBJECT = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_NUMBERS = {int, float, bool, NoneType}


def _object(pairs: list[tuple[str, Any]]) -> Row:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInputError(f"A JSON object has the key {quoted(key)} twice. Keep one.")
    return found


# The standard decoder keeps long integers whole, and takes NaN, which Python writes for a gap.
_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def decode_body(text: str) -> dict[str, Any] | None:
    """Decodes a short text in one call, if it is one faultless object with a list of rows."""
    try:
        body = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) and isinstance(body.get("rows"), list) else None


class _Scanner:
    """Decodes one value at a time, so that a file of any size takes little memory."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._text, self._at, self._lines_before, self._ended = stream, "", 0, 0, False
        self.length_read = 0

    def _read_more(self) -> None:
        self._lines_before += self._text.count("\n", 0, self._at)
        more = self._stream.read(size := max(BLOCK, len(self._text) - self._at))
        self.length_read += len(more)
        self._text, self._at, self._ended = self._text[self._at :] + more, 0, len(more) < size

    def invalid(self, cause: object, at: int | None = None) -> InvalidInputError:
        at = self._at if at is None else at
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        place = f"before {quoted(self._text[at : at + 20])}" if at < len(self._text) else "at the end"
        return InvalidInputError(f"The body is not valid JSON: {cause} in line {line}, {place}.")

    def peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._ended or len(self._text) - self._at > BLOCK // 4:  # so that no number is cut short
                return self._text[self._at : self._at + 1]
            self._read_more()

    def skip(self, sign: str) -> bool:
        found = self.peek() == sign
        self._at += found
        return found

    def expect(self, sign: str) -> None:
        if not self.skip(sign):
            raise self.invalid(f"Expecting {sign!r}")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                if self._ended or not (error.pos > len(self._text) - 20 or error.msg.startswith("Unterminated")):
                    raise self.invalid(error.msg, error.pos) from None
            except RecursionError:
                raise InvalidInputError(
                    f"The JSON is nested more than {DEEPEST_CELL} deep, which is the limit."
                ) from None
            except ValueError:
                raise self.invalid("A number has too many digits") from None
            if len(self._text) - self._at > LONGEST_ROW:
                raise TooLargeError(
                    f"A JSON row is longer than {LONGEST_ROW:,} characters, which is the limit. {SHAPE}"
                )
            self._read_more()

    def whole_body(self) -> dict[str, Any] | None:
        return decode_body(self._text) if self.peek() == "{" and self._ended else None

    def items(self, end: str) -> Iterator[None]:
        """Stops before each item of a list or an object that has been opened."""
        if not self.skip(end):
            yield
            while self.skip(","):
                yield
            self.expect(end)

    def listed(self) -> Iterator[Any]:
        """The values of a list that has been opened."""
        for _ in self.items("]"):
            yield self.value()
            # A shortcut for the usual case, an object that lies whole in the text at hand.
            while comma := _BEFORE_OBJECT.match(self._text, self._at):
                try:
                    row, self._at = _DECODER.raw_decode(self._text, comma.end())
                except (ValueError, RecursionError):
                    break
                yield row


def _rows(scanner: _Scanner, metadata: SourceMetadata, lines: bool) -> Iterator[Any]:
    if not lines and (body := scanner.whole_body()):
        metadata.fields, metadata.read_as["format"] = body, "json"
        check_size(0, len(body))
        yield from body.pop("rows")
        return
    if not lines and scanner.skip("["):
        yield from scanner.listed()
    elif not lines and scanner.skip("{"):
        fields, has_rows = list[tuple[str, Any]](), False
        for _ in scanner.items("}"):
            if scanner.peek() != '"':
                raise scanner.invalid("Expecting a key in double quotes")
            key = scanner.value()
            scanner.expect(":")
            if key == "rows" and not has_rows and scanner.skip("["):
                has_rows = True
                yield from scanner.listed()
                fields.append((key, None))
            else:
                fields.append((key, scanner.value()))
            check_size(0, len(fields))
        first = _object(fields)
        if has_rows:
            metadata.fields = {key: value for key, value in first.items() if key != "rows"}
        elif lines := bool(scanner.peek()) or (metadata.read_as["format"] != "json" and _is_flat_row(first)):
            yield first
        else:
            raise InvalidInputError(f"The JSON has no list under rows, only the keys {quoted(list(first))}. {SHAPE}")
    elif not lines:
        scanner.value()
        raise InvalidInputError(f"The JSON holds no rows. {SHAPE}")
    metadata.read_as["format"] = "jsonl" if lines else "json"
    while scanner.peek():
        if not lines:
            raise scanner.invalid("Extra data")
        yield scanner.value()


def _is_flat_row(row: Row) -> bool:
    return bool(row) and "rows" not in row and not any(isinstance(cell, list | dict) for cell in row.values())


def _check(cell: Cell, depth: int = 0) -> None:
    """That the cell can be written back as JSON."""
    if depth > DEEPEST_CELL:
        raise ValueError(f"is nested more than {DEEPEST_CELL} deep, which is the limit. Send it as a string.")
    if isinstance(cell, float) and math.isinf(cell):
        raise ValueError("is not a finite number. Send null for a gap.")
    if isinstance(cell, str):
        if len(cell) > LONGEST_CELL:
            raise TooLargeError(TOO_LONG)
        try:
            cell.isascii() or cell.encode()
        except UnicodeEncodeError:
            raise ValueError("holds half of a surrogate pair. Send valid Unicode.") from None
    elif isinstance(cell, list | dict):
        for item in chain(cell, cell.values()) if isinstance(cell, dict) else cell:
            _check(item, depth + 1)


def _checked(name: str, cells: list[Cell], first_row: int) -> list[Cell]:
    if name.isascii() and _NUMBERS.issuperset(map(type, cells)) and math.inf not in cells and -math.inf not in cells:
        return cells
    row = 0
    try:
        _check(name)
        for row, cell in enumerate(cells):  # noqa: B007
            if type(cell) is not str or len(cell) > LONGEST_CELL or not cell.isascii():
                _check(cell)
    except TooLargeError:
        raise TooLargeError(str(bad_cell(name, first_row + row, cells[row], TOO_LONG))) from None
    except ValueError as problem:
        raise bad_cell(name, first_row + row, "..." if "nested" in str(problem) else cells[row], problem) from None
    return cells


def _chunk(rows: list[Row], first_row: int) -> Chunk:
    """An absent key is a gap."""
    if not set(map(type, rows)) <= {dict}:
        row = next(row for row, value in enumerate(rows) if not isinstance(value, dict))
        raise InvalidInputError(f"Row {first_row + row + 1} of the rows is no object. {SHAPE}")
    names = dict.fromkeys(chain.from_iterable(rows))
    check_size(len(rows), len(names))
    columns: dict[str, Cells] = {name: _checked(name, [row.get(name) for row in rows], first_row) for name in names}
    return Chunk(columns, len(rows), rows)


def _some(rows: Iterator[Any], most: int, scanner: _Scanner) -> Iterator[Any]:
    end = scanner.length_read + CHUNK_TEXT
    for row in islice(rows, most):
        yield row
        if scanner.length_read > end:
            return


def read_json(text: Text, form: str | None, keep: Keep) -> SourceMetadata:
    """`form` is json, jsonl, or None to let the content tell."""
    metadata = SourceMetadata([], {"format": form}, text.notices)
    scanner = _Scanner(text.rewind())
    rows, names, count = _rows(scanner, metadata, form == "jsonl"), dict[str, Cells](), 0
    while some := list(_some(rows, chunk_rows(len(names) or 2000), scanner)):
        keep(chunk := _chunk(some, count))
        names.update(chunk.columns)
        count += len(some)
    metadata.names = list(names)
    return metadata


def table_from_rows(rows: list[Row]) -> Table:
    chunk = _chunk(rows, 0)
    metadata = SourceMetadata(list(chunk.columns), {"format": "json"})
    add_evidence(metadata.marks, chunk.columns)
    return Table(chunk.columns, len(rows), metadata, json_rows=rows)
