"""What one line of pandas would fill in a table with groups or time: interpolation, or the group's mean."""

import numpy as np

from imputo.array_types import Floats, Indices
from imputo.related.departures import Surroundings
from imputo.related.panel import Panel


def _group_modes(codes: Floats, series: Indices) -> Floats:
    """A tie goes to the lower code, which is the commoner in the whole table."""
    known, modes = ~np.isnan(codes), np.zeros(series.max() + 1)
    (group, code), counts = np.unique([series[known], codes[known].astype(int)], axis=1, return_counts=True)
    ranked = np.lexsort((code, -counts, group))
    best = ranked[np.diff(group[ranked], prepend=-1) > 0]
    modes[group[best]] = code[best]
    return modes[series]


def simple_fills(values: Floats, levels: int, panel: Panel, rows: Indices) -> tuple[Floats, Floats]:
    """Gives both for some gaps of a column. A category gets the nearest value, and the group's mode.

    A series' first and last values carry on past its ends. A group with no value gets the column's mean or mode.
    """
    known = values[~np.isnan(values)]
    usual = 0.0 if levels else known.sum() / max(1, len(known))
    around = Surroundings(values - usual, panel, noise_ratio=1e-12)
    gaps = around.rows.searchsorted(rows)
    if not levels:
        return usual + around.straight_line[gaps], usual + around.level[gaps]
    modes = _group_modes(values, panel.series)[rows]
    nearest = around.near[:, around.nearest][gaps, around.line_weights[gaps].argmax(1)]
    return np.where(around.exists[gaps].any(1), values[nearest], modes), modes
