"""Hide observed cells in rows that a method did not learn from, and record what it says of them."""

from dataclasses import dataclass, fields

import numpy as np
import torch

from imputo.methods.base import Budget, Estimator
from imputo.numerics.arrays import converted, to_device, to_host
from imputo.numerics.gaps import Gaps
from imputo.numerics.matrix import holding_first_cells
from imputo.numerics.threads import in_parallel

FEWEST_CELLS_A_COLUMN = 100
LIGHT_MASKS = 8
HEAVY_MASKS = 3
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class HeldOut:
    """One column's held-out cells. A cell is there several times, with different cells hidden beside it."""

    truth: np.ndarray
    members: np.ndarray  # [cells, members, 1 or levels]
    signals: np.ndarray
    gap_share: np.ndarray
    group: np.ndarray  # rows that are copies of each other share a group
    trial: np.ndarray  # cells that were hidden together share a trial
    light: np.ndarray  # whether few cells were hidden; each cell is light once

    @property
    def repeats(self) -> float:
        return max(1.0, len(self.truth) / max(1, int(self.light.sum())))


def joined(parts: list[HeldOut]) -> HeldOut:
    return HeldOut(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(HeldOut)))


def duplicate_groups(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A group number for each row, in random order, that copies of a row share.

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
    labels, group = np.unique(np.where(commonplace, count + np.arange(count), group), return_inverse=True)
    return random.permutation(len(labels))[group]


def plan_folds(values: np.ndarray, group: np.ndarray, budget: Budget) -> list[np.ndarray]:
    """The rows of as many folds as it takes to give each column its share of the cells."""
    seen = ~np.isnan(values)
    wanted = max(FEWEST_CELLS_A_COLUMN, budget.held_out_cells // values.shape[1])
    most = max(3 * FEWEST_CELLS_A_COLUMN, budget.most_held_out_cells // values.shape[1])
    folds, missing = [], seen.sum(0).clip(max=wanted)
    count = min(budget.folds, groups := int(group.max()) + 1)
    for fold in range(count):
        # By ranges, since calibration splits a fold's groups by their remainders.
        rows = np.flatnonzero(group * count // groups == fold)
        rows = rows[group[rows].argsort(kind="stable")]
        folds.append(rows[holding_first_cells(seen[rows], most)])
        missing -= seen[folds[-1]].sum(0)
        if (missing <= 0).all():
            break
    return folds


def _masks(rows: int, columns: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Light masks share a row's cells out between them; heavy ones hide up to all of a row."""
    light = min(columns, LIGHT_MASKS)
    turn = random.random((rows, columns)).argsort(1) % light
    heavy = random.random((HEAVY_MASKS, rows, columns)) < 0.15 + 0.9 * random.random((HEAVY_MASKS, rows, 1))
    masks = np.concatenate([turn == np.arange(light)[:, None, None], heavy])
    return masks.reshape(-1, columns), np.repeat(np.arange(len(masks)) < light, rows)


def try_fold(
    estimator: Estimator,
    values: np.ndarray,
    levels: list[int],
    group: np.ndarray,
    first_trial: int,
    device: torch.device,
    random: np.random.Generator,
) -> list[dict[int, HeldOut]]:
    """In pieces, each with the columns that it has cells of."""
    masks, light = _masks(len(values), len(levels), random)
    truth = np.tile(values, (len(masks) // len(values), 1))
    hidden = masks & ~np.isnan(truth)

    def try_rows(trials: np.ndarray) -> dict[int, HeldOut]:
        gapped = to_device(np.where(hidden[trials], np.nan, truth[trials]), device)
        gaps = Gaps.of(gapped, levels, hidden[trials])
        found, gaps = converted(estimator.estimate(gapped, gaps), to_host), converted(gaps, to_host)
        held_out = {}
        for column, span in gaps.spans.items():
            at = trials[gaps.rows[span]]
            members = found.categories[column] if levels[column] else found.numbers[span, :, None]
            cells = truth[at, column], members, found.signals[span], gaps.share[span]
            held_out[column] = HeldOut(*cells, group[at % len(values)], first_trial + at, light[at])
        return held_out

    used = np.flatnonzero(hidden.any(1))
    return list(in_parallel(try_rows, np.array_split(used, -(-len(used) // ROWS_AT_ONCE))))
