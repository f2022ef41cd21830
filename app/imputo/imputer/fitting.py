"""From a table to a fitted model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from imputo.errors import InvalidInputError, Notice, TooLargeError
from imputo.imputer.fields import FEWEST_VALUES, Field, plan_field
from imputo.imputer.model import Imputer
from imputo.methods import DEFAULT_METHOD, find_method
from imputo.numerics.matrix import Matrix, Run
from imputo.tables.column_types import ColumnOptions, TypedColumn, type_columns
from imputo.tables.columns import CategoryColumn
from imputo.tables.table import Table
from imputo.uncertainty.training import train

MOST_USED_COLUMNS = 500
MOST_TRAINING_ROWS = 200_000
FEW_VALUES = 30


def _notices(typed: TypedColumn, field: Field) -> list[Notice]:
    notices, name = list(typed.notices), field.column.name
    if field.used and field.observed_count < FEW_VALUES:
        message = f"The column has only {field.observed_count} values, so its certainty and accuracy are rough."
        notices.append(Notice("few_values", name, message))
    if field.limits and (count := int(((typed.values < field.limits.low) | (typed.values > field.limits.high)).sum())):
        message = f"{count} training values lie outside the column's min and max. They were learned from as they are."
        notices.append(Notice("outside_bounds", name, message))
    return notices


def fit(
    table: Table,
    method: str = DEFAULT_METHOD,
    *,
    options: dict[str, Any] | None = None,
    columns: dict[str, ColumnOptions] | None = None,
    like: Imputer | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
    report: Callable[[float], None] = lambda _: None,
) -> Imputer:
    chosen, declared = find_method(method), columns or {}
    if like:
        kept = (field.column for field in like.fields if field.column.name in table.columns)
        declared = {column.name: ColumnOptions(type=column.type) for column in kept} | declared
    typed = type_columns(table, declared)
    fields = [plan_field(column, declared.get(column.column.name, ColumnOptions())) for column in typed]
    used = [field for field in fields if field.used]
    if not used:
        raise InvalidInputError(
            f"No column can be learned from: that takes numbers, dates or categories, with at least {FEWEST_VALUES} "
            "values that are not all the same. Send more rows, or declare the columns' types."
        )
    if len(used) > MOST_USED_COLUMNS:
        raise TooLargeError(
            f"{len(used)} columns would be used, and the limit is {MOST_USED_COLUMNS}. Declare some as text."
        )
    run = Run(torch.Generator(device).manual_seed(seed), report)
    values = np.column_stack([column.values for column, field in zip(typed, fields, strict=True) if field.used])
    levels = [len(field.column.labels) if isinstance(field.column, CategoryColumn) else 0 for field in used]
    data = Matrix(torch.from_numpy(values[~np.isnan(values).all(1)]).to(device), levels)
    if len(data.values) > MOST_TRAINING_ROWS:
        data = data.sample(MOST_TRAINING_ROWS, run)
    model, accuracies = train(
        data, [field.limits for field in used], chosen, chosen.options.model_validate(options or {}), run
    )
    for field, accuracy, weights in zip(used, accuracies, model.blend.few_gaps, strict=True):
        field.accuracy = accuracy
        field.weights = {
            name: round(weight, 4) for name, weight in zip(model.predictor.member_names, weights.tolist(), strict=True)
        }
    notices = [notice for column, field in zip(typed, fields, strict=True) for notice in _notices(column, field)]
    return Imputer(chosen.name, fields, model, notices)
