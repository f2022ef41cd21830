"""From a table to a fitted model."""

from collections.abc import Callable
from typing import Any

import torch

from imputo.errors import InvalidInputError, Notice, TooLargeError, quoted
from imputo.imputer.fields import FEWEST_VALUES, Field, plan_field
from imputo.imputer.likeness import Likeness
from imputo.imputer.model import Imputer
from imputo.imputer.sampling import TrainingRows
from imputo.methods.catalogue import DEFAULT_METHOD, find_method
from imputo.numerics.matrix import Matrix, Run
from imputo.tables.category_column import CategoryColumn
from imputo.tables.column_options import UNDECLARED, ColumnOptions, check_declared_names
from imputo.tables.column_types import TypedColumn, type_column
from imputo.tables.table import Table
from imputo.uncertainty.training import train

MOST_USED_COLUMNS = 500
FEW_VALUES = 30


def _notices(typed: TypedColumn, field: Field) -> list[Notice]:
    notices, name = list(typed.notices), field.column.name
    if field.reason and field.column.type != "text":
        notices.append(Notice("not_used", name, field.reason))
    if field.used and field.observed_count < FEW_VALUES:
        message = f"The column has only {field.observed_count} values, so its certainty and accuracy are rough."
        notices.append(Notice("few_values", name, message))
    if field.limits and (count := int(((typed.values < field.limits.low) | (typed.values > field.limits.high)).sum())):
        message = f"{count} training values lie outside the column's min and max. They were learned from as they are."
        notices.append(Notice("outside_bounds", name, message))
    return notices


def _plan_column(table: Table, name: str, given: ColumnOptions, likeness: Likeness | None) -> tuple[TypedColumn, Field]:
    options, declared = likeness.options(name, given) if likeness else (given, given)
    try:
        typed = type_column(table, name, options)
        field = plan_field(typed, declared)
    except InvalidInputError as error:
        if options == given:
            raise
        raise InvalidInputError(f"{error} The column has the settings of the model named in like.") from None
    if likeness:
        likeness.compare(field)
    return typed, field


def _check_used(fields: list[Field], is_all: bool) -> None:
    used = sum(field.used for field in fields)
    if used > MOST_USED_COLUMNS:
        raise TooLargeError(
            f"Over {MOST_USED_COLUMNS} columns would be used, which is the limit. Give some the role 'ignore'."
        )
    if is_all and not used:
        causes = " ".join(f"{quoted(field.column.name)}: {field.reason}" for field in fields[:3])
        raise InvalidInputError(
            f"No column can be learned from: that takes numbers, dates or categories, with at least {FEWEST_VALUES} "
            f"values that are not all the same. Send more rows, or declare the columns' types. {causes}"
        )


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
    check_declared_names(list(table.columns), declared)
    likeness = Likeness(like.fields, table) if like else None
    fields, notices, rows = list[Field](), list[Notice](), TrainingRows(table, seed)
    for name in table.columns:  # one at a time, so that a large table is never in memory whole
        typed, field = _plan_column(table, name, declared.get(name, UNDECLARED), likeness)
        fields.append(field)
        notices += _notices(typed, field)
        if field.used:
            _check_used(fields, is_all=False)
            rows.add(field, typed.values)
    _check_used(fields, is_all=True)
    notices += likeness.notices if likeness else []
    used = [field for field in fields if field.used]
    levels = [len(field.column.labels) if isinstance(field.column, CategoryColumn) else 0 for field in used]
    data = Matrix(torch.from_numpy(rows.values(notices)).to(device), levels)
    run = Run(torch.Generator(device).manual_seed(seed), report)
    settings, limits = chosen.options.model_validate(options or {}), [field.limits for field in used]
    model, accuracies = train(data, limits, chosen.prepare(data, settings), chosen.budget(settings), run)
    for field, accuracy, weights in zip(used, accuracies, model.blend.few_gaps, strict=True):
        field.accuracy = accuracy
        field.weights = {
            name: round(weight, 4) for name, weight in zip(model.predictor.member_names, weights.tolist(), strict=True)
        }
    return Imputer(chosen.name, fields, model, notices)
