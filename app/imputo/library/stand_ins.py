"""What `transform` writes where the model has no fill, since the next step of a pipeline can take no NaN."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from imputo.errors import Notice, counted, quoted
from imputo.frames.columns import is_number
from imputo.frames.filled import Fills
from imputo.imputer.model import FittedModel
from imputo.library.adapter import FrameTable
from imputo.parsing.category_column import CategoryColumn
from imputo.parsing.columns import Column
from imputo.parsing.number_column import NumberColumn
from imputo.schema.variables import Schema, Variable
from imputo.tables.table import Table


def numeric_names(sent: FrameTable) -> set[str]:
    """pandas counts booleans among its numbers. An object column of numbers shows in its Arrow type."""
    return {field.name for field in sent.schema if is_number(field.type) or pa.types.is_boolean(field.type)}


def filling_predictors(model: FittedModel, names: Collection[str]) -> FittedModel:
    """The core learns a predictor as it learns any column, so it has a fill for it."""
    variables = model.schema.variables
    if not any(own.role == "predictor" and own.name in names for own in variables):
        return model
    variables = [
        replace(own, role="fill") if own.role == "predictor" and own.name in names else own for own in variables
    ]
    changed = replace(model, schema=Schema(variables))
    changed.device = model.device
    return changed


def keep_scarce_values(variables: list[Variable], columns: list[Column], table: Table) -> None:
    """Training notes no range for a column with one or two values. Its stand-in needs that, also after `load`."""
    for variable, column in zip(variables, columns, strict=True):
        if isinstance(column, NumberColumn) and variable.observed_count and not variable.observed_range:
            values = column.values(table.columns[column.name])
            variable.observed_range = [float(np.nanmin(values)), float(np.nanmax(values))]


def _stand_in(variable: Variable, column: Column, sent: FrameTable) -> pa.Array:
    """Gives the mode or the mean of the one or two values that training had, or else zero as far as bounds allow."""
    if isinstance(column, CategoryColumn) and column.labels:
        return sent.cells(column, np.zeros(1))
    value = float(np.mean(variable.observed_range or 0))
    if isinstance(low := variable.declared.get("min"), float):
        value = max(value, low)
    if isinstance(high := variable.declared.get("max"), float):
        value = min(value, high)
    return pa.array([value if variable.kind == "number" else round(value, 0)])


def add_stand_ins(fills: Fills, sent: FrameTable, variables: list[Variable], columns: list[Column]) -> list[Notice]:
    """Only a column that the user told Imputo to ignore keeps its gaps."""
    notices, numeric = [], numeric_names(sent)
    for position, (variable, column) in enumerate(zip(variables, columns, strict=True)):
        if variable.role == "ignore" or column.name in fills.best:
            continue
        is_empty = variable.is_numeric and pa.types.is_null(sent.schema.field(position).type)
        if (column.name in numeric or is_empty) and len(rows := np.flatnonzero(sent.frame.iloc[:, position].isna())):
            value = _stand_in(variable, column, sent)
            fills.best[column.name].add(rows, pa.repeat(value[0], len(rows)))
            message = (
                f"{counted(len(rows), 'gap')} got {quoted(value[0].as_py())}, which is no estimate. {variable.reason}"
            )
            notices.append(Notice("stand_in", column.name, message))
    return notices
