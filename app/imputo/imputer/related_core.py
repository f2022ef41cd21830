"""The core of a model with groups or time, in which a row's fills depend on the rows that are related to it."""

import numpy as np

from imputo.array_types import Floats, Indices, Mask
from imputo.artefact.errors import require
from imputo.calibration.predictive import PredictiveDistribution
from imputo.draws.noise import RowNoise
from imputo.imputer.core import Core, FilledColumn, FillRequest
from imputo.methods.contract import Batch
from imputo.multilevel.sampler import MultilevelSampler
from imputo.numerics.layout import NO_KEY, Layout
from imputo.numerics.matrix import Matrix
from imputo.related.constants import Constant
from imputo.related.history import History
from imputo.related.model import Context, Related
from imputo.related.scores import MOST_INDICATORS
from imputo.schema.variables import Schema
from imputo.stored import stored

MOST_WAVES, MOST_DEPTH = 100, 20  # in a stranger's file


def _copied(values: Floats, constant: Constant, levels: int, request: FillRequest, raw: np.ndarray) -> FilledColumn:
    certainty, column = np.full(len(values), constant.certainty), values[:, None]
    intervals = column.repeat(2 + len(request.quantiles) if request.level and not levels else 0, 1)
    doubt = (1 - constant.certainty) / max(1, levels - 1)
    probabilities = np.where(column == np.arange(levels), constant.certainty, doubt)
    # A paper's method has no output of its own for a copied cell, so the copy and its certainty stand in.
    raw = certainty if raw.ndim == 1 else column.repeat(raw.shape[1], 1)
    return FilledColumn(values, certainty, intervals, probabilities, column.repeat(request.draws, 1), raw)


