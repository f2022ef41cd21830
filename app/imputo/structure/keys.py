"""From a group's label to its key, which is the same however a request spells the label."""

import re
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from imputo.numerics.layout import NO_KEY, Keys
from imputo.parsing.category_column import UNSEEN, CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.gaps import MARKERS
from imputo.schema.variables import Variable
from imputo.tables.cells import FEW_CELLS, Cell, Cells, as_list, distinct, folded, key_of

# Machines make ids that differ only in case, such as 0015000000Gv7qJ and 0015000000Gv7qj.
_CASE_MATTERS = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.+[A-Z])[\w-]{11,}")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NEVER_A_LABEL = MARKERS - {"NA"}  # also where training had no gap to show them. NA may be Namibia.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _key(column: Column, cell: Cell) -> bytes:
    label = key_of(cell)
    if isinstance(column, CategoryColumn) and not isinstance(cell, list | dict):
        code = column.value(cell)
        if code != UNSEEN:
            label = key_of(column.labels[int(code)])
    if not label or label in column.gap_markers or (label in _NEVER_A_LABEL and column.type == "integer"):
        return bytes(8)
    # As among categories, the case of a short code may be what tells two apart.
    if len(label) > 2 and not _CASE_MATTERS.fullmatch(label):
        label = folded(label)
    return blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()


def keys_of(column: Column, cells: Cells) -> Keys:
    """A gap has NO_KEY."""
    found, codes = (as_list(cells), slice(None)) if len(cells) <= FEW_CELLS else distinct(cells)
    return np.frombuffer(b"".join([_key(column, cell) for cell in found]), "<u8")[codes]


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
