"""Fills the chunks of a table whose rows belong together."""

from imputo.imputer.core import FilledColumn, FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.imputer.request import Reading
from imputo.imputer.stages import fill_values
from imputo.tables.table import Table


class RelatedPieces:
    def __init__(self, model: FittedModel, table: Table, options: FillOptions) -> None:
        self._model = model

    def fill(self, chunk: Table, reading: Reading, asked: FillRequest) -> dict[int, FilledColumn]:
        """As `fill_values`, for the next chunk of the table."""
        assert self._model.structure
        layout = self._model.structure.layout(chunk, reading.columns)
        return fill_values(self._model, reading, asked._replace(layout=layout))
