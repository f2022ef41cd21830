"""The stages between a table's arrays and their fills."""

from imputo.imputer.censored_filling import fill_with_limits
from imputo.imputer.core import FilledColumn, FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.request import Reading
from imputo.imputer.ruled_filling import fill_by_rules
from imputo.numerics.matrix import Matrix


def fill_values(model: FittedModel, reading: Reading, asked: FillRequest) -> dict[int, FilledColumn]:
    """Gives an entry for every gap of each used variable that has any, under that variable's position."""
    if model.rulebook:
        return fill_by_rules(model.rules, model.core, reading, asked)
    used = model.schema.used_positions
    data, gaps = Matrix(reading.values.take(used, 1), model.schema.used), reading.gaps.take(used, 1)
    if reading.limits is None:
        found = model.core.fill(data, gaps, asked)
    else:
        found = fill_with_limits(model.core, data, gaps, reading.limits.take(used, 2), asked)
    return {used[position]: filled for position, filled in found.items()}
