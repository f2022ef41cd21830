"""Samples rows that belong together: whole groups, and the same windows of time from all long series."""

import math

import numpy as np

from imputo.array_types import Indices
from imputo.numerics.layout import NO_KEY, Layout, codes_of

SHORTEST_WINDOW = 500  # rows of each series
MOST_WINDOWS = 8


def units_of(layout: Layout, most_rows: int) -> Indices:
    """Numbers each row's outermost group that has at most so many rows, or else its series."""
    units = series = layout.series
    for level in reversed(range(layout.depth - 1)):
        # A series stays whole where some of its rows lack the outer label, or have another.
        outer = np.full(series.max(initial=0) + 1, NO_KEY, np.uint64)
        np.maximum.at(outer, series, layout.keys[:, level])
        groups = codes_of(outer)[series]
        fits = (np.bincount(groups)[groups] <= most_rows) & (outer != NO_KEY)[series]
        units = np.unique(np.where(fits, -1 - groups, units), return_inverse=True)[1]
    return units


def _windows(layout: Layout, rows: Indices, count: int, windows: int, random: np.random.Generator) -> Indices:
    """So many of the rows, in windows that are spread over their time. The last window ends with the latest row."""
    rows = random.permutation(rows)
    if layout.times is None or len(rows) <= count:
        return rows[:count]
    rows = rows[np.lexsort((layout.times[rows], ~np.isnan(layout.times[rows])))]
    length = count // windows
    starts = np.linspace(len(rows) - length, np.isnan(layout.times[rows]).sum(), windows).astype(np.intp)
    return rows[(starts.clip(max=len(rows) - length)[:, None] + np.arange(length)).ravel()]


def sample_related_rows(layout: Layout, most_rows: int, seed: int) -> Indices:
    """Gives the rows in the table's order."""
    if len(layout) <= most_rows:
        return np.arange(len(layout))
    # This length weighs the number of series in a sample against what it has of each.
    longest = min(most_rows, 4 * math.isqrt(most_rows))
    random, units = np.random.default_rng(seed), units_of(layout, longest)
    sizes = np.bincount(units)
    shuffled = random.permutation(len(sizes))
    chosen = shuffled[: np.searchsorted(sizes[shuffled].clip(max=longest).cumsum(), most_rows, "right")]
    is_long = sizes[chosen] > longest
    rows = np.flatnonzero(np.isin(units, chosen[~is_long]))
    if is_long.any():
        count = most_rows - len(rows)
        windows = min(MOST_WINDOWS, max(1, count // (int(is_long.sum()) * SHORTEST_WINDOW)))
        long_rows = np.flatnonzero(np.isin(units, chosen[is_long]))
        rows = np.union1d(rows, _windows(layout, long_rows, count, windows, random))
    return rows


def latest_of_missed_groups(layout: Layout, sampled: Indices, most_rows: int) -> Indices:
    """The latest row of each group that has none among the sampled. Beyond the limit, the most recent count."""
    if not layout.depth:
        return sampled[:0]
    missed = np.flatnonzero(~np.isin(layout.series, layout.series[sampled]) & (layout.keys[:, -1] != NO_KEY))[::-1]
    if layout.times is not None:
        missed = missed[np.argsort(-layout.times[missed], kind="stable")]
    firsts = np.unique(layout.series[missed], return_index=True)[1]
    return missed[np.sort(firsts)[:most_rows]]
