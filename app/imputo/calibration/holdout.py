"""Cross-validation: hides observed cells in rows that a method did not learn from, and records what it says of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.familiarity import Familiarity, KnownUnits
from imputo.calibration.folds import Grouping, group_rows, plan_folds, within_quota
from imputo.calibration.gap_patterns import FEWEST_GAPS, JointGaps
from imputo.methods.circular import in_the_plane
from imputo.methods.contract import Batch
from imputo.methods.ensemble import Ensemble, Plan, fit_ensemble
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix, holding_first_cells, observed
from imputo.numerics.threads import in_parallel

LIGHT_MASKS = 8
HEAVY_MASKS = 3
PATTERN_MASKS = 4  # The families of columns share the work of so many masks.
FEWEST_PATTERN_CELLS = 60
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class HeldOut:
    """One column's held-out cells. A cell is there several times, with different cells hidden beside it."""

    truth: Floats
    estimates: Floats  # [cells, estimates, 1 or levels]
    signals: Floats
    gap_share: Floats
    group: Indices  # Rows that were held out together, as copies are, share a group.
    trial: Indices  # Cells that were hidden together share a trial.
    light: Mask  # whether few cells were hidden; each cell is light once
    typical: Mask  # whether it was hidden as the table's own gaps are; no cell is so twice

    @property
    def repeats(self) -> float:
        return max(1.0, len(self.truth) / max(1, int(self.light.sum())))

    def take(self, cells: Indices) -> "HeldOut":
        return HeldOut(*(part[cells] for part in vars(self).values()))


def joined(parts: list[HeldOut]) -> HeldOut:
    return HeldOut(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(HeldOut)))


class Trials(NamedTuple):
    """Each trial hides some cells of one held-out row."""

    rows: Indices
    hidden: Mask
    tested: Mask  # the hidden cells that are recorded
    typical: Mask  # those among them that resemble the real gaps
    light: Mask  # [trials]


def random_masks(rows: int, columns: int, random: np.random.Generator) -> tuple[Mask, Mask]:
    """Light masks share a row's cells out between them; heavy ones hide up to all of a row."""
    light = min(columns, LIGHT_MASKS)
    turn = random.random((rows, columns)).argsort(1) % light
    heavy = random.random((HEAVY_MASKS, rows, columns)) < 0.15 + 0.9 * random.random((HEAVY_MASKS, rows, 1))
    masks = np.concatenate([turn == np.arange(light)[:, None, None], heavy])
    return masks.reshape(-1, columns), np.repeat(np.arange(len(masks)) < light, rows)


def _patterned_columns(joint: JointGaps) -> Mask:
    """Marks the columns whose real gaps a light mask would misrepresent.

    They fail with others, or they are a wide table's few gappy ones, of whose row a light mask hides too much.
    """
    gappy = joint.gaps.sum(0) >= FEWEST_GAPS
    return joint.chance.any(1) | (gappy & (gappy.sum() <= LIGHT_MASKS < len(gappy)))