def _spokesmen(filled: FilledColumn, pools: Indices, times: Floats | None) -> Indices:
    """Gives each cell the one that speaks for its pool: the middle fill, or the first if `times` are given."""
    order = np.lexsort((filled.certainty, filled.fill, pools) if times is None else (times, pools))
    _, starts, pool, counts = np.unique(pools[order], return_index=True, return_inverse=True, return_counts=True)
    return order[(starts + counts // 2 * (times is None))[pool]][order.argsort()]


@stored("related-core")
class RelatedCore(Core):
    related: Related
    history: History
    multilevel: MultilevelSampler | None = None

    def check(self, schema: Schema) -> None:
        """Raises a ValueError if a stranger's file has counts that its arrays do not bear out."""
        related, history, width = self.related, self.history, len(schema.levels)
        sizes = [0 if own is None else len(own.prior) for own in related.categories]
        require(sizes == schema.levels and related.scales.shape == (width,), "its related rows do not fit its schema")
        most_scores = (MOST_INDICATORS + 1) * width
        require(len(related.scores) == len(related.smoothers) <= most_scores, "it has too many scores")
        require(len(related.numbers) <= 2 * width and len(related.constants) <= width, "it has too many regressions")
        require(
            all(own.inputs.ndim == 1 and len(own.inputs) <= most_scores for own in related.numbers), "it reads too much"
        )
        require(all(len(own.seasons.frequencies) <= MOST_WAVES for own in related.scores), "it has too many seasons")
        require(all(0 < own.certainty <= 1 for own in related.constants), "its certainties are no chances")
        rows = len(history.values)
        has_times = history.times is None or history.times.shape == (rows,)
        has_keys = history.keys.ndim == 2 and len(history.keys) == rows and history.keys.shape[1] <= MOST_DEPTH
        require(history.values.shape == (rows, width) and has_times and has_keys, "its history does not fit its schema")
        codes = np.nan_to_num(history.values[:, schema.has_levels])
        has_codes = (codes >= 0) & (codes < np.array(schema.levels)[schema.has_levels]) & (codes % 1 == 0)
        require(has_codes.all() and not np.isinf(history.values).any(), "its history holds impossible values")
        if self.multilevel:
            self.multilevel.check(schema.levels, history.keys.shape[1])

    def _lone_rows(self, count: int) -> Layout:
        keys, times = np.full((count, self.history.keys.shape[1]), NO_KEY, np.uint64), self.history.times
        return Layout(keys, None if times is None else np.full(count, np.nan))

    def predict(self, batch: Batch) -> PredictiveDistribution:
        """Takes each row by itself, as one of an unknown group at an unknown time."""
        data, layout = Matrix(batch.values, batch.schema), self._lone_rows(len(batch.values))
        context = self.related.context(data, layout, np.isnan(batch.values), look_ahead=True)
        return context.join(super().predict(batch), np.arange(len(layout)))

    def copies(self, data: Matrix, request: FillRequest) -> Floats:
        """Gives the values with each constant's gaps copied from its group, as `fill` would fill them."""
        values, layout = self.history.added_to(data.values, request.layout or self._lone_rows(len(data.values)))
        nothing = np.zeros(values.shape, bool)
        context = self.related.context(Matrix(values, data.schema), layout, nothing, request.look_ahead)
        return context.data.values[context.places[: len(data.values)]]

    def fill(self, data: Matrix, wanted: Mask, request: FillRequest) -> dict[int, FilledColumn]:
        if not wanted.any():
            return {}
        values, layout = self.history.added_to(data.values, request.layout or self._lone_rows(len(wanted)))
        wanted = np.concatenate([wanted, np.zeros((len(values) - len(wanted), wanted.shape[1]), bool)])
        needed = np.isnan(values) if request.draws else wanted
        context = self.related.context(Matrix(values, data.schema), layout, needed, request.look_ahead)
        data = context.data.take(context.places)
        estimated = needed & np.isnan(data.values)
        if request.draws:
            request = request._replace(keys=[*request.keys, *["stored"] * (len(values) - len(request.keys))])

        def predict(batch: Batch, rows: Indices) -> PredictiveDistribution:
            return context.join(Core.predict(self, batch), rows)

        found = self.fill_with(predict, data, estimated, request)
        if request.draws and request.look_ahead and self.multilevel:
            self._refine(found, data, layout, request)
        self._agree_on_constants(found, estimated, context, request.look_ahead)
        found = {column: own.take(wanted[estimated[:, column], column]) for column, own in found.items()}
        self._add_copies(found, data, wanted, request)
        return {column: own for column, own in found.items() if len(own.fill)}

    def _refine(self, found: dict[int, FilledColumn], data: Matrix, layout: Layout, request: FillRequest) -> None:
        assert self.multilevel
        tables, gaps = np.tile(data.values, (request.draws, 1, 1)), np.isnan(data.values)
        for column, filled in found.items():
            tables[:, gaps[:, column], column] = filled.draws.T
        for column, circle in data.schema.circles.items():
            # A regression on a line cannot draw a direction, but reads one well enough.
            tables[..., column], gaps[:, column] = circle.centred(tables[..., column]), False
        gaps &= ~data.schema.anchored(gaps)
        redrawn = np.flatnonzero(gaps.any(0)).tolist()
        self.multilevel.refine(tables, gaps, RowNoise.of(request.seed, request.keys, data.values), layout)
        for column in redrawn:
            draws = tables[:, np.isnan(data.values[:, column]), column].T
            if not data.schema.levels[column]:
                draws = self.calibration.domains.of(column).snap(draws)
            found[column] = found[column]._replace(draws=draws)

    def _agree_on_constants(
        self, found: dict[int, FilledColumn], estimated: Mask, context: Context, look_ahead: bool
    ) -> None:
        """A group that lacks a constant altogether gets one fill, and one value in each draw."""
        for constant in self.related.constants:
            if filled := found.get(constant.column):
                at = context.places[estimated[:, constant.column]]
                pools = context.panel.pools[constant.pool].start[at]
                times = None if look_ahead else context.panel.times[at]
                found[constant.column] = filled.take(_spokesmen(filled, pools, times))

    def _add_copies(self, found: dict[int, FilledColumn], data: Matrix, wanted: Mask, request: FillRequest) -> None:
        for constant in self.related.constants:
            column, values = constant.column, data.values[wanted[:, constant.column], constant.column]
            if not (is_copy := ~np.isnan(values)).any():
                continue
            raw = found[column].raw if column in found else np.empty((0, 0))
            parts = [_copied(values[is_copy], constant, data.schema.levels[column], request, raw)]
            if column in found:
                parts.append(found[column])
            found[column] = FilledColumn.joined(parts).take((~is_copy).argsort(kind="stable").argsort())
