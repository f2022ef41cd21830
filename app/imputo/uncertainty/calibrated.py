"""A fitted method with its calibration: fills, certainty, intervals and draws for a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from imputo.methods.base import Estimator
from imputo.numerics.arrays import Array, beside, converted, to_host, uses_torch
from imputo.numerics.gaps import Gaps
from imputo.numerics.threads import in_parallel
from imputo.stored import stored
from imputo.uncertainty.blending import Blend
from imputo.uncertainty.categories import CategoryCalibration
from imputo.uncertainty.chained import ChainedSampler
from imputo.uncertainty.context import FAR_OUTSIDE, TrainingRange
from imputo.uncertainty.domain import Domains
from imputo.uncertainty.evidence import Evidence
from imputo.uncertainty.forecast import Forecast
from imputo.uncertainty.noise import RowNoise
from imputo.uncertainty.numbers import NumberCalibration

CELLS_AT_ONCE = 10_000
CELLS_AT_ONCE_ON_A_GPU = 1_000_000
DRAWS_THAT_COST_A_FILL = 10
FEWEST_ROWS_FOR_A_GPU = 1000


@dataclass(frozen=True)
class FillRequest:
    level: float | None = 0.9  # None saves the work of the intervals
    median: bool = False
    raw: bool = False
    draws: int = 0
    seed: int = 0
    keys: Sequence[str] = ()  # one for each row, needed only for draws


@dataclass(frozen=True)
class FilledColumn:
    """One column's wanted cells, in row order."""

    fill: np.ndarray
    certainty: np.ndarray
    spread: np.ndarray  # a number's interval, or a category's probabilities
    draws: np.ndarray  # [cells, draws]
    raw: np.ndarray | None = None


@stored("calibrated")
class Calibrated:
    """It lives on the CPU. If its `device` is a GPU, a copy there fills the large requests."""

    predictor: Estimator
    levels: list[int]
    range: TrainingRange
    blend: Blend
    categories: dict[str, CategoryCalibration]  # by the column's position
    domains: Domains
    numbers: NumberCalibration | None
    copula: Array  # Cholesky factor of the correlation between the errors of a row's numbers
    sampler: ChainedSampler | None = None
    evidence: Evidence | None = None

    def __post_init__(self) -> None:
        self.device = torch.device("cpu")

    def using(self, device: torch.device) -> Self:
        moved = replace(self)
        moved.device = device
        return moved

    @cached_property
    def _on_device(self) -> "Calibrated":
        return converted(replace(self, evidence=None), lambda array: torch.as_tensor(array, device=self.device))

    def far_outside(self, values: np.ndarray) -> np.ndarray:
        """Which cells lie far outside the training range."""
        excess = self.range.excess(values)
        return np.zeros(values.shape, bool) if excess is None else excess > FAR_OUTSIDE

    def fill(self, values: np.ndarray, wanted: np.ndarray, request: FillRequest) -> dict[int, FilledColumn]:
        """`wanted` marks the NaN cells to fill, and only columns that have one are in the answer."""
        rows = wanted.sum(1).nonzero()[0]
        on_gpu = len(rows) >= FEWEST_ROWS_FOR_A_GPU and uses_torch(self.device)
        model, cells = (self._on_device, CELLS_AT_ONCE_ON_A_GPU) if on_gpu else (self, CELLS_AT_ONCE)
        step = max(1, cells // (len(self.levels) * (1 + request.draws // DRAWS_THAT_COST_A_FILL)))
        pieces = [rows[start : start + step] for start in range(0, len(rows), step)]
        spread = map if on_gpu else in_parallel
        found = list(spread(lambda at: model._fill(values[at], wanted[at], at, request), pieces))
        if len(found) == 1:
            return {column: FilledColumn(*parts) for column, parts in found[0].items()}
        return {
            column: FilledColumn(*map(np.concatenate, zip(*(p[column] for p in found if column in p), strict=True)))
            for column in sorted({column for piece in found for column in piece})
        }

    def _fill(
        self, values: np.ndarray, wanted: np.ndarray, rows: np.ndarray, request: FillRequest
    ) -> dict[int, list[np.ndarray]]:
        placed = beside(values, self.copula)
        # A draw needs every unknown cell of its row, wanted or not.
        gaps = Gaps.of(placed, self.levels, None if request.draws else wanted)
        forecast = Forecast(self, placed, gaps)
        fills = forecast.fills(request.level, request.median)
        fill, certainty, intervals = map(to_host, (fills.fill, fills.certainty, fills.intervals))
        draws = np.empty((len(fill), 0))
        if request.draws:
            noise = RowNoise.of(request.seed, (request.keys[row] for row in rows.tolist()), values)
            draws = to_host(forecast.draws(request.draws, noise)[:, gaps.rows, gaps.columns]).T
        found = {}
        for column, span in gaps.spans.items():
            spread = to_host(forecast.probabilities[column]) if self.levels[column] else intervals[span]
            found[column] = [fill[span], certainty[span], spread, draws[span]]
            if request.raw and column in forecast.estimates.raw:
                found[column].append(to_host(forecast.estimates.raw[column]))
            if request.draws and not (kept := wanted[np.isnan(values[:, column]), column]).all():
                found[column] = [part[kept] for part in found[column]]
        return {column: parts for column, parts in found.items() if len(parts[0])}
