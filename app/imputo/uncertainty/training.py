"""Fit a method, and calibrate it on observed cells that it did not learn from."""

from dataclasses import replace

import numpy as np

from imputo.methods.base import Budget, Estimator, Fit, Refit
from imputo.numerics.arrays import converted, to_host
from imputo.numerics.matrix import Matrix, Run
from imputo.uncertainty.calibrated import Calibrated, FillRequest
from imputo.uncertainty.calibration import Calibration
from imputo.uncertainty.chained import fit_sampler, sampler_rows
from imputo.uncertainty.context import as_estimator
from imputo.uncertainty.domain import Limits
from imputo.uncertainty.evidence import Accuracy, Evidence
from imputo.uncertainty.holdout import HEAVY_MASKS, LIGHT_MASKS, HeldOut, duplicate_groups, joined, plan_folds, try_fold

ROWS_FOR_EVIDENCE = 1000


def _fit_and_hold_out(
    data: Matrix, values: np.ndarray, fit: Fit, budget: Budget, run: Run
) -> tuple[Estimator, list[HeldOut]]:
    random = run.random()
    group = duplicate_groups(values, random)
    folds = plan_folds(values, group, budget)
    learned = [np.flatnonzero(~np.isin(group, group[rows])) for rows in folds]
    # The fold's own model serves where it missed few rows, and none of a column's rare values.
    if (
        len(folds) > 1
        or len(learned[0]) < (1 - budget.spare_share) * len(values)
        or _loses_much(values, learned[0], data.levels)
    ):
        learned.append(np.arange(len(values)))
    pieces, fitted = [], None
    for index, rows in enumerate(learned):
        run.curves.clear()
        part, fitting = data.take(rows), run.part(index / len(learned), (index + 1) / len(learned))
        is_refit = index == len(folds)
        fitted = fit.refit(fitted, part, fitting) if is_refit and isinstance(fit, Refit) else fit(part, fitting)
        estimator = as_estimator(fitted, part, run)
        if not is_refit:
            first_trial, held = index * len(values) * (LIGHT_MASKS + HEAVY_MASKS), folds[index]
            pieces += try_fold(estimator, values[held], data.levels, group[held], first_trial, run.device, random)
    return estimator, [joined([piece[j] for piece in pieces if j in piece]) for j in range(len(data.levels))]


def _loses_much(values: np.ndarray, rows: np.ndarray, levels: list[int]) -> bool:
    """Whether these rows lack a category, or an eighth of a column's cells."""
    for cells, count in zip(values.T, levels, strict=True):
        whole, part = cells[~np.isnan(cells)], cells[rows][~np.isnan(cells[rows])]
        if 8 * len(part) < 7 * len(whole) or (count and len(np.unique(part)) < len(np.unique(whole))):
            return True
    return False


def _fill_own_gaps(model: Calibrated, values: np.ndarray, draw: bool, run: Run) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column's fills, and the rows with a draw in their gaps."""
    request = FillRequest(None, draws=int(draw), seed=run.seed(), keys=list(map(str, range(len(values)))))
    gaps, completed, fills = np.isnan(values), values.copy(), [np.zeros(0)] * values.shape[1]
    for column, filled in model.fill(values, gaps, request).items():
        fills[column] = filled.fill
        if draw:
            completed[gaps[:, column], column] = filled.draws[:, 0]
    return fills, completed


def train(
    data: Matrix, limits: list[Limits | None], fit: Fit, budget: Budget, run: Run
) -> tuple[Calibrated, list[Accuracy]]:
    """`limits` has None for each category column."""
    values, draws = to_host(data.values), budget.sampler_rows > 0
    fits_end = 0.8 if draws else 0.95
    estimator, held_out = _fit_and_hold_out(data, values, fit, budget, run.part(0, fits_end))
    observed = [cells[~np.isnan(cells)] for cells in values.T]
    calibration = Calibration(
        converted(estimator, to_host), observed, data.levels, limits, held_out, budget.calibration_steps, run
    )
    sample = to_host(data.sample(sampler_rows(budget, len(limits)) if draws else ROWS_FOR_EVIDENCE, run).values)
    fills, completed = _fill_own_gaps(calibration.model.using(run.device), sample, draws, run)
    evidence = Evidence([calibration.evidence(j, own) for j, own in enumerate(fills)], dict(run.curves))
    sampler = fit_sampler(sample, data.levels, completed, budget.sampler_work, run.part(fits_end, 1)) if draws else None
    model = replace(calibration.model, sampler=sampler, evidence=evidence).using(run.device)
    return model, [calibration.accuracy(column) for column in range(len(limits))]
