"""Hide observed cells in rows that a method did not learn from, and record what it says of them."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from imputo.methods.base import Estimate, Fit, Predictor
from imputo.numerics.matrix import Matrix, Run
from imputo.uncertainty.context import ContextModel

FOLDS = 5
FEWEST_CELLS_A_COLUMN = 100
MOST_ROWS_IN_FOLD = 4000
LIGHT_MASKS = 8
HEAVY_MASKS = 3
CHUNK_ROWS = 2048


@dataclass(frozen=True)
class HeldOut:
    """One column's held-out cells. A cell is there several times, with different cells hidden beside it."""

    truth: Tensor
    members: Tensor
    signals: Tensor
    context: Tensor
    group: Tensor  # rows that are copies of each other share a group
    trial: Tensor  # cells that were hidden together share a trial
    light: Tensor  # whether few cells were hidden; each cell is light once

    @property
    def repeats(self) -> float:
        return max(1.0, len(self.truth) / max(1, int(self.light.sum())))


def duplicate_groups(values: Tensor, run: Run) -> Tensor:
    """A group number for each row, in random order, that copies of a row share.

    A copy in the training part would give the answer away. But rows that recur by chance, as in a table of a few
    categories, will recur in use too, and holding out all of them at once would hide a whole kind of row.
    """
    count = len(values)
    cells = values.nan_to_num(torch.inf)
    _, group, sizes = cells.unique(dim=0, return_inverse=True, return_counts=True)
    expected_copies = values.new_full((count,), float(count))
    for column in cells.T:
        _, value, frequency = column.unique(return_inverse=True, return_counts=True)
        expected_copies *= frequency[value] / count
    commonplace = (expected_copies >= 1) | (sizes[group] >= max(10, count / 40))
    group = torch.where(commonplace, count + torch.arange(count, device=run.device), group)
    labels, group = group.unique(return_inverse=True)
    return run.subset(len(labels), len(labels))[group]


def plan_folds(values: Tensor, group: Tensor, wanted_cells: int) -> list[Tensor]:
    """The rows of as many folds as it takes to give each column its share of the cells."""
    seen = ~values.isnan()
    wanted_cells = max(FEWEST_CELLS_A_COLUMN, wanted_cells // values.shape[1])
    folds, found = [], torch.zeros_like(seen[0], dtype=torch.long)
    count = min(FOLDS, int(group.max()) + 1)
    for fold in range(count):
        rows = (group % count == fold).nonzero()[:, 0]
        rows = rows[group[rows].argsort(stable=True)]
        # Of a large fold, keep the rows that hold one of the first cells of any column, so sparse ones get theirs.
        rows = rows[(seen[rows] & (seen[rows].cumsum(0) <= MOST_ROWS_IN_FOLD)).any(1)]
        folds.append(rows)
        found += seen[rows].sum(0)
        if (found >= seen.sum(0).clamp(max=wanted_cells)).all():
            break
    return folds


def _masks(rows: int, columns: int, run: Run) -> list[tuple[Tensor, bool]]:
    """Light masks share a row's cells out between them; heavy ones hide up to all of a row."""
    light = min(columns, LIGHT_MASKS)
    turn = run.uniform(rows, columns).argsort(1) % light
    heavy = [run.uniform(rows, columns) < 0.15 + 0.9 * run.uniform(rows, 1) for _ in range(HEAVY_MASKS)]
    return [(turn == index, True) for index in range(light)] + [(mask, False) for mask in heavy]


def predict_in_chunks(predictor: Predictor, values: Tensor) -> list[Estimate]:
    chunks = [predictor.predict(chunk) for chunk in values.split(CHUNK_ROWS)]
    return [
        Estimate(torch.cat([part.members for part in parts]), torch.cat([part.signals for part in parts]))
        for parts in zip(*chunks, strict=True)
    ]


def _try_fold(
    predictor: Predictor, context: ContextModel, values: Tensor, group: Tensor, first_trial: int, run: Run
) -> list[HeldOut]:
    masks = _masks(len(values), values.shape[1], run)
    truth = values.repeat(len(masks), 1)
    hidden = torch.cat([mask for mask, _ in masks]) & ~truth.isnan()
    light = torch.tensor([light for _, light in masks], device=run.device).repeat_interleave(len(values))
    used = hidden.any(1).nonzero()[:, 0]
    truth, hidden = truth[used], hidden[used]
    gapped = truth.masked_fill(hidden, torch.nan)
    estimates, contexts = predict_in_chunks(predictor, gapped), context.describe(gapped)
    held_out = []
    for column, (estimate, described) in enumerate(zip(estimates, contexts, strict=True)):
        at, among_gaps = hidden[:, column], hidden[gapped[:, column].isnan(), column]
        members, signals, context_features = (
            part[among_gaps] for part in (estimate.members, estimate.signals, described)
        )
        trial = used[at]
        held_out.append(
            HeldOut(
                truth[at, column],
                members,
                signals,
                context_features,
                group[trial % len(values)],
                first_trial + trial,
                light[trial],
            )
        )
    return held_out


def hold_out(
    data: Matrix,
    fit: Fit,
    context: ContextModel,
    group: Tensor,
    folds: list[Tensor],
    run: Run,
) -> list[HeldOut]:
    results = []
    for index, rows in enumerate(folds):
        part = run.part(index / len(folds), (index + 1) / len(folds))
        predictor = fit(data.take(~torch.isin(group, group[rows])), part)
        first_trial = index * len(group) * (LIGHT_MASKS + HEAVY_MASKS)
        results.append(_try_fold(predictor, context, data.values[rows], group[rows], first_trial, run))
    return [
        HeldOut(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(HeldOut)))
        for parts in zip(*results, strict=True)
    ]
