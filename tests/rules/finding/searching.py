"""Tables with gaps and dirty rows, and what the search finds in them."""

import numpy as np

from imputo.io.json.reader import table_from_rows
from imputo.numerics.matrix import Matrix
from imputo.rules.finding.search import find_rules
from imputo.schema.detection.planning import plan_variable
from imputo.schema.detection.types import each_typed
from imputo.schema.options import UNDECLARED, ColumnOptions
from imputo.schema.variables import Schema

ROWS = 800


def days(numbers):
    return (np.datetime64("2024-01-01") + numbers).astype(str)


def search(gaps=0.25, dirty=0.015, options=None, **columns):
    """A dirty row has one cell from another row. Findings number the columns in the order given."""
    random, count = np.random.default_rng(1), len(next(iter(columns.values())))
    cells = np.array([np.asarray(own).tolist() for own in columns.values()], dtype=object)
    for row in np.flatnonzero(random.random(count) < dirty):
        column = random.integers(len(cells))
        cells[column, row] = cells[column, random.integers(count)]
    cells[random.random(cells.shape) < gaps] = None
    table = table_from_rows([dict(zip(columns, row, strict=True)) for row in cells.T.tolist()])
    declared = {name: ColumnOptions(**given) for name, given in (options or {}).items()}
    typed = list(each_typed(table, declared))
    variables = [plan_variable(own, declared.get(own.column.name, UNDECLARED)) for own in typed]
    data = Matrix(np.column_stack([own.usable_values for own in typed]), Schema(variables))
    return find_rules(data, [own.column for own in typed], random)


def kinds(findings):
    """How many rules of each kind were found, for the kinds that have any."""
    return {kind: len(rules) for kind, rules in vars(findings).items() if rules}
