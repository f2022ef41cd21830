"""Decides which columns of a training table hold its groups and its time."""

from dataclasses import replace

import numpy as np

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.imputer.model import FittedModel
from imputo.parsing.columns import Column
from imputo.parsing.gaps import MARKERS
from imputo.schema.variables import Variable
from imputo.structure.finding.names import hints_at_a_group, hints_at_a_time
from imputo.structure.finding.nesting import is_nested, relative_levels
from imputo.structure.finding.search import find_structure
from imputo.structure.finding.survey import FEW_LEVELS, Label, Survey
from imputo.structure.finding.trial import Trial
from imputo.structure.keys import case_matters
from imputo.structure.roles import MOST_GROUP_COLUMNS, Structure
from imputo.structure.times import cycles_of, label_form, times_of
from imputo.tables.cells import distinct
from imputo.tables.table import Table, match_names

_KEY_ONLY = {
    "group": "It tells which rows belong together, and is carried along.",
    "time": "It tells the order of the rows, and is carried along.",
}
# What reading said of a column's values no longer holds once they are labels.
_OF_VALUES = {"not_used", "mixed_column", "few_values", "possible_typo", "possible_gap_marker", "possible_dates"}


def _listed(names: list[str]) -> str:
    return " and ".join(map(quoted, names))


def _positions(variables: list[Variable], role: str) -> list[int]:
    return [position for position, variable in enumerate(variables) if variable.role == role]


def _inherit(like: FittedModel, variables: list[Variable]) -> None:
    """Gives the roles that the earlier model found to the columns that have none declared."""
    by_name = {variable.name: variable for variable in variables}
    names, has_time = match_names(like.column_names, by_name), bool(_positions(variables, "time"))
    for earlier in like.schema.variables:
        variable = by_name.get(names.get(earlier.name, ""))
        is_kept = earlier.role == "group" or (earlier.role == "time" and not has_time)
        if is_kept and variable and variable.observed_count and "role" not in variable.declared:
            variable.role = earlier.role


def _check_counts(variables: list[Variable]) -> None:
    for variable in variables:
        if variable.role in _KEY_ONLY and not variable.observed_count:
            raise InvalidInputError(
                f"Column {quoted(variable.name)} has the role {variable.role!r} and no values. Name another."
            )
    times, groups = ([variables[at].name for at in _positions(variables, role)] for role in ("time", "group"))
    if len(times) > 1:
        raise InvalidInputError(f"A table has one time, and {_listed(times)} have that role. Keep one, or join them.")
    if len(groups) > MOST_GROUP_COLUMNS:
        raise InvalidInputError(
            f"{len(groups)} columns have the role 'group', and the limit is {MOST_GROUP_COLUMNS}. Keep the innermost."
        )


def _check_time(table: Table, variable: Variable, column: Column) -> None:
    if variable.is_numeric or variable.order:
        return
    cells = [cell for cell in distinct(table.columns[column.name])[0] if not column.is_gap(cell)]
    unread = np.isnan(times_of(column, cells))
    form = label_form(cells[0]) if cells else ""
    if misfits := [cell for cell, fails in zip(cells, unread, strict=True) if fails or label_form(cell) != form]:
        cause = f" {variable.reason}" if variable.kind == "text" else ""
        raise InvalidInputError(
            f"Column {quoted(column.name)} has the role 'time', but {quoted(misfits[0])} is no number, no date, and no "
            f"numbered label like the others, such as 2020Q1. Correct it, or declare the labels' order.{cause}"
        )


def _check_nesting(survey: Survey, labels: list[Label], variables: list[Variable]) -> None:
    """Groups that cross are read as their combinations, which is of use only where those have several rows."""
    if len(labels) > 1 and not all(is_nested(labels[-1], outer) for outer in labels[:-1]):
        trial = Trial(survey, tuple(labels), None)
        if trial.series_count > 0.95 * len(trial.rows) and survey.is_whole:
            raise InvalidInputError(
                f"The groups {_listed([variables[label.position].name for label in labels])} are not nested, and "
                "their combinations do not repeat. Give the role 'group' to one of them."
            )


def _stays_used(variable: Variable, levels: int) -> bool:
    """A key is used like any other column where it means something by itself, or has gaps that can be filled."""
    if not variable.used:
        return False
    if variable.role == "time":
        return variable.is_numeric or bool(variable.order) or variable.gap_share > 0
    if variable.is_numeric:
        could_be_measured = levels <= FEW_LEVELS or not hints_at_a_group(variable.name)
        return hints_at_a_time(variable.name) or (could_be_measured and variable.gap_share > 0)
    return variable.levels <= FEW_LEVELS or variable.gap_share > 0


def _make_key(variable: Variable, column: Column, notices: list[Notice]) -> Column:
    variable.reason = _KEY_ONLY[variable.role]
    stale = _OF_VALUES | {"use_changed", "categories_changed"}
    notices[:] = [notice for notice in notices if notice.column != variable.name or notice.code not in stale]
    # Training may have had no gap to show how whole numbers mark them.
    markers = sorted(MARKERS.union(column.gap_markers)) if column.type == "integer" else column.gap_markers
    return replace(column, suspects=None, gap_markers=markers)


def _found_notice(structure: Structure, variables: list[Variable]) -> Notice:
    groups, clauses = [variables[position].name for position in structure.groups], []
    if groups:
        clauses.append(f"rows with the same {_listed(groups)} belong together")
    if structure.time is not None:
        clauses.append(f"{quoted(variables[structure.time].name)} is the time")
    message = (
        f"Imputo found that {', and that '.join(clauses)}. So a row's fills draw on the request's other rows and on "
        "the training rows, and rows that belong together are best sent together. If that is wrong, give the column "
        "the role 'fill', or set find_structure to false."
    )
    return Notice("structure_found", None, message)


def plan_structure(
    table: Table,
    variables: list[Variable],
    columns: list[Column],
    notices: list[Notice],
    *,
    like: FittedModel | None,
    find: bool,
    seed: int,
) -> Structure | None:
    """It changes the variables, columns and notices of those that it takes, in place."""
    if find and like and like.trained_with.uses_context:
        _inherit(like, variables)
        find = False
    _check_counts(variables)
    groups, time = _positions(variables, "group"), next(iter(_positions(variables, "time")), None)
    if not (find or groups or time is not None):
        return None
    if time is not None:
        _check_time(table, variables[time], columns[time])
    survey = Survey(table, variables, columns, seed, find)
    labels, time = find_structure(survey, groups, time, find)
    if not labels and time is None:
        return None
    _check_nesting(survey, labels, variables)
    structure = Structure([label.position for label in labels], time, relative_levels(labels) if labels else [])
    names = [variables[position].name for position in structure.groups]
    structure.cased = [level for level, name in enumerate(names) if case_matters(table.columns[name])]
    if time is not None:
        example = next((cell for cell in table.examples(columns[time].name) if not columns[time].is_gap(cell)), None)
        structure.cycles = cycles_of(columns[time], example)
    levels = {label.position: label.levels for label in labels}
    for position in structure.positions:
        variable = variables[position]
        variable.role = "time" if position == time else "group"
        if variable.constant is None and not _stays_used(variable, levels.get(position, 0)):
            columns[position] = _make_key(variable, columns[position], notices)
    if any("role" not in variables[position].declared for position in structure.positions):
        notices.append(_found_notice(structure, variables))
    return structure
