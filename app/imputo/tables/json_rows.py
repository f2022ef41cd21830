"""Tables as lists of JSON objects."""

import json
import math
from collections import Counter
from typing import Any

from imputo.errors import InvalidInputError, quoted
from imputo.tables.table import Cell, Table, bad_cell, check_size, is_null

DEEPEST_CELL = 32


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInputError(f"A JSON object has the key {quoted(key)} twice. Keep one.")
    return found


def parse_json_request(content: bytes) -> dict[str, Any]:
    """Keeps long integers whole, and takes NaN, which Python writes for a gap. A bare list stands for the rows."""
    try:
        body = json.loads(content, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The body is not valid JSON: {error}.") from error
    return body if isinstance(body, dict) else {"rows": body}


def _plain(cell: Cell, depth: int = 0) -> Cell:
    """A cell that can be written back as JSON."""
    if depth > DEEPEST_CELL:
        raise ValueError(f"is nested more than {DEEPEST_CELL} deep. Send it as a string.")
    if isinstance(cell, float) and math.isinf(cell):
        raise ValueError("is not a finite number. Send null for a gap.")
    if isinstance(cell, str) and not cell.isascii():
        try:
            cell.encode()
        except UnicodeEncodeError:
            raise ValueError("holds half of a surrogate pair. Send valid Unicode.") from None
    if isinstance(cell, list):
        return [_plain(item, depth + 1) for item in cell]
    if isinstance(cell, dict):
        return {_plain(key): _plain(item, depth + 1) for key, item in cell.items()}
    return None if is_null(cell) else cell


def plain_cells(name: str, cells: list[Cell]) -> list[Cell]:
    plain: list[Cell] = []
    try:
        _plain(name)
        plain.extend(map(_plain, cells))
    except ValueError as problem:
        raise bad_cell(name, len(plain), cells[len(plain)], problem) from None
    return plain


def table_from_rows(rows: list[dict[str, Cell]]) -> Table:
    """An absent key is a gap."""
    names = dict.fromkeys(name for row in rows for name in row)
    check_size(len(rows), len(names))
    columns = {name: plain_cells(name, [row.get(name) for row in rows]) for name in names}
    return Table(columns, len(rows), {"format": "json"})
