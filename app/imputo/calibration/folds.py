"""Which rows are held out together, so that a hidden cell is as far from a known value as the real gaps are.

A unit is a set of near copies, or a stretch of rows as long as the table's runs of gaps. Where a column is missing for
whole units, its held-out cells must come from units that are held out whole (Roberts et al. 2017). Where a gap's
neighbour has the value, they must come from rows that are held out alone. One table may need both, so a share of its
units is held out whole, and each column takes the two kinds of cell in the proportion of its own gaps.
"""

from typing import NamedTuple

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.familiarity import KnownUnits
from imputo.calibration.gap_patterns import Runs, alone_shares, find_runs
from imputo.calibration.near_copies import NearCopies, find_near_copies
from imputo.methods.ensemble import Budget
from imputo.numerics.matrix import Matrix, holding_first_cells

FEWEST_CELLS_A_COLUMN = 100
FEWEST_CHOSEN_CELLS = 20
FEWEST_STRETCHES = 30
HARDLY_EVER = 0.15  # So few gaps seem alone even where none is, since some links between copies are wrong.
WHOLE_SHARE = 0.5  # of the units, where both kinds are needed


class Grouping(NamedTuple):
    group: Indices  # numbered in random order. A group's rows are held out together.
    usable: Mask  # [rows, columns]: the cells that calibration may learn from
    typical: Mask  # those among them that resemble the real gaps
    known_units: KnownUnits | None = None  # given where calibration has to tell them from new ones
    has_units: bool = False


def duplicate_groups(values: Floats, random: np.random.Generator) -> Indices:
    """Gives each row a group number, in random order, that exact copies of a row share.

    A copy in the training part would give the answer away. But rows that recur by chance, as in a table of a few
    categories, will recur in use too, and holding out all of them at once would hide a whole kind of row.
    """
    count = len(values)
    fingerprint, expected_copies = np.zeros(count, np.uint64), np.full(count, float(count))
    for column in values.T:
        _, value, frequency = np.unique(column, return_inverse=True, return_counts=True)
        fingerprint ^= random.integers(2**64, size=len(frequency), dtype=np.uint64)[value]
        expected_copies *= frequency[value] / count
    _, group, sizes = np.unique(fingerprint, return_inverse=True, return_counts=True)
    commonplace = (expected_copies >= 1) | (sizes[group] >= max(10, count / 40))
    return _shuffled(np.where(commonplace, count + np.arange(count), group), random)


def _shuffled(labels: Indices, random: np.random.Generator) -> Indices:
    distinct, group = np.unique(labels, return_inverse=True)
    return random.permutation(len(distinct))[group]


def alone_among_copies(gaps: Mask, copies: NearCopies) -> Floats:
    """Gives for each column the share of its gaps whose unit has the value. NaN has no gaps."""
    shares = alone_shares(gaps, copies.partner)
    return np.where(shares < HARDLY_EVER, 0, shares)


def _stretches(runs: Runs, group: Indices) -> Indices:
    """A group of copies goes with the stretch of its first row."""
    length = max(2, min(round(runs.length), len(group) // FEWEST_STRETCHES))
    return (runs.order.argsort() // length)[np.unique(group, return_index=True)[1]][group]


def _known_units(copies: NearCopies | None, seen: Mask, parted_cells: Mask) -> KnownUnits | None:
    """Only cells that are held out while a copy has the value can show what a known unit is worth to their column."""
    if not copies:
        return None
    shown = parted_cells & seen[copies.partner] & (copies.partner >= 0)[:, None]
    columns = shown.sum(0) >= FEWEST_CHOSEN_CELLS
    return KnownUnits(copies, columns) if columns.any() else None


def group_rows(data: Matrix, random: np.random.Generator) -> Grouping:
    seen, rows = ~np.isnan(data.values), len(data.values)
    exact, copies, runs = duplicate_groups(data.values, random), find_near_copies(data), find_runs(data)
    if not copies and not runs:
        return Grouping(exact, seen, seen)
    alone: Floats = np.ones(seen.shape[1])
    unit, parted = exact, exact
    if copies:
        unit, parted, alone = copies.group, np.arange(rows), alone_among_copies(~seen, copies)
    if runs:
        unit, alone = _stretches(runs, unit), np.where(runs.alone < 1, np.fmin(alone, runs.alone), alone)
    # A column without gaps is scored on new units. If any rows are held out alone, it is calibrated on them too.
    unknown, alone = np.isnan(alone), np.nan_to_num(alone)
    whole_share = WHOLE_SHARE if unknown.all() or alone.any() else 1
    unit = _shuffled(unit, random)
    whole = (unit < whole_share * (unit.max() + 1))[:, None]
    odds = np.array([(1 - alone) / whole_share, alone / max(1e-9, 1 - whole_share)])
    typical = seen & (random.random((rows, 1)) < np.where(whole, *odds / odds.max(0)))
    typical |= seen & (typical.sum(0) < FEWEST_CHOSEN_CELLS)
    usable = typical | (seen & (whole | unknown)) if copies else typical
    group = _shuffled(np.where(whole[:, 0], unit, rows + parted), random)
    return Grouping(group, usable, typical, _known_units(copies, seen, usable & ~whole), has_units=True)


def _most_cells(budget: Budget, columns: int) -> int:
    return max(3 * FEWEST_CELLS_A_COLUMN, budget.most_held_out_cells // columns)


def within_quota(grouping: Grouping, budget: Budget, held: Indices) -> Mask:
    """Marks where each column may be tested. Later rows were held for a sparser one, and are no fair sample."""
    allowed = np.zeros(grouping.typical.shape, bool)
    allowed[held] = grouping.typical[held].cumsum(0) <= _most_cells(budget, grouping.typical.shape[1])
    return allowed


def plan_folds(grouping: Grouping, budget: Budget, random: np.random.Generator) -> list[tuple[Indices, Indices]]:
    """Gives the held and the learned rows of as many folds as it takes to give each column its share of the cells."""
    group, seen = grouping.group, grouping.typical
    wanted = max(FEWEST_CELLS_A_COLUMN, budget.held_out_cells // seen.shape[1])
    most = _most_cells(budget, seen.shape[1])
    folds, missing = [], seen.sum(0).clip(max=wanted).astype(float)
    groups = int(group.max()) + 1
    count = min(budget.folds, groups)
    for fold in range(count):
        # It goes by ranges, since calibration splits a fold's groups by their remainders.
        rows = np.flatnonzero(group * count // groups == fold)
        # The rows of one unit say much the same, so they are taken from many units, and count as one.
        rows = random.permutation(rows) if grouping.has_units else rows[group[rows].argsort(kind="stable")]
        held = rows[holding_first_cells(seen[rows], most)]
        folds.append((held, np.flatnonzero(~np.isin(group, group[held]))))
        worth = 1 / np.bincount(group[held])[group[held]] if grouping.has_units else np.ones(len(held))
        missing -= worth @ seen[held]
        if (missing <= 0).all():
            break
    return folds
