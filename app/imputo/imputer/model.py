"""A fitted model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import torch

from imputo import artefact, rowwise
from imputo.errors import Notice
from imputo.imputer.fields import Field
from imputo.imputer.filling import Filling
from imputo.imputer.options import FillOptions
from imputo.imputer.plain_rows import PlainRows
from imputo.imputer.request import ReadColumn, Request
from imputo.imputer.result import Result
from imputo.methods.catalogue import METHODS
from imputo.stored import stored
from imputo.tables.limits import check_request_size
from imputo.tables.table import Table
from imputo.uncertainty.calibrated import Calibrated

if TYPE_CHECKING:
    from imputo.rowwise.model import RowModel

MOST_DROPOUT_PASSES = 200


@stored("imputer")
class Imputer:
    method: str
    fields: list[Field]
    model: Calibrated
    notices: list[Notice]

    def save(self) -> bytes:
        return artefact.dump(self)

    @classmethod
    def load(cls, content: bytes, device: torch.device | str = "cpu") -> Self:
        imputer = artefact.load(content)
        imputer.model = imputer.model.using(torch.device(device))
        return imputer

    @property
    def column_names(self) -> list[str]:
        return [field.column.name for field in self.fields]

    @cached_property
    def by_row(self) -> "RowModel | None":
        if not rowwise.IS_COMPILED:
            return None
        from imputo.rowwise.model import RowModel

        return RowModel(self.model)

    @cached_property
    def plain_rows(self) -> PlainRows | None:
        return PlainRows(self.fields, self.by_row) if self.by_row else None

    def describe(self) -> list[dict[str, Any]]:
        return [field.describe() for field in self.fields]

    def read(self, table: Table) -> list[ReadColumn]:
        """A table's cells as this model's numbers. Columns may be absent."""
        reading = Request(self.fields, table, FillOptions(allow_absent_columns=True)).read(table)
        return [reading.column(index) for index in range(len(self.fields))]

    def filling(self, table: Table, options: FillOptions) -> Filling:
        return Filling(self, table, options)

    def check_size(self, table: Table, options: FillOptions) -> None:
        """That the answer can be built in memory."""
        has_passes = options.raw and METHODS[self.method].raw_output == "dropout_passes"
        copies = 1 + options.draws + MOST_DROPOUT_PASSES * has_passes
        check_request_size(table.row_count, max(len(table.columns), len(self.fields)), copies)

    def impute(self, table: Table, options: FillOptions | None = None) -> Result:
        options = options or FillOptions()
        self.check_size(table, options)
        filling = self.filling(table, options)
        reading, columns = filling.fill(table)
        return Result(table, reading, columns, filling.seed, options.draws, filling.notices())
