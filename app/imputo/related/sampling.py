"""Parts of a table with groups or time: the units that are held out together, and samples that keep series whole."""

import numpy as np

from imputo.array_types import Indices
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix, holding_first_cells
from imputo.structure.sampling import sample_related_rows

STRETCH = 32  # rows of a long series that are held out together
FEWEST_UNITS = 30
CELLS_OF_A_SPARSE_COLUMN = 100


def plan_units(layout: Layout, random: np.random.Generator) -> Indices:
    """Gives each row its unit's number, in random order. A unit is a group, or a stretch of one."""
    lengths, series = np.bincount(layout.series), layout.series[layout.order]
    if len(lengths) < FEWEST_UNITS:
        longest = int(np.clip(len(layout) // FEWEST_UNITS, 1, STRETCH))
    else:
        longest = len(layout) if layout.times is None else STRETCH
    places = np.arange(len(layout)) - (lengths.cumsum() - lengths)[series]
    units = np.empty(len(layout), np.intp)
    units[layout.order] = np.cumsum(places % longest == 0) - 1
    return random.permutation(units.max() + 1)[units]


def sample_rows(data: Matrix, layout: Layout, about: int, random: np.random.Generator) -> Indices:
    """Gives whole groups, or long series in windows of time, and the rows that a sparse column cannot spare."""
    rows = sample_related_rows(layout, about, int(random.integers(2**31)))
    order = np.append(rows, np.setdiff1d(layout.order, rows, assume_unique=True))
    kept = holding_first_cells(~np.isnan(data.values)[order], CELLS_OF_A_SPARSE_COLUMN)
    return np.union1d(rows, order[kept])
