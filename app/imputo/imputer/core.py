"""The statistical core of a model, which takes arrays and a schema: members, then calibration, then draws."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.predictive import Calibration, PredictiveDistribution
from imputo.draws.chained import ChainedSampler
from imputo.draws.noise import RowNoise
from imputo.draws.tables import draw_tables
from imputo.methods.contract import Batch
from imputo.methods.ensemble import Ensemble
from imputo.numerics.backend import CPU, uses_torch
from imputo.numerics.layout import Layout
from imputo.numerics.matrix import Matrix
from imputo.numerics.threads import in_parallel
from imputo.stored import stored

CELLS_AT_ONCE = 30_000
CELLS_AT_ONCE_ON_A_GPU = 250_000
DRAWS_THAT_COST_A_FILL = 5
FEWEST_ROWS_FOR_A_GPU = 1000


class FillRequest(NamedTuple):
    level: float | None = 0.9  # None saves the work of the intervals.
    median: bool = False
    raw: bool = False
    draws: int = 0
    seed: int = 0
    keys: Sequence[str] = ()  # one for each row, needed only for draws
    device: torch.device = CPU
    layout: Layout | None = None  # of the rows, for a model with groups or time
    look_ahead: bool = True
    quantiles: tuple[float, ...] = ()  # further levels, whose quantiles follow the two ends of a number's intervals
    quantile_columns: Mask | None = None  # The columns that it does not mark may have NaN for those.
    fill_not_applicable: bool = False


class FilledColumn(NamedTuple):
    """One column's wanted cells, in row order. What the column does not have is an array without columns."""

    fill: Floats
    certainty: Floats
    intervals: Floats  # [cells, 2] of a number
    probabilities: Floats  # [cells, levels] of a category
    draws: Floats  # [cells, draws]
    raw: np.ndarray

    @staticmethod
    def joined(parts: "list[FilledColumn]") -> "FilledColumn":
        return FilledColumn(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, cells: Indices | Mask) -> "FilledColumn":
        return FilledColumn(*(part[cells] for part in self))


# It is given a batch, and which of the table's rows that holds.
Predict = Callable[[Batch, Indices], PredictiveDistribution]


@stored("core")
class Core:
    ensemble: Ensemble
    calibration: Calibration
    sampler: ChainedSampler | None

    def predict(self, batch: Batch) -> PredictiveDistribution:
        return PredictiveDistribution.of(self.calibration, batch, self.ensemble)

    def fill(self, data: Matrix, wanted: Mask, request: FillRequest) -> dict[int, FilledColumn]:
        """`wanted` marks the NaN cells to fill, and only columns that have one are in the answer."""
        return self.fill_with(lambda batch, _: self.predict(batch), data, wanted, request)

    def fill_with(self, predict: Predict, data: Matrix, wanted: Mask, request: FillRequest) -> dict[int, FilledColumn]:
        if len(wanted) == 1 and np.count_nonzero(wanted):  # One row needs no pieces.
            return self._fill(predict, data, wanted, np.arange(1), request, CPU)
        rows = wanted.sum(1).nonzero()[0]
        on_gpu = len(rows) >= FEWEST_ROWS_FOR_A_GPU and uses_torch(request.device)
        cells, device = (CELLS_AT_ONCE_ON_A_GPU, request.device) if on_gpu else (CELLS_AT_ONCE, CPU)
        step = max(1, cells // (wanted.shape[1] * (1 + request.draws // DRAWS_THAT_COST_A_FILL)))

        def fill_piece(at: Indices) -> dict[int, FilledColumn]:
            return self._fill(predict, data.take(at), wanted[at], at, request, device)

        if 0 < len(rows) <= step:
            return fill_piece(rows)
        pieces: dict[int, list[FilledColumn]] = {}
        for piece in in_parallel(fill_piece, [rows[start : start + step] for start in range(0, len(rows), step)]):
            for column, filled in piece.items():
                pieces.setdefault(column, []).append(filled)
        return {column: FilledColumn.joined(parts) for column, parts in pieces.items()}

    def _fill(
        self, predict: Predict, data: Matrix, wanted: Mask, rows: Indices, request: FillRequest, device: torch.device
    ) -> dict[int, FilledColumn]:
        # A draw needs every unknown cell of its row, wanted or not.
        batch = Batch(data, None if request.draws else wanted, device)
        distribution = predict(batch, rows)
        fills = distribution.fills(request.level, request.median)
        if request.quantiles and batch.number_count:
            levels = np.array(request.quantiles)[:, None].repeat(batch.number_count, 1)
            more = distribution.quantiles(levels, request.quantile_columns)
            fills = fills._replace(intervals=np.column_stack([fills.intervals, more.T]))
        draws: Floats = np.empty((len(batch.rows), 0))
        if request.draws:
            noise = RowNoise.of(request.seed, (request.keys[row] for row in rows.tolist()), data.values)
            draws = draw_tables(distribution, self.sampler, request.draws, noise)[:, batch.rows, batch.columns].T
        found = {}
        for column, span in batch.spans.items():
            empty = draws[span, :0]
            intervals = empty if batch.levels[column] else fills.intervals[span]
            probabilities = fills.probabilities.get(column, empty)
            raw = distribution.estimates.raw.get(column, empty) if request.raw else empty
            filled = FilledColumn(fills.fill[span], fills.certainty[span], intervals, probabilities, draws[span], raw)
            if not request.draws:
                found[column] = filled
            elif (kept := wanted[batch.rows[span], column]).any():
                found[column] = filled.take(kept)
        return found
