"""Parts of a table with groups or time: the units that are held out together, and samples that keep series whole."""

import numpy as np

from imputo.array_types import Indices
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix, holding_first_cells

STRETCH = 32  # rows of a long series that are held out together
FEWEST_UNITS = 30
WINDOW = 500  # distinct times
CELLS_OF_A_SPARSE_COLUMN = 100


def plan_units(layout: Layout, random: np.random.Generator) -> Indices:
    """Gives each row its unit's number, in random order. A unit is a group, or a stretch of one."""
    lengths, series = np.bincount(layout.series), layout.series[layout.order]
    longest = int(np.clip(len(layout) // FEWEST_UNITS, 1, STRETCH))
    if len(lengths) >= FEWEST_UNITS and layout.times is None:
        longest = len(layout)
    elif len(lengths) >= FEWEST_UNITS:
        longest = STRETCH
    places = np.arange(len(layout)) - (lengths.cumsum() - lengths)[series]
    units = np.empty(len(layout), np.intp)
    units[layout.order] = np.cumsum(places % longest == 0) - 1
    return random.permutation(units.max() + 1)[units]


def sample_rows(data: Matrix, layout: Layout, about: int, random: np.random.Generator) -> Indices:
    """Gives whole groups, or long series in windows of time, and the rows that a sparse column cannot spare."""
    if len(layout) <= about:
        return np.arange(len(layout))
    windows = (
        np.zeros(len(layout), np.intp) if layout.times is None else np.unique(layout.times, return_inverse=True)[1]
    )
    if len(layout) / (layout.series.max() + 1) < WINDOW:
        windows[:] = 0
    # One window's series come before the next window's, so that a row keeps the other groups at its time.
    windows = random.permutation(windows.max() // WINDOW + 1)[windows // WINDOW]
    order = np.lexsort((layout.order.argsort(), random.permutation(layout.series.max() + 1)[layout.series], windows))
    if layout.times is None and np.bincount(layout.series).max() > WINDOW:
        order = random.permutation(len(layout))
    kept = holding_first_cells(~np.isnan(data.values)[order], CELLS_OF_A_SPARSE_COLUMN)
    kept[:about] = True
    return np.sort(order[kept])
