"""Fills the gaps of one request, whole or a chunk at a time."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from imputo.errors import Notice
from imputo.imputer.options import FillOptions
from imputo.imputer.request import ReadColumn, Reading, Request
from imputo.imputer.result import ColumnResult
from imputo.methods.catalogue import METHODS
from imputo.tables.category_column import CategoryColumn
from imputo.tables.table import Table
from imputo.uncertainty.calibrated import FilledColumn, FillRequest

if TYPE_CHECKING:
    from imputo.imputer.model import Imputer


def _constant_result(read: ReadColumn, draws: int) -> ColumnResult:
    field, count = read.field, int(read.gaps.sum())
    fill = np.full(count, field.constant)
    # Laplace's rule of succession: a value that never varied may still do so.
    certainty = np.full(count, (field.observed_count + 1) / (field.observed_count + 2))
    spread = fill[:, None].repeat(2, 1) if field.limits else certainty[:, None]
    return ColumnResult(read, fill, certainty, spread, fill[:, None].repeat(draws, 1))


def _median_level(result: ColumnResult, column: CategoryColumn) -> ColumnResult:
    ranked = np.array(column.ranked)
    codes = ranked[(result.spread[:, ranked].cumsum(1) >= 0.5).argmax(1)]
    return replace(result, fill=codes.astype(np.float64), certainty=result.spread[np.arange(len(codes)), codes])


class Filling:
    def __init__(self, imputer: "Imputer", table: Table, options: FillOptions) -> None:
        self._method, self._model, self._options = METHODS[imputer.method], imputer.model, options
        self._by_row, fields = None if options.draws or options.raw else imputer.by_row, imputer.fields
        self._used = [index for index, field in enumerate(fields) if field.used]
        self._constant = [index for index, field in enumerate(fields) if field.constant is not None]
        self.request = Request(fields, table, options)
        self.seed = options.chosen_seed()

    def fill(self, chunk: Table, intervals: bool = True) -> tuple[Reading, list[ColumnResult]]:
        """The results are of the columns that have a gap."""
        options, reading = self._options, self.request.read(chunk)
        values, wanted = reading.values.take(self._used, 1), reading.gaps.take(self._used, 1)
        self.request.tally.count("outside_training_range", chunk, self._model.far_outside(values), self._used)
        keys = self.request.keys(chunk) if options.draws else ()
        level = options.level if intervals else None
        asked = FillRequest(level, options.point == "median", options.raw, options.draws, self.seed, keys)
        results = {}
        for position, filled in self._fill_values(values, wanted, asked).items():
            read = reading.column(index := self._used[position])
            results[index] = ColumnResult(read, filled.fill, filled.certainty, filled.spread, filled.draws, filled.raw)
        for index in self._constant:
            if (read := reading.column(index)).gaps.any():
                results[index] = _constant_result(read, options.draws)
        return reading, [self._adjusted(chunk, index, results[index]) for index in sorted(results)]

    def _fill_values(self, values: np.ndarray, wanted: np.ndarray, asked: FillRequest) -> dict[int, FilledColumn]:
        if self._by_row and self._by_row.is_quicker(len(values), int(np.isnan(values).sum())):
            return self._by_row.fill(values, wanted, asked)
        return self._model.fill(values, wanted, asked)

    def _adjusted(self, chunk: Table, index: int, result: ColumnResult) -> ColumnResult:
        options, column, limits = self._options, result.read.column, result.read.field.limits
        if options.point == "median" and isinstance(column, CategoryColumn) and column.order:
            result = _median_level(result, column)
        if limits and (shift := self.request.shifts.get(index)):
            moved = [values + shift for values in (result.fill, result.spread, result.draws)]
            fill, spread, draws = (values.clip(limits.low, limits.high) for values in moved)
            clipped = (fill != moved[0]) | (draws != moved[2]).any(1)
            self.request.tally.add("delta_clipped", chunk, index, result.rows[clipped])
            result = replace(result, fill=fill, spread=spread, draws=draws)
        if options.min_certainty and (withheld := result.chances < options.min_certainty).any():
            self.request.tally.add("below_min_certainty", chunk, index, result.rows[withheld])
            result = replace(result, withheld=withheld)
        return result

    def notices(self) -> list[Notice]:
        """Of all chunks so far. Under `strict` they are an error."""
        method, options, notices = self._method, self._options, self.request.tally.all_notices()
        if options.draws and not method.draws_pool_validly:
            message = f"Draws from {method.name!r} have not passed the pooling check. For inference, train with 'auto'."
            notices.append(Notice("draws_not_validated", None, message))
        if options.raw and not method.raw_output:
            notices.append(Notice("no_raw_output", None, f"The method {method.name!r} has no raw output."))
        options.check_strict(notices)
        return notices
