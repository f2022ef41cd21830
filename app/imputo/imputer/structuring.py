"""Decides which columns of a training table hold its groups and its time."""

from imputo.errors import Notice
from imputo.imputer.model import FittedModel
from imputo.parsing.columns import Column
from imputo.schema.variables import Variable
from imputo.structure.roles import Structure
from imputo.tables.table import Table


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
    groups = [position for position, variable in enumerate(variables) if variable.role == "group"]
    times = [position for position, variable in enumerate(variables) if variable.role == "time"]
    for position in groups:
        if not 0 < variables[position].levels <= 30:
            variables[position].reason = "It tells which rows belong together."
    return Structure(groups, times[0] if times else None) if groups or times else None
