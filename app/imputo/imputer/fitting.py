"""From a table to a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from imputo.errors import InvalidInputError, Notice, TooLargeError, counted, quoted
from imputo.imputer.fingerprints import rare_and_common_rows
from imputo.imputer.limits import with_likely_values
from imputo.imputer.model import FittedModel
from imputo.imputer.related_training import train_with_structure
from imputo.imputer.sampling import TrainingRows
from imputo.imputer.structuring import plan_structure
from imputo.imputer.training import train
from imputo.methods.catalogue import DEFAULT_METHOD, find_method
from imputo.numerics.devices import device_for_filling, device_for_training
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from imputo.rules.declared import check_declared_rules
from imputo.rules.evidence import map_evidence
from imputo.rules.planning import Planner, whole_table
from imputo.rules.preparing import Preparer
from imputo.rules.rules import Rules
from imputo.schema.detection.drift import SchemaDrift
from imputo.schema.detection.planning import FEWEST_VALUES, plan_variable
from imputo.schema.detection.types import TypedColumn, type_column
from imputo.schema.options import UNDECLARED, ColumnOptions, DeclaredRule, check_declared_names
from imputo.schema.variables import Schema, Variable
from imputo.tables.table import Table

MOST_USED_COLUMNS = 500
FEW_VALUES = 30


def _notices(typed: TypedColumn, variable: Variable) -> list[Notice]:
    notices, name = list(typed.notices), variable.name
    if variable.reason and variable.kind != "text":
        notices.append(Notice("not_used", name, variable.reason))
    if variable.used and variable.observed_count < FEW_VALUES:
        message = f"The column has only {variable.observed_count} values, so its certainty and accuracy are rough."
        notices.append(Notice("few_values", name, message))
    values = typed.usable_values
    if count := int(((values < variable.low) | (values > variable.high)).sum()):
        message = f"Training had {counted(count, 'value')} outside the min and max, and learned from all as they are."
        notices.append(Notice("outside_bounds", name, message))
    return notices


def _plan_column(
    table: Table, name: str, given: ColumnOptions, drift: SchemaDrift | None, is_in_a_rule: bool
) -> tuple[TypedColumn, Variable]:
    options, declared = drift.options(name, given) if drift else (given, given)
    try:
        typed = type_column(table, name, options)
        likely = replace(typed, values=with_likely_values(typed))
        variable = plan_variable(likely, declared)
        if variable.circle and is_in_a_rule and not declared.period:  # A circle has no order and no arithmetic.
            variable = plan_variable(likely, declared.model_copy(update={"period": 0}))
        variable.gap_share = typed.missing_count / max(1, table.row_count)
    except InvalidInputError as error:
        if options == given:
            raise
        raise InvalidInputError(f"{error} The column has the settings of the model named in like.") from None
    if drift:
        drift.compare(variable, typed.column)
    return typed, variable


def _check_used(variables: list[Variable], is_all: bool) -> None:
    used = sum(variable.used for variable in variables)
    if used > MOST_USED_COLUMNS:
        raise TooLargeError(
            f"Over {MOST_USED_COLUMNS} columns would be used, which is the limit. Give some the role 'ignore'."
        )
    if is_all and not used:
        causes = " ".join(f"{quoted(variable.name)}: {variable.reason}" for variable in variables[:3])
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
    rules: Sequence[DeclaredRule] | None = None,
    find_structure: bool = True,
    find_rules: bool = True,
    like: FittedModel | None = None,
    seed: int = 0,
    device: str = "cpu",
    report: Callable[[float], None] = lambda _: None,
) -> FittedModel:
    chosen, declared = find_method(method), columns or {}
    check_declared_names(list(table.columns), declared)
    texts, named = check_declared_rules(list(table.columns), declared, rules or [])
    if rules is None and like and like.rulebook:
        texts = like.rulebook.declared
    drift = SchemaDrift(like.schema, like.columns, table) if like else None
    variables, read_as, notices, rows = [], [], [], TrainingRows(table, seed)
    for name in table.columns:  # One at a time, a large table is never in memory whole.
        typed, variable = _plan_column(table, name, declared.get(name, UNDECLARED), drift, name in named)
        variables.append(variable)
        read_as.append(typed.column)
        notices += _notices(typed, variable)
        if variable.used:
            _check_used(variables, is_all=False)
            rows.add(typed)
    notices += drift.notices if drift else []
    find = find_structure and chosen.uses_context
    structure = plan_structure(table, variables, read_as, notices, like=like, find=find, seed=seed)
    _check_used(variables, is_all=True)
    schema = Schema(variables)
    values, layout = rows.values(schema, read_as, structure, notices)
    validated, random = chosen.options.model_validate(options or {}), np.random.default_rng(seed)
    trained_on = device_for_training(device, table.row_count * len(table.columns), chosen.is_network)
    context = FitContext(torch.Generator(trained_on).manual_seed(seed), report)
    data = Matrix(values, schema.used)
    rulebook = Planner(schema, read_as, values, notices, bool(structure)).plan(texts, find_rules, random)
    if rulebook:
        whole = whole_table(schema, values)
        prepared, bound = Preparer(rulebook, schema, read_as, whole).prepare(random), Rules(rulebook, schema, read_as)
        data = Matrix(prepared, bound.core_schema)
    plan = chosen.plan(data, validated)
    core, evidence = train(plan, data, context) if layout is None else train_with_structure(plan, data, layout, context)
    if rulebook:
        evidence = map_evidence(bound, evidence, whole, random)
        evidence.rare_rows, evidence.common_rows = rare_and_common_rows(values)
    as_json = validated.model_dump(mode="json", by_alias=True)
    model = FittedModel(chosen.name, as_json, int(seed), schema, read_as, core, evidence, notices, structure, rulebook)
    model.device = device_for_filling(device)
    return model
