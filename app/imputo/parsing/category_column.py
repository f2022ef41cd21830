"""A column of categories, ordinals or booleans. Its values are codes, 0 for the most frequent."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputo.array_types import Floats
from imputo.parsing.booleans import spelled_like, truth
from imputo.parsing.columns import Column, is_json
from imputo.schema.variables import MOST_CORE_LEVELS
from imputo.stored import stored
from imputo.tables.cells import TEXT, Cell, Cells, as_texts, distinct, folded, key_of
from imputo.tables.table import Table

UNSEEN = -1.0  # the code of a category that training did not have


def spelling_of(cell: Cell) -> str:
    return cell.strip() if isinstance(cell, str) else key_of(cell)


class _Codes:
    """Finds a label's code. With 100,000 labels this is slow to build, so a model's requests share it."""

    def __init__(self, labels: list[Cell]) -> None:
        self.exact = {key_of(label): float(code) for code, label in enumerate(labels)}

    @cached_property
    def as_arrays(self) -> tuple[pa.Array, Floats]:
        """The exact keys, and their codes followed by NaN."""
        return pa.array(list(self.exact), TEXT), np.array([*self.exact.values(), np.nan])

    @cached_property
    def folded(self) -> dict[str, float]:
        keys = list(map(folded, self.exact))
        counts = Counter(keys)
        return {key: code for key, code in zip(keys, self.exact.values(), strict=True) if counts[key] == 1}


@stored("category-column")
class CategoryColumn(Column):
    labels: list[Cell]  # the most frequent first
    spellings: list[str]  # of each label, for a text file
    order: list[Cell] | None = None

    @cached_property
    def _codes(self) -> _Codes:
        return _Codes(self.labels)

    @property
    def _is_key(self) -> bool:
        return len(self.labels) > MOST_CORE_LEVELS

    def changed(self, **fields: Any) -> Self:
        column = super().changed(**fields)
        column._codes = self._codes
        return column

    @cached_property
    def ranked(self) -> list[int]:
        """The codes in the declared order, if there is one."""
        if not self.order:
            return list(range(len(self.labels)))
        codes = map(self.value, self.order)
        return list(dict.fromkeys(int(code) for code in codes if code != UNSEEN))

    def value(self, cell: Cell) -> float:
        if isinstance(cell, list | dict):
            raise ValueError("is not a single value. Send a string, a number or a boolean.")
        code = self._codes.exact.get(key := key_of(cell))
        return self._codes.folded.get(folded(key), UNSEEN) if code is None else code

    def _read_many(self, cells: Cells) -> Floats:
        """Few of a key's cells are alike, so Arrow matches those that are spelled as in training."""
        if not self._is_key or len(cells) < len(self.labels) / 20:
            return self._read_distinct(cells)
        is_whole = not isinstance(cells, list) and pa.types.is_integer(cells.type)
        if (texts := as_texts(pc.cast(cells, TEXT) if is_whole else cells)) is None:
            return self._read_distinct(cells)
        keys, codes = self._codes.as_arrays
        values = codes[pc.index_in(texts, keys).fill_null(len(keys)).to_numpy()]
        rest = np.isnan(values) | np.isin(values, [self.value(marker) for marker in self.gap_markers])
        values[rest] = self._read_distinct(texts.filter(rest))
        return values

    def _typed(self, text: str) -> Cell:
        code = self.value(text)
        return text or None if code == UNSEEN or isinstance(self.labels[int(code)], str) else self.labels[int(code)]

    def typed(self, texts: pa.Array) -> list[Cell]:
        found, codes = distinct(texts)
        cells = list(map(self._typed, found))
        return [cells[code] for code in codes.tolist()]

    def _observed(self, table: Table) -> dict[int, Cell]:
        """The request's first cell of each category."""
        cells = (cell for cell in reversed(table.examples(self.name)) if not isinstance(cell, list | dict))
        coded = ((self.value(cell), cell) for cell in cells if not self.is_gap(cell))
        return {int(code): cell.strip() if isinstance(cell, str) else cell for code, cell in coded if code != UNSEEN}

    def _respelled(self, table: Table, cells: dict[int, Cell]) -> Self:
        spellings = [spelling_of(cells.get(code, text)) for code, text in enumerate(self.spellings)]
        labels = self.labels if table.is_text else [cells.get(code, label) for code, label in enumerate(self.labels)]
        return replace(self, labels=labels, spellings=spellings)

    def for_request(self, table: Table, numeric: Collection[str]) -> Self:
        """A file keeps one spelling for each category, but its top shows too few of a key's.

        A JSON row's fill must not depend on the other rows.
        """
        return self if self._is_key or is_json(table) else self._respelled(table, self._observed(table))

    def cells(self, values: Floats) -> list[Cell]:
        return [self.labels[int(code)] for code in values.tolist()]

    def texts(self, values: Floats) -> pa.Array:
        if len(values) < len(self.spellings):
            return pa.array([self.spellings[int(code)] for code in values.tolist()], TEXT)
        return pa.array(self.spellings, TEXT).take(values.astype(np.intp))


@stored("boolean-column")
class BooleanColumn(CategoryColumn):
    """Reads any of the usual spellings, whichever training had."""

    @cached_property
    def _truth_codes(self) -> dict[bool | None, float]:
        return {truth(label): float(code) for code, label in enumerate(self.labels)}

    def value(self, cell: Cell) -> float:
        code = super().value(cell)
        return self._truth_codes.get(truth(cell), UNSEEN) if code == UNSEEN else code

    def _is_spelled_as_trained(self, cell: Cell) -> bool:
        return self.is_gap(cell) or folded(key_of(cell)) in self._codes.folded

    def for_request(self, table: Table, numeric: Collection[str]) -> Self:
        observed = self._observed(table)
        if all(map(self._is_spelled_as_trained, observed.values())):
            return super().for_request(table, numeric)
        example = next(iter(observed.values()))
        cells = {code: spelled_like(example, bool(truth(label))) for code, label in enumerate(self.labels)}
        return self._respelled(table, cells | observed)
