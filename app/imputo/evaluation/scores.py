"""Scores a model's fills of hidden cells against their true values."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

from imputo.array_types import Floats, Mask
from imputo.evaluation.results import CalibrationBin, ColumnScores, Scores
from imputo.imputer.request import ReadColumn
from imputo.imputer.result import ColumnResult

ERROR_BINS = 5
CURVE_BINS = 10
_AVERAGED = ("error", "mae", "rmse", "category_error", "coverage", "interval_width", "distance")
_LENGTHS = ("mae", "rmse", "interval_width")


class Fills(NamedTuple):
    """Of one column's scored cells. A cell that came back empty has NaN, and the certainty 0 if none was stated."""

    values: Floats
    certainty: Floats | None = None
    intervals: Floats | None = None

    @classmethod
    def of(cls, result: ColumnResult | None, scored: Mask) -> Self:
        values, certainty = np.full(len(scored), np.nan), np.zeros(len(scored))
        intervals = np.full((len(scored), 2), np.nan)
        if result:
            values[result.rows], certainty[result.rows] = result.fill, np.nan_to_num(result.certainty)
            if result.intervals.size:
                intervals[result.rows] = result.intervals
        return cls(values[scored], certainty[scored], intervals[scored])


@dataclass(frozen=True)
class Trial:
    """One column under one mask."""

    name: str
    type: str
    figures: dict[str, float]  # lengths are in standard deviations
    deviation: float  # in the unit that users read
    certainty: Floats | None
    right: Mask
    unfilled: int


def _category_figures(fill: Floats, truth: Floats) -> dict[str, float]:
    """Neither an empty cell nor an unknown category equals anything."""
    codes = np.unique([np.nan_to_num(fill, nan=-1), np.nan_to_num(truth, nan=-2)], return_inverse=True)[1].reshape(
        2, -1
    )
    filled, true = (np.bincount(own, minlength=codes.max() + 1) for own in codes)
    error = float(np.mean(fill != truth))
    return {"error": error, "category_error": error, "distance": abs(filled - true).sum() / (2 * len(fill))}


def _number_figures(fill: Floats, truth: Floats, intervals: Floats | None, deviation: float) -> dict[str, float]:
    errors = (fill - truth) / deviation
    rmse, distance = np.sqrt(np.mean(errors**2)), stats.wasserstein_distance(fill, truth) / deviation
    figures = {"error": rmse, "rmse": rmse, "mae": np.mean(abs(errors)), "distance": distance}
    if intervals is not None:
        low, high = intervals.T
        figures["coverage"] = np.mean((low <= truth) & (truth <= high))
        if not np.isnan(low).all():
            figures["interval_width"] = np.nanmean(high - low) / deviation
    return figures


def score_column(read: ReadColumn, scored: Mask, fills: Fills) -> Trial:
    """`read` is the true column as the model reads it, with NaN for a category that the model does not know."""
    variable, truth, is_empty, deviation = read.variable, read.values[scored], np.isnan(fills.values), 1.0
    if variable.is_numeric:
        # An empty cell is never right, and has the error of the column's mean.
        fill, deviation = np.where(is_empty, np.nanmean(read.values), fills.values), float(np.nanstd(read.values)) or 1
        truth = variable.circle.near(truth, fill) if variable.circle else truth
        right = (abs(fill - truth) <= variable.tolerance) & ~is_empty
        figures = _number_figures(fill, truth, fills.intervals, deviation)
    else:
        right, figures = fills.values == truth, _category_figures(fills.values, truth)
    deviation /= read.column.units_in_day
    return Trial(read.column.name, variable.kind, figures, deviation, fills.certainty, right, int(is_empty.sum()))


def calibration_bins(
    certainty: Floats, right: Mask, count: int = CURVE_BINS, weights: Floats | None = None
) -> list[CalibrationBin]:
    """With `weights`, each cell stands for that many."""
    bins = np.minimum(certainty * count, count - 1).astype(int)
    weights = np.ones(len(right)) if weights is None else weights
    cells, stated, found = (np.bincount(bins, weights * part) for part in (1, certainty, right))
    return [
        CalibrationBin(cells=math.ceil(cells[at]), certainty=stated[at] / cells[at], right=found[at] / cells[at])
        for at in np.flatnonzero(cells)
    ]


def calibration_error(certainty: Floats, right: Mask, weights: Floats | None = None) -> float:
    bins = calibration_bins(certainty, right, ERROR_BINS, weights)
    return fmean([abs(part.certainty - part.right) for part in bins], [part.cells for part in bins])


def _outcomes(trials: list[Trial]) -> tuple[Floats | None, Mask]:
    stated = [trial.certainty for trial in trials if trial.certainty is not None]
    return np.concatenate(stated) if stated else None, np.concatenate([trial.right for trial in trials])


def pooled_calibration(trials: list[Trial]) -> list[CalibrationBin]:
    certainty, right = _outcomes(trials)
    return [] if certainty is None else calibration_bins(certainty, right)


def _summary(trials: list[Trial], unit: float = 1.0) -> dict[str, Any]:
    certainty, right = _outcomes(trials)
    summary: dict[str, Any] = {"cells": len(right), "right": right.mean(), "certainty": None, "calibration_error": None}
    if certainty is not None:
        summary |= {"certainty": certainty.mean(), "calibration_error": calibration_error(certainty, right)}
    for name in _AVERAGED:
        found = [trial.figures[name] for trial in trials if name in trial.figures]
        summary[name] = fmean(found) * (unit if name in _LENGTHS else 1) if found else None
    return summary | {"unfilled": sum(trial.unfilled for trial in trials)}


def overall_scores(trials: list[Trial]) -> Scores:
    return Scores(**_summary(trials))


def column_scores(trials: list[Trial]) -> ColumnScores:
    first = trials[0]
    return ColumnScores(name=first.name, type=first.type, **_summary(trials, first.deviation))
