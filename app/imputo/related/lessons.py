"""Copies of a table with more cells hidden, from which to learn what related rows are worth.

Most copies slide the table's own gaps along its series, or lend them to another series, so that their runs and ends are
like the real ones. The others prepare for any request: single cells, runs, ends of series, whole groups, rows without a
time, no other groups at that time, and no looking ahead. Last come rows that are cut off from all others.
"""

import math
from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.holdout import random_masks
from imputo.numerics.layout import NO_KEY, Layout
from imputo.numerics.matrix import Matrix
from imputo.related.panel import Panel

HIDDEN_SHARE = 0.11  # More would leave a lesson fewer neighbours than a real gap has.
SHARE_WITHOUT_GAPS = 0.03  # of a column that has no gaps of its own
MOST_SLIDES = 5
FEWEST_SERIES_TO_LEND = 8
FEWEST_COPIES, MOST_COPIES = 3, 60
EVERY_THIRD = 3
LONGEST_RUN = 60


class Lessons(NamedTuple):
    """The rows are sorted as their panel's."""

    panel: Panel
    sources: Indices  # the table's row that each is a copy of
    hidden: Mask
    typical: Mask  # [rows]: whether it is hidden as the table's own gaps are


class _Series(NamedTuple):
    """For each row, its series' number, first row and length."""

    number: Indices
    start: Indices
    length: Indices


def _slid(gaps: Mask, series: _Series, random: np.random.Generator) -> Mask:
    count, place = series.number[-1] + 1, np.arange(len(gaps)) - series.start
    if count < FEWEST_SERIES_TO_LEND or random.random() < 1 / 3:
        shift = 1 + (random.random() * (series.length - 1)).astype(int)
        return gaps[series.start + (place + shift) % series.length]
    lender = np.unique(series.start)[random.permutation(count)][series.number]
    # The series are aligned at their ends, where those who drop out have their gaps.
    return gaps[lender + (place - series.length) % series.length[lender]]


def _thinned(gaps: Mask, kept_shares: Floats, random: np.random.Generator) -> Mask:
    """Keeps whole runs. Runs that start together, and the cells of a mostly empty row, share their luck."""
    rows = np.arange(len(gaps))[:, None]
    begins = gaps & ~np.roll(gaps, 1, 0)
    single = begins & ~np.roll(gaps, -1, 0) & (gaps.mean(1, keepdims=True) < 0.6)
    luck = np.where(single, random.random(gaps.shape), random.random((len(gaps), 1)))
    return gaps & (np.take_along_axis(luck, np.maximum.accumulate(rows * begins), 0) < kept_shares)


def _like_the_table(gaps: Mask, series: _Series, random: np.random.Generator) -> Mask:
    shares = gaps.mean(0)
    hidden, wanted = (random.random(gaps.shape) < SHARE_WITHOUT_GAPS) & (shares == 0), HIDDEN_SHARE * (shares > 0)
    for _ in range(MOST_SLIDES):
        if not (wanted > 0).any():
            break
        hidden |= _thinned(_slid(gaps, series, random), wanted / shares.clip(min=1e-9), random)
        wanted = wanted - shares
    return hidden


def _of_any_kind(shape: tuple[int, ...], series: _Series, random: np.random.Generator) -> Mask:
    rows, width = shape[0], shape[1] + 1  # The last column's gaps go across the whole row.
    place, length = (np.arange(rows) - series.start)[:, None], series.length[:, None]
    longest = min(LONGEST_RUN, max(2, int(np.median(series.length)) // 3))
    runs = np.exp(random.uniform(np.log(2), np.log(longest + 1), (rows, width))).astype(int)
    starts = random.random((rows, width)) < 0.07 / runs.mean()
    in_run = np.maximum.accumulate((np.arange(rows)[:, None] + runs) * starts) > np.arange(rows)[:, None]
    kind, share = random.random((2, series.number[-1] + 1, width))[:, series.number]
    at_an_end = (kind < 0.2) & (length - place <= np.ceil(share * np.minimum(length / 2, LONGEST_RUN)))
    hidden = in_run | at_an_end | (kind > 0.93) & (series.number[-1] > 0)
    hidden |= random.random((rows, width)) < 0.05
    return hidden[:, :-1] | hidden[:, -1:] & (random.random((series.number[-1] + 1, 1)) < 0.4)[series.number]


def _copy_layout(layout: Layout, sources: Indices, copies: Indices, is_lone: Mask, has_time: Mask) -> Layout:
    """A copy's groups are its own. A table without groups becomes one for each copy."""
    levels = [layout.groups(level) for level in range(layout.depth)] or [layout.series]
    keys = np.column_stack([1 + codes[sources] + copies * len(layout) for codes in levels]).astype(np.uint64)
    keys[is_lone] = NO_KEY
    return Layout(keys, None if layout.times is None else np.where(has_time, layout.times[sources], np.nan))


def plan_lessons(
    data: Matrix, layout: Layout, rows: Indices, lone: Indices, most_rows: int, random: np.random.Generator
) -> Lessons:
    """`rows` are those to copy, and `lone` those to cut off."""
    rows = rows[layout.take(rows).order]
    gaps, roles = np.isnan(data.values[rows]), np.array([variable.role for variable in data.schema.variables])
    numbers = np.cumsum(np.diff(layout.series[rows], prepend=layout.series[rows[0]]) != 0)
    _, starts, lengths = np.unique(numbers, return_index=True, return_counts=True)
    series = _Series(numbers, starts[numbers], lengths[numbers])
    count = int(np.clip(math.ceil(most_rows / len(gaps)), FEWEST_COPIES, MOST_COPIES))
    is_typical = np.arange(count) % EVERY_THIRD != EVERY_THIRD - 1
    masks = []
    for typical in is_typical:
        hidden = _like_the_table(gaps, series, random) if typical else _of_any_kind(gaps.shape, series, random)
        hidden[:, roles == "group"] = False
        hidden[:, roles == "time"] = random.random((len(gaps), 1)) < 0.02 * (not typical)
        masks.append(hidden)
    masks.append(random_masks(len(lone), len(roles), random)[0])
    lone = np.tile(lone, len(masks[-1]) // len(lone))
    sources = np.concatenate([np.tile(rows, count), lone])
    copies = np.concatenate([np.arange(count).repeat(len(gaps)), count + np.arange(len(lone))])
    hidden, is_lone = np.concatenate(masks), copies >= count
    typical = ~is_lone & is_typical[copies.clip(max=count - 1)]
    copied = _copy_layout(layout, sources, copies, is_lone, hidden[:, roles == "time"].sum(1) == 0)
    # A row that does not look ahead has the same outlook as one at the end of a request.
    causal = ~typical & (random.random(copied.series.max() + 1) < 0.3)[copied.series]
    if layout.depth == 0 or len(starts) < FEWEST_SERIES_TO_LEND:
        causal = ~typical & (np.arange(len(sources)) // LONGEST_RUN % EVERY_THIRD == 0)
    # A request may hold one group without the others.
    is_apart = ~typical & (random.random(copied.series.max() + 1) < 0.5)[copied.series]
    worlds = np.where(is_apart, copies.max() + 1 + copied.series, copies)
    panel, order = Panel.of(copied, causal, worlds, layout.depth > 0), copied.order
    return Lessons(panel, sources[order], hidden[order], typical[order])
