"""Columns that are constant within a group, such as a patient's sex, or at one time, such as a national price index.

A gap in one is copied from a row that has the value. By Laplace's rule of succession, a copy is right with the chance
(agreeing + 1) / (compared + 2), counted over the groups in which training had two values to compare.
"""

from typing import Self

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.numerics.matrix import Matrix
from imputo.related.panel import Panel, Pool
from imputo.stored import stored

MOST_VARYING = 0.02  # of the groups that would vary if their values were dealt at random
FEWEST_TELLING_GROUPS = 3
LEAST_EVIDENCE = 12  # the log of the odds against so much agreement by chance


def _changes(values: Floats, pool: Pool) -> tuple[Floats, Indices, Indices, Indices]:
    """Gives the observed values in the pool's order, how often they changed so far, and each row's first and last."""
    places = np.flatnonzero(~np.isnan(values[pool.order]))
    known = values[pool.order[places]]
    changes = np.cumsum(np.diff(known, prepend=known[:1]) != 0)
    return known, changes, places.searchsorted(pool.start), places.searchsorted(pool.stop) - 1


@stored("constant")
class Constant:
    column: int
    pool: int  # its place among a panel's pools
    certainty: float

    @classmethod
    def find(cls, values: Floats, column: int, panel: Panel) -> Self | None:
        for place, pool in enumerate(panel.pools):
            known, changes, first, last = _changes(values, pool)
            first, last = np.unique([first[last > first], last[last > first]], axis=1)
            shares = np.unique(known, return_counts=True)[1] / len(known)
            sizes, size = np.unique(last - first + 1, return_inverse=True)
            by_chance = np.array([(shares**own).sum() for own in sizes])[size].clip(min=1e-300)
            telling, varying = (1 - by_chance).sum(), np.count_nonzero(changes[last] != changes[first])
            is_sure = len(first) >= FEWEST_TELLING_GROUPS and -np.log(by_chance).sum() >= LEAST_EVIDENCE
            if is_sure and varying <= MOST_VARYING * telling:
                compared = (last - first).sum()
                return cls(column, place, float((compared - varying + 1) / (compared + 2)))
        return None

    def copies(self, values: Floats, panel: Panel) -> Floats:
        """Gives each row its pool's value, or NaN where the pool has none or several."""
        known, changes, first, last = _changes(values[:, self.column], panel.pools[self.pool])
        copies, has_value = np.full(len(values), np.nan), np.flatnonzero(last >= first)
        agreeing = has_value[changes[last[has_value]] == changes[first[has_value]]]
        copies[agreeing] = known[first[agreeing]]
        return copies


def find_constants(data: Matrix, panel: Panel) -> list[Constant]:
    columns = (column for column, variable in enumerate(data.schema.variables) if variable.role != "time")
    return [found for column in columns if (found := Constant.find(data.values[:, column], column, panel))]


def with_copies(values: Floats, constants: list[Constant], panel: Panel) -> Floats:
    values = values.copy()
    for constant in constants:
        cells = values[:, constant.column]
        np.copyto(cells, constant.copies(values, panel), where=np.isnan(cells))
    return values