def _plan_trials(
    held: Indices, grouping: Grouping, joint: JointGaps, folds: int, random: np.random.Generator
) -> Trials:
    """Random masks prepare calibration for any request. The table's own patterns follow them."""
    masks, light = random_masks(len(held), len(joint.family), random)
    rows, patterned = np.tile(held, len(masks) // len(held)), _patterned_columns(joint)
    typical = masks & grouping.typical[rows] & light[:, None] & ~patterned
    parts = [Trials(rows, masks, masks & grouping.usable[rows], typical, light)]
    families = np.unique(joint.family[patterned])
    for family in families:
        members = patterned & (joint.family == family)
        most = max(FEWEST_PATTERN_CELLS // folds, PATTERN_MASKS * len(held) // len(families))
        rows = random.permutation(held)
        rows = rows[holding_first_cells(grouping.typical[rows][:, members], most)]
        masks = joint.masks(int(members.argmax()), len(rows), random) | members
        typical = members & grouping.typical[rows]
        parts.append(Trials(rows, masks, typical, typical, np.zeros(len(rows), bool)))
    return Trials(*map(np.concatenate, zip(*parts, strict=True)))


def run_trials(
    fitted: Ensemble, data: Matrix, trials: Trials, group: Indices, first_trial: int, device: torch.device
) -> list[dict[int, HeldOut]]:
    """Gives the cells in pieces, each with the columns that it has cells of."""

    def try_rows(chosen: Indices) -> dict[int, HeldOut]:
        values = data.schema.hiding_partners(np.where(trials.hidden[chosen], np.nan, data.values[trials.rows[chosen]]))
        batch = Batch(Matrix(values, data.schema), trials.tested[chosen], device)
        found, held_out = fitted.predict(batch), {}
        for column, span in batch.spans.items():
            at = chosen[batch.rows[span]]
            estimates = found.categories[column] if data.schema.levels[column] else found.numbers[span, :, None]
            truth = data.values[trials.rows[at], column]
            if circle := data.schema.circles.get(column):
                truth = circle.near(truth, estimates.mean((1, 2)))
            cells = truth, estimates, found.signals[span], batch.gap_share[span]
            kinds = trials.light[at], trials.typical[at, column]
            held_out[column] = HeldOut(*cells, group[trials.rows[at]], first_trial + at, *kinds)
        return held_out

    used = np.flatnonzero(trials.tested.any(1))
    return list(in_parallel(try_rows, np.array_split(used, math.ceil(len(used) / ROWS_AT_ONCE)))) if len(used) else []


def _loses_much(data: Matrix, rows: Indices) -> bool:
    """Says whether these rows lack a category, or an eighth of a column's cells."""
    for cells, levels in zip(data.values.T, data.schema.levels, strict=True):
        whole, part = observed(cells), observed(cells[rows])
        if 8 * len(part) < 7 * len(whole) or (levels and len(np.unique(part)) < len(np.unique(whole))):
            return True
    return False


def _with_familiarity(
    ensemble: Ensemble, plan: Plan, data: Matrix, known: KnownUnits | None, learned: Indices
) -> Ensemble:
    """It follows the mixtures, and gives estimates only if they do, so that a paper's method keeps its own fills."""
    if not known:
        return ensemble
    (mixtures, *others), names = ensemble.members, list(ensemble.names)
    if plan.recipes:
        names.insert(len(plan.recipes), "near-copy")
    # Like every member, it sees a circular variable as two columns.
    sources = np.array([*range(len(known.columns)), *data.schema.circles])
    shared = np.concatenate([np.flatnonzero(sources == column) for column in known.copies.shared])
    known = KnownUnits(known.copies._replace(shared=shared), known.columns[sources])
    return Ensemble(names, [mixtures, Familiarity.fit(in_the_plane(data), known, learned, bool(plan.recipes)), *others])


def fit_folds(
    plan: Plan,
    data: Matrix,
    folds: list[tuple[Indices, Indices]],
    test: Callable[[Ensemble, Indices, Indices], None],
    context: FitContext,
) -> tuple[Ensemble, Indices]:
    """Has each fold's fit tested on its held rows, and gives the final fit with the rows that it learned from."""
    # A lone fold's own fit serves where it missed few rows, and none of a column's rare values.
    learned, rows = folds[0][1], len(data.values)
    fits_again = len(folds) > 1 or len(learned) < (1 - plan.budget.spare_share) * rows or _loses_much(data, learned)
    fits = len(folds) + fits_again
    for index, (held, learned) in enumerate(folds):
        context.curves.clear()
        ensemble = fit_ensemble(plan, data.take(learned), context.part(index / fits, (index + 1) / fits))
        test(ensemble, held, learned)
    if not fits_again:
        return ensemble, learned
    context.curves.clear()
    return fit_ensemble(plan, data, context.part(1 - 1 / fits, 1), earlier=ensemble), np.arange(rows)


def cross_validate(plan: Plan, data: Matrix, context: FitContext) -> tuple[Ensemble, list[HeldOut]]:
    """Gives the final fit, and each column's held-out cells."""
    random = context.random()
    grouping, joint = group_rows(data, random), JointGaps.of(data.values)
    folds, first_trial = plan_folds(grouping, plan.budget, random), 0
    pieces: list[dict[int, HeldOut]] = []

    def test(ensemble: Ensemble, held: Indices, learned: Indices) -> None:
        nonlocal first_trial
        allowed = within_quota(grouping, plan.budget, held)
        fair = grouping._replace(usable=grouping.usable & allowed, typical=grouping.typical & allowed)
        trials = _plan_trials(held, fair, joint, len(folds), random)
        fitted = _with_familiarity(ensemble, plan, data, grouping.known_units, learned)
        pieces.extend(run_trials(fitted, data, trials, grouping.group, first_trial, context.device))
        first_trial += len(trials.rows)

    ensemble, learned = fit_folds(plan, data, folds, test, context)
    columns = range(len(data.schema.levels))
    held_out = [joined([piece[column] for piece in pieces if column in piece]) for column in columns]
    return _with_familiarity(ensemble, plan, data, grouping.known_units, learned), held_out
