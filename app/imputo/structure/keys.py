"""From a group's label to its key, which is the same however a request spells the label."""

import re
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from imputo.numerics.layout import NO_KEY, Keys
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.schema.variables import Variable
from imputo.tables.cells import FEW_CELLS, Cell, Cells, as_list, distinct, folded, key_of

# Such labels may differ in their case alone: short codes such as mW, and made ids such as 0015000000Gv7qJ.
_CODE = re.compile(r"..?|(?=.*\d)(?=.*[a-z])(?=.+[A-Z])[\w-]+")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def case_matters(cells: Cells) -> bool:
    """Whether two codes among the cells differ only in case. Otherwise Paris and PARIS are one group."""
    labels = {cell.strip() for cell in distinct(cells)[0] if isinstance(cell, str)}
    if len(set(map(str.lower, labels))) == len(labels):
        return False
    codes = set(filter(_CODE.fullmatch, labels))
    return len(set(map(str.lower, codes))) < len(codes)


def _key(column: Column, cell: Cell, keeps_case: bool) -> bytes:
    if column.is_gap(cell):
        return bytes(8)
    label = key_of(cell) if keeps_case else folded(key_of(cell))
    return blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()


def keys_of(column: Column, cells: Cells, keeps_case: bool) -> Keys:
    """A gap has NO_KEY."""
    found, codes = (as_list(cells), slice(None)) if len(cells) <= FEW_CELLS else distinct(cells)
    return np.frombuffer(b"".join([_key(column, cell, keeps_case) for cell in found]), "<u8")[codes]


def keys_within(outer: Keys, inner: Keys) -> Keys:
    """The keys of pairs, for inner labels that mean something only beside the outer ones."""
    return np.where((outer == NO_KEY) | (inner == NO_KEY), np.uint64(NO_KEY), outer * _MIXER + inner)


class _IntegerKeys(Column):
    def typed(self, texts: pa.Array) -> list[Cell]:
        return [int(text) if text and _PLAIN_INTEGER.fullmatch(text) else text or None for text in texts.to_pylist()]


def carried(variable: Variable, column: Column) -> Column:
    """How a request reads a column that is not used. It may hold anything, and whole-number keys stay numbers."""
    labels = column.labels if isinstance(column, CategoryColumn) else None
    is_whole = column.type == "integer" if labels is None else all(type(label) is int for label in labels)
    kind = _IntegerKeys if is_whole and variable.role in ("group", "time") else Column
    return kind(column.name, "text", column.gap_markers)
