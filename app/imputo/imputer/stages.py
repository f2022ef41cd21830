"""The stages between a table's arrays and their fills."""

from functools import partial

from imputo.array_types import Floats, Mask
from imputo.imputer.censored_filling import fill_with_limits
from imputo.imputer.core import Core, FilledColumn, FillRequest
from imputo.imputer.model import FittedModel
from imputo.imputer.request import Reading
from imputo.imputer.ruled_filling import fill_by_rules
from imputo.numerics.matrix import Matrix


def _fill_core(
    core: Core, data: Matrix, wanted: Mask, limits: Floats | None, asked: FillRequest
) -> dict[int, FilledColumn]:
    return core.fill(data, wanted, asked) if limits is None else fill_with_limits(core, data, wanted, limits, asked)


def fill_values(model: FittedModel, reading: Reading, asked: FillRequest) -> dict[int, FilledColumn]:
    """Gives an entry for every gap of each used variable that has any, under that variable's position."""
    if model.rulebook:
        return fill_by_rules(model.rules, reading, asked, partial(_fill_core, model.core))
    used = model.schema.used_positions
    data, gaps = Matrix(reading.values.take(used, 1), model.schema.used), reading.gaps.take(used, 1)
    found = _fill_core(model.core, data, gaps, None if reading.limits is None else reading.limits.take(used, 2), asked)
    return {used[position]: filled for position, filled in found.items()}
