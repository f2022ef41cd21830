"""Finds the Arrow type of a database's column, which must hold every one of its cells as it is."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

import pyarrow as pa

from imputo.connectors.database.generic import ANY_DECIMAL, NAIVE, TIME, ZONED, SourceColumn, as_text

# Arrow would take a float for a timestamp, or a text for bytes, so the classes are checked first.
_CLASSES: list[tuple[Callable[[pa.DataType], bool], set[type]]] = [
    (pa.types.is_null, set()),
    (pa.types.is_boolean, {bool}),
    (pa.types.is_integer, {int}),
    (pa.types.is_floating, {int, float}),
    (pa.types.is_decimal, {Decimal}),
    (pa.types.is_timestamp, {datetime}),
    (pa.types.is_date, {date}),
    (pa.types.is_time, {time}),
    (pa.types.is_binary, {bytes}),
    (pa.types.is_string, {str}),
]
_UNDECLARED = [
    *(pa.null(), pa.bool_(), pa.int64(), pa.uint64(), pa.float64()),
    *(ANY_DECIMAL, pa.decimal128(38, 20), pa.decimal256(76, 38)),
    *(NAIVE, ZONED, pa.date32(), TIME, pa.binary(), pa.string()),
]


class _Candidate(NamedTuple):
    kind: pa.DataType
    parse: Callable[[Any], Any] | None = None

    def array(self, cells: Sequence[Any], classes: set[type]) -> pa.Array | None:
        """Gives None unless all the cells fit. `classes` are theirs."""
        try:
            if self.parse:
                cells = [None if cell is None else self.parse(cell) for cell in cells]
                classes = set(map(type, cells))
            allowed = next(allowed for is_of_kind, allowed in _CLASSES if is_of_kind(self.kind))
            if not classes <= {NoneType, *allowed}:
                return None
            is_zoned = self.kind == ZONED
            if allowed & {datetime, time} and any(cell and (cell.tzinfo is None) == is_zoned for cell in cells):
                return None
            return pa.array(cells, self.kind)
        except (ValueError, TypeError, KeyError, ArithmeticError, pa.ArrowException):
            return None


class SeenColumn:
    """It has the declared type if all cells fit that, else another that they fit, and else it is text."""

    def __init__(self, column: SourceColumn) -> None:
        self.name, self.declared = column.name, column.declared
        declared = [_Candidate(kind, column.parse) for kind in column.kinds]
        self._candidates = list(dict.fromkeys([*declared, *map(_Candidate, _UNDECLARED)]))
        self._examples: dict[type, Any] = {}

    def see(self, cells: Sequence[Any]) -> None:
        classes = set(map(type, cells))
        self._candidates = [each for each in self._candidates if each.array(cells, classes) is not None]
        for unseen in classes - {NoneType, *self._examples}:
            if found := [cell for cell in cells if type(cell) is unseen and cell != ""]:
                self._examples[unseen] = found[0]

    @property
    def kind(self) -> pa.DataType:
        return self._candidates[0].kind if self._candidates else pa.string()

    @property
    def examples(self) -> list[Any]:
        """One cell of each class that the column has."""
        return list(self._examples.values())

    def array(self, cells: Sequence[Any]) -> pa.Array:
        """For cells that it has seen."""
        if self._candidates:
            return self._candidates[0].array(cells, classes=set())
        return pa.array(map(as_text, cells), pa.string())
