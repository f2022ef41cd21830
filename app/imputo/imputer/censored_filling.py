"""Fills a table in which some rows hold censored cells. The other rows go to the core as usual."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.calibration.predictive import PredictiveDistribution
from imputo.draws.noise import RowNoise
from imputo.draws.tables import draw_tables
from imputo.imputer.censored_rows import COPIES, CensoredRows, mixed_fills
from imputo.imputer.core import CELLS_AT_ONCE, DRAWS_THAT_COST_A_FILL, Core, FilledColumn, FillRequest
from imputo.methods.contract import Batch
from imputo.numerics.matrix import Matrix
from imputo.numerics.threads import in_parallel

_Part = tuple[int, Indices, FilledColumn]  # a column, and the rows of some of its cells


def _predict(core: Core, data: Matrix, wanted: Mask | None) -> PredictiveDistribution:
    return core.predict(Batch(data, wanted))


def _fill_gaps(
    core: Core, copied: CensoredRows, gaps: Mask, request: FillRequest, noise: RowNoise | None
) -> Iterator[_Part]:
    # A draw needs every unknown cell of its row, wanted or not.
    distribution = _predict(core, copied.copies, None if noise else gaps.repeat(COPIES, 0))
    batch, fills = distribution.batch, mixed_fills(distribution, request)
    rows, columns = batch.rows[::COPIES] // COPIES, batch.columns[::COPIES]
    draws: Floats = np.empty((len(rows), 0))
    if noise:
        shared = replace(noise, states=noise.states.repeat(COPIES))
        tables = draw_tables(distribution, core.sampler, request.draws, shared)
        chosen = copied.chosen_copies(noise, request.draws)[:, rows]
        draws = tables[np.arange(request.draws)[:, None], chosen, columns].T
    raw_outputs = distribution.estimates.raw if request.raw else {}
    for column in np.flatnonzero(gaps.any(0)).tolist():
        cells = np.flatnonzero(columns == column)
        empty, kept = draws[cells, :0], gaps[rows[cells], column]
        intervals = empty if batch.levels[column] else fills.intervals[cells]
        probabilities = fills.probabilities.get(column, empty)
        raw = raw_outputs[column][::COPIES] if column in raw_outputs else empty
        fields = fills.fill[cells], fills.certainty[cells], intervals, probabilities, draws[cells], raw
        yield column, rows[cells][kept], FilledColumn(*fields).take(kept)


def _fill_piece(
    core: Core, data: Matrix, wanted: Mask, limits: Floats, request: FillRequest, rows: Indices
) -> list[_Part]:
    data, wanted, noise = data.take(rows), wanted[rows], None
    copied = CensoredRows(data, limits[:, rows], partial(_predict, core))
    if request.draws:
        noise = RowNoise.of(request.seed, (request.keys[row] for row in rows.tolist()), data.values)
    parts = []
    for column in np.flatnonzero((wanted & copied.censored).any(0)).tolist():
        at = np.flatnonzero(wanted[:, column] & copied.censored[:, column])
        parts.append((column, at, copied.own_fills(column, at, request, noise)))
    if (gaps := wanted & ~copied.censored).any():
        parts += _fill_gaps(core, copied, gaps, request, noise)
    return [(column, rows[at], filled) for column, at, filled in parts]


def fill_with_limits(
    core: Core, data: Matrix, wanted: Mask, limits: Floats, request: FillRequest
) -> dict[int, FilledColumn]:
    """As `Core.fill`. `limits` is [2, rows, columns]: each censored cell's lowest and highest value, and else NaN."""
    censored = ~np.isnan(limits[0])
    plain, apart = wanted & ~censored.any(1, keepdims=True), wanted & censored.any(1, keepdims=True)
    if request.layout is not None:
        # Related rows must be filled together, so each censored cell stands among them with its own best fill.
        plain, apart = wanted & ~censored, censored
    places, parts, values = defaultdict(list), defaultdict(list), data.values.copy()
    rows = np.flatnonzero(apart.any(1))
    step = max(1, CELLS_AT_ONCE // (wanted.shape[1] * COPIES * (1 + request.draws // DRAWS_THAT_COST_A_FILL)))
    pieces = [rows[start : start + step] for start in range(0, len(rows), step)]
    for piece in in_parallel(partial(_fill_piece, core, data, apart, limits, request), pieces):
        for column, at, filled in piece:
            values[at, column] = filled.fill
            if (kept := wanted[at, column]).any():
                places[column].append(at[kept])
                parts[column].append(filled.take(kept))
    for column, filled in core.fill(Matrix(values, data.schema), plain, request).items():
        places[column].append(np.flatnonzero(plain[:, column]))
        parts[column].append(filled)
    return {
        column: FilledColumn.joined(own).take(np.concatenate(places[column]).argsort()) for column, own in parts.items()
    }
