"""A DataFrame as the pipeline's table, and the pipeline's results as that frame's fills."""

import re
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd
import pyarrow as pa

from imputo.array_types import Floats, Indices
from imputo.errors import Notice
from imputo.frames.columns import as_arrow, to_arrow
from imputo.frames.filled import Fills, SparseTable
from imputo.imputer.chunking import chunks_to_fill
from imputo.imputer.filling import Filling
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.result import CHANCE_DECIMALS, ColumnResult
from imputo.io.parquet.reader import read_arrow
from imputo.parsing.category_column import CategoryColumn, spelling_of
from imputo.parsing.columns import Column
from imputo.parsing.date_column import DateColumn
from imputo.parsing.marks import add_evidence
from imputo.tables.read_options import DETECT, ReadOptions


class FrameTable:
    """The table is the one that the service gets when the client sends the frame."""

    def __init__(self, frame: pd.DataFrame, names: list[str], options: ReadOptions = DETECT) -> None:
        arrow = to_arrow(frame, names)
        self.frame, self.schema, self.table = frame, arrow.schema, read_arrow(arrow)
        self.table.metadata.options = options
        for chunk in self.table.chunks():
            add_evidence(self.table.metadata.marks, chunk.columns)

    def name_of(self, label: Hashable) -> str:
        """Users name a column by its label, which need not be a string, and an array's by its position."""
        names = dict[Hashable, str](zip(self.frame.columns, self.schema.names, strict=True))
        return names.get(label, str(label))

    def cells(self, column: Column, values: Floats) -> pa.Array:
        """These are the cells of a JSON answer, except that a temporal column's are not spelled out."""
        if column.type == "number":
            return pa.array(values)
        if column.type == "integer":
            return pa.array(values.astype(np.int64) if np.abs(values).max() < 2**63 else values)
        sent = self.table.columns.get(column.name)
        is_dated = isinstance(sent, pa.Array) and (pa.types.is_timestamp(sent.type) or pa.types.is_date(sent.type))
        if isinstance(column, DateColumn) and is_dated:
            moments = pa.array(column.in_seconds(values).astype("datetime64[s]"))
            return moments if re.search("%-?[HI]", column.spelling.pattern) else moments.cast(pa.date32())
        distinct, places = np.unique(values, return_inverse=True)
        return as_arrow(column.cells(distinct)).take(places)

    def _add_values(self, table: SparseTable, result: ColumnResult, rows: Indices, values: Floats) -> None:
        """A cell that does not apply is NaN, and stays empty."""
        if (kept := ~np.isnan(values)).any():
            table[result.name].add(
                rows[kept], self.cells(result.read.column, result.read.variable.rounded(values[kept]))
            )

    def _add_fills(self, fills: Fills, result: ColumnResult, first_row: int) -> None:
        kept = slice(None) if result.withheld is None else ~result.withheld
        if len(rows := result.rows[kept] + first_row):
            self._add_values(fills.best, result, rows, result.fill[kept])
            fills.certainty[result.name].add(rows, pa.array(result.chances[kept]))
        for table, values in zip(fills.draws, result.draws.T, strict=True):
            self._add_values(table, result, result.rows + first_row, values)

    def _add_uncertainty(self, fills: Fills, result: ColumnResult, first_row: int) -> None:
        column, kept = result.read.column, ~np.isnan(result.fill)
        rows = result.rows[kept] + first_row
        if not isinstance(column, CategoryColumn):
            for table, ends in zip([fills.low, fills.high], result.intervals[kept].T, strict=True):
                self._add_values(table, result, rows, ends)
        elif result.read.variable.is_key:
            codes, chances = (part[kept] for part in result.likeliest())
            order = codes.argsort(None, kind="stable")
            distinct, starts = np.unique(codes.ravel()[order], return_index=True)
            for code, own in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
                if code >= 0:
                    listed = fills.probabilities[result.name][spelling_of(column.labels[code])]
                    listed.add(rows[own // codes.shape[1]], pa.array(chances.ravel()[own]))
        else:
            for code in column.ranked:
                chances = pa.array(result.probabilities[kept, code].round(CHANCE_DECIMALS))
                fills.probabilities[result.name][spelling_of(column.labels[code])].add(rows, chances)

    def fill(
        self, model: FittedModel, options: FillOptions, report: Callable[[float], None], uncertainty: bool
    ) -> tuple[Fills, int, list[Notice]]:
        """Also gives the seed of the draws."""
        filling, fills = Filling(model, self.table, options, report), Fills(self.frame, self.schema, options.draws)
        for chunk in chunks_to_fill(model, self.table, options):
            for result in filling.fill(chunk, intervals=uncertainty)[1]:
                self._add_fills(fills, result, chunk.first_row)
                if uncertainty:
                    self._add_uncertainty(fills, result, chunk.first_row)
            report(filling.share_done(chunk))
        return fills, filling.seed, filling.notices()
